"""For each row of `features.py`, the nearest thing in another library, or the least it could cost.

Each function does what is not to be timed, and returns the rest as a function of the call's number.
"""

import os
import sqlite3
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix
from threadpoolctl import ThreadpoolController
from workspace import BASKET, LATEST_SHARE, Workspace

from hakg_pyg.data import load
from hakg_pyg.scorers.classic import interaction_matrix

Action = Callable[[int], object]
FACTORS = 256
LENGTH = 20
PICTURES = 3
_loaded = cache(load)
# ALS solves on threads of its own, and is slow if BLAS starts more inside them.
_one_blas_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")


def als_of(matrix: csr_matrix) -> AlternatingLeastSquares:
    """Its times do not depend on what its factors hold, so they are random."""
    with _one_blas_thread():  # or it warns, though only training minds
        als = AlternatingLeastSquares(FACTORS, num_threads=torch.get_num_threads())
    rng = np.random.default_rng(0)
    als.user_factors = rng.standard_normal((matrix.shape[0], FACTORS), np.float32) / FACTORS
    als.item_factors = rng.standard_normal((matrix.shape[1], FACTORS), np.float32) / FACTORS
    return als


def _pairs_and_als(space: Workspace) -> tuple[csr_matrix, AlternatingLeastSquares]:
    matrix = interaction_matrix(_loaded(space.tables))
    return matrix, als_of(matrix)


def _tables(space: Workspace) -> list[pd.DataFrame]:
    return [pd.read_csv(path, dtype=str) for path in space.tables.iterdir()]


def read_csv(space: Workspace) -> Action:
    return lambda _: [table[name].factorize() for table in _tables(space) for name in table]


def describe(space: Workspace) -> Action:
    return lambda _: [table.describe() for table in _tables(space)]


def fit(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)

    def action(_: int) -> None:
        with _one_blas_thread():
            als.fit(matrix, show_progress=False)

    return action


def partial_fit(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    touched = np.random.default_rng(0).choice(matrix.nnz, round(LATEST_SHARE * matrix.nnz))
    users, items = (np.unique(ends[touched]) for ends in matrix.nonzero())

    def action(_: int) -> None:
        with _one_blas_thread():
            als.partial_fit_users(users, matrix[users])
            als.partial_fit_items(items, matrix.T.tocsr()[items])

    return action


def ranking_metrics(space: Workspace) -> Action:
    data = _loaded(space.tables)
    matrix = interaction_matrix(data)
    als = als_of(matrix)
    test = csr_matrix((np.ones(data.test.size(1)), tuple(data.test.numpy())), matrix.shape)
    return lambda _: ranking_metrics_at_k(als, matrix, test, LENGTH, show_progress=False)


def torch_load(space: Workspace) -> Action:
    return lambda _: torch.load(space.run / "model.pt", weights_only=True)


def recommend(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    return lambda user: als.recommend(user, matrix[user], LENGTH)


def keep_seen(space: Workspace) -> Action:
    _, als = _pairs_and_als(space)
    return lambda user: als.recommend(user, None, LENGTH, filter_already_liked_items=False)


def again(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    return lambda user: als.recommend(user, None, LENGTH, False, items=matrix[user].indices)


def new_user(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    ones = np.ones(BASKET, np.float32)

    def action(number: int) -> object:
        row = csr_matrix((ones, number + np.arange(BASKET), [0, BASKET]), (1, matrix.shape[1]))
        with _one_blas_thread():
            return als.recommend(0, row, LENGTH, recalculate_user=True)

    return action


def most_popular(space: Workspace) -> Action:
    likes = pd.Series(_loaded(space.tables).served_popularity)
    return lambda _: likes.nlargest(LENGTH)


def audience(space: Workspace) -> Action:
    by_item = interaction_matrix(_loaded(space.tables)).T.tocsr()
    als = als_of(by_item)
    return lambda item: als.recommend(item, by_item[item], LENGTH)


def recommend_all(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    return lambda _: als.recommend(np.arange(matrix.shape[0]), matrix, LENGTH)


def similar_items(space: Workspace) -> Action:
    _, als = _pairs_and_als(space)
    return lambda item: als.similar_items(item, LENGTH)


def explain(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    return lambda number: als.explain(number, matrix, number)


def partial_fit_item(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)
    by_item = matrix.T.tocsr()

    def action(number: int) -> None:
        with _one_blas_thread():
            als.partial_fit_items([matrix.shape[1] + number], by_item[number])

    return action


def partial_fit_user(space: Workspace) -> Action:
    matrix, als = _pairs_and_als(space)

    def action(user: int) -> None:
        with _one_blas_thread():
            als.partial_fit_users([user], matrix[user])

    return action


def commit(space: Workspace) -> Action:
    database = sqlite3.connect(space.folder / "floor.sqlite", isolation_level=None)
    database.execute("CREATE TABLE entries (entry)")
    return lambda number: database.execute("INSERT INTO entries VALUES (?)", [number])


def torch_save(space: Workspace) -> Action:
    stored = torch_load(space)(0)

    def action(_: int) -> None:
        with open(space.folder / "floor.pt", "wb") as file:
            torch.save(stored, file)
            file.flush()
            os.fsync(file.fileno())

    return action


def savez(space: Workspace) -> Action:
    _, als = _pairs_and_als(space)
    return lambda _: als.save(space.folder / "factors.npz")


def empty_figures(space: Workspace) -> Action:
    def action(_: int) -> None:
        for number in range(PICTURES):
            figure = Figure()
            figure.subplots()
            figure.savefig(space.folder / f"{number}.png")

    return action
