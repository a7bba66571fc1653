"""Local paths and fsspec URLs."""

import os
import re
from typing import Any

_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?:(?<=\w)|(?<=/))\?[^\s'\"]*=[^\s'\"]*")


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


def redacted(text: str) -> str:
    """The text without the passwords and signatures of the URLs in it."""
    return _SECRETS.sub("", text)


def is_generated(location: str) -> bool:
    """Whether it names an input that needs no file."""
    return location.partition(":")[0] in ("blobs", "photo")
