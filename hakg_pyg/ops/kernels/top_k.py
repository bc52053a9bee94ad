"""Each row's best scores."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from torch import Tensor

from hakg_pyg.ops.kernels.launch import array, count_from, count_parts, kernel, run_range
from hakg_pyg.ops.kernels.strips import WIDTH, at_least, bits_above, load, store

_PLACES_FOR_A_STRIP = 32  # so that there are twice as many groups as places in a list
_TINY = 1e-30  # a subnormal number would do, but a program may have those read as zero
_LEAST_GROUP = 4  # columns: with fewer, finding a bound costs more than it saves


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values = scores.new_full((len(scores), k), -torch.inf)
    columns = torch.full_like(values, -1, dtype=torch.int64)
    parts = min(len(scores), count_parts(scores.numel() // WIDTH))
    run_range(_top_k, len(scores), array(scores), values.numpy(), columns.numpy(), parts=parts)
    return values, columns


@kernel
def _top_k(
    part: int, start: int, stop: int, scores: ndarray, values: ndarray, columns: ndarray
) -> None:
    """Keeps each row's list sorted, and looks only at the scores that could enter it."""
    last = values.shape[1] - 1
    peaks = np.empty((last // _PLACES_FOR_A_STRIP + 1, WIDTH), scores.dtype)
    for row in range(start, stop):
        bound = _below_the_best(scores, row, last + 1, peaks)
        for first in range(0, scores.shape[1], WIDTH):
            bits = bits_above(load(scores, row, first), bound)
            while bits:
                column = first + trailing_zeros(bits)
                bits &= bits - 1
                if column < scores.shape[1] and scores[row, column] > values[row, last]:
                    _insert(scores[row, column], column, values, columns, row)
                    bound = max(bound, values[row, last])


@kernel
def _below_the_best(scores: ndarray, row: int, k: int, peaks: ndarray) -> float:
    """A number below a row's ``k`` best scores, and near to them.

    The columns are dealt into groups. The best of ``k`` groups are ``k`` different scores.
    """
    lowest = scores.dtype.type(-np.inf)
    if scores.shape[1] < _LEAST_GROUP * peaks.size:
        return lowest
    peaks.fill(lowest)
    for first in range(0, scores.shape[1] - peaks.size + 1, peaks.size):
        for strip in range(len(peaks)):
            own = load(scores, row, first + strip * WIDTH)
            store(peaks, strip, 0, at_least(load(peaks, strip, 0), own))
    best = peaks.ravel()
    reached = lowest
    for peak in best:
        if peak > reached and count_from(best, peak) >= k:
            reached = peak
    return np.nextafter(scores.dtype.type(reached - _TINY), lowest)


@kernel
def _insert(score: float, column: int, values: ndarray, columns: ndarray, row: int) -> None:
    place = values.shape[1] - 1
    while place and score > values[row, place - 1]:
        values[row, place] = values[row, place - 1]
        columns[row, place] = columns[row, place - 1]
        place -= 1
    values[row, place] = score
    columns[row, place] = column
