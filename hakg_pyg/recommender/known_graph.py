"""What a model has learned of the facts. Each item that is added asks for it, so it is kept."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hakg_pyg.data import Dataset
from hakg_pyg.scorers import ItemFacts


class KnownGraph(NamedTuple):
    """A data set's triples, indexed.

    Args:
        facts: Its items' facts.
        is_learned: Marks the items, and the entities that have a triple. Others' rows are random.
        relations: The number of each relation that has a triple, by its id.
        first_inverse: The number of the first inverse relation.
    """

    facts: ItemFacts
    is_learned: np.ndarray
    relations: dict[str, int]
    first_inverse: int


_GRAPHS: WeakKeyDictionary[Dataset, KnownGraph] = WeakKeyDictionary()


def known_graph(data: Dataset) -> KnownGraph:
    """The graph of the data set that a model was trained on."""
    if data not in _GRAPHS:
        is_learned = np.arange(data.num_entities) < data.num_items
        is_learned[data.triples[::2].numpy()] = True
        relations = {data.relation_ids[own]: own for own in data.triples[1].unique().tolist()}
        facts = ItemFacts.from_dataset(data)
        _GRAPHS[data] = KnownGraph(facts, is_learned, relations, data.first_inverse)
    return _GRAPHS[data]
