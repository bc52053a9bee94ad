"""A data set that is divided among processes, each of which holds some users' events."""

from dataclasses import replace
from functools import cached_property
from statistics import median_low

import numpy as np

from hakg_pyg import ops
from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.events import NEVER, Events
from hakg_pyg.data.options import Options
from hakg_pyg.data.split import TRAIN, VALID, method_of


class Share(Dataset):
    """All the ids and facts, and the events of one process's users.

    Its :meth:`popularity` and its :attr:`sample` are those of the whole. So every process must ask
    for them alike, as for all else that is made with :meth:`from_shares`.
    """

    is_share = True

    @staticmethod
    def of(data: Dataset, count: int) -> list["Share"]:
        """A share for each of ``count`` processes. The first has the guests."""
        shares = [data.copy_as(Share, events) for events in data.by_users(count)]
        nobody = data.guests.select(np.arange(0))
        return [shares[0], *(replace(own, guests=nobody) for own in shares[1:])]

    def from_shares[T](self, own: T) -> list[T]:
        return ops.from_all(own)

    @cached_property
    def has_strengths(self) -> bool:
        return any(self.from_shares(self._alone.has_strengths))

    @cached_property
    def usual_strength(self) -> float:
        alone = self._alone
        medians = self.from_shares(alone.usual_strength if alone.has_strengths else np.nan)
        return float(np.nanmedian(medians)) if self.has_strengths else 1.0

    @property
    def _alone(self) -> Dataset:
        return self.copy_as(Dataset, self.events)

    def _cut(self, options: Options) -> Events:
        """A cut in time is made at one moment in all shares: the middle one of their own."""
        events = super()._cut(options)
        if method_of(events, options) != "time":
            return events
        times, is_held = events.column("times"), events.column("splits") == VALID
        start = times.min(where=is_held, initial=~NEVER)
        is_in_time = is_held.any() and start > times.max(where=~is_held, initial=NEVER)
        starts = [own for own in self.from_shares(start if is_in_time else None) if own is not None]
        if not starts:  # all likes have one time
            return events
        is_held = times >= median_low(starts)
        return replace(events, splits=np.where(is_held, np.int8(VALID), np.int8(TRAIN)))
