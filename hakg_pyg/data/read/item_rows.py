"""Shapes of item and user tables: variants under their product, and features in rows."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from hakg_pyg.data.ids import plain
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.shapes import stacked
from hakg_pyg.data.read.table import Table
from hakg_pyg.data.read.times import Clock, read_times

_FEATURES = re.compile(r"(feature|property|attribute|attr|key|metakey|field|variable)(name|id)?")
_VALUES = re.compile(r"(?P<prefix>.*?)val(ues?)?")


class Feature(NamedTuple):
    """A pair of columns, of which one says what the other's value is."""

    names: int
    values: int


def find_features(table: Table) -> list[Feature]:
    """Pairs such as ``feature`` and ``value``, or ``Option1 Name`` and ``Option1 Value``."""
    names = [plain(name) for name in table.header.names]
    chosen = set(map(plain, table.header.options.fact_columns or []))
    pairs = []
    for place, name in enumerate(names):
        if name in chosen or not (value := _VALUES.fullmatch(name)):
            continue
        prefix = value["prefix"]
        if prefix:
            found = [own in (f"{prefix}name", f"{prefix}key", prefix) for own in names]
            found = found if prefix not in names or _FEATURES.fullmatch(prefix) else []
        else:
            found = [_FEATURES.fullmatch(own) is not None for own in names]
            if not any(found) and len(names) == 3 and _repeats_ids(table):
                found = [own == "name" for own in names]
        if any(found):
            pairs.append(Feature(found.index(True), place))
    return pairs


def with_parts_stacked(tables: list[Table]) -> list[Table]:
    """Tables of features under one header become one, so that the latest value is that of all."""
    groups: dict[object, list[Table]] = {}
    for number, table in enumerate(tables):
        groups.setdefault(tuple(table.header.names) if find_features(table) else number, []).append(
            table
        )
    return [stacked(parts) for parts in groups.values()]


def feature_columns(
    table: Table, owners: Coded, feature: Feature, time: int | None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each feature's name, with its owners and their values. With times, those of the latest."""
    names = table.cells(feature.names).mapped()
    values = table.cells(feature.values)
    rows = np.flatnonzero(~names.equals(""))
    if time is not None:
        times = read_times(table, time, Clock(), table.header.options.date_format)
        pairs = owners.mapped().codes * np.int64(len(names.values)) + names.codes
        _, pairs = np.unique(pairs, return_inverse=True)
        latest = np.full(len(times), np.iinfo(np.int64).min)
        np.maximum.at(latest, pairs, times)
        rows = rows[times[rows] == latest[pairs[rows]]]
    rows = rows[names.codes[rows].argsort(kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(names.codes[rows])) + 1):
        if len(own):
            name = names.values[names.codes[own[0]]]
            yield name, owners.tolist(own), values.tolist(own)


def inherit(table: Table, key: int, family: int, name: int | None, places: Collection[int]) -> None:
    """Gives variants the cells of their product, in the columns that no variant fills itself.

    Args:
        table: A table of items.
        key: The place of the items' ids.
        family: The place of a handle that variants share, or of the id of their parent's row.
        name: The place of the names, which a row that continues a handle lacks.
        places: The columns that can be inherited.
    """
    if plain(table.header.names[family]).startswith("parent"):
        products = _parent_rows(table, key, family)
    elif places:
        products = _first_rows(
            table.cells(family), table.cells(min(places) if name is None else name)
        )
    else:
        return
    is_variant = products != np.arange(len(products))
    if not is_variant.any():
        return
    for place in places:
        cells = table.cells(place)
        if cells.equals("")[is_variant].all():
            table.replace(place, cells.select(products))


def _repeats_ids(table: Table) -> bool:
    ids = table.sample.get(0)
    return ids is not None and len(ids.values) < 0.75 * len(ids.codes)


def _first_rows(handles: Coded, names: Coded) -> np.ndarray:
    """For a row with no name, the first named row of its handle. Any other stands for itself."""
    handles = handles.mapped()
    rows = np.arange(len(handles.codes))
    is_named = ~names.equals("")
    first = np.full(len(handles.values), len(rows))
    np.minimum.at(first, handles.codes[is_named], rows[is_named])
    found = first[handles.codes]
    return np.where(is_named | handles.equals("") | (found == len(rows)), rows, found)


def _parent_rows(table: Table, key: int, family: int) -> np.ndarray:
    """For each row, that of its parent, which goes by its key or as ``id:12``. Or else its own."""
    ids = table.header.called("id")
    by_id = plain(table.header.names[family]) == "parentid" and ids
    rows = {own: row for row, own in enumerate(table.cells(ids[0] if by_id else key).tolist())}
    if ids:
        rows |= {f"id:{own}": row for row, own in enumerate(table.cells(ids[0]).tolist())}
    rows.pop("", None)
    return np.array(
        [rows.get(own, row) for row, own in enumerate(table.cells(family).tolist())], int
    )
