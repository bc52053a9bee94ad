"""Coordinate descent for each column, over its nearest columns."""

import numpy as np
from numpy import ndarray

from hakg_pyg.ops.kernels.launch import kernel
from hakg_pyg.ops.kernels.sparse_rows import Matrix, add_row, clear_row, count_entries, prefetch_row

_SWEEPS = 3
_FULL_SWEEPS = 2  # later ones skip the columns that have had no weight so far
_FILLED_FOR_AN_ENTRY = 8  # so many numbers in a row are cleared in the time of one at random


@kernel
def regress(
    places: ndarray,
    nearest: ndarray,
    products: ndarray,
    sample: Matrix,
    sampled_rows: int,
    squares: ndarray,
    ridge: ndarray,
    lasso: float,
    weights: ndarray,
) -> None:
    """Fills the ``weights`` of each target's ``nearest``, which end where its ``products`` do."""
    fitted = np.zeros(sampled_rows, np.float32)
    for place in places:
        chosen = nearest[place, : np.count_nonzero(products[place])]
        _descend(chosen, products[place], sample, squares, ridge, lasso, fitted, weights[place])


@kernel
def _descend(
    chosen: ndarray,
    products: ndarray,
    sample: Matrix,
    squares: ndarray,
    ridge: ndarray,
    lasso: float,
    fitted: ndarray,
    weights: ndarray,
) -> None:
    """Fills ``weights``. ``fitted``, which is the weighted sum of columns, starts and ends at zero.

    ``squares`` are the columns' squared lengths, in the whole matrix and in the sample.
    """
    was_used = np.zeros(len(chosen), np.bool_)
    for sweep in range(_SWEEPS):
        for place, column in enumerate(chosen):
            if sweep == 0:
                prefetch_row(sample, chosen, place)
            if sweep >= _FULL_SWEEPS and not was_used[place]:
                continue
            by_others = _dot(sample, column, fitted) - squares[1, column] * weights[place]
            unexplained = max(products[place] - by_others - lasso, 0)
            weight = np.float32(unexplained / (squares[0, column] + ridge[column]))
            if weight != weights[place]:
                add_row(sample, column, weight - weights[place], fitted)
                weights[place] = weight
                was_used[place] = True
    _clear(sample, chosen[was_used], fitted)


@kernel
def _dot(matrix: Matrix, row: int, vector: ndarray) -> np.float32:
    """Four sums run side by side, since one would wait for each addition in turn."""
    entries = slice(matrix.offsets[row], matrix.offsets[row + 1])
    values = matrix.values[entries]
    places = matrix.columns[entries].view(np.uint32)  # which needs no check for a negative index
    first = second = third = fourth = np.float32(0)
    for group in range(len(values) // 4):
        first += values[4 * group] * vector[places[4 * group]]
        second += values[4 * group + 1] * vector[places[4 * group + 1]]
        third += values[4 * group + 2] * vector[places[4 * group + 2]]
        fourth += values[4 * group + 3] * vector[places[4 * group + 3]]
    for entry in range(len(values) // 4 * 4, len(values)):
        first += values[entry] * vector[places[entry]]
    return (first + second) + (third + fourth)


@kernel
def _clear(matrix: Matrix, rows: ndarray, vector: ndarray) -> None:
    """Sets to zero a vector that is a sum of some rows."""
    if count_entries(matrix, rows) * _FILLED_FOR_AN_ENTRY > len(vector):
        vector.fill(0)
    else:
        for row in rows:
            clear_row(matrix, row, vector)
