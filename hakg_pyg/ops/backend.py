"""Which path runs: the fused CPU kernels, or the same algebra in torch operations."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_fused = True


@contextmanager
def portable() -> Iterator[None]:
    """Within this block the CPU takes the path of other devices. Build graphs and models inside it too."""
    global _fused
    before, _fused = _fused, False
    try:
        yield
    finally:
        _fused = before


def use_kernels(tensor: Tensor) -> bool:
    if not _fused or tensor.device.type != "cpu":
        return False
    # The kernels have no rules for torch.func transforms or forward-mode derivatives.
    return torch.compiler.is_compiling() or not (
        torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    )
