"""One run at a time for each output. A lock whose holder was killed frees itself."""

import os
import posixpath
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.urls import content_of, delete, filesystem, is_local, put

_RENEWAL_SECONDS = 2
_LEASE_SECONDS = 20


@contextmanager
def locked(url: str, patience: float = 1) -> Iterator[None]:
    """Hold the lock on `url`, waiting for `patience` seconds if another run has it."""
    deadline = time.monotonic() + patience
    with ExitStack() as stack:
        with blaming(f"Cannot write {url}"):
            while not _entered(stack, _file_lock(url) if is_local(url) else _lease(url)):
                if time.monotonic() > deadline:
                    raise DaskFCMError(
                        f"Another run is writing {url}. Wait for it, or choose another output."
                    )
                time.sleep(0.1)
        yield


def is_locked(url: str) -> bool:
    if not is_local(url):
        return _is_renewed(url, _newest_lease(url))
    with ExitStack() as stack:
        return os.path.exists(_beside(url)) and not _entered(stack, _file_lock(url))


def _entered(stack: ExitStack, lock: AbstractContextManager[None]) -> bool:
    try:
        stack.enter_context(lock)
    except BlockingIOError:
        return False
    return True


def _beside(url: str) -> str:
    folder, name = posixpath.split(url) if not is_local(url) else os.path.split(url)
    return f"{folder}/.{name}.lock"


@contextmanager
def _file_lock(url: str) -> Iterator[None]:
    path = Path(_beside(url))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise BlockingIOError from None
    with held:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _lease(url: str) -> Iterator[None]:
    """Object stores have no locks, but only one run can create the next numbered object.

    Its holder keeps changing it, so others can tell without a clock whether that is still alive.
    """
    if _is_renewed(url, newest := _newest_lease(url)):
        raise BlockingIOError
    files, lease = filesystem(f"{_beside(url)}/{newest + 1}")
    try:
        files.pipe_file(lease, uuid4().bytes, mode="create")
    except FileExistsError:
        raise BlockingIOError from None
    released = threading.Event()

    def renew() -> None:
        while not released.wait(_RENEWAL_SECONDS):
            with suppress(Exception):  # the server may be back for the next
                put(f"{_beside(url)}/{newest + 1}", uuid4().bytes)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(Exception):  # one that is left behind runs out
            if _newest_lease(url) == newest + 1:
                delete(_beside(url))


def _newest_lease(url: str) -> int:
    files, folder = filesystem(_beside(url))
    return max((int(posixpath.basename(path)) for path in files.find(folder)), default=0)


def _is_renewed(url: str, number: int) -> bool:
    lease, deadline = f"{_beside(url)}/{number}", time.monotonic() + _LEASE_SECONDS
    first = latest = content_of(lease)
    while latest and latest == first and time.monotonic() < deadline:
        time.sleep(0.5)
        latest = content_of(lease)
    return bool(latest) and latest != first
