"""Excel and OpenDocument workbooks. A sheet follows the rules of a text table."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from daskfcm.errors import DaskFCMError, blaming, listing, optional
from daskfcm.sources.base import Scratch
from daskfcm.sources.selection import Selection
from daskfcm.sources.tables.cells import CellTable
from daskfcm.sources.tables.columns import named_in
from daskfcm.sources.tables.header import holds_a_number
from daskfcm.sources.tables.listing import TableFile
from daskfcm.sources.tables.numbers import decimal_mark
from daskfcm.sources.tables.parsing import parsed_source
from daskfcm.sources.tables.source import TableSource
from daskfcm.urls import filesystem

_HEAD_CELLS = 2**15
_HEAD_ROWS = 32


def open_table(
    name: str,
    files: Sequence[TableFile],
    selection: Selection,
    scratch: Scratch,
    wanted: Sequence[str] | None,
) -> TableSource:
    sheets = (sheet for file in files for sheet in _sheets(file.url, selection))
    return parsed_source(name, sheets, selection, scratch, wanted)


def _sheets(url: str, selection: Selection) -> Iterator[_Sheet]:
    """Those that --variable names, or else the only one that holds numbers."""
    calamine = optional("python_calamine", "excel", f"Reading {url}")
    files, path = filesystem(url)
    with blaming(f"Cannot read {url}"), files.open(path) as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        worksheet = calamine.SheetTypeEnum.WorkSheet
        names = [each.name for each in book.sheets_metadata if each.typ == worksheet]
        if selection.variable:
            chosen = named_in(url, selection.variable, names, "sheet")
        else:
            chosen = [name for name in names if not names[1:] or _has_data(book, name)]
            if len(chosen) != 1:
                raise DaskFCMError(
                    f"{url} has {'several sheets' if chosen else 'no sheet'} with rows of numbers. "
                    f"Choose with --variable, among: {listing(chosen or names, most=30)}."
                )
        for name in chosen:
            sheet = _Sheet(f"sheet '{name}' of {url}", _loaded(book, name), selection)
            if others := [other for other in names if other not in chosen]:
                sheet.notes.insert(0, f"Sheets read: {listing(chosen)}; not {listing(others)}")
            yield sheet


def _loaded(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _has_data(book: Any, name: str) -> bool:
    """A sheet of notes may hold a number, such as a version, but not rows of them."""
    rows = _numbered(_loaded(book, name))
    numeric = (row for _, row in rows if holds_a_number([_text(cell, ".") for cell in row]))
    return len(list(islice(numeric, 2))) == 2


def _numbered(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows, numbered as a spreadsheet shows them."""
    return enumerate(sheet.iter_rows() if sheet.height else (), 1)


class _Sheet(CellTable):
    def __init__(self, url: str, sheet: Any, selection: Selection) -> None:
        super().__init__(selection)
        self.url, self._sheet = url, sheet
        judged = ((n, row) for n, row in _numbered(sheet) if self._is_judged(n))
        filled = ((number, row) for number, row in judged if any(cell != "" for cell in row))
        rows = dict(islice(filled, max(_HEAD_CELLS // max(sheet.width, 1), _HEAD_ROWS)))
        if isinstance(selection.header, int) and selection.header not in rows:
            raise self._empty_header()
        # Only numbers that were stored as text have a decimal mark.
        typed = (cell.strip() for row in rows.values() for cell in row if isinstance(cell, str))
        self.decimal = selection.decimal or decimal_mark(typed, ".")
        self._lay_out({number: self._cells(row) for number, row in rows.items()})

    def _cells(self, row: list[Any]) -> list[str]:
        return [_text(cell, self.decimal) for cell in row]

    def _batches(self, numeric: Collection[str]) -> Iterator[pa.RecordBatch]:
        rows = (row for number, row in _numbered(self._sheet) if number > self.n_lines_above)
        return self._batched(map(self._cells, rows))


def _text(cell: Any, decimal: str) -> str:
    """A number is spelled so that it reads back exactly, and a whole one with no fraction."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).strip()
