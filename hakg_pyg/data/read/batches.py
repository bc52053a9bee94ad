"""Gathering the batches of rows that a format gives into whole columns."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import pyarrow as pa

from hakg_pyg.data.read import coded, room
from hakg_pyg.data.read.coded import Coded, Coder, Column, chained
from hakg_pyg.progress import bar


class Batch(NamedTuple):
    """Some rows of a table."""

    columns: list[Column]
    rows_ahead: int = 0  # about how many more its file has


# Reads the columns at some places: all rows, or at most a number of the first.
type Batches = Callable[[list[int], int | None], Iterator[Batch]]


class ReadAgain(Exception):
    """The batches so far may have been misread. Their source has a further way to read them."""


def gather(
    batches: Batches, places: list[int], limit: int | None, raw: Collection[int], name: str
) -> list[Coded | Column]:
    """The columns at some places, which are coded batch by batch unless they are ``raw``.

    What a column means is decided only once it is whole, so no result depends on the batches.
    """
    while True:
        holders = [_Chunks() if place in raw else Coder(name) for place in places]
        try:
            _fill(holders, batches(places, limit), name)
        except ReadAgain:
            continue
        columns = [holders.pop(0).finish() for _ in places]
        pa.default_memory_pool().release_unused()  # or Arrow keeps the text's memory for itself
        return columns


class _Chunks:
    """A column as it is read. Batches are joined, since small ones leave gaps in Arrow's memory."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._chunks: list[Column] = []
        self._waiting: list[Column] = []
        self._joined_bytes = 0

    def add(self, cells: Column) -> None:
        self._waiting.append(cells)
        self.nbytes += cells.nbytes
        if self.nbytes - self._joined_bytes > coded.WAITING_BYTES:
            self._chunks.append(chained(self._waiting).combine_chunks())
            self._waiting = []
            self._joined_bytes = self.nbytes

    def finish(self) -> Column:
        return chained([*self._chunks, *self._waiting])


def _fill(holders: list[Coder | _Chunks], batches: Iterator[Batch], name: str) -> None:
    """Stops as soon as the rows so far show that those ahead will not fit."""
    rows = 0
    with bar(f"reading {name}") as progress:
        for columns, rows_ahead in batches:
            for holder, cells in zip(holders, columns, strict=True):
                holder.add(cells)
            rows += len(columns[0])
            raw_bytes = sum(own.nbytes for own in holders if isinstance(own, _Chunks))
            working = room.CELL * len(holders) * (rows + rows_ahead)
            held = sum(own.nbytes for own in holders if isinstance(own, Coder))
            needed = working - held + raw_bytes / max(rows, 1) * rows_ahead
            room.require_room(needed, f"the rest of {name}, with about {rows + rows_ahead:,} rows,")
            progress.total = rows + rows_ahead
            progress.update(len(columns[0]))
