"""A HAKG network that reads a history in order, as a scorer."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.base import Explanation, kept_with_histories
from hakg_pyg.scorers.fading import faded_counts, sums_without_each
from hakg_pyg.scorers.item_facts import Facts
from hakg_pyg.scorers.network import Network


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderedNetwork(Network):
    """The items are a :class:`Network`'s. A user is their fused items, in order of time.

    Args:
        order: The ``state_dict`` of the :class:`~hakg_pyg.nn.OrderEncoder` that reads them.
    """

    kind = "hakg-in-order"

    order: dict[str, Tensor]

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        sums = sums_without_each(history, self._inputs[history.items], self.order["decays"])
        without_each = self._read(sums) @ self._items[item] + self.bias[item]
        return replace(super().explain(history, item, facts), without_each=without_each)

    @cached_property
    def _inputs(self) -> Tensor:
        return F.normalize(sum(self.fused[1:], self.fused[0]), eps=ops.SMALLEST_NORM)

    @cached_property
    def _readout(self) -> ops.Readout:
        return ops.Readout(*(self.order[name] for name in ops.Readout._fields))

    @kept_with_histories
    def _users(self, histories: Histories) -> Tensor:
        decays = self.order["decays"]
        starts = histories.offsets[:-1] + len(histories.items) * torch.arange(len(decays))[:, None]
        sums = F.embedding_bag(
            histories.items.repeat(len(decays)),
            self._inputs,
            starts.flatten(),
            mode="sum",
            per_sample_weights=faded_counts(histories, decays).t().flatten(),
        )
        return self._read(sums.unflatten(0, starts.shape).transpose(0, 1))

    def _split_user(self, history: Histories) -> tuple[Tensor, Tensor]:
        """Once the sums' lengths and the gates are known, the user is linear in their items."""
        rows = self._inputs[history.items]
        by_item = faded_counts(history, self.order["decays"])[:, :, None] * rows[:, None]
        by_item /= by_item.sum(0).norm(dim=1, keepdim=True).clamp_min(ops.SMALLEST_NORM)
        gates = self._readout.gates(by_item.sum(0, keepdim=True))
        return self._readout(by_item, gates), torch.zeros(rows.size(1))

    def _read(self, sums: Tensor) -> Tensor:
        units = F.normalize(sums, dim=2, eps=ops.SMALLEST_NORM)
        return self._readout(units, self._readout.gates(units))
