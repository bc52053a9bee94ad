"""RecBole's graphs, where items and entities have separate ids that a ``.link`` file joins."""

from pathlib import Path

import pandas as pd

from hakg_pyg.data.options import Options
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.formats import Purpose, open_table
from hakg_pyg.data.read.graph import TRIPLE, read_triples
from hakg_pyg.data.read.records import Records, Triples


def add_linked_graph(records: Records, graph: Path, link: Path, options: Options) -> None:
    """Adds the triples of ``graph``, in which a linked entity takes the id of its item."""
    links = _read_links(link, options)
    records.require_match(set(links["item"]), str(link), options)
    records.items.update(links["item"])
    items = records.all_items() | records.earlier_items

    found = read_triples(records, open_table(graph, Purpose(options, [TRIPLE], TRIPLE)))
    columns = {role: cells.tolist() for role, cells in zip(TRIPLE, found, strict=True)}
    triples = pd.DataFrame(columns, dtype=object)
    for end in ("head", "tail"):
        # A merge, since two items may be one entity.
        triples = triples.merge(links, how="left", left_on=end, right_on="entity")
        # An unlinked entity must not pass for the item of the same id.
        unlinked = triples[end].mask(triples[end].isin(items), "entity:" + triples[end])
        triples[end] = triples["item"].where(triples["item"].notna(), unlinked)
        triples = triples[TRIPLE]

    linked = Triples(*(Coded.of(triples[role].tolist()) for role in TRIPLE))
    where = f"{graph} through {link.name}"
    records.require_match(linked.ends(), where, options)
    records.add_triples(linked, where)


def _read_links(path: Path, options: Options) -> pd.DataFrame:
    table = open_table(path, Purpose(options, [["item_key", "entity"]]))
    places = {"item": table.require("item_key"), "entity": table.require("entity")}
    table.load(list(places.values()))
    columns = {role: table.ids(place, role).tolist() for role, place in places.items()}
    return pd.DataFrame(columns, dtype=object).drop_duplicates()
