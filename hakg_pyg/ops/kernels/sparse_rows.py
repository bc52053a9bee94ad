"""Products of sparse matrices, and some of their entries."""

import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from hakg_pyg.ops.checks import check_index
from hakg_pyg.ops.kernels.launch import array, count_parts, kernel
from hakg_pyg.ops.kernels.strips import prefetch_entry
from hakg_pyg.ops.threads import run_parts

_ROWS_AHEAD = 2
_IN_A_LINE = 16  # entries in a line of the cache
_PREFETCHED = 256  # entries of a row; beyond them, the processor sees what comes next


class Matrix(NamedTuple):
    """Compressed sparse rows, as arrays."""

    offsets: ndarray
    columns: ndarray
    values: ndarray


class Scratch(NamedTuple):
    """A dense row that is all zeros between uses, with the arrays of :func:`row_times_matrix`."""

    sums: ndarray
    is_listed: ndarray
    listed: ndarray


_of_thread = threading.local()


def dense_product(
    first_offsets: Tensor,
    offsets: list[Tensor],
    columns: list[Tensor],
    values: list[Tensor],
    width: int,
) -> Tensor:
    by_matrix = zip([first_offsets, *offsets], columns, values, strict=True)
    matrices = [Matrix(*map(array, tensors)) for tensors in by_matrix]
    out = np.empty((len(first_offsets) - 1, width), np.float32)
    work = out.size // 64
    if len(matrices) == 2:
        _by_rows(_multiply_two, len(out), work, 0, *matrices, out)
    else:
        _by_rows(_multiply_three, len(out), work, len(offsets[-1]) - 1, *matrices, out)
    return torch.from_numpy(out)


def sparse_product(*arguments: Any) -> tuple[Tensor, ...]:
    *tensors, width = arguments
    left, right = Matrix(*map(array, tensors[:3])), Matrix(*map(array, tensors[3:]))
    offsets = np.zeros(len(left.offsets), np.int64)
    work = 16 * len(left.columns)
    parts = _by_rows(_multiply_sparsely, len(offsets) - 1, work, width, left, right, offsets[1:])
    columns, values = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return tuple(map(torch.from_numpy, (offsets.cumsum(), columns, values)))


def largest(values: Tensor, offsets: Tensor, kept: Tensor, size: int) -> Tensor:
    numbers, starts, counts = array(values), array(offsets), np.diff(array(kept))
    least = np.full(len(counts), -np.inf, np.float32)
    for row in np.flatnonzero((counts > 0) & (counts < np.diff(starts))).tolist():
        own = numbers[starts[row] : starts[row + 1]]
        least[row] = np.partition(own, -counts[row])[-counts[row]]  # numba's is not vectorised
    entries = np.zeros(size, np.int64)
    _find_from(least, numbers, starts, array(kept), entries)
    return torch.from_numpy(entries)


def values_at(
    offsets: Tensor, columns: Tensor, values: Tensor, width: int, rows: Tensor, wanted: Tensor
) -> Tensor:
    check_index("rows", rows, len(offsets) - 1)
    _check_wanted(wanted, len(rows), width)
    matrix = Matrix(array(offsets), array(columns), array(values))
    out = np.empty(wanted.shape, np.float32)
    _by_rows(_copy_values, len(out), out.size, width, matrix, array(rows), array(wanted), out)
    return torch.from_numpy(out)


def products_at(
    offsets: Tensor, columns: Tensor, values: Tensor, width: int, *others: Tensor
) -> Tensor:
    *other, wanted = others
    left, right = Matrix(array(offsets), array(columns), array(values)), Matrix(*map(array, other))
    _check_wanted(wanted, len(offsets) - 1, len(right.offsets) - 1)
    out = np.empty(wanted.shape, np.float32)
    _by_rows(_multiply_rows, len(out), out.size, width, left, right, array(wanted), out)
    return torch.from_numpy(out)


def _check_wanted(wanted: Tensor, rows: int, size: int) -> None:
    if wanted.dim() != 2 or len(wanted) != rows:
        raise ValueError(f"'wanted' needs {rows} rows (got the shape {list(wanted.shape)})")
    check_index("wanted", wanted, size)


def _by_rows(function: Any, rows: int, work: int, width: int, *args: Any) -> list:
    """The results of ``function(start, stop, scratch, *args)`` on slices of the rows."""
    parts = max(min(rows, count_parts(work)), 1)
    results = [None] * parts

    def run(part: int) -> None:
        span = rows * part // parts, rows * (part + 1) // parts
        results[part] = function(*span, _scratch(width), *args)

    run_parts(run, parts)
    return results


def _scratch(width: int) -> Scratch:
    """Each thread keeps its own, as clearing a new one would cost as much as a dense row."""
    if not hasattr(_of_thread, "scratch") or len(_of_thread.scratch.sums) < width:
        arrays = np.zeros(width, np.float32), np.zeros(width, bool), np.empty(width + 1, np.int32)
        _of_thread.scratch = Scratch(*arrays)
    return _of_thread.scratch


@kernel
def prefetch_row(matrix: Matrix, rows: ndarray, place: int) -> None:
    """Starts fetching the rows that a loop over ``rows``, which is at ``place``, comes to soon."""
    if place + 2 * _ROWS_AHEAD < len(rows):
        prefetch_entry(matrix.offsets, rows[place + 2 * _ROWS_AHEAD])
    if place + _ROWS_AHEAD < len(rows):
        row = rows[place + _ROWS_AHEAD]
        start = matrix.offsets[row]
        for entry in range(start, min(matrix.offsets[row + 1], start + _PREFETCHED), _IN_A_LINE):
            prefetch_entry(matrix.columns, entry)
            if len(matrix.values):
                prefetch_entry(matrix.values, entry)


@kernel
def add_row(matrix: Matrix, row: int, factor: float, out: ndarray) -> None:
    """``out += factor * matrix[row]``."""
    for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
        out[np.uint32(matrix.columns[entry])] += factor * matrix.values[entry]


@kernel
def row_times_matrix(
    left: Matrix, row: int, right: Matrix, sums: ndarray, is_listed: ndarray, listed: ndarray
) -> int:
    """Adds ``left[row] @ right`` to ``sums``, lists the columns that it touches, and counts them.

    The caller clears ``sums`` and ``is_listed`` at those columns, so no row costs the full width.
    """
    count = 0
    for entry in range(left.offsets[row], left.offsets[row + 1]):
        prefetch_row(right, left.columns, entry)
        middle = left.columns[entry]
        factor = left.values[entry]
        for other in range(right.offsets[middle], right.offsets[middle + 1]):
            column = np.uint32(right.columns[other])
            listed[count] = column
            count += not is_listed[column]  # without a branch, which could not be predicted
            is_listed[column] = True
            sums[column] += factor * right.values[other]
    return count


@kernel
def clear_row(matrix: Matrix, row: int, out: ndarray) -> None:
    """Sets ``out`` to zero at a row's columns."""
    for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
        out[np.uint32(matrix.columns[entry])] = 0


@kernel
def count_entries(matrix: Matrix, rows: ndarray) -> int:
    """How many entries some rows have in all."""
    count = 0
    for row in rows:
        count += matrix.offsets[row + 1] - matrix.offsets[row]
    return count


@kernel
def _multiply_two(
    start: int, stop: int, scratch: Scratch, left: Matrix, right: Matrix, out: ndarray
) -> None:
    for row in range(start, stop):
        out[row] = 0
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            prefetch_row(right, left.columns, entry)
            add_row(right, left.columns[entry], left.values[entry], out[row])


@kernel
def _multiply_three(
    start: int,
    stop: int,
    scratch: Scratch,
    left: Matrix,
    middle: Matrix,
    right: Matrix,
    out: ndarray,
) -> None:
    sums, is_listed, listed = scratch
    for row in range(start, stop):
        out[row] = 0
        count = row_times_matrix(left, row, middle, sums, is_listed, listed)
        middles = listed[:count]
        for place, column in enumerate(middles):
            prefetch_row(right, middles, place)
            add_row(right, column, sums[column], out[row])
            sums[column] = 0
            is_listed[column] = False


@kernel
def _multiply_sparsely(
    start: int, stop: int, scratch: Scratch, left: Matrix, right: Matrix, lengths: ndarray
) -> tuple[ndarray, ndarray]:
    sums, is_listed, listed = scratch
    most = 0
    for row in range(start, stop):
        terms = count_entries(right, left.columns[left.offsets[row] : left.offsets[row + 1]])
        most += min(terms, len(sums))
    columns = np.empty(most, np.int32)
    values = np.empty(most, np.float32)
    size = 0
    for row in range(start, stop):
        lengths[row] = row_times_matrix(left, row, right, sums, is_listed, listed)
        for column in listed[: lengths[row]]:
            columns[size] = column
            values[size] = sums[column]
            size += 1
            sums[column] = 0
            is_listed[column] = False
    return columns[:size], values[:size]


@kernel
def _find_from(
    least: ndarray, values: ndarray, offsets: ndarray, kept: ndarray, entries: ndarray
) -> None:
    """Lists each row's entries that are above its ``least``, and fills up with those at it."""
    for row in range(len(least)):
        own = values[offsets[row] : offsets[row + 1]]
        size, end = kept[row], kept[row + 1]
        ties = end - size - (own > least[row]).sum()
        for place, value in enumerate(own):
            if size == end:
                break
            is_tie = (value == least[row]) & (ties > 0)
            ties -= is_tie
            entries[size] = offsets[row] + place
            size += (value > least[row]) | is_tie  # without a branch, which could not be predicted


@kernel
def _copy_values(
    start: int,
    stop: int,
    scratch: Scratch,
    matrix: Matrix,
    rows: ndarray,
    wanted: ndarray,
    out: ndarray,
) -> None:
    dense = scratch.sums
    for position in range(start, stop):
        add_row(matrix, rows[position], np.float32(1), dense)
        for place, column in enumerate(wanted[position]):
            out[position, place] = dense[column]
        clear_row(matrix, rows[position], dense)


@kernel
def _multiply_rows(
    start: int,
    stop: int,
    scratch: Scratch,
    left: Matrix,
    right: Matrix,
    wanted: ndarray,
    out: ndarray,
) -> None:
    dense = scratch.sums
    for row in range(start, stop):
        add_row(left, row, np.float32(1), dense)
        for place, other in enumerate(wanted[row]):
            total = np.float32(0)
            for entry in range(right.offsets[other], right.offsets[other + 1]):
                total += dense[np.uint32(right.columns[entry])] * right.values[entry]
            out[row, place] = total
        clear_row(left, row, dense)
