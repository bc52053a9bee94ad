"""Excel's ``.xlsx`` files."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError, iterparse

from hakg_pyg.data.ids import as_text
from hakg_pyg.data.read import room
from hakg_pyg.data.read.batches import Batch
from hakg_pyg.data.read.cells import SPREADSHEET_ERRORS
from hakg_pyg.data.read.coded import text_column
from hakg_pyg.data.read.columns import Header
from hakg_pyg.data.read.files import one_line, reading, require_room_for_whole
from hakg_pyg.data.read.formats.purpose import HEADER_LINES, Purpose
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

_EXACT_UP_TO = 10**15  # Excel keeps 15 digits


class _Markup(NamedTuple):
    """What a sheet holds besides its values. Rows and columns count from 0."""

    merged: list[tuple[int, int, int]]  # the column, first row and last row of each range
    uncomputed: list[tuple[int, int]]  # the column and row of each formula with no stored value


def open_workbook(path: Path, purpose: Purpose) -> Table:
    """The first visible sheet that has the columns needed."""
    require_room_for_whole(path, room.WORKBOOK)
    with _workbook(path) as book:
        hidden = [sheet.title for sheet in book if sheet.sheet_state != "visible"]
        visible = [sheet for sheet in book if sheet.title not in hidden]
        starts = {sheet.title: list(islice(_rows(sheet), HEADER_LINES)) for sheet in visible}
    starts = {title: rows for title, rows in starts.items() if any(map(any, rows))}
    if not starts:
        raise HAKGError(f"{path} is empty" + (", but for hidden sheets" if hidden else ""))
    title, skip, header = _find_header(starts, path, purpose)
    with _workbook(path) as book:
        markup = _markup(book[title])

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        for place, row in markup.uncomputed:
            if limit is None and place in places and row >= skip:
                raise HAKGError(
                    f"{path}, row {row + 1}: the formula in {header.names[place]!r} has no stored "
                    "value; open the workbook in a spreadsheet program and save it"
                )
        columns: dict[int, list[str]] = {place: [] for place in places}
        with _workbook(path) as book:
            for cells in islice(islice(_rows(book[title]), skip, None), limit):
                for place, column in columns.items():
                    column.append(cells[place] if place < len(cells) else "")
        for place, first, last in markup.merged:
            if place in columns and first >= skip:
                span = slice(first - skip, last - skip + 1)
                merged = columns[place][span]
                columns[place][span] = merged[:1] * len(merged)
        yield Batch([text_column(columns[place]) for place in places])

    others = ", ".join(repr(other) for other in [*starts, *hidden] if other != title)
    remark = f"not read: the sheets {others} of {path.name}" if others else None
    return Table(str(path), header, batches, lambda row: f"row {skip + row + 1}", remark)


def _find_header(
    starts: dict[str, list[list[str]]], path: Path, purpose: Purpose
) -> tuple[str, int, Header]:
    """The sheet, the number of rows above its data, and its header."""
    for title, rows in starts.items():
        if (place := purpose.find_header(rows)) is not None:
            return title, place + 1, purpose.header(rows[place])
    title, rows = next(iter(starts.items()))
    widest = max(rows, key=lambda cells: sum(map(bool, cells)))
    return title, 0, purpose.without_header(widest, f"{path}, row {rows.index(widest) + 1}")


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
    for cells in sheet.iter_rows(values_only=True):
        yield [_text(cell) for cell in cells]


def _markup(sheet: Any) -> _Markup:
    """openpyxl shows neither of these unless it holds every cell in memory, so the XML is read."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    markup = _Markup([], [])
    with sheet._get_source() as source:
        content = source.read()
    if b"mergeCell" not in content and not re.search(rb"[<:]f[ >]", content):
        return markup
    for _, element in iterparse(io.BytesIO(content)):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            column, first, _, last = range_boundaries(element.get("ref"))
            markup.merged.append((column - 1, first - 1, last - 1))
        elif tag == "c" and element.get("r") and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_empty_text = value == "" and element.get("t") == "str"
            if not value and not is_empty_text:
                row, column = coordinate_to_tuple(element.get("r"))
                markup.uncomputed.append((column - 1, row - 1))
        elif tag == "row":
            element.clear()
    return markup


def _text(cell: object) -> str:
    if cell in SPREADSHEET_ERRORS:
        return ""
    if isinstance(cell, int | float) and abs(cell) >= _EXACT_UP_TO:
        return f"{cell:.14e}"
    return as_text(cell)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    try:
        with (
            reading(path),
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore"),  # of styles that it does not know
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            yield book
    except HAKGError:
        raise
    except (KeyError, ValueError, TypeError, ParseError) as error:
        raise HAKGError(f"cannot read {path} as a workbook: {one_line(error)}") from None
