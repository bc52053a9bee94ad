"""A block of scores, whose columns are all the items or each history's own candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories

CANDIDATES = 256  # that each source names for a list, beside the history's own items
_ITEM_BITS = 32


@dataclass(frozen=True)
class Scores:
    """The scores of some histories.

    Args:
        total: The scores, ``[histories, columns]``. The caller may change them.
        items: Each column's item, as :func:`union` gives them. (default: a column for each item)
        values: Each scorer's own values, before its curves.
    """

    total: Tensor
    items: Tensor | None = None
    values: dict[str, Tensor] = field(default_factory=dict)

    def find(self, rows: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Which of some pairs have a score, and the places of those in the flattened block."""
        if self.items is None:
            return torch.arange(len(rows)), rows * self.total.size(1) + items
        keys = (np.arange(len(self.items))[:, None] << _ITEM_BITS) + self.items.numpy()
        places, is_there = locate((rows.numpy() << _ITEM_BITS) + items.numpy(), keys.ravel())
        return torch.from_numpy(is_there.nonzero()[0]), torch.from_numpy(places[is_there])

    def hide_(self, rows: Tensor, items: Tensor) -> None:
        """Give some pairs minus infinity."""
        self.total.numpy().put(self.find(rows, items)[1].numpy(), -np.inf)

    def close_(self, items: np.ndarray) -> None:
        """Give some items, which are sorted, minus infinity in every row."""
        if self.items is None:
            self.total.numpy()[:, items] = -np.inf
        else:
            self.total.numpy()[locate(self.items.numpy(), items)[1]] = -np.inf

    def among(self, items: np.ndarray) -> "Scores":
        """A copy in which only some items, which are sorted, have a score."""
        if self.items is None:
            total = torch.from_numpy(self.total.numpy().take(items, 1))
            return Scores(total, torch.from_numpy(items).expand_as(total))
        is_kept = torch.from_numpy(locate(self.items.numpy(), items)[1])
        return Scores(self.total.where(is_kept, -torch.inf), self.items)

    def of_row(self, row: int) -> "Scores":
        """A view of one row."""
        own = slice(row, row + 1)
        return Scores(self.total[own], None if self.items is None else self.items[own])

    def of_columns(self, by_item: Tensor) -> Tensor:
        """A number for each item, as it broadcasts against :attr:`total`."""
        return by_item if self.items is None else by_item[self.items]

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        """:func:`~hakg_pyg.ops.top_k`, with items for its columns, and always ``k`` of them."""
        values, items = ops.top_k(self.total, k)
        if self.items is not None:
            items = self.items.gather(1, items.clamp_min(0)).masked_fill_(items < 0, -1)
        if missing := k - items.size(1):
            values = torch.nn.functional.pad(values, (0, missing), value=-torch.inf)
            items = torch.nn.functional.pad(items, (0, missing), value=-1)
        return values, items


def union(parts: Iterable[ops.SparseRows | Tensor], num_rows: int) -> Tensor:
    """Each row's distinct items, in order. A row that has fewer than others starts with -1.

    Args:
        parts: Sparse rows, or matrices of items that broadcast. An item of -1 is none.
        num_rows: The number of rows.
    """
    firsts = np.arange(num_rows) << _ITEM_BITS
    by_part = []
    for part in parts:
        if isinstance(part, Tensor):
            by_part.append((firsts[:, None] | part.numpy()).ravel())
        else:
            by_part.append(firsts.repeat(np.diff(part.offsets.numpy())) | part.columns.numpy())
    keys = np.sort(np.concatenate(by_part))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    lengths = np.diff(keys.searchsorted(firsts), append=len(keys))
    width = lengths.max(initial=1)
    items = np.full((num_rows, width), -1)
    items[np.arange(width) >= width - lengths[:, None]] = keys & (1 << _ITEM_BITS) - 1
    return torch.from_numpy(items)


def own_items(histories: Histories) -> Tensor:
    """The candidates for a list of what each user has had."""
    return union([histories.matrix(0)], len(histories))


def locate(wanted: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where some numbers are in a sorted vector, and whether they are there at all."""
    if len(ordered) == 0:
        return np.zeros_like(wanted), np.zeros(wanted.shape, bool)
    places = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return places, ordered[places] == wanted
