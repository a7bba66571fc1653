"""The command line: arguments and printing only. Heavy libraries load inside the commands."""

import atexit
import gc
import json
import logging
import shlex
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

import daskfcm
from daskfcm.cli.export import export
from daskfcm.cli.flags import Commands, WithFlags, given
from daskfcm.cli.printing import QUIETED, echo, is_debugging, print_traceback
from daskfcm.cli.report import report
from daskfcm.errors import DaskFCMError

if TYPE_CHECKING:
    from daskfcm.job.record import Record
    from daskfcm.result import Result

# Each command's flags, in the order of its help.
_OVERRIDES = ["daskfcm.job.schema:Output", "daskfcm.job.schema:Placement"]
_READING = ["daskfcm.sources.selection:Selection", "daskfcm.job.schema:Prediction"]
_FITTING = ["daskfcm.variants.registry:Parameters", *_READING, "daskfcm.job.job:Job"]

a_job = click.argument("target", metavar="OUT_OR_JOB.yaml")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 100}
)
@click.version_option(daskfcm.__version__, prog_name="daskfcm")
def commands() -> None:
    """Fuzzy c-means for data of any size, on Dask, with results in Zarr."""


@commands.command(cls=WithFlags, options=_OVERRIDES)
@click.argument("job_file", metavar="JOB.yaml")
@as_json
def run(job_file: str, as_json: bool, **flags: Any) -> None:
    """Run a job file. Flags override what it says."""
    _conclude(daskfcm.run(job_file, verbose=True, **given(flags)), as_json)


@commands.command(cls=WithFlags, options=_FITTING, required=("n_clusters", "output"))
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@as_json
def fit(inputs: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Cluster the input and store the result.

    INPUT is a file, a URL, photo:china, or blobs:rows=1e9,features=4,clusters=8.
    """
    _conclude(daskfcm.run(given(flags) | {"input": inputs}, verbose=True), as_json)


@commands.command(cls=WithFlags, options=_READING, required=("output",))
@click.argument("result")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@as_json
def predict(result: str, inputs: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Assign new data to the clusters of a result."""
    _conclude(daskfcm.Result(result).predict(inputs, verbose=True, **given(flags)), as_json)


@commands.command(cls=WithFlags, options=_READING, required=("output",))
@click.argument("result")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@as_json
def update(result: str, inputs: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Fit a result's model to new rows and its old ones, without reading those."""
    _conclude(daskfcm.Result(result).update(inputs, verbose=True, **given(flags)), as_json)


@commands.command()
@click.argument("result")
@as_json
def show(result: str, as_json: bool) -> None:
    """Summarise a result. Fails if it is unfinished."""
    _show(daskfcm.Result(result), as_json)


@commands.command(cls=WithFlags, options=_OVERRIDES)
@click.argument("job_file", metavar="JOB.yaml")
@as_json
def plan(job_file: str, as_json: bool, **flags: Any) -> None:
    """Show a job's sizes, memory and time, without running it."""
    from daskfcm.cli.jobs import print_plan
    from daskfcm.job.files import read_job
    from daskfcm.job.planning import plan_job

    found = plan_job(read_job(job_file, given(flags)))
    print_plan(found, as_json)
    if found.refusal:
        raise DaskFCMError(found.refusal)


@commands.command(cls=WithFlags, options=_OVERRIDES)
@click.argument("job_file", metavar="JOB.yaml")
def submit(job_file: str, **flags: Any) -> None:
    """Start a job that goes on without this shell."""
    from daskfcm.cli.jobs import print_accepted
    from daskfcm.execution.progress import reporting
    from daskfcm.job.files import read_job
    from daskfcm.job.submitting import submit_job

    job = read_job(job_file, given(flags))
    with reporting(verbose=True) as progress:
        place = submit_job(job, progress)
    print_accepted(job.output, place)


@commands.command()
@a_job
@as_json
def status(target: str, as_json: bool) -> None:
    """Say how far a submitted job is. Fails if it stopped without a result."""
    from daskfcm.cli.jobs import print_status

    found = _record(target).status()
    print_status(found, as_json)
    sys.exit(found.state not in ("starting", "running", "finished"))


@commands.command()
@a_job
def logs(target: str) -> None:
    """Print what a submitted job has reported."""
    echo(_record(target).log(), nl=False)


@commands.command()
@a_job
def cancel(target: str) -> None:
    """Stop a submitted job. Submitting it again continues it."""
    from daskfcm.cli.jobs import print_status

    print_status(_record(target).cancel(), as_json=False)


commands.add_command(export)
commands.add_command(report)


def _record(target: str) -> Record:
    from daskfcm.job.files import read_job
    from daskfcm.job.record import Record

    is_job_file = target.lower().endswith((".yaml", ".yml"))
    return Record(read_job(target, {}).output if is_job_file else target)


def _show(result: Result, as_json: bool) -> None:
    from daskfcm.result.text import as_text

    if as_json:
        print(json.dumps(result.summary(), indent=2))  # escaped already, and without secrets
    else:
        echo(as_text(result.summary()))


def _conclude(result: Result, as_json: bool) -> None:
    _show(result, as_json)
    if not as_json:
        path = shlex.quote(result.summary()["result"])
        echo(f"\nNext, draw it: daskfcm report {path} -o report.html", err=True)


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and at the exit, is time lost.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Being told to stop unwinds as Ctrl-C does, which shuts the workers down.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in QUIETED:
        logging.getLogger(name).disabled = True
    try:
        commands(prog_name="daskfcm")
    except DaskFCMError as error:
        if is_debugging():
            print_traceback(error)
        echo(f"Error: {error}", err=True)
        sys.exit(1)
    except Exception as error:
        print_traceback(error)
        echo("This is a fault in daskfcm. Please report it, with the lines above.", err=True)
        sys.exit(1)
