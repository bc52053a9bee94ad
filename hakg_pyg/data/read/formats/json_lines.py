"""JSON with one object on each line, or one array of objects."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hakg_pyg.data.read import room
from hakg_pyg.data.read.batches import Batch
from hakg_pyg.data.read.coded import text_column
from hakg_pyg.data.read.files import read_text, text_blocks
from hakg_pyg.data.read.formats.purpose import Purpose
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError
from hakg_pyg.progress import bar

BATCH_ROWS = 2**12
# Numbers stay text, so that no digit of a long id is lost.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)


class _Objects(NamedTuple):
    rows: list[dict[str, Any]]
    numbers: Sequence[int]  # of their lines, or of their places in the array
    rows_ahead: int


def open_json(path: Path, purpose: Purpose, is_array: bool) -> Table:
    unit = "row" if is_array else "line"

    def objects() -> Iterator[_Objects]:
        for own in (_array if is_array else _lines)(path, purpose.options.encoding):
            for number, value in zip(own.numbers, own.rows, strict=True):
                if not isinstance(value, dict):
                    raise HAKGError(f"{path}, {unit} {number}: expected a JSON object")
            yield own

    names = _keys(objects(), path, len(purpose.roles[0]))

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        for rows, _, rows_ahead in objects():
            rows = rows[:limit]
            columns = [_column([row.get(names[place]) for row in rows]) for place in places]
            yield Batch(columns, rows_ahead if limit is None else 0)
            if limit is not None and (limit := limit - len(rows)) == 0:
                return

    def locate(row: int) -> str:
        numbers = (number for own in objects() for number in own.numbers)
        return f"{unit} {next(islice(numbers, row, None))}"

    return Table(str(path), purpose.header([name.strip() for name in names]), batches, locate)


def _keys(objects: Iterator[_Objects], path: Path, needed_columns: int) -> list[str]:
    """Those of all rows, since a key may first occur on the last line."""
    keys: dict[str, None] = {}
    count = 0
    with bar(f"finding the columns of {path.name}") as progress:
        for rows, _, rows_ahead in objects:
            keys |= dict.fromkeys(chain.from_iterable(rows))
            count += len(rows)
            progress.total = total = count + rows_ahead
            room.require_room(
                room.CELL * needed_columns * total, f"{path}, with about {total:,} rows,"
            )
            progress.update(len(rows))
    return list(keys)


def _column(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells, pa.large_string())
    except (pa.ArrowException, UnicodeEncodeError):  # lists, mappings or truth values
        return text_column(cells)


def _lines(path: Path, encoding: str) -> Iterator[_Objects]:
    first = 1
    for block in text_blocks(path, encoding):
        texts = block.text.removesuffix("\n").split("\n")
        lines = {number: text for number, text in enumerate(texts, first) if text.strip()}
        first += len(texts)
        yield _Objects(_decode_each(lines, path), list(lines), block.ahead(first - 1))


def _array(path: Path, encoding: str) -> Iterator[_Objects]:
    rows = _decode(read_text(path, encoding), path, 1)
    for start in range(0, len(rows), BATCH_ROWS):
        own = rows[start : start + BATCH_ROWS]
        end = start + len(own)
        yield _Objects(own, range(start + 1, end + 1), len(rows) - end)


def _decode_each(lines: dict[int, str], path: Path) -> list[Any]:
    """One call for all the lines is quicker, and one for each finds the line with a fault."""
    with suppress(json.JSONDecodeError, RecursionError):
        if len(rows := _DECODER.decode(f"[{','.join(lines.values())}]")) == len(lines):
            return rows
    return [_decode(text.removeprefix("\ufeff"), path, number) for number, text in lines.items()]


def _decode(text: str, path: Path, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        problem = f"not JSON at column {error.colno}: {error.msg}"
        raise HAKGError(f"{path}, line {line}: {problem}") from None
    except RecursionError:
        raise HAKGError(f"{path}, line {first_line}: the JSON is nested too deeply") from None
