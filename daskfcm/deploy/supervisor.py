"""Watching a cluster during a job: waiting for workers, and checking each one that joins."""

import importlib.metadata
import pkgutil
import platform
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from daskfcm.deploy.config import ClusterConfig
from daskfcm.deploy.needs import Needs, Workers
from daskfcm.deploy.tls import contain_tls_errors
from daskfcm.errors import DaskFCMError
from daskfcm.execution.progress import Progress

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_BETWEEN_NOTICES = 30


@dataclass(frozen=True)
class _Software:
    """`ask` is from the standard library, so that any Python can answer, with daskfcm or not."""

    name: str
    n_parts: int | None  # how many parts of the version must agree; None is all
    ask: Callable[..., Any]
    arguments: tuple[str, ...] = ()

    def require(self, answer: Any, who: str) -> None:
        own = self.ask(*self.arguments)
        if isinstance(answer, ImportError):
            raise DaskFCMError(f"{who} lacks {self.name}. Install {self.name} {own} there.")
        if str(answer).split(".")[: self.n_parts] != own.split(".")[: self.n_parts]:
            raise DaskFCMError(
                f"{who} has {self.name} {answer}, but this machine has {own}. Install the same "
                "version everywhere."
            )


_SOFTWARE = (
    _Software("Python", 2, platform.python_version),
    _Software("daskfcm", None, pkgutil.resolve_name, ("daskfcm:__version__",)),
    _Software("distributed", 2, importlib.metadata.version, ("distributed",)),
    _Software("zarr", 2, importlib.metadata.version, ("zarr",)),
    _Software("numpy", 1, importlib.metadata.version, ("numpy",)),
)


class Supervisor:
    def __init__(
        self, client: Client, config: ClusterConfig, needs: Needs, progress: Progress
    ) -> None:
        self._client, self._config, self._needs, self._progress = client, config, needs, progress
        self._checked: set[str] = set()
        self._is_local = config.type == "local"  # its workers are copies of this process
        self._uses_tls = client.scheduler.address.startswith("tls://")

    def start(self) -> None:
        for software in () if self._is_local else _SOFTWARE:
            try:
                answer = self._client.run_on_scheduler(software.ask, *software.arguments)
            except Exception as error:
                self._require_scheduler()
                answer = error
            software.require(answer, "The scheduler")
        if self._uses_tls:
            self._client.run_on_scheduler(contain_tls_errors)
        self.supervise(self._config.min_workers)

    def supervise(self, least: int = 1) -> None:
        """Return once this many workers are there and checked."""
        try:
            if (newcomers := self._wait_for(least) - self._checked) and not self._is_local:
                self._check(newcomers)
        except DaskFCMError:
            raise
        except Exception, CancelledError:
            self._require_scheduler()
            raise

    def _wait_for(self, least: int) -> set[str]:
        started, limit, notice = time.monotonic(), self._config.wait_seconds, 0
        demand = None
        while True:
            self._progress.poll()
            if len(present := set(self._client.nthreads())) >= least:
                return present
            # An adaptive cluster starts no worker until it has a task.
            demand = demand or self._client.submit(int, pure=False)
            waited, count = time.monotonic() - started, f"{len(present)} of {least}"
            if waited > limit:
                raise DaskFCMError(
                    f"After {limit:g} s the cluster has only {count} workers. Start some, see why "
                    "they do not start, or raise wait_timeout in the cluster file."
                )
            if waited >= notice:
                self._progress.say(f"Waiting for workers: {count}, {limit - waited:.0f} s left")
                notice += _SECONDS_BETWEEN_NOTICES
            time.sleep(0.2)

    def _check(self, addresses: set[str]) -> None:
        for software in _SOFTWARE:
            answers = self._ask(addresses, software.ask, *software.arguments)
            for address, answer in answers.items():
                software.require(answer, f"The worker at {address}")
            addresses = set(answers)
        if self._uses_tls:
            self._ask(addresses, contain_tls_errors)
        if self._needs.check:
            answers = self._ask(addresses, self._needs.check)
            for address, answer in answers.items():
                if answer is not None:
                    raise DaskFCMError(f"The worker at {address} cannot run this job. {answer}")
            addresses = set(answers)
        everyone = self._client.scheduler_info(n_workers=-1)["workers"]
        for worker in (everyone[address] for address in addresses & set(everyone)):
            sizes = Workers(len(everyone), worker["nthreads"], worker["memory_limit"])
            self._needs.require_memory(sizes)
        self._checked |= addresses

    def _ask(self, addresses: set[str], *call: Any) -> dict[str, Any]:
        """Each worker's answer or exception. One that has left is passed over."""
        if not addresses:
            return {}
        answers: Any = self._client.run(*call, workers=list(addresses), on_error="return")
        return {who: each for who, each in answers.items() if not isinstance(each, OSError)}

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise DaskFCMError("The connection to the scheduler was lost. See that it runs.")
