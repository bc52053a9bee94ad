"""Lists from candidates, against those that score every item."""

import pickle
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from hakg_pyg import ops
from hakg_pyg.data import from_frames
from hakg_pyg.evaluation import inner_product, rank, rank_nearly
from hakg_pyg.recommender import Recommender
from hakg_pyg.scorers import PARTS, Judge, Term
from hakg_pyg.scorers.weighing import find_candidates
from hakg_pyg.train import train

ITEMS = 5000
USERS = [f"u{user}" for user in range(40)]


@contextmanager
def as_large():
    with (
        patch("hakg_pyg.evaluation.nearest.LARGE_CATALOGUE", 1000),
        patch("hakg_pyg.recommender.picking._ITEMS_FOR_A_CANDIDATE", 2),
    ):
        yield


@pytest.fixture(scope="module")
def model():
    """Each shopper fills baskets from two of fifty shelves. Many items have never been bought."""
    rng = np.random.default_rng(0)
    users = np.arange(1200).repeat(18)
    shelves = rng.integers(50, size=(1200, 2))[users, rng.integers(2, size=len(users))]
    bought = 100 * shelves + (100 * rng.random(len(users)) ** 3).astype(int)
    times = rng.integers(10**6, size=len(users) // 3).repeat(3)
    rows = {"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in bought], "time": times}
    items = {
        "item": [f"i{n}" for n in range(ITEMS)],
        "shelf": [f"s{n // 100}" for n in range(ITEMS)],
        "brand": [f"b{n}" for n in rng.integers(400, size=ITEMS)],
        "colour": [f"c{n}" for n in rng.integers(4, size=ITEMS)],
    }
    data = from_frames(pd.DataFrame(rows), items=pd.DataFrame(items))
    with as_large():
        return train(data, progress=False, device="cpu", channels=16, epochs=2, order=False)


@pytest.fixture
def shop(model):
    return Recommender(model)


def new_items(model):
    return {model.data.item_ids[item] for item in model.mixture.evidence.items.tolist()}


def assert_alike(lists, least=0.98):
    exact = lists()
    with as_large():
        found = lists()
    keys = [key for key in ("user", "item") if key in exact]
    both = exact.merge(found, on=keys)
    assert len(found) == len(exact) > 0 and len(both) >= least * len(exact)
    np.testing.assert_allclose(both.score_x, both.score_y, atol=0.02)
    return found


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 300},
        {"hide_seen": False},
        {"again": True},
        {"reasons": True},
        {"discovery": 1.0},
        {"where": {"colour": "c1"}},
        {"where": {"shelf": ["s3", "s4"], "colour": "c0"}},
        {"allow": [f"i{n}" for n in range(0, ITEMS, 97)]},
        {"deny": [f"i{n}" for n in range(ITEMS) if n % 100 < 80]},
        {"max_per": {"shelf": 1}},
        {"max_per": {"colour": 2}},
    ],
    ids=lambda options: ",".join(options),
)
def test_lists_are_full_and_hold_the_best(shop, options):
    found = assert_alike(lambda: shop.recommend(USERS, **options))
    np.testing.assert_allclose(found[list(PARTS)].sum(axis=1), found.score, atol=1e-3)
    assert found.user.drop_duplicates().tolist() == sorted(set(found.user), key=USERS.index)


def test_other_kinds_of_list(shop):
    assert_alike(lambda: shop.recommend_from([]))
    assert_alike(lambda: shop.recommend_from(["i100", "i4099"]), 0.95)
    assert_alike(lambda: shop.bought_with(["i100", "i101"]), 0.95)
    assert_alike(lambda: shop.similar_items("i205"), 0.95)
    assert_alike(lambda: shop.similar_items("i205", where={"shelf": "s2"}))


def test_a_list_scores_few_items_and_does_not_depend_on_its_block(shop):
    values = Term.values

    def only_some(term, histories, items):
        assert items is not None
        return values(term, histories, items)

    with as_large(), patch.object(Term, "values", only_some):
        history = shop._snapshot.histories(["u3"])
        assert shop.model.mixture.candidates(history).numel() < ITEMS / 4
        together = shop.recommend(USERS, reasons=True).query("user == 'u3'").reset_index(drop=True)
        pd.testing.assert_frame_equal(shop.recommend("u3", reasons=True), together, atol=1e-4)


def test_new_items_are_found_and_explained(shop):
    new = new_items(shop.model)
    assert len(new) > 500
    user, item, score = (
        assert_alike(lambda: shop.recommend(USERS, 60))
        .loc[lambda found: found.item.isin(new), ["user", "item", "score"]]
        .iloc[0]
    )
    with as_large():
        assert shop.explain(user, item).contribution.sum() == pytest.approx(score, abs=1e-3)
        audience = shop.audience(item, 1200).set_index("user").score
    assert audience[user] == pytest.approx(score, abs=1e-3)


def test_the_best_new_items_are_found(model):
    eager = model.mixture.newcomers._replace(discount=-3.0)
    shop = Recommender(replace(model, mixture=replace(model.mixture, newcomers=eager)))
    listed = assert_alike(lambda: shop.recommend(USERS), 0.95).item
    assert listed.isin(new_items(model)).mean() > 0.5


def test_changes_reach_the_lists(shop):
    with as_large():
        first = shop.recommend("u0").item[0]
        number = int(first[1:])
        shop.add_item("added", [("shelf", f"s{number // 100}"), ("brand", "b1")])
        shop.add_item("i4999", [("shelf", f"s{number // 100}")], replace=True)
        shop.remove_items(first)
        assert "added" in shop.recommend("u0", 200).item.tolist()
    assert first not in assert_alike(lambda: shop.recommend(USERS)).item.tolist()
    shop.remove_users("u100")
    assert_alike(lambda: pickle.loads(pickle.dumps(shop)).recommend(USERS))


def test_evaluation_says_when_it_is_approximate(model):
    exact = model.evaluate()
    with as_large():
        found = model.evaluate()
        assert not model.evaluate(again=True).is_approximate
    assert found.is_approximate and not exact.is_approximate
    assert model.metrics["approximate"] and "approximate" not in model.report(exact)
    assert (exact.top[:, :, None] == found.top[:, None]).any(2).float().mean() > 0.98


def test_weighing_has_exact_values(model):
    judge = Judge.of(model.data, "test")
    mixture = model.mixture.only(["blend"] if "blend" in model.mixture.terms else ["niche"])
    with as_large():
        found = find_candidates(mixture, judge, judge.users(100))
    [(name, term)] = mixture.terms.items()
    exact = term.scorer.score(judge.histories.select(found.users)).gather(1, found.items.relu())
    assert len(exact) > 10
    torch.testing.assert_close(found.values[name], exact * found.is_real)


@pytest.mark.parametrize("has_faiss", [False, True])
def test_vectors_are_ranked_by_candidates(has_faiss):
    if has_faiss:
        pytest.importorskip("faiss")
    users, items = torch.randn(30, 8), torch.randn(ITEMS, 8)
    rows = torch.arange(30)
    seen = ops.History(torch.stack([rows, (users @ items.T).argmax(1)]), 30, ITEMS)
    exact = rank(inner_product(users, items), rows, seen, 20)
    with as_large(), patch("hakg_pyg.evaluation.nearest._HAS_FAISS", has_faiss):
        found = rank_nearly(inner_product(users, items), rows, seen, 20)
    assert (found == exact).float().mean() > 0.98
