"""The baselines that need no gradient: ItemKNN, RP3β, SLIM, EASE and matrix factorisation."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import in_blocks
from hakg_pyg.memory import require_memory
from hakg_pyg.scorers.factors import Factors
from hakg_pyg.scorers.item_to_item import DenseItemToItem, ItemToItem
from hakg_pyg.scorers.neighbours import of_users

_SLIM_CANDIDATES = 200


def interaction_matrix(data: Dataset) -> sp.csr_matrix:
    """Users by items, with a one for each training pair."""
    ones = np.ones(data.train.size(1), np.float32)
    return sp.csr_matrix((ones, tuple(data.train.numpy())), (data.num_users, data.num_items))


def fit_item_knn(data: Dataset, neighbours: int, shrink: float) -> ItemToItem:
    """Cosine similarity with shrinkage, keeping each candidate's nearest neighbours."""
    matrix = interaction_matrix(data)
    by_user = ops.SparseRows.from_scipy(matrix)
    by_item = matrix.T.tocsr()
    lengths = data.train[1].bincount(minlength=data.num_items).sqrt()
    blocks = []
    for items in in_blocks(torch.arange(data.num_items), data.num_items):
        overlap = ops.dense_product(ops.SparseRows.from_scipy(by_item[items.numpy()]), by_user)
        cosines = overlap / (lengths[items, None] * lengths + shrink)
        cosines[torch.arange(len(items)), items] = 0
        blocks.append(ops.SparseRows.from_top_k(cosines, neighbours).to_scipy())
    return ItemToItem(ops.SparseRows.from_scipy(sp.vstack(blocks).T))


def fit_rp3beta(data: Dataset, neighbours: int, alpha: float, beta: float) -> ItemToItem:
    """Random walks from item to user to item, less likely to end at a popular one.

    It is by Paudel et al. (2016). ``implicit`` finds each item's likeliest ends.

    Args:
        data: Its training pairs.
        neighbours: How many ends each item keeps.
        alpha: The power of each step's probability.
        beta: The power of an end's popularity that divides its score.
    """
    from implicit.nearest_neighbours import all_pairs_knn

    matrix = sp.csr_array(interaction_matrix(data), dtype=np.float64)
    activity = matrix.sum(1).clip(min=1)
    popularity = matrix.sum(0).clip(min=1)
    # implicit multiplies one matrix by its own transpose, so each walk's start gets the factor of
    # an end. That reorders nothing within its row, and is put right afterwards.
    weighted = matrix.multiply(activity[:, None] ** (-alpha / 2)).multiply(popularity**-beta)
    walks = all_pairs_knn(
        sp.csr_matrix(weighted),
        K=min(neighbours + 1, data.num_items),
        num_threads=torch.get_num_threads(),
        show_progress=False,
    )
    walks.eliminate_zeros()  # every item has room for all its ends, however few it has
    walks.data *= popularity[walks.row] ** (beta - alpha) * (walks.row != walks.col)
    return ItemToItem(ops.SparseRows.from_scipy(walks))


def fit_slim(data: Dataset, ridge: float, lasso: float) -> ItemToItem:
    """SLIM with feature selection (Ning and Karypis, 2011): an elastic net for each item."""
    regression = of_users(data, 0.0, None).regression
    overlaps = regression.overlaps(_SLIM_CANDIDATES, 0.0)
    penalties = np.full(data.num_items, ridge)
    return ItemToItem(regression.solve(overlaps, _SLIM_CANDIDATES, 0.0, penalties, lasso))


def fit_ease(data: Dataset, penalty: float) -> DenseItemToItem:
    """The closed-form autoencoder of Steck (2019)."""
    size = data.num_items
    require_memory(10 * size**2, f"EASE's matrix of {size:,} × {size:,} items")
    matrix = interaction_matrix(data)
    gram = (matrix.T @ matrix).toarray(order="F")
    gram[np.diag_indices_from(gram)] += penalty
    factor, _ = lapack.spotrf(gram, overwrite_a=True)
    upper, _ = lapack.spotri(factor, overwrite_c=True)
    weights = np.ascontiguousarray(upper + upper.T)
    weights /= -upper.diagonal()
    np.fill_diagonal(weights, 0)
    return DenseItemToItem(torch.from_numpy(weights))


def fit_als(data: Dataset, channels: int, confidence: float, penalty_ratio: float) -> Factors:
    """Matrix factorisation for implicit feedback, from the ``implicit`` library.

    Args:
        data: Its training pairs.
        channels: The number of factors.
        confidence: The weight of an observed pair.
        penalty_ratio: The penalty, as a multiple of the confidence, which its best value follows.
    """
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # implicit runs its own threads over rows
        model = AlternatingLeastSquares(
            factors=channels,
            regularization=penalty_ratio * confidence,
            alpha=confidence,
            num_threads=torch.get_num_threads(),
            random_state=int(torch.randint(2**31, ())),
        )
        model.fit(interaction_matrix(data), show_progress=False)
    users = torch.from_numpy(model.user_factors)
    return Factors.from_embeddings(data, users, torch.from_numpy(model.item_factors))
