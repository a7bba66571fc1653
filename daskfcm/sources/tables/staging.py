"""Copies of rows that are slow to decode, in Arrow's own format, which needs no decoding."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from daskfcm.errors import blaming
from daskfcm.sources.scratch import private_file
from daskfcm.urls import filesystem, is_local


@dataclass(frozen=True)
class StagedPiece:
    url: str
    n_rows: int

    @classmethod
    def of(cls, table: pa.Table, url: str) -> StagedPiece:
        with (
            blaming(f"Cannot write the working copy {url}"),
            private_file(url) as file,
            pa.ipc.new_file(file, table.schema) as writer,
        ):
            writer.write_table(table.combine_chunks())
        return cls(url, len(table))

    def read(self, columns: Sequence[str]) -> pa.Table:
        files, path = filesystem(self.url)
        content = pa.memory_map(path) if is_local(self.url) else files.cat_file(path)
        return pa.ipc.open_file(content).read_all().select(columns)
