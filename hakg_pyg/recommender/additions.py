"""Giving items facts, in the user's own words, without training."""

from collections.abc import Iterable, Mapping
from itertools import groupby

import pandas as pd

from hakg_pyg.data import Dataset, as_id, find_entity, find_relation
from hakg_pyg.data.content import LONGEST_TEXT, as_vector
from hakg_pyg.data.ids import as_text, plain
from hakg_pyg.data.lookup import cell_value, tree_of
from hakg_pyg.data.text_model import TEXT_VECTORS, embed, whole_text
from hakg_pyg.data.tree import STEP
from hakg_pyg.data.words import MOST_WORDS, NAME, word_relation, words_in
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender.changes import Fact
from hakg_pyg.recommender.ids import Id
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.store.journal import Entry

Triple = tuple[Id, Id, Id]
type Triples = pd.DataFrame | Iterable[Triple]
_COLUMNS = ["head", "relation", "tail"]


def as_rows(triples: Triples) -> list[Triple]:
    """Triples as a list of (head, relation, tail)."""
    if not isinstance(triples, pd.DataFrame):
        return list(triples)
    if not set(_COLUMNS) <= set(triples.columns):
        raise HAKGError("The triples need the columns head, relation and tail.")
    return list(triples[_COLUMNS].itertuples(index=False, name=None))


def description(
    snapshot: Snapshot, items: list[Id], triples: list[Triple], names: Mapping[str, str]
) -> Entry:
    """The journal's entry by which ``items``, new or not, have just these facts.

    Args:
        snapshot: The model so far.
        items: The items' ids.
        triples: Rows of (head, relation, tail), each with one of the items at one end.
        names: The names of some of the items, by id.
    """
    catalogue = snapshot.items
    spelling = catalogue.spelling
    data = snapshot.model.data
    facts: dict[str, list[Fact]] = {spelling(item): [] for item in items}
    if "" in facts:
        raise HAKGError("An item needs an id.")
    for head, label, tail in triples:
        is_head = spelling(head) in facts
        if not is_head and spelling(tail) not in facts:
            raise HAKGError(f"The triple {(head, label, tail)} is about none of the new items.")
        item, other = (spelling(head), tail) if is_head else (spelling(tail), head)
        facts[item] += _facts(data, item, label, other, not is_head)

    named = {spelling(item): str(name) for item, name in names.items() if spelling(item) in facts}
    titles = {
        own: catalogue.names[catalogue.numbers[own]] for own in facts.keys() & catalogue.numbers
    }
    titles = {item: title for item, title in titles.items() if title != item} | named
    only_titled = {item for item in titles if not facts[item]}
    _add_what_texts_say(data, facts, titles)

    described = {item: list(map(list, dict.fromkeys(own))) for item, own in facts.items()}
    usable = snapshot.model.usable_facts(described)
    blank = [
        item
        for item in facts
        if not usable[item] and all(fact.entity for fact in facts[item])
        if item not in catalogue.numbers and item not in only_titled
    ]
    if blank or not facts:
        unknown = [fact.name for item in blank for fact in facts[item]]
        raise HAKGError(
            "A new item needs a title, a vector, or a fact about an entity that the model knows. "
            f"Unknown: {unknown[:5]}. An update takes any item."
        )
    return {"describe": described, "names": named}


def waiting_facts(snapshot: Snapshot, entry: Entry) -> list[Fact]:
    """The facts of a :func:`description` that count only from the next update.

    A new leaf of a tree is not among them, if it hangs under a level that is known.
    """
    waiting = []
    for item, usable in snapshot.model.usable_facts(entry["describe"]).items():
        branches = tuple(fact.entity + STEP for fact in usable)
        for fact in map(Fact._make, entry["describe"][item]):
            if fact.entity and fact not in usable and not fact.entity.startswith(branches):
                waiting.append(fact)
    return waiting


def _facts(data: Dataset, item: str, label: Id, value: Id, is_inverse: bool) -> list[Fact]:
    """What one cell says: a fact with those above it, or a text or vector, which has no entity."""
    text = as_text(value)
    for column in [*data.content.texts, *data.content.vectors]:
        if plain(column) == plain(str(label)):
            if column in data.content.texts:
                text = text[:LONGEST_TEXT]
            elif text:
                as_vector(text, data.content.vectors[column].size(1), column, item)
            return [Fact(column, "", text, False)] if text else []
    relation = find_relation(data, label)
    if not text:  # a blank cell says nothing
        return []
    relation_id = data.relation_ids[relation]
    entity = find_entity(data, label, value)
    ends = [] if entity is not None else [_new_entity(data, relation, value)]
    path = cell_value(data, relation_id, text)
    is_path = data.reading.get("facts", {}).get(relation_id, {}).get("path")
    while entity is None and is_path and STEP in path:
        path = path.rpartition(STEP)[0]
        entity = find_entity(data, label, f"{relation_id}:{path}")
    if entity is not None:
        inherits = data.reading.get("trees") and not is_inverse
        known = [entity, *(tree_of(data).above(entity) if inherits else ())]
        ends += [(data.entity_ids[own], data.entity_names[own]) for own in known]
    return [Fact(relation_id, *own, is_inverse) for own in ends]


def _add_what_texts_say(
    data: Dataset, facts: dict[str, list[Fact]], titles: dict[str, str]
) -> None:
    """Adds the words that the data set knows, and the text model's vectors if it has one."""
    texts: dict[str, dict[str, str]] = {NAME: titles} | {own: {} for own in data.content.texts}
    for item, own in facts.items():
        for fact in own:
            if not fact.entity and fact.relation in data.content.texts:
                texts[fact.relation][item] = fact.name
    for column, by_item in texts.items():
        relation = word_relation(column)
        words, entries = words_in(list(by_item.values()))
        ids = [f"{relation}:{word}" for word in words]
        is_known = data.entity_ids.numbers(ids) >= 0
        entries = entries[:, is_known[entries[1]]]
        items = list(by_item)
        for row, group in groupby(entries.T.tolist(), key=lambda entry: entry[0]):
            longest = sorted((word for _, word in group), key=lambda word: -len(words[word]))
            chosen = longest[:MOST_WORDS]
            facts[items[row]] += [Fact(relation, ids[word], words[word], False) for word in chosen]

    whole = {item: whole_text(own.get(item, "") for own in texts.values()) for item in facts}
    whole = {item: text for item, text in whole.items() if text}
    if whole and (model := data.reading.get("text_model")):
        for item, vector in zip(whole, embed(model, list(whole.values())), strict=True):
            facts[item].append(Fact(TEXT_VECTORS, "", as_text(vector), False))


def _new_entity(data: Dataset, relation: int, value: Id) -> tuple[str, str]:
    """The id and the name that the reader would give it."""
    relation_id = data.relation_ids[relation]
    tails = data.triples[2, data.triples[1] == relation][:1].tolist()
    if not any(data.entity_ids[tail].startswith(f"{relation_id}:") for tail in tails):
        return as_id(value), as_id(value)
    cell = cell_value(data, relation_id, as_text(value))
    return f"{relation_id}:{cell}", cell
