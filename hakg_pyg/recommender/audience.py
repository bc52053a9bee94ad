"""The users who most want an item."""

from numbers import Integral

import numpy as np
import pandas as pd
import torch

from hakg_pyg.errors import HAKGError
from hakg_pyg.evaluation import block_width, in_blocks
from hakg_pyg.recommender.lists import as_frame
from hakg_pyg.recommender.snapshot import Snapshot


def audience_of(snapshot: Snapshot, item: int, k: int) -> pd.DataFrame:
    """The ``k`` users whose lists score ``item`` highest, of those who have not seen it.

    Someone who likes nothing is left out, as the score says nothing of them.
    """
    if not isinstance(k, Integral) or k < 1:
        raise HAKGError(f"k must be a whole number of at least 1, not {k!r}.")
    users = snapshot.everyone()
    scores = np.empty(len(users), np.float32)
    for rows in in_blocks(torch.arange(len(users)), block_width(len(snapshot.items))):
        block = [users[row] for row in rows.tolist()]
        events = snapshot.events(block)
        histories = snapshot.histories(block, events)
        wanted = torch.full((len(rows), 1), item)
        own = snapshot.model.mixture.total(histories, wanted)[:, 0].numpy()
        own[events.users[events.items == item]] = -np.inf
        scores[rows.numpy()] = np.where(histories.lengths > 0, own, -np.inf)
    best = np.argsort(-scores, kind="stable")[: min(k, int(np.isfinite(scores).sum()))]
    ranks = np.arange(1, len(best) + 1)
    return as_frame({"rank": ranks, "user": [users[row] for row in best], "score": scores[best]})
