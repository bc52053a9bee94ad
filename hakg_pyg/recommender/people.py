"""What each user has done: the data set's events, and the rows that were added since."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from hakg_pyg.data import Dataset, Events, Histories
from hakg_pyg.data.histories import NEW_USER, repeats_of
from hakg_pyg.recommender.changes import Changes
from hakg_pyg.recommender.ids import Ids


class People(Ids):
    """A data set's users. In the events that it gives, a user is a place among those asked for."""

    def __init__(self, data: Dataset) -> None:
        super().__init__("user", data.user_ids)
        self.data = data
        self._usual_strength = data.served_strength
        self._offsets = np.searchsorted(data.events.users, np.arange(len(self) + 1, dtype=np.int32))

    def events(self, users: Sequence[str], changes: Changes, items: Mapping[str, int]) -> Events:
        """All that some users have done, sorted.

        Args:
            users: Their ids, which need not be in the data set.
            changes: Holds their rows that are not in it. Those about unknown items have no effect.
            items: The number of each known item.
        """
        numbers = self._numbers_of(users)
        starts = self._offsets[numbers]
        counts = np.where(numbers == NEW_USER, 0, self._offsets[numbers + 1] - starts)
        places = np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
        known = self.data.events.select(places)
        known = replace(known, users=np.repeat(np.arange(len(users), dtype=np.int32), counts))
        if self.data.test_given:
            known = known.select(known.column("splits") < len(self.data.served_splits))

        rows = [
            (place, *row[1:])
            for place, user in enumerate(users)
            if user in changes.rows
            for row in changes.rows_of([user])
            if row[1] in items
        ]
        if not rows:
            return known
        new = Events.of_rows(rows)
        new = new.numbered(list(map(int, new.user_ids)), [items[item] for item in new.item_ids])
        return Events.chain([known, self.data.in_time(new, known).sorted().beyond(known)]).sorted()

    def strangers_events(self, items: Sequence[int], in_order: bool) -> Events:
        """Those of someone who has liked these items, oldest first or else all at once."""
        numbers = np.array(items, np.int32)
        times = None
        if self.data.events.times is not None:
            times = self.data.latest_time + 1 + np.arange(len(numbers)) * in_order
        return Events(np.zeros_like(numbers), numbers, times).sorted()

    def histories(self, users: Sequence[str], events: Events, pairs: Events) -> Histories:
        """What some users like, as scorers take it, from their events and what those reduce to."""
        likes = pairs.likes()
        strengths = None
        if self._usual_strength is not None:
            levels = likes.column("levels")
            strengths = torch.from_numpy(np.where(np.isnan(levels), self._usual_strength, levels))
        return Histories(
            offsets=torch.from_numpy(np.searchsorted(likes.users, np.arange(len(users) + 1))),
            items=torch.from_numpy(likes.items.astype(np.int64)),
            users=torch.from_numpy(self._numbers_of(users)),
            times=None if likes.times is None else torch.from_numpy(likes.times),
            strengths=strengths,
            repeats=repeats_of(likes, events),
        )

    def dated(self, new: Events, changes: Changes, items: dict[str, int]) -> Events:
        """Rows in their own ids, with the times that they are to have whenever they are read."""
        if new.times is not None or self.data.events.times is None:
            return new
        users = {user: place for place, user in enumerate(dict.fromkeys(new.user_ids))}
        ids = {item: place for place, item in enumerate(dict.fromkeys(new.item_ids))}
        # Even an item that is unknown needs a number, for the rows that wait for it.
        numbers = {item: items.get(item, len(items) + place) for item, place in ids.items()}
        known = self.events(list(users), changes, ChainMap(numbers, items))
        own_users = [users[user] for user in new.user_ids]
        own_items = [numbers[item] for item in new.item_ids]
        new = self.data.in_time(new.numbered(own_users, own_items), known)
        places = dict(zip(numbers.values(), ids.values(), strict=True))
        codes = np.array([places[item] for item in new.items.tolist()], np.int32)
        return replace(new, items=codes, user_ids=list(users), item_ids=list(ids))

    def _numbers_of(self, users: Sequence[str]) -> np.ndarray:
        return np.array([self.numbers.get(user, NEW_USER) for user in users], np.int64)
