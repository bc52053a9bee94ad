"""Large data is worked on in parts, and judged on a sample of its users."""

import pytest
import torch

from hakg_pyg.scorers import neighbours
from hakg_pyg.scorers.methods import MIXED
from hakg_pyg.train import load_recipe, mixing, train
from hakg_pyg.train.loop import Loop
from hakg_pyg.train.models.steps import Steps
from tests.train.large_shop import large_shop, shrink_limits


@pytest.fixture
def large(monkeypatch):
    shrink_limits(monkeypatch.setattr)
    return large_shop()


def test_a_sample_holds_whole_users_and_a_split_samples_them_too(large):
    users = torch.from_numpy(large.sample.events.users).unique()
    assert 0.25 < len(users) / large.num_users < 0.45
    assert torch.equal(large.sample.train, large.train[:, torch.isin(large.train[0], users)])
    training = large.as_training("train")
    assert torch.isin(large.sample.train[0], training.sample.train[0]).all()
    assert large.sample.sample is large.sample


@pytest.mark.parametrize("name", ["popularity", "peers", "trend", "baskets", "visitors"])
def test_parts_add_up_to_the_whole(name, monkeypatch):
    settings = {"count": 50, "penalty": 100} if name == "baskets" else {}
    data = large_shop()
    whole = MIXED[name].fit(data.as_training("train"), **settings)
    shrink_limits(monkeypatch.setattr)
    assert data.as_training("train").num_parts > 2
    in_parts = MIXED[name].fit(data.as_training("train"), **settings)
    torch.testing.assert_close(*(own.score(data.liked("train")) for own in (in_parts, whole)))


@pytest.mark.parametrize("fact_weight", [0, 10, 100])
def test_trials_from_one_count_are_near_the_fits(fact_weight):
    data = large_shop().as_training("train")
    trial = neighbours.neighbour_trials(data, 20)(30, fact_weight)
    fit = neighbours.fit_neighbours(data, 20, 30, fact_weight)
    near, exact = (own.score(data.liked("train")) for own in (trial, fit))
    assert (near - exact).norm() < 0.02 * exact.norm()


def test_only_a_network_that_is_mixed_and_needs_no_user_rows_learns_from_the_sample(large):
    assert load_recipe().for_networks(large) is large.sample
    others = ["default+net-only", "paper", "lightgcn"]
    changes = [{"sample": False}, {"scorers": "network,blend,mf"}, {"loss": "contrastive"}]
    for recipe in [*map(load_recipe, others), *(load_recipe(**own) for own in changes)]:
        assert recipe.for_networks(large) is large


def test_a_run_learns_and_tests_everyone(large, monkeypatch):
    learned = set()

    def note(epoch):
        learned.add(len(epoch.model.data.events))

    model = train(large, epochs=2, channels=16, progress=False, callback=note)
    assert max(learned) < len(large.events) / 2
    assert model.choices.pairs == large.liked("train", "valid", "test").items.numel()
    users = large.test[0].unique()
    assert torch.equal(model.evaluate().users, users)
    assert torch.equal(model.evaluate(users=users.flip(0)).top, model.evaluate().top.flip(0))

    monkeypatch.undo()
    assert large.num_parts == 1
    figures = model.report(model.evaluate())
    assert figures == {name: model.metrics[name] for name in figures}


@pytest.mark.parametrize("helps", [False, True])
def test_a_network_goes_on_only_if_its_first_epochs_earn_a_weight(large, monkeypatch, helps):
    def weigh(safe, candidates):
        return safe.only(name for name in safe.terms if helps or name != "network")

    monkeypatch.setattr(mixing, "fit_weights", weigh)
    monkeypatch.setattr("hakg_pyg.train.loop._EXAMPLES_FOR_AN_ITEM", 1)
    monkeypatch.setattr(Loop, "is_far_behind", lambda *_: False)
    settings = {
        "scorers": "network,blend",
        "epochs": 4,
        "channels": 16,
        "long_run": 1,
        "patience": 8,
    }
    model = train(large, progress=False, test=False, **settings)
    assert [row["epoch"] for row in model.metrics["history"]] == [1, 2, 3, 4][: 4 if helps else 2]
    assert ("network" in model.mixture.scorers) == helps


def test_a_pause_changes_nothing_unless_the_network_is_far_behind(monkeypatch):
    data = large_shop()

    def losses(**settings):
        settings |= {"epochs": 4, "patience": 8, "channels": 16, "scorers": "network,blend"}
        model = train(data, progress=False, test=False, refit=False, **settings)
        return [row["loss"] for row in model.metrics["history"]]

    unbroken = losses(long_run="auto")
    assert losses(long_run=1) == unbroken
    monkeypatch.setattr("hakg_pyg.train.loop._FAR_BEHIND", 5)
    assert losses(long_run=1) == unbroken[:2]
    monkeypatch.setattr("hakg_pyg.train.loop._EXAMPLES_FOR_AN_ITEM", 10_000)
    assert losses(long_run=1) == unbroken


def test_a_network_that_reads_order_meets_users_beyond_the_sample(large, monkeypatch):
    met = []
    batch = Steps._batch

    def note(steps, users, *arguments):
        met.append(users)
        return batch(steps, users, *arguments)

    monkeypatch.setattr(Steps, "_batch", note)
    train(large, epochs=6, patience=8, channels=16, refit=False, progress=False, test=False)
    assert len(torch.cat(met).unique()) > 0.85 * large.num_users
