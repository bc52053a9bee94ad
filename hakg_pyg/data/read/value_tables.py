"""Tables about the values of an item table's column: a tree of categories, or their names."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hakg_pyg.data.ids import plain
from hakg_pyg.data.lookup import value_text
from hakg_pyg.data.read.cells import NOTHING
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.columns import is_usual, noun_of, split_type
from hakg_pyg.data.read.facts import FactReader, relation_id
from hakg_pyg.data.read.layout import VALUE_TABLES
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

_ROOTS = {"0", "-1", "nan", "None", "null"}  # as parents, unless they have rows of their own


class Subject(NamedTuple):
    """What a table's rows are about."""

    key: int  # the place of the values
    relation: str  # the column that they are values of


def find_subject(table: Table, relations: Collection[str], key: int | None) -> Subject | None:
    """The column of an item table that this table is keyed by, if it is not keyed by the items.

    Args:
        table: The table.
        relations: The names of the item tables' columns.
        key: The place of the column that would otherwise be taken for the items, or for the heads.
    """
    by_noun = {noun_of(name): relation_id(split_type(name)[0]) for name in sorted(relations)}
    names = table.header.names
    stem = table.name.partition(".")[0]
    named = table.header.named()
    has_parents = any(map(is_parent, names))
    own_keys = {"id", noun_of(table.header.earlier.get("item", ""))}
    if table.header.candidates("tail"):  # so a column called "source" is only the head
        ends = [name for name in names if is_usual(name, "head") or is_usual(name, "tail")]
        own_keys.update(map(noun_of, ends))
    for place in (named if has_parents else named[:1]) if key is None else [key]:
        is_bare = plain(names[place]) == "id"
        noun = noun_of(stem).removesuffix("tree") if is_bare else noun_of(names[place])
        if noun in by_noun.keys() - own_keys and (has_parents or _is_key(table, place)):
            return Subject(place, by_noun[noun])
        if is_bare and key is not None and stem.lower() in VALUE_TABLES and relations:
            raise HAKGError(
                f"{table.source}: no item table has a column such as {noun + '_id'!r}; give 'id' "
                "the name of the column that it belongs to, or call the file items.csv"
            )
    return None


def _is_key(table: Table, place: int) -> bool:
    """Whether a column's values mostly have one row each, unlike the brands of a list of items."""
    lists_links = len(table.header.named()) == 2 or table.header.candidates("relation")
    if lists_links or not table.sample:
        return True
    cells = table.sample[place]
    return len(cells.values) > 0.9 * int(np.count_nonzero(~cells.equals("")))


def is_parent(name: str) -> bool:
    return "parent" in plain(name)


def refuse_doubtful_tree(records: Records, facts: FactReader, table: Table, key: int) -> None:
    """Stops at a tree whose ids look like the items', if they seem to be those of another kind."""
    header = table.header
    name = header.names[key]
    is_of_items = is_usual(name, "item") or name == header.earlier.get("item")
    if is_of_items or not any(map(is_parent, header.names)):
        return
    ids = set(table.read([key])[0].values)
    items = records.all_items() | records.earlier_items
    if ids.isdisjoint(items):
        return
    if column := facts.column_within(ids, len(ids & items) / len(items)):
        raise HAKGError(
            f"{table.source}: {name!r} could hold items, or values of {column!r}; call it "
            f"'item' for the first, or {column!r} for the second"
        )
    if is_id_of_kind(name) and not is_usual(name, "head"):
        raise HAKGError(
            f"{table.source}: no item table has a column {name!r}, and its ids look like the "
            "items'; give the column the name of the one that it belongs to"
        )


def is_id_of_kind(name: str) -> bool:
    """Whether a name such as ``genre_id`` says what its ids are of."""
    generic = r"id|(entity|node|child|parent|similar|related|other|src|dst|from|to).*"
    return plain(name).endswith("id") and not re.fullmatch(generic, plain(name))


def as_values(triples: Triples, table: Table, facts: FactReader) -> Triples:
    """Triples in which an end that is named after an item table's column holds its values."""
    head, tail = table.require("head"), table.require("tail")
    subjects = [
        find_subject(table, facts.relations, place)
        if is_id_of_kind(table.header.names[place])
        else None
        for place in (head, tail)
    ]
    if is_parent(table.header.names[tail]):
        subjects[1] = subjects[0]

    def linked(cells: Coded, subject: Subject | None) -> Coded:
        return cells.mapped(lambda value: facts.link(_entity(subject, value))) if subject else cells

    return Triples(
        linked(triples.heads, subjects[0]), triples.relations, linked(triples.tails, subjects[1])
    )


def add_value_table(records: Records, facts: FactReader, table: Table, subject: Subject) -> None:
    """Adds the values' names, their parents among the same values, and their other facts."""
    header = table.header
    places = [place for place in header.named() if place != subject.key]
    table.load([subject.key], places)
    keys = table.ids(subject.key, subject.relation)
    entities = keys.mapped(lambda value: facts.link(_entity(subject, value)))
    noun = noun_of(subject.relation)
    own_names = {"name", "title", "label", noun, f"{noun}name"}

    for place in places:
        name = header.names[place]
        cells = table.cells(place)
        if is_parent(name):
            _add_parents(records, facts, subject, relation_id(name), entities, cells)
        elif plain(name) in own_names:
            named = sorted(zip(entities.tolist(), cells.tolist(), strict=True))
            records.entity_names.update((entity, text) for entity, text in named if text)
        else:
            facts.add(name, entities.tolist(), cells.tolist(), is_chosen=False)
    table.unload()
    records.remarks.append(f"{table.name} describes the values of {subject.relation}")


def _add_parents(
    records: Records,
    facts: FactReader,
    subject: Subject,
    relation: str,
    children: Coded,
    cells: Coded,
) -> None:
    known = set(children.values)
    is_root = cells.marks(
        lambda text: text in NOTHING or (text in _ROOTS and _entity(subject, text) not in known)
    )
    records.notes["rows with no parent"] += int(is_root.sum())
    facts.mark_described(relation, children.values)
    rows = (~is_root).nonzero()[0]
    parents = cells.select(rows).mapped(lambda value: facts.link(_entity(subject, value)))
    triples = Triples.of_relation(children.select(rows), relation, parents)
    records.triples.append(triples)
    for entity in triples.ends():
        facts.name(entity, entity.partition(":")[2])


def _entity(subject: Subject, value: str) -> str:
    return f"{subject.relation}:{value_text(value).removeprefix(f'{subject.relation}:')}"
