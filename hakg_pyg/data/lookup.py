"""Finding the relation and the entity that a person's words mean, as the reader would."""

from collections import defaultdict
from weakref import WeakKeyDictionary

import pyarrow.compute as pc
import torch

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.ids import as_text, fold, plain
from hakg_pyg.data.read.bins import bin_label
from hakg_pyg.data.tree import STEP, Tree, levels_of
from hakg_pyg.data.vocabulary import Vocabulary
from hakg_pyg.errors import HAKGError

Spellings = dict[str, set[int]]
_SPELLINGS: WeakKeyDictionary[Dataset, dict[int, Spellings]] = WeakKeyDictionary()
_TREES: WeakKeyDictionary[Dataset, Tree] = WeakKeyDictionary()


def tree_of(dataset: Dataset) -> Tree:
    """The hierarchy among a data set's entities."""
    if dataset not in _TREES:
        triples = dataset.triples.cpu().numpy()
        _TREES[dataset] = Tree.of(triples, dataset.num_items, dataset.relation_names)
    return _TREES[dataset]


def find_relation(dataset: Dataset, relation: object) -> int:
    """The number of a relation, by its id or name, in any case and punctuation.

    Args:
        dataset: The data set that has the relation.
        relation: What a person calls it.

    Raises:
        HAKGError: If no relation, or more than one, goes by that name.
    """
    text = as_text(relation)
    if text in dataset.relation_ids:
        return dataset.relation_ids.index(text)
    spellings = zip(dataset.relation_ids, dataset.relation_names, strict=True)
    found = [number for number, pair in enumerate(spellings) if plain(text) in map(plain, pair)]
    if len(found) > 1:
        raise HAKGError(f"Several relations are called {text!r}. Give the id.")
    if not found:
        raise HAKGError(
            f"Unknown relation {text!r}. Known ones look like {dataset.relation_names[:10]}."
        )
    return found[0]


def find_entity(dataset: Dataset, relation: object, value: object) -> int | None:
    """The number of the entity that a fact such as ``("brand", "acme")`` names, or ``None``.

    The value is an id, a name or a cell of the item table. Case, spacing, Unicode form and a final
    full stop make no difference, and a number or date means the bin that it falls in. A path may
    be given by its last level. Entities that the relation joins come first; any other is found by
    its exact id or name.

    Args:
        dataset: The data set that has the entity.
        relation: As for :func:`find_relation`.
        value: What a person calls the entity.

    Raises:
        HAKGError: If the relation is unknown, or several entities go by that name.
    """
    number = find_relation(dataset, relation)
    relation_id = dataset.relation_ids[number]
    text = as_text(value)
    cell = cell_value(dataset, relation_id, text)

    found = _spellings(dataset, number).get(fold(cell), set())
    exact_ids = [f"{relation_id}:{cell}", text, cell]
    for exact in exact_ids:
        for entity in found:
            if dataset.entity_ids[entity] == exact:
                return entity
    if not found:
        for entity in dataset.entity_ids.numbers(exact_ids).tolist():
            if entity >= 0:
                return entity
        found = set(pc.indices_nonzero(pc.equal(dataset.entity_names.array, text)).to_pylist())
    if len(found) > 1:
        raise HAKGError(f"Several entities are called {text!r}. Give the id.")
    return next(iter(found), None)


def cell_value(dataset: Dataset, relation_id: str, text: str) -> str:
    """The value that the reader makes of a cell: its bin, its path, or else its own text."""
    rules = dataset.reading.get("user_facts", {}) | dataset.reading.get("facts", {})
    rule = rules.get(relation_id, {})
    if rule.get("path"):
        return STEP.join(levels_of(text, rule["path"]))
    return value_text(bin_label(text, rule["bins"]) if rule.get("bins") else text)


def value_text(text: str) -> str:
    """A value of a fact with single spaces, and ``1995.0`` as ``1995``."""
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return " ".join(text.split())


def _spellings(dataset: Dataset, relation: int) -> Spellings:
    """The entities at either end of a relation, by each folded way to name them."""
    known = _SPELLINGS.setdefault(dataset, {})
    if relation not in known:
        ends = dataset.triples[::2, dataset.triples[1] == relation].flatten()
        attributes = dataset.user_facts[2, dataset.user_facts[1] == relation]
        prefix = f"{dataset.relation_ids[relation]}:"
        spellings: Spellings = defaultdict(set)
        last_levels: Spellings = defaultdict(set)
        values = {}
        entities = torch.cat([ends, attributes]).unique().numpy()
        ids, names = (
            Vocabulary(texts).array.take(entities).to_pylist()
            for texts in (dataset.entity_ids, dataset.entity_names)
        )
        for entity, entity_id, name in zip(entities.tolist(), ids, names, strict=True):
            for spelling in {entity_id, name}:
                spellings[fold(spelling)].add(entity)
            if entity_id.startswith(prefix):
                values[fold(entity_id.removeprefix(prefix))] = {entity}
                last_levels[fold(entity_id.rpartition(STEP)[2])].add(entity)
        # The genre Horror comes before a film of that name.
        known[relation] = {**last_levels, **spellings, **values}
    return known[relation]
