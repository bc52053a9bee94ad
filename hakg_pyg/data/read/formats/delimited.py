"""Text with a separator between cells: CSV, TSV and their kin.

Arrow parses each block whose lines are all regular. Any other goes to the ``csv`` module, which is
slower, but strict about quotes.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hakg_pyg.data.read.batches import Batch, ReadAgain
from hakg_pyg.data.read.coded import Column
from hakg_pyg.data.read.files import Block, text_blocks
from hakg_pyg.data.read.formats.purpose import HEADER_LINES, Purpose
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

_SEPARATORS = ["\t", "::", ",", ";", "|", " "]
_STAND_IN = "\x1f"  # for "::", since both parsers take a single character
_LONGEST_CELL = 2**27  # an open quote must not take all the rest of a file into memory
# The ways to write a quote inside a cell, in the order in which they are tried.
_DOUBLED: dict[str, Any] = {}
_BACKSLASHED: dict[str, Any] = {"escapechar": "\\"}
_LITERAL: dict[str, Any] = {"quoting": csv.QUOTE_NONE}
_QUOTINGS = (_DOUBLED, _BACKSLASHED, _LITERAL)


class _Line(NamedTuple):
    above: int  # how many lines come before it
    separator: str
    cells: list[str]


class _Piece(NamedTuple):
    columns: list[Column]
    lines: Iterable[int]  # on which its rows start
    block: Block


class _Misfit(HAKGError):
    """The file cannot be read with this way of quoting."""


def open_delimited(path: Path, purpose: Purpose, start: str) -> Table:
    """Finds the header among the first lines, ``start``, by the names that it must have."""
    texts = [text[:100_000] for text in start.split("\n", HEADER_LINES)[:HEADER_LINES]]
    lines = [
        _Line(above, separator, _cells(text, separator))
        for above, text in enumerate(texts)
        for separator in _SEPARATORS
    ]
    lines = [line for line in lines if any(line.cells)]
    if not lines:
        raise HAKGError(f"{path} starts with {HEADER_LINES} blank lines")

    # A title can have the columns' names among its words, so spaces are the last resort.
    ranked = sorted(lines, key=lambda line: (line.separator == " ", len(line.cells) == 1))
    place = purpose.find_header([line.cells for line in ranked])
    if place is not None:
        line = ranked[place]
        header = purpose.header(line.cells)
        skip = line.above + 1
    else:
        line = _first_typical(lines)
        header = purpose.without_header(line.cells, f"{path}, line {line.above + 1}")
        skip = 0
    body = _Body(path, purpose.options.encoding, line.separator, skip, len(header.names))
    return Table(str(path), header, body.batches, body.locate)


def _cells(text: str, separator: str) -> list[str]:
    if separator == "::":
        return _cells(text.replace("::", _STAND_IN), _STAND_IN)
    reader = csv.reader([text], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _first_typical(lines: list[_Line]) -> _Line:
    """The first line of the usual width, under the first separator that divides most lines."""
    for separator in _SEPARATORS:
        divided = [line for line in lines if line.separator == separator]
        width = median_high([len(line.cells) for line in divided] or [0])
        if width > 1:
            return next(line for line in divided if len(line.cells) == width)
    return lines[0]


def _filled_lines(text: str, first: int) -> Iterator[int]:
    yield from (number for number, line in enumerate(text.split("\n"), first) if line)


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    """The ``csv`` module's limit holds for the whole process, so it is put back."""
    usual_limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(usual_limit)


class _Cursor:
    """A place in a file's text, which moves on by whole blocks or by lines."""

    def __init__(self, blocks: Iterator[Block], line: int) -> None:
        self.line = line  # the number of the next one
        self.block = Block("", 1)
        self._blocks = blocks
        self._unread = io.StringIO()

    def has_text(self) -> bool:
        """Makes ``block`` what the lines have left of the last one, or else the next one."""
        rest = self.block._replace(text=self._unread.read())
        self.block = rest if rest.text else next(self._blocks, rest)
        return bool(self.block.text)

    def skip_block(self) -> None:
        self.line += self.block.text.count("\n")

    def lines(self) -> Iterator[str]:
        """Those of ``block``, and then those of later ones, for a row that runs on."""
        while self.block.text:
            self._unread = io.StringIO(self.block.text)
            for text in self._unread:
                self.line += 1
                yield text
            self.has_text()


@dataclass
class _Body:
    """The lines below the header."""

    path: Path
    encoding: str
    separator: str
    skip: int
    width: int
    misfits: list[str] = field(default_factory=list)  # why the first ways of quoting failed
    _places: list[int] = field(default_factory=list)  # of the columns that were last read

    @property
    def delimiter(self) -> str:
        return _STAND_IN if self.separator == "::" else self.separator

    @property
    def quoting(self) -> dict[str, Any]:
        return _QUOTINGS[len(self.misfits)]

    def batches(self, places: list[int], limit: int | None) -> Iterator[Batch]:
        self._places = places
        rows = 0
        try:
            for columns, _, block in self._pieces(places, limit):
                rows += len(columns[0])
                yield Batch(columns, block.ahead(rows) if limit is None else 0)
        except _Misfit as misfit:
            if self.quoting is _LITERAL:
                raise HAKGError(self.misfits[0]) from None
            self.misfits.append(str(misfit))
            raise ReadAgain from None

    def locate(self, row: int) -> str:
        (last,) = deque(self._pieces(self._places, row + 1), maxlen=1)
        return f"line {list(last.lines)[-1]}"

    def _pieces(self, places: list[int], limit: int | None) -> Iterator[_Piece]:
        """The rows that start in each block."""
        cursor = _Cursor(self._blocks(), self.skip + 1)
        while limit != 0 and cursor.has_text():
            is_usual = self.quoting is _DOUBLED
            if is_usual and (columns := self._read_regular(cursor.block.text, places)):
                lines = islice(_filled_lines(cursor.block.text, cursor.line), limit)
                piece = _Piece([column[:limit] for column in columns], lines, cursor.block)
                cursor.skip_block()
            else:
                with _cells_of_any_length():
                    piece = self._read_irregular(cursor, places, limit)
            yield piece
            limit = None if limit is None else limit - len(piece.columns[0])

    def _blocks(self) -> Iterator[Block]:
        skip = self.skip
        for text, share in text_blocks(self.path, self.encoding):
            if skip:
                *above, text = text.split("\n", skip)
                text = text if len(above) == skip else ""
                skip -= len(above)
            if self.separator == "::":
                text = text.replace("::", _STAND_IN)
            if text:
                yield Block(text, share)

    def _read_regular(self, text: str, places: list[int]) -> list[Column] | None:
        """The columns, if each line is one row of the header's width with well-formed quotes."""
        content = text.encode()
        if not self._is_regular(content):
            return None
        names = [str(place) for place in range(self.width)]
        wanted = [names[place] for place in places]
        read = pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=min(len(content) + 1, 2**30)
        )
        parse = pyarrow.csv.ParseOptions(delimiter=self.delimiter)
        convert = pyarrow.csv.ConvertOptions(
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.string()),
            check_utf8=False,
        )
        try:
            return pyarrow.csv.read_csv(pa.BufferReader(content), read, parse, convert).columns
        except pa.ArrowInvalid:
            return None

    def _is_regular(self, content: bytes) -> bool:
        if self.delimiter == " " and re.search(rb"(^|[ \n]) ", content):
            return False
        if b'"' not in content:
            return True
        mark = rf"\x{ord(self.delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" {mark}\n][^{mark}\n]*)?)'
        pattern = rf"\A(?:{cell}[{mark}\n])*{cell}\z"
        return pc.match_substring_regex(pa.scalar(content, pa.large_binary()), pattern).as_py()

    def _read_irregular(self, cursor: _Cursor, places: list[int], limit: int | None) -> _Piece:
        reader = csv.reader(
            cursor.lines(),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
            **self.quoting,
        )
        rows: list[list[str]] = []
        lines = []
        line = cursor.line
        end = line + cursor.block.text.removesuffix("\n").count("\n")
        try:
            while line <= end and len(rows) != limit:
                cells = next(reader)
                if cursor.line > line + 1 and self.delimiter == "\t":
                    self._check_no_rows_inside(line, cells)
                if cells:
                    rows.append(self._checked(line, cells, places))
                    lines.append(line)
                line = cursor.line
        except csv.Error:
            raise self._misfit(line, "a quote is never closed, or closed mid-cell") from None
        columns = list(zip(*rows, strict=True)) or [()] * len(places)
        return _Piece([pa.array(cells, pa.string()) for cells in columns], lines, cursor.block)

    def _check_no_rows_inside(self, line: int, cells: list[str]) -> None:
        """Most TSV files quote nothing, so two stray quotes would swallow the rows between them."""
        if any("\n" in cell and "\t" in cell for cell in cells):
            raise self._misfit(line, "a quote is not closed on its line")

    def _checked(self, line: int, cells: list[str], places: list[int]) -> list[str]:
        if len(cells) > self.width and "".join(cells[self.width :]).strip():
            fix = f"put quotes around a cell that holds {self.separator!r}"
            raise self._misfit(line, f"more than {self.width} cells; {fix}")
        if len(cells) < self.width:
            if self.quoting is _LITERAL and "".join(cells).strip():
                raise self._misfit(line, "this may be the rest of a quoted cell")
            cells += [""] * (self.width - len(cells))
        if self.quoting is _LITERAL:
            return [self._unquoted(line, cells[place].strip()) for place in places]
        return [cells[place] for place in places]

    def _unquoted(self, line: int, cell: str) -> str:
        """Where quotes are ordinary characters, those around a whole cell still are not."""
        if re.fullmatch(r'"([^"]|"")*"', cell):
            return cell[1:-1].replace('""', '"')
        if self.separator in ",;" and cell.startswith('"') and cell.count('"') == 1:
            raise self._misfit(line, "a quote is never closed")
        return cell

    def _misfit(self, line: int, problem: str) -> _Misfit:
        return _Misfit(f"{self.path}, line {line}: {problem}")
