"""The products of a sparse matrix's columns with each other, and the nearest columns by those."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from hakg_pyg.ops.kernels.launch import kernel
from hakg_pyg.ops.kernels.sparse_rows import Matrix

_UNLISTED = -1
_WAITING = 3  # times the wanted number of columns are collected before the worst are dropped


class Product(NamedTuple):
    """Some rows of ``left @ right``, of positive entries. A ``right`` without values holds ones."""

    left: Matrix
    rows: ndarray
    right: Matrix


@kernel
def count_terms(left: Matrix, right: Matrix) -> ndarray:
    """How many multiplications each row of ``left @ right`` takes."""
    terms = np.zeros(len(left.offsets) - 1, np.int64)
    for row in range(len(terms)):
        for middle in left.columns[left.offsets[row] : left.offsets[row + 1]]:
            terms[row] += right.offsets[middle + 1] - right.offsets[middle]
    return terms


@kernel
def write_rows(places: ndarray, product: Product, size: int, out: Matrix) -> None:
    """Writes each row's entries at the start of its room in ``out``."""
    sums = np.zeros(size, np.float32)
    listed = np.empty(size + 1, np.int32)
    for place in places:
        start = out.offsets[place]
        found = _add_row(product, place, sums, listed)
        if found == _UNLISTED:  # then there is room for all
            out.columns[start : start + size] = np.arange(size)
            out.values[start : start + size] = sums
            sums[:] = 0
            continue
        for entry, column in enumerate(listed[:found]):
            out.columns[start + entry] = column
            out.values[start + entry] = sums[column]
            sums[column] = 0


@kernel
def find_nearest(
    places: ndarray,
    targets: ndarray,
    main: Product,
    further: Product,
    further_weight: float,
    scales: ndarray,
    nearest: ndarray,
    products: ndarray,
) -> None:
    """Fills each target's ``nearest``, and their ``products`` ``[targets, 2, count]`` with it.

    Nearness is the weighted sum of the two products, times the other column's scale.
    """
    size, count = len(scales), nearest.shape[1]
    sums, further_sums = np.zeros((2, size), np.float32)
    listed, further_listed = np.empty((2, size + 1), np.int32)
    everything = np.arange(size, dtype=np.int32)
    waiting = np.empty(_WAITING * count, np.int32)
    nearness = np.empty(_WAITING * count, np.float32)
    for place in places:
        found = _add_row(main, place, sums, listed)
        further_found = _add_row(further, place, further_sums, further_listed)
        if found == _UNLISTED:
            candidates = everything
        else:
            for column in further_listed[:further_found]:
                listed[found] = column
                found += sums[column] == 0
            candidates = listed[:found]

        kept = 0
        least = np.float32(0)
        for column in candidates.view(np.uint32):
            own = (sums[column] + further_weight * further_sums[column]) * scales[column]
            if own > least and column != targets[place]:
                waiting[kept], nearness[kept] = column, own
                kept += 1
                if kept == len(waiting):
                    least = _keep_nearest(waiting, nearness, count)
                    kept = count
        if kept > count:
            _keep_nearest(waiting[:kept], nearness[:kept], count)
        for rank, column in enumerate(waiting[: min(kept, count)]):
            nearest[place, rank] = column
            products[place, 0, rank] = sums[column]
            products[place, 1, rank] = further_sums[column]
        further_sums[further_listed[:further_found]] = 0
        if found == _UNLISTED:
            sums[:] = 0
        else:
            sums[candidates] = 0


@kernel
def _keep_nearest(columns: ndarray, nearness: ndarray, count: int) -> float:
    """Moves the nearest to the front, in their order, and returns the least of their nearness."""
    least = np.partition(nearness, len(nearness) - count)[len(nearness) - count]
    ties = count - np.count_nonzero(nearness > least)
    kept = 0
    for place in range(len(columns)):
        is_tie = nearness[place] == least
        is_kept = (nearness[place] > least) | (is_tie & (ties > 0))
        ties -= is_tie
        columns[kept], nearness[kept] = columns[place], nearness[place]
        kept += is_kept
    return least


@kernel
def _add_row(product: Product, place: int, sums: ndarray, listed: ndarray) -> int:
    """Adds a row to ``sums``, which are zero, lists the columns that it fills, and counts them.

    Sets with more entries than there are columns are ``_UNLISTED``: it is quicker to look at all.
    """
    left, right = product.left, product.right
    row = product.rows[place]
    found = terms = 0
    for entry in range(left.offsets[row], left.offsets[row + 1]):
        middle, factor = left.columns[entry], left.values[entry]
        entries = slice(right.offsets[middle], right.offsets[middle + 1])
        columns = right.columns[entries].view(np.uint32)  # which needs no check for a negative one
        values = right.values[entries]
        terms += len(columns)
        if terms > len(sums) and len(right.values) == 0:
            for column in columns:
                sums[column] += factor
            found = _UNLISTED
            continue
        for other, column in enumerate(columns):
            listed[found] = column
            found += sums[column] == 0  # without a branch, which could not be predicted
            sums[column] += factor * values[other] if len(values) else factor
    return found
