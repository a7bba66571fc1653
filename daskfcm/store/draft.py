"""A file that notices a write that fails, whatever the library that writes it does about that.

On a full disk GDAL only logs the failure, and HDF5 crashes the process. So no library is told: what
does not fit stays in memory, the library closes its file in good order, and the error is raised
after that.
"""

import io
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_MOST_UNWRITTEN_BYTES = 2**28  # only a copy by GDAL goes so long without a check


@contextmanager
def drafting(path: str) -> Iterator[Draft]:
    with io.FileIO(path, "w+") as file:
        yield (draft := Draft(file))
        draft.check()


class Draft(io.RawIOBase):
    def __init__(self, file: io.FileIO) -> None:
        self.path, self._file = str(file.name), file
        self._failure: BaseException | None = None
        self._unwritten: list[tuple[int, bytes]] = []
        self._position = self._size = self._n_unwritten = 0

    def check(self) -> None:
        """Raise if a write has failed. Call it after each part, or the rest piles up in memory."""
        if self._failure:
            raise self._failure

    @contextmanager
    def called_from_c(self) -> Iterator[None]:
        """Ctrl-C waits for the next check. In one of GDAL's calls it would only lose a write."""

        def interrupt(number: int, frame: Any) -> None:
            is_repeated = isinstance(self._failure, KeyboardInterrupt)
            self._failure = KeyboardInterrupt()
            if is_repeated:
                raise self._failure

        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM):
                is_main = threading.current_thread() is threading.main_thread()
                if is_main and signal.getsignal(number) is signal.default_int_handler:
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
            yield

    def close(self) -> None:
        """Libraries close what they are given. It stays open until `drafting` ends."""

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        start, end = self._position, self._position + len(rest)
        if not self._failure:
            try:
                self._file.seek(start)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                self._failure = error
        self._n_unwritten += len(rest)
        if rest and self._n_unwritten < _MOST_UNWRITTEN_BYTES:
            self._unwritten.append((end - len(rest), bytes(rest)))
        self._position, self._size = end, max(self._size, end)
        return end - start

    def readinto(self, buffer: Any) -> int:
        start = self._position
        view = memoryview(buffer).cast("B")[: max(self._size - start, 0)]
        self._file.seek(start)
        found = self._file.readinto(view) or 0
        view[found:] = bytes(len(view) - found)
        for at, data in self._unwritten:
            first, last = max(at, start), min(at + len(data), start + len(view))
            if first < last:
                view[first - start : last - start] = data[first - at : last - at]
        self._position += len(view)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        try:
            self._file.truncate(self._size)
        except OSError as error:
            self._failure = self._failure or error
        return self._size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def seekable(self) -> bool:
        return True

    readable = writable = seekable
