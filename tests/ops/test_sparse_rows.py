"""The kernels and the torch forms of sparse products, against dense arithmetic."""

from contextlib import nullcontext

import pytest
import scipy.sparse as sp
import torch

from hakg_pyg import ops


@pytest.fixture(autouse=True, params=[nullcontext, ops.portable])
def path(request):
    with request.param():
        yield


def matrix(rows, columns):
    dense = torch.randn(rows, columns) * (torch.rand(rows, columns) < 0.3)
    dense[:1] = 0
    return dense, ops.SparseRows.from_scipy(sp.csr_array(dense.numpy()))


@pytest.mark.parametrize("rows", [0, 1, 6])
def test_dense_product(rows):
    dense, sparse = zip(matrix(rows, 9), matrix(9, 7), matrix(7, 11), strict=True)
    torch.testing.assert_close(ops.dense_product(*sparse[:2]), dense[0] @ dense[1])
    torch.testing.assert_close(ops.dense_product(*sparse), dense[0] @ dense[1] @ dense[2])


@pytest.mark.parametrize("chosen", [[], [0], [5, 0, 2]])
def test_block_and_inner_products(chosen):
    dense, sparse = matrix(8, 12)
    rows = torch.tensor(chosen, dtype=torch.int64)
    others = torch.tensor([7, 2, 3])
    torch.testing.assert_close(sparse.block(rows, others), dense[rows][:, others])
    torch.testing.assert_close(sparse.inner_products(rows, others), dense[rows] @ dense[others].t())


def as_dense(sparse):
    return torch.from_numpy(sparse.to_scipy().toarray())


@pytest.mark.parametrize("rows", [0, 1, 6])
def test_sparse_product_and_transpose(rows):
    dense, sparse = zip(matrix(rows, 9), matrix(9, 7), matrix(7, 11), strict=True)
    product = ops.sparse_product(*sparse)
    torch.testing.assert_close(as_dense(product), dense[0] @ dense[1] @ dense[2])
    torch.testing.assert_close(as_dense(product.transposed()), as_dense(product).t())
    other_dense, other = matrix(rows, 9)
    torch.testing.assert_close(as_dense(ops.sparse_sum([sparse[0], other])), dense[0] + other_dense)


def test_each_row_has_columns_of_its_own():
    (dense, sparse), (other_dense, other) = matrix(6, 12), matrix(12, 12)
    wanted = torch.randint(12, (6, 20))
    products = (dense @ other_dense.t()).gather(1, wanted)
    torch.testing.assert_close(sparse.at(wanted), dense.gather(1, wanted))
    torch.testing.assert_close(sparse.products_at(other, wanted), products)
    torch.testing.assert_close(ops.product_at(dense, other_dense, wanted), products)


def test_largest_keeps_the_first_of_equals():
    dense = torch.randint(1, 6, (40, 30)).float()
    counts = torch.arange(40)
    ranks = dense.argsort(descending=True, stable=True).argsort()
    found = ops.SparseRows.from_scipy(sp.csr_array(dense.numpy())).largest(counts)
    torch.testing.assert_close(as_dense(found), dense * (ranks < counts[:, None]))
