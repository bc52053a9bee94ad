"""What goes together in a basket: learning it, and judging lists that complete one."""

from itertools import chain

import numpy as np
import torch

from hakg_pyg import ops
from hakg_pyg.data import Dataset, Events
from hakg_pyg.data.histories import NEW_USER, Histories
from hakg_pyg.scorers.item_to_item import ItemToItem
from hakg_pyg.scorers.judge import Judge, is_later
from hakg_pyg.scorers.neighbours import ItemRegression

_LEAST_USUAL_SIZE = 2  # of the steps in time, if they are to count as baskets
_SCRAMBLE = 2**31 + 1  # odd, so that times stay distinct as the product wraps around
_SIZE_POWER = 0.7  # a basket weighs its size to the power of minus this


def fit_baskets(data: Dataset, count: int, penalty: float) -> ItemToItem | None:
    """Regress each item on its nearest items in baskets, those of guests included.

    Args:
        data: Its training events and its guests. Without baskets, the result is ``None``.
        count: How many neighbours an item may have.
        penalty: On the squares of the weights.
    """
    logs = chain((part.events_of("train") for part in data.in_parts()), [data.guests])
    sizes, items = map(np.concatenate, zip(*map(_sizes_and_items, logs), strict=True))
    if not any(data.from_shares(len(items))):
        return None
    return ItemRegression(data, sizes, items, _SIZE_POWER).fit(count, penalty)


def basket_judge(data: Dataset) -> Judge | None:
    """Shows from one to all but one of each validation basket's items, and asks for the rest."""
    baskets, items = basket_contents(data.events_of("valid"))
    if len(items) == 0:
        return None
    rng = np.random.default_rng(0)
    sizes = np.bincount(baskets)
    shown = (sizes ** rng.random(len(sizes))).astype(np.int64)  # small carts are the usual ones
    places = np.empty_like(baskets)
    places[np.lexsort((rng.random(len(items)), baskets))] = np.arange(len(items))
    is_shown = places - (sizes.cumsum() - sizes)[baskets] < shown[baskets]

    pairs = torch.from_numpy(np.stack([baskets, items]))
    offsets = torch.from_numpy(np.r_[0, shown.cumsum()])
    return Judge(
        histories=Histories(offsets, pairs[1, is_shown], torch.full((len(sizes),), NEW_USER)),
        seen=ops.History(pairs[:, is_shown], len(sizes), data.num_items),
        held_out=ops.History(pairs[:, ~is_shown], len(sizes), data.num_items),
        is_later=is_later(data, "valid"),
    )


def basket_contents(*logs: Events) -> np.ndarray:
    """Distinct (basket, item), sorted, of the baskets that hold several. They count from zero.

    Without a column for them, baskets are what a user took at one time, if that is mostly several.
    """
    sizes, items = map(np.concatenate, zip(*map(_sizes_and_items, logs), strict=True))
    return np.stack([np.arange(len(sizes)).repeat(sizes), items])


def _sizes_and_items(events: Events) -> tuple[np.ndarray, np.ndarray]:
    nothing = np.empty(0, np.int64), np.empty(0, np.int64)
    likes = events.liking()
    labels = likes.times if likes.baskets is None else likes.baskets
    if labels is None or (likes.baskets is None and _are_mostly_single(likes)):
        return nothing
    order = np.lexsort((labels, likes.users))  # which keeps a basket's items in their order
    if likes.baskets is not None:
        order = order[labels[order] != 0]
    users, labels, items = likes.users[order], labels[order], likes.items[order]
    starts = np.r_[True, (users[1:] != users[:-1]) | (labels[1:] != labels[:-1])][: len(order)]
    is_distinct = starts | (np.diff(items, prepend=-1) != 0)
    sizes = np.bincount(starts[is_distinct].cumsum())[1:]
    return sizes[sizes > 1], items[is_distinct][(sizes > 1).repeat(sizes)]


def _are_mostly_single(likes: Events) -> bool:
    moments = np.sort(likes.column("times") * _SCRAMBLE + likes.users)  # one for a user and a time
    return len(likes) < _LEAST_USUAL_SIZE * (int(np.count_nonzero(np.diff(moments))) + 1)
