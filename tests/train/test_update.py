"""An update learns what is new, counts it once, and is whole or not made."""

import os
import shutil
from pathlib import Path
from unittest.mock import create_autospec

import pandas as pd
import pytest
import torch

from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender, TrainedModel
from hakg_pyg.train import growth, train, update
from hakg_pyg.train.learner import Learner

SETTINGS = {"progress": False, "device": "cpu"}


@pytest.fixture(scope="module", params=["default", "default+net-only"])
def model(timed_shop, request):
    return train(timed_shop, None, request.param, channels=16, epochs=4, **SETTINGS)


@pytest.fixture
def run(model, tmp_path):
    model.save_as(tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def news(tmp_path):
    """Thirty new shoppers buy i5 and then a new item, which stands on a new shelf."""
    folder = tmp_path / "news"
    folder.mkdir()
    rows = [
        f"new {user},{item},5,{20_000 + 2 * user + step}"
        for user in range(30)
        for step, item in enumerate(["i5", "gadget"])
    ]
    (folder / "interactions.csv").write_text("\n".join(["user,item,rating,time", *rows]))
    (folder / "items.csv").write_text("item,shelf\ngadget,top\ni7,top\n")
    return folder


def test_new_rows_items_and_facts_are_learned(run, news):
    result = update(run, news, **SETTINGS)
    assert (result.news["users"], result.news["items"], result.news["pairs"]) == (30, 1, 60)
    recommender = Recommender.load(run)
    assert recommender.history("new 3") == ["i5", "gadget"]
    # The old shoppers who have i5 vouch for the dozen items around it.
    assert "gadget" in recommender.recommend_from(["i5"], 12)["item"].tolist()
    assert set(recommender.recommend_from([], where={"shelf": "top"})["item"]) == {"gadget", "i7"}
    assert "i7" not in recommender.recommend_from([], where={"shelf": "s0"})["item"].tolist()


@pytest.mark.parametrize(
    ("recipe", "takes_steps"),
    [
        ("default", False),
        ("default+net-only+as-set", False),
        ("default+net-only", True),
        ("default+net-only+as-set+no-layers", True),
    ],
)
def test_a_few_rows_are_learned_with_steps_only_if_nothing_else_reads_them(
    timed_shop, tmp_path, monkeypatch, recipe, takes_steps
):
    run = tmp_path / "run"
    model = train(timed_shop, run, recipe, channels=16, epochs=4, **SETTINGS)
    rows = [
        f"new {user},{item},5,{20_000 + step}"
        for user in range(20)
        for step, item in enumerate(["i5", "i70"])
    ]
    (tmp_path / "rows.csv").write_text("\n".join(["user,item,rating,time", *rows]))
    step = create_autospec(Learner.step, side_effect=Learner.step)
    monkeypatch.setattr(Learner, "step", step)
    updated = update(run, tmp_path / "rows.csv", **SETTINGS).model
    assert step.called == takes_steps
    assert TrainedModel.load(run).choices == model.choices

    before, after = (
        Recommender(own).recommend_from(["i5"], 81)["item"].tolist().index("i70")
        for own in (model, updated)
    )
    assert after < before


@pytest.mark.parametrize("change", ["erasure", "dislike"])
def test_what_was_taken_back_is_unlearned_by_a_whole_refit(run, model, monkeypatch, change):
    recommender = Recommender.open(run)
    user = model.data.user_ids[0]
    row = {"user": "ann", "item": "i5", "rating": 5, "time": 20_000}
    if change == "erasure":
        recommender.remove_users(user)
    else:
        row |= {"user": user, "item": recommender.history(user)[0], "rating": 1}
    recommender.add_interactions(pd.DataFrame([row]))
    with monkeypatch.context() as patch:
        patch.setattr(growth, "_renewed", None)
        updated = update(run, **SETTINGS).model
    assert updated.choices == model.choices  # so it was a small update
    assert not torch.equal(updated.weights["net.entity"], model.weights["net.entity"])
    assert not updated.changes.has_new_erasure


def test_rows_given_twice_count_once(run, news):
    update(run, news, **SETTINGS)
    once = (run / "model.pt").read_bytes()
    assert update(run, news, **SETTINGS).news is None
    assert (run / "model.pt").read_bytes() == once


def test_what_was_added_in_service_is_learned_and_kept(run, model):
    recommender = Recommender.load(run)
    with pytest.warns(UserWarning, match="next update"):
        recommender.add_item("gadget", [("shelf", "s1"), ("shelf", "top")], "The gadget")
    recommender.add_interactions(pd.DataFrame({"user": "ann", "item": ["gadget", "unheard of"]}))
    recommender.remove_items("i3")
    recommender.save(run, overwrite=True)
    recommender.add_interactions(pd.DataFrame({"user": ["bo"], "item": ["gadget"]}))

    update(run, **SETTINGS)
    assert recommender.refresh()
    assert recommender.model.added == ()
    assert recommender.history("ann") == ["gadget", "unheard of"]
    assert recommender.history("bo") == ["gadget"]  # which was not saved
    assert recommender.recommend_from([], where={"shelf": "top"})["name"].tolist() == ["The gadget"]
    assert "i3" not in recommender.recommend_from([], 100)["item"].tolist()
    with pytest.raises(HAKGError, match="would lose them"):
        model.save_as(run, overwrite=True)


def test_a_failed_update_changes_nothing(run, news, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = (run / "model.pt").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", interrupt)  # as late as can be
        update(run, news, **SETTINGS)
    (news / "interactions.csv").write_text("user,item,rating,time\nann,i1,good,5\n")
    with pytest.raises(HAKGError, match="not a number"):
        update(run, news, **SETTINGS)
    assert (run / "model.pt").read_bytes() == before


def test_test_pairs_that_were_learned_measure_nothing(run, news):
    update(run, news, **SETTINGS)
    with pytest.raises(HAKGError, match="test file of your own"):
        TrainedModel.load(run).evaluate()


@pytest.mark.parametrize("recipe", ["released", "default+single", "lightgcn", "itemknn"])
def test_other_recipes(timed_shop, news, tmp_path, recipe):
    settings = {} if recipe == "itemknn" else {"channels": 8, "epochs": 4}
    train(timed_shop, tmp_path / "run", recipe, **settings, **SETTINGS)
    recommender = Recommender(update(tmp_path / "run", news, **SETTINGS).model)
    assert recommender.history("new 3") == ["i5", "gadget"]
    # What the update taught: the new item is nearer to its companion than to the other town's.
    near, far = (recommender.recommend_from([item], 81)["item"].tolist() for item in ("i5", "i70"))
    assert near.index("gadget") < far.index("gadget")


def test_a_format_1_model(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures/format1-default", tmp_path / "run")
    (tmp_path / "rows.csv").write_text("user,item\nann,i3\nann,new\n")
    update(run, tmp_path / "rows.csv", **SETTINGS)
    assert Recommender.load(run).history("ann") == ["i3", "new"]
