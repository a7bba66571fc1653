"""Which of a text table's first rows names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

import pyarrow as pa

from daskfcm.errors import DaskFCMError, listing
from daskfcm.sources.base import numbered
from daskfcm.sources.delimited_numbers import is_like_a_number, is_word, kind_of
from daskfcm.sources.tables_columns import is_named_like_an_id

Row = Sequence[str]

_CORNER = re.compile(r"(gene|probe|sample|name|symbol)s?", re.IGNORECASE)
_MANY = 8  # so many numbers are hardly in order by chance


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells, judged by the rows that hold a number if any do."""
    numeric = [row for row in rows if any(map(is_like_a_number, row))]
    return Counter(map(len, reversed(numeric or rows))).most_common(1)[0][0]


def find_header(url: str, rows: Sequence[Row]) -> tuple[int, list[str] | None]:
    """The index of the first row of data, and the columns' names if the file gives them."""
    width = usual_width(rows)
    full = [row for row in rows if len(row) == width]
    body = full[min(len(full) // 2, _MANY) :]
    numeric = [j for j in range(width) if kind_of(row[j] for row in body) == pa.float64()]

    def is_data(row: Row) -> bool:
        return len(row) == width and 2 * sum(is_like_a_number(row[j]) for j in numeric) > len(
            numeric
        )

    # A title has fewer cells than the header, and a row of units below it has no more.
    above = list(takewhile(lambda row: not is_data(row), rows))
    fitted = {index: _fitted(row, width, body) for index, row in enumerate(above)}
    headers = {
        index: row
        for index, row in fitted.items()
        if row and any(is_word(row[j]) for j in numeric or range(width))
    }
    if headers:
        index = max(headers, key=lambda index: len(set(headers[index]) - {""}))
        return index + 1, _names(url, headers[index])

    # Any title has its text in the first cell alone.
    starts = (
        i for i, row in enumerate(rows) if len(row) == width and (any(row[1:]) or is_data(row))
    )
    start = next(starts, 0)
    before = fitted.get(start - 1)
    if before and len(rows[start - 1]) < width and all(before[1:]):
        return start, _names(url, before)
    if numeric and _names_are_numbers(
        url, rows[start], full[full.index(rows[start]) + 1 :], numeric
    ):
        return start + 1, _names(url, rows[start])
    return start, None


def _fitted(row: Row, width: int, body: Sequence[Row]) -> Row | None:
    """The row as a header of this width, if it can be one."""
    if len(row) == width - 1 and width > 2:
        # R leaves out the name of the column of row names.
        return ["", *row] if any(each[-1] for each in body) else [*row, ""]
    return row[:width] if len(row) >= width and not any(row[width:]) else None


def _names_are_numbers(url: str, first: Row, body: Sequence[Row], numeric: list[int]) -> bool:
    """Whether a first row of numbers is a header, as times, years or wavelengths are."""
    if not body:
        return False
    corner = first[0]
    has_row_names = 0 not in numeric
    if not corner:
        return (
            all(first[1:]) and all(row[0] for row in body) and (has_row_names or _rises(first[1:]))
        )
    if (has_row_names or is_word(corner)) and (
        _CORNER.fullmatch(corner) or _is_id_title(corner, body)
    ):
        return True

    cells = [first[j] for j in numeric if not is_word(first[j])]
    below = [[row[j] for j in numeric] for row in body[:20]]
    is_whole = all(cell.isdecimal() for cell in cells)
    over_fractions = is_whole and sum(bool(re.search("[.,]", c)) for row in below for c in row) > (
        len(below) * len(numeric) / 2
    )
    is_default = cells == [str(j) for j in range(len(numeric))]  # what pandas writes
    if is_default and over_fractions and len(cells) > 1:
        return True
    if _rises(cells) and not all(map(_rises, below)):
        are_years = is_whole and all(1800 < int(cell) < 2200 for cell in cells) and has_row_names
        has_words = len(cells) < len(numeric)
        if len(cells) >= _MANY or (over_fractions and len(cells) > 2) or are_years or has_words:
            return True
    if is_default and (len(cells) > 1 or over_fractions):
        raise DaskFCMError(
            f"The first row of {url}, {listing(cells)}, may be data or the numbers of the columns. "
            "Give the file a header in which the columns' names have letters."
        )
    return False


def _is_id_title(corner: str, body: Sequence[Row]) -> bool:
    """Like gene_id, but not like ID_1 above ID_2."""
    return is_named_like_an_id(corner) and not any(is_named_like_an_id(row[0]) for row in body)


def _rises(cells: Row) -> bool:
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return all(before < after for before, after in pairwise(numbers))


def _names(url: str, header: Row) -> list[str]:
    first = header[0].removeprefix("# ") or ("id" if "index" in header else "index")
    names = [first, *header[1:]]
    names = [name or spare for name, spare in zip(names, numbered(len(names)), strict=True)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DaskFCMError(
            f"{url} has several columns named {listing(repeated)}. Give each its own name."
        )
    return names
