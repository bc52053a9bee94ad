"""One index for all the terms of a mixture that are inner products."""

import threading
from dataclasses import dataclass

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.evaluation.nearest import VectorIndex
from hakg_pyg.scorers.terms import Term

_USUAL_LENGTH = torch.tensor([20])
_MOST_LOOSE = 5000  # added or changed items, beyond which the index is built again
_building = threading.Lock()


@dataclass(eq=False)
class TermIndex:
    """It is built at the first search, which takes about as long as opening the model.

    Args:
        built: The index of the terms' item vectors, side by side, once there is one.
    """

    built: VectorIndex | None = None

    @staticmethod
    def terms_among(terms: dict[str, Term]) -> dict[str, Term]:
        """The terms that it is for. Those that give everyone the same order need none alone."""
        linear = {
            name: term
            for name, term in terms.items()
            if term.is_linear and term.scorer.item_tables and not term.is_for_visitors
        }
        return linear if sum(table.size(1) for table in _tables(linear)) > 1 else {}

    def search(self, terms: dict[str, Term], histories: Histories, counts: Tensor) -> Tensor:
        """About the best ``counts`` items of each history, by the sum of :meth:`terms_among`."""
        if self.built is None:
            with _building:
                self.built = self.built or _build(terms)
        lengths = histories.lengths[:, None]
        queries = [own.apply(own.scorer.user_vectors(histories), lengths) for own in terms.values()]
        return self.built.search(torch.cat(queries, 1), counts)

    def after(self, terms: dict[str, Term], changed: Tensor) -> "TermIndex":
        """The index for a mixture's terms, once items were added and some were ``changed``."""
        if self.built is None:
            return TermIndex()
        tables = _tables(self.terms_among(terms))
        added = torch.arange(len(self.built.tables[0]), len(tables[0]))
        built = self.built.with_rows(tables, torch.cat([changed, added]))
        return TermIndex(built if len(built.loose) <= _MOST_LOOSE else None)


def _tables(terms: dict[str, Term]) -> list[Tensor]:
    return [table for term in terms.values() for table in term.scorer.item_tables]


def _build(terms: dict[str, Term]) -> VectorIndex:
    # A user's vector spreads its length over a table's columns.
    scales = [
        abs(float(term.gain(torch.ones(1), _USUAL_LENGTH))) * table.size(1) ** -0.5
        for term in terms.values()
        for table in term.scorer.item_tables
    ]
    return VectorIndex.of(_tables(terms), [max(scale, ops.SMALLEST_NORM) for scale in scales])
