"""Compiles kernels, and splits their work into parts for the threads."""

import hashlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from hakg_pyg.ops.graph import CSR
from hakg_pyg.ops.kernels.matrices import type_key, type_of
from hakg_pyg.ops.threads import run_parts

_GRAIN = 8192  # rows or edges: below this, waking a thread costs more than it saves
_PARTS_PER_THREAD = 4

# The modules whose code or constants end up inside other modules' kernels.
SHARED_SOURCES = (
    "geometry/cones.py",
    "geometry/gram.py",
    "geometry/scalar.py",
    "ops/kernels/lanes.py",
    "ops/kernels/launch.py",
    "ops/kernels/sparse_rows.py",
    "ops/kernels/strips.py",
    "ops/kernels/matrices.py",
    "ops/masks.py",
)


def _digest_shared_sources() -> str:
    package = Path(__file__).parents[2]
    sources = b"".join((package / name).read_bytes() for name in SHARED_SOURCES)
    return hashlib.sha256(sources).hexdigest()[:8]


_DIGEST = _digest_shared_sources()
_compiled: dict[Hashable, Callable[..., None]] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function at its first call, and caches it on disk.

    There is no fast-math reordering, so results repeat bit for bit.
    """
    # numba watches only a kernel's own file, and names the cache after the function. With the
    # digest in that name, an edit to shared code compiles afresh too.
    function.__qualname__ += f"_{_DIGEST}"
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(**options)(function)


class Rows(NamedTuple):
    """A :class:`~hakg_pyg.ops.CSR` view as arrays."""

    offsets: ndarray
    neighbours: ndarray
    edges: ndarray


def array(tensor: Tensor) -> ndarray:
    """The tensor as a contiguous array, which shares its memory if the tensor is contiguous."""
    return tensor.detach().contiguous().numpy()


def optional(tensor: Tensor | None, like: Tensor) -> ndarray:
    """An empty vector stands for "absent", which spares a compilation for each combination."""
    return array(like.new_empty(0) if tensor is None else tensor)


def rows_of(view: CSR | list[Tensor]) -> Rows:
    """A view's arrays."""
    return Rows(*map(array, view))


def count_parts(size: int) -> int:
    """Into how many parts to split this many rows or edges."""
    threads = torch.get_num_threads()
    if threads == 1:
        return 1
    return max(1, min(_PARTS_PER_THREAD * threads, size // _GRAIN))


def run_range(
    function: Any, size: int, *args: Any, parts: int | None = None, channels: int | None = None
) -> None:
    """Calls ``function(part, start, stop, *args)`` in parallel, on equal slices of ``range(size)``.

    Args:
        function (callable): A kernel.
        size (int): The number of rows or edges.
        *args: The kernel's other arguments.
        parts (int, optional): The number of slices. (default: ``count_parts(size)``)
        channels (int, optional): The width of the matrices that the kernel reads in strips. Giving
            it makes the kernel faster.
    """
    count = parts or count_parts(size)
    compiled = _compile(function, (0, 0, 0, *args), channels)

    def run(part: int) -> None:
        compiled(part, size * part // count, size * (part + 1) // count, *args)

    run_parts(run, count)


def _compile(function: Any, args: tuple, channels: int | None) -> Callable[..., None]:
    key = (function, type_key(args, channels))
    if key not in _compiled:
        _compiled[key] = function.compile(tuple(type_of(x, channels) for x in args))
    return _compiled[key]


def sum_rows(function: Any, rows: Rows, like: Tensor, *args: Any) -> Tensor:
    """Sums over each row's edges with ``function(part, start, stop, rows, out, *args)``.

    Parts are equal slices of the edges, so threads share a hub. A part that starts inside a row
    writes its share of that row to a spare row of its own, which is added afterwards. The kernel
    finds its rows with :func:`row_span` and :func:`output_row`.

    Args:
        function (callable): A kernel.
        rows (Rows): The edges.
        like (torch.Tensor): A matrix with the result's dtype and number of channels.
        *args: The kernel's other arguments.
    """
    num_rows = len(rows.offsets) - 1
    num_edges = int(rows.offsets[-1])
    channels = like.size(1)
    if num_edges == 0:
        return like.new_zeros(num_rows, channels)

    parts = count_parts(num_edges)
    out = like.new_empty(num_rows + parts, channels)
    sums = out.numpy()
    run_range(function, num_edges, rows, sums, *args, parts=parts, channels=channels)
    for part in range(1, parts):
        shared_row = np.searchsorted(rows.offsets, num_edges * part // parts) - 1
        sums[shared_row] += sums[num_rows + part]
    return out.resize_(num_rows, channels)


@kernel
def count_from(numbers: ndarray, least: float) -> np.int32:
    """How many of the numbers are at least so large. It has no branch, and so is vectorised."""
    count = np.int32(0)
    for place in range(len(numbers)):
        count = np.int32(count + (numbers[place] >= least))
    return count


@kernel
def first_at_least(offsets: ndarray, slot: int) -> int:
    """The first row that begins at this slot or later."""
    low = 0
    high = len(offsets) - 1
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] < slot:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def row_span(offsets: ndarray, start: int, stop: int) -> tuple[int, int]:
    """The range of rows that begin within these slots, and the one before, which may spill in."""
    first = max(first_at_least(offsets, start) - 1, 0)
    if stop == offsets[-1]:  # the last part also takes the empty rows at the end
        return first, len(offsets) - 1
    return first, first_at_least(offsets, stop)


@kernel
def output_row(row: int, row_start: int, num_rows: int, part: int, start: int) -> int:
    """Where a part writes a row's sum: to its spare row, if an earlier part began that row."""
    return row if row_start >= start else num_rows + part
