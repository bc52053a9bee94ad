"""The commands that keep a run in service."""

import json
import shutil
import stat
import subprocess
import sys

import pandas as pd
import pytest

from hakg_pyg.cli import main
from hakg_pyg.recommender import Recommender


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = [f"{user},{user % 2 * 10 + (user + n) % 10}" for user in range(30) for n in range(6)]
    (folder / "interactions.csv").write_text("\n".join(["user,item", *rows]))
    items = [f"{n},Thing {n},{['Acme', 'Peak'][n // 10]},size {n % 3}" for n in range(20)]
    (folder / "items.csv").write_text("\n".join(["item,name,brand,size", *items]))
    assert main(["train", str(folder), "--out", str(folder / "run"), "--set", "epochs=2"]) == 0
    return folder


@pytest.fixture
def run(data, tmp_path):
    return shutil.copytree(data / "run", tmp_path / "run")


@pytest.fixture
def hakg(capsys):
    def call(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def error_of(capsys):
    def call(*arguments):
        assert main(list(map(str, arguments))) == 1
        return capsys.readouterr().err.splitlines()[-1]

    return call


def items(rows):
    return {row["item"] for row in rows}


def test_every_filter_accumulates(hakg, run):
    visitor = ["recommend", run, "--visitor"]
    assert items(hakg(*visitor, "--allow", 1, "--allow", 2, 3, "--deny", 2, "--deny", 3)) == {"1"}
    where = ["--where", "size=size 0", "--where", "size=size 1", "--where", "brand=Acme"]
    assert items(hakg(*visitor, *where)) == {"0", "1", "3", "4", "6", "7", "9"}
    assert len(hakg(*visitor, "--max-per", "brand=1", "--max-per", "brand=2")) == 2
    rows = hakg("recommend", run, "--user", 1, "--user", 2, "-k", 1, "--reasons")
    assert [row["user"] for row in rows] == ["1", "2"]
    assert rows[0]["reason"].startswith("Because you liked Thing")


def test_an_unknown_user_is_reported(run, capsys):
    assert main(["recommend", str(run), "--user", "1", "nobody", "-k", "2"]) == 0
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 3
    assert printed.err == "warning: Skipped unknown users: 1, such as 'nobody'.\n"


def test_add_folds_a_fact_and_keeps_the_mode(hakg, run):
    (run / "model.pt").chmod(0o640)
    hakg("add", run, "--item", "new", "--fact", "brand", "acme")
    assert "new" in items(hakg("recommend", run, "--visitor", "--where", "brand=Acme"))
    assert stat.S_IMODE((run / "model.pt").stat().st_mode) == 0o640


def test_overwriting_does_not_lose_an_added_item(hakg, error_of, data, run):
    hakg("add", run, "--item", "new", "--fact", "brand", "Acme")
    assert "such as 'new'" in error_of("train", data, "--out", run, "--overwrite")


def test_remove_and_update(hakg, error_of, run, tmp_path):
    hakg("remove", run, "--item", 3, "--item", 4, "--user", 7)
    assert "Unknown user '7'" in error_of("recommend", run, "--user", 7)
    (tmp_path / "rows.csv").write_text("user,item\nann,1\nann,2\n")
    assert hakg("update", run, tmp_path / "rows.csv")["pairs"] == 2
    assert hakg("update", run, tmp_path / "rows.csv") == {"updated": False}
    assert len(hakg("recommend", run, "--user", "ann")) == 20 - 4
    hakg("remove", run, "--item", 3, "--undo")
    assert "3" in items(hakg("recommend", run, "--user", "ann"))
    assert len(hakg("plot", run)["files"]) == 4


def test_output_never_replaces_the_input(error_of, data, run, tmp_path):
    before = (data / "items.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to(data / "items.csv")
    for out in (data / "items.csv", tmp_path / "link.csv"):
        assert "own model or input" in error_of("recommend", run, "--all", "--out", out)
    assert (data / "items.csv").read_bytes() == before


def test_every_format_holds_the_same_lists(hakg, run, tmp_path, monkeypatch):
    monkeypatch.setattr("hakg_pyg.recommender.lists.ROWS_IN_A_BLOCK", 20)
    everyone = ["recommend", run, "--all", "-k", 3, "--reasons"]
    expected = pd.DataFrame(hakg(*everyone))
    assert len(expected) == 90
    text = dict.fromkeys(["user", "item", "because"], str)
    for name, read in {
        "lists.csv": lambda path: pd.read_csv(path, dtype=text),
        "lists.tsv": lambda path: pd.read_csv(path, dtype=text, sep="\t"),
        "lists.parquet": pd.read_parquet,
    }.items():
        assert hakg(*everyone, "--out", tmp_path / name)["rows"] == 90
        pd.testing.assert_frame_equal(read(tmp_path / name), expected, check_dtype=False, atol=1e-5)


def in_a_process(*arguments):
    """What a command prints, and the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "hakg_pyg", *map(str, arguments), "--json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in printed.stderr.splitlines()}
    assert "torch" in imported
    return json.loads(printed.stdout), imported


def test_adding_and_explaining_load_neither_pyg_nor_a_compiler(hakg, data, tmp_path):
    hakg("train", data, "--out", tmp_path, "--set", "epochs=1")
    recommender = Recommender.load(tmp_path)
    assert "network" in recommender.model.mixture.terms
    recommender.add_item("new", [("brand", "Acme")])

    _, for_adding = in_a_process("add", tmp_path, "--item", "new", "--fact", "brand", "Acme")
    paths, for_explaining = in_a_process("explain", tmp_path, "--user", 1, "--item", "new")
    assert not (for_adding | for_explaining) & {"torch_geometric", "geoopt", "numba"}
    expected = recommender.explain(1, "new").contribution.sum()
    assert paths["score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("recipe", ["default", "default+net-only"])
def test_a_list_loads_neither_pyg_nor_a_compiler(hakg, data, tmp_path, recipe):
    hakg("train", data, "--out", tmp_path, "--recipe", recipe, "--set", "epochs=1")
    listed, imported = in_a_process("recommend", tmp_path, "--user", 1, "--reasons")
    assert not imported & {"torch_geometric", "numba", "scipy", "matplotlib"}

    scores = [row["score"] for row in listed]
    expected = Recommender.load(tmp_path).recommend(1).score.tolist()
    assert scores == pytest.approx(expected, abs=1e-4)
