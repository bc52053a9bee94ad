"""One flat table from several: parts that follow each other, orders and their lines."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hakg_pyg.data.ids import plain
from hakg_pyg.data.read import coded, room
from hakg_pyg.data.read.batches import Batch
from hakg_pyg.data.read.cells import parse_nested
from hakg_pyg.data.read.coded import Coded, Column, text_column
from hakg_pyg.data.read.columns import Header, MissingColumn
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError


def stacked(parts: list[Table], source: str = "") -> Table:
    """The rows of each part in turn. A column that a part lacks is blank there."""
    source = source or " and ".join(part.source for part in parts)
    if len(parts) == 1:
        return replace(parts[0], source=source)
    names = list(dict.fromkeys(name for part in parts for name in part.header.names))
    starts = [0] * len(parts)  # of each part's rows, once they are read

    def part_batches(part: Table, wanted: list[str], limit: int | None) -> Iterator[Batch]:
        own = part.header.names
        places = sorted({own.index(name) for name in wanted if name in own} or {0})
        for columns, rows_ahead in part.batches(places, limit):
            by_name = dict(zip((own[place] for place in places), columns, strict=True))
            blank = pa.nulls(len(columns[0]))
            yield Batch([by_name.get(name, blank) for name in wanted], rows_ahead)

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        wanted = [names[place] for place in places]
        rows = 0
        for number, part in enumerate(parts):
            starts[number] = rows
            for batch in part_batches(part, wanted, None if limit is None else limit - rows):
                rows += len(batch.columns[0])
                yield batch
            if rows == limit:
                return

    def locate(row: int) -> str:
        number = bisect_right(starts, row) - 1
        return f"{parts[number].name}, {parts[number].locate(row - starts[number])}"

    remark = "; ".join(part.remark for part in parts if part.remark)
    return Table(source, _header_like(parts[0], names), batches, locate, remark or None)


def with_orders(lines: Table, orders: Table) -> Table:
    """Each line with the columns of its order, which are blank if there is no such order."""
    own_key = lines.require("basket")
    key = _order_key(orders, lines.header.names[own_key])
    width = len(lines.header.names)
    own_names = set(map(plain, lines.header.names))
    added = [place for place in orders.header.named() if place != key]
    names = [orders.header.names[place] for place in added]
    names = [f"{name} of order" if plain(name) in own_names else name for name in names]

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        own_places = sorted({own_key, *(place for place in places if place < width)})
        further = [place for place in places if place >= width]
        ids, *cells = orders.read_raw([key, *(added[place - width] for place in further)])
        order_rows = _rows_of_orders(ids, cells, orders)
        for own_columns, rows_ahead in lines.batches(own_places, limit):
            columns = dict(zip(own_places, own_columns, strict=True))
            wanted = Coded.of(columns[own_key])
            found = wanted.spread(
                [order_rows.get(_whole(own), -1) for own in wanted.values], np.int64
            )
            rows = pa.array(found, mask=found < 0)
            columns |= {place: own.take(rows) for place, own in zip(further, cells, strict=True)}
            yield Batch([columns[place] for place in places], rows_ahead)

    header = _header_like(lines, [*lines.header.names, *names])
    return replace(lines, header=header, batches=batches)


def unnested(table: Table) -> Table:
    """A row for each entry of a list such as ``items``, with a column for each of its keys."""
    nested = table.require("lines")
    (cells,) = table.read([nested])
    if not any(cell.startswith(("[", "{")) for cell in cells.values):
        return table
    room.require_room(room.WHOLE_TEXT * sum(map(len, cells.values)), table.source)
    lists = [_entries(cell) for cell in cells.values]
    entries = [entry for own in lists for entry in own]
    keys = list({key: None for entry in entries for key in entry})

    lengths = np.array([len(own) for own in lists], np.int64)
    sizes = lengths[cells.codes]
    room.require_room(room.COMPARED_ROW * sizes.sum(), table.source)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
    entry_of_row = (lengths.cumsum() - lengths)[cells.codes[rows]] + within

    outer = ["" if place == nested else name for place, name in enumerate(table.header.names)]
    inner = [f"item {key}" if key in (*outer, "id", "name") else key for key in keys]

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        own_places = [place for place in places if place < len(outer)]
        own_columns = table.read_raw(own_places, limit) if own_places else []
        sources = {place: (own, rows) for place, own in zip(own_places, own_columns, strict=True)}
        for place in set(places) - set(own_places):
            column = text_column(entry.get(keys[place - len(outer)]) for entry in entries)
            sources[place] = (column, entry_of_row)
        count = len(rows[:limit])
        for start in range(0, count, coded.CHUNK_ROWS):
            span = slice(start, min(start + coded.CHUNK_ROWS, count))
            columns = [own.take(taken[span]) for own, taken in map(sources.__getitem__, places)]
            yield Batch(columns, count - span.stop)

    def locate(row: int) -> str:
        return table.locate(int(rows[row]))

    header = _header_like(table, [*outer, *inner])
    return replace(table, header=header, batches=batches, locate=locate)


def _entries(cell: str) -> list[dict[str, Any]]:
    """An empty list still gives an entry, so that its row is counted."""
    listed = parse_nested(cell)
    if not isinstance(listed, list):
        listed = [listed or cell] if cell else []
    return [own if isinstance(own, dict) else {"item": own} for own in listed] or [{}]


def _order_key(orders: Table, name: str) -> int:
    header = orders.header
    found = header.called(name) or header.called("id") or header.candidates("basket")
    if not found:
        fix = "; give the orders' ids the same name in both tables"
        raise MissingColumn(f"{orders.source}: {header.missing(name, fix)}")
    return found[0]


def _rows_of_orders(ids: Column, cells: list[Column], orders: Table) -> dict[str, int]:
    """The row of each order. An order may be repeated, if it stays the same."""
    room.require_room(room.VALUE * len(ids), orders.source)
    rows: dict[str, int] = {}
    for row, order in enumerate(Coded.of(ids).mapped(_whole).tolist()):
        first = rows.setdefault(order, row)
        if order and first != row and any(own[first] != own[row] for own in cells):
            problem = f"the order {order[:60]!r} differs from its earlier row; keep one of them"
            raise HAKGError(f"{orders.source}, {orders.locate(row)}: {problem}")
    rows.pop("", None)
    return rows


def _whole(text: str) -> str:
    return text.removesuffix(".0")


def _header_like(table: Table, names: list[str]) -> Header:
    return Header(names, table.header.options, table.header.earlier, table.header.relations)
