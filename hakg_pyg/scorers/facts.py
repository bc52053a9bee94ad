"""Scoring by facts alone, which needs no interaction with the item."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.base import Explanation, Scorer, kept_with_histories
from hakg_pyg.scorers.fading import total_without_each
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems, unit_rows


@dataclass(frozen=True, eq=False)
class SharedFacts(Scorer):
    """The sum, over a history, of the cosine between two items' TF-IDF vectors of facts.

    Args:
        vocabulary: The key of each fact, in order.
        rarity: Each fact's weight. It is zero for a fact that too many items share.
        by_item: Each item's vector.
        by_fact: Its transpose.
        decay: An item weighs this to the power of the number of later items in its history.
    """

    kind = "shared-facts"
    part = "attribute"

    vocabulary: Tensor
    rarity: Tensor
    by_item: ops.SparseRows
    by_fact: ops.SparseRows
    decay: float = 1.0

    def score(self, histories: Histories) -> Tensor:
        return ops.dense_product(*self.factors(histories))

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return self._profiles(histories).products_at(self.by_item, items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        return ops.sparse_product(self._profiles(histories), self.by_fact).largest(counts)

    def factors(self, histories: Histories) -> list[ops.SparseRows]:
        return [self._rows(histories), self.by_item, self.by_fact]

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        return (
            self.by_item.inner_products(history.items, items) * history.fading(self.decay)[:, None]
        )

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        is_known = torch.isin(facts.keys, self.vocabulary)
        columns = torch.searchsorted(self.vocabulary, facts.keys[is_known])
        own = self.by_item.block(torch.tensor([item]), columns)
        by_fact = torch.zeros(len(history.items), len(is_known))
        by_fact[:, is_known] = self.by_item.block(history.items, columns) * own
        by_fact *= history.fading(self.decay)[:, None]
        shares = self.shares(history, torch.tensor([item]))[:, 0]
        of_vectors = shares - by_fact.sum(1)
        by_item = {self.part: of_vectors.where(of_vectors > 1e-6, 0)}  # and not of rounding
        return Explanation(total_without_each(history, shares, self.decay), by_item, by_fact)

    def with_items(self, new: NewItems) -> Self:
        return self._with_vectors(self._joined(new.facts))

    def with_facts(self, items: Tensor, facts: ItemFacts) -> Self:
        rows = ops.replacing(self.by_item.num_rows, items)
        return self._with_vectors(self._joined(facts).select(rows))

    def _rows(self, histories: Histories) -> ops.SparseRows:
        return histories.matrix(self.by_item.num_rows, histories.fading(self.decay))

    @kept_with_histories
    def _profiles(self, histories: Histories) -> ops.SparseRows:
        return ops.sparse_product(self._rows(histories), self.by_item)

    def _joined(self, facts: ItemFacts) -> ops.SparseRows:
        vectors = unit_rows(facts.matrix(self.vocabulary, self.rarity))
        return self.by_item.joined(ops.SparseRows.from_scipy(vectors))

    def _with_vectors(self, by_item: ops.SparseRows) -> Self:
        by_fact = ops.SparseRows.from_scipy(by_item.to_scipy().T)
        return replace(self, by_item=by_item, by_fact=by_fact)
