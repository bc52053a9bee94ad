"""Regressing each column of a sparse matrix on its nearest columns.

It loads SciPy and numba, which serving does not need, so ``ops`` does not import it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from scipy.sparse import csr_array, eye_array, hstack, vstack

from hakg_pyg import progress
from hakg_pyg.ops.kernels.overlaps import Product, count_terms, find_nearest, write_rows
from hakg_pyg.ops.kernels.regression import regress
from hakg_pyg.ops.kernels.sparse_rows import Matrix
from hakg_pyg.ops.processes import count_processes, exchange, from_all, own_turns
from hakg_pyg.ops.sparse_rows import SparseRows
from hakg_pyg.ops.threads import run_parts

_SAMPLED_ENTRIES = 2_500_000
_SAMPLED_FOR_A_COLUMN = 10
_SHRINKAGE = 10.0  # keeps a column with one or two entries from looking near to everything
_ENTRIES_IN_A_BLOCK = 2**20
_EXCHANGED_AT_A_TIME = 2**21
_PARTS_PER_THREAD = 8


class Sets(NamedTuple):
    """Rows of distinct columns. A row costs the square of its length.

    Args:
        offsets: Each row's first entry, and then the number of entries (int64).
        columns: Each entry's column (int32).
        weights: How many times each row counts (float32, above zero).
    """

    offsets: ndarray
    columns: ndarray
    weights: ndarray


class Overlaps(NamedTuple):
    """The nearest columns of some targets.

    Args:
        targets: The columns that are regressed.
        nearest: ``[targets, count]``, in no order.
        products: ``[targets, 2, count]``, in the sets and in the further rows. Where a target has
            no more columns, they are zero.
    """

    targets: ndarray
    nearest: ndarray
    products: ndarray


class Regression:
    """Non-negative weights ``W``, zero on the diagonal, that bring ``matrix @ W`` near ``matrix``.

    Columns are independent, so the result does not depend on the number of threads, or of processes
    that divide the work. A column's products with its target are exact. Beyond 2.5 million entries,
    those among its neighbours, which are most of the cost, are estimated from a sample of the rows.

    Args:
        sets: The matrix's first rows, which hold ones.
        further: Its other rows, of positive entries. Each fit gives them a weight.
        is_share: Whether each process has sets of its own. They must be dividing their work.

    Attributes:
        counts: How many sets hold each column.
    """

    def __init__(self, sets: Sets, further: csr_array, is_share: bool = False) -> None:
        self.size = size = further.shape[1]
        self.is_share = is_share
        shares = from_all if is_share else lambda own: [own]
        offsets = sets.offsets.astype(np.int32 if len(sets.columns) < 2**31 else np.int64)
        weights = sets.weights.repeat(np.diff(offsets))
        rows = csr_array((weights, sets.columns, offsets), (len(sets.weights), size))
        sample, share = _sample(rows, sum(shares(rows.nnz)))
        self._samples = [vstack(shares((sample / share).sqrt())).T.tocsr()]
        sample, share = _sample(further, further.nnz)
        self._samples.append((sample / math.sqrt(share)).T.tocsr())

        by_column = rows.T.tocsr()
        self.counts: ndarray = sum(shares(np.diff(by_column.indptr)), np.zeros(size))
        self._squares = np.stack([sum(shares(by_column.sum(1))), further.power(2).sum(0)])
        self._by_column = _matrix(by_column)
        self._by_row = Matrix(sets.offsets, sets.columns, np.empty(0, np.float32))
        self._further = _matrix(further.T.tocsr()), _matrix(further)

    def overlaps(
        self, count: int, further_weight: float, only: ndarray | None = None
    ) -> Iterator[Overlaps]:
        """Each column's ``count`` nearest ones, a block at a time, for this process's turns.

        With ``only``, just those columns are targets, and no weights will lead to the others.
        """
        count = max(1, min(count, self.size - 1))
        scales = self._scales(further_weight)
        for targets, main in self._products(count, np.arange(self.size) if only is None else only):
            nearest = np.zeros((len(targets), count), np.int32)
            products = np.zeros((len(targets), 2, count), np.float32)
            further = Product(self._further[0], targets, self._further[1])
            inputs = (targets, main, further, np.float32(further_weight), scales)
            _run(find_nearest, len(targets), *inputs, nearest, products)
            yield Overlaps(targets, nearest, products)

    def solve(
        self,
        overlaps: Iterable[Overlaps],
        count: int,
        further_weight: float,
        ridge: ndarray,
        lasso: float = 0.0,
    ) -> SparseRows:
        """The weights, with a row for each column that they lead from.

        Args:
            overlaps: From :meth:`overlaps`. Kept in a list, they serve several fits.
            count: How many of them each regression may use: the nearest, under this weight.
            further_weight: How many times each further row counts.
            ridge: For each column, the penalty on the squares of its weights.
            lasso: The penalty on the weights' sum.
        """
        further = self._samples[1] * math.sqrt(further_weight)
        further.eliminate_zeros()
        sample = hstack([self._samples[0], further], "csr", np.float32)
        squares = np.stack([self._squares.T @ [1, further_weight], sample.power(2).sum(1)])
        shared = (_matrix(sample), sample.shape[1], squares.astype(np.float32))
        scales = self._scales(further_weight)

        def weights_of(block: Overlaps) -> tuple[ndarray, csr_array]:
            products = block.products[:, 0] + np.float32(further_weight) * block.products[:, 1]
            order = _largest_first(products * scales.take(block.nearest))[:, :count]
            chosen, own = (np.take_along_axis(part, order, 1) for part in (block.nearest, products))
            weights = np.zeros_like(own)
            penalties = (ridge.astype(np.float32), float(lasso))
            _run(regress, len(own), chosen, own, *shared, *penalties, weights)
            is_used = weights > 0
            offsets = np.r_[0, is_used.sum(1).cumsum()].astype(np.int32)
            parts = (weights[is_used], chosen[is_used], offsets)
            return block.targets, csr_array(parts, (len(own), self.size))

        blocks = list(map(weights_of, overlaps))
        if count_processes() > 1:
            blocks = [block for share in from_all(blocks) for block in share]
        targets = np.concatenate([targets for targets, _ in blocks])
        order = np.full(self.size, len(targets))  # an empty last row stands for the other columns
        order[targets] = np.arange(len(targets))
        nothing = csr_array((1, self.size), dtype=np.float32)
        by_target = vstack([*(weights for _, weights in blocks), nothing], "csr")
        del blocks
        by_target = by_target[order]
        return SparseRows.from_scipy(by_target.T)

    def _scales(self, further_weight: float) -> ndarray:
        return ((self._squares.T @ [1, further_weight] + _SHRINKAGE) ** -0.5).astype(np.float32)

    def _products(self, count: int, wanted: ndarray) -> Iterator[tuple[ndarray, Product]]:
        """This process's blocks of targets, with their products in all the sets."""
        processes = count_processes()
        blocks = len(wanted) * count / _ENTRIES_IN_A_BLOCK
        if self.is_share:
            room = count_terms(self._by_column, self._by_row).clip(max=self.size)
            blocks = max(blocks, sum(from_all(int(room.sum()))) / _EXCHANGED_AT_A_TIME)
        # Popular items cost most and often have low numbers, so a block takes from everywhere.
        step = processes * max(math.ceil(blocks / processes), 1)
        for first in progress.bar("finding neighbours", range(0, step, processes)):
            turns = [wanted[first + rank :: step].copy() for rank in range(processes)]
            [targets] = turns[own_turns()]
            if self.is_share:
                yield targets, _sum_of(exchange([self._share_of(own, room) for own in turns]))
            else:
                yield targets, Product(self._by_column, targets, self._by_row)

    def _share_of(self, targets: ndarray, room: ndarray) -> csr_array:
        """Some targets' products in this process's sets. Each has at most ``room`` of them."""
        offsets = np.r_[0, room[targets].cumsum()]
        columns, values = np.zeros(offsets[-1], np.int32), np.zeros(offsets[-1], np.float32)
        product = Product(self._by_column, targets, self._by_row)
        out = Matrix(offsets, columns, values)
        _run(write_rows, len(targets), product, self.size, out)
        rows = csr_array((values, columns, offsets.astype(np.int32)), (len(targets), self.size))
        rows.eliminate_zeros()
        return rows


def _largest_first(rows: ndarray) -> ndarray:
    """A stable ``argsort`` of float32 that are not negative, and whose bits sort as they do.

    Sorting numbers that hold both the value and its place is several times quicker.
    """
    keys = -rows.view(np.int32).astype(np.int64) << 32 | np.arange(rows.shape[1])
    keys.sort()
    return keys.astype(np.int32)


def _sum_of(matrices: list[csr_array]) -> Product:
    """Their sum, as the product of identities side by side with the matrices one above another."""
    rows = matrices[0].shape[0]
    identities = hstack([eye_array(rows, format="csr")] * len(matrices), "csr")
    return Product(_matrix(identities), np.arange(rows), _matrix(vstack(matrices, "csr")))


def _sample(rows: csr_array, all_entries: int) -> tuple[csr_array, float]:
    """Some rows of a matrix that has so many entries in all processes, and their share."""
    wanted = max(_SAMPLED_ENTRIES, _SAMPLED_FOR_A_COLUMN * rows.shape[1])
    if all_entries <= wanted:
        return rows, 1.0
    share = wanted / all_entries
    return rows[np.random.default_rng(0).random(rows.shape[0]) < share], share


def _matrix(rows: csr_array) -> Matrix:
    columns = rows.indices.astype(np.int32, copy=False)
    return Matrix(rows.indptr.astype(np.int64), columns, rows.data.astype(np.float32, copy=False))


def _run(kernel: Callable[..., None], targets: int, *arguments: Any) -> None:
    parts = _PARTS_PER_THREAD * torch.get_num_threads()
    run_parts(lambda part: kernel(np.arange(part, targets, parts), *arguments), parts)
