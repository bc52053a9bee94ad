"""The mixture that only an evaluation reads has a file of its own, in step with ``model.pt``."""

import errno
import io
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from hakg_pyg.data import Events, from_frames
from hakg_pyg.errors import HAKGError
from hakg_pyg.files import atomic
from hakg_pyg.recommender import Recommender, TrainedModel
from hakg_pyg.store import archive
from hakg_pyg.train import train, update

USERS = 40


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its scorer has a vector for each user."""
    random = np.random.default_rng(0)
    rows = [(f"u{n}", f"i{item}") for n in range(USERS) for item in random.choice(60, 15, False)]
    data = from_frames(pd.DataFrame(rows, columns=["user", "item"]).assign(time=range(len(rows))))
    folder = tmp_path_factory.mktemp("run")
    return train(data, folder, "lightgcn", progress=False, epochs=1, channels=8), folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained[1], tmp_path / "run")


def the_file(run):
    (path,) = run.glob("*tested*")
    return path


def top(run):
    return TrainedModel.load(run).evaluate().top


def test_only_an_evaluation_reads_it(trained, run):
    assert torch.equal(top(run), trained[0].evaluate().top)
    lists = Recommender.load(run).recommend()
    the_file(run).unlink()
    pd.testing.assert_frame_equal(Recommender.load(run).recommend(), lists)
    Recommender.load(run).save(run / "copy")
    for folder in (run, run / "copy"):
        with pytest.raises(HAKGError, match=r"tested-\w+\.pt, which is missing"):
            top(folder)


def test_a_saved_copy_has_its_own(run, tmp_path):
    expected = top(run)
    Recommender.load(run).save(tmp_path / "copy")
    shutil.rmtree(run)
    assert torch.equal(top(tmp_path / "copy"), expected)


def test_an_update_deletes_it(run):
    Recommender.open(run).add_interactions(pd.DataFrame({"user": ["new"], "item": ["i0"]}))
    update(run, progress=False)
    assert not list(run.glob("*tested*"))


def test_an_erased_user_leaves_it(run):
    model = TrainedModel.load(run)
    (scorer,) = (own for own in model.tested_mixture().scorers.values() if own.kind == "factors")
    vector = scorer.profiles[model.data.user_ids.index("u3")].numpy().tobytes()
    assert vector in the_file(run).read_bytes()
    shutil.copy(the_file(run), run / f".{the_file(run).name}.0a0a.partial")
    (run / "model.pt").chmod(0o640)

    recommender = Recommender.open(run)
    recommender.remove_users("u3")
    assert not any(vector in path.read_bytes() for path in run.iterdir())
    assert recommender.model.tested == the_file(run)
    assert stat.S_IMODE(the_file(run).stat().st_mode) == 0o640
    assert len(top(run)) > 0


def test_a_damaged_one_holds_up_no_erasure(run):
    the_file(run).write_bytes(the_file(run).read_bytes()[:-100])
    Recommender.open(run).remove_users("u3")
    assert not list(run.glob("*tested*"))
    with pytest.raises(HAKGError, match="missing"):
        top(run)


class FullDisk(io.BytesIO):
    def write(self, data):
        if self.tell() > 2000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data)


@pytest.mark.parametrize("failing", ["model", "tested"])
def test_a_full_disk_changes_nothing(run, monkeypatch, failing):
    @contextmanager
    def filling(path, private):
        with atomic(path, private) as file:
            yield FullDisk() if path.name.startswith(failing) else file

    before = {path: path.read_bytes() for path in run.glob("*.pt*")}
    monkeypatch.setattr(archive, "atomic", filling)
    with pytest.raises(HAKGError, match="No space left"):
        Recommender.open(run).remove_users("u3")
    assert {path: path.read_bytes() for path in run.glob("*.pt*")} == before


def test_a_kill_around_each_renaming_leaves_a_run_that_evaluates(run, tmp_path, monkeypatch):
    rename = Path.replace
    moments = []

    def copying(new, old):
        moments.append(shutil.copytree(run, tmp_path / str(len(moments))))
        rename(new, old)
        moments.append(shutil.copytree(run, tmp_path / str(len(moments))))

    before = top(run)
    monkeypatch.setattr(Path, "replace", copying)
    Recommender.open(run).remove_users("u3")
    for moment, expected in zip(moments, [before, before, before, top(run)], strict=True):
        assert torch.equal(top(moment), expected)


def test_a_list_goes_through_no_events_but_its_own(run, monkeypatch):
    reduced = Events.reduced

    def of_few(events):
        assert len(events) < USERS
        return reduced(events)

    monkeypatch.setattr(Events, "reduced", of_few)
    assert len(Recommender.load(run).recommend("u3", 5, reasons=True, discovery=0.5)) == 5
