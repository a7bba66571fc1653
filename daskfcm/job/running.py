"""Running a job from start to end."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any
from uuid import uuid4

import numpy as np
from dask.utils import format_bytes

from daskfcm.errors import blaming
from daskfcm.execution.clusters import LARGE_INPUT_BYTES, connect
from daskfcm.execution.dataset import Dataset
from daskfcm.execution.progress import Progress
from daskfcm.fit.fitting import Fit, check, fit, require_rows
from daskfcm.fit.saving import finish, load_fit, write_rows
from daskfcm.job.files import cluster_config
from daskfcm.job.schema import Job, Prediction
from daskfcm.options import Parameters
from daskfcm.sources.base import Scratch, Source
from daskfcm.sources.opening import open_sources
from daskfcm.store.destination import Destination
from daskfcm.store.schema import row_variables
from daskfcm.store.writer import require_free_names
from daskfcm.urls import absolute, filesystem, redacted


def run_job(job: Job, progress: Progress) -> None:
    started = time.perf_counter()
    parameters = job.parameters(_starting_centers(job.init))
    with _staging(job.output) as scratch:
        sources = open_sources(job, job.feature_dim, scratch)
        check(sources, parameters)
        _run(job, sources, parameters, lambda data: fit(data, parameters), progress, started)


def run_prediction(result: str, job: Prediction, progress: Progress) -> None:
    started = time.perf_counter()
    fitted, parameters = load_fit(result)
    wanted = fitted.model.features if fitted.model.has_feature_names else None
    with _staging(job.output) as scratch:
        sources = open_sources(job, job.feature_dim or parameters.feature_dim, scratch, wanted)
        require_rows(sources)
        for source in sources:
            fitted.model.matched_to(source)
        _run(job, sources, parameters, lambda _: fitted, progress, started, model=absolute(result))


@contextmanager
def _staging(output: str) -> Iterator[Scratch]:
    root = f"{absolute(output)}.staging-{uuid4().hex[:8]}"
    files, numbers = filesystem(root)[0], count()

    def scratch() -> str:
        files.makedirs(url := f"{root}/{next(numbers)}")
        return url

    try:
        yield scratch
    finally:
        if files.exists(root):
            files.rm(root, recursive=True)


def _run(
    job: Prediction,
    sources: Sequence[Source],
    parameters: Parameters,
    get_fit: Callable[[Dataset], Fit],
    progress: Progress,
    started: float,
    model: str | None = None,
) -> None:
    for source in sources:
        require_free_names(source)
    inputs = [file for source in sources for file in source.files] + ([model] if model else [])
    destination = Destination(absolute(job.output), job.overwrite, inputs)
    variables = row_variables(job.store, parameters)
    n_rows, nbytes = sum(s.n_rows for s in sources), sum(s.nbytes for s in sources)
    output_bytes = n_rows * sum(variable.row_bytes for variable in variables)
    config = cluster_config(job, is_large=max(nbytes, output_bytes) > LARGE_INPUT_BYTES)
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))

    progress.say(f"Input:  {n_rows:,} rows × {len(sources[0].features):,}, {format_bytes(nbytes)}")
    for note in notes:
        progress.say(f"        {note}")
    progress.say(f"Output: {destination.url}, up to {format_bytes(output_bytes)}")
    destination.require_room(output_bytes)

    # The cluster stops first, so that no worker writes to an output that is being cleared away.
    with destination.claimed() as claim:
        with connect(config) as runner:
            progress.say(f"Runs on {runner}")
            data = Dataset(sources, runner, progress)
            fitted = get_fit(data)
            sizes = write_rows(data, fitted.model, claim, variables)
        run = {
            "job": _without_secrets(job),
            "predicted_with": model and redacted(model),
            "notes": notes,
            "seconds": round(time.perf_counter() - started, 3),
        }
        finish(claim.url, sources, fitted, parameters, sizes, run)


def _starting_centers(init: Any) -> Any:
    if not isinstance(init, str) or init in ("auto", "k-means++"):
        return init
    if not init.lower().endswith(".npy"):
        return load_fit(init)[0].model.centers
    with blaming(f"Cannot read {init}"):
        return np.load(absolute(init))


def _without_secrets(job: Prediction) -> dict[str, Any]:
    # A cluster's options can hold anything, keys and passwords too.
    return json.loads(redacted(job.model_dump_json(exclude={"cluster": {"options"}})))
