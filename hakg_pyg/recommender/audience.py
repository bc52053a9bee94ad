"""The users who most want an item."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hakg_pyg.errors import HAKGError
from hakg_pyg.evaluation import block_width, in_blocks
from hakg_pyg.recommender.lists import as_frame
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.scorers import Histories
from hakg_pyg.scorers.new_items import MixtureWithNewItems

_USERS_WIDTH = 512  # about how many numbers a user takes, without any row of scores


def audience_of(snapshot: Snapshot, item: int, k: int) -> pd.DataFrame:
    """The ``k`` users whose lists score ``item`` highest, of those who have not seen it.

    Someone who likes nothing is left out, as the score says nothing of them.
    """
    if not isinstance(k, Integral) or k < 1:
        raise HAKGError(f"k must be a whole number of at least 1, not {k!r}.")
    users = snapshot.everyone()
    scores = np.empty(len(users), np.float32)
    score, width = _scoring(snapshot, item)
    for rows in in_blocks(torch.arange(len(users)), width):
        block = [users[row] for row in rows.tolist()]
        events = snapshot.events(block)
        histories = snapshot.histories(block, events)
        own = score(histories).numpy()
        own[events.users[events.items == item]] = -np.inf
        scores[rows.numpy()] = np.where(histories.lengths > 0, own, -np.inf)
    best = np.argsort(-scores, kind="stable")[: min(k, int(np.isfinite(scores).sum()))]
    ranks = np.arange(1, len(best) + 1)
    return as_frame({"rank": ranks, "user": [users[row] for row in best], "score": scores[best]})


def _scoring(snapshot: Snapshot, item: int) -> tuple[Callable[[Histories], Tensor], int]:
    """A function from histories to one item's scores, and how many numbers each history takes."""
    mixture = snapshot.model.mixture

    def wanted(histories: Histories) -> Tensor:
        return torch.full((len(histories), 1), item)

    is_new = isinstance(mixture, MixtureWithNewItems) and mixture.is_new(item)
    if is_new or item >= snapshot.model.data.num_items:  # its score rests on those of other items
        width = block_width(len(snapshot.items))
        return lambda histories: mixture.total(histories, wanted(histories))[:, 0], width

    # Of a sparse product, only the item's column is needed.
    columns = {}
    for name, term in mixture.terms.items():
        if factors := term.scorer.factors(snapshot.histories([])):
            columns[name] = (torch.arange(factors[-1].num_columns) == item).float()
            for factor in reversed(factors[1:]):
                columns[name] = factor.times(columns[name])

    def score(histories: Histories) -> Tensor:
        total = torch.zeros(len(histories))
        for name, term in mixture.terms.items():
            if factors := term.scorer.factors(histories):
                values = factors[0].times(columns[name])
            else:
                values = term.values(histories, wanted(histories))[:, 0]
            total += term.apply(values, histories.lengths)
        return total

    is_narrow = all(
        name in columns or own.scorer.item_tables for name, own in mixture.terms.items()
    )
    return score, _USERS_WIDTH if is_narrow else len(snapshot.items)
