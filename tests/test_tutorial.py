"""The tutorial's commands run as written, and their lists mean what its text says."""

import re
import runpy
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from hakg_pyg.datasets import write_grocer
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def printed(folder):
    """Finds the output of the last command that has some text in it."""
    script = runpy.run_path(str(ROOT / "docs/renew_tutorial.py"))
    with chdir(folder):
        page = script["renewed"](script["PAGE"].read_text("utf-8"))
    steps = script["STEP"].findall(page)
    return lambda text: [output for command, output in steps if text in command][-1]


def items(table):
    return re.findall(r"demo-item-\d+", table)


def test_reorders_are_old_and_other_lists_new(printed, folder):
    orders = pd.read_csv(folder / "grocer/orders.csv")
    own = set(orders["sku"][orders["customer"] == "demo-user-1"])
    again, new = items(printed("--again")), items(printed("demo-user-1 -k 3"))
    assert len(again) == 4 and own.issuperset(again)
    assert len(new) == 3 and own.isdisjoint(new)


def test_the_cart_gets_the_rest_of_its_dish(printed):
    assert "Fernloft Basil" in printed("--basket")
    assert "Fernloft Parmesan" in printed("--basket")
    assert printed("--basket").count("Goes with Fernloft") == 2


def test_the_visitor_gets_one_product_of_each_fresh_shelf(printed, folder):
    shelves = pd.read_csv(folder / "grocer/products.csv", index_col="sku")["category"]
    fresh = {shelf for shelf in shelves if shelf.startswith("Fresh")}
    assert sorted(shelves[items(printed("--visitor"))]) == sorted(fresh)


def test_reasons_name_the_shelf(printed):
    assert printed('Cat Food" -k 2').count("Pinevane Cat Food (same category: Cats)") == 2


def test_the_new_product_is_known_by_its_title(printed):
    assert "Fernloft Spaghetti" in printed("similar")


def test_new_orders_count(printed, folder):
    assert "Because you liked Fernloft Nappies" in printed("/users/bo")
    recommender = Recommender.load(folder / "runs/grocer")
    assert sorted(recommender.history("ann")) == ["demo-item-21", "new-1"]
    assert recommender.history("bo") == ["demo-item-173"]


def test_the_grocer_replaces_no_table(tmp_path):
    (tmp_path / "orders.csv").write_text("real")
    with pytest.raises(HAKGError, match="exists"):
        write_grocer(tmp_path)
    assert (tmp_path / "orders.csv").read_text() == "real"
