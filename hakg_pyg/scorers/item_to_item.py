"""Scores that are a weighted sum, over the history, of rows of an item-to-item matrix."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.base import Explanation, Scorer, kept_with_histories
from hakg_pyg.scorers.fading import total_without_each
from hakg_pyg.scorers.item_facts import Facts, NewItems


@dataclass(frozen=True, eq=False)
class ItemToItem(Scorer):
    """A sparse matrix from the items that a user has to those that they may want.

    Args:
        matrix: What each item of a history adds to each item's score.
        decay: An item weighs this to the power of the number of later items in its history.
        usual_strength: If it is given, an item weighs ``log2(1 + strength / usual_strength)``.
        stand_ins: Once items have been added, each item as a mean of those in ``matrix``, which
            stand for themselves. So the matrix never grows, and scorers can go on sharing it.
    """

    kind = "item-to-item"
    part = "blend"

    matrix: ops.SparseRows
    decay: float = 1.0
    usual_strength: float | None = None
    stand_ins: ops.SparseRows | None = None

    def score(self, histories: Histories) -> Tensor:
        known = ops.dense_product(*self.factors(histories))
        if self.stand_ins is None:
            return known
        if len(known) == 0:
            return known.new_zeros(0, self.stand_ins.num_rows)
        added, used = self._added
        return torch.cat([known, added.times(known.t()[used]).t()], 1)

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        known = self._sums(histories)
        if self.stand_ins is None:
            return known.at(items)
        return known.products_at(self.stand_ins, items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        best = self._sums(histories).largest(counts)
        if self.stand_ins is None:
            return best
        return ops.sparse_product(best, self._stood_for).largest(counts)

    def factors(self, histories: Histories) -> list[ops.SparseRows]:
        matrices = [self.matrix] if self.stand_ins is None else [self.stand_ins, self.matrix]
        return [histories.matrix(matrices[0].num_rows, self._weights(histories)), *matrices]

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        weights = self._weights(history)[:, None]
        if self.stand_ins is None or not self._has_added(history.items, items):
            return self.matrix.block(history.items, items) * weights
        left, rows = self.stand_ins.select(history.items).compact()
        right, columns = self.stand_ins.select(items).compact()
        from_history = left.to_scipy() @ self.matrix.block(rows, columns).numpy()
        return torch.from_numpy(from_history @ right.to_scipy().T) * weights

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        shares = self.shares(history, torch.tensor([item]))[:, 0]
        return Explanation(total_without_each(history, shares, self.decay), {self.part: shares})

    def with_items(self, new: NewItems) -> Self:
        count = self.matrix.num_rows
        themselves = torch.arange(count)[:, None]
        identity = ops.SparseRows.from_padded(themselves, torch.ones(count, 1), count)
        return replace(self, stand_ins=(self.stand_ins or identity).joined(new.stand_ins))

    @cached_property
    def _added(self) -> tuple[ops.SparseRows, Tensor]:
        assert self.stand_ins is not None
        added = torch.arange(self.matrix.num_rows, self.stand_ins.num_rows)
        return self.stand_ins.select(added).compact()

    @cached_property
    def _stood_for(self) -> ops.SparseRows:
        assert self.stand_ins is not None
        return self.stand_ins.transposed()

    @kept_with_histories
    def _sums(self, histories: Histories) -> ops.SparseRows:
        return ops.sparse_product(*self.factors(histories))

    def _has_added(self, *groups: Tensor) -> bool:
        return any((items.numpy() >= self.matrix.num_rows).any() for items in groups)

    def _weights(self, histories: Histories) -> Tensor:
        weights = histories.fading(self.decay)
        if self.usual_strength is not None and histories.strengths is not None:
            weights *= (1 + histories.strengths / self.usual_strength).log2()
        return weights


@dataclass(frozen=True, eq=False)
class DenseItemToItem(Scorer):
    """The same with every entry, as EASE has it.

    Args:
        matrix: What each item of a history adds to each item's score.
    """

    kind = "dense-item-to-item"
    part = "blend"

    matrix: Tensor

    def score(self, histories: Histories) -> Tensor:
        return histories.matrix(len(self.matrix)).times(self.matrix)

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        return self.matrix[history.items[:, None], items]

    def with_items(self, new: NewItems) -> Self:
        with_rows = new.extend(self.matrix)
        return replace(self, matrix=new.extend(with_rows.t().contiguous()).t().contiguous())
