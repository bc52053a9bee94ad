"""What the knowledge graph says about each item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.content import Content
from hakg_pyg.evaluation import SURPLUS, block_width, in_blocks, is_large
from hakg_pyg.scorers.scores import Scores, union

if TYPE_CHECKING:
    from scipy.sparse import csr_array

COMMONEST_FACT = 1500  # a fact that more items share says little about them, and costs much
_STAND_INS = 20
_SHORTLIST = 1000  # of the items that have a fact, so many can be found by it in a large catalogue
_RELATION_BITS = 31
_NEAR = 2**_RELATION_BITS - 1  # stands for the relation between an item and its landmarks


class Facts(NamedTuple):
    """Facts as (relation, entity). Inverse relations are numbered after the others."""

    relations: Tensor
    entities: Tensor

    @property
    def keys(self) -> Tensor:
        """One number for each fact, equal where the facts are."""
        return self.entities << _RELATION_BITS | self.relations


@dataclass(frozen=True, eq=False)
class ItemFacts:
    """Each item's facts, one item after another.

    Args:
        offsets: Each item's first fact, and then the number of facts.
        relations: Each fact's relation, as in :class:`Facts`.
        entities: Each fact's other end.
        landmarks: If items have vectors, the nearest landmarks of each, which count as further
            facts in :meth:`matrix`. See :class:`~hakg_pyg.data.content.Content`.
        features: Those vectors, for items that a network has yet to encode. They are not saved.
    """

    offsets: Tensor
    relations: Tensor
    entities: Tensor
    landmarks: Tensor | None = None
    features: Tensor | None = None

    @staticmethod
    def from_dataset(data: Dataset) -> "ItemFacts":
        """The triples that have an item at either end."""
        head, relation, tail = data.triples
        inverse = relation + data.first_inverse
        items = torch.cat([head, tail])
        order = items.argsort(stable=True)
        order = order[items[order] < data.num_items]
        return ItemFacts(
            offsets=torch.searchsorted(items[order], torch.arange(data.num_items + 1)),
            relations=torch.cat([relation, inverse])[order],
            entities=torch.cat([tail, head])[order],
            landmarks=data.content.landmarks,
        )

    @staticmethod
    def from_lists(by_item: list[list[tuple[int, int]]]) -> "ItemFacts":
        """From each item's (relation, entity) pairs."""
        lengths = torch.tensor([0] + [len(facts) for facts in by_item])
        pairs = torch.tensor([fact for facts in by_item for fact in facts], dtype=torch.int64)
        relations, entities = pairs.reshape(-1, 2).t().contiguous()
        return ItemFacts(lengths.cumsum(0), relations, entities)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def with_vectors(self, content: Content, vectors: Mapping[str, Tensor]) -> "ItemFacts":
        """The same items, with a row in each of a data set's columns of vectors."""
        features = content.features(vectors)
        if features is None or content.landmarks is None:
            return self
        return replace(self, landmarks=content.nearest_landmarks(features), features=features)

    def state(self) -> dict[str, Tensor]:
        """The arguments of the constructor."""
        state = {"offsets": self.offsets, "relations": self.relations, "entities": self.entities}
        return state if self.landmarks is None else state | {"landmarks": self.landmarks}

    def of(self, item: int) -> Facts:
        """One item's facts."""
        span = slice(*self.offsets[item : item + 2].tolist())
        return Facts(self.relations[span], self.entities[span])

    def select(self, items: Tensor) -> "ItemFacts":
        """Some of the items, in the order given."""
        offsets, entries = ops.entries_of(self.offsets, items)
        landmarks = None if self.landmarks is None else self.landmarks[items]
        return ItemFacts(offsets, self.relations[entries], self.entities[entries], landmarks)

    def joined(self, other: "ItemFacts") -> "ItemFacts":
        """These items, and then those of ``other``."""
        landmarks = self.landmarks
        if landmarks is not None:
            missing = landmarks.new_full((len(other), landmarks.size(1)), -1)
            landmarks = torch.cat(
                [landmarks, missing if other.landmarks is None else other.landmarks]
            )
        return ItemFacts(
            offsets=torch.cat([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            relations=torch.cat([self.relations, other.relations]),
            entities=torch.cat([self.entities, other.entities]),
            landmarks=landmarks,
        )

    @property
    def items(self) -> Tensor:
        """The item that each fact is about."""
        return torch.repeat_interleave(self.offsets.diff())

    @property
    def keys(self) -> Tensor:
        """See :attr:`Facts.keys`."""
        return Facts(self.relations, self.entities).keys

    @property
    def vocabulary(self) -> Tensor:
        """The distinct :attr:`keys`, and those that stand for landmarks, in order."""
        return self._distinct[0]

    @property
    def counts(self) -> Tensor:
        """How many items have each fact of :attr:`vocabulary`."""
        return self._distinct[1]

    @property
    def vocabulary_relations(self) -> Tensor:
        """The relation of each fact of :attr:`vocabulary`."""
        return self.vocabulary & ((1 << _RELATION_BITS) - 1)

    def matrix(self, vocabulary: Tensor, weights: Tensor | None = None) -> "csr_array":
        """Items by facts. Facts outside ``vocabulary`` are left out.

        Args:
            vocabulary: The key of each column, in order.
            weights: A factor for each column's entries. They are one, and less for far landmarks.
        """
        from scipy.sparse import csr_array

        items, keys, values = self._entries()
        columns = torch.searchsorted(vocabulary, keys)
        is_known = torch.nn.functional.pad(vocabulary, (0, 1), value=-1)[columns] == keys
        columns = columns[is_known]
        values = values[is_known] if weights is None else values[is_known] * weights[columns]
        places = (items[is_known].numpy(), columns.numpy())
        return csr_array((values.numpy(), places), shape=(len(self), len(vocabulary)))

    @cached_property
    def rarity(self) -> Tensor:
        """The inverse document frequency of each fact of :attr:`vocabulary`."""
        return 1 + ((1 + len(self)) / (1 + self.counts)).log()

    @cached_property
    def index(self) -> "FactIndex":
        """The items' TF-IDF vectors."""
        vectors = unit_rows(self.matrix(self.vocabulary, self.rarity))
        return FactIndex(ops.SparseRows.from_scipy(vectors))

    @cached_property
    def _distinct(self) -> tuple[Tensor, Tensor]:
        return self._entries()[1].unique(return_counts=True)

    def _entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """The item, the key and the value of each fact, and then of each landmark."""
        own = (self.items, self.keys, torch.ones(len(self.entities)))
        if self.landmarks is None:
            return own
        items, ranks = (self.landmarks >= 0).nonzero(as_tuple=True)
        keys = Facts(torch.tensor(_NEAR), self.landmarks[items, ranks].long()).keys
        values = (1 + ranks / 4).rsqrt()
        return torch.cat([own[0], items]), torch.cat([own[1], keys]), torch.cat([own[2], values])


class NewItems(NamedTuple):
    """Items that training never saw.

    Args:
        facts: Their facts.
        stand_ins: For each, weights that add up to one, over the known items that it resembles.
            Having no users, an item borrows their behaviour, or it could never compete with them.
    """

    facts: ItemFacts
    stand_ins: ops.SparseRows

    @staticmethod
    def among(known: ItemFacts, facts: ItemFacts) -> "NewItems":
        """Find the stand-ins: the known items whose facts are nearest."""
        queries = unit_rows(facts.matrix(known.vocabulary, known.rarity))
        return NewItems(facts, known.index.stand_ins(ops.SparseRows.from_scipy(queries)))

    def extend(self, by_item: Tensor) -> Tensor:
        """A table of the known items, with rows for the new ones borrowed from their stand-ins."""
        return torch.cat([by_item, self.stand_ins.times(by_item)])


@dataclass(frozen=True, eq=False)
class FactIndex:
    """Finds the items whose facts are nearest to some others.

    Args:
        by_item: Each item's facts, as a unit vector.
    """

    by_item: ops.SparseRows

    def nominate(self, queries: ops.SparseRows, counts: Tensor | int) -> ops.SparseRows:
        """About the nearest items. Of those with a common fact, only a few are found by it."""
        return ops.sparse_product(queries, self._shortlists).largest(counts)

    def stand_ins(self, queries: ops.SparseRows) -> ops.SparseRows:
        """For each unit vector, weights that add up to one over the items that are nearest."""
        count = self.by_item.num_rows
        blocks = in_blocks(torch.arange(queries.num_rows), block_width(count))
        nearest = [self._scores(queries.select(rows)).top(_STAND_INS) for rows in blocks]
        cosines, items = (torch.cat(parts).clamp_min(0) for parts in zip(*nearest, strict=True))
        weights = torch.nn.functional.normalize(cosines.square(), p=1)
        return ops.SparseRows.from_padded(items, weights, count)

    def _scores(self, queries: ops.SparseRows) -> Scores:
        if not is_large(self.by_item.num_rows):
            return Scores(ops.dense_product(queries, self._by_fact))
        items = union([self.nominate(queries, SURPLUS * _STAND_INS)], queries.num_rows)
        cosines = queries.products_at(self.by_item, items.clamp_min(0))
        return Scores(cosines.masked_fill_(items < 0, -torch.inf), items)

    @cached_property
    def _by_fact(self) -> ops.SparseRows:
        return self.by_item.transposed()

    @cached_property
    def _shortlists(self) -> ops.SparseRows:
        """For each fact, the items in which it weighs the most."""
        return self.by_item.transposed().largest(_SHORTLIST)


def unit_rows(matrix: "csr_array") -> "csr_array":
    """Each row at length one. An empty row stays empty."""
    lengths = np.sqrt(matrix.power(2).sum(1))
    return matrix.multiply(1 / np.maximum(lengths, ops.SMALLEST_NORM)[:, None]).tocsr()
