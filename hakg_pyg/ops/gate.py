"""Eq. 12 and 13."""

from torch import Tensor

from hakg_pyg.ops.dense import product


def gate(knowledge: Tensor, collab: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    share = (product(knowledge, w1) + product(collab, w2)).sigmoid()
    return collab.addcmul(share, knowledge - collab)
