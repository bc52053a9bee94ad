"""The products of a sparse matrix's columns with each other, and the nearest columns by those."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from hakg_pyg.ops.kernels.launch import count_from, kernel
from hakg_pyg.ops.kernels.sparse_rows import Matrix, count_entries, prefetch_row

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
        terms[row] = count_entries(right, left.columns[left.offsets[row] : left.offsets[row + 1]])
    return terms


@kernel
def write_rows(places: ndarray, product: Product, size: int, out: Matrix) -> None:
    """Writes each row's entries at the start of its room in ``out``."""
    sums = np.zeros(size, np.float32)
    listed = np.empty(size + 1, np.int32)
    everything = np.arange(size, dtype=np.int32)
    for place in places:
        start = out.offsets[place]
        found = _add_row(product, place, sums, listed)
        for entry, column in enumerate(everything if found == _UNLISTED else listed[:found]):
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
    sums, further_sums = np.zeros(size, np.float32), np.zeros(size, np.float32)
    listed, further_listed = np.empty(size + 1, np.int32), np.empty(size + 1, np.int32)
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
        for column in further_listed[:further_found]:
            further_sums[column] = 0
        if found == _UNLISTED:
            sums.fill(0)
        else:
            for column in candidates:
                sums[column] = 0


@kernel
def _keep_nearest(columns: ndarray, nearness: ndarray, count: int) -> np.float32:
    """Moves the nearest to the front, in their order, and returns the least of their nearness."""
    bits = nearness.view(np.int32)  # of positive numbers, which sort as those do
    least = np.int32(0)
    for bit in range(30, -1, -1):
        higher = np.int32(least | 1 << bit)
        if count_from(bits, higher) >= count:
            least = higher
    ties = count - count_from(bits, np.int32(least + 1))
    kept = 0
    for place in range(len(columns)):
        is_tie = bits[place] == least
        is_kept = (bits[place] > least) | (is_tie & (ties > 0))
        ties -= is_tie
        columns[kept], nearness[kept] = columns[place], nearness[place]
        kept += is_kept
    return np.int32(least).view(np.float32)


@kernel
def _add_row(product: Product, place: int, sums: ndarray, listed: ndarray) -> int:
    """Adds a row to ``sums``, which are zero, lists the columns that it fills, and counts them.

    Sets with more entries than there are columns are ``_UNLISTED``: it is quicker to look at all.
    """
    left, right = product.left, product.right
    row = product.rows[place]
    middles = left.columns[left.offsets[row] : left.offsets[row + 1]]
    factors = left.values[left.offsets[row] : left.offsets[row + 1]]
    offsets, columns, values = right
    if len(values) == 0 and count_entries(right, middles) > len(sums):
        for entry, middle in enumerate(middles):
            prefetch_row(right, middles, entry)
            factor = factors[entry]
            # Unsigned numbers need no check for a negative index.
            for other in range(np.uint64(offsets[middle]), np.uint64(offsets[middle + 1])):
                sums[np.uint32(columns[other])] += factor
        return _UNLISTED

    found = 0
    for entry, middle in enumerate(middles):
        prefetch_row(right, middles, entry)
        factor = factors[entry]
        for other in range(np.uint64(offsets[middle]), np.uint64(offsets[middle + 1])):
            column = np.uint32(columns[other])
            listed[np.uint32(found)] = column
            found += sums[column] == 0  # without a branch, which could not be predicted
            sums[column] += factor * values[other] if len(values) else factor
    return found
