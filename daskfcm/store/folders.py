"""Telling daskfcm's folders from others, and deleting them so that a kill does no harm."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from daskfcm.errors import DaskFCMError, listing
from daskfcm.urls import content_of, delete, filesystem, put, sizes_under, url_of

MARKER = "daskfcm-unfinished"
CHECKPOINT = "daskfcm-checkpoint"
METADATA = "zarr.json"
STORED_BYTES = "stored_bytes"  # the root attribute that has the size of each array's chunks
State = Literal["nothing", "unfinished", "result", "foreign"]

# The paths of the files that a run writes, in a result's folder and in its staging folder.
CHUNK = re.compile(r"(?P<array>.+)/c(/\d+)*")
LITTER = re.compile(r"(.*[./])?[0-9a-f]{32}\.partial")  # of a write that was cut short
IN_RESULT = re.compile(
    rf"{CHUNK.pattern}|(.+/)?{METADATA}|{LITTER.pattern}"
    rf"|{CHECKPOINT}/[0-9a-f]+/[0-9a-f]{{32}}[\w-]*\.npz"
)
IN_STAGING = re.compile(r"[0-9a-f]{8}/.+")
_SYSTEM = r"\.DS_Store|\._[^/]+|Thumbs\.db|desktop\.ini|\.nfs[0-9a-f]+"  # nobody's work
_IN_ANY = re.compile(rf"{MARKER}|{LITTER.pattern}|(.*/)?({_SYSTEM})")

_MOST_SYNCED_BYTES = 2**26
_MOST_SYNCED_FILES = 256


def state_of(url: str) -> State:
    files, path = filesystem(url)
    if files.exists(f"{path}/{MARKER}"):
        return "unfinished"
    if not files.exists(path) or (files.isdir(path) and not files.ls(path)):
        return "nothing"
    return "result" if "daskfcm" in root_attributes(url).get("versions", ()) else "foreign"


def root_attributes(url: str) -> dict[str, Any]:
    try:
        return dict(json.loads(content_of(f"{url}/{METADATA}"))["attributes"])
    except ValueError, KeyError, TypeError:
        return {}


def mark(url: str, text: str = "") -> None:
    put(f"{url}/{MARKER}", text.encode())


def marking(url: str) -> str:
    return content_of(f"{url}/{MARKER}").decode()


def require_only_ours(url: str, own: re.Pattern[str] = IN_RESULT) -> None:
    """Refuse a folder of ours in which somebody has put a file or an array of their own."""
    arrays = root_attributes(url).get(STORED_BYTES) if state_of(url) == "result" else None

    def is_ours(name: str) -> bool:
        chunk = CHUNK.fullmatch(name)
        if chunk and arrays is not None and chunk["array"] not in arrays:
            return False
        return bool(own.fullmatch(name) or _IN_ANY.fullmatch(name))

    if others := sorted(name for name in sizes_under(url) if not is_ours(name)):
        raise DaskFCMError(
            f"{url} holds files that daskfcm did not write, and this run would delete them: "
            f"{listing(others)}. Move them elsewhere, or choose another output."
        )


def empty(url: str, own: re.Pattern[str] = IN_RESULT) -> None:
    """Leave only a marker. What vouches for the rest goes first."""
    require_only_ours(url, own)
    files, path = filesystem(url)
    mark(url)
    delete(f"{url}/{METADATA}")
    delete(f"{url}/{CHECKPOINT}")
    for entry in files.ls(path, detail=False):
        if entry != f"{path}/{MARKER}":
            delete(url_of(url, entry))


def remove(url: str, own: re.Pattern[str] = IN_RESULT) -> None:
    """Delete a folder of ours. Its marker goes last, so that half a deletion is still ours."""
    if state_of(url) != "nothing":
        empty(url, own)
        delete(url)


def sync(path: str) -> None:
    """Wait until a local file, or a folder's list of names, is on the disk."""
    is_folder = os.path.isdir(path)
    # Windows opens no folder, and some file systems sync none.
    with suppress(*[OSError] * is_folder):
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_if_small(folder: str) -> None:
    """A large result is left to the system. What a power failure takes of it is found as damage."""
    sizes = {name: size or 0 for name, size in sizes_under(folder).items()}
    names = [name for name in sizes if not name.startswith(f"{CHECKPOINT}/")]
    if (
        len(names) <= _MOST_SYNCED_FILES
        and sum(map(sizes.__getitem__, names)) <= _MOST_SYNCED_BYTES
    ):
        paths = {f"{folder}/{part}" for name in names for part in (name, *Path(name).parents)}
        with ThreadPoolExecutor(16) as pool:  # the disk commits those that wait together
            list(pool.map(sync, paths))
