"""CSV, TSV and other text tables: how a file splits into cells."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.compression import compr

from daskfcm.errors import DaskFCMError, blaming, listing
from daskfcm.sources.base import Scratch
from daskfcm.sources.registry import FORMATS, by_ending, file_name
from daskfcm.sources.selection import Selection
from daskfcm.sources.tables.cells import CellTable
from daskfcm.sources.tables.header import Row, holds_a_number, starts_like_a_comment, usual_width
from daskfcm.sources.tables.listing import TableFile, in_natural_order, is_hidden
from daskfcm.sources.tables.numbers import decimal_mark, is_like_a_number, is_word
from daskfcm.sources.tables.parsing import parsed_source
from daskfcm.sources.tables.source import TableSource
from daskfcm.urls import filesystem

_DELIMITERS = (",", "\t", ";", "|")
_NAMED_DELIMITERS = {"tab": "\t", r"\t": "\t", "space": " "}
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]*', re.IGNORECASE)  # Excel's first line
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_HEAD_LETTERS = 2**18
_MOST_HEAD_LETTERS = 2**22  # if they are nearly all comments
_HEAD_LINES = 32
_JUDGED_LETTERS = 2**14
_BLOCK_BYTES = 2**20
_BLOCK_LINES = 32


def open_table(
    name: str,
    files: Sequence[TableFile],
    selection: Selection,
    scratch: Scratch,
    wanted: Sequence[str] | None,
) -> TableSource:
    selection.refuse(["variable"], f"{name}, whose features are chosen with --columns")
    tables = (table for file in files for table in _tables_of(file.url, selection))
    return parsed_source(name, tables, selection, scratch, wanted)


def _tables_of(url: str, selection: Selection) -> Iterator[_TextFile]:
    """The file, or each member of an archive."""
    if not file_name(url).lower().endswith(".zip"):
        yield _TextFile(url, None, selection)
        return
    files, path = filesystem(url)
    with blaming(f"Cannot read {url}"), files.open(path) as file, zipfile.ZipFile(file) as archive:
        held = [each.filename for each in archive.infolist() if not each.is_dir()]
    members = sorted([name for name in held if not is_hidden(name)] or held, key=in_natural_order)
    endings = {PurePosixPath(member).suffix.lower() for member in members}
    if len(endings) > 1:
        likely = min(members, key=lambda member: by_ending(member) is not FORMATS["csv"])
        raise DaskFCMError(
            f"{url} holds files of several kinds: {listing(members, most=20)}. Unpack it, or give "
            f"one as the input, as in 'zip://{likely}::{url}'."
        )
    for member in members:
        table = _TextFile(url, member, selection)
        if len(members) > 1:
            table.notes.insert(0, f"Rows of the archive's files, in order: {listing(members)}")
        yield table


class _TextFile(CellTable):
    def __init__(self, url: str, member: str | None, selection: Selection) -> None:
        super().__init__(selection)
        self.url = url if member is None else f"{member} in {url}"
        self._location, self._member = url, member
        self._delimiter = _given_delimiter(selection.delimiter)
        with self._blaming():
            self._survey()

    def _survey(self) -> None:
        lines, ends = self._first_lines()
        if isinstance(header := self.selection.header, int) and not lines.get(header, "").strip():
            raise self._empty_header()
        if not any(line.strip() for line in lines.values()):
            problem = (
                "has no more lines than --skip-rows" if self.selection.skip_rows else "is empty"
            )
            raise DaskFCMError(f"{self.url} {problem}. Check how it was written.")
        self._delimiter = self._delimiter or _delimiter(list(lines.values()))
        self._has_quoting = not _has_bare_quotes(list(lines.values()), self._delimiter)
        if not self._has_quoting:
            self.notes.append("Quotes are read as text, since they do not come in pairs")

        reader, numbers = self._reader(lines.values()), list(lines)
        rows = [(numbers[reader.line_num - 1], [cell.strip() for cell in row]) for row in reader]
        self._lay_out({line: row for line, row in rows if any(row)})
        self._bytes_above = ends.get(self.n_lines_above, 0)
        self._block_bytes = max(_BLOCK_BYTES, _BLOCK_LINES * max(map(len, lines.values())))
        below = (line for number, line in lines.items() if number > self.n_lines_above)
        first, space = next(filter(_is_plain, below), ""), f"{self._delimiter} "
        is_spaced = f'{space}"' in first or first.count(space) == len(self.names) - 1 > 0
        self._is_padded = self._delimiter == " " or is_spaced
        # A spreadsheet separates by semicolons because its decimal mark is the comma.
        cells = (cell for row in self.head for cell in row)
        usual = "," if self._delimiter == ";" else "."
        self.decimal = self.selection.decimal or decimal_mark(cells, usual)

    def _first_lines(self) -> tuple[dict[int, str], dict[int, int]]:
        """By their numbers: the lines to judge by, and the byte at which each ends."""
        lines, ends, end, n_letters, n_plain = {}, {}, 0, 0, 0
        with self._opened() as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
            for number, line in enumerate(text, 1):
                end += len(line.encode())
                line = line.removeprefix("\ufeff")
                if number == 1 and (declared := _DECLARATION.fullmatch(line)):
                    self._delimiter = self._delimiter or declared[1]
                    self.n_lines_above = max(self.n_lines_above, 1)
                if number >= self.n_lines_above:
                    ends[number] = end
                if self._is_judged(number):
                    lines[number] = line
                    n_letters, n_plain = n_letters + len(line), n_plain + _is_plain(line)
                enough = _HEAD_LETTERS if n_plain >= _HEAD_LINES else _MOST_HEAD_LETTERS
                if n_letters >= enough and len(lines) >= _HEAD_LINES:
                    break
        return lines, ends

    def _reader(self, lines: Iterable[str]) -> Any:
        """Python's reader, which unlike Arrow's skips the spaces after a delimiter."""
        bare = (line.strip(" \r\n") + "\n" for line in lines)
        quoting: Any = csv.QUOTE_MINIMAL if self._has_quoting else csv.QUOTE_NONE
        return csv.reader(bare, delimiter=self._delimiter, skipinitialspace=True, quoting=quoting)

    def _batches(self, numeric: Collection[str]) -> Iterator[pa.RecordBatch]:
        with self._blaming(), self._opened() as file:
            for at in range(0, self._bytes_above, _BLOCK_BYTES):
                file.read(min(self._bytes_above - at, _BLOCK_BYTES))
            n_read, others = 0, [j for j, name in enumerate(self.names) if name not in numeric]
            for batch in (self._padded_batches if self._is_padded else self._arrow_batches)(file):
                for place in others:
                    self._require_closed_quotes(batch, place, n_read)
                n_read += len(batch)
                yield batch

    def _arrow_batches(self, file: IO[bytes]) -> Iterator[pa.RecordBatch]:
        errors = []

        def judge(row: Any) -> str:
            try:
                self._skip(row.actual_columns, row.text)
            except DaskFCMError as error:  # Arrow would only print it
                errors.append(error)
            return "error" if errors else "skip"

        try:
            with pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=self.names, block_size=self._block_bytes, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=self._has_quoting and '"',
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
            ) as reader:
                yield from reader
        except pa.ArrowInvalid:
            if errors:
                raise errors[0] from None
            raise

    def _padded_batches(self, file: IO[bytes]) -> Iterator[pa.RecordBatch]:
        def rows() -> Iterator[Row]:
            with io.TextIOWrapper(file, "utf-8-sig") as text:
                for row in self._reader(text):
                    if len(row) == len(self.names):
                        yield row
                    else:
                        self._skip(len(row), self._delimiter.join(row))

        return self._batched(rows())

    def _skip(self, n_cells: int, text: str) -> None:
        """A row with another number of cells than the table's must be blank, or a comment."""
        text = text.strip(f" \t\r\n\x1a{self._delimiter}")  # DOS ends a file with \x1a
        is_one_line = not re.search("[\r\n]", text)
        if is_one_line and starts_like_a_comment(text.partition(self._delimiter)[0]):
            self.n_comments += 1
        elif text:
            cause = "If it is the last, the file may be cut short."
            raise DaskFCMError(
                f"{self.url} has {len(self.names):,} columns, but this row has {n_cells:,}: "
                f"{text[:80]!r}. Mend the row, or put # before it to skip it. "
                + (cause if is_one_line else "A quote in it may never be closed.")
            )

    def _require_closed_quotes(self, batch: pa.RecordBatch, place: int, n_read: int) -> None:
        """A stray quote swallows the rows up to the next, and need break no rule of CSV."""
        cells = batch.column(place)
        if np.frombuffer(cells.buffers()[2], np.uint8).min(initial=255) > ord("\r"):
            return  # few columns have line ends
        indices = pc.indices_nonzero(pc.match_substring_regex(cells, "[\r\n]"))
        indices = indices.filter(pc.match_substring(cells.take(indices), self._delimiter))
        for index, row in zip(indices.to_pylist(), self._rows(batch, indices), strict=True):
            if self._hides_rows(row, place, cells[index].as_py()):
                raise DaskFCMError(
                    f"{self.url} has a quote that is never closed in data row "
                    f"{n_read + index + 1:,} of column '{self.names[place]}'. Close or delete it."
                )

    def _hides_rows(self, row: Row, place: int, cell: str) -> bool:
        """Whether several of its lines would be rows of their own, were it not for the quotes."""
        if self._delimiter == " " and cell.startswith(" "):
            cell = f'"{cell}'  # the quote was a word by itself
        lines = [_split(line, self._delimiter) for line in re.split(r"\r\n?|\n", cell)]
        lines[0] = [*row[:place], *lines[0]]
        lines[-1] = [*lines[-1], *row[place + 1 :]]
        return sum(self._pattern.is_data(line) for line in lines) > 1

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """The text, in UTF-8."""
        files, path = filesystem(self._location)
        ending = PurePosixPath(self._member or file_name(self._location)).suffix.lower()
        with ExitStack() as stack:
            file = stack.enter_context(files.open(path, "rb"))
            if self._member is not None:
                file = stack.enter_context(zipfile.ZipFile(file)).open(self._member)
            if ending == ".zst":
                file = pa.CompressedInputStream(file, "zstd")
            else:
                file = compr[_CODECS.get(ending)](file, mode="rb")
            if encoding := self.selection.encoding:
                file = pa.transcoding_input_stream(pa.input_stream(file), _known(encoding), "utf-8")
            yield file

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        with blaming(f"Cannot read {self.url}"):
            try:
                yield
            except (UnicodeError, csv.Error, pa.ArrowInvalid) as error:
                if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                    raise DaskFCMError(
                        f"{self.url} is not {self.selection.encoding or 'UTF-8'} text. Name its "
                        "encoding, as in --encoding cp1252 or --encoding utf-16, or save it as "
                        "'CSV UTF-8'."
                    ) from error
                if re.search("field limit|straddl", str(error)):
                    raise DaskFCMError(
                        f"{self.url} has a cell that runs on for over 100 kB, as it does after a "
                        "quote that is never closed. Close or delete the quote."
                    ) from error
                raise


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise DaskFCMError(
            f"There is no encoding '{encoding}'. Give --encoding a name such as cp1252 or utf-16."
        ) from None
    return codecs.lookup(encoding).name


def _given_delimiter(word: str | None) -> str:
    delimiter = _NAMED_DELIMITERS.get((word or "").lower(), word or "")
    if word is not None and not re.fullmatch(r"[\x01-\x09 !#-~]", delimiter):
        raise DaskFCMError(
            f"--delimiter takes 'tab', 'space' or one ASCII character other than a quote, "
            f"not {word!r}."
        )
    return delimiter


def _is_plain(line: str) -> bool:
    return bool(line.strip()) and not starts_like_a_comment(line)


def _split(line: str, delimiter: str, quoting: Any = csv.QUOTE_MINIMAL) -> Row:
    """One line by itself, so that a stray quote can spoil no other."""
    quoting = csv.QUOTE_NONE if line.count('"') % 2 else quoting
    reader = csv.reader(
        [line.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True, quoting=quoting
    )
    return [cell.strip() for cell in next(reader)]


def _has_bare_quotes(lines: Sequence[str], delimiter: str) -> bool:
    """Whether some quotes open and none enclose, in lines that are whole rows without them."""
    quoted = [line for line in lines if '"' in line and _is_plain(line)]
    if not any(line.count('"') % 2 for line in quoted):
        return False
    rows = [_split(line, delimiter, csv.QUOTE_NONE) for line in filter(_is_plain, lines)]
    width = usual_width(rows)
    odd = [row for row in rows if any(cell.count('"') % 2 for cell in row)]
    encloses = any(re.fullmatch('".*"', cell) for row in rows for cell in row)
    opens = any(cell.startswith('"') for row in odd for cell in row)
    return opens and not encloses and all(len(row) == width and holds_a_number(row) for row in odd)


def _delimiter(lines: Sequence[str]) -> str:
    """The one by which the most text reads as numbers, and then the one that fits the first row."""
    plain = list(filter(_is_plain, lines))
    lines = plain if len(plain) > 1 else [line for line in lines if line.strip()]
    some = lines[: max(_JUDGED_LETTERS * len(lines) // sum(map(len, lines)), _HEAD_LINES)]

    def merit(delimiter: str) -> tuple[int, bool]:
        rows = [row for line in some if any(row := _split(line, delimiter))] or [[""]]
        width = usual_width(rows)
        if width == 1 and delimiter != "," and not _is_one_column([row[0] for row in rows]):
            return 0, False
        letters = sum(len(cell) + 1 for row in rows for cell in row if is_like_a_number(cell))
        return letters, len(rows[0]) == width

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    n_spaced = sum(bool(re.search(r"\d,\d+ +[-+]?\d+,\d", line)) for line in some)
    if best == "," and 2 * n_spaced > len(some) and merit(" ")[0] > merits[best][0]:
        return " "  # 1,5 2,5 is two numbers
    is_absent = 2 * sum(best in line for line in some) <= len(some)
    return " " if not merits[best][0] and merit(" ")[0] and is_absent else best


def _is_one_column(cells: Sequence[str]) -> bool:
    """1,5 is one number, and not two, only below a header that has no comma."""
    return is_word(cells[0]) and not any("," in cell for cell in cells if is_word(cell))
