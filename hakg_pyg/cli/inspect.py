"""Saying what was read: a few lines before training, and the ``inspect`` command."""

from argparse import Namespace
from typing import Any

from hakg_pyg.cli.data_arguments import load_data
from hakg_pyg.cli.printing import Output, cell, line, log
from hakg_pyg.data import Dataset, describe
from hakg_pyg.data.summary import count_unliked, split_sizes
from hakg_pyg.progress import showing
from hakg_pyg.text import printable, table
from hakg_pyg.transforms import apex_side, krackhardt_scores


def read_data(args: Namespace) -> Dataset:
    """Loads a command's DATA, and says on standard error what was read and what was left out."""
    data = load_data(args)
    log_what_was_read(data)
    return data


def log_what_was_read(data: Dataset) -> None:
    sizes = f"{data.num_users:,} users, {data.num_items:,} items, {data.triples.size(1):,} triples"
    with showing():
        pairs = " + ".join(f"{size:,}" for size in split_sizes(data).values())
    split = f"; split: {data.reading['split']}" if "split" in data.reading else ""
    lines = [*data.remarks, f"{sizes}; {pairs} pairs (train, valid, test){split}"]
    if unliked := count_unliked(data):
        lines.append(f"seen but not liked: {unliked:,} pairs")
    notes = dict(data.notes)
    if repeats := notes.pop("repeated pairs", 0):
        lines.append(f"rows that repeat a pair: {repeats:,}")
    if notes:
        causes = [f"{count:,} {cause}" for cause, count in notes.items()]
        lines.append(f"left out: {', '.join(causes)}")
    for message in lines:
        log(message)


def inspect(args: Namespace) -> Output:
    """The ``inspect`` command: what ``--json`` prints, and the same for people."""
    data = load_data(args)
    with showing():
        summary = describe(data)
    _add_hierarchy(summary["relations"], data)

    figures = {
        name: summary[name] for name in ("sizes", "coverage", "duplicates", "leaks", "dropped")
    }
    figures |= summary["degrees"]
    lines = [printable(remark) for remark in data.remarks]
    lines += [f"{name.replace('_', ' ')}: {line(values)}" for name, values in figures.items()]
    lines.append(f"split: {summary['split'] or 'as given'}")
    lines.append(f"seen but not liked: {summary['seen_but_not_liked']}")
    lines.append(f"self-loops: {summary['self_loops']}")

    columns = ["name", "triples", "krackhardt", "hierarchical"]
    if data.user_facts.size(1):
        columns.append("user_facts")
    rows = [[cell(relation[name]) for name in columns] for relation in summary["relations"]]
    lines += ["", table(["relation", *columns[1:]], rows)]
    return summary, "\n".join(lines)


def _add_hierarchy(relations: list[dict[str, Any]], data: Dataset) -> None:
    side = apex_side(data.triples, data.num_items, "given", data.hierarchical)
    marked = set(data.triples[1, side != 0].unique().tolist())
    scores = krackhardt_scores(data.triples, data.num_relations)
    for number, relation in enumerate(relations):
        relation["krackhardt"] = scores[number]
        relation["hierarchical"] = number in marked
