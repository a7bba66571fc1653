"""Telling whether an input's files are as they were in an earlier run."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from daskfcm.errors import blaming
from daskfcm.urls import filesystem, is_local, patiently

# What object stores and web servers call the things that change with a file.
_STAMPS = ("ETag", "etag", "generation", "LastModified", "Last-Modified", "mtime", "created")


def stamp(urls: Sequence[str]) -> str | None:
    """A digest that changes when any of the files does, or None if their server cannot tell."""
    found = hashlib.sha256()
    for url in urls:
        with blaming(f"Cannot list {url}"):
            for name, marks in _local_stamps(url) if is_local(url) else _remote_stamps(url):
                if not marks:
                    return None
                found.update(repr((name, marks)).encode())
    return found.hexdigest()


def _local_stamps(path: str) -> Iterator[tuple[str, Any]]:
    if os.path.isdir(path):
        for name in sorted(os.listdir(path)):
            yield from _local_stamps(os.path.join(path, name))
    elif os.path.exists(path):
        status = os.stat(path)
        yield path, (status.st_size, status.st_mtime_ns)


def _remote_stamps(url: str) -> Iterator[tuple[str, Any]]:
    files, path = filesystem(url)
    try:
        entries = {path: patiently(files.info, path)}
        if entries[path]["type"] != "file":
            entries = patiently(lambda: files.find(path, detail=True))
    except FileNotFoundError, PermissionError:  # a server need not list a folder
        entries = {path: {}}
    for name in sorted(entries):
        yield name, [str(entries[name][key]) for key in _STAMPS if key in entries[name]][:1]
