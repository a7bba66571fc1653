"""The checkpoint: the summary of each finished pass, or of each finished task of a pass.

A fit is deterministic and meets the data only in passes. Run again, it asks the same questions,
and the journal answers them until it runs out.

Another processor rounds differently, so there the fit proposes slightly other centres, and the
difference would grow with every pass. Any centres will do for a proposal, however, so the journal
puts those of the earlier run in their place, and the fit follows that run's path.
"""

import posixpath
import re
from collections.abc import Callable
from typing import Any
from zipfile import BadZipFile

import numpy as np

from daskfcm.errors import blaming
from daskfcm.execution.checkpoint import archive
from daskfcm.execution.layout import Span
from daskfcm.urls import content_of, delete, filesystem, patiently, put

_ANSWER = re.compile(r"-\d+\.npz$")
_ROUNDING = 1e-4  # by how much of its largest value any other array in a question may differ


class Journal:
    def __init__(
        self,
        url: str,
        guard: Callable[[], None] = lambda: None,
        say: Callable[[str], None] = lambda message: None,
    ) -> None:
        """`guard` raises if this run may no longer write under `url`."""
        self._url, self._guard, self._say, self._question = url, guard, say, ""
        self._floats: archive.Floats | None = None  # of the question, until they are stored
        files, _ = filesystem(url)
        with blaming(f"Cannot read {url}"):
            self._unasked = {posixpath.basename(path) for path in files.find(url)}

    def begin(self, *question: Any) -> dict[Span, Any]:
        """Start on a pass, and return the summaries that an earlier run found for it."""
        self._question, floats = archive.digest_and_floats(self._question, *question)
        asked = f"{self._question}-asked.npz"
        names = {name for name in self._unasked if name.startswith(self._question)}
        with blaming(f"Cannot use the checkpoint {self._url}"):
            earlier = self._loaded(asked) if asked in names else None
            is_same = earlier and all(map(_is_close, earlier.fixed, floats.fixed, strict=True))
            entries = [self._loaded(name) or {} for name in names - {asked} if is_same]
            if earlier is None or not any(entries):
                self.forget_later()
                self._floats = floats
                return {}
        for proposed, answered in zip(floats.proposed, earlier.proposed, strict=True):
            if not np.array_equal(proposed, answered):
                proposed[...] = answered
        self._floats, self._unasked = None, self._unasked - names
        return {span: summary for entry in entries for span, summary in entry.items()}

    def record(self, summaries: dict[Span, Any]) -> None:
        self._guard()
        if self._floats is not None:
            self._store(f"{self._question}-asked", self._floats)
            self._floats = None
        self._store("-".join([self._question, *map(str, min(summaries, default=()))]), summaries)

    def clear(self) -> None:
        delete(self._url)

    def _store(self, name: str, value: Any) -> None:
        with blaming(f"Cannot write {self._url}"):
            patiently(put, f"{self._url}/{name}.npz", archive.dumps(value))

    def _loaded(self, name: str) -> Any:
        content = patiently(content_of, f"{self._url}/{name}")
        try:
            return archive.loads(content)
        except BadZipFile, EOFError, ValueError:  # cut short by a power failure
            return None

    def forget_later(self) -> None:
        """This run has taken another turn, and will write over what those entries vouch for."""
        if any(_ANSWER.search(name) for name in self._unasked):
            self._say("From here the checkpoint does not fit this run, so the rest is done anew")
        if self._unasked:
            self._guard()
        while self._unasked:
            delete(f"{self._url}/{self._unasked.pop()}")


def _is_close(earlier: np.ndarray, now: np.ndarray) -> bool:
    size = np.abs(earlier[np.isfinite(earlier)]).max(initial=0)
    return np.allclose(earlier, now, rtol=0, atol=_ROUNDING * size, equal_nan=True)
