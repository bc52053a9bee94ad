"""What every scorer promises, and each one's own numbers."""

import dataclasses

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import torch

from hakg_pyg.data import Events
from hakg_pyg.ops.regression import Regression, Sets
from hakg_pyg.scorers import Histories, ItemFacts, NewItems, Scorer, classic, neighbours, popularity
from hakg_pyg.scorers.fact_weights import fact_weights, fit_shared_facts
from hakg_pyg.scorers.methods import METHODS
from hakg_pyg.train import train

NETWORKS = [
    "default",
    "default+as-set",
    "released",
    "paper+single",
    "default+single+layers-2",
    "default+no-layers",
    "multvae",
]


@pytest.fixture(scope="module")
def data(timed_shop):
    return timed_shop.as_training("train")


def network_of(data, recipe):
    options = {"progress": False, "device": "cpu", "epochs": 2, "scorers": ["network"]}
    return train(data, None, recipe, **options).mixture.terms["network"].scorer


@pytest.fixture(scope="module", params=[*METHODS, *NETWORKS])
def scorer(request, data):
    if request.param in NETWORKS:
        return network_of(data, request.param)
    method = METHODS[request.param]
    settings = {name: values[len(values) // 2] for name, values in method.grid.items()}
    if method.neighbours:
        settings["count"] = 20
    if request.param in ("repeats", "baskets"):  # everything is taken again, all at once
        again = dataclasses.replace(data.events, times=data.events.times * 0 + 20_000)
        events = Events.chain([data.events, again]).sorted()
        data = dataclasses.replace(data, events=dataclasses.replace(events, baskets=events.times))
    if method.base:
        settings["base"] = neighbours.fit_neighbours(data, 20, 10, 3)
    return method.fit(data, **settings)


def one_history(data, leave_out=None):
    history = data.liked("train").select(torch.tensor([5]))
    kept = torch.arange(len(history.items)) != (-1 if leave_out is None else leave_out)
    entries = {name: getattr(history, name)[kept] for name in ("items", "times", "strengths")}
    return dataclasses.replace(history, offsets=torch.tensor([0, kept.sum()]), **entries)


def test_explanations_add_up_and_predict_each_removal(scorer, data):
    history = one_history(data)
    item = int(history.items.max()) + 1
    explanation = scorer.explain(history, item, ItemFacts.from_dataset(data).of(item))
    assert explanation.total == pytest.approx(float(scorer.score(history)[0, item]), abs=1e-4)

    places = range(len(history.items))
    without = torch.stack([scorer.score(one_history(data, place))[0, item] for place in places])
    torch.testing.assert_close(explanation.without_each, without, atol=1e-4, rtol=1e-4)

    from_items = float(scorer.shares(history, torch.tensor([3, item]))[:, 1].sum())
    assert from_items == pytest.approx(explanation.total - sum(explanation.rest.values()), abs=1e-4)


def test_new_items_move_nothing_and_the_state_is_whole(scorer, data):
    histories = data.liked("train")
    facts = ItemFacts.from_dataset(data)
    like_item_7 = ItemFacts.from_lists(
        [list(zip(*map(torch.Tensor.tolist, facts.of(7)), strict=True))]
    )
    grown = Scorer.from_state(scorer.with_items(NewItems.among(facts, like_item_7)).state())
    scores = grown.score(histories)
    assert scores.size(1) == data.num_items + 1 and scores.isfinite().all()
    torch.testing.assert_close(scores[:, :-1], scorer.score(histories), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("is_grown", [False, True])
def test_chosen_items_have_the_same_scores_and_the_best_are_nominated(scorer, data, is_grown):
    if is_grown:
        facts = ItemFacts.from_dataset(data)
        scorer = scorer.with_items(NewItems.among(facts, facts.select(torch.tensor([7, 50]))))
    histories = data.liked("train").select(torch.arange(30))
    scores = scorer.score(histories)
    items = torch.randint(scores.size(1), (30, 60))
    found = scorer.score_at(histories, items)
    torch.testing.assert_close(found, scores.gather(1, items), atol=1e-5, rtol=1e-5)

    nominees = scorer.nominate(histories, torch.full((30,), 25))
    is_named = nominees._replace(values=torch.ones(len(nominees.values))).to_scipy().toarray() > 0
    best = scores.where(torch.from_numpy(is_named), 0).amax(1).clamp_min(0)
    torch.testing.assert_close(best, scores.amax(1).clamp_min(0), atol=1e-5, rtol=1e-5)


def test_empty_histories_and_none(scorer, data):
    assert scorer.score(Histories.of_new_user(torch.tensor([], dtype=torch.int64))).isfinite().all()
    nobody = one_history(data).select(torch.tensor([], dtype=torch.int64))
    assert scorer.score(nobody).shape == (0, data.num_items)


def test_ages_count_later_entries():
    pairs = torch.tensor([[0, 0, 0, 0, 1], [0, 1, 2, 3, 0]])
    histories = Histories.of(pairs, 2, torch.tensor([5, 9, 5, 1, 2]))
    assert histories.ages.tolist() == [1, 0, 1, 3, 0]


def test_closed_forms(data):
    x = torch.tensor(classic.interaction_matrix(data).toarray())
    histories = data.liked("train")
    gram = x.t() @ x
    eye = torch.eye(data.num_items)

    def check(scorer, matrix):
        torch.testing.assert_close(scorer.score(histories), x @ matrix, atol=1e-4, rtol=1e-4)

    inverse = (gram + 5 * eye).inverse()
    check(classic.fit_ease(data, 5), eye - inverse / inverse.diag())
    norm = gram.diag().sqrt()
    check(classic.fit_item_knn(data, 80, 2), gram / (norm[:, None] * norm + 2) * (1 - eye))
    users = x.sum(1, keepdim=True).clamp_min(1)
    items = x.sum(0).clamp_min(1)
    walks = (x / items).t() ** 0.7 @ (x / users) ** 0.7
    check(classic.fit_rp3beta(data, 80, 0.7, 0.3), walks / items**0.3 * (1 - eye))


def test_regression_is_near_the_exact_solution():
    matrix = (torch.rand(300, 12) < 0.2).double().numpy()
    rows = sp.csr_array(matrix[:200])
    sets = Sets(rows.indptr.astype(np.int64), rows.indices, np.ones(200, np.float32))
    regression = Regression(sets, sp.csr_array(matrix[200:] / 2))
    weights = regression.solve(regression.overlaps(11, 4.0), 11, 4.0, np.full(12, 40.0))
    found = weights.to_scipy().toarray()
    for target in range(12):
        others = np.arange(12) != target
        design = np.vstack([matrix[:, others], 40**0.5 * np.eye(11)])
        exact, _ = scipy.optimize.nnls(design, np.r_[matrix[:, target], np.zeros(11)])
        np.testing.assert_allclose(found[others, target], exact, atol=0.01)
    assert not found.diagonal().any()


def test_neighbours_do_not_depend_on_the_threads(data):
    before = torch.get_num_threads()
    found = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(neighbours.fit_neighbours(data, 10, 10, 3).matrix[:3])
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_no_row_of_the_regression_is_long(data):
    size = 50_000
    items = torch.arange(size)
    huge = dataclasses.replace(
        data,
        num_items=size,
        entity_ids=[""] * (size + 1),
        events=Events.of_pairs(torch.stack([torch.zeros_like(items), items])),
        triples=torch.stack([items, torch.zeros_like(items), torch.full_like(items, size)]),
    )
    lengths = neighbours.dealt(np.array([3, 0, size]), np.arange(3 + size), size)
    assert lengths.sum() == 3 + size and lengths.min() == 3 and lengths.max() == 1000
    assert neighbours.fact_rows(huge).nnz == 0


def test_shared_facts_by_hand(data):
    scorer = fit_shared_facts(data)  # each item has one fact, its shelf of ten
    scores = scorer.score(Histories.of_new_user(torch.tensor([0, 1, 15])))[0]
    assert scores.tolist() == pytest.approx([2] * 10 + [1] * 10 + [0] * 60)


def test_a_relation_that_says_who_buys_outweighs_one_that_does_not(data):
    items = torch.arange(80)
    shelves = torch.stack([items, torch.zeros_like(items), 80 + items // 10])
    lots = torch.stack([items, torch.ones_like(items), 88 + items % 8])
    two_relations = dataclasses.replace(
        data,
        entity_ids=[""] * 96,
        relation_ids=["shelf", "lot"],
        triples=torch.cat([shelves, lots], 1),
    )
    facts = ItemFacts.from_dataset(two_relations)
    by_shelf, by_lot = fact_weights(two_relations, facts).view(2, 8)
    assert by_shelf.min() > 1.5 * by_lot.max()


def test_a_trend_prefers_late_interactions(data):
    pairs = torch.tensor([[0, 0, 1, 2], [0, 1, 0, 0]])
    events = Events(*pairs.numpy(), times=torch.tensor([1, 9, 2, 3]).numpy())
    few = dataclasses.replace(data, events=events)
    assert popularity.fit_popularity(few).values.argmax() == 0
    assert popularity.fit_trend(few, 0.1).values.argmax() == 1


def test_peers_follow_the_town(data):
    scores = popularity.fit_peers(data).score(data.liked("train"))
    assert scores[0].argmax() < 40 <= scores[1].argmax()
