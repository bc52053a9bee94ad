"""Reading every table of a source into one set of records."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hakg_pyg.data.ids import plain
from hakg_pyg.data.options import Options
from hakg_pyg.data.read import graph
from hakg_pyg.data.read.columns import MissingColumn, is_usual
from hakg_pyg.data.read.describing import Describer, Descriptions
from hakg_pyg.data.read.facts import FactReader
from hakg_pyg.data.read.files import ending
from hakg_pyg.data.read.formats import Purpose
from hakg_pyg.data.read.interactions import (
    NAMED_ROLES,
    InteractionReader,
    check_named_columns,
    interactions_purpose,
)
from hakg_pyg.data.read.item_rows import with_parts_stacked
from hakg_pyg.data.read.layout import KINDS, Layout
from hakg_pyg.data.read.numbered import add_numbered
from hakg_pyg.data.read.opening import Tables, open_source
from hakg_pyg.data.read.rdf import RDF_FORMATS, add_rdf
from hakg_pyg.data.read.recbole import add_linked_graph
from hakg_pyg.data.read.records import Records
from hakg_pyg.data.read.shapes import stacked, unnested, with_orders
from hakg_pyg.data.read.table import Table
from hakg_pyg.data.read.value_tables import add_value_table, find_subject
from hakg_pyg.errors import HAKGError

_SPLITS = {"interactions": "train", "valid": "valid", "test": "test"}


def purpose_of(kind: str, records: Records, options: Options) -> Purpose:
    if kind in _SPLITS:
        return interactions_purpose(options, records.rules)
    return graph.graph_purpose(kind, options, records)


def read_files(records: Records, layout: Layout, options: Options, asked: Options) -> None:
    """Reads the files of a layout.

    Args:
        records: Takes what is found.
        layout: The files.
        options: How to read them.
        asked: The options that were given just now, all of which must apply.
    """
    rdf = [path for path in layout.tables.get("triples", []) if ending(path) in RDF_FORMATS]
    given = {
        kind: [own for own in paths if own not in rdf] for kind, paths in layout.tables.items()
    }
    tables = Tables(given, layout.guessed, are_items_named=asked.items is not None)
    if layout.numbered:
        _refuse_columns(asked, next(iter(layout.numbered.values())).parent)
        add_numbered(records, layout.numbered, options)
    described = _add_interactions(records, tables, options, asked)
    _add_facts(records, tables, described, rdf, options, asked)
    unread = [*layout.unread, *tables.skipped]
    if layout.linked_graph is not None:
        add_linked_graph(records, *layout.linked_graph, options)
    others = [
        f"{path.name} ({kind})"
        for kind in KINDS[1:]
        for path in layout.tables.get(kind, [])
        if path not in unread
    ]
    paths = [path for tables in layout.tables.values() for path in tables]
    paths += [*layout.numbered.values(), *(layout.linked_graph or ())]
    earlier = records.rules.get("files", [])  # so that no output is ever written over one
    records.rules["files"] = sorted({*earlier, *(str(path.resolve()) for path in paths)})
    if others:
        records.remarks.append(f"also read: {', '.join(others)}")
    if unread:
        names = ", ".join(path.name for path in sorted(unread))
        fix = "name a table with --item-table, --user-table or --triples to use it"
        records.remarks.append(f"not read: {names} ({fix})")


def read_frames(
    records: Records,
    frames: Mapping[str, pd.DataFrame | Sequence[pd.DataFrame] | None],
    options: Options,
) -> None:
    """Reads DataFrames, which ``frames`` has by kind."""
    given: dict[str, list[Any]] = {
        kind: list(own) if isinstance(own, list | tuple) and kind not in _SPLITS else [own]
        for kind, own in frames.items()
        if own is not None or kind == "interactions"
    }
    tables = Tables(given, are_items_named="items" in given)
    described = _add_interactions(records, tables, options, options)
    _add_facts(records, tables, described, [], options, options)


def flattened(table: Table) -> Table:
    """A table of interactions with a row for each item, where a row may hold a list of them."""
    is_nested = not table.header.candidates("item") and table.header.candidates("lines")
    return unnested(table) if is_nested else table


def _add_interactions(
    records: Records, tables: Tables, options: Options, asked: Options
) -> Descriptions:
    """Reads the rows of each split, and returns what they say about their items."""
    described = Descriptions({}, {})
    for kind, split in _SPLITS.items():
        parts = tables.open(kind, purpose_of(kind, records, options))
        if not parts:
            continue
        table = flattened(stacked(parts))
        table = _joined(table, tables, records, options, is_training=split == "train")
        if split == "train":  # held-out tables often list liked items only, with no rating
            check_named_columns(table, asked)
        item_keys = _item_keys(table, tables, records, options)
        describer = _describer(table, tables, records, options)
        reader = InteractionReader(table, options, records.rules, item_keys, describer)
        records.rows[split] = reader.read()
        records.notes.update(reader.dropped)
        described = described.beside(reader.descriptions)
        if split == "train":
            records.guests = reader.guests
            reader.require_asked_feedback(asked)
            records.remarks.append(reader.remark())
        if table.remark:
            records.remarks.append(table.remark)
    return described


def _joined(
    lines: Table, tables: Tables, records: Records, options: Options, is_training: bool
) -> Table:
    """The lines with their orders' columns, if they have orders and need them."""
    given = tables.given.get("orders", [])
    is_asked_for = is_training and not any(map(tables.is_guessed, given))
    needs_orders = lines.header.candidates("basket") and not lines.header.candidates("user")
    if not given or not (is_asked_for or needs_orders):
        if is_training:
            tables.skipped += [own for own in given if isinstance(own, Path)]
        return lines
    purpose = Purpose(options, [["user"], ["basket"]], earlier=records.rules.get("columns", {}))
    orders = tables.open("orders", purpose)
    return with_orders(lines, orders[0]) if orders else lines


def _item_keys(table: Table, tables: Tables, records: Records, options: Options) -> list[str]:
    """The names by which the item tables are keyed, if that could change which is the item."""
    if len(table.header.all_candidates("item")) == 1 and not options.item_key_column:
        return []
    return [
        own.header.names[place]
        for own in filter(None, tables.fitting("items", purpose_of("items", records, options)))
        for place in own.header.all_candidates("item_key")
        if plain(own.header.names[place]) != "id"
    ]


def _describer(table: Table, tables: Tables, records: Records, options: Options) -> Describer:
    given = tables.given.get("items", [])
    if tables.are_items_named and not given:
        records.rules.setdefault("describing", {})
    is_alone = "columns" not in records.rules and all(map(tables.is_guessed, given))
    purpose = purpose_of("items", records, options)
    return Describer(table, records.rules, is_alone and not any(tables.fitting("items", purpose)))


def _add_item_tables(
    records: Records, facts: FactReader, tables: Tables, options: Options
) -> tuple[list[Table], dict[str, set[str]]]:
    """Reads the tables of items, then those of their values. Returns all, and the items by file."""
    fitting = tables.fitting("items", purpose_of("items", records, options))
    keyed = with_parts_stacked([table for table in fitting if table])
    sources = zip(tables.given.get("items", []), fitting, strict=True)
    later = [*tables.given.get("values", []), *(source for source, table in sources if not table)]
    keys = [graph.find_item_key(records, table, is_alone=len(keyed) == 1) for table in keyed]
    listed: dict[str, set[str]] = {}
    subjects = []
    # Those with the most of the items come first, as the others may be about their columns.
    for (key, _), table in sorted(zip(keys, keyed, strict=True), key=lambda own: -own[0].matches):
        names = [name for own in keyed if own is not table for name in own.header.names]
        relations = facts.relations.union(name for name in names if not is_usual(name, "item_key"))
        if subject := find_subject(table, relations, key):
            subjects.append((table, subject))
        else:
            items = graph.add_item_table(records, facts, table, key)
            listed.setdefault(table.source, set()).update(items)
    for table, subject in subjects:
        add_value_table(records, facts, table, subject)

    for source in later:
        try:
            keyed.append(_add_table_of_values(records, facts, source))
        except MissingColumn:
            if not tables.is_guessed(source):
                raise
            tables.skipped.append(source)
    return keyed, listed


def _add_table_of_values(records: Records, facts: FactReader, source: Path | pd.DataFrame) -> Table:
    """Reads an item table that has no column of items."""
    purpose = graph.graph_purpose("items", facts.options, records, facts.relations)
    advice = ", or if the table is about another one's column, call its first column the same"
    try:
        table = open_source(source, "items", purpose)
        subject = find_subject(table, facts.relations, None)
        if subject is None:
            raise MissingColumn(f"{table.source}: {table.header.missing_role('item_key')}")
    except MissingColumn as missing:
        raise MissingColumn(f"{missing}{advice if facts.relations else ''}") from None
    add_value_table(records, facts, table, subject)
    return table


def _add_facts(
    records: Records,
    tables: Tables,
    described: Descriptions,
    rdf: list[Path],
    options: Options,
    asked: Options,
) -> None:
    facts = FactReader(records, options, "items")
    graph.add_descriptions(records, facts, described)
    opened: dict[str, list[Table]] = {
        "users": tables.open("users", purpose_of("users", records, options))
    }
    opened["items"], listed = _add_item_tables(records, facts, tables, options)
    purpose = graph.graph_purpose("triples", options, records, facts.relations)
    opened["triples"] = tables.open("triples", purpose)
    found = facts.relations | ({options.name_column or ""} if described.names else set())
    graph.check_graph_columns(opened, asked, found)
    records.remarks += [table.remark for own in opened.values() for table in own if table.remark]

    mentioned: dict[str, set[str]] = {}
    for table in opened["triples"]:
        mentioned.setdefault(table.source, set()).update(
            graph.add_triple_table(records, facts, table)
        )
    mentioned |= {str(path): add_rdf(records, facts, path) for path in rdf}
    item_facts = facts.finish()
    records.triples += item_facts
    _require_items(records, listed, mentioned, options)

    attributes = FactReader(records, options, "users")
    for table in opened["users"]:
        users = graph.add_user_table(records, attributes, table)
        records.require_match(users, table.source, options, "users")
    records.user_facts += attributes.finish()


def _require_items(
    records: Records, listed: dict[str, set[str]], mentioned: dict[str, set[str]], options: Options
) -> None:
    """Stops if the ids in the item tables, or in the triples, are not those of the items."""
    for ids_by_file in (listed, mentioned):
        ids = set().union(*ids_by_file.values())
        # Triples may say nothing of items, and extend the item table's values instead.
        extends_values = ids_by_file is mentioned and any(
            entity in ids and entity not in records.items and entity.endswith(f":{name}")
            for entity, name in records.entity_names.items()
        )
        if not (listed and extends_values):
            records.require_match(ids, " and ".join(ids_by_file), options)


def _refuse_columns(options: Options, folder: Path) -> None:
    has_held_out_table = options.valid is not None or options.test is not None
    roles = NAMED_ROLES if has_held_out_table else ("user", "item", *NAMED_ROLES)
    settings = [options.needs_times, options.date_format, options.event_strengths, options.unrated]
    if any(settings) or options.min_rating is not None or any(map(options.column, roles)):
        raise HAKGError(
            f"{folder}: this layout has no times, ratings or named columns, so the options for "
            "them cannot apply"
        )
