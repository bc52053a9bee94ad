"""The linear maps with which the layers change width."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import Linear

from hakg_pyg import ops
from hakg_pyg.nn.inputs import compute_dtype

LAZY = -1  # PyG's width for "read it from the first input"


class Widths(NamedTuple):
    """The input widths of a layer's source and target nodes."""

    source: int
    target: int

    @staticmethod
    def of(in_channels: int | tuple[int, int], flow: str) -> "Widths":
        """Reads ``in_channels``. A pair is in the order of ``x``, which follows the flow."""
        pair = in_channels if isinstance(in_channels, (tuple, list)) else (in_channels, in_channels)
        if len(pair) != 2 or any(width < 1 and width != LAZY for width in pair):
            raise ValueError(
                f"'in_channels' must be positive or -1, or a pair of such (got {in_channels})"
            )
        return Widths(*pair) if flow == "source_to_target" else Widths(*reversed(pair))


class Projection(Linear):
    r"""PyG's lazy :class:`~torch_geometric.nn.dense.Linear`, which keeps its input's precision
    and reads a vector of indices as one-hot rows.

    Args:
        in_channels (int): Size of each input sample, or :obj:`-1` to take it from the first.
        out_channels (int): Size of each output sample.
        bias (bool, optional): Whether to learn an additive bias. (default: :obj:`False`)
        **kwargs (optional): Additional arguments of :class:`~torch_geometric.nn.dense.Linear`.
    """

    def __init__(
        self, in_channels: int, out_channels: int, bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, out_channels, bias=bias, **kwargs)

    def forward(self, x: Tensor, add_bias: bool = True) -> Tensor:
        check_width(x, self.in_channels)
        if x.is_floating_point():
            out = F.linear(x, self.weight.to(x.dtype)).to(x.dtype)
        else:
            out = self.weight.t().index_select(0, x).to(compute_dtype(self.weight.dtype))
        return out + self.bias if add_bias and self.bias is not None else out


def project(lin: Projection | None, x: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """Gives features or indices ``channels`` columns. No ``lin`` stands for the identity."""
    if lin is not None:
        return lin(x).to(dtype)
    check_width(x, channels)
    return x if x.is_floating_point() else F.one_hot(x, channels).to(dtype)


def check_width(x: Tensor, channels: int) -> None:
    """Checks that features have ``channels`` columns, or that indices are below it."""
    if not x.is_floating_point():
        ops.check_index("x", x, channels)
    elif x.size(-1) != channels:
        raise ValueError(f"'x' has {x.size(-1)} channels, but the layer takes {channels}")
