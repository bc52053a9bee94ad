"""Exported vectors come near a mixture's scores, without scoring every user."""

import numpy as np
import pandas as pd
import pytest
import torch

from hakg_pyg.data import from_frames
from hakg_pyg.recommender import Recommender, projection
from hakg_pyg.scorers import Mixture
from hakg_pyg.train import train

USERS = 1500
SHELVES = 20
SHELF = 20


@pytest.fixture(scope="module")
def model():
    """Each user likes some items of one shelf, and a few others."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(USERS):
        own = user % SHELVES * SHELF + random.choice(SHELF, random.integers(3, 12), replace=False)
        rows += [(user, item) for item in [*own, random.integers(SHELVES * SHELF)]]
    items = pd.DataFrame({"item": range(SHELVES * SHELF)})
    items["shelf"] = [f"s{item // SHELF}" for item in items["item"]]
    data = from_frames(pd.DataFrame(rows, columns=["user", "item"]), items=items)
    return train(data, None, "default+no-network", progress=False, test=False)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(projection, "_SAMPLED_SCORES", 1000)


def scores_of(recommender):
    """The exported and the served scores, with a row for each user."""
    vectors = recommender.embeddings()
    histories = recommender._snapshot.histories(vectors["user_ids"].tolist())
    exported = torch.from_numpy(vectors["users"] @ vectors["items"].T)
    return exported, recommender.model.mixture.total(histories)


def test_estimated_users_retrieve_their_lists(model, large):
    exported, served = scores_of(Recommender(model))
    is_found = served.topk(10).indices[:, :, None] == exported.topk(20).indices[:, None]
    assert is_found.any(2).float().mean() > 0.98
    assert (exported - served).std() < 0.3 * served.std()


def test_only_a_sample_is_scored(model, large, monkeypatch):
    scored = []
    total = Mixture.total

    def counting(mixture, histories, *items):
        scored.append(len(histories))
        return total(mixture, histories, *items)

    monkeypatch.setattr(Mixture, "total", counting)
    Recommender(model).embeddings()
    assert 0 < sum(scored) < USERS


def test_an_added_item_is_scored_as_it_is_served(model, large):
    recommender = Recommender(model)
    recommender.add_item("new", [("shelf", "s3")])
    recommender.add_interactions(pd.DataFrame({"user": ["ann"], "item": ["new"]}))
    exported, served = scores_of(recommender)
    assert exported.isfinite().all()
    assert (exported - served)[:, -1].square().mean().sqrt() < 0.5 * served[:, -1].std()
