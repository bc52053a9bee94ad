"""The ranking losses, for each pair, and the cone loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.geometry import cone_violation
from hakg_pyg.geometry.scalar import boundary, clamped_tanh_ratio


def contrastive_loss(positive: Tensor, negative: Tensor, margin: float, per_channel: bool = False) -> Tensor:
    """Eq. 17 for each pair, from cosines ``[channels, pairs]`` and ``[channels, pairs, negatives]``.

    The channels are the behaviour and the attribute score. With ``per_channel``, as in the authors' code, each has its
    own hinge, averaged over the negatives above the margin only.
    """
    if per_channel:
        hinge = (negative - margin).relu()
        push = (hinge.sum(2) / hinge.detach().sign().sum(2).clamp_min(1)).sum(0)
    else:
        push = (negative.sum(0) - margin).relu().mean(1)
    return 2 - positive.sum(0) + push


def softmax_loss(positive: Tensor, negative_logsumexp: Tensor) -> Tensor:
    """The cross-entropy of each pair's logit among its negatives' logits, given as their log-sum-exp."""
    return F.softplus(negative_logsumexp - positive)


def cone_violations(x: Tensor, hierarchy: ops.Graph, c: Tensor | float = 1.0, keep: float = 1.0) -> Tensor:
    """Eq. 9 and 10 for each edge from a point to its apex, for tangent vectors ``x``.

    Each edge is measured in its own random subspace, which has each channel with probability ``keep``.
    """
    shape = len(hierarchy.src), x.size(1)
    if keep < 1:
        words = ops.random_mask(*shape, keep, x.device)
    else:
        words = torch.full((shape[0], -(-shape[1] // 64)), -1, device=x.device)
    yy, xx, xy, full_y, full_x = ops.masked_gram(x, hierarchy, words)
    of_x, of_y = (clamped_tanh_ratio(c * square, boundary(x.dtype)) for square in (full_x, full_y))
    return cone_violation(xx * of_x * of_x, yy * of_y * of_y, xy * of_x * of_y, c)
