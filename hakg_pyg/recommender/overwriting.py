"""A model is never replaced by one that lacks a change which was made to it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hakg_pyg.data import Dataset, Events
from hakg_pyg.data.events import LIKE, is_among
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender.changes import Changes, user_digest
from hakg_pyg.recommender.folding import ARROW, after_learning, among, folded, statements, without


def require_changes(run: Path, data: Dataset, changes: Changes, new: Dataset) -> None:
    """Refuse a successor whose data would undo what came after a model's training.

    Args:
        run: The folder, for the message.
        data: The data set of the model in it.
        changes: That model's changes.
        new: The successor's data set, with its own changes folded in.
    """
    if not (changes.rows or changes.described or changes.updates or changes.erased):
        return
    old = folded(data, changes)
    changes = after_learning(changes, data, old)
    added = old.item_ids[old.num_items - changes.learned_items :]
    kept = {*new.item_ids, *changes.removed}
    lost: dict[str, list] = {
        "items": [item for item in added if item not in kept],
        "interactions": _lost_pairs(old, changes, new),
        "guests' purchases": _lost_purchases(old, changes, new),
        "facts": _lost_facts(old, changes, new),
        "erasures of users": _erased_users(old, changes, new),
    }
    listed = [f"{kind} ({len(own):,}, such as {own[0]!r})" for kind, own in lost.items() if own]
    if listed:
        raise HAKGError(
            f"{run} holds {' and '.join(listed)} from after its training, and replacing it would "
            "lose them. Make the same changes in the data, choose another folder, or delete its "
            "model.pt to give them up."
        )


def _lost_pairs(old: Dataset, changes: Changes, new: Dataset) -> list[tuple[str, str]]:
    """Those that the new data lacks, or knows less of without knowing anything later."""
    users = old.user_ids.numbers(new.user_ids)
    items = old.entity_ids.numbers(new.item_ids)
    changed = Events.of_pairs(changes.learned_pairs).keys
    theirs = new.events.numbered(users, items)
    theirs = theirs.select(is_among(theirs.keys, changed)).sorted()
    ours = old.events_of(*old.served_splits)
    ours = ours.select(is_among(ours.keys, changed))
    is_there = is_among(ours.keys, theirs.keys)
    missing = ours.select(~is_there).reduced()
    ours = ours.select(is_there)

    before = ours.reduced()
    after = theirs.reduced()
    is_weaker = (before.verdicts == LIKE) & (after.column("levels") < before.column("levels"))
    is_lost = (after.verdicts != before.verdicts) | is_weaker
    if ours.times is not None and theirs.times is not None:
        then, now = (own.last_times(before.keys) for own in (ours, theirs))
        counts = [np.unique_counts(own.keys).counts for own in (ours, theirs)]
        is_lost = (is_lost & (now <= then)) | ((now < then) & (counts[1] < counts[0]))
    lost = Events.chain([missing, before.select(is_lost)]).pairs.t().tolist()
    return [(old.user_ids[user], old.entity_ids[item]) for user, item in lost]


def _lost_purchases(old: Dataset, changes: Changes, new: Dataset) -> list[str]:
    """The items that the new data lacks in guests' baskets. A basket may have gained a user."""
    baskets, items = changes.learned_baskets.numpy()
    if len(baskets) == 0:
        return []
    numbers = new.entity_ids.numbers(old.item_ids)[items]
    logs = [own for own in (new.guests, new.events) if own.baskets is not None]
    is_there = (numbers < 0) | (numbers >= new.num_items)  # no guest can have what is not an item
    for log in logs:
        theirs = log.select(np.isin(log.column("baskets"), baskets))
        kept = pd.MultiIndex.from_arrays([theirs.baskets, theirs.items])
        is_there |= pd.MultiIndex.from_arrays([baskets, numbers]).isin(kept)
    return [old.item_ids[item] for item in items[~is_there]]


def _lost_facts(old: Dataset, changes: Changes, new: Dataset) -> list[str]:
    facts = statements(new)
    lost = without(changes.gained.array, facts).to_pylist()
    lost += [f"{own} no more" for own in among(changes.dropped.array, facts).to_pylist()]
    # A value's range says nothing of the value once the ranges are drawn anew.
    redrawn = {
        relation
        for kind in ("facts", "user_facts")
        for relation, rule in new.reading.get(kind, {}).items()
        if rule.get("bins") != old.reading.get(kind, {}).get(relation, {}).get("bins")
    }

    def matters(head: str, relation: str, *_: str) -> bool:
        return head not in changes.removed and relation not in redrawn

    return [own for own in lost if matters(*own.split(ARROW))]


def _erased_users(old: Dataset, changes: Changes, new: Dataset) -> list[str]:
    """The new data's users who were erased, and have not come back since."""
    strangers = without(new.user_ids.array, old.user_ids.array).to_pylist()
    return [user for user in strangers if user_digest(user) in changes.erased]


def with_removals(changes: Changes, old: Changes) -> Changes:
    """A successor's changes, in which removed items stay removed and erased users erased."""
    removed = changes.removed | old.removed
    return replace(changes, removed=removed, erased=changes.erased | old.erased)
