"""Where a result goes, and the rules that keep it from harming what is there.

A folder that is being written holds a marker file, and gets its root metadata last. A result
that is being replaced stays in place until the new one is whole.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from dask.utils import format_bytes
from filelock import FileLock, Timeout

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.urls import filesystem, is_local

MARKER = "daskfcm-unfinished"
State = Literal["nothing", "unfinished", "result", "foreign"]


@dataclass(frozen=True)
class Claim:
    """One run's right to write under `url`."""

    url: str
    token: str

    def verify(self) -> None:
        """Fail unless this process sees the folder that the run claimed."""
        files, path = filesystem(self.url)
        try:
            is_ours = files.cat_file(f"{path}/{MARKER}").decode() == self.token
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            raise DaskFCMError(
                f"A worker cannot see this run's {self.url}. The output must be on storage that "
                "every worker has at the same path, and no other run may use it."
            )


def state_of(url: str) -> State:
    files, path = filesystem(url)
    if files.exists(f"{path}/{MARKER}"):
        return "unfinished"
    if not files.exists(path) or (files.isdir(path) and not files.ls(path)):
        return "nothing"
    return "result" if "daskfcm" in root_attributes(url).get("versions", ()) else "foreign"


def root_attributes(url: str) -> dict[str, Any]:
    files, path = filesystem(url)
    try:
        return dict(json.loads(files.cat_file(f"{path}/zarr.json"))["attributes"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}


class Destination:
    """Checked when made, so that a run fails before it does any work."""

    def __init__(self, url: str, overwrite: bool, inputs: Sequence[str]) -> None:
        # A link to a result is followed, so that the result is replaced and the link stays.
        self.url = os.path.realpath(url) if is_local(url) else url
        self._overwrite = overwrite
        self._draft, self._retired = f"{self.url}.new", f"{self.url}.old"
        for given in inputs:
            given = os.path.realpath(given) if is_local(given) else given
            if any(_contains(each, given) for each in (self.url, self._draft, self._retired)):
                raise DaskFCMError(f"The output {url} holds the input {given}. Choose another.")
            if _contains(given, self.url):
                raise DaskFCMError(f"The output {url} is inside the input {given}. Choose another.")
        self._replaces()

    def require_room(self, nbytes: int) -> None:
        if is_local(self.url):
            folder = next(path for path in Path(self.url).parents if path.exists())
            if (free := shutil.disk_usage(folder).free) < nbytes:
                raise DaskFCMError(
                    f"The result may need {format_bytes(nbytes)}, but {folder} has only "
                    f"{format_bytes(free)} free. Write it elsewhere, or store less: --store labels."
                )

    @contextmanager
    def claimed(self) -> Iterator[Claim]:
        """A folder to write in. It becomes the result if the block ends without an error."""
        files, _ = filesystem(self.url)
        with ExitStack() as stack:
            with blaming(f"Cannot write {self.url}"):
                if is_local(self.url):
                    stack.enter_context(self._lock())
                replaces = self._replaces()
                claim = Claim(self._draft if replaces else self.url, uuid4().hex)
                _remove(claim.url)
                if is_local(claim.url):
                    os.makedirs(claim.url)
                files.pipe_file(f"{claim.url}/{MARKER}", claim.token.encode())
            try:
                yield claim
            except BaseException:
                _remove(claim.url)
                raise
            claim.verify()
            if replaces:
                self._swap()
            files.rm_file(f"{self.url}/{MARKER}")
            if replaces:
                _remove(self._retired)

    def _replaces(self) -> bool:
        """Whether there is a result to replace. Refuses if there is anything else."""
        with blaming(f"Cannot use {self.url} as the output"):
            state = state_of(self.url)
        if state == "foreign":
            raise DaskFCMError(
                f"{self.url} exists and is not a daskfcm result, so it will not be replaced. "
                "Choose another output."
            )
        if state == "result" and not self._overwrite:
            raise DaskFCMError(
                f"{self.url} already holds a result. Add --overwrite to replace it, or choose "
                "another output."
            )
        for aside in (self._draft, self._retired) if state == "result" else ():
            if state_of(aside) not in ("nothing", "unfinished"):
                raise DaskFCMError(f"{aside} is in the way of replacing {self.url}. Move it.")
        return state == "result"

    def _swap(self) -> None:
        files, _ = filesystem(self.url)
        _remove(self._retired)
        if is_local(self.url):
            os.rename(self.url, self._retired)
            os.rename(self._draft, self.url)
            Path(self._retired, MARKER).touch()  # from here on it is only litter
        else:  # object stores cannot rename
            _remove(self.url, keep_marker=True)
            files.mv(f"{self._draft}/", f"{self.url}/", recursive=True)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        path = Path(self.url)
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.lock")
        try:
            held = FileLock(lock).acquire(timeout=0)
        except Timeout:
            raise DaskFCMError(
                f"Another run is writing {self.url}. Wait for it, or choose another output."
            ) from None
        with held:
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)


def _contains(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _remove(url: str, keep_marker: bool = False) -> None:
    """Delete a folder of ours. Its marker goes last, so that half a deletion is still ours."""
    files, path = filesystem(url)
    if not files.exists(path):
        return
    marker = f"{path}/{MARKER}"
    if not files.exists(marker):
        files.pipe_file(marker, b"")
    for entry in files.ls(path, detail=False):
        if entry != marker:
            files.rm(entry, recursive=True)
    if not keep_marker:
        files.rm(path, recursive=True)
