"""Folding a model's changes into its data set, and keeping account of what that brought."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from hakg_pyg.data import Dataset, Events, Options, Vocabulary
from hakg_pyg.data.content import as_vector, numbers_in
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.derived import given_triples, word_relations
from hakg_pyg.data.read.extension import with_records
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.recommender.changes import Changes, Fact

ARROW = " → "  # between the three parts of a statement
USER = "user "  # before a statement about one


def folded(data: Dataset, changes: Changes) -> Dataset:
    """A data set with the items, facts and rows that wait for an update."""
    if not (changes.rows or changes.described):
        return replace(data, notes={}, remarks=[])
    records = Records(items=set(changes.described), rules=data.reading)
    words = word_relations(data)
    triples = []
    for item, facts in changes.described.items():
        for fact in map(Fact._make, facts):
            if fact.relation in data.content.texts and not fact.entity:
                records.texts.setdefault(fact.relation, {})[item] = fact.name
            elif (vector := _vector_in(data, item, fact)) is not None:
                records.vectors.setdefault(fact.relation, {})[item] = vector
            elif fact.entity and fact.relation not in words:  # those are derived afresh
                triple = (item, fact.relation, fact.entity)
                triples.append(triple[::-1] if fact.is_inverse else triple)
                records.entity_names[fact.entity] = fact.name
    records.entity_names |= changes.names
    if triples:
        records.triples.append(
            Triples(*(Coded.of(list(own)) for own in zip(*triples, strict=True)))
        )
    if changes.rows:
        records.rows["train"] = Events.of_rows(changes.rows_of(changes.rows))

    numbers = torch.tensor(data.entity_ids.numbers(list(changes.described)))
    is_replaced = torch.isin(data.triples[::2], numbers[numbers < data.num_items]).any(0)
    return with_records(replace(data, triples=data.triples[:, ~is_replaced]), records, Options())


def vectors_of(data: Dataset, described: dict[str, list[list]]) -> dict[str, torch.Tensor]:
    """By column, some described items' vectors. One that is not given stays as it was."""
    vectors = {}
    for column, known in data.content.vectors.items():
        numbers = torch.tensor(data.entity_ids.numbers(list(described)), dtype=torch.int64)
        is_known = (numbers >= 0) & (numbers < len(known))
        vectors[column] = known[numbers * is_known] * is_known[:, None]
        for row, (item, facts) in zip(vectors[column], described.items(), strict=True):
            for fact in map(Fact._make, facts):
                if (vector := _vector_in(data, item, fact)) is not None and fact.relation == column:
                    row.copy_(torch.from_numpy(vector))
    return vectors


def _vector_in(data: Dataset, item: str, fact: Fact) -> np.ndarray | None:
    """The vector that a fact holds, unless it is of a model that this one has replaced."""
    known = data.content.vectors.get(fact.relation)
    if fact.entity or known is None or len(numbers_in(fact.name)) != known.size(1):
        return None
    return as_vector(fact.name, None, fact.relation, item)


def after_learning(changes: Changes, before: Dataset, after: Dataset) -> Changes:
    """A model's changes once it has learned ``after``, in which none of them waits any more."""
    pairs = new_events(before, after).reduced().pairs
    guests = after.guests.beyond(before.guests)
    baskets = torch.from_numpy(np.stack([guests.column("baskets"), guests.items]))
    old_facts = statements(before)
    facts = statements(after)
    gained = pa.concat_arrays([changes.gained.array, without(facts, old_facts)]).unique()
    dropped = pa.concat_arrays([changes.dropped.array, without(old_facts, facts)]).unique()
    return Changes(
        removed=changes.removed,
        erased=changes.erased,
        updates=changes.updates + 1,
        learned_pairs=torch.cat([changes.learned_pairs, pairs], 1),
        learned_baskets=torch.cat([changes.learned_baskets, baskets], 1),
        learned_items=changes.learned_items + after.num_items - before.num_items,
        gained=Vocabulary(among(gained, facts)),
        dropped=Vocabulary(without(dropped, among(dropped, facts))),
    )


def new_events(before: Dataset, after: Dataset) -> Events:
    """What a data set has gained. Users and items keep their numbers, so events compare as is."""
    users = np.arange(after.num_users + 1, dtype=np.int32)
    counts = [np.diff(own.events.users.searchsorted(users)) for own in (before, after)]
    has_more = counts[0] != counts[1]
    old, new = (
        replace(own, events=own.events.select(has_more[own.events.users]))
        for own in (before, after)
    )
    return new.events_of(*before.served_splits).beyond(old.events_of(*before.served_splits))


def statements(data: Dataset) -> pa.Array:
    """Every given fact and item's name as a sentence in ids, so that data sets can be compared."""
    entities = data.entity_ids.array
    relations = Vocabulary(data.relation_ids).array

    def facts(owners: pa.Array, triples: np.ndarray) -> pa.Array:
        head, relation, tail = triples
        return _joined(owners.take(head), relations.take(relation), entities.take(tail))

    items = entities[: data.num_items]
    names = data.entity_names.array[: data.num_items]
    named = _joined(items, "name", names).filter(pc.not_equal(items, names))
    of_users = facts(_joined(USER, data.user_ids.array, between=""), data.user_facts.numpy())
    return pa.concat_arrays([facts(entities, given_triples(data)), named, of_users])


def without(texts: pa.Array, others: pa.Array) -> pa.Array:
    """The texts that are not among the others."""
    if texts.equals(others):  # as the facts are after most updates
        return texts[:0]
    return texts.filter(pc.invert(pc.is_in(texts, others)))


def among(texts: pa.Array, others: pa.Array) -> pa.Array:
    """The texts that are among the others. It is quick where they are few and those are many."""
    return others.filter(pc.is_in(others, texts)).unique()


def _joined(*parts: pa.Array | str, between: str = ARROW) -> pa.Array:
    texts = [pc.cast(own, pa.large_string()) for own in (*parts, between)]
    return pc.binary_join_element_wise(*texts)
