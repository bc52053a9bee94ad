"""What one scorer adds to a mixture's score."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.ops.curves import Shape
from hakg_pyg.scorers.base import Scorer

Audience = Literal["everyone", "users", "visitors"]


class Curve(NamedTuple):
    """``weight * bend(value * scale / length**damping)``, for a history of that length.

    The shapes are those of :func:`~hakg_pyg.ops.bend`. ``root`` and ``plateau`` are for a sum of
    non-negative evidence, whose first terms say the most. A curve adds nothing for those outside
    its ``audience``, where a visitor is anyone whose history is empty.
    """

    weight: float = 1.0
    shape: Shape = "line"
    damping: float = 0.0
    scale: float = 1.0
    audience: Audience = "everyone"

    def scales(self, lengths: Tensor) -> Tensor:
        """What values are multiplied by before they are bent."""
        counts = lengths.numpy()  # a single list spends its time on calls, and NumPy's cost less
        scales = self.scale * np.maximum(counts, 1) ** -float(self.damping)
        if self.audience != "everyone":
            scales *= counts == 0 if self.audience == "visitors" else counts > 0
        return torch.from_numpy(scales.astype(np.float32))

    def __call__(self, values: Tensor, lengths: Tensor) -> Tensor:
        return self.weight * ops.bend(values * self.scales(lengths), self.shape)


class Term(NamedTuple):
    """A scorer, and the curves whose sum is what its values add to the score."""

    scorer: Scorer
    curves: tuple[Curve, ...] = (Curve(),)

    @property
    def is_linear(self) -> bool:
        return all(curve.shape == "line" for curve in self.curves)

    @property
    def is_for_visitors(self) -> bool:
        """Whether it adds nothing for anyone who has a history."""
        return all(curve.audience == "visitors" for curve in self.curves)

    @property
    def is_constant(self) -> bool:
        """Whether it is a multiple of one number for each item, as popularity is."""
        return self.is_linear and [table.size(1) for table in self.scorer.item_tables] == [1]

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        """The scorer's nominees, with what each adds to the score."""
        named = self.scorer.nominate(histories, counts)
        by_row = named.offsets.diff()
        added = torch.zeros(len(named.values))
        for curve in self.curves:
            scales = torch.from_numpy(curve.scales(histories.lengths).numpy().repeat(by_row))
            added.add_(ops.bend(named.values * scales, curve.shape), alpha=curve.weight)
        return named._replace(values=added)

    def values(self, histories: Histories, items: Tensor | None) -> Tensor:
        """The scorer's values for all items, or for each history's own row of ``items``."""
        if items is None:
            return self.scorer.score(histories)
        return self.scorer.score_at(histories, items.clamp_min(0))

    def apply(self, values: Tensor, lengths: Tensor) -> Tensor:
        """What these values add to the score. ``lengths`` broadcasts against them."""
        first, *others = (curve(values, lengths) for curve in self.curves)
        return sum(others, first)

    def add_to(self, total: Tensor, values: Tensor, lengths: Tensor) -> None:
        """:meth:`apply` to a block of values, added to ``total`` in place."""
        shapes: list[str] = [curve.shape for curve in self.curves]
        weights = [curve.weight for curve in self.curves]
        scales = torch.stack([curve.scales(lengths) for curve in self.curves])
        ops.add_curves_(total, values, shapes, weights, scales)

    def gain(self, values: Tensor, lengths: Tensor) -> Tensor:
        """The factor that turns each value, or any share of it, into what it adds."""
        if self.is_linear:
            return self.apply(torch.ones(1), lengths)
        usable = values.clamp_min(1e-12)
        return self.apply(usable, lengths) / usable
