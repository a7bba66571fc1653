"""Kill workers and drivers at random moments, and check every result.

    python benchmarks/soak.py --kills 100 --seed 0

Each round runs one job on a LocalCluster until it finishes, starting it again whenever its driver
is killed. Every other round replaces the result of the one before.
"""

import argparse
import hashlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import xarray as xr

from daskfcm.store.folders import MARKER, state_of

JOB = ["blobs:rows=6e6,spread=3", "-c", "4", "--store", "uint8", "--overwrite"]
DRIVER_SHARE = 0.3
MOST_WORKER_KILLS = 3  # in one run: Dask gives up on a task that has seen four workers die


def start(output: Path, *flags: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "daskfcm", "fit", *JOB, "-o", output, *flags]
    with open(output.with_name("log"), "w") as log:
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)


def digest(output: Path) -> str:
    result = xr.open_zarr(output, chunks=None)
    content = b"".join(result[name].to_numpy().tobytes() for name in sorted(result.data_vars))
    return hashlib.sha256(content + repr(result.attrs["objective"]).encode()).hexdigest()


def require_right_or_plainly_unfinished(output: Path, expected: str) -> None:
    for store in (output, output.with_name(f"{output.name}.new")):
        state = state_of(str(store))
        assert state != "foreign", f"{store} would stand in the way of the next run"
        if state == "result" or (store / "zarr.json").exists():
            assert digest(store) == expected, f"{store} looks finished, and is wrong"


def ends_within(process: subprocess.Popen, seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def kill_a_worker(driver: subprocess.Popen, rng: random.Random) -> bool:
    with suppress(psutil.Error, IndexError):
        children = psutil.Process(driver.pid).children()
        rng.choice([each for each in children if "--multiprocessing-fork" in each.cmdline()]).kill()
        return True
    return False


def attempt(output: Path, rng: random.Random, gap: float, kills: Counter, most: int) -> bool:
    """Run the job once, under fire. Whether it finished."""
    driver, log = start(output, "--workers", "2"), output.with_name("log")
    try:
        while "Runs on" not in log.read_text() and not ends_within(driver, 0.05):
            pass
        worker_kills = 0
        while kills.total() < most and not ends_within(driver, rng.uniform(0, gap)):
            markers = output.parent.glob(f"*/{MARKER}")
            phase = "write" if any(each.with_name("labels").exists() for each in markers) else "fit"
            if rng.random() < DRIVER_SHARE or worker_kills == MOST_WORKER_KILLS:
                kills[f"driver in the {phase}"] += 1
                return False
            if kill_a_worker(driver, rng):
                kills[f"worker in the {phase}"] += 1
                worker_kills += 1
        assert driver.wait(600) == 0, log.read_text()
        return True
    finally:
        driver.kill()
        driver.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gap", type=float, default=3, help="most seconds between two kills")
    options = parser.parse_args()
    rng, kills, rounds = random.Random(options.seed), Counter[str](), 0
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.zarr")
        assert start(output).wait() == 0
        expected = digest(output)
        while kills.total() < options.kills:
            if rounds % 2 == 0:
                shutil.rmtree(output)
            while not attempt(output, rng, options.gap, kills, options.kills):
                require_right_or_plainly_unfinished(output, expected)
            assert state_of(str(output)) == "result"
            require_right_or_plainly_unfinished(output, expected)
            rounds += 1
            print(f"Round {rounds} is right, after {kills.total()} kills in all", flush=True)
    for victim, count in sorted(kills.items()):
        print(f"{count:5} × {victim}")
    print(f"No wrong result, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
