"""Lists from a million generated items and from 30,000, beside those of implicit's ALS."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from peers import als_of
from scipy.sparse import csr_matrix

from hakg_pyg.data import Dataset, Events, Options, Vocabulary
from hakg_pyg.data.split import cut
from hakg_pyg.recommender import Recommender, TrainedModel
from hakg_pyg.scorers import Mixture
from hakg_pyg.scorers.new_items import MixtureWithNewItems
from hakg_pyg.train import train

SIZES = (30_000, 1_000_000)
ITEMS_ON_A_SHELF = 500
SHELVES_IN_AN_AISLE = 20
ITEMS_OF_A_BRAND = 50
ITEMS_FOR_A_USER = 8
USUAL_HISTORY = 20
# A short training with the same settings for both sizes. More epochs would not slow a list.
SETTINGS: dict[str, Any] = {
    "epochs": 2,
    "least_epochs": 1,
    "refit": False,
    "blend_rank": 50,
    "fixed": {"blend": {"penalty": 30, "fact_weight": 1}},
}
LENGTH = 20
SAMPLE = 200  # users, for single lists
CROWDS = (500, 1000, 2000)


def shop(items: int) -> Dataset:
    """Each user keeps to three shelves, two of them in one aisle, and picks some hits besides.

    Popularity follows a power law, so a part of the catalogue has no users and counts as new.
    """
    rng = np.random.default_rng(0)
    users, shelves = items // ITEMS_FOR_A_USER, items // ITEMS_ON_A_SHELF
    aisles, brands = shelves // SHELVES_IN_AN_AISLE, items // ITEMS_OF_A_BRAND

    def skewed(size: int, count: int, power: float) -> np.ndarray:
        return (size * rng.random(count) ** power).astype(np.int64)

    first = skewed(shelves, users, 1.5)
    beside = first - first % SHELVES_IN_AN_AISLE + rng.integers(SHELVES_IN_AN_AISLE, size=users)
    tastes = np.stack([first, beside, skewed(shelves, users, 1.5)], 1)
    owners = np.arange(users).repeat(4 + rng.geometric(1 / (USUAL_HISTORY - 4), users))
    is_hit = rng.random(len(owners)) < 0.1
    shelf = tastes[owners, skewed(3, len(owners), 1.5)]
    shelf[is_hit] = skewed(shelves, int(is_hit.sum()), 4)
    places = shelf * ITEMS_ON_A_SHELF + skewed(ITEMS_ON_A_SHELF, len(owners), 3)
    numbers = rng.permutation(items)  # items that lay side by side would flatter the search
    keys = np.unique(owners * items + numbers[places])

    shelf_of = np.arange(items) // ITEMS_ON_A_SHELF
    aisle_of = shelf_of // SHELVES_IN_AN_AISLE
    brand_of = aisle_of * (brands // aisles) + rng.integers(brands // aisles, size=items)
    facts = {"shelf": (shelf_of, shelves), "aisle": (aisle_of, aisles), "brand": (brand_of, brands)}
    ids = list(map(str, range(items)))
    triples = []
    for relation, (name, (values, count)) in enumerate(facts.items()):
        triples.append(np.stack([numbers, np.full(items, relation), len(ids) + values]))
        ids += [f"{name}:{value}" for value in range(count)]
    return Dataset(
        user_ids=Vocabulary(map(str, range(users))),
        entity_ids=Vocabulary(ids),
        entity_names=Vocabulary(ids),
        relation_ids=list(facts),
        relation_names=list(facts),
        num_items=items,
        events=cut(Events(*np.array(np.divmod(keys, items), np.int32)), Options()),
        triples=torch.from_numpy(np.hstack(triples)),
        test_given=False,
    )


def recommender_of(items: int, folder: Path) -> Recommender:
    run = folder / f"{items}-items"
    if not (run / "model.pt").exists():
        seconds = processor_seconds(lambda: train(shop(items), run, test=False, **SETTINGS))
        print(f"{items:,} items: training took {seconds:.0f} s")
    return Recommender.load(run)


def processor_seconds(action: Callable[[], object]) -> float:
    before = time.process_time()
    action()
    return time.process_time() - before


def milliseconds(action: Callable[[Any], object], arguments: list) -> float:
    """The median of a call for each argument."""
    seconds = [processor_seconds(partial(action, own)) for own in arguments]
    return 1000 * statistics.median(seconds)


def share_of_exact(lists: Callable[[], pd.DataFrame]) -> float:
    """How many of the items that scoring all would list are in the lists from candidates."""
    found = lists()
    with patch("hakg_pyg.evaluation.nearest.LARGE_CATALOGUE", np.inf):
        exact = lists()
    return len(exact.merge(found, on=["user", "item"])) / len(exact)


def measure(recommender: Recommender) -> dict[str, float]:
    data = recommender.model.data
    users = np.random.default_rng(0).permutation(data.num_users)[: max(CROWDS)]
    sample = users[:SAMPLE].tolist()
    ones = np.ones(data.train.size(1), np.float32)
    pairs = csr_matrix((ones, data.train.numpy()), (data.num_users, data.num_items))
    als = als_of(pairs)

    figures = {
        "first list, s": processor_seconds(lambda: recommender.recommend(sample[0])),
        "one list, ms": milliseconds(recommender.recommend, sample),
        "one list by ALS, ms": milliseconds(lambda own: als.recommend(own, pairs[own]), sample),
        "share of the exact top 20": share_of_exact(lambda: recommender.recommend(sample, LENGTH)),
    }
    for count in CROWDS:
        seconds = processor_seconds(partial(recommender.recommend, users[:count], LENGTH))
        figures[f"{count:,} lists, s"] = seconds
    crowd = users[: max(CROWDS)]
    seconds = processor_seconds(lambda: als.recommend(crowd, pairs[crowd], LENGTH))
    figures[f"{len(crowd):,} lists by ALS, s"] = seconds

    shapings: dict[str, dict[str, Any]] = {
        "reasons": {"reasons": True},
        "one shelf": {"where": {"shelf": "shelf:7"}},
        "three aisles": {"where": {"aisle": ["aisle:0", "aisle:1", "aisle:2"]}},
        "two of a brand": {"max_per": {"brand": 2}},
        "two of a shelf": {"max_per": {"shelf": 2}},
        "discovery 0.5": {"discovery": 0.5},
    }
    few = sample[: SAMPLE // 8]
    for name, options in shapings.items():

        def lists(users: Any = few, options: dict[str, Any] = options) -> pd.DataFrame:
            return recommender.recommend(users, LENGTH, **options)

        figures[f"{name}: one list, ms"] = milliseconds(lists, few)
        figures[f"{name}: share"] = share_of_exact(lists)

    def similar() -> pd.DataFrame:
        return pd.concat(recommender.similar_items(item).assign(user=item) for item in few)

    figures["similar items: one list, ms"] = milliseconds(recommender.similar_items, few)
    figures["similar items: share"] = share_of_exact(similar)
    return figures | with_other_rules(recommender.model, sample)


def with_other_rules(model: TrainedModel, users: list[int]) -> dict[str, float]:
    """The many items without users slow an exact list most, and are seldom listed as they stand."""
    mixture = model.mixture
    assert isinstance(mixture, MixtureWithNewItems)
    plain = Recommender(replace(model, mixture=Mixture(mixture.terms, index=mixture.index)))
    as_added = replace(mixture, newcomers=mixture.newcomers._replace(discount=0.0))
    eager = Recommender(replace(model, mixture=as_added))
    return {
        "no rule for new items: one list, ms": milliseconds(plain.recommend, users),
        "new items undiscounted: share": share_of_exact(lambda: eager.recommend(users[:50])),
    }


def share_in_run(run: Path) -> float:
    """The share for a real model, if its catalogue were taken to be large."""
    recommender = Recommender.load(run)
    users = np.random.default_rng(0).permutation(list(recommender.model.data.user_ids))
    with (
        patch("hakg_pyg.evaluation.nearest.LARGE_CATALOGUE", 0),
        patch("hakg_pyg.recommender.picking._ITEMS_FOR_A_CANDIDATE", 1),
    ):
        return share_of_exact(lambda: recommender.recommend(users[: CROWDS[0]].tolist(), LENGTH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the trained models for the next run")
    parser.add_argument("--runs", type=Path, nargs="*", default=[], help="real models to check")
    args = parser.parse_args()
    folder = args.folder
    for run in args.runs:
        print(f"{run}: {share_in_run(run):.2%} of the exact top {LENGTH}")
    table = pd.DataFrame({items: measure(recommender_of(items, folder)) for items in SIZES})
    table["ratio"] = table[SIZES[1]] / table[SIZES[0]]
    print("Processor time, by the number of items")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
