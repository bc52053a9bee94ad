"""Dense products, and each row's best scores."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg.ops.dispatch import differentiable_operator, kernel_operator

_SMALL_PRODUCT = 2**22  # multiplications below which oneDNN's set-up costs more than it saves
_LONG_LIST = 512  # the top-k kernel inserts into a sorted list, which suits short ones


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """``a @ b.T + bias``, as :func:`torch.nn.functional.linear` but faster on AMD processors.

    Args:
        a (torch.Tensor): A matrix :obj:`[rows, channels]`.
        b (torch.Tensor): A matrix :obj:`[columns, channels]`.
        bias (torch.Tensor, optional): A number for each column.
    """
    if torch.compiler.is_compiling():  # the compiler chooses a library itself
        return F.linear(a, b, bias)
    return _product(a, b, bias)


def product_at(a: Tensor, b: Tensor, columns: Tensor) -> Tensor:
    """Some columns of each row of ``a @ b.T``. The result has no gradient.

    Args:
        a (torch.Tensor): A matrix :obj:`[rows, channels]`.
        b (torch.Tensor): A matrix :obj:`[columns, channels]`.
        columns (torch.Tensor): The columns that each row wants, :obj:`[rows, wanted]`.
    """
    if len(columns) != len(a) or a.size(1) != b.size(1) or a.dtype != b.dtype:
        raise ValueError("'a' needs the rows of 'columns', and the channels and dtype of 'b'")
    return _product_at(a.detach(), b.detach(), columns)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's best scores and their columns, best first. Ties go to the lower column.

    Where a row has too few scores above minus infinity, the remaining columns are -1. NaN counts
    as minus infinity. The results have no gradient.

    Args:
        scores (torch.Tensor): A floating-point matrix.
        k (int): How many to return from each row, if it has that many columns.
    """
    k = min(k, scores.size(1))
    find = _top_k if 0 < k <= _LONG_LIST else _top_k_in_torch
    return find(scores.detach(), k)


def _product_on_cpu(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    suits_onednn = (
        a.dim() == b.dim() == 2
        and len(a) > 1
        and a.numel() * len(b) >= _SMALL_PRODUCT
        and a.dtype == b.dtype == torch.float32
        and (bias is None or (bias.dtype == a.dtype and bias.shape == (len(b),)))
        and torch.backends.mkldnn.is_available()
        and not torch.is_autocast_enabled("cpu")
    )
    return _OneDNNProduct.apply(a, b, bias) if suits_onednn else F.linear(a, b, bias)


class _OneDNNProduct(torch.autograd.Function):
    """torch's default BLAS leaves AVX-512 unused on AMD processors, and its oneDNN does not.

    The operator is private. The public way to oneDNN, ``to_mkldnn``, copies inputs and output.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(a, b)
        if not b.t().is_contiguous():
            b = b.contiguous()
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        needs_a, needs_b, needs_bias = ctx.needs_input_grad
        d_a = product(grad, b.t()) if needs_a else None
        d_b = product(grad.t(), a.t()) if needs_b else None
        d_bias = grad.sum(0) if needs_bias else None
        return d_a, d_b, d_bias


_product = differentiable_operator(
    "product(Tensor a, Tensor b, Tensor? bias) -> Tensor",
    torch_form=F.linear,
    cpu=_product_on_cpu,
)


_product_at = kernel_operator(
    "product_at(Tensor a, Tensor b, Tensor columns) -> Tensor",
    kernel="products:product_at",
    torch_form=lambda a, b, columns: torch.linalg.vecdot(a[:, None], b[columns]),
    fake=lambda a, b, columns: a.new_empty(columns.shape),
)


def _top_k_in_torch(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    scores = scores.nan_to_num(nan=-torch.inf, posinf=torch.inf, neginf=-torch.inf)
    # torch.topk breaks ties arbitrarily. So take every column above the k-th score, fill up with
    # the lowest columns that equal it, and then sort those stably.
    threshold = scores.topk(k).values[:, -1:]
    width = scores.size(1)
    earliness = torch.arange(width, 0, -1, device=scores.device, dtype=torch.int32)
    priority = torch.where(scores > threshold, earliness + width, earliness * (scores == threshold))
    columns = priority.topk(k).indices
    values, places = scores.gather(1, columns).sort(descending=True, stable=True)
    return values, columns.gather(1, places).masked_fill(values == -torch.inf, -1)


def _fake_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    shape = (scores.size(0), k)
    return scores.new_empty(shape), scores.new_empty(shape, dtype=torch.int64)


_top_k = kernel_operator(
    "top_k(Tensor scores, SymInt k) -> (Tensor, Tensor)",
    kernel="top_k:top_k",
    torch_form=_top_k_in_torch,
    fake=_fake_top_k,
)
