"""What tables of triples, items and users add to the records."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hakg_pyg.data.ids import plain, words_of
from hakg_pyg.data.options import Options
from hakg_pyg.data.read import room
from hakg_pyg.data.read.cells import NOTHING
from hakg_pyg.data.read.columns import is_usual, noun_of, split_type
from hakg_pyg.data.read.describing import Descriptions
from hakg_pyg.data.read.facts import FactReader, relation_id
from hakg_pyg.data.read.formats import Purpose
from hakg_pyg.data.read.item_rows import feature_columns, find_features, inherit
from hakg_pyg.data.read.keys import with_creators
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.read.table import Table
from hakg_pyg.data.read.value_tables import (
    add_value_table,
    as_values,
    find_subject,
    is_id_of_kind,
    is_parent,
    refuse_doubtful_tree,
)
from hakg_pyg.errors import HAKGError

TRIPLE = ["head", "relation", "tail"]


class Key(NamedTuple):
    """The column of an item table that holds its ids."""

    place: int
    matches: int  # how many of them are known items


def graph_purpose(
    kind: str, options: Options, records: Records, relations: Collection[str] = ()
) -> Purpose:
    """What a table of ``"triples"``, ``"items"`` or ``"users"`` must have.

    It may instead be keyed by one of the item tables' ``relations``.
    """
    earlier = records.rules.get("columns", {})
    if kind == "users":
        return Purpose(options, [["user_key"]], (), earlier)
    keyed = [["item_key"], ["value_key"]]
    if kind == "items":
        return Purpose(options, keyed, (), earlier, relations)
    return Purpose(options, [TRIPLE, ["head"], *keyed], TRIPLE, earlier, relations)


def check_graph_columns(tables: dict[str, list[Table]], options: Options, found: set[str]) -> None:
    """Refuses options that name a column which no table has, unless it was ``found`` otherwise."""
    named = [("triples", options.column(role)) for role in TRIPLE]
    named += [("items", options.item_key_column), ("items", options.name_column)]
    named += [("items", name) for name in options.fact_columns or []]
    for kind, name in named:
        among = tables[kind]
        if name in (options.fact_columns or []):
            among = among + tables["users"]
        if not name or plain(name) in map(plain, found):
            continue
        if any(table.header.called(name) for table in among):
            continue
        if not among:
            raise HAKGError(f"the column {name!r} is named, but there is no table of {kind}")
        raise HAKGError(f"{among[0].source}: {among[0].header.missing(name)}")


def read_triples(records: Records, table: Table, roles: Sequence[str] = TRIPLE) -> Triples:
    """The rows that have all their parts. Without a relation, it is the name of the tails."""
    places = {role: table.require(role) for role in roles}
    table.load(list(places.values()))
    for role, place in places.items():
        _drop_rows_without(records, table, place, role)
    columns = [table.ids(place, role) for role, place in places.items()]
    table.unload()
    if "relation" in places:
        return Triples(*columns)
    relation = relation_id(split_type(table.header.names[places["tail"]])[0])
    return Triples.of_relation(columns[0], relation, columns[1])


def add_triple_table(records: Records, facts: FactReader, table: Table) -> set[str]:
    """Adds the triples, and returns the ids that they speak of.

    Where there is no relation column, a column's name is the relation.
    """
    head = table.find("head")
    tail = table.find("tail")
    if table.find("relation") is not None:
        triples = as_values(read_triples(records, table), table, facts)
        records.add_triples(triples, table.source)
        return triples.ends()

    key = table.find("item_key") if head is None else head
    if subject := find_subject(table, facts.relations, key):
        add_value_table(records, facts, table, subject)
        return set()
    if key is not None:
        refuse_doubtful_tree(records, facts, table, key)
    if head is not None and len(table.header.names) > 2:
        table.require("relation")
    if head is not None and tail is not None and not _holds_values(table, head, tail, facts):
        triples = read_triples(records, table, ["head", "tail"])
        records.add_triples(triples, table.source)
        return triples.ends()

    key = table.require("item_key") if head is None else head
    skipped = [key, table.find("user"), table.find("time")]
    places = [place for place in table.header.named() if place not in skipped]
    if not places:
        table.require("relation")
    return _add_columns(records, facts, table, key, places, is_chosen=True)


def add_item_table(records: Records, facts: FactReader, table: Table, key: int) -> set[str]:
    """Adds the items with their names and facts, and returns their ids."""
    if records.items:  # so this is a further table, which may be about the first one's values
        refuse_doubtful_tree(records, facts, table, key)
    name = table.find("name")
    name = None if any(name in feature for feature in find_features(table)) else name
    name = None if name == key else name
    for role, place in [("item_key", key), ("name", name)]:
        if place is not None:
            records.rules.setdefault("columns", {}).setdefault(role, table.header.names[place])
    places = _fact_columns(table, facts.options, taken=[key, name])
    is_chosen = facts.options.fact_columns is not None
    items = _add_columns(records, facts, table, key, places, is_chosen, name)
    records.items |= items
    return items


def add_user_table(records: Records, facts: FactReader, table: Table) -> set[str]:
    """Adds the users with their attributes, and returns their ids."""
    key = table.require("user_key")
    names = table.header.names
    personal = [place for place, name in enumerate(names) if name.lower().endswith("name")]
    places = _fact_columns(table, facts.options, taken=[key, *personal])
    users = _add_columns(records, facts, table, key, places, facts.options.fact_columns is not None)
    records.users |= users
    return users


def add_descriptions(records: Records, facts: FactReader, found: Descriptions) -> None:
    """Adds what the interactions say of their items. One that was described before stays so."""
    described = records.earlier_named if found.names else records.earlier_items
    for item in found.names.keys() - described:
        records.entity_names.setdefault(item, found.names[item])
    for column, cells in found.facts.items():
        items = sorted(cells.keys() - described)
        is_chosen = facts.options.fact_columns is not None
        facts.add(column, items, [cells[item] for item in items], is_chosen)


def find_item_key(records: Records, table: Table, is_alone: bool) -> Key:
    """Of several columns of ids, such as ``id`` and ``sku``, the one that has the items' own.

    Args:
        records: Has the items so far.
        table: An item table.
        is_alone: Whether it is the only one. Otherwise an option may speak of another's key.
    """
    header = table.header
    candidates = header.all_candidates("item_key")
    if not is_alone:
        own_name = header.earlier.get("item", "item")
        candidates = list(dict.fromkeys(candidates + header.called(own_name)))
    elif len(candidates) == 1:
        return Key(candidates[0], 0)
    items = records.all_items() | records.earlier_items
    columns = table.read(candidates)
    matches = [len(items.intersection(column.values)) for column in columns]
    best = max(matches)
    is_tied = matches[0] == best and matches.count(best) > 1
    return Key(table.require("item_key") if is_tied else candidates[matches.index(best)], best)


def _holds_values(table: Table, head: int, tail: int, facts: FactReader) -> bool:
    """Whether items' tails are a column's values, as those of ``category_id``, and not entities."""
    name = table.header.names[tail]
    if not is_usual(table.header.names[head], "item_key") or is_parent(name):
        return False
    is_of_items = is_usual(name, "tail") or any(is_usual(word, "item") for word in words_of(name))
    is_known = noun_of(name) in map(noun_of, facts.relations)
    return not is_of_items and (is_known or is_id_of_kind(name))


def _drop_rows_without(records: Records, table: Table, place: int, what: str) -> None:
    placeholders = table.header.options.placeholders
    missing = NOTHING if placeholders is None else {"", *placeholders}
    ids = table.cells(place)
    if not missing.isdisjoint(ids.values):
        count = table.drop(ids.marks(missing.__contains__))
        records.notes[f"rows of facts with no {what}"] += count


def _drop_totals(records: Records, table: Table, key: int, known: set[str]) -> None:
    """A spreadsheet's last row may be its sums, unless the interactions have an id like that."""
    ids = table.cells(key)
    last = ids.values[ids.codes[-1]] if len(ids.codes) else ""
    if re.fullmatch(r"(grand)?totals?|sum", plain(last)) and last not in known:
        table.keep(np.arange(len(ids.codes) - 1))
        records.notes["rows of totals"] += 1


def _add_columns(
    records: Records,
    facts: FactReader,
    table: Table,
    key: int,
    places: list[int],
    is_chosen: bool,
    name: int | None = None,
) -> set[str]:
    """Adds the names and the facts in a table's columns, and returns the ids that it has."""
    what = facts.kind.removesuffix("s")
    features = find_features(table)
    paired = {place for feature in features for place in feature}
    time = table.find("time") if features else None
    is_long = set(table.header.named()) <= {key, time, *paired}
    time = time if is_long else None
    places = [place for place in places if place not in paired and place != time]
    loaded = {*places, *paired, *(place for place in (name, time) if place is not None)}

    families = [place for place in table.header.all_candidates("family") if place != key]
    if families and what == "item":
        table.load([key, families[0], *table.header.called("id")], loaded, time)
        inherit(table, key, families[0], name, loaded - {key, families[0]})
    else:
        table.load([key], loaded, time)
    _drop_rows_without(records, table, key, what)
    known = records.all_users() if what == "user" else records.all_items() | records.earlier_items
    _drop_totals(records, table, key, known)

    ids = table.ids(key, what)
    creators = [place for place in table.header.candidates("creator") if place in loaded]
    if what == "item" and creators and "creator" in records.rules.get("columns", {}):
        ids = with_creators(ids, table.cells(creators[0]))
    room.require_room(room.FACT_CELL * len(ids.codes) * (1 + len(loaded)), table.source)
    owners = ids.tolist()
    if name is not None:
        _add_names(records, owners, table.cells(name).tolist())
    is_list = is_chosen and facts.options.fact_columns is None  # as of tags, with a row for each
    for place in places:
        cells = table.cells(place).tolist()
        facts.add(table.header.names[place], owners, cells, is_chosen, is_single=not is_list)
    for feature in features:
        for label, having, cells in feature_columns(table, ids, feature, time):
            wanted = facts.options.fact_columns
            if is_long and is_usual(label, "name"):
                _add_names(records, having if what == "item" else [], cells)
            elif wanted is None or plain(label) in map(plain, wanted):
                facts.add(label, having, cells, is_chosen)
    table.unload()
    return set(owners)


def _add_names(records: Records, items: list[str], names: list[str]) -> None:
    # Sorted, so that the order of the rows does not choose among an item's several names.
    named = sorted(zip(items, (" ".join(text.split()) for text in names), strict=False))
    named = [(item, text) for item, text in dict.fromkeys(named) if text not in NOTHING]
    records.entity_names.update(named)
    for (item, first), (other, second) in pairwise(named):
        if item == other:
            shown = f"{item[:60]!r} is both {first[:60]!r} and {second[:60]!r}"
            records.remarks.append(f"rows for one id disagree in their names: {shown}")
            break


def _fact_columns(table: Table, options: Options, taken: Sequence[int | None]) -> list[int]:
    if options.fact_columns is None:
        return [place for place in table.header.named() if place not in taken]
    return sorted({place for name in options.fact_columns for place in table.header.called(name)})
