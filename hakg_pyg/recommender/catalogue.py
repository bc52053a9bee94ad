"""The items of a model, and what finds them: ids, names, facts and popularity."""

import copy
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from hakg_pyg.data import find_entity, find_relation
from hakg_pyg.data.lookup import tree_of
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender.ids import Id, Ids, Many, listed
from hakg_pyg.recommender.trained import TrainedModel
from hakg_pyg.scorers.scores import locate

_CHARGE = re.compile(
    r"(?i)((dotcom|next day|standard|express) )?(postage|shipping|carriage|delivery)"
    r"( (fee|cost|charge)s?| (and|&) (packing|handling))?|bank charges|discount|manual"
)


class Groups(NamedTuple):
    """Sets of items, as two copies of ``[2, entries]``.

    Args:
        by_item: (item, group), sorted.
        by_group: (group, item), sorted.
    """

    by_item: np.ndarray
    by_group: np.ndarray

    @staticmethod
    def of(items: np.ndarray, groups: np.ndarray) -> "Groups":
        """From entries in any order, which may be repeated."""
        keys = (np.unique(items << 32 | groups), np.unique(groups << 32 | items))
        return Groups(*(np.stack(np.divmod(own, 2**32)) for own in keys))

    def around(self, item: int) -> list[int]:
        """The groups that an item is in."""
        return _beside(self.by_item, item).tolist()

    def members(self, group: int) -> np.ndarray:
        """A group's items."""
        return _beside(self.by_group, group)


def intersection(items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """What two sorted vectors share."""
    few, many = sorted((items, others), key=len)
    return few[locate(few, many)[1]]


def _beside(entries: np.ndarray, key: int) -> np.ndarray:
    return entries[1, entries[0].searchsorted(key) : entries[0].searchsorted(key, "right")]


class Catalogue(Ids):
    """A model's items, those that were added included. Each index is built at its first use.

    Attributes:
        removed: The numbers of the items that are never listed, in order.
        first_inverse: The number of the first inverse relation.
    """

    def __init__(self, model: TrainedModel) -> None:
        data = model.data
        ids = [*data.item_ids, *model.added]
        names = [*data.entity_names[: data.num_items], *model.added]
        super().__init__("item", ids, list(map(model.changes.names.get, ids, names)))
        self.data = data
        self.facts = model.facts
        self.first_inverse = data.first_inverse
        self.removed = self._numbers_of(model.changes.removed)
        self._key_base = 2 * self.first_inverse
        self._groups: dict[str, Groups] = {}

    def with_removed(self, removed: frozenset[str]) -> "Catalogue":
        """The same items and indexes, with other items removed."""
        catalogue = copy.copy(self)
        catalogue.removed = self._numbers_of(removed)
        return catalogue

    def matching(self, where: Mapping[str, Many]) -> np.ndarray:
        """The items, in order, that have for every relation a value given for it or one below."""
        by_relation = []
        for label, values in where.items():
            relation = self.relation(label)
            having = [
                self.having(relation, entity)
                for value in listed(values)
                for entity in self.entities_under(label, value)
            ]
            items = np.sort(np.concatenate([np.empty(0, np.int64), *having]), kind="stable")
            by_relation.append(items[np.diff(items, prepend=-1) > 0])
        return reduce(intersection, by_relation)

    def groups(self, label: Id) -> Groups:
        """The sets of items that a key of ``max_per`` limits.

        Args:
            label: A relation for its most specific values, ``category@2`` for those at the second
                level of its tree, or ``category:Toys`` for all that is below one value.
        """
        key = str(label)
        if key not in self._groups:
            relation, value = self.split_fact(key)
            if value:
                items = self.matching({relation: value})
                return Groups.of(items, np.zeros_like(items))
            self._groups[key] = self._groups_at_level(key)
        return self._groups[key]

    def split_fact(self, text: str) -> tuple[str, str]:
        """The relation and the value of ``relation:value``. A relation alone has an empty one."""
        is_relation = text in self.data.relation_ids or text in self.data.relation_names
        relation, _, value = (text, "", "") if is_relation else text.partition(":")
        return relation, value

    def entities_under(self, label: Id, value: Id) -> list[int]:
        """The entity that a fact names, and all that are below it in the tree."""
        entity = self._entity(label, value)
        return [entity, *tree_of(self.data).below(entity)]

    def relation(self, label: Id) -> int:
        """The number of a relation, or of its inverse if items are only ever its tails."""
        relation = find_relation(self.data, label)
        if relation < self.first_inverse:
            for number in (relation, relation + self.first_inverse):
                if number in self._relations:
                    return number
        raise HAKGError(f"No item has a fact with the relation {str(label)!r}.")

    def having(self, relation: int, entity: int) -> np.ndarray:
        """The items that have a fact, in order."""
        keys, items = self._by_fact
        key = entity * self._key_base + relation
        return items[keys.searchsorted(key) : keys.searchsorted(key, "right")]

    def facts_of(self, item: int) -> list[tuple[int, int]]:
        """An item's facts, as (relation, entity)."""
        return [self._fact(key) for key in self._keys_of(item)]

    def shared_facts(self, item: int, other: int) -> list[tuple[int, int, int]]:
        """The facts that two items share, as (number of items, relation, entity), rarest first."""
        shared = set(self._keys_of(item)).intersection(self._keys_of(other))
        return sorted((self._counts[key], *self._fact(key)) for key in shared)

    def relation_name(self, relation: int) -> str:
        """The name of a relation, or of the one that it is the inverse of."""
        return self.data.relation_names[relation % self.first_inverse]

    @cached_property
    def likes(self) -> np.ndarray:
        """Each item's number of users, when the model last learned."""
        return np.pad(self.data.served_popularity, (0, len(self) - self.data.num_items))

    @cached_property
    def charges(self) -> list[int]:
        """The items whose names show them to be lines of a bill, such as postage."""
        return [item for item, name in enumerate(self.names) if _CHARGE.fullmatch(name)]

    @cached_property
    def fame(self) -> np.ndarray:
        """For each item, the share of all likes that go to less popular items."""
        ordered = np.sort(self.likes)
        below = np.concatenate([[0], ordered.cumsum()])
        return (below[ordered.searchsorted(self.likes)] / max(below[-1], 1)).astype(np.float32)

    @cached_property
    def _offsets(self) -> list[int]:
        return self.facts.offsets.tolist()

    @cached_property
    def _relations(self) -> set[int]:
        return set(self.facts.relations.unique().tolist())

    @cached_property
    def _keys(self) -> np.ndarray:
        """One number for each of ``facts``, equal where the facts are."""
        return (self.facts.entities * self._key_base + self.facts.relations).numpy()

    @cached_property
    def _by_fact(self) -> tuple[np.ndarray, np.ndarray]:
        order = self._keys.argsort(kind="stable")
        return self._keys[order], self.facts.items.numpy()[order]

    @cached_property
    def _counts(self) -> dict[int, int]:
        return Counter(self._keys.tolist())

    def _numbers_of(self, items: frozenset[str]) -> np.ndarray:
        return np.array(sorted(self.numbers[own] for own in items if own in self.numbers), np.int64)

    def _groups_at_level(self, key: str) -> Groups:
        label, _, level = key.rpartition("@")
        if not label or not level.isdecimal() or key in self.data.relation_ids:
            label, level = key, ""
        if level and int(level) < 1:
            raise HAKGError(f"The levels of a tree are counted from 1, unlike that of {key!r}.")
        tree = tree_of(self.data)
        facts = np.stack([self.facts.items, self.facts.relations, self.facts.entities])
        facts = facts[:, facts[1] == self.relation(label)]
        above = tree.inherited(facts, len(self))
        is_leaf = ~np.isin(facts[0] << 32 | facts[2], above[0] << 32 | above[2])
        if not level:
            return Groups.of(*facts[::2, is_leaf])
        items, _, entities = np.hstack([facts[:, is_leaf], above])
        distinct, places = np.unique(entities, return_inverse=True)
        depths = np.array(list(map(tree.depth, distinct.tolist())))[places]
        is_shallow_leaf = (np.arange(len(items)) < is_leaf.sum()) & (depths < int(level))
        is_kept = (depths == int(level)) | is_shallow_leaf
        return Groups.of(items[is_kept], entities[is_kept])

    def _keys_of(self, item: int) -> list[int]:
        return self._keys[self._offsets[item] : self._offsets[item + 1]].tolist()

    def _fact(self, key: int) -> tuple[int, int]:
        return key % self._key_base, key // self._key_base

    def _entity(self, label: Id, value: Id) -> int:
        entity = find_entity(self.data, label, value)
        if entity is None:
            entities = self.facts.entities[self.facts.relations == self.relation(label)]
            names = [self.data.entity_names[entity] for entity in entities.unique().tolist()]
            raise Ids(str(label), names, names).unknown(value)
        return entity
