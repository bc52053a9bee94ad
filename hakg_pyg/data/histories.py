"""What users like, with times and strengths: events as scorers see them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.events import Events

NEW_USER = -1


class Timeline(NamedTuple):
    """Every like of some histories, repeats too, in order. The likes of one time make a step.

    Args:
        entries: Each like's entry in the histories.
        steps: Each like's step. They are numbered through all the histories.
        ages: For each like, how many steps of its history are later.
        offsets: Each history's first step, and then the number of steps.
    """

    entries: Tensor
    steps: Tensor
    ages: Tensor
    offsets: Tensor

    @property
    def is_first(self) -> Tensor:
        """For each step, whether it starts a history."""
        marks = torch.zeros(int(self.offsets[-1]) + 1, dtype=torch.bool)
        return marks.index_fill_(0, self.offsets, True)[:-1]


@dataclass(frozen=True, eq=False)
class Histories:
    """The distinct items of some users, one user after another.

    Args:
        offsets: Each history's first entry, and then the number of entries.
        items: Each entry's item.
        users: Each history's user number, or ``NEW_USER``.
        times: When each entry was first liked, if the data has times.
        strengths: Each entry's strength, if the data has strengths.
        repeats: ``[2, repeats]`` of (entry, time), sorted, for each later time that one was liked.
    """

    offsets: Tensor
    items: Tensor
    users: Tensor
    times: Tensor | None = None
    strengths: Tensor | None = None
    repeats: Tensor | None = None

    @staticmethod
    def of(
        pairs: Tensor,
        num_users: int,
        times: Tensor | None = None,
        strengths: Tensor | None = None,
        repeats: Tensor | None = None,
    ) -> "Histories":
        """Every user's history, from sorted ``[2, pairs]`` and what is known of each."""
        offsets = torch.searchsorted(pairs[0].contiguous(), torch.arange(num_users + 1))
        histories = Histories(offsets, pairs[1], torch.arange(num_users), times, strengths, repeats)
        vars(histories)["pairs"] = pairs  # so that they are held once
        return histories

    @staticmethod
    def of_new_user(items: Tensor) -> "Histories":
        """One history, whose distinct ``items`` are all equally recent and strong."""
        return Histories(torch.tensor([0, len(items)]), items, torch.tensor([NEW_USER]))

    def __len__(self) -> int:
        return len(self.users)

    def select(self, rows: Tensor) -> "Histories":
        """Some of the histories, in the order of ``rows``."""
        offsets, entries = ops.entries_of(self.offsets, rows)
        repeats = None
        if self.repeats is not None:
            starts, places = ops.entries_of(self._repeat_offsets, entries)
            repeats = torch.stack([torch.repeat_interleave(starts.diff()), self.repeats[1, places]])
        return Histories(
            offsets=offsets,
            items=self.items[entries],
            users=self.users[rows],
            times=None if self.times is None else self.times[entries],
            strengths=None if self.strengths is None else self.strengths[entries],
            repeats=repeats,
        )

    def only(self, is_kept: Tensor) -> "Histories":
        """The same users, with the marked entries and their repeats."""
        places = torch.nn.functional.pad(is_kept.cumsum(0), (1, 0))
        repeats = None
        if self.repeats is not None:
            entries, times = self.repeats[:, is_kept[self.repeats[0]]]
            repeats = torch.stack([places[entries], times])
        return Histories(
            offsets=places[self.offsets],
            items=self.items[is_kept],
            users=self.users,
            times=None if self.times is None else self.times[is_kept],
            strengths=None if self.strengths is None else self.strengths[is_kept],
            repeats=repeats,
        )

    def before(self, time: int) -> "Histories":
        """The likes before a time, without their strengths, which later rows may have raised."""
        assert self.times is not None
        repeats = None if self.repeats is None else self.repeats[:, self.repeats[1] < time]
        return replace(self, strengths=None, repeats=repeats).only(self.times < time)

    @cached_property
    def pairs(self) -> Tensor:
        """Each entry's user and item, ``[2, entries]``."""
        return torch.stack([self.users[self.rows], self.items])

    @cached_property
    def lengths(self) -> Tensor:
        """The number of items in each history."""
        return self.offsets.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The history that each entry is in."""
        return torch.repeat_interleave(self.lengths)

    @cached_property
    def ages(self) -> Tensor:
        """For each entry, how many entries of its history are later."""
        if self.times is None:
            return torch.zeros_like(self.items)
        rows = self.rows.numpy()
        moments, ranks = np.unique(self.times.numpy(), return_inverse=True)
        keys = rows * len(moments) + ranks
        not_later = np.sort(keys).searchsorted(keys, "right")
        return torch.from_numpy(self.offsets.numpy()[rows + 1] - not_later)

    @property
    def like_entries(self) -> Tensor:
        """The entry of every like: the first ones, and then the repeats."""
        entries = torch.arange(len(self.items))
        return entries if self.repeats is None else torch.cat([entries, self.repeats[0]])

    @property
    def like_times(self) -> Tensor:
        """The time of each of :attr:`like_entries`, which is zero if the data has none."""
        times = torch.zeros_like(self.items) if self.times is None else self.times
        return times if self.repeats is None else torch.cat([times, self.repeats[1]])

    @cached_property
    def timeline(self) -> Timeline:
        """The likes in order of time. Without times, each history is one step."""
        # A single list spends its time on calls, and NumPy's cost less.
        entries, times = self.like_entries.numpy(), self.like_times.numpy()
        rows = self.rows.numpy()[entries]
        order = np.lexsort((times, rows))
        rows, times = rows[order], times[order]
        starts_step = np.ones(len(order), bool)
        starts_step[1:] = (times[1:] != times[:-1]) | (rows[1:] != rows[:-1])
        steps = starts_step.cumsum() - 1
        offsets = rows[starts_step].searchsorted(np.arange(len(self) + 1))
        ages = offsets[rows + 1] - 1 - steps
        return Timeline(*map(torch.from_numpy, (entries[order], steps, ages, offsets)))

    @cached_property
    def encoded(self) -> dict[object, Tensor]:
        """Where a scorer may keep what it has made of these histories."""
        return {}

    @cached_property
    def _repeat_offsets(self) -> Tensor:
        assert self.repeats is not None
        return torch.searchsorted(self.repeats[0], torch.arange(len(self.items) + 1))

    def fading(self, decay: float) -> Tensor:
        """Each entry's weight, if it is ``decay`` to the power of its age."""
        return torch.ones(len(self.items)) if decay == 1 else decay**self.ages

    def matrix(self, num_items: int, weights: Tensor | None = None) -> ops.SparseRows:
        """The histories as rows, with each entry's weight or else a one."""
        weights = torch.ones(len(self.items)) if weights is None else weights
        return ops.SparseRows(self.offsets, self.items.int(), weights, num_items)

    def contains(self, rows: Tensor, items: Tensor) -> Tensor:
        """Whether each of some histories has each item. The arguments broadcast."""
        return torch.isin(rows << 32 | items, self.rows << 32 | self.items)

    def mean_of(self, table: Tensor) -> Tensor:
        """The mean of each history's rows of ``table``. An empty history gets zeros."""
        return torch.nn.functional.embedding_bag(self.items, table, self.offsets[:-1], mode="mean")

    def rows_of(self, by_user: Tensor) -> Tensor:
        """Each user's row of a table. Users that it does not hold get zeros."""
        is_known = (self.users != NEW_USER) & (self.users < len(by_user))
        return by_user[self.users * is_known] * is_known[:, None]


def repeats_of(likes: Events, events: Events) -> Tensor | None:
    """:attr:`Histories.repeats` for the ``likes`` that some sorted ``events`` reduce to."""
    if likes.times is None or len(events) == len(likes) or len(likes) == 0:
        return None
    occasions = events.occasions()
    keys, wanted = likes.keys, occasions.keys
    entries = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    times = occasions.column("times")
    is_repeat = (keys[entries] == wanted) & (times > likes.times[entries])
    if not is_repeat.any():
        return None
    return torch.from_numpy(np.stack([entries[is_repeat], times[is_repeat]]))
