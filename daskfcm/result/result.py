"""A finished result, and all that can be done with it. Libraries load as they are needed."""

import html
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from daskfcm.errors import DaskFCMError
from daskfcm.execution.progress import reporting
from daskfcm.job.summary import summarise
from daskfcm.options import Number, Options, option
from daskfcm.redaction import redacted
from daskfcm.result.text import as_text
from daskfcm.store.facts import remarks
from daskfcm.store.folders import root_attributes
from daskfcm.store.reader import open_arrays, open_scene
from daskfcm.urls import absolute
from daskfcm.wording import in_python, warn, worded_for_python

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from daskfcm.estimator import FuzzyCMeans
    from daskfcm.store.class_files import GivenClasses

JOB = "daskfcm.job.job:Job"
Location = str | os.PathLike[str]


class _Keywords(Options):
    """Those that the messages of an export or a report name."""

    what: str = "labels"
    min_membership: Number | None = option(
        None, "Keep only rows that reach it.", "a number from 0 to 1", ge=0, le=1
    )
    group: str | None = None
    store: str = "memberships"
    overwrite: bool = False


class Result:
    """A result store, which each method reads anew. It serves wherever its path does."""

    def __init__(self, location: Location) -> None:
        self._url = absolute(os.fspath(location))

    def __fspath__(self) -> str:
        return self._url

    @property
    def model(self) -> FuzzyCMeans:
        """The fitted estimator."""
        from daskfcm.estimator import load_model

        return load_model(self)

    def summary(self) -> dict[str, Any]:
        """What `daskfcm show --json` prints."""
        return summarise(self._url)

    @worded_for_python(_Keywords)
    def clusters(self, classes: GivenClasses = None) -> pd.DataFrame:
        """A line for each cluster or class, in each scene: rows, share, area or volume, centre."""
        from daskfcm.store.sizes import size_table

        return size_table(self._url, classes)

    @worded_for_python(_Keywords)
    def to_xarray(self, group: str | None = None) -> xr.Dataset:
        """The arrays, as Dask's. Of several scenes, `group` names the one whose rows to give."""
        return open_scene(self._url, open_arrays(self._url, is_chunked=True), group, True)

    @worded_for_python(_Keywords)
    def export(
        self,
        output: Location,
        what: str | Sequence[str] = "labels",
        *,
        classes: GivenClasses = None,
        min_membership: float | None = None,
        group: str | None = None,
        overwrite: bool = False,
    ) -> list[str]:
        """Write arrays, or the table of 'clusters', in the format that `output` ends in.

        `classes` names, merges, colours and renumbers clusters: a YAML file, or what one holds.
        `min_membership` leaves out the rows with less of their own cluster. Returns the files
        written.
        """
        from daskfcm.export.exporting import export_result

        least = _Keywords.checked({"min_membership": min_membership}).min_membership
        return export_result(self._url, os.fspath(output), what, group, overwrite, classes, least)

    @worded_for_python(_Keywords)
    def report(
        self,
        output: Location = "report.html",
        *,
        classes: GivenClasses = None,
        overwrite: bool = False,
    ) -> str:
        """Draw the result as one HTML file. Returns where it wrote."""
        from daskfcm.report import write_report

        return write_report(self._url, output, overwrite, classes)

    @worded_for_python(JOB)
    def predict(
        self,
        input: Location | Sequence[Location],
        output: Location,
        *,
        verbose: bool = False,
        **options: Any,
    ) -> Result:
        """Assign the rows of files to these clusters. `options` are those of `daskfcm predict`."""
        return self._applied({"input": input, "output": output, **options}, verbose, updates=False)

    @worded_for_python(JOB)
    def update(
        self,
        input: Location | Sequence[Location],
        output: Location,
        *,
        verbose: bool = False,
        **options: Any,
    ) -> Result:
        """As `predict`, but the model first takes the rows in, as `partial_fit` does."""
        return self._applied({"input": input, "output": output, **options}, verbose, updates=True)

    def _applied(self, options: dict[str, Any], verbose: bool, updates: bool) -> Result:
        from daskfcm.job.schema import Prediction

        job = Prediction.checked(options)

        from daskfcm.job.running import run_with_model

        with reporting(verbose) as progress:
            run_with_model(self._url, job, progress, updates)
        return with_warnings(Result(job.output))

    @worded_for_python(JOB)
    def __repr__(self) -> str:
        return as_text(self.summary(), lambda sentence: in_python(sentence, JOB))

    def _repr_html_(self) -> str:
        """For a notebook: the summary, and the main picture if matplotlib is installed."""
        summary = f"<pre>{html.escape(repr(self))}</pre>"
        try:
            from daskfcm.report.page import main_picture
        except DaskFCMError:
            return summary
        if (picture := main_picture(self._url)) is None:
            return summary
        size = f"max-width: min(100%, {70 if picture.is_wide else 40}em); background: white"
        return f'{summary}<img src="{picture.source}" alt="{picture.title}" style="{size}">'


def open_result(path: Location) -> Result:
    """The result at a path or URL. Refuses one that is unfinished or damaged."""
    result = Result(path)
    open_arrays(os.fspath(result))
    return result


def with_warnings(result: Result) -> Result:
    for _, sentence in remarks(root_attributes(os.fspath(result))):
        warn(redacted(sentence), JOB)
    return result
