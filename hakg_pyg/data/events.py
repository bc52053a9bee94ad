"""The log of events, and the one rule by which it says what a user has seen and liked."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hakg_pyg.memory import require_memory
from hakg_pyg.progress import bar

DISLIKE, SHOWN, LIKE = -1, 0, 1
NEVER = np.iinfo(np.int64).min
# Each column's type, and what it holds for the rows of a source that lacks it.
COLUMNS: dict[str, tuple[type, Any]] = {
    "users": (np.int32, None),
    "items": (np.int32, None),
    "times": (np.int64, None),
    "baskets": (np.int64, 0),
    "verdicts": (np.int8, LIKE),
    "levels": (np.float32, None),  # which NumPy holds as NaN
    "amounts": (np.float32, None),
    "splits": (np.int8, 0),
}
SPAN_ROWS = 2**17  # a long log is worked on in spans of about this many events
_SPAN_BYTES = 160  # for each event of a span, at most. One user may have nearly all events.
_PAIR = ("users", "items")
_VALUES = ("times", "baskets", "verdicts", "levels", "amounts")  # the rest of a row
_FEW_RUNS = 4  # of sorted events, which a stable sort only has to merge
_ROUNDING = 2e-7  # of a float32: 0.1 + 0.2 - 0.3 is a full refund


@dataclass(eq=False)
class Events:
    """What users did, as columns with an entry for each event. No method changes them.

    A column that the source lacks is ``None``. NaN is a value that one row does not give.

    Args:
        users: The user's number.
        items: The item's number.
        times: Nanoseconds for dates, and plain numbers as given.
        baskets: A digest of the order or session.
        verdicts: ``LIKE``, ``DISLIKE``, or 0 for a view or the like, which takes back no dislike.
        levels: Of ratings and kinds of event. A pair has the highest, and 0 is an impression.
        amounts: Quantities, counts or hours. A pair has the sum.
        splits: The place in ``SPLIT_NAMES`` of the split that the event is in.
        user_ids: What the users' numbers stand for, unless they are those of a data set.
        item_ids: The same for the items.
    """

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray | None = None
    baskets: np.ndarray | None = None
    verdicts: np.ndarray | None = None
    levels: np.ndarray | None = None
    amounts: np.ndarray | None = None
    splits: np.ndarray | None = None
    user_ids: Sequence[str] = ()
    item_ids: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.users)

    @staticmethod
    def of_pairs(*by_split: Tensor) -> "Events":
        """A like for each of the ``[2, pairs]`` of the training, validation and test splits."""
        parts = []
        for split, pairs in enumerate(by_split):
            users, items = pairs.int().numpy()
            parts.append(Events(users, items, splits=np.full(len(users), split, np.int8)))
        return Events.chain(parts).sorted()

    @staticmethod
    def of_rows(rows: Iterable[Sequence[Any]]) -> "Events":
        """The inverse of :meth:`rows`."""
        users, items, *values = list(zip(*rows, strict=True)) or [()] * len(_PAIR + _VALUES)
        user_ids, user_numbers = _coded(users)
        item_ids, item_numbers = _coded(items)
        columns: dict[str, Any] = {}
        for name, cells in zip(_VALUES, values, strict=True):
            dtype, unsaid = COLUMNS[name]
            if cells.count(unsaid) < len(cells):
                columns[name] = np.array(cells, dtype)
        return Events(user_numbers, item_numbers, **columns, user_ids=user_ids, item_ids=item_ids)

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Each event as plain values, beginning with the ids of its user and its item."""
        columns = [[self.user_ids[user] for user in self.users.tolist()]]
        columns.append([self.item_ids[item] for item in self.items.tolist()])
        for name in _VALUES:
            column = getattr(self, name)
            cells = [COLUMNS[name][1]] * len(self) if column is None else column.tolist()
            columns.append([cell if cell == cell else None for cell in cells])
        return zip(*columns, strict=True)

    @staticmethod
    def chain(parts: Sequence["Events"]) -> "Events":
        """One part after another. They are numbered alike, and all or none of them have times."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.columns}
        columns: dict[str, Any] = {
            name: np.concatenate([part.column(name) for part in parts]) for name in names
        }
        return replace(parts[0], **columns)

    @property
    def columns(self) -> dict[str, Any]:
        """The columns that there are, by name."""
        return {name: column for name in COLUMNS if (column := getattr(self, name)) is not None}

    @property
    def nbytes(self) -> int:
        """The memory that the columns take."""
        return sum(column.nbytes for column in self.columns.values())

    def column(self, name: str) -> np.ndarray:
        """One column, with what its absence means if there is none."""
        if (column := getattr(self, name)) is not None:
            return column
        dtype, unsaid = COLUMNS[name]
        return np.full(len(self), unsaid, dtype)

    @property
    def keys(self) -> np.ndarray:
        """A number for each event's pair, which sorts as the user and then the item do."""
        keys = self.users.astype(np.int64)
        keys <<= 32
        keys |= self.items
        return keys

    @property
    def pairs(self) -> Tensor:
        """Each event's user and item, as an int64 tensor ``[2, events]``."""
        return torch.from_numpy(np.stack([self.users, self.items], dtype=np.int64))

    def select(self, chosen: np.ndarray | slice) -> "Events":
        """The events at some places, or under a mask. Those of a slice share the columns."""
        if isinstance(chosen, slice):
            return replace(self, **{name: own[chosen] for name, own in self.columns.items()})
        if chosen.dtype != bool:
            return replace(self, **{name: own.take(chosen) for name, own in self.columns.items()})
        count = int(np.count_nonzero(chosen))
        if count == len(self):
            return self
        # Places are quicker than a mask.
        parts = (self.select(rows).select(np.flatnonzero(chosen[rows])) for rows in blocks(self))
        return next(parts) if len(self) <= SPAN_ROWS else _joined(parts, count)

    def of_same_pairs(self, is_marked: np.ndarray) -> "Events":
        """Those of these sorted events whose pair has a marked one."""
        pairs = _Pairs(self)
        return self.select(pairs.spread(pairs.reduce(np.logical_or, is_marked)))

    def spans(self) -> list[slice]:
        """Divides these sorted events between users, so that each span can be worked on alone."""
        starts = self.users.searchsorted(self.users[SPAN_ROWS::SPAN_ROWS]).tolist()
        return _between([*sorted({0, *starts}), len(self)])

    def parts(self) -> Iterator["Events"]:
        """The events of each of the :meth:`spans`."""
        return map(self.select, self.spans())

    def numbered(self, users: ArrayLike, items: ArrayLike) -> "Events":
        """The same events, with these numbers for ``user_ids`` and ``item_ids``."""
        own_users = np.asarray(users, np.int32)[self.users]
        own_items = np.asarray(items, np.int32)[self.items]
        return replace(self, users=own_users, items=own_items, user_ids=(), item_ids=())

    def sorted(self) -> "Events":
        """In order of user, item and time. Rows that agree in all, the time too, are one event."""
        if len(self) <= SPAN_ROWS:
            return self._sorted_at_once()
        grouped, spans = self._grouped()
        longest = max(span.stop - span.start for span in spans)
        require_memory(_SPAN_BYTES * longest, f"sorting {longest:,} events together")
        parts = (grouped.select(span)._sorted_at_once() for span in bar("sorting events", spans))
        return _written(parts, grouped)

    def beyond(self, known: "Events") -> "Events":
        """What these sorted events add to the ``known`` ones, so that no row counts twice.

        Without times, one batch may hold the same row several times. It adds what it has more of.
        """
        known = known.select(is_among(known.keys, self.keys))
        if not len(known):
            return self
        both = replace(Events.chain([known, self]), splits=None)
        order, is_copy = both._order()
        firsts = np.flatnonzero(~is_copy)
        surplus = np.add.reduceat(np.where(order < len(known), -1, 1), firsts)
        return both.select(order[firsts].repeat(surplus.clip(min=0)))

    def dated(self, known: "Events", now: int) -> "Events":
        """Rows without times, as the latest of their pairs and no earlier than just after ``now``.

        One that says just what its pair's latest ``known`` event said is that event again.
        """
        again = replace(self, times=known.last_times(self.keys))
        new = again.sorted().beyond(known)
        return replace(new, times=np.maximum(new.column("times"), now) + 1)

    def last_times(self, keys: np.ndarray) -> np.ndarray:
        """The time of the last of these sorted events for each of some pairs, or ``NEVER``."""
        times = np.full(len(keys), NEVER)
        own_keys = self.keys
        if self.times is not None:
            is_there = is_among(keys, own_keys)
            times[is_there] = self.times[own_keys.searchsorted(keys[is_there], "right") - 1]
        return times

    def reduced(self) -> "Events":
        """One event for each pair of these sorted ones, which says where its user stands.

        Its verdict is ``LIKE``, ``DISLIKE`` or ``SHOWN``. A like has the time of the pair's first,
        and as its level its strength, or NaN if no row gives one. Where no pair has two events,
        the users, items and times are shared with these.
        """
        if len(self) <= SPAN_ROWS:
            return self._reduced_at_once()
        count = self.count_pairs()
        parts = (part._reduced_at_once() for part in self.parts())
        if count < len(self):
            return _joined(parts, count)
        shared: dict[str, Any] = {"users": self.users, "items": self.items, "times": self.times}
        return replace(_joined(parts, count, without=shared), **shared)

    def count_pairs(self) -> int:
        """How many distinct pairs these sorted events have."""
        return len(self) - sum(_Pairs(part).repeats for part in self.parts())

    def first_likes(self) -> np.ndarray:
        """Marks one of these sorted events for each pair that is liked: the pair's first like."""
        is_first = np.zeros(len(self), bool)
        for span in self.spans():
            part = self.select(span)
            places = np.where(part._is_like(), np.arange(len(part)), len(part))
            places = _Pairs(part).reduce(np.minimum, places)
            is_first[span][places[part._reduced_at_once().verdicts == LIKE]] = True
        return is_first

    def unliked(self) -> "Events":
        """Of reduced events, the pairs that are disliked or merely shown."""
        return self.select(self.column("verdicts") != LIKE)

    def dislikes(self) -> "Events":
        """Of reduced events, the pairs that are disliked or returned."""
        return self.select(self.column("verdicts") == DISLIKE)

    def likes(self) -> "Events":
        """Of reduced events, the pairs that are liked."""
        return self.select(self.column("verdicts") == LIKE)

    def liking(self) -> "Events":
        """The events that are likes in themselves, whatever came of their pairs."""
        return self.select(self._is_like())

    def occasions(self) -> "Events":
        """Of sorted events, one for each time at which a user liked an item."""
        likes = self.liking()
        return likes.select(~_equals_previous(likes.users, likes.items, likes.column("times")))

    def _is_like(self) -> np.ndarray:
        is_like = np.ones(len(self), bool) if self.verdicts is None else self.verdicts != DISLIKE
        for factor in (self.levels, self.amounts):
            if factor is not None:
                is_like &= ~(factor <= 0)
        return is_like

    def _reduced_at_once(self) -> "Events":
        pairs = _Pairs(self)

        def last_time(verdict: int) -> np.ndarray:
            times = np.where(self.verdicts == verdict, self.column("times"), NEVER)
            return pairs.reduce(np.maximum, times)

        is_like = self._is_like()
        is_disliked = np.zeros(len(self) - pairs.repeats, bool)
        factors = []
        if self.verdicts is not None:
            is_disliked = pairs.reduce(np.logical_or, self.verdicts == DISLIKE)
            if self.times is not None and pairs.repeats:  # the latest decides, and a dislike a tie
                is_disliked &= last_time(DISLIKE) >= last_time(LIKE)
        if self.levels is not None:
            factors.append(pairs.reduce(np.fmax, self.levels))
        if self.amounts is not None:
            is_unsaid = np.isnan(self.amounts)
            amounts = np.where(is_unsaid, 0, self.amounts.astype(np.float64))
            net = pairs.reduce(np.add, amounts)
            gross = pairs.reduce(np.add, np.abs(amounts))
            # A row without an amount adds no strength, and takes one return to undo.
            has_unsaid = pairs.reduce(np.logical_or, is_unsaid)
            is_disliked |= (gross > 0) & (net + has_unsaid <= _ROUNDING * gross)
            factors.append(np.where(gross > 0, net, np.nan))

        is_liked = pairs.reduce(np.logical_or, is_like)
        times = self.times
        if times is not None and pairs.repeats:
            of_likes = pairs.reduce(np.minimum, np.where(is_like, times, ~NEVER))
            times = np.where(is_liked, of_likes, pairs.firsts(times))
        return Events(
            users=pairs.firsts(self.users),
            items=pairs.firsts(self.items),
            times=times,
            verdicts=np.where(is_disliked, np.int8(DISLIKE), is_liked),
            levels=_strengths(*factors) if factors else None,
        )

    def _sorted_at_once(self) -> "Events":
        order, is_copy = self._order()
        return self.select(order if self.times is None else order[~is_copy])

    def _grouped(self) -> tuple["Events", list[slice]]:
        """A counting sort into spans that each have a range of users, and those spans."""
        counts = np.zeros(int(self.users.max()) + 1, np.int64)
        np.add.at(counts, self.users, 1)
        user_starts = counts.cumsum() - counts
        _, first_users, span_of = np.unique(
            user_starts // SPAN_ROWS, return_index=True, return_inverse=True
        )
        span_of = span_of.astype(np.min_scalar_type(span_of[-1]))  # NumPy sorts these by radix
        starts = user_starts[first_users]

        grouped = replace(self, **{name: np.empty_like(own) for name, own in self.columns.items()})
        next_places = starts.copy()
        for rows in bar("grouping events", blocks(self)):
            spans = span_of.take(self.users[rows])
            order = spans.argsort(kind="stable")
            sizes = np.bincount(spans, minlength=len(starts))
            places = (next_places - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(len(order))
            for name, own in self.columns.items():
                getattr(grouped, name)[places] = own[rows].take(order)
            next_places += sizes
        return grouped, _between([*starts.tolist(), len(self)])

    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The order by every column, and marks in it for each event that equals the one before."""
        keys = self.keys
        are_runs = np.count_nonzero(keys[1:] < keys[:-1]) < _FEW_RUNS
        order = keys.argsort(kind="stable" if are_runs else None)
        is_copy = _equals_previous(keys[order])
        # Most pairs have one row, so few rows need the other columns.
        is_tied = is_copy.copy()
        is_tied[:-1] |= is_copy[1:]
        tied = order[is_tied]
        values = {name: own[tied] for name, own in self.columns.items() if name not in _PAIR}
        within = np.lexsort([*reversed(values.values()), keys[tied]])
        order[is_tied] = tied[within]
        values.pop("splits", None)
        columns = [own[within] for own in (keys[tied], *values.values())]
        is_copy[is_tied] = _equals_previous(*columns)
        return order, is_copy


def blocks(rows: Sized) -> list[slice]:
    """Divides any rows into blocks, of which there is at least one."""
    return [slice(start, start + SPAN_ROWS) for start in range(0, len(rows) or 1, SPAN_ROWS)]


def is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Marks the keys that are among some sorted ones."""
    if not len(sorted_keys):
        return np.zeros(len(keys), bool)
    return sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") == keys


def _between(ends: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def _joined(parts: Iterator[Events], count: int, without: Collection[str] = ()) -> Events:
    """Parts of ``count`` events in all, of which only one is held at a time beside the result."""
    first = next(parts)
    columns: dict[str, Any] = {
        name: None if name in without else np.empty(count, own.dtype)
        for name, own in first.columns.items()
    }
    return _written(itertools.chain([first], parts), replace(first, **columns))


def _written(parts: Iterable[Events], room: Events) -> Events:
    """Writes one part after another over the columns of ``room``, and returns what is filled."""
    end = 0
    for part in parts:
        for name, column in room.columns.items():
            column[end : end + len(part)] = getattr(part, name)
        end += len(part)
    return room.select(slice(end))


def _equals_previous(*columns: np.ndarray) -> np.ndarray:
    """Marks each row that is as the one before it. NaN is as NaN."""
    is_equal = np.ones(len(columns[0]), bool)
    is_equal[:1] = False
    for column in columns:
        is_same = column[1:] == column[:-1]
        if column.dtype.kind == "f":
            is_same |= np.isnan(column[1:]) & np.isnan(column[:-1])
        is_equal[1:] &= is_same
    return is_equal


class _Pairs:
    """Sorted events by their pair. Most pairs have one, so only the further ones are reduced."""

    def __init__(self, events: Events) -> None:
        self.is_first = ~_equals_previous(events.users, events.items)
        self._further = np.flatnonzero(~self.is_first)
        self.repeats = len(self._further)
        self._further_pairs = self._further - np.arange(1, self.repeats + 1)

    def firsts(self, values: np.ndarray) -> np.ndarray:
        return values[self.is_first] if self.repeats else values

    def spread(self, by_pair: np.ndarray) -> np.ndarray:
        return by_pair[self.is_first.cumsum() - 1] if self.repeats else by_pair

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        if not self.repeats:
            return values
        result = values[self.is_first]
        operation.at(result, self._further_pairs, values[self._further])
        return result


def _strengths(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """The product of the factors that are given, or NaN unless it is above zero."""
    product = first
    if second is not None:
        has_both = ~np.isnan(first) & ~np.isnan(second)
        product = np.where(has_both, first * second, np.fmax(first, second))
    limits = np.finfo(np.float32)
    return np.where(product > 0, product.clip(limits.tiny, limits.max), np.nan).astype(np.float32)


def _coded(ids: Sequence[str]) -> tuple[list[str], np.ndarray]:
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(own, len(numbers)) for own in ids]
    return list(numbers), np.array(codes, np.int32)
