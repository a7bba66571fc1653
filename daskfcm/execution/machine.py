"""This machine's real limits. Dask sees those of the root control group only."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


@cache
def cpu_count() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for group in _groups("cpu"):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            counts.append(-(-quota[0] // quota[1]))
    return min(count or 1 for count in counts)


@cache
def memory_size() -> int:
    import psutil

    limits = (_numbers(group, "memory.max", "memory.limit_in_bytes") for group in _groups("memory"))
    return min([psutil.virtual_memory().total, *(limit[0] for limit in limits if limit)])


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and all those above it, in version 1 or 2."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in these files. "No limit" is written as "max" or -1, and is passed over."""
    files = (group / name for name in names if os.access(group / name, os.R_OK))
    return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]
