"""The examples, and the Python in the README and the docs, run as written."""

import random
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(capsys, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def figures(text):
    return [float(number) for number in re.findall(r"0\.\d+", text)]


def test_lightgcn(example):
    recalls = figures(example("lightgcn_with_knowledge.py", "--steps", 50))
    assert len(recalls) == 2 and min(recalls) > 0.2


def test_hetero_link_prediction(example):
    assert figures(example("hetero_link_prediction.py"))[0] > 0.7


def test_mini_batches(example):
    pytest.importorskip("torch_sparse")
    assert figures(example("mini_batches.py"))[0] > 0.7


def test_features_help_rare_films(example, real_data):
    pytest.importorskip("torch_sparse")
    without, with_features = figures(example("movielens_features.py", real_data("ml-100k")))
    assert with_features > 1.05 * without


def test_taxonomy(example):
    on_the_ball, flat = figures(example("taxonomy.py"))
    assert on_the_ball > 2 * flat


def test_hakgnet(example):
    lines = example("hakgnet_on_heterodata.py").splitlines()
    assert (lines[0], lines[2]) == ("reader 0: Dune Messiah", "reader 2: Persuasion")


def test_train_alibaba(example, tmp_path):
    """Each user keeps to one of 20 groups of ten items, so chance is a recall of about 0.1."""
    train, test = [], []
    for user in range(400):
        items = [user % 20 * 10 + item for item in random.Random(user).sample(range(10), 7)]
        train.append(" ".join(map(str, [user, *items[1:]])))
        test.append(f"{user} {items[0]}")
    facts = [f"{item} 0 {200 + item // 10}" for item in range(200)]
    for name, lines in {"train": train, "test": test, "kg_final": facts}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    printed = example("train_alibaba.py", "--root", tmp_path, "--epochs", 1)
    assert float(re.search(r"test recall@20 (\S+)", printed)[1]) > 0.9


def test_own_loss_and_tensorboard(example, tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.chdir(tmp_path)
    assert figures(example("own_loss_and_tensorboard.py"))[0] > 0.2
    losses = events.EventAccumulator("runs/logs").Reload().Scalars("train/loss")
    assert [event.step for event in losses] == [1, 2, 3] and losses[-1].value < losses[0].value


def test_own_model(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = example("own_model.py").splitlines()
    recall = {line.split()[0]: figures(line)[0] for line in lines if "±" in line and figures(line)}
    assert recall["Pairwise"] > 1.3 * recall["popularity"]
    assert sum("demo-user-1" in line for line in lines) == 3


@pytest.mark.parametrize(
    "page", ["README.md", "docs/layers.md", "docs/research.md", "docs/serving.md"]
)
def test_python_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})  # each alone, as a reader would copy it
