"""What follows from a catalogue: the levels of its paths, its words, and its texts' vectors.

All of it is derived afresh when a data set grows, so the result is that of reading it at once.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hakg_pyg.data.content import Content
from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.ids import fold
from hakg_pyg.data.lookup import tree_of
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.text_model import TEXT_VECTORS, embed, whole_text
from hakg_pyg.data.tree import PART_OF, STEP
from hakg_pyg.data.vocabulary import Vocabulary
from hakg_pyg.data.words import NAME, telling_words, word_relation
from hakg_pyg.errors import HAKGError

Texts = Mapping[str, Mapping[str, str]]  # by column and item
_CODE = re.compile(r"[!-~]*\d[!-~]*|\w+://\S+")


def _all_texts(records: Records, earlier: Dataset | None = None) -> Texts:
    """The items' names and descriptions: the records' own, and else the earlier ones."""
    texts: dict[str, dict[str, str]] = {NAME: {}}
    if earlier is not None:
        columns = {NAME: earlier.entity_names, **earlier.content.texts}
        texts = {own: dict(zip(earlier.item_ids, columns[own], strict=False)) for own in columns}
    items = records.all_items() | texts[NAME].keys()
    for column, given in {NAME: records.entity_names, **records.texts}.items():
        texts.setdefault(column, {}).update((own, given[own]) for own in given.keys() & items)
    texts[NAME] = {item: name for item, name in texts[NAME].items() if name != item}
    if sum(map(bool, map(_CODE.fullmatch, texts[NAME].values()))) > len(texts[NAME]) / 2:
        texts[NAME] = {item: own for item, own in texts[NAME].items() if not _CODE.fullmatch(own)}
    return {column: {item: own for item, own in texts[column].items() if own} for column in texts}


def add_derived(records: Records, earlier: Dataset | None = None) -> Texts:
    """Adds the triples of paths and words, and returns all the texts."""
    texts = _all_texts(records, earlier)
    _add_levels(records, () if earlier is None else earlier.entity_ids)
    if records.rules.get("words"):
        _add_words(records, texts)
    return texts


def _add_words(records: Records, texts: Texts) -> None:
    for column, by_item in texts.items():
        words, (rows, codes) = telling_words(list(by_item.values()))
        if len(rows):
            relation = word_relation(column)
            everything = np.arange(len(rows))
            tails = Coded(words, codes).select(everything)
            ids = [f"{relation}:{word}" for word in tails.values]
            records.entity_names.update(zip(ids, tails.values, strict=True))
            heads = Coded(list(by_item), rows).select(everything)
            records.triples.append(Triples.of_relation(heads, relation, Coded(ids, tails.codes)))


def _add_levels(records: Records, earlier: Sequence[str]) -> None:
    """Hangs each path among the records' facts under the path that is one level shorter."""
    rules = records.rules.get("facts", {})
    prefixes = tuple(f"{relation}:" for relation, rule in rules.items() if rule.get("path"))
    if not prefixes:
        return
    tails = {tail for own in records.triples for tail in own.tails.values}
    paths = sorted(tail for tail in tails if tail.startswith(prefixes))
    spellings = {fold(own): own for own in [*paths, *earlier] if own.startswith(prefixes)}
    parents: dict[str, str] = {}
    for path in paths:
        while STEP in path and path not in parents:
            shorter = path.rpartition(STEP)[0]
            parents[path] = spellings.setdefault(fold(shorter), shorter)
            path = parents[path]
            prefix = next(filter(path.startswith, prefixes))
            if path not in tails:
                records.entity_names.setdefault(path, path.removeprefix(prefix))
    if parents:
        children, above = Coded.of(list(parents)), Coded.of(list(parents.values()))
        records.triples.append(Triples.of_relation(children, PART_OF, above))


def with_ancestors(data: Dataset) -> Dataset:
    """A data set whose items have the ancestors of their facts as facts too."""
    tree = tree_of(data)
    if not tree.parents or not data.reading.get("trees"):
        return data
    triples = data.triples.numpy()
    return replace(
        data,
        triples=distinct_facts(np.hstack([triples, tree.inherited(triples, data.num_items)])),
        hierarchical=sorted(
            {*(data.hierarchical or ()), *tree.hierarchical(triples, data.num_items)}
        ),
    )


def word_relations(data: Dataset) -> set[str]:
    """The relations that a data set's words have, or would have."""
    columns = (NAME, *data.content.texts) if data.reading.get("words") else ()
    return set(map(word_relation, columns))


def given_triples(data: Dataset) -> np.ndarray:
    """A data set's triples, without the words and the ancestors that were derived for its items."""
    triples = data.triples.cpu().numpy()
    words = [place for place, own in enumerate(data.relation_ids) if own in word_relations(data)]
    triples = triples[:, ~np.isin(triples[1], words)]
    tree = tree_of(data)
    if data.reading.get("trees") and tree.parents:
        inherited = tree.inherited(triples, data.num_items)
        in_cycles = [own for own in tree.parents if tree.is_in_cycle(own)]
        inherited = inherited[:, ~np.isin(inherited[2], in_cycles)]
        sizes = (data.num_items, data.num_relations, data.num_entities)
        keys = np.ravel_multi_index(tuple(triples), sizes, mode="clip")
        is_inherited = np.isin(keys, np.ravel_multi_index(tuple(inherited), sizes))
        triples = triples[:, ~is_inherited | (triples[0] >= data.num_items)]
    return triples


def distinct_facts(facts: np.ndarray) -> Tensor:
    """Triples sorted and without repeats."""
    head, relation, tail = facts
    ordered = facts[:, np.lexsort((tail, head * (relation.max(initial=0) + 1) + relation))]
    is_new = np.diff(ordered, prepend=-1).any(axis=0)
    return torch.from_numpy(np.ascontiguousarray(ordered[:, is_new]))


def content_of(
    records: Records, texts: Texts, items: Mapping[str, int], earlier: Dataset | None = None
) -> Content:
    """The descriptions and vectors of all the ``items``, which come in their numbers' order."""
    given = dict(records.vectors)
    if model := records.rules.get("text_model"):
        changed = _changed_texts(texts, {} if earlier is None else _all_texts(Records(), earlier))
        changed = {own: changed[own] for own in changed.keys() - given.get(TEXT_VECTORS, {}).keys()}
        if changed:
            embedded = zip(changed, embed(model, list(changed.values())), strict=True)
            given[TEXT_VECTORS] = given.get(TEXT_VECTORS, {}) | dict(embedded)
        elif earlier is None:
            raise HAKGError("no item has a title or a description for the text model to embed")

    known = {} if earlier is None else earlier.content.vectors
    vectors = {
        column: torch.nn.functional.pad(own, (0, 0, 0, len(items) - len(own)))
        for column, own in known.items()
    }
    for column, by_item in sorted(given.items()):
        rows = {items[item]: vector for item, vector in by_item.items() if item in items}
        if rows:
            new = torch.from_numpy(np.stack(list(rows.values())))
            vectors.setdefault(column, torch.zeros(len(items), new.size(1)))[list(rows)] = new
    columns = sorted(texts.keys() - {NAME})
    kept = {own: Vocabulary([texts[own].get(item, "") for item in items]) for own in columns}
    if earlier is not None and not given and len(items) == earlier.num_items:
        return replace(earlier.content, texts=kept)  # which spares the search for landmarks
    return Content.of(kept, vectors)


def _changed_texts(texts: Texts, before: Texts) -> dict[str, str]:
    def of(item: str, source: Texts) -> str:
        columns = [NAME, *sorted(source.keys() - {NAME})]
        return whole_text(source.get(column, {}).get(item, "") for column in columns)

    items = set().union(*texts.values())
    return {item: of(item, texts) for item in items if of(item, texts) != of(item, before)}
