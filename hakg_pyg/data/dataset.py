"""Events and facts, numbered and split: what readers return and the trainer takes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from hakg_pyg.data.content import Content
from hakg_pyg.data.events import LIKE, NEVER, Events, is_among
from hakg_pyg.data.histories import Histories, repeats_of
from hakg_pyg.data.options import Options
from hakg_pyg.data.split import SPLIT_NAMES, TRAIN, cut
from hakg_pyg.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

TARGET = ("user", "interacts", "item")
_VOCABULARIES = ("user_ids", "entity_ids", "entity_names")
_LOGS = ("events", "guests")
_DAY = 86_400
_EVENTS_IN_A_PART = 2**21
_SAMPLED_EVENTS = 3_000_000
_SAMPLED_FOR_AN_ITEM = 30
_LEAST_SAMPLING = 1.5  # a sample is not worth taking from data that is less than so much larger


@dataclass(frozen=True, eq=False)
class Dataset:
    """Users, entities and relations are numbered from zero, and items are the first entities.

    ``events`` is all that users did, sorted. The splits are views of it: each is an int64 tensor
    ``[2, pairs]`` of (user, item) that the user came to like in it, sorted, without repeats and
    disjoint from the others. ``triples`` is ``[3, triples]`` of (head, relation, tail), without
    repeats or inverses.
    """

    is_share: ClassVar[bool] = False  # see :class:`~hakg_pyg.data.shares.Share`

    user_ids: Vocabulary
    entity_ids: Vocabulary
    entity_names: Vocabulary  # the id, where there is no name
    relation_ids: list[str]
    relation_names: list[str]
    num_items: int
    events: Events
    triples: Tensor
    # False if the test events were cut from the user's own, which serving gets back.
    test_given: bool = True
    hierarchical: list[int] | None = None  # relations that the source marks as hierarchical
    notes: dict[str, int] = field(default_factory=dict)  # what the reader dropped, by cause
    # [3, facts] of (user, relation, entity)
    user_facts: Tensor = field(default_factory=lambda: torch.empty(3, 0, dtype=torch.int64))
    # The likes in baskets that have no user, sorted. They all have the user number zero.
    guests: Events = field(default_factory=lambda: Events.of_rows([]))
    # The rules by which the source was read, so that later rows and facts are read alike.
    reading: dict[str, Any] = field(default_factory=dict)
    # For people: what each column was taken to be, and which files were not read.
    remarks: list[str] = field(default_factory=list)
    content: Content = field(default_factory=Content)  # the items' descriptions and vectors

    @property
    def train(self) -> Tensor:
        """The pairs that are liked by the end of the training split."""
        return self.liked("train").pairs

    @property
    def valid(self) -> Tensor:
        """The pairs that come to be liked in the validation split."""
        return self.liked("valid").pairs

    @property
    def test(self) -> Tensor:
        """The pairs that come to be liked in the test split."""
        return self.liked("test").pairs

    @property
    def times(self) -> dict[str, Tensor]:
        """By split, when each of its pairs was first liked. Empty if the source has no times."""
        return self._by_split("times")

    @property
    def has_times(self) -> bool:
        """Whether the source says when things happened."""
        return self.events.times is not None

    @property
    def strengths(self) -> dict[str, Tensor]:
        """By split, the strength of each of its pairs. Empty if the source has none."""
        return self._by_split("strengths")

    @cached_property
    def disliked(self) -> dict[str, Tensor]:
        """By split, the pairs that a user touched in it and then did not like, if it has any."""
        pairs = {name: self.outcome(name).unliked().pairs for name in SPLIT_NAMES}
        return {name: own for name, own in pairs.items() if own.size(1)}

    @property
    def served_splits(self) -> tuple[str, ...]:
        """The splits that make up users' histories. Only a test file of the user's stays out."""
        return SPLIT_NAMES[:-1] if self.test_given else SPLIT_NAMES

    def events_of(self, *splits: str) -> Events:
        """The events of some of the splits ``"train"``, ``"valid"`` and ``"test"``."""
        return self.events.select(self._is_in(*splits))

    def outcome(self, *splits: str) -> Events:
        """The events of some splits, :meth:`~Events.reduced` together.

        Held-out splits follow on those before them, and hold no pair that was liked already.
        """
        if "train" in splits:
            return self.events_of(*splits).reduced()
        touched = self.events.of_same_pairs(self._is_in(*splits))

        def by_end_of(split: int) -> Events:
            return touched.select(touched.column("splits") <= split).reduced()

        places = sorted(map(SPLIT_NAMES.index, splits))
        pairs = by_end_of(places[-1])
        for earlier in range(places[0]):
            was_liked = is_among(pairs.keys, by_end_of(earlier).likes().keys)
            pairs = pairs.select(~was_liked | (pairs.verdicts != LIKE))
        return pairs

    def likes(self, *splits: str) -> Events:
        """An event for each pair that is liked in the :meth:`outcome` of some splits."""
        return self.outcome(*splits).likes()

    def liked(self, *splits: str) -> Histories:
        """Those :meth:`likes` as every user's history."""
        if ("liked", splits) in self.memo:
            return self.memo["liked", splits]
        likes = self.likes(*splits)
        strengths = None
        if self.has_strengths:
            assert likes.levels is not None
            is_unsaid = np.isnan(likes.levels)
            usual = self.usual_strength if is_unsaid.any() else 0
            strengths = torch.from_numpy(np.where(is_unsaid, usual, likes.levels))
        times = None if likes.times is None else torch.from_numpy(likes.times)
        repeats = None if times is None else repeats_of(likes, self.events_of(*splits))
        histories = Histories.of(likes.pairs, self.num_users, times, strengths, repeats)
        if len(splits) == 1:
            self.memo["liked", splits] = histories
        return histories

    def taken(self, split: str) -> Tensor:
        """The pairs that are liked in a held-out split, whether or not they were before."""
        if self.events.times is None:  # then a pair in two splits is a leak, and no repeat
            return self.liked(split).pairs
        return self.events_of(split).reduced().likes().pairs

    def seen(self, *splits: str) -> Tensor:
        """Every pair of these splits that a user touched, liked or not."""
        return self.outcome(*splits).pairs

    def popularity(self, *splits: str) -> Tensor:
        """Each item's number of liked pairs in these splits."""
        if ("popularity", splits) not in self.memo:
            items = (torch.from_numpy(part.likes(*splits).items) for part in self.in_parts())
            counts = sum(own.bincount(minlength=self.num_items) for own in items)
            self.memo["popularity", splits] = sum(self.from_shares(counts))
        return self.memo["popularity", splits]

    def count_pairs(self, *splits: str) -> int:
        """How many pairs are liked in these splits."""
        return int(self.popularity(*splits).sum())

    @cached_property
    def served_popularity(self) -> np.ndarray:
        """The :meth:`popularity` in the served splits."""
        return self.popularity(*self.served_splits).numpy()

    @cached_property
    def served_strength(self) -> float | None:
        """The :attr:`usual_strength` of the served splits, if they have strengths."""
        if self.events.levels is None and self.events.amounts is None:
            return None
        served = self.as_training(*self.served_splits)
        return served.usual_strength if served.has_strengths else None

    def in_parts(self) -> Iterator["Dataset"]:
        """The events of some users at a time, so that what is made of them stays small."""
        if self.num_parts == 1 and not self.is_share:
            return iter([self])
        return map(self.with_only, self.by_users(self.num_parts))

    @property
    def num_parts(self) -> int:
        """How many :meth:`in_parts` gives."""
        return len(self.events) // max(_EVENTS_IN_A_PART, 4 * self.num_users) + 1

    def by_users(self, parts: int) -> Iterator[Events]:
        """The events in about equal parts, which copy nothing and divide no user's."""
        users = self.events.users
        ends = users.searchsorted(users[len(users) * np.arange(1, parts) // parts])
        for start, stop in pairwise([0, *ends, len(users)]):
            yield self.events.select(slice(start, stop))

    @property
    def is_large(self) -> bool:
        """Whether its :attr:`sample` leaves users out."""
        return self._sampled_share * _LEAST_SAMPLING < 1

    @property
    def sample(self) -> "Dataset":
        """The data set itself, or if it is large, all the events of some users.

        The sample of some of the splits holds all the users of the whole's.
        """
        return self._sample if self.is_large or self.is_share else self

    def draw_sample(self, *seed: int) -> "Dataset":
        """As :attr:`sample`, with the users that a seed draws."""
        share = self._sampled_share if self.is_large else 1
        is_drawn = np.random.default_rng(seed).random(self.num_users) < share
        own = self.events.select(is_drawn[self.events.users])
        return self.with_only(Events.chain(self.from_shares(own)))

    def with_only(self, events: Events) -> "Dataset":
        """A data set of some users' events, in which a like is as strong as it is here."""
        part = self.copy_as(Dataset, events)
        vars(part)["has_strengths"] = self.has_strengths
        vars(part)["usual_strength"] = self.usual_strength
        return part

    def copy_as[D: Dataset](self, kind: type[D], events: Events) -> D:
        """A data set of some class, with these events and all else as here."""
        values: dict[str, Any] = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values["events"] = events
        return kind(**values)

    def from_shares[T](self, own: T) -> list[T]:
        """What each process gives that holds a share of the users. Here, one holds them all."""
        return [own]

    def as_training(self, *splits: str) -> "Dataset":
        """A data set whose ``train`` holds the events of some splits, and which holds no others."""
        events = self.events_of(*splits)
        return replace(self, events=replace(events, splits=None), guests=self._guests_until(events))

    def recut(self, *splits: str) -> "Dataset":
        """The events of some splits, cut afresh into ``train`` and ``valid`` as they were read."""
        options = Options(**self.reading.get("splitting", {}) | {"test_share": 0.0})
        known = self.as_training(*splits)
        return replace(known, events=known._cut(options), test_given=False)

    def with_events(self, new: Events) -> "Dataset":
        """A data set that has these events too. Those that it lacked join ``train``."""
        known = self.events_of(*self.served_splits)
        new = self.in_time(new, known).sorted().beyond(known)
        return replace(self, events=Events.chain([self.events, new]).sorted())

    def with_guests(self, new: Events) -> "Dataset":
        """A data set that has these guests' likes too, but for those of items that it lacks.

        Args:
            new: In their own ids. Where they lack times, they are the latest.
        """
        if len(new) == 0:
            return self
        new = new.numbered(np.zeros(len(new.user_ids)), self.entity_ids.numbers(new.item_ids))
        new = new.select((new.items >= 0) & (new.items < self.num_items))
        times = None
        if self.events.times is not None:
            times = np.full(len(new), self.latest_time) if new.times is None else new.times
        new = Events(new.users, new.items, times, new.baskets).sorted()
        guests = Events.chain([self.guests, new.beyond(self.guests)]).sorted()
        return replace(self, guests=guests)

    def in_time(self, new: Events, known: Events) -> Events:
        """Further events, with times just if this data set has them.

        Args:
            new: Where they lack times, they happen now.
            known: What their users did before, sorted.
        """
        if self.events.times is None:
            return replace(new, times=None)
        if new.times is not None:
            return new
        return new.dated(known, max(self.latest_time, self._latest_of(known)))

    @cached_property
    def latest_time(self) -> int:
        """The time of the last event that is served. Dates in the future are taken for slips."""
        served = self.events_of(*self.served_splits)
        latest = self._latest_of(served)
        are_all_ahead = latest == NEVER and served.times is not None
        return int(served.column("times").max(initial=0)) if are_all_ahead else latest

    @cached_property
    def has_strengths(self) -> bool:
        """Whether any event of the training split says how strong it is."""
        columns = [own for own in (self.events.levels, self.events.amounts) if own is not None]
        return any((self._is_in("train") & ~np.isnan(own)).any() for own in columns)

    @cached_property
    def usual_strength(self) -> float:
        """What a like counts as if no row gives its strength: the median of the training split."""
        if not self.has_strengths:
            return 1.0
        levels = self.likes("train").column("levels")
        return 1.0 if np.isnan(levels).all() else float(np.nanmedian(levels))

    @property
    def num_users(self) -> int:
        return len(self.user_ids)

    @property
    def num_entities(self) -> int:
        return len(self.entity_ids)

    @property
    def num_relations(self) -> int:
        return len(self.relation_ids)

    @property
    def first_inverse(self) -> int:
        """Inverse relations are numbered from here: after the last relation that has a triple."""
        return int(self.triples[1].max()) + 1 if self.triples.size(1) else 1

    @cached_property
    def item_ids(self) -> list[str]:
        return self.entity_ids[: self.num_items]

    def to_hetero_data(self, pairs: Tensor | None = None) -> "HeteroData":
        """The graph for ``HAKGNet``.

        Args:
            pairs: The ``TARGET`` edges. By default they are the training pairs.
        """
        from torch_geometric.data import HeteroData  # importing PyG takes seconds, and loads pandas

        data = HeteroData()
        data["user"].num_nodes = self.num_users
        data["item"].num_nodes = self.num_items
        data["entity"].num_nodes = self.num_entities - self.num_items
        if self.content.vectors:
            data["item"].x = self.content.features()
        data[TARGET].edge_index = self.train if pairs is None else pairs
        ends = self.triples[[0, 2]]
        offset = {"item": 0, "entity": self.num_items}
        is_item = ends < self.num_items
        for head in offset:
            for tail in offset:
                chosen = (is_item[0] == (head == "item")) & (is_item[1] == (tail == "item"))
                if chosen.any():
                    store = data[head, "fact", tail]
                    offsets = ends.new_tensor([[offset[head]], [offset[tail]]])
                    store.edge_index = ends[:, chosen] - offsets
                    store.edge_type = self.triples[1, chosen]
        return data

    def state(self) -> dict[str, Any]:
        """The data set as tensors and plain values."""
        state = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        for log in _LOGS:
            state[log] = {name: torch.from_numpy(own) for name, own in state[log].columns.items()}
        state["content"] = self.content.state()
        return state | {name: state[name].state() for name in _VOCABULARIES}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Dataset":
        """The inverse of :meth:`state`."""
        rebuilt: dict[str, Any] = {
            name: Vocabulary.from_state(state[name]) for name in _VOCABULARIES
        }
        for log in _LOGS:
            rebuilt[log] = Events(**{name: own.numpy() for name, own in state[log].items()})
        rebuilt["content"] = Content.from_state(state["content"])
        return Dataset(**state | rebuilt)

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Where what is costly to make of this data set, and is asked for often, may be kept."""
        return {}

    @cached_property
    def _sampled_share(self) -> float:
        size = max(_SAMPLED_EVENTS, _SAMPLED_FOR_AN_ITEM * self.num_items)
        return size / max(sum(self.from_shares(len(self.events))), 1)

    @cached_property
    def _sample(self) -> "Dataset":
        return self.draw_sample(0)

    def _cut(self, options: Options) -> Events:
        return cut(self.events, options)

    def _by_split(self, column: str) -> dict[str, Tensor]:
        if not getattr(self, f"has_{column}"):
            return {}
        return {name: getattr(self.liked(name), column) for name in SPLIT_NAMES}

    def _is_in(self, *splits: str) -> np.ndarray:
        is_in = np.zeros(len(self.events), bool)
        own = TRAIN if self.events.splits is None else self.events.splits
        for name in splits:
            is_in |= own == SPLIT_NAMES.index(name)
        return is_in

    def _guests_until(self, known: Events) -> Events:
        """If some events are held out, so are the guests who came after all the others."""
        if self.guests.times is None or len(known) == len(self.events):
            return self.guests
        return self.guests.select(self.guests.times <= known.column("times").max(initial=NEVER))

    def _latest_of(self, events: Events) -> int:
        times = np.empty(0, np.int64) if events.times is None else events.times
        if per_second := self.reading.get("clock", {}).get("per_second"):
            times = times[times <= (time.time() + _DAY) * per_second]
        return int(times.max(initial=NEVER))
