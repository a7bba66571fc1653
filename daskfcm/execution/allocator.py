"""Having glibc reuse chunks' memory. Handing it back and faulting it in again doubles a pass."""

import ctypes
import platform
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC_DEFAULT = 2**17


class _Thresholds(NamedTuple):
    trim: int  # how much free memory the heap keeps
    mmap: int  # from this size on, a block bypasses the heap


_ROOMY = _Thresholds(2**26, 2**25)  # the most that glibc would come to by itself


def reusing_memory[Item](chunks: Iterable[Item]) -> Iterator[Item]:
    """The same chunks.

    Left to itself, glibc raises its thresholds to suit the largest block that was freed. Dask
    starts its workers with fixed, low ones instead, which hold again after the chunks.
    """
    if (fixed := _at_start()) is None:
        np.empty(_ROOMY.mmap - 2**16, np.uint8)  # never touched, so it costs no memory
        yield from chunks
        return
    try:
        _set(_ROOMY)
        for chunk in chunks:
            yield chunk
            _set(_ROOMY)  # another thread's task may have ended
    finally:
        _set(fixed)


def _set(thresholds: _Thresholds) -> None:
    if glibc := _glibc():
        glibc.mallopt(_M_TRIM_THRESHOLD, thresholds.trim)
        glibc.mallopt(_M_MMAP_THRESHOLD, thresholds.mmap)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.PyDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def _at_start() -> _Thresholds | None:
    import psutil

    # Not os.environ, which a LocalCluster changes in the process that starts it too.
    environment = psutil.Process().environ()
    given = [environment.get(f"MALLOC_{name}_THRESHOLD_", "") for name in ("TRIM", "MMAP")]
    sizes = (int(each) if each.isdecimal() else _GLIBC_DEFAULT for each in given)
    return _Thresholds(*sizes) if any(given) else None
