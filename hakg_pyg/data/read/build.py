"""From records in the source's own ids to a numbered, split ``Dataset``."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.events import Events, is_among
from hakg_pyg.data.ids import fold, in_order
from hakg_pyg.data.options import Options
from hakg_pyg.data.read import room
from hakg_pyg.data.read.derived import add_derived, content_of, distinct_facts, with_ancestors
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.split import SPLIT_NAMES, cut, method_of
from hakg_pyg.data.vocabulary import Vocabulary
from hakg_pyg.errors import HAKGError

Numbers = dict[str, int]


class Numbering:
    """The number of each user, item, entity and relation.

    Args:
        records: What is to be numbered.
        earlier: A data set whose ids keep their order, and come before the new ones of their kind.
    """

    def __init__(self, records: Records, earlier: Dataset | None = None) -> None:
        ends = set().union(*(triples.ends() for triples in records.triples))
        attributes = {value for facts in records.user_facts for value in facts.tails.values}
        self.users = _numbered(earlier.user_ids if earlier else [], records.all_users())
        self.items = _numbered(earlier.item_ids if earlier else [], records.all_items())
        # What only users have comes last, so that a table of users renumbers nothing.
        known = [*self.items, *(earlier.entity_ids if earlier else [])]
        self.entities = _numbered(known, ends, attributes)
        self.relations = _numbered(
            earlier.relation_ids if earlier else [],
            _relations(records.triples),
            _relations(records.user_facts),
        )

    def events(self, rows: Events) -> Events:
        """Rows in the source's own ids, as numbers."""
        users = [self.users[user] for user in rows.user_ids]
        return rows.numbered(users, [self.items[item] for item in rows.item_ids])

    def facts(self, parts: list[Triples], heads: Numbers) -> np.ndarray:
        """Triples as numbers, ``[3, triples]``."""
        count = sum(len(part.heads.codes) for part in parts)
        room.require_room(room.TRIPLE * count, f"{count:,} triples")
        numbered = [
            np.stack(
                [
                    part.heads.numbered(heads),
                    part.relations.numbered(self.relations),
                    part.tails.numbered(self.entities),
                ]
            )
            for part in parts
        ]
        return np.hstack([np.empty((3, 0), dtype=np.int64), *numbered])

    def id_fields(self, entity_names: dict[str, str], relation_names: dict[str, str]) -> dict:
        """The fields of a ``Dataset`` that hold ids and names."""
        return {
            "user_ids": Vocabulary(list(self.users)),
            "entity_ids": Vocabulary(list(self.entities)),
            "entity_names": Vocabulary([entity_names.get(own, own) for own in self.entities]),
            "relation_ids": list(self.relations),
            "relation_names": [relation_names.get(name, name) for name in self.relations],
            "num_items": len(self.items),
        }

    def warn_of_lookalikes(self) -> None:
        """Some systems do tell ids apart by case alone, so these are never merged."""
        kinds = {"user": self.users, "item or entity": self.entities, "relation": self.relations}
        for kind, ids in kinds.items():
            first_spellings: dict[str, str] = {}
            alike = []
            for own in ids:
                folded = own if own.isascii() and own.isdecimal() else fold(own)
                if (first := first_spellings.setdefault(folded, own)) != own:
                    alike.append(f"{first[:60]!a} and {own[:60]!a}")
            if alike:
                message = f"{kind} ids that look alike are kept apart, such as {alike[0]}"
                warnings.warn(f"{message} ({len(alike):,} in all)", stacklevel=2)


def build(records: Records, options: Options) -> Dataset:
    """Numbers and splits the records, and uses up their rows."""
    texts = add_derived(records)
    numbering = Numbering(records)
    numbering.warn_of_lookalikes()
    test_given = "test" in records.rows
    events = _split(records, numbering, options)

    triples = numbering.facts(records.triples, numbering.entities)
    distinct_triples = distinct_facts(triples)
    records.notes["repeated triples"] += triples.shape[1] - distinct_triples.size(1)
    ids = numbering.id_fields(records.entity_names, records.relation_names)
    data = Dataset(
        **ids,
        events=events,
        triples=distinct_triples,
        user_facts=distinct_facts(numbering.facts(records.user_facts, numbering.users)),
        test_given=test_given,
        hierarchical=options.find_hierarchical(ids["relation_ids"], ids["relation_names"]),
        notes=dict(+records.notes),
        reading=records.rules,
        remarks=records.remarks,
        content=content_of(records, texts, numbering.items),
    )
    return with_ancestors(data.with_guests(records.guests))


def _split(records: Records, numbering: Numbering, options: Options) -> Events:
    given: dict[str, Events] = {}
    for name in [name for name in SPLIT_NAMES if name in records.rows]:
        rows = len(records.rows[name])
        events = numbering.events(records.rows.pop(name)).sorted()
        pairs = events.count_pairs()
        records.notes["repeated pairs"] += rows - pairs
        if name == "train" and not any(len(part.reduced().likes()) for part in events.parts()):
            raise HAKGError(f"there are no interactions to train on{_why_none(pairs, records)}")
        for earlier_name, count in _count_leaks(events, given).items():
            records.notes[f"{name} pairs also in {earlier_name}"] += count
        given[name] = events

    events = given.pop("train")
    records.rules["splitting"] = {
        "split": options.split,
        "split_seed": int(options.split_seed),
        "valid_share": float(options.valid_share),
    }
    if len(given) < 2:
        records.rules["split"] = method_of(events, options)
    shares: dict[str, Any] = {f"{name}_share": 0.0 for name in given}
    events = cut(events, replace(options, **shares))
    if not given:
        return events
    events = Events.chain([events, *(_as_split(given.pop(own), own, events) for own in [*given])])
    return events.sorted()


def _count_leaks(events: Events, earlier: dict[str, Events]) -> dict[str, int]:
    """For each earlier split, how many of these events' pairs it is the first to like."""
    counts = dict.fromkeys(earlier, 0)
    for part in events.parts() if earlier and len(events) else []:
        keys = part.reduced().keys
        for name, theirs in earlier.items():
            start = theirs.users.searchsorted(part.users[0])
            stop = theirs.users.searchsorted(part.users[-1], "right")
            shared = theirs.select(slice(start, stop))
            is_leaked = is_among(keys, shared.select(shared.first_likes()).keys)
            counts[name] += int(is_leaked.sum())
            keys = keys[~is_leaked]
    return counts


def _as_split(events: Events, name: str, training: Events) -> Events:
    """A given split. It has times just if the training rows do, and else their latest."""
    times = None if training.times is None else events.times
    if training.times is not None and times is None:
        times = np.full(len(events), training.times.max())
    splits = np.full(len(events), SPLIT_NAMES.index(name), np.int8)
    return replace(events, times=times, splits=splits)


def _why_none(pairs: int, records: Records) -> str:
    causes = [f"{cause}: {count:,}" for cause, count in records.notes.items() if count]
    if pairs:
        causes.append(f"pairs that are not likes: {pairs:,}")
    elif records.notes["rows with no user"]:
        causes.append("if another column has the users, name it with --user-column")
    return "".join(f"; {cause}" for cause in [*causes, *records.remarks[:1]])


def _numbered(first: Sequence[str], *groups: set[str]) -> Numbers:
    ids = dict.fromkeys(first)
    for group in groups:
        ids.update(dict.fromkeys(in_order(group)))
    return {own: number for number, own in enumerate(ids)}


def _relations(parts: list[Triples]) -> set[str]:
    return {relation for part in parts for relation in part.relations.values}
