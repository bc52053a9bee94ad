"""Sums over neighbours, and inner products along edges."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from hakg_pyg.ops.checks import check_index
from hakg_pyg.ops.kernels.launch import (
    Rows,
    array,
    first_at_least,
    kernel,
    optional,
    output_row,
    row_span,
    rows_of,
    run_range,
    sum_rows,
)
from hakg_pyg.ops.kernels.strips import (
    AHEAD,
    RUN,
    WIDTH,
    channels,
    fma,
    load,
    prefetch,
    store,
    total,
    zeros,
)


def sparse_product(
    x: Tensor,
    view: list[Tensor],
    weight: Tensor | None,
    src_scale: Tensor | None,
    dst_scale: Tensor | None,
) -> Tensor:
    factors = [optional(factor, x) for factor in (weight, src_scale, dst_scale)]
    return sum_rows(_sum_neighbours, rows_of(view), x, array(x), *factors)


def sampled_product(x_src: Tensor, x_dst: Tensor, view: list[Tensor]) -> Tensor:
    rows = rows_of(view)
    kept = int(rows.offsets[-1])
    size = len(rows.edges)
    out = x_src.new_empty(size) if kept == size else x_src.new_zeros(size)
    inputs = (rows, array(x_src), array(x_dst))
    run_range(_dot_neighbours, kept, *inputs, out.numpy(), channels=x_src.size(1))
    return out


def product_at(a: Tensor, b: Tensor, columns: Tensor) -> Tensor:
    check_index("columns", columns, len(b))
    out = a.new_empty(columns.shape)
    size = columns.numel()
    rows = Rows(np.arange(len(a) + 1) * columns.size(1), array(columns).ravel(), np.arange(size))
    inputs = (rows, array(b), array(a))
    run_range(_dot_neighbours, size, *inputs, out.numpy().ravel(), channels=a.size(1))
    return out


@kernel
def _sum_neighbours(
    part: int,
    start: int,
    stop: int,
    rows: Rows,
    out: ndarray,
    x: ndarray,
    weight: ndarray,
    src_scale: ndarray,
    dst_scale: ndarray,
) -> None:
    offsets, neighbours, edges = rows
    one = x.dtype.type(1)
    for row in range(*row_span(offsets, start, stop)):
        target = output_row(row, offsets[row], len(offsets) - 1, part, start)
        end = min(offsets[row + 1], stop)
        scale = dst_scale[row] if len(dst_scale) else one
        for column in range(0, channels(x), WIDTH):
            result = zeros(x)
            slot = max(offsets[row], start)
            while slot < end:
                run = zeros(x)
                run_end = min(slot + RUN, end)
                while slot < run_end:
                    prefetch(x, neighbours[min(slot + AHEAD, stop - 1)], column)
                    factor = weight[edges[slot]] if len(weight) else one
                    if len(src_scale):
                        factor *= src_scale[neighbours[slot]]
                    run = fma(factor, load(x, neighbours[slot], column), run)
                    slot += 1
                result = fma(scale, run, result)
            store(out, target, column, result)


@kernel
def _dot_neighbours(
    part: int, start: int, stop: int, rows: Rows, x_src: ndarray, x_dst: ndarray, out: ndarray
) -> None:
    offsets, neighbours, edges = rows
    row = first_at_least(offsets, start + 1) - 1
    for slot in range(start, stop):
        while offsets[row + 1] <= slot:
            row += 1
        products = zeros(x_src)
        for column in range(0, channels(x_src), WIDTH):
            prefetch(x_src, neighbours[min(slot + AHEAD, stop - 1)], column)
            source = load(x_src, neighbours[slot], column)
            products = fma(source, load(x_dst, row, column), products)
        out[edges[slot]] = total(products)
