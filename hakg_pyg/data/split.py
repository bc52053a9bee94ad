"""Deciding which events are held out."""

from dataclasses import replace

import numpy as np

from hakg_pyg.data.events import NEVER, Events, is_among
from hakg_pyg.data.options import Options
from hakg_pyg.progress import bar

SPLIT_NAMES = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)


def method_of(events: Events, options: Options) -> str:
    """The kind of split that these events get."""
    return options.split or ("random" if events.times is None else "time")


def cut(events: Events, options: Options) -> Events:
    """Sorted events, each in its split. The shares are of the pairs that are liked.

    Where a split goes by time, all that happens after its cut is in it or in a later one.
    The result shares all its other columns with ``events``.
    """
    method = method_of(events, options)
    is_free = events.first_likes()  # of the pairs that are not held out yet
    splits = np.full(len(events), TRAIN, dtype=np.int8)
    for split, share in [(TEST, options.test_share), (VALID, options.valid_share)]:
        if share == 0 or not is_free.any():
            continue
        start = _find_cut(events.column("times")[is_free], share) if method == "time" else None
        if start is not None:
            is_held = is_after = events.column("times") >= start
        else:  # pairs that all have one time come here too
            rng = np.random.default_rng([options.split_seed, TEST - split])
            is_held, is_after = _cut_each_user(events, is_free, method, share, rng)
        splits[is_after & (splits == TRAIN)] = split
        is_free &= ~is_held
    return replace(events, splits=splits)


def _cut_each_user(
    events: Events, is_free: np.ndarray, method: str, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Marks those of the free likes that are held out, and then all events that go with them."""
    counts = np.zeros(events.users[-1] + 1, np.int64)
    np.add.at(counts, events.users[is_free], 1)
    is_last = method == "leave-last-out"
    quotas = (counts > 1).astype(np.int64) if is_last else _quotas(counts, share, rng)

    is_held = np.zeros(len(events), bool)
    is_after = np.zeros(len(events), bool)
    for span in bar("splitting events", events.spans()):
        users = events.users[span]
        own = slice(users[0], users[-1] + 1)
        times = None if method == "random" or events.times is None else events.times[span]
        part = Events(users - users[0], events.items[span], times)
        places = np.flatnonzero(is_free[span])
        held = places[_hold_out(part.select(places), counts[own], quotas[own], rng)]
        is_held[span][held] = True
        is_after[span] = _with_held_pairs(part, part.select(held))
    return is_held, is_after


def _with_held_pairs(events: Events, held: Events) -> np.ndarray:
    """Marks the events of some pairs, or with times what each user did from their first one on."""
    is_own = is_among(events.keys, held.keys)
    if events.times is None:
        return is_own
    cuts = np.full(events.users[-1] + 1, ~NEVER)
    np.minimum.at(cuts, held.users, held.column("times"))
    own_cuts = cuts[events.users]
    return (events.times > own_cuts) | (is_own & (events.times == own_cuts))


def _find_cut(times: np.ndarray, share: float) -> int | None:
    """The time from which nearest to ``share`` of the pairs lie, or ``None`` if all are equal.

    The order of ``times`` is lost.
    """
    place = min(int(len(times) * (1 - share)), len(times) - 1)
    times.partition(place)
    middle = times[place]
    later = times[place:]
    candidates = []
    if middle > times.min():
        candidates.append(middle)
    if middle < later.max():
        candidates.append(later.min(where=later > middle, initial=~NEVER))
    if not candidates:
        return None
    return int(min(candidates, key=lambda start: abs((times >= start).mean() - share)))


def _quotas(counts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """How many pairs each user gives up: ``share`` of them, but never all."""
    # Rounding the running total keeps the overall share, where each user's would round to nothing.
    totals = np.floor(np.cumsum(counts) * share + rng.random()).astype(np.int64)
    quotas = np.minimum(np.diff(totals, prepend=0), np.maximum(counts - 1, 0))
    if not quotas.any() and counts.max() > 1:
        quotas[counts.argmax()] = 1
    return quotas


def _hold_out(
    likes: Events, counts: np.ndarray, quotas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Marks each user's quota of pairs: the latest if there are times, or else any."""
    draws = rng.integers(2**31, size=len(likes))
    if likes.times is None:
        draws |= likes.users.astype(np.int64) << 31
        order = np.argsort(draws, kind="stable")
    else:
        order = np.lexsort((draws, likes.times, likes.users))
    kept_then_held = np.stack([counts - quotas, quotas], axis=1).ravel()
    chosen = np.empty(len(likes), dtype=bool)
    chosen[order] = np.repeat(np.tile([False, True], len(counts)), kept_then_held)
    return chosen
