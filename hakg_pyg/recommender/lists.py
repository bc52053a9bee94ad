"""From scores to lists that a shop can show."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hakg_pyg.data import Events
from hakg_pyg.evaluation import block_width, in_blocks
from hakg_pyg.recommender.catalogue import Catalogue
from hakg_pyg.recommender.picking import Entries, Picker, Scored, Search
from hakg_pyg.recommender.reasons import Reasons
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.scorers import PARTS, ListKind
from hakg_pyg.scorers.scores import locate, own_items

ROWS_IN_A_BLOCK = 2**16
_TEXT = pd.api.types.pandas_dtype("str")


def blocks_of(users: list[str], picker: Picker) -> Iterator[list[str]]:
    """Blocks whose scores fit in the cache, and whose lists are not too long together."""
    if len(users) <= 1:
        yield users
        return
    size = len(in_blocks(torch.arange(len(users)), block_width(len(picker.catalogue)))[0])
    size = min(size, max(ROWS_IN_A_BLOCK // picker.k, 1))
    for start in range(0, len(users), size):
        yield users[start : start + size]


def lists_for(
    snapshot: Snapshot, users: Sequence[str], events: Events, picker: Picker, kind: ListKind
) -> pd.DataFrame:
    """The lists of a block of users, one after another, from their events."""
    mixture = snapshot.model.mixture.for_list(kind)
    pairs = events.reduced()
    histories = snapshot.users.histories(users, events, pairs)
    hidden = pairs.dislikes() if kind in ("next", "again") else pairs

    def score(rows: Tensor, search: Search) -> Scored:
        own = histories if len(rows) == len(users) else histories.select(rows)
        candidates = partial(mixture.candidates, own)
        scores = mixture.score(own, own_items(own) if kind == "again" else search.items(candidates))
        places, is_there = locate(hidden.users, rows.numpy())
        scores.hide_(torch.from_numpy(places[is_there]), torch.from_numpy(hidden.items[is_there]))

        def parts(rows: Tensor, items: Tensor) -> Entries:
            by_part = mixture.parts(own, scores, rows, items)
            return {part: values.numpy() for part, values in by_part.items()}

        return Scored(scores, parts)

    entries = picker.entries(len(users), score)
    rows, items = entries["row"], entries["item"]
    columns: dict[str, Any] = {
        "user": [users[row] for row in rows.tolist()],
        **item_columns(snapshot.items, entries),
        **{part: entries[part] for part in PARTS},
    }
    if picker.reasoner:
        columns |= {name: [] for name in Reasons._fields}
        starts = rows.searchsorted(np.arange(len(users) + 1))
        for row in range(len(users)):
            own = slice(starts[row], starts[row + 1])
            history = histories if len(users) == 1 else histories.select(torch.tensor([row]))
            reasons = picker.reasoner.reasons_for(mixture, history, items[own])
            columns["because"] += reasons.because
            columns["reason"] += reasons.reason
    return as_frame(columns)


def item_columns(catalogue: Catalogue, entries: Entries) -> dict[str, Any]:
    """The columns that every list has."""
    numbers = entries["item"].tolist()
    return {
        "rank": entries["rank"],
        "item": [catalogue.ids[item] for item in numbers],
        "score": entries["score"],
        "name": [catalogue.names[item] for item in numbers],
    }


def as_frame(columns: dict[str, Any]) -> pd.DataFrame:
    """A table of arrays of numbers and lists of text, whose types hold even if it is empty."""
    typed = {
        name: pd.array(values, dtype=_TEXT) if isinstance(values, list) else values
        for name, values in columns.items()
    }
    return pd.DataFrame(typed, copy=False)
