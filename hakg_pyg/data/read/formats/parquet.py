"""Parquet, as one file or a folder of parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hakg_pyg.data.read import room
from hakg_pyg.data.read.batches import Batch
from hakg_pyg.data.read.coded import Column, flat_column
from hakg_pyg.data.read.files import one_line, parquet_parts, reading
from hakg_pyg.data.read.formats.purpose import Purpose
from hakg_pyg.data.read.shapes import stacked
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

BATCH_ROWS = 2**14
_BUFFER_SIZE = 2**20  # or a whole row group is read at once
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path, purpose: Purpose) -> Table:
    """A file, or a folder in which a partition such as ``year=2024`` gives a column."""
    files = parquet_parts(path) if path.is_dir() else [path]
    if not files:
        raise HAKGError(f"{path} is a folder with no Parquet files; name a file in it")
    if (path / "_delta_log").exists():
        raise HAKGError(f"{path} is a Delta table, whose files hold deleted rows too; export it")
    parts = [_Part(file, path) for file in files]
    rows = sum(part.rows for part in parts)
    room.require_room(room.CELL * len(purpose.roles[0]) * rows, f"{path}, with {rows:,} rows,")
    tables = [Table(str(part.path), purpose.header(part.names), part.batches) for part in parts]
    return stacked(tables, str(path))


class _Part:
    """One file, with the columns that its metadata and its folders' names stand for."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        with _parquet(path) as file:
            self.stored = file.schema_arrow.names
            self.rows = file.metadata.num_rows
            indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self.implied: dict[str, range | str] = {}
        for index in indexes:
            if isinstance(index, dict) and index.get("name") is not None:
                numbers = range(index["start"], index["stop"], index["step"])
                if len(numbers) == self.rows:  # as pandas asks too
                    self.implied[str(index["name"])] = numbers
        for folder in path.relative_to(root).parts[:-1]:
            name, _, value = map(unquote, folder.partition("="))
            self.implied[name] = "" if value == _NO_PARTITION else value
        self.columns = [*self.stored, *(name for name in self.implied if name not in self.stored)]
        self.names = ["" if name.startswith("__index_level_") else name for name in self.columns]

    def batches(self, places: list[int], limit: int | None) -> Iterator[Batch]:
        wanted = [self.columns[place] for place in places]
        stored = [name for name in wanted if name in self.stored]
        end = self.rows if limit is None else min(limit, self.rows)
        start = 0
        with _parquet(self.path) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=stored, use_threads=False):
                rows = range(start, min(start + len(batch), end))
                columns = [
                    flat_column(batch[name][: len(rows)])
                    if name in stored
                    else self._implied(name, rows)
                    for name in wanted
                ]
                yield Batch(columns, end - rows.stop)
                if (start := rows.stop) == end:
                    return

    def _implied(self, name: str, rows: range) -> Column:
        value = self.implied[name]
        if isinstance(value, range):
            return pa.array(value.start + value.step * np.arange(rows.start, rows.stop))
        return pa.repeat(value, len(rows))


@contextmanager
def _parquet(path: Path) -> Iterator[pq.ParquetFile]:
    # Opened here, because Arrow takes some names for addresses.
    try:
        with (
            reading(path),
            path.open("rb") as stream,
            pq.ParquetFile(stream, buffer_size=_BUFFER_SIZE, pre_buffer=False) as file,
        ):
            yield file
    except (pa.ArrowException, KeyError) as error:
        raise HAKGError(f"cannot read {path} as Parquet: {one_line(error)}") from None
