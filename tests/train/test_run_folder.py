"""Nothing is lost: resuming, locking and full disks."""

import dataclasses
import errno
import itertools
import os

import pytest
import torch

from hakg_pyg.errors import HAKGError
from hakg_pyg.files import exclusive
from hakg_pyg.store import archive
from hakg_pyg.train import TrainedModel, folder, train
from hakg_pyg.train.learner import Learner
from hakg_pyg.train.loop import Loop

SETTINGS = {"progress": False, "device": "cpu", "channels": 8, "epochs": 6, "steps_per_epoch": 4}


@pytest.fixture(autouse=True)
def a_checkpoint_after_every_epoch(monkeypatch):
    monkeypatch.setattr(folder, "_QUICK_CHECKPOINT", float("inf"))


def interrupt(data, out, monkeypatch, after, **options):
    step = Learner.step
    calls = itertools.count()

    def failing(*args):
        if next(calls) == after:
            raise KeyboardInterrupt
        return step(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", failing)
        train(data, out, **SETTINGS | options)


# Six epochs of four steps, and then two epochs for each of the refits.
@pytest.mark.parametrize(
    ("recipe", "after"),
    [*(("default", after) for after in (3, 14, 25, 29, 33, 37)), ("released", 30)],
)
def test_resume_gives_the_same_bits(shop, tmp_path, monkeypatch, recipe, after):
    validate = Loop._validate

    def prefer_epoch_five(loop, *args):
        """On data this small the best epoch is noise, and it sets the length of the refits."""
        bonus = len(loop.progress.history) + 1
        return {name: x + bonus * (bonus <= 5) for name, x in validate(loop, *args).items()}

    monkeypatch.setattr(Loop, "_validate", prefer_epoch_five)
    whole = train(shop, None, recipe, **SETTINGS)
    interrupt(shop, tmp_path, monkeypatch, after, recipe=recipe)
    for _ in range(2):  # the second time, the run is already finished
        resumed = train(shop, tmp_path, recipe, resume=True, **SETTINGS)
        torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)
        assert resumed.metrics["test"] == whole.metrics["test"]
    assert not (tmp_path / "checkpoint.pt").exists()


def test_an_overwrite_that_is_interrupted_at_once_resumes(shop, tmp_path, monkeypatch):
    train(shop, tmp_path, **SETTINGS)
    interrupt(shop, tmp_path, monkeypatch, 0, overwrite=True, lr=0.05)
    assert TrainedModel.load(tmp_path).recipe["lr"] != 0.05
    assert train(shop, tmp_path, resume=True, lr=0.05, **SETTINGS).recipe["lr"] == 0.05


def test_refusals(shop, tmp_path, monkeypatch):
    interrupt(shop, tmp_path, monkeypatch, 6, lr=0.01)
    before = (tmp_path / "checkpoint.pt").read_bytes()
    with pytest.raises(HAKGError, match="already holds a run"):
        train(shop, tmp_path, **SETTINGS)
    with pytest.raises(HAKGError, match="lr was 0.01, seed was 0"):
        train(shop, tmp_path, resume=True, lr=0.5, seed=1, **SETTINGS)
    in_orders = dataclasses.replace(shop.events, baskets=shop.events.users.astype("int64") + 1)
    for change in ({"triples": shop.triples[:, 1:]}, {"events": in_orders}):
        with pytest.raises(HAKGError, match="data or its split has changed"):
            train(dataclasses.replace(shop, **change), tmp_path, resume=True, **SETTINGS)
    with exclusive(tmp_path), pytest.raises(HAKGError, match="Another process"):
        train(shop, tmp_path, resume=True, **SETTINGS)
    with pytest.raises(HAKGError, match="--resume"):
        TrainedModel.load(tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before


def test_a_full_disk_leaves_the_checkpoint_whole(shop, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    interrupt(shop, tmp_path, monkeypatch, 6)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(HAKGError, match="No space left"):
        train(shop, tmp_path, resume=True, **SETTINGS)
    progress = archive.load(tmp_path / "checkpoint.pt").content["progress"]
    assert progress["networks"]["network"]["learner"]["epoch"] == 1
    assert not list(tmp_path.glob("*.partial"))
