"""Adding to a data set, by the rules by which it was first read."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.events import LIKE, Events
from hakg_pyg.data.options import File, Options
from hakg_pyg.data.read.all_tables import flattened, purpose_of, read_files
from hakg_pyg.data.read.build import Numbering, Numbers
from hakg_pyg.data.read.cells import is_blank
from hakg_pyg.data.read.derived import (
    add_derived,
    content_of,
    distinct_facts,
    given_triples,
    with_ancestors,
    word_relations,
)
from hakg_pyg.data.read.files import ending
from hakg_pyg.data.read.formats import Purpose, open_frame
from hakg_pyg.data.read.interactions import InteractionReader, interactions_purpose
from hakg_pyg.data.read.layout import find_layout, is_one_table
from hakg_pyg.data.read.opening import fits
from hakg_pyg.data.read.rdf import RDF_FORMATS
from hakg_pyg.data.read.records import Records
from hakg_pyg.errors import HAKGError
from hakg_pyg.fingerprint import fingerprint

_SPLIT_OPTIONS = ("valid", "test", "split", "split_seed", "test_share", "valid_share")
_FIRST_OPTIONS = ("trees", "words", "text_model")


def read_events(dataset: Dataset, frame: pd.DataFrame) -> tuple[Events, Counter[str]]:
    """Further rows, read as the data set's own were, and how many were dropped for each cause."""
    rules = dict(dataset.reading)
    options = _lasting(dataset, {})
    table = open_frame(frame, "the interactions table", interactions_purpose(options, rules))
    reader = InteractionReader(flattened(table), options, rules)
    return reader.read(), +reader.dropped


def by_dating(dataset: Dataset, frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Further rows as one frame, or as those that have a time and those that have none."""
    options = _lasting(dataset, {})
    table = open_frame(
        frame, "the interactions table", interactions_purpose(options, dataset.reading)
    )
    place = table.find("time")
    if place is None or len(frame) < 2:
        return [frame]
    is_undated = table.read([place])[0].marks(is_blank)
    if is_undated.any():  # a line that names no user takes its order's time
        is_undated &= ~table.read([table.require("user")])[0].equals("")
    is_mixed = is_undated.any() and not is_undated.all()
    return [frame[~is_undated], frame[is_undated]] if is_mixed else [frame]


def read_interactions(dataset: Dataset, frame: pd.DataFrame) -> SimpleNamespace:
    """What further rows would mean to a data set, which is left unchanged.

    Args:
        dataset: Remembers the columns, the scale of the ratings, the events and the dates.
        frame: The rows. Columns have the names that they had then, or the usual ones, and only
            the user and the item are needed.

    Returns:
        The arrays ``user``, ``item``, ``liked``, ``time`` and ``strength``, with an entry for each
        pair. The last two are ``None`` if the rows have no such column.
    """
    events, _ = read_events(dataset, frame)
    users, user_numbers = np.unique(np.array(events.user_ids, object), return_inverse=True)
    items, item_numbers = np.unique(np.array(events.item_ids, object), return_inverse=True)
    pairs = events.numbered(user_numbers, item_numbers).sorted().reduced()
    return SimpleNamespace(
        user=users[pairs.users],
        item=items[pairs.items],
        liked=pairs.verdicts == LIKE,
        time=pairs.times,
        strength=pairs.levels,
    )


def extend(dataset: Dataset, source: File, **options: Any) -> Dataset:
    """A data set with further users, items, rows and facts. The given one is left unchanged.

    New rows join ``train`` and count as if they had been there from the start. One that is known
    already counts once. A row of an item or user table replaces the facts that its columns gave
    before. Ids keep their order, and new ones follow the old ones of their kind.

    Args:
        dataset: The data set so far, which remembers how it was read.
        source: A folder as for :func:`load`, in which every table is optional, or a single table
            of interactions, triples, items or users, which its columns tell apart.
        **options: The fields of :class:`Options`, where they differ from those remembered.
    """
    for name in _SPLIT_OPTIONS:
        if name in options:
            raise HAKGError(f"new rows are not split, so the option {name!r} cannot apply")
    for name in _FIRST_OPTIONS:
        if name in options:
            raise HAKGError(f"the option {name!r} stays as it was when the data was first read")
    asked = Options.of(**options)
    settings = _lasting(dataset, {"min_coverage": 0} | options)
    records = Records(
        rules=_rules_of(dataset),
        earlier_entities=dataset.entity_ids,
        earlier_items=set(dataset.item_ids),
        earlier_named={
            item
            for item, name in zip(dataset.item_ids, dataset.entity_names, strict=False)
            if name != item
        },
    )
    _read_source(records, Path(source).expanduser(), settings, asked)
    _skip_if_given_before(records, dataset)
    return with_records(dataset, records, settings)


def with_records(dataset: Dataset, records: Records, settings: Options) -> Dataset:
    """:func:`extend`, with rows and facts that have been read already."""
    texts = add_derived(records, dataset)
    numbering = Numbering(records, dataset)
    entities = np.array([numbering.entities[entity] for entity in dataset.entity_ids])
    entity_names = dict(zip(dataset.entity_ids, dataset.entity_names, strict=True))
    relation_names = dict(zip(dataset.relation_ids, dataset.relation_names, strict=True))
    ids = numbering.id_fields(
        entity_names | records.entity_names, relation_names | records.relation_names
    )

    head, relation, tail = given_triples(dataset)
    triples = np.stack([entities[head], relation, entities[tail]])
    triples = _without_replaced(triples, records, "items", numbering.entities, numbering)
    triples = np.hstack([triples, numbering.facts(records.triples, numbering.entities)])

    user, relation, tail = dataset.user_facts.cpu().numpy()
    user_facts = np.stack([user, relation, entities[tail]])
    user_facts = _without_replaced(user_facts, records, "users", numbering.users, numbering)
    user_facts = np.hstack([user_facts, numbering.facts(records.user_facts, numbering.users)])

    hierarchical = settings.find_hierarchical(ids["relation_ids"], ids["relation_names"])
    grown = dataset
    if "train" in records.rows:
        grown = dataset.with_events(numbering.events(records.rows["train"]))
        known = len(dataset.events) + len(records.rows["train"]) - len(grown.events)
        records.notes["rows that were known already"] += known
    grown = replace(
        grown,
        **ids,
        triples=distinct_facts(triples),
        user_facts=distinct_facts(user_facts),
        hierarchical=dataset.hierarchical if hierarchical is None else hierarchical,
        notes=dict(+records.notes),
        reading=records.rules,
        remarks=records.remarks,
        content=content_of(records, texts, numbering.items, dataset),
    )
    return with_ancestors(grown.with_guests(records.guests))


def _lasting(dataset: Dataset, options: dict[str, Any]) -> Options:
    remembered = dataset.reading.get("options", {})
    for role, column in [("time", dataset.events.times), ("basket", dataset.events.baskets)]:
        if column is None:
            remembered = remembered | {f"{role}_column": ""}
    return Options.of(**remembered | options) if options else Options(**remembered)


def _skip_if_given_before(records: Records, dataset: Dataset) -> None:
    """Rows without times would happen now once more, so a digest of their table marks them."""
    rows = records.rows.get("train")
    if rows is None or rows.times is not None or dataset.events.times is None:
        return
    digest = fingerprint(sorted(map(ascii, rows.rows())))
    given = records.rules.setdefault("undated_tables", [])
    if digest in given:
        records.notes["rows that were known already"] += len(records.rows.pop("train"))
    else:
        given.append(digest)


def _rules_of(dataset: Dataset) -> dict[str, Any]:
    """A copy of the rules. A relation that has none is still a relation, with no bins."""
    rules = deepcopy(dataset.reading)
    facts = rules.setdefault("facts", {})
    for relation in dataset.triples[1].unique().tolist():
        if dataset.relation_ids[relation] not in word_relations(dataset):
            facts.setdefault(dataset.relation_ids[relation], {"left_out": False})
    return rules


def _read_source(records: Records, path: Path, options: Options, asked: Options) -> None:
    kind = (
        _kind_of(path, records, options) if path.exists() and is_one_table(path) else "interactions"
    )
    layout = find_layout(path, options, kind)
    for held_out in ("valid", "test"):
        layout.unread += layout.tables.pop(held_out, [])
        if held_out in layout.numbered:
            layout.unread.append(layout.numbered.pop(held_out))
    if not layout.numbered and not any(layout.tables.values()):
        raise HAKGError(
            f"{path} holds no table of interactions, items, users or triples under a usual name; "
            "give the file itself"
        )
    read_files(records, layout, options, asked)


def _kind_of(path: Path, records: Records, options: Options) -> str:
    if ending(path) in RDF_FORMATS:
        return "triples"
    for kind in ("users", "triples", "items"):
        if path.name.lower().startswith(kind):
            return kind
    if options.orders is not None:
        return "interactions"
    named = replace(options, header=True)
    kinds = ("interactions", "triples", "items", "users")
    purposes = [(kind, purpose_of(kind, records, named)) for kind in kinds]
    relations = list(records.rules.get("facts", {}))
    purposes.insert(1, (kinds[0], replace(purposes[0][1], roles=[["user", "lines"]])))
    purposes.append(("items", Purpose(named, [["value_key"]], relations=relations)))
    return next((kind for kind, purpose in purposes if fits(path, purpose)), kinds[0])


def _without_replaced(
    facts: np.ndarray, records: Records, kind: str, owners: Numbers, numbering: Numbering
) -> np.ndarray:
    """Drops the facts that the new item or user tables have a cell for."""
    owner, relation, _ = facts
    is_replaced = np.zeros(len(owner), dtype=bool)
    for column, described in records.described.get(kind, {}).items():
        relations = [
            number
            for name, number in numbering.relations.items()
            if name == column or name.startswith(f"{column}.")  # the keys of a mapping
        ]
        numbers = [owners[own] for own in described if own in owners]
        is_replaced |= np.isin(relation, relations) & np.isin(owner, numbers)
    return facts[:, ~is_replaced]
