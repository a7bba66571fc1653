"""Telling whether an input is the same on another machine."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.store.destination import Claim
from daskfcm.urls import delete, filesystem, is_local, patiently, put

_GLIMPSED_BYTES = 2**16
_MOST_GLIMPSED_INPUTS = 16


@dataclass(frozen=True)
class StorageCheck:
    """Raises on a machine that sees another input than the driver, or cannot write the output."""

    glimpses: dict[str, Any]
    claim: Claim

    @classmethod
    def of(cls, urls: Sequence[str], claim: Claim) -> StorageCheck:
        spread = urls[:: len(urls) // _MOST_GLIMPSED_INPUTS + 1]
        return cls({url: _glimpse(url) for url in spread}, claim)

    def __call__(self) -> None:
        for url, expected in self.glimpses.items():
            if (found := _glimpse(url)) != expected:
                raise DaskFCMError(
                    f"It {'sees other data in' if found else 'cannot see'} {url}. The input must "
                    "be on storage that every worker has at the same path."
                )
        self.claim.verify()
        with blaming(f"It cannot write {self.claim.url}"):
            patiently(put, trial := f"{self.claim.url}/{uuid4().hex}.partial", b"trial")
            patiently(delete, trial)


def _glimpse(url: str) -> Any:
    """A quick look at the content, so that true copies on several machines count as the same."""
    with blaming(f"Cannot read {url}"):
        if not is_local(url):
            files, path = filesystem(url)
            return patiently(files.exists, path)
        if os.path.isdir(url):
            names = sorted(os.listdir(url))
            return {name: _glimpse(f"{url}/{name}") for name in {*names[:2], *names[-1:]}}
        if not os.path.exists(url):
            return None
        with open(url, "rb") as file:
            head, size = file.read(_GLIMPSED_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _GLIMPSED_BYTES, 0))
            return size, hashlib.sha256(head + file.read()).hexdigest()
