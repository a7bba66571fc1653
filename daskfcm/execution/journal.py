"""The checkpoint: the summary of each finished pass, or of each finished task of a pass.

A fit is deterministic and meets the data only in passes. Run again, it asks the same questions,
and the journal answers them until it runs out.
"""

import posixpath
from collections.abc import Callable
from typing import Any
from zipfile import BadZipFile

from daskfcm.errors import blaming
from daskfcm.execution import archive
from daskfcm.execution.layout import Span
from daskfcm.urls import content_of, delete, filesystem, patiently, put


class Journal:
    def __init__(self, url: str, guard: Callable[[], None] = lambda: None) -> None:
        """`guard` raises if this run may no longer write under `url`."""
        self._url, self._guard, self._question = url, guard, ""
        files, _ = filesystem(url)
        with blaming(f"Cannot read {url}"):
            self._unasked = {posixpath.basename(path) for path in files.find(url)}

    def begin(self, *question: Any) -> dict[Span, Any]:
        """Start on a pass, and return the summaries that an earlier run found for it."""
        self._question = archive.digest(self._question, *question)
        names = {name for name in self._unasked if name.startswith(self._question)}
        self._unasked -= names
        with blaming(f"Cannot use the checkpoint {self._url}"):
            found = dict(entry for name in names for entry in self._entries(name))
            if not names:
                self._forget_unasked()
        return found

    def record(self, summaries: dict[Span, Any]) -> None:
        name = "-".join([self._question, *map(str, min(summaries, default=()))])
        content = archive.dumps(summaries)
        self._guard()
        with blaming(f"Cannot write {self._url}"):
            patiently(put, f"{self._url}/{name}.npz", content)

    def clear(self) -> None:
        delete(self._url)

    def _entries(self, name: str) -> list[tuple[Span, Any]]:
        content = patiently(content_of, f"{self._url}/{name}")
        try:
            return list(archive.loads(content).items())
        except (BadZipFile, EOFError, ValueError):  # cut short by a kill or a full disk
            return []

    def _forget_unasked(self) -> None:
        """This run has taken another turn, and will write over what those entries vouch for."""
        if self._unasked:
            self._guard()
        while self._unasked:
            delete(f"{self._url}/{self._unasked.pop()}")
