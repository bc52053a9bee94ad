"""A table from any format, whose columns are found by role and whose errors name the line."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hakg_pyg.data.ids import as_id
from hakg_pyg.data.read import room
from hakg_pyg.data.read.batches import Batches, gather
from hakg_pyg.data.read.coded import Coded, Coder, Column, chunks_of, is_text, whole
from hakg_pyg.data.read.columns import Header, MissingColumn, flag
from hakg_pyg.errors import HAKGError
from hakg_pyg.memory import TooLargeError

_SAMPLE_ROWS = 10_000


@dataclass
class Table:
    """Columns are read from the source only when :meth:`load` asks for them.

    Args:
        source: What error messages call the table.
        header: The names of its columns.
        batches: Reads the columns at some places: all rows, or at most a number of the first.
        locate: Says where a row is in the source, as in ``line 7``.
    """

    source: str
    header: Header
    batches: Batches
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    remark: str | None = None  # on a part of the source that is not in the table
    _columns: dict[int, Column | Coded] = field(default_factory=dict)
    _selections: list[np.ndarray] = field(default_factory=list)  # which rows were kept, in turn

    @property
    def name(self) -> str:
        return PurePath(self.source).name

    def find(self, role: str) -> int | None:
        """The place of the column with this role, if there is one."""
        found = self.header.candidates(role)
        if len(found) > 1:
            names = " and ".join(repr(self.header.names[place]) for place in found)
            raise HAKGError(
                f"{self.source}: {names} could each be the {role} column; choose with {flag(role)}"
            )
        return found[0] if found else None

    def require(self, role: str) -> int:
        place = self.find(role)
        if place is None:
            raise MissingColumn(f"{self.source}: {self.header.missing_role(role)}")
        return place

    @cached_property
    def sample(self) -> dict[int, Coded]:
        """The first rows of each column, by place. Empty if a column cannot be read."""
        places = list(range(len(self.header.names)))
        try:
            return dict(enumerate(self.read(places, _SAMPLE_ROWS)))
        except TooLargeError:
            raise
        except HAKGError:  # it may be in a column that nothing needs
            return {}

    def read(self, places: list[int], limit: int | None = None) -> list[Coded]:
        """The columns at some places: all rows, or at most a number of the first."""
        return gather(self.batches, places, limit, (), self.name)

    def read_raw(self, places: list[int], limit: int | None = None) -> list[pa.Array]:
        """Like :meth:`read`, in the source's own types."""
        return list(map(whole, gather(self.batches, places, limit, places, self.name)))

    def load(
        self, keys: Sequence[int], others: Iterable[int] = (), time: int | None = None
    ) -> None:
        """Reads columns, without the rows in which all ``keys`` are empty or repeat the header.

        Of them, the ``time`` is left :meth:`raw`.
        """
        places = sorted({*keys, *others})
        columns = gather(self.batches, places, None, [] if time is None else [time], self.name)
        self._columns = {place: columns.pop(0) for place in places}
        fillers = [dict.fromkeys(keys, "")]
        if len(places) > 1:  # or else "id" could be an id
            fillers.append({place: self.header.names[place] for place in keys})
        for filler in fillers:
            if all(value in self.cells(place).values for place, value in filler.items()):
                matches = [self.cells(place).equals(value) for place, value in filler.items()]
                self.drop(np.all(matches, axis=0))

    def keep(self, rows: np.ndarray) -> None:
        """Goes on with the rows under a mask, or at some places, which may repeat."""
        raw = [own for own in self._columns.values() if not isinstance(own, Coded)]
        room.require_room(sum(own.nbytes for own in raw) + room.CELL * len(rows), self.source)
        self._selections.append(rows)
        for place, column in self._columns.items():
            if isinstance(column, Coded):
                self._columns[place] = column.select(rows)
            elif rows.dtype == bool:
                self._columns[place] = column.filter(rows)
            else:
                self._columns[place] = whole(column).take(rows)

    def drop(self, is_dropped: np.ndarray) -> int:
        """Goes on without the marked rows, and counts them."""
        if is_dropped.any():
            self.keep(~is_dropped)
            pa.default_memory_pool().release_unused()
        return int(is_dropped.sum())

    def has_blanks(self, place: int) -> bool:
        column = self._columns[place]
        if isinstance(column, Coded):
            return "" in column.values
        return column.null_count > 0 or (
            is_text(column) and bool(pc.any(pc.equal(column, "")).as_py())
        )

    def cells(self, place: int) -> Coded:
        column = self._columns[place]
        if not isinstance(column, Coded):
            coder = Coder(self.name)
            for chunk in chunks_of(column):
                coder.add(chunk)
            column = self._columns[place] = coder.finish()
        return column

    def raw(self, place: int) -> Column:
        """A column as it was read, for values such as times that are mostly distinct."""
        column = self._columns[place]
        return column.to_arrow() if isinstance(column, Coded) else column

    def replace(self, place: int, cells: Coded) -> None:
        self._columns[place] = cells

    def add(self, name: str, cells: Coded) -> int:
        """Adds a column that was made from the loaded ones, and returns its place."""
        self.header.names.append(name)
        self._columns[len(self.header.names) - 1] = cells
        return len(self.header.names) - 1

    def unload(self) -> None:
        self._columns = {}
        pa.default_memory_pool().release_unused()  # or Arrow keeps the memory for itself

    def ids(self, place: int, what: str) -> Coded:
        """A column of ids, of which none may be missing or damaged."""
        cells = self.cells(place)
        ids = []
        for value in cells.values:
            if value.isalnum():  # as most ids are, and then there is nothing to check or respell
                ids.append(value)
                continue
            if not value:
                self.fail(place, value, f"the {what} is missing")
            if "\n" in value:
                self.fail(place, value, "an id runs over several lines; is a quote left open?")
            if value.startswith("```"):
                self.fail(place, value, "a Markdown fence is no id; delete the line")
            try:
                ids.append(as_id(value))
            except HAKGError as error:
                raise HAKGError(f"{self._where(place, value)}: {error}") from None
        return Coded(ids, cells.codes)

    def fail(self, place: int, value: str, problem: str) -> NoReturn:
        """Stops at the first row that has this value."""
        shown = f"{value[:60]!r}: " if value else ""
        raise HAKGError(f"{self._where(place, value)}: {shown}{problem}")

    def _where(self, place: int, value: str) -> str:
        row = int(self.cells(place).equals(value).argmax())
        for kept in reversed(self._selections):
            row = int((np.flatnonzero(kept) if kept.dtype == bool else kept)[row])
        return f"{self.source}, {self.locate(row)}"
