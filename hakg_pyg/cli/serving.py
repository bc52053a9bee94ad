"""The commands that use a trained model."""

import json
import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from hakg_pyg import ops, progress
from hakg_pyg.cli.printing import Output, Stream, cell
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender, TrainedModel, Wording, write_table
from hakg_pyg.store.run import JOURNAL, MODEL
from hakg_pyg.text import aligned, printable

_FEW_USERS = 100
_SENTENCES = ("liked", "basket", "shared", "again", "popular", "different")


def recommend(args: Namespace) -> Output | Stream:
    """List the best items for users."""
    recommender = Recommender.load(args.run)
    options = _filters(args)
    options.update(hide_seen=not args.keep_seen, again=args.again, reasons=_wording(args))
    blocks: Iterable[pd.DataFrame]
    if args.all or len(args.user or []) > _FEW_USERS:
        blocks = recommender.recommend_blocks(args.user, args.k, **options)
    else:
        with ops.portable():  # a few lists take less time than loading the kernels' compiler
            blocks = [_few_lists(recommender, args, options)]
    if args.out is None:
        return _stream(blocks, args.json)
    _refuse_own_files(args.out, args.run, recommender.model)
    rows = write_table(blocks, args.out)
    return {"file": str(args.out), "rows": rows}, printable(f"Wrote {rows:,} rows to {args.out}")


def explain(args: Namespace) -> Output:
    """Say what a score is made of."""
    recommender = Recommender.load(args.run)
    hide_seen = not (args.keep_seen or args.again)
    with ops.portable():  # as for a few lists
        if args.items:
            paths = recommender.explain_from(args.items, args.item, hide_seen)
        else:
            paths = recommender.explain(args.user, args.item, hide_seen)
    score = float(paths.contribution.sum())

    from_item = paths["item"].notna()
    leading_items = paths["item"][from_item].unique()[: args.top]
    leading = paths[paths["item"].isin(leading_items)].groupby("item").head(args.top)
    shown = pd.concat([leading, paths[~from_item]])
    opens_group = shown["item"].notna() & ~shown["item"].duplicated()

    lines = []
    for row, is_first in zip(shown.itertuples(), opens_group, strict=True):
        effect = f"  [score without this item: {score - row.effect:.4f}]" if is_first else ""
        lines.append(f"{row.contribution:+.4f}  {printable(row.text)}{effect}")
    if len(shown) < len(paths):
        rest = score - shown.contribution.sum()
        lines.append(f"{rest:+.4f}  {len(paths) - len(shown):,} other paths")
    lines.append(f"{score:+.4f}  score")
    return {"score": score, "reasons": _records(paths)}, "\n".join(lines)


def similar(args: Namespace) -> Stream:
    """List the items most like one."""
    with ops.portable():  # as for a few lists
        nearest = Recommender.load(args.run).similar_items(args.item, args.k, **_filters(args))
    return _stream([nearest], args.json)


def audience(args: Namespace) -> Stream:
    """List the users who most want an item."""
    return _stream([Recommender.load(args.run).audience(args.item, args.k)], args.json)


def export(args: Namespace) -> Output:
    """Write vectors for an inner-product index."""
    recommender = Recommender.load(args.run)
    _refuse_own_files(args.out, args.run, recommender.model)
    with progress.showing():
        recommender.export(args.out)
    return {"file": str(args.out)}, printable(f"Wrote {args.out}")


def _few_lists(recommender: Recommender, args: Namespace, options: dict[str, Any]) -> pd.DataFrame:
    if args.user:
        return recommender.recommend(args.user, args.k, **options)
    if args.basket:
        return recommender.bought_with(args.basket, args.k, **options)
    return recommender.recommend_from(args.items or [], args.k, **options)


def _wording(args: Namespace) -> Wording | bool:
    if not (args.wording or args.without_fact or args.without_item):
        return args.reasons
    given = dict(args.wording)
    sentences = {kind: given.pop(kind) for kind in _SENTENCES if kind in given}
    left_out = {"without_facts": args.without_fact, "without_items": args.without_item}
    return Wording(**sentences, by_relation=given, **left_out)


def _filters(args: Namespace) -> dict[str, Any]:
    where: dict[str, list[str]] = {}
    for relation, value in args.where:
        where.setdefault(relation, []).append(value)
    return {
        "allow": args.allow,
        "deny": args.deny,
        "where": where,
        "max_per": dict(sorted(args.max_per, reverse=True)),  # of two limits, the lower holds
        "discovery": args.discovery,
    }


def _refuse_own_files(out: Path, run: Path, model: TrainedModel) -> None:
    if not out.exists():
        return
    tested = [model.tested] if isinstance(model.tested, Path) else []
    for path in (run / MODEL, run / JOURNAL, *tested, *model.data.reading.get("files", [])):
        if os.path.exists(path) and out.samefile(path):
            raise HAKGError(f"{out} is the run's own model or input. Choose another name.")


def _records(frame: pd.DataFrame) -> list[dict]:
    return json.loads(frame.to_json(orient="records"))


def _stream(blocks: Iterable[pd.DataFrame], as_json: bool) -> Stream:
    return _json_lines(blocks) if as_json else _table_lines(blocks)


def _json_lines(blocks: Iterable[pd.DataFrame]) -> Stream:
    """One array, with a row on each line."""
    opening = "[\n"
    for block in blocks:
        if len(block):
            rows = block.to_json(orient="records", lines=True).splitlines()
            yield opening + ",\n".join(rows)
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _table_lines(blocks: Iterable[pd.DataFrame]) -> Stream:
    """A column widens if a later block needs it to, since earlier ones have been printed."""
    widths: list[int] = []
    for block in blocks:
        columns = [[printable(cell(value)) for value in block[name].tolist()] for name in block]
        if not widths:
            columns = [[name, *cells] for name, cells in zip(block, columns, strict=True)]
            widths = [0] * len(columns)
        widths = [max([old, *map(len, cells)]) for old, cells in zip(widths, columns, strict=True)]
        yield "".join(f"{aligned(row, widths)}\n" for row in zip(*columns, strict=True))
