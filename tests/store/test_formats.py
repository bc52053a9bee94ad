"""Stored models open, whole, and damaged files are refused.

The fixtures were written by the release that introduced their format. Never write them again.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from hakg_pyg.data import load
from hakg_pyg.errors import HAKGError
from hakg_pyg.experiments.plots import plot_run
from hakg_pyg.fingerprint import fingerprint
from hakg_pyg.nn.models import HAKGEncoder
from hakg_pyg.ops.knowledge import KnowledgeLayers
from hakg_pyg.recommender import Recommender, TrainedModel
from hakg_pyg.store import archive
from hakg_pyg.store.old_repr import reprs
from hakg_pyg.train import train, update

FIXTURES = Path(__file__).parents[1] / "fixtures"


def assert_serves_the_stored_lists(recommender, folder):
    """The releases that stored them took a visitor's items in no order, as a basket's are now."""
    lists = [recommender.recommend(["u0", "u7"], 30), recommender.bought_with(["i3", "new"], 30)]
    expected = pd.read_csv(folder / "lists.csv", keep_default_na=False)
    found = pd.concat(lists, ignore_index=True)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
    test = json.loads((folder / "test.json").read_text())
    assert recommender.model.evaluate(5).means() == pytest.approx(test)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format?-*")), ids=lambda path: path.name)
def test_a_released_model_serves_the_same_lists(folder, tmp_path):
    recommender = Recommender.load(folder)
    assert_serves_the_stored_lists(recommender, folder)
    score = recommender.recommend("u0", allow="new").score[0]
    assert recommender.explain("u0", "new").contribution.sum() == pytest.approx(score, abs=1e-4)

    recommender.save(tmp_path)
    assert archive.load(tmp_path / "model.pt").format == archive.FORMAT
    assert_serves_the_stored_lists(Recommender.load(tmp_path), folder)
    assert len(plot_run(tmp_path)) == 4


def test_a_format_1_checkpoint_gives_its_best_model(tmp_path):
    finished = Recommender.load(FIXTURES / "format1")
    top = finished.recommend("u0", 3)
    assert top["item"].tolist() == ["i6", "new", "i12"]
    assert top["score"].tolist() == pytest.approx([1.9676, 1.8975, 1.5067], abs=1e-3)

    shutil.copy(FIXTURES / "format1" / "checkpoint.pt", tmp_path)
    best = archive.load(tmp_path / "checkpoint.pt").content["progress"]["best"]
    with pytest.warns(UserWarning, match="best epoch"):
        train(finished.model.data, tmp_path, resume=True, progress=False)
    network = TrainedModel.load(tmp_path).mixture.terms["network"].scorer
    torch.testing.assert_close(network.weights, best, rtol=0, atol=0)


def assert_has_the_stored_histories(recommender, folder):
    histories = json.loads((folder / "histories.json").read_text())
    assert set(recommender.recommend(k=1).user) == set(histories)
    for user, history in histories.items():
        assert set(recommender.history(user)) - {"unheard of"} == set(history)


@pytest.mark.parametrize("name", ["ratings", "quantities"])
def test_a_format_2_model_keeps_its_changes_and_can_be_updated(name, tmp_path):
    """Each has added, replaced and removed items, an erased user, and rows that changed minds."""
    folder = FIXTURES / f"changed2-{name}"
    run = shutil.copytree(folder, tmp_path / "run")
    Recommender.load(run).save(tmp_path / "copy")
    expected = pd.read_csv(folder / "lists.csv", keep_default_na=False)
    for recommender in map(Recommender.load, (run, tmp_path / "copy")):
        lists = [recommender.recommend(k=8), recommender.bought_with(["i3", "new"], 8)]
        found = pd.concat(lists, ignore_index=True)[expected.columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
        assert_has_the_stored_histories(recommender, folder)

    with pytest.raises(HAKGError, match="items .* and interactions .* and facts"):
        train(load(FIXTURES / "format2"), run, "popularity", overwrite=True)
    updated = Recommender(update(run, progress=False).model)
    assert_has_the_stored_histories(updated, folder)
    assert "unheard of" in updated.history("ann")
    assert "i4" not in updated.recommend("ann", 99)["item"].tolist()
    assert "i5" not in updated.recommend_from([], 99)["item"].tolist()
    assert updated.recommend_from([], where={"size": "huge"}).name.tolist() == ["New thing"]
    assert "Renamed" in updated.recommend_from([], where={"brand": "Peak"}).name.tolist()


def test_a_format_2_model_takes_rows_by_the_new_rules():
    by_quantity = Recommender.load(FIXTURES / "changed2-quantities")
    for quantity, is_liked in [(-1, True), (-9, False)]:  # of ten
        row = {"user": ["learned"], "item": "i1", "quantity": quantity}
        by_quantity.add_interactions(pd.DataFrame(row))
        assert ("i1" in by_quantity.history("learned")) == is_liked

    by_rating = Recommender.load(FIXTURES / "changed2-ratings")
    rows = pd.read_csv(FIXTURES / "format2/interactions.csv").query("user != 'u9'")
    by_rating.add_interactions(rows)  # which it was trained on
    assert_has_the_stored_histories(by_rating, FIXTURES / "changed2-ratings")
    with pytest.raises(HAKGError, match="in seconds"):
        by_rating.add_interactions(rows.assign(time=rows.time // 1000))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("kgin", {"channels": 2}),
        ("lightgcn", {"channels": 2}),
        ("multvae", {"hidden": 3, "latent": 2}),
        ("kgnn-ls", {"channels": 2, "matrix_rate": 1}),
        ("lkgr", {"channels": 2, "matrix_rate": 1, "neighbours": 16, "weight_decay": 1}),
    ],
)
def test_a_rivals_format_2_checkpoint_goes_on_with_its_weights(name, settings, tmp_path):
    shutil.copy(FIXTURES / f"rivals2/{name}.pt", tmp_path / "checkpoint.pt")
    then = archive.load(tmp_path / "checkpoint.pt").content["progress"]
    started_with = []

    def loss(model, batch):
        if not started_with:
            started_with.extend(own.clone() for own in model.state_dict().values())
        return model.loss(batch)

    settings = settings | {"epochs": 2, "steps_per_epoch": 2, "progress": False, "loss_fn": loss}
    model = train(load(FIXTURES / "format2"), tmp_path, name, resume=True, **settings)
    assert model.metrics["history"][0] == then["history"][0]
    for (key, old), new in zip(then["learner"]["live"].items(), started_with, strict=True):
        identity = torch.eye(2) if key.endswith("lin.weight") else 0
        torch.testing.assert_close(new.cpu() + identity, old)


def test_a_format_2_checkpoint_goes_on(tmp_path):
    shutil.copy(FIXTURES / "format2/checkpoint.pt", tmp_path)
    so_far = archive.load(tmp_path / "checkpoint.pt").content["progress"]["history"]
    settings = {"channels": 4, "epochs": 3, "steps_per_epoch": 2, "progress": False}
    with pytest.raises(HAKGError, match="data or its split has changed"):
        train(load(FIXTURES / "format2", test_share=0.3), tmp_path, resume=True, **settings)
    model = train(load(FIXTURES / "format2"), tmp_path, resume=True, **settings)
    assert len(so_far) == 2 and model.metrics["history"][:-1] == so_far


def test_each_earlier_python_escapes_what_came_after_it():
    from_12, from_13, from_14 = "\U0001fa77", "\u2ffc", "\U0001fae9"
    text = f"é{from_12}{from_13}{from_14}"
    assert [spell(text) for spell in reprs()] == [
        f"'{text}'",
        rf"'é{from_12}{from_13}\U0001fae9'",
        rf"'é{from_12}\u2ffc\U0001fae9'",
        r"'é\U0001fa77\u2ffc\U0001fae9'",
    ]


def test_no_checksum_depends_on_what_python_can_print(tmp_path):
    """Python 3.11 escapes U+1FA77, which the fixture's names have, and 3.12 does not."""
    assert fingerprint(["é\U0001fa77"]) == hashlib.sha256(rb"['\xe9\U0001fa77']").hexdigest()

    stored = torch.load(FIXTURES / "changed2-ratings/model.pt", weights_only=True)
    torch.save(stored | {"checksum": "as another Python has it"}, tmp_path / "model.pt")
    assert TrainedModel.load(tmp_path).data.entity_names[0] == "Thing 0 \U0001fa77"
    whole = (tmp_path / "model.pt").read_bytes()
    (tmp_path / "model.pt").write_bytes(whole.replace(b"Thing 0", b"Thong 0"))
    with pytest.raises(HAKGError, match="damaged"):
        TrainedModel.load(tmp_path)


def test_the_float_ids_of_format_1_become_whole(tmp_path):
    stored = torch.load(FIXTURES / "format1-default/model.pt", weights_only=True)
    stored["content"]["data"]["user_ids"][0] = "7.0"
    torch.save(stored, tmp_path / "model.pt")
    recommender = Recommender.load(tmp_path)
    assert recommender.history("7.0") == Recommender.load(FIXTURES / "format1-default").history(
        "u0"
    )
    assert recommender.recommend(7, 1).user.tolist() == ["7"]


def test_opening_encodes_nothing(shop, tmp_path, monkeypatch):
    model = train(shop, None, "default+net-only", progress=False, epochs=2, channels=8)
    recommender = Recommender(model)
    recommender.add_item("new", [("colour", "colour 1")])
    recommender.save(tmp_path)
    monkeypatch.setattr(HAKGEncoder, "encode_items", None)
    monkeypatch.setattr(KnowledgeLayers, "encode_new_items", None)
    pd.testing.assert_frame_equal(Recommender.load(tmp_path).recommend(), recommender.recommend())


class Payload:
    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_damaged_newer_and_hostile_files(shop, tmp_path):
    model = train(shop, tmp_path, "default+net-only", progress=False, epochs=1, channels=8)
    path = tmp_path / "model.pt"
    whole = path.read_bytes()
    rows = model.mixture.terms["network"].scorer.fused[0][20:40].numpy().tobytes()
    for content in (b"", whole[:-500], whole.replace(rows, b"\1" + rows[:-1])):
        path.write_bytes(content)
        with pytest.raises(HAKGError, match="damaged"):
            TrainedModel.load(tmp_path)

    torch.save({"format": archive.FORMAT + 1}, path)
    with pytest.raises(HAKGError, match="Upgrade"):
        TrainedModel.load(tmp_path)

    payload = Payload()
    payload.path = str(tmp_path / "ran")
    torch.save({"format": archive.FORMAT, "content": payload}, path)
    with pytest.raises(HAKGError, match="damaged"):
        TrainedModel.load(tmp_path)
    assert not (tmp_path / "ran").exists()
