"""Regressing again only those items of the blend that further rows have changed."""

from typing import NamedTuple

import numpy as np

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.scorers.item_to_item import ItemToItem

_GROWTH = 1.05


class Renewal(NamedTuple):
    """An earlier fit of the same items, and those of them that are to be regressed again."""

    earlier: ops.SparseRows
    items: np.ndarray

    @staticmethod
    def of(earlier: ItemToItem, before: Dataset, after: Dataset) -> "Renewal":
        """For the training pairs of two data sets.

        An item is due whenever its likes pass a power of 1.05, so small updates add up without a
        record of them. One whose likes have doubled must also lead to what its users have.
        """
        likes_before, likes = (own.popularity("train").numpy() for own in (before, after))
        is_due = _level(likes) != _level(likes_before)
        events = after.events
        has_risen = (likes >= 2 * likes_before) & is_due
        has_one = np.zeros(after.num_users, bool)
        has_one[events.users[has_risen[events.items]]] = True
        is_due[events.items[has_one[events.users]]] = True
        return Renewal(earlier.matrix, np.flatnonzero(is_due))

    def completed(self, renewed: ItemToItem) -> ItemToItem:
        """The weights that lead to :attr:`items`, with the earlier ones for all other items."""
        is_kept = np.ones(self.earlier.num_columns, np.float32)
        is_kept[self.items] = 0
        kept = self.earlier.to_scipy()
        kept.data *= is_kept[kept.indices]
        return ItemToItem(ops.SparseRows.from_scipy(kept + renewed.matrix.to_scipy()))


def _level(likes: np.ndarray) -> np.ndarray:
    return np.log1p(likes) // np.log(_GROWTH)
