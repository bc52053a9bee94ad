"""The two ways in: a path, whose layout is told from its file names, and DataFrames."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.options import File, Options
from hakg_pyg.data.read.all_tables import read_files, read_frames
from hakg_pyg.data.read.build import build
from hakg_pyg.data.read.interactions import NAMED_ROLES
from hakg_pyg.data.read.layout import find_layout
from hakg_pyg.data.read.records import Records
from hakg_pyg.errors import HAKGError

type Frames = pd.DataFrame | Sequence[pd.DataFrame]


def load(source: File, *, split_seed: int = 0, **options: Any) -> Dataset:
    """Reads a folder of tables, one in the KGAT, KGCN or RecBole layout, or a single table.

    Args:
        source: The folder, or a file of interactions.
        split_seed: Decides which pairs are held out, where neither the source nor time does.
        **options: The fields of :class:`Options`.
    """
    settings = Options.of(split_seed=split_seed, **options)
    path = Path(source).expanduser()
    layout = find_layout(path, settings)
    if not layout.has_interactions:
        others = ", ".join(file.name for file in layout.unread[:10])
        raise HAKGError(
            f"{path} holds no interactions.csv (or another format), train.txt (KGAT), "
            "ratings_final.txt (KGCN) or NAME.inter (RecBole); name the file with --interactions"
            + (f": it has {others}" if others else "")
        )
    records = Records(rules=first_rules(settings))
    read_files(records, layout, settings, asked=settings)
    return build(records, settings)


def from_frames(
    interactions: pd.DataFrame,
    triples: Frames | None = None,
    items: Frames | None = None,
    *,
    users: Frames | None = None,
    orders: pd.DataFrame | None = None,
    valid: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
    split_seed: int = 0,
    **options: Any,
) -> Dataset:
    """Like :func:`load`, for DataFrames with the columns that the files would have.

    Args:
        interactions: Users and items, with any times, ratings, labels, strengths and events.
        triples: Heads, relations and tails, in one frame or a list of them.
        items: Items, whose other columns become relations, in one frame or a list of them.
        users: The same for users.
        orders: The orders, with their users, if the interactions are their lines.
        valid: The validation pairs, if they are not to be cut from the interactions.
        test: The same for the test pairs.
        split_seed: Decides which pairs are held out, where neither the frames nor time do.
        **options: The fields of :class:`Options`.
    """
    settings = Options.of(split_seed=split_seed, **options)
    frames = {
        "interactions": interactions,
        "orders": orders,
        "valid": valid,
        "test": test,
        "triples": triples,
        "items": items,
        "users": users,
    }
    records = Records(rules=first_rules(settings))
    read_frames(records, frames, settings)
    return build(records, settings)


def first_rules(options: Options) -> dict[str, Any]:
    """The rules that the options set for a data set, now and whenever it grows."""
    model = str(options.text_model or "")
    if model and Path(model).expanduser().is_dir():
        model = str(Path(model).expanduser().resolve())
    derived = {"trees": bool(options.trees), "words": bool(options.words), "text_model": model}
    return {"options": lasting_options(options), **derived}


def lasting_options(options: Options) -> dict[str, Any]:
    """The options that hold for later rows and facts too, as plain values."""
    lasting: dict[str, Any] = {
        "min_rating": None if options.min_rating is None else float(options.min_rating),
        "unrated": options.unrated,
        "placeholders": options.placeholders,
        "event_strengths": options.event_strengths,
        "date_format": options.date_format,
        "value_separator": options.value_separator,
        "fact_columns": None if options.fact_columns is None else list(options.fact_columns),
        "bins": int(options.bins),
    }
    for role in (*NAMED_ROLES, "head", "relation", "tail", "name", "family"):
        lasting[f"{role}_column"] = options.column(role)
    return {name: value for name, value in lasting.items() if value is not None}
