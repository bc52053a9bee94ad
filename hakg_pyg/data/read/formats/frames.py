"""DataFrames."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from hakg_pyg.data.read.batches import Batch
from hakg_pyg.data.read.coded import Column, flat_column, text_column
from hakg_pyg.data.read.formats.purpose import Purpose
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

BATCH_ROWS = 2**19


def open_frame(frame: pd.DataFrame, source: str, purpose: Purpose) -> Table:
    """A DataFrame as a table. A named index counts as a column."""
    if not isinstance(frame, pd.DataFrame):
        raise HAKGError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    labels = frame.columns.tolist()

    def batches(places: list[int], limit: int | None) -> Iterator[Batch]:
        wanted = frame if limit is None else frame.head(limit)
        for start in range(0, len(wanted), BATCH_ROWS):
            rows = wanted if len(wanted) <= BATCH_ROWS else wanted.iloc[start : start + BATCH_ROWS]
            if frame.columns.is_unique:  # a label is the quicker way to a column
                columns = [rows[labels[place]] for place in places]
            else:
                columns = [rows.iloc[:, place] for place in places]
            yield Batch(list(map(_from_series, columns)), len(wanted) - start - len(rows))

    return Table(source, purpose.header([str(label) for label in labels]), batches)


def _from_series(series: pd.Series) -> Column:
    is_mixed = series.dtype == object and pd.api.types.infer_dtype(series) != "string"
    if is_mixed:  # Arrow would refuse these cells, or round them to one type
        return text_column(series.where(series.notna(), None))
    try:
        return flat_column(pa.array(series, from_pandas=True))
    except (pa.ArrowException, TypeError, UnicodeEncodeError):
        return text_column(series.astype(object).where(series.notna(), None))
