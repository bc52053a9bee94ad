"""The time and memory of serving a run, each beside its nearest peer."""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from measure import hakg_seconds, isolated, peak_gib, python_seconds

from hakg_pyg.cli import main as hakg
from hakg_pyg.recommender import Recommender

JOURNAL_ENTRIES = 20_000
ADDED_ITEMS = 2000
ROUNDS = 5


def medians(actions: dict[str, Callable[[int], object]], calls: int) -> dict[str, float]:
    """Each action's median seconds. They take turns, and every call gets a number of its own."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for turn, (name, action) in itertools.product(range(ROUNDS + 1), actions.items()):
        for number in range(turn * calls, (turn + 1) * calls):
            started_at = time.perf_counter()
            action(number)
            if turn:  # the first is a warm-up
                seconds[name].append(time.perf_counter() - started_at)
    return {name: statistics.median(own) for name, own in seconds.items()}


def report(seconds: dict[str, float]) -> None:
    """Prints times, as multiples of the first."""
    first = next(iter(seconds.values()))
    for name, own in seconds.items():
        print(f"{name}: {1e3 * own:,.2f} ms ({own / first:.2f})", flush=True)


def allow(run: Path) -> None:
    recommender = Recommender.load(run)
    data = recommender.model.data
    names = pd.Series(data.entity_names[: data.num_items], data.item_ids).drop_duplicates(
        keep=False
    )
    by_id = names.index.tolist()
    by_name = names.tolist()
    actions: dict[str, Callable[[int], object]] = {
        f"allow {len(names):,} items by id": lambda _: recommender.recommend_from([], allow=by_id),
        "by name": lambda _: recommender.recommend_from([], allow=by_name),
    }
    report(medians(actions, 10))


def loading(run: Path) -> None:
    recommender = Recommender.load(run)
    data = recommender.model.data
    facts = data.triples[1:, random.choices(range(data.triples.size(1)), k=ADDED_ITEMS)]
    recommender.add_items(
        (f"new {number}", data.relation_ids[relation], data.entity_ids[entity])
        for number, (relation, entity) in enumerate(facts.t().tolist())
    )
    with tempfile.TemporaryDirectory() as grown:
        recommender.save(grown)
        actions: dict[str, Callable[[int], object]] = {
            "loading": lambda _: Recommender.load(run),
            f"with {ADDED_ITEMS:,} added items": lambda _: Recommender.load(grown),
        }
        report(medians(actions, 1))


def journal(run: Path) -> None:
    """Saving one row and taking it up in another recommender, with a new journal and a long one."""
    item = Recommender.load(run).model.data.item_ids[0]
    users = (f"new {number}" for number in itertools.count())

    def exchange_in(folder: str, entries: int) -> Callable[[int], object]:
        Recommender.load(run).save(folder)
        writer = Recommender.load(folder)

        def add() -> None:
            writer.add_interactions(pd.DataFrame({"user": [next(users)], "item": item}))

        for _ in range(entries):
            add()
        writer.save(folder, overwrite=True)
        writer = Recommender.open(folder)
        reader = Recommender.load(folder)

        def exchange(_: int) -> None:
            add()
            reader.refresh()

        return exchange

    with tempfile.TemporaryDirectory() as work:
        actions = {
            f"a row after {entries:,} entries": exchange_in(f"{work}/{entries}", entries)
            for entries in (0, JOURNAL_ENTRIES)
        }
        report(medians(actions, 50))


def start(run: Path) -> None:
    user = Recommender.load(run).model.data.user_ids[0]
    actions: dict[str, Callable[[int], object]] = {
        "import torch": lambda _: python_seconds("-c", "import torch"),
        "hakg recommend --user": lambda _: hakg_seconds("recommend", run, "--user", user),
    }
    report(medians(actions, 1))


def write_all(run: Path, form: str) -> float:
    with tempfile.TemporaryDirectory() as work, open(f"{work}/stdout", "w") as stdout:
        flags = {"table": [], "json": ["--json"]}.get(form, ["--out", f"{work}/lists.{form}"])
        with redirect_stdout(stdout):
            assert hakg(["recommend", str(run), "--all", *flags]) == 0
    return peak_gib()


def all_lists(run: Path) -> None:
    for form in ("table", "json", "csv", "tsv", "parquet"):
        started_at = time.perf_counter()
        peak = isolated(write_all, run, form)
        seconds = time.perf_counter() - started_at
        print(f"all lists as {form}: {peak:.2f} GiB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (allow, loading, journal, start, all_lists)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    random.seed(0)
    for name in args.only:
        parts[name](args.run)
