"""Local paths and fsspec URLs."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from daskfcm.redaction import redacted

_OUTAGE_SECONDS = 60
_REQUESTS_AT_ONCE = 16


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(location: str, folder: str = ".") -> str:
    """A location that means the same on every worker. A relative path starts at `folder`."""
    location = location.removeprefix("file://")
    if not is_local(location):
        return location.rstrip("/")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))


def filesystem(url: str) -> tuple[Any, str]:
    """The URL's file system and its path there. Listings are not cached: workers write too."""
    import fsspec

    return fsspec.url_to_fs(url, **({} if is_local(url) else {"use_listings_cache": False}))


def url_of(like_url: str, path: str) -> str:
    """The URL of a path that a listing of `like_url`'s file system gave.

    A path lacks the host, the user and the rest of a chain such as zip://a.tif::s3://b/c.zip,
    and fsspec's `unstrip_protocol` does not bring them back.
    """
    import fsspec

    link = re.search(r"([\w+.-]+)://((?:(?!::)[^/\[]|\[[^]]*\])*)(?:(?!::).)*", like_url)
    if link is None:
        return path
    scheme, authority = link.groups()
    if is_local(path):  # a web server's listing gives whole URLs
        root = f"{scheme}://{authority}/"
        kept = fsspec.get_filesystem_class(scheme)._strip_protocol(root).strip("/")
        if authority and kept == authority:  # a bucket or a folder, which the path names too
            root, kept = f"{scheme}://", ""
        path = root + path.lstrip("/").removeprefix(kept).lstrip("/")
    return like_url[: link.start()] + path + like_url[link.end() :]


def zarr_store(url: str, read_only: bool = False) -> Any:
    """A store that travels as its URL alone.

    Zarr's own would take along the credentials from fsspec's configuration.
    """
    from zarr.storage import LocalStore

    if is_local(url):
        return LocalStore(url, read_only=read_only)
    store = _remote_store_class().from_url(url, {"use_listings_cache": False}, read_only)
    store.url = url
    return store


@cache
def _remote_store_class() -> Any:  # made on first use, since Zarr is slow to import
    from zarr.storage import FsspecStore

    class RemoteStore(FsspecStore):
        url: str

        def __reduce__(self) -> tuple[Any, ...]:
            return zarr_store, (self.url, self.read_only)

    return RemoteStore


def put(url: str, content: bytes) -> None:
    """Write a small file, and the folders above it. No reader sees half of it."""
    files, path = filesystem(url)
    if not is_local(url):
        files.pipe_file(path, content)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = Path(f"{path}.{uuid4().hex}.partial")  # as Zarr names its own
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sizes_under(url: str) -> dict[str, int | None]:
    """The size of each file in a folder and below, by its path from there, if the server tells."""
    if is_local(url):
        return dict(_local_sizes(url, "")) if os.path.isdir(url) else {}
    files, folder = filesystem(url)
    is_quoted = not is_local(folder)  # a web server lists addresses
    return {
        (unquote if is_quoted else str)(path[len(folder) :].lstrip("/")): entry["size"]
        for path, entry in files.find(folder, detail=True).items()
        if not path.endswith("/")  # how some tools mark a folder in an object store
    }


def _local_sizes(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            yield from _local_sizes(entry.path, f"{prefix}{entry.name}/")
        else:
            with suppress(FileNotFoundError):  # a link to nothing
                yield prefix + entry.name, entry.stat().st_size


def holds(folder: str, url: str) -> bool:
    """Whether `url` is that folder or file, or lies in it, under any of its names."""
    if not (is_local(folder) and is_local(url)):
        return f"{redacted(url)}/".startswith(f"{redacted(folder).rstrip('/')}/")
    folder, url = (os.path.normcase(os.path.realpath(each)) for each in (folder, url))
    for place in ancestry(url):
        with suppress(OSError):  # hard links, and disks that ignore letter case
            if place == folder or os.path.samefile(place, folder):
                return True
    return False


def ancestry(url: str) -> Iterator[str]:
    """The location and each folder above it."""
    yield url
    above = os.path.dirname(url) if is_local(url) else url.rpartition("/")[0]
    if above != url and is_local(above) == is_local(url):
        yield from ancestry(above)


def content_of(url: str) -> bytes:
    """What a small file holds, which is nothing if it is not there."""
    files, path = filesystem(url)
    try:
        return files.cat_file(path)
    except FileNotFoundError, NotADirectoryError:
        return b""


def delete(url: str) -> None:
    """Delete a file or a folder, if it is there."""
    files, path = filesystem(url)
    if not is_local(url):
        # One by one: object stores' `rm` would take a name with * or [ in it for a pattern.
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(files.rm_file, files.find(path)))
    elif os.path.islink(path):
        os.unlink(path)
    elif os.path.exists(path):
        files.rm(path, recursive=True)


def copy(source: str, target: str, names: Iterable[str]) -> None:
    """Copy these files from one folder of an object store to another."""
    files, _ = filesystem(source)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(lambda name: files.cp_file(f"{source}/{name}", f"{target}/{name}"), names))


def patiently[T](action: Callable[..., T], *arguments: Any) -> T:
    """Call `action`, and for a minute call it again while a server does not answer."""
    deadline = None
    while True:
        try:
            return action(*arguments)
        except Exception as error:
            deadline = deadline or time.monotonic() + _OUTAGE_SECONDS
            if not _is_outage(error) or time.monotonic() > deadline:
                raise
        time.sleep(1)


def _is_outage(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_busy = isinstance(error, OSError) and error.errno == errno.EBUSY  # s3fs's word for a 503
    is_silent = isinstance(error, ConnectionError | TimeoutError)
    return is_busy or is_silent or _is_outage(error.__cause__ or error.__context__)


def is_generated(location: str) -> bool:
    """Whether it names an input that needs no file."""
    return location.partition(":")[0] in ("blobs", "photo")
