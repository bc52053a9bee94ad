"""Columns as Arrow gives them, and as codes for their distinct values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hakg_pyg.data.ids import as_text
from hakg_pyg.data.read import room
from hakg_pyg.errors import HAKGError

type Column = pa.Array | pa.ChunkedArray
WAITING_BYTES = 2**22  # of cells, before they are coded
CHUNK_ROWS = 2**18
_HASHED_CELL = 64  # the bytes that Arrow takes to code a cell which is like no other


class Coded(NamedTuple):
    """A column of text in which each value is stored once, so that it is parsed only once."""

    values: list[str]
    codes: np.ndarray  # for each row, the place of its value

    @classmethod
    def of(cls, cells: Column | np.ndarray | list[str]) -> "Coded":
        column: Column = cells
        if isinstance(cells, list):
            column = pa.array(cells, pa.large_string())
        elif isinstance(cells, np.ndarray):
            column = pa.array(cells)
        distinct, codes = _encoded(column)
        return cls(_texts(distinct), codes)

    def select(self, rows: np.ndarray | slice) -> "Coded":
        """Some rows, without the values that only the others had."""
        codes = self.codes[rows]
        used = np.zeros(len(self.values), dtype=bool)
        used[codes] = True
        new_codes = np.cumsum(used, dtype=np.int32) - 1
        return Coded([self.values[code] for code in np.flatnonzero(used)], new_codes[codes])

    def spread(self, for_each_value: Sequence[object] | np.ndarray, dtype: type) -> np.ndarray:
        """One entry for each row, from one for each value."""
        return np.asarray(for_each_value, dtype=dtype)[self.codes]  # `take` would copy the codes

    def counts(self) -> np.ndarray:
        """How many rows have each value."""
        counts = np.zeros(len(self.values), np.int64)
        np.add.at(counts, self.codes, 1)  # `bincount` would copy the codes
        return counts

    def equals(self, value: str) -> np.ndarray:
        """Marks the rows that have this value."""
        return self.spread([own == value for own in self.values], bool)

    def marks(self, test: Callable[[str], object]) -> np.ndarray:
        """Marks the rows whose value passes a test."""
        return self.spread([bool(test(value)) for value in self.values], bool)

    def mapped(self, change: Callable[[str], str] = str) -> "Coded":
        """The column with each value changed, and with one code for values that are then equal."""
        numbers: dict[str, int] = {}
        codes = [numbers.setdefault(change(value), len(numbers)) for value in self.values]
        return Coded(list(numbers), self.spread(codes, np.int32))

    def only(self, is_kept: np.ndarray) -> "Coded":
        """The column with blanks in all but the marked rows."""
        codes = np.where(is_kept, self.codes, len(self.values))
        return Coded([*self.values, ""], codes).select(slice(None))

    def numbered(self, numbers: dict[str, int]) -> np.ndarray:
        return self.spread([numbers[value] for value in self.values], np.int64)

    def require_room_to_compare(self) -> None:
        """Refuses to go on, unless there is memory to compare each row with another column's."""
        rows = len(self.codes)
        room.require_room(
            room.COMPARED_ROW * rows, f"what the columns of {rows:,} rows have in common"
        )

    def to_arrow(self) -> pa.Array:
        """Each row's text."""
        values = pa.array(self.values, pa.large_string())
        room.require_room(values.nbytes / max(len(values), 1) * len(self.codes), "a column's text")
        return values.take(self.codes)

    def tolist(self, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return [self.values[code] for code in self.codes[rows].tolist()]


class Coder:
    """Codes a column that comes in batches, so that its text is never held whole.

    Args:
        source: What a refusal calls the column's table.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self._distinct: pa.Array = pa.nulls(0)
        self._codes = bytearray()  # which grows in place
        self._waiting: list[Column] = []
        self._waiting_bytes = 0

    @property
    def nbytes(self) -> int:
        """The memory that the codes take."""
        return len(self._codes)

    def add(self, cells: Column) -> None:
        """Takes the next rows."""
        self._waiting.append(cells)
        self._waiting_bytes += cells.nbytes
        # Each turn hashes the known values again, which must not cost more than the new cells.
        if self._waiting_bytes > WAITING_BYTES + 4 * self._distinct.nbytes:
            self._code_waiting()

    def finish(self) -> Coded:
        """The whole column, with one code for values that differ only in the spaces around them."""
        self._code_waiting()
        size = room.VALUE * len(self._distinct) + 8 * self._distinct.nbytes
        room.require_room(size, f"{len(self._distinct):,} distinct values in {self.source}")
        coded = Coded(_texts(self._distinct), np.frombuffer(self._codes, np.int32))
        return coded.mapped() if len(set(coded.values)) < len(coded.values) else coded

    def _code_waiting(self) -> None:
        cells = chained([self._distinct, *self._waiting])
        room.require_room(_HASHED_CELL * len(cells) + 3 * cells.nbytes, self.source)
        distinct, codes = _encoded(cells)
        known = len(self._distinct)
        if known and distinct.type != self._distinct.type:  # as text, two values may be one
            self._codes = bytearray(codes[np.frombuffer(self._codes, np.int32)])
        self._codes += codes[known:].data
        self._distinct = distinct
        self._waiting = []
        self._waiting_bytes = 0


def chained(columns: Sequence[Column]) -> pa.ChunkedArray:
    """One column after another. If they disagree on their type, they give it as text."""
    types = {column.type for column in columns} - {pa.null()}
    shared = types.pop() if len(types) == 1 else pa.large_string()
    chunks: list[pa.Array] = []
    for column in filter(len, columns):
        if column.type not in (shared, pa.null()) and not is_text(column):
            column = Coded.of(column).to_arrow()
        chunks += chunks_of(column if column.type == shared else column.cast(shared))
    return pa.chunked_array(chunks, shared)


def chunks_of(column: Column) -> Iterator[pa.Array]:
    """A column in short pieces, which share its memory."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        for start in range(0, len(chunk), CHUNK_ROWS):
            yield chunk.slice(start, CHUNK_ROWS)


def whole(column: Column) -> pa.Array:
    """A column in one piece, whose text may be of any length."""
    column = column.cast(pa.large_string()) if is_text(column) else column
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def is_text(column: Column) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def text_column(cells: Iterable[object]) -> pa.Array:
    """Python values of any types, as a column of text."""
    texts = [as_text(cell) for cell in cells]
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError as error:
        raise HAKGError(f"{error.object[:60]!a} is not valid Unicode text") from None


def flat_column(column: Column) -> Column:
    """An Arrow column as text, numbers or times: the types that a table works with."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    is_flat = (
        pa.types.is_string,
        pa.types.is_large_string,
        pa.types.is_integer,
        pa.types.is_float32,
        pa.types.is_float64,
        pa.types.is_boolean,
        pa.types.is_timestamp,
    )
    if any(test(column.type) for test in is_flat):
        return column
    return text_column(column.to_pylist(maps_as_pydicts="lossy"))


def _encoded(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in the order in which they come, and each row's place among them."""
    column = column.cast(pa.large_string()) if is_text(column) else column
    encoded = column.dictionary_encode(null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def _texts(values: pa.Array) -> list[str]:
    if pa.types.is_integer(values.type):
        return values.cast(pa.large_string()).fill_null("").to_pylist()
    if pa.types.is_floating(values.type):  # float32 must not gain digits
        return [as_text(value) for value in values.to_numpy(zero_copy_only=False)]
    return [as_text(value) for value in values.to_pylist()]
