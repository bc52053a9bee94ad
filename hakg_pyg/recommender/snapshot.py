"""All that a request reads. It never changes, so readers need no lock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hakg_pyg.data import Events, Histories
from hakg_pyg.recommender.catalogue import Catalogue
from hakg_pyg.recommender.erasure import without_users
from hakg_pyg.recommender.ids import Id
from hakg_pyg.recommender.people import People
from hakg_pyg.recommender.trained import TrainedModel
from hakg_pyg.scorers import ListKind
from hakg_pyg.store.journal import Entry


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A model, with the indexes that serving needs.

    Args:
        model: The scorers, the data and the changes to it.
        users: The data set's users.
        items: The items.
    """

    model: TrainedModel
    users: People
    items: Catalogue

    @staticmethod
    def of(model: TrainedModel) -> "Snapshot":
        """Index a model."""
        return Snapshot(model, People(model.data), Catalogue(model))

    def everyone(self) -> list[str]:
        """The ids of the data set's users, and then of those who came later."""
        later = [user for user in self.model.changes.rows if user not in self.users.numbers]
        return [*self.users.ids, *sorted(later)]

    def knows(self, user: str) -> bool:
        """Whether a user is in the data set, or came later."""
        return user in self.users.numbers or user in self.model.changes.rows

    def known_user(self, key: Id) -> str:
        """The id of a user who must be known."""
        user = self.users.spelling(key)
        if not self.knows(user):
            raise self.users.unknown(key)
        return user

    def events(self, users: Sequence[str]) -> Events:
        """Some users' events as they are now. One who is unknown has none."""
        return self.users.events(users, self.model.changes, self.items.numbers)

    def histories(self, users: Sequence[str], events: Events | None = None) -> Histories:
        """What some users like now, or would if these were their events."""
        events = self.events(users) if events is None else events
        return self.users.histories(users, events, events.reduced())

    def serving(self, kind: ListKind) -> "Snapshot":
        """A snapshot whose mixture is that for one kind of list."""
        return replace(self, model=replace(self.model, mixture=self.model.mixture.for_list(kind)))

    def with_entries(self, entries: Sequence[Entry]) -> "Snapshot":
        """The next snapshot. Beside a journal's entries, it takes those that erase users."""
        for place, entry in enumerate(entries):
            if "erase" in entry:
                before = self.model.with_entries(entries[:place])
                erased = without_users(before, set(entry["erase"]), entry["mark"])
                return Snapshot.of(erased).with_entries(entries[place + 1 :])
        model = self.model.with_entries(entries)
        items = self.items
        if any("describe" in entry for entry in entries):
            items = Catalogue(model)
        elif model.changes.removed is not self.model.changes.removed:
            items = items.with_removed(model.changes.removed)
        return replace(self, model=model, items=items)
