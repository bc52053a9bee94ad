"""Every feature, from Python and as a command, beside its nearest peer or floor.

With --copies, each call is instead set beside itself on that many copies of the data. Test pairs
and lists are then for the first copy's users alone, so that every job grows in proportion.
Each of our calls runs in a fresh process, after its imports and after opening what it works on.
Only data with times has repeats and baskets, and so times the scorers for those.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import peers
from measure import Timing, hakg_seconds, isolated, measure
from peers import Action
from workspace import PROBES, Workspace

from hakg_pyg.cli import keep_freed_memory
from hakg_pyg.data import describe, load
from hakg_pyg.datasets import resolve
from hakg_pyg.experiments import compare
from hakg_pyg.experiments.plots import plot_run
from hakg_pyg.recommender import Recommender, TrainedModel, write_table
from hakg_pyg.text import table
from hakg_pyg.train import train, update

# Early stopping would give each size another job. So a training has two epochs and one of refit.
TRAINING: dict[str, Any] = {"epochs": 2, "long_run": 1}
COMPARED = ["popularity", "default+net-only"]
BRIEFLY: dict[str, Any] = {"epochs": 1, "refit": False}


def flags(settings: dict[str, Any]) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def new_path(space: Workspace, suffix: str = "") -> Path:
    return space.folder / f"{uuid.uuid4()}{suffix}"


def copy_of_run(space: Workspace) -> Path:
    return shutil.copytree(space.run, new_path(space))


def reading(space: Workspace) -> Action:
    return lambda _: load(space.tables)


def inspecting(space: Workspace) -> Action:
    return lambda _: describe(load(space.tables))


def training(space: Workspace) -> Action:
    data = load(space.tables)
    keep_freed_memory()
    return lambda _: train(data, space.run, progress=False, **TRAINING)


def updating(space: Workspace) -> Action:
    run = copy_of_run(space)
    keep_freed_memory()
    return lambda _: update(run, space.latest, progress=False)


def evaluating(space: Workspace) -> Action:
    model = TrainedModel.load(space.run)
    return lambda _: model.evaluate().means()


def loading(space: Workspace) -> Action:
    return lambda _: Recommender.load(space.run)


def lists_with(space: Workspace, **options: Any) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.recommend(space.users[number], **options)


def filtered_list(space: Workspace) -> Action:
    return lists_with(space, where=dict([space.commonest_fact]), reasons=True)


def varied_list(space: Workspace) -> Action:
    return lists_with(space, max_per={space.commonest_fact[0]: 2}, discovery=0.25)


def new_users_list(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.recommend_from(space.basket(number))


def visitors_list(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda _: recommender.recommend_from([])


def bought_with(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.bought_with(space.basket(number))


def audience(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.audience(space.items[number])


def all_lists(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    path = new_path(space, ".parquet")
    return lambda _: write_table(recommender.recommend_blocks(space.everyone), path)


def similar(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.similar_items(space.items[number])


def explaining(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.explain(space.users[number], space.items[-1 - number])


def adding(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda number: recommender.add_item(f"new {number}", [space.facts[number]])


def adding_a_row(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    pairs = zip(space.users, reversed(space.items), strict=True)
    rows = [pd.DataFrame([pair], columns=["user", "item"]) for pair in pairs]
    return lambda number: recommender.add_interactions(rows[number])


def removing_an_item(space: Workspace) -> Action:
    recommender = Recommender.open(copy_of_run(space))
    return lambda number: recommender.remove_items(space.items[number])


def removing_a_user(space: Workspace) -> Action:
    recommender = Recommender.open(copy_of_run(space))
    return lambda _: recommender.remove_users(space.users[0])


def exporting(space: Workspace) -> Action:
    recommender = Recommender.load(space.run)
    return lambda _: recommender.export(new_path(space, ".npz"))


def comparing(space: Workspace) -> Action:
    data = load(space.tables)
    keep_freed_memory()
    return lambda _: compare(data, new_path(space), COMPARED, settings=BRIEFLY, seeds=1)


def training_the_compared(space: Workspace) -> Action:
    data = load(space.tables)
    keep_freed_memory()
    return lambda _: [train(data, None, name, progress=False, **BRIEFLY) for name in COMPARED]


def plotting(space: Workspace) -> Action:
    return lambda _: plot_run(space.run, new_path(space))


class Feature(NamedTuple):
    call: Callable[[Workspace], Action]
    peer_name: str
    peer: Callable[[Workspace], Action]
    is_quick: bool = False  # then its time is the median of many calls


quick = partial(Feature, is_quick=True)
FEATURES = {
    "read": Feature(reading, "pandas: read_csv, factorize", peers.read_csv),
    "inspect": Feature(inspecting, "pandas: read_csv, describe", peers.describe),
    "train": Feature(training, "ALS: fit", peers.fit),
    "update": Feature(updating, "ALS: partial fits", peers.partial_fit),
    "evaluate": Feature(evaluating, "ALS: ranking_metrics_at_k", peers.ranking_metrics),
    "load": Feature(loading, "torch.load", peers.torch_load),
    "one list": quick(lists_with, "ALS: recommend", peers.recommend),
    "filter, reasons": quick(filtered_list, "ALS: recommend", peers.recommend),
    "limit, discovery": quick(varied_list, "ALS: recommend", peers.recommend),
    "keep seen": quick(partial(lists_with, hide_seen=False), "ALS: recommend", peers.keep_seen),
    "again": quick(partial(lists_with, again=True), "ALS: recommend among own", peers.again),
    "new user": quick(new_users_list, "ALS: recalculate_user", peers.new_user),
    "bought with": quick(bought_with, "ALS: recalculate_user", peers.new_user),
    "visitor": quick(visitors_list, "pandas: nlargest", peers.most_popular),
    "all lists": Feature(all_lists, "ALS: recommend", peers.recommend_all),
    "similar": quick(similar, "ALS: similar_items", peers.similar_items),
    "audience": quick(audience, "ALS: recommend, transposed", peers.audience),
    "explain": quick(explaining, "ALS: explain", peers.explain),
    "add": quick(adding, "ALS: partial_fit_items", peers.partial_fit_item),
    "add a row": quick(adding_a_row, "ALS: partial_fit_users", peers.partial_fit_user),
    "remove item": quick(removing_an_item, "SQLite: insert and commit", peers.commit),
    "remove user": Feature(removing_a_user, "torch.save and fsync", peers.torch_save),
    "export": Feature(exporting, "ALS: save", peers.savez),
    "compare": Feature(comparing, "its trainings alone", training_the_compared),
    "plot": Feature(plotting, "three empty figures", peers.empty_figures),
}


def command_seconds(name: str, space: Workspace) -> float | None:
    """The time of the feature's command, if it has one."""
    run = copy_of_run(space) if name.startswith(("update", "add", "remove")) else space.run
    out = ["--out", new_path(space)]
    user = ["--user", space.users[0]]
    item = ["--item", space.items[-1]]
    relation, value = space.commonest_fact
    one_list = ["recommend", run, *user]
    methods = ["--methods", *COMPARED, "--seeds=1"]
    commands: dict[str, Sequence[object]] = {
        "inspect": ["inspect", space.tables],
        "train": ["train", space.tables, *out, *flags(TRAINING)],
        "update": ["update", run, space.latest],
        "evaluate": ["evaluate", run],
        "one list": one_list,
        "filter, reasons": [*one_list, f"--where={relation}={value}", "--reasons"],
        "limit, discovery": [*one_list, f"--max-per={relation}=2", "--discovery=0.25"],
        "keep seen": [*one_list, "--keep-seen"],
        "again": [*one_list, "--again"],
        "new user": ["recommend", run, "--items", *space.basket(0)],
        "bought with": ["recommend", run, "--basket", *space.basket(0)],
        "visitor": ["recommend", run, "--visitor"],
        "all lists": ["recommend", run, "--all", "--out", new_path(space, ".parquet")],
        "similar": ["similar", run, *item],
        "audience": ["audience", run, *item],
        "explain": ["explain", run, *user, *item],
        "add": ["add", run, "--item", "new", "--fact", *space.facts[0]],
        "remove item": ["remove", run, *item],
        "remove user": ["remove", run, *user],
        "export": ["export", run, "--out", new_path(space, ".npz")],
        "compare": ["compare", space.tables, *out, *methods, *flags(BRIEFLY)],
        "plot": ["plot", run, *out],
    }
    return hakg_seconds(*commands[name]) if name in commands else None


def timed(prepare: Callable[[Workspace], Action], space: Workspace, is_quick: bool) -> Timing:
    action = prepare(space)
    numbers = itertools.count()
    repeats = PROBES - 1 if is_quick else 1
    return measure(lambda: action(next(numbers)), repeats, warm_up=int(is_quick))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{1e3 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def ours(name: str, space: Workspace) -> Timing:
    return isolated(timed, FEATURES[name].call, space, FEATURES[name].is_quick)


def beside_peer(name: str, space: Workspace) -> dict[str, str]:
    feature = FEATURES[name]
    own = ours(name, space)
    peer = timed(feature.peer, space, feature.is_quick)
    return {
        "command": duration(command_seconds(name, space)),
        "Python": duration(own.seconds),
        "peak GiB": f"{own.peak:.2f}",
        "peer or floor": feature.peer_name,
        "its time": duration(peer.seconds),
        "ours over it": f"{own.seconds / peer.seconds:.2f}",
    }


def beside_copies(name: str, space: Workspace, copies: Workspace) -> dict[str, str]:
    once = ours(name, space)
    grown = ours(name, copies)
    return {
        "once": duration(once.seconds),
        "on the copies": duration(grown.seconds),
        "times the time": f"{grown.seconds / once.seconds:.1f}",
        "peak GiB": f"{grown.peak:.2f}",
        "times the peak": f"{grown.peak / once.peak:.1f}",
    }


def workspace(source: str, folder: Path, copies: int) -> Workspace:
    return Workspace.write(folder, resolve(source), copies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder or a built-in set, which must have facts")
    parser.add_argument("--copies", type=int)
    text = "only these features; those after train need it"
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES, help=text)
    args = parser.parse_args()
    names = [name for name in FEATURES if name in args.only]
    with tempfile.TemporaryDirectory() as work:
        space = isolated(workspace, args.data, Path(work, "once"), 1)
        row_of = partial(beside_peer, space=space)
        if args.copies:
            copies = isolated(workspace, args.data, Path(work, "copies"), args.copies)
            row_of = partial(beside_copies, space=space, copies=copies)
        rows = []
        for name in names:
            rows.append({"": name} | row_of(name))
            print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
    print(table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    main()
