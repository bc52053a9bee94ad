"""Sparse matrices between users, items and facts, and their products. They live on the CPU."""

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from hakg_pyg.ops.dense import top_k
from hakg_pyg.ops.dispatch import kernel_operator

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


class SparseRows(NamedTuple):
    """A matrix as compressed sparse rows.

    Args:
        offsets (torch.Tensor): Each row's first entry, and then the number of entries (int64).
        columns (torch.Tensor): Each entry's column (int32).
        values (torch.Tensor): Each entry's value (float32).
        num_columns (int): The width of the matrix.
    """

    offsets: Tensor
    columns: Tensor
    values: Tensor
    num_columns: int

    @staticmethod
    def from_scipy(matrix: "sparray") -> "SparseRows":
        """The nonzero entries of a SciPy matrix."""
        rows = matrix.astype("float32", copy=False).tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return SparseRows(
            offsets=torch.tensor(rows.indptr, dtype=torch.int64),
            columns=torch.from_numpy(rows.indices.astype("int32", copy=False)),
            values=torch.from_numpy(rows.data),
            num_columns=rows.shape[1],
        )

    @staticmethod
    def from_top_k(scores: Tensor, k: int) -> "SparseRows":
        """The ``k`` largest entries of each row of a dense matrix of finite numbers."""
        values, columns = top_k(scores, k)
        return SparseRows.from_padded(columns, values, scores.size(1))

    @staticmethod
    def from_padded(columns: Tensor, values: Tensor, num_columns: int) -> "SparseRows":
        """From two matrices that give every row equally many entries, of which some may be zero."""
        offsets = torch.arange(len(columns) + 1) * columns.size(1)
        return SparseRows(offsets, columns.flatten().int(), values.flatten(), num_columns)

    def to_scipy(self) -> "csr_array":
        """A copy as a SciPy matrix."""
        from scipy.sparse import csr_array  # serving lists does not need SciPy

        parts = (self.values.numpy(), self.columns.numpy(), self.offsets.numpy())
        return csr_array(parts, shape=(self.num_rows, self.num_columns), copy=True)

    @property
    def num_rows(self) -> int:
        return len(self.offsets) - 1

    def select(self, rows: Tensor) -> "SparseRows":
        """Some of the rows, in the order given."""
        offsets, entries = entries_of(self.offsets, rows)
        return SparseRows(offsets, self.columns[entries], self.values[entries], self.num_columns)

    def joined(self, other: "SparseRows") -> "SparseRows":
        """These rows, and then those of ``other``, which has no entry beyond their width."""
        return SparseRows(
            offsets=torch.cat([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            columns=torch.cat([self.columns, other.columns]),
            values=torch.cat([self.values, other.values]),
            num_columns=self.num_columns,
        )

    def compact(self) -> tuple["SparseRows", Tensor]:
        """The matrix without its empty columns, and the number that each of the others had."""
        used, columns = self.columns.unique(return_inverse=True)
        return SparseRows(self.offsets, columns.int(), self.values, len(used)), used.long()

    def times(self, dense: Tensor) -> Tensor:
        """The product with a dense matrix or vector."""
        table = dense.reshape(len(dense), -1)
        sums = torch.nn.functional.embedding_bag(
            self.columns,
            table,
            self.offsets[:-1].to(self.columns.dtype),
            mode="sum",
            per_sample_weights=self.values,
        )
        return sums.reshape(self.num_rows, *dense.shape[1:])

    def transposed(self) -> "SparseRows":
        """The transpose."""
        order = self.columns.argsort(stable=True)  # serving lists does not need SciPy
        rows = torch.repeat_interleave(self.offsets.diff()).int()[order]
        lengths = self.columns.bincount(minlength=self.num_columns)
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        return SparseRows(offsets, rows, self.values[order], self.num_rows)

    def largest(self, counts: Tensor | int) -> "SparseRows":
        """Only the largest entries of each row. Of equal ones, the first are kept."""
        lengths = self.offsets.diff().clamp_(max=counts)
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        if offsets[-1] == len(self.values):
            return self
        entries = _largest(self.values, self.offsets, offsets, int(offsets[-1]))
        return SparseRows(offsets, self.columns[entries], self.values[entries], self.num_columns)

    def at(self, columns: Tensor) -> Tensor:
        """Each row's values in some columns of its own, ``[rows, wanted]``."""
        return _values_at(*self, torch.arange(self.num_rows), columns)

    def block(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Some rows and some columns, as a dense matrix."""
        return _values_at(*self, rows, columns.expand(len(rows), -1))

    def products_at(self, other: "SparseRows", others: Tensor) -> Tensor:
        """Each row's inner products with some rows of ``other`` of its own, ``[rows, wanted]``."""
        return _products_at(*self, *other[:3], others)

    def inner_products(self, rows: Tensor, others: Tensor) -> Tensor:
        """The inner product of each of some rows with each of some others."""
        return self.select(rows).products_at(self, others.expand(len(rows), -1))


def entries_of(offsets: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Select rows of any compressed structure.

    Returns:
        The offsets of the selection, and the position of each of its entries in the whole.
    """
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    selected = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    shift = (starts - selected[:-1]).repeat_interleave(lengths)
    return selected, shift + torch.arange(len(shift), device=offsets.device)


def replacing(count: int, rows: Tensor) -> Tensor:
    """The selection that puts rows which were joined after ``count`` others in these places."""
    return torch.arange(count).index_copy_(0, rows, count + torch.arange(len(rows)))


def sparse_product(first: SparseRows, *others: SparseRows) -> SparseRows:
    """The product of sparse matrices. Its cost does not grow with their widths."""
    _check_sizes((first, *others))
    for right in others:
        offsets, columns, values = _sparse_product(*first[:3], *right)
        first = SparseRows(offsets, columns, values, right.num_columns)
    return first


def sparse_sum(matrices: list[SparseRows]) -> SparseRows:
    """The sum of sparse matrices of one shape."""
    if len({(matrix.num_rows, matrix.num_columns) for matrix in matrices}) != 1:
        raise ValueError("The matrices must have one shape")
    stacked = reduce(SparseRows.joined, matrices)
    rows = torch.arange(stacked.num_rows).view(len(matrices), matrices[0].num_rows).t()
    adding = SparseRows.from_padded(rows, torch.ones(rows.shape), stacked.num_rows)
    return sparse_product(adding, stacked)


def dense_product(*matrices: SparseRows) -> Tensor:
    """The product of two or three sparse matrices, as a dense one."""
    _check_sizes(matrices)
    offsets, columns, values, widths = zip(*matrices, strict=True)
    return _dense_product(offsets[0], offsets[1:], columns, values, widths[-1])


def _check_sizes(matrices: tuple[SparseRows, ...]) -> None:
    for left, right in zip(matrices, matrices[1:], strict=False):
        if left.num_columns != right.num_rows:
            raise ValueError(f"Cannot multiply {left.num_columns} columns by {right.num_rows} rows")


def _dense_product_in_torch(
    first_offsets: Tensor,
    offsets: list[Tensor],
    columns: list[Tensor],
    values: list[Tensor],
    width: int,
) -> Tensor:
    rows = torch.repeat_interleave(first_offsets.diff())
    middles = columns[0].long()
    factors = values[0]
    widths = [len(later) - 1 for later in offsets[1:]] + [width]
    for right in map(SparseRows, offsets, columns[1:], values[1:], widths):
        chosen = right.select(middles)
        sources = torch.repeat_interleave(chosen.offsets.diff())
        out = factors.new_zeros(len(first_offsets) - 1, right.num_columns)
        places = rows[sources] * right.num_columns + chosen.columns
        out.view(-1).index_add_(0, places, factors[sources] * chosen.values)
        rows, middles = out.nonzero(as_tuple=True)
        factors = out[rows, middles]
    return out


def _dense(matrix: SparseRows) -> Tensor:
    places = torch.repeat_interleave(matrix.offsets.diff()), matrix.columns.long()
    out = matrix.values.new_zeros(matrix.num_rows, matrix.num_columns)
    return out.index_put_(places, matrix.values, accumulate=True)


def _sparse_product_in_torch(
    offsets: Tensor, columns: Tensor, values: Tensor, *right: Any
) -> tuple[Tensor, Tensor, Tensor]:
    out = dense_product(SparseRows(offsets, columns, values, len(right[0]) - 1), SparseRows(*right))
    rows, places = out.nonzero().t().contiguous()
    return torch.searchsorted(rows, torch.arange(len(offsets))), places.int(), out[rows, places]


def _fake_sparse_product(
    offsets: Tensor, columns: Tensor, values: Tensor, *right: Any
) -> tuple[Tensor, Tensor, Tensor]:
    size = torch.library.get_ctx().new_dynamic_size()
    return torch.empty_like(offsets), columns.new_empty(size), values.new_empty(size)


def _largest_in_torch(values: Tensor, offsets: Tensor, kept: Tensor, size: int) -> Tensor:
    rows = torch.repeat_interleave(offsets.diff())
    order = values.argsort(descending=True, stable=True)
    order = order[rows[order].argsort(stable=True)]
    ranks = torch.arange(len(rows)) - offsets[rows]
    return order[ranks < kept.diff()[rows]].sort().values


def _values_at_in_torch(
    offsets: Tensor, columns: Tensor, values: Tensor, width: int, rows: Tensor, wanted: Tensor
) -> Tensor:
    return _dense(SparseRows(offsets, columns, values, width).select(rows)).gather(1, wanted)


def _products_at_in_torch(
    offsets: Tensor, columns: Tensor, values: Tensor, width: int, *others: Tensor
) -> Tensor:
    other_offsets, other_columns, other_values, wanted = others
    right = SparseRows(other_offsets, other_columns, other_values, width).transposed()
    return dense_product(SparseRows(offsets, columns, values, width), right).gather(1, wanted)


_dense_product = kernel_operator(
    "dense_product(Tensor first_offsets, Tensor[] offsets, Tensor[] columns, Tensor[] values, "
    "SymInt width) -> Tensor",
    kernel="sparse_rows:dense_product",
    torch_form=_dense_product_in_torch,
    fake=lambda first, offsets, columns, values, width: values[0].new_empty(len(first) - 1, width),
)

_sparse_product = kernel_operator(
    "sparse_rows_product(Tensor offsets, Tensor columns, Tensor values, Tensor other_offsets, "
    "Tensor other_columns, Tensor other_values, SymInt width) -> (Tensor, Tensor, Tensor)",
    kernel="sparse_rows:sparse_product",
    torch_form=_sparse_product_in_torch,
    fake=_fake_sparse_product,
)

_largest = kernel_operator(
    "largest_entries(Tensor values, Tensor offsets, Tensor kept, SymInt size) -> Tensor",
    kernel="sparse_rows:largest",
    torch_form=_largest_in_torch,
    fake=lambda values, offsets, kept, size: offsets.new_empty(size),
)

_values_at = kernel_operator(
    "sparse_values_at(Tensor offsets, Tensor columns, Tensor values, SymInt width, Tensor rows, "
    "Tensor wanted) -> Tensor",
    kernel="sparse_rows:values_at",
    torch_form=_values_at_in_torch,
    fake=lambda *args: args[2].new_empty(args[-1].shape),
)

_products_at = kernel_operator(
    "sparse_products_at(Tensor offsets, Tensor columns, Tensor values, SymInt width, "
    "Tensor other_offsets, Tensor other_columns, Tensor other_values, Tensor wanted) -> Tensor",
    kernel="sparse_rows:products_at",
    torch_form=_products_at_in_torch,
    fake=lambda *args: args[2].new_empty(args[-1].shape),
)
