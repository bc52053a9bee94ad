"""Taking users out of a model."""

import secrets
from collections.abc import Callable, Set
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hakg_pyg.data import Dataset, Vocabulary
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender.changes import user_digest
from hakg_pyg.recommender.folding import ARROW, USER
from hakg_pyg.recommender.trained import Learned, TrainedModel
from hakg_pyg.scorers import Mixture, Scorer
from hakg_pyg.store import tested


def without_users(model: TrainedModel, users: Set[str], mark: str) -> TrainedModel:
    """A model that holds no id, event, attribute or vector of these users.

    Args:
        model: The model.
        users: Their ids.
        mark: Tells this erasure from any other of the same users.
    """
    data = model.data
    is_kept = torch.tensor([user not in users for user in data.user_ids], dtype=torch.bool)
    kept = is_kept.nonzero()[:, 0]
    if len(kept) == 0:
        raise HAKGError("That would remove every user whom the model learned from. Delete the run.")
    new_numbers = is_kept.cumsum(0) - 1

    def of_others(rows: Tensor) -> Tensor:
        """From a matrix whose first row is the users."""
        rows = rows[:, is_kept[rows[0]]]
        rows[0] = new_numbers[rows[0]]
        return rows

    def statements_of_others(statements: Vocabulary) -> Vocabulary:
        beginnings = tuple(USER + user + ARROW for user in users)
        return Vocabulary([own for own in statements if not own.startswith(beginnings)])

    def scorer_of_others(scorer: Scorer) -> Scorer:
        return scorer.with_users(kept)

    changes = model.changes
    rows = changes.rows
    for user in users:
        rows = rows.discard(user)
    model = model.with_changes(
        rows=rows,
        erased=changes.erased | dict.fromkeys(map(user_digest, sorted(users)), mark),
        has_new_erasure=True,
        learned_pairs=of_others(changes.learned_pairs),
        gained=statements_of_others(changes.gained),
        dropped=statements_of_others(changes.dropped),
    )
    events = data.events.select(is_kept.numpy()[data.events.users])
    others = replace(
        data,
        user_ids=Vocabulary(data.user_ids.array.take(kept.numpy())),
        events=replace(events, users=new_numbers.int().numpy()[events.users]),
        user_facts=of_others(data.user_facts),
    )
    return replace(
        model,
        data=_without_unused_attributes(others),
        mixture=model.mixture.map(scorer_of_others),
        tested=_tested_with(model, scorer_of_others),
        networks={name: _of_users(own, kept) for name, own in model.networks.items()},
    )


def _tested_with(model: TrainedModel, change: Callable[[Scorer], Scorer]) -> Mixture | Path | None:
    """A tested mixture that cannot be read is given up, since no erasure may wait for it."""
    try:
        return model.tested_mixture().map(change) if model.tested else None
    except HAKGError:
        return tested.LOST


def _without_unused_attributes(data: Dataset) -> Dataset:
    """A value that nobody has any more loses its text. It keeps its number, as weights go by it."""
    is_used = np.arange(data.num_entities) < data.num_items
    is_used[torch.cat([data.triples[0], data.triples[2], data.user_facts[2]])] = True
    prefixes = tuple(f"{relation}:" for relation in data.reading.get("user_facts", {}))
    ids = list(data.entity_ids)
    names = list(data.entity_names)
    for entity in np.flatnonzero(~is_used).tolist():
        if ids[entity].startswith(prefixes):
            ids[entity] = names[entity] = f"erased {secrets.token_hex(8)}"
    return replace(data, entity_ids=Vocabulary(ids), entity_names=Vocabulary(names))


def _of_users(network: Learned, kept: Tensor) -> Learned:
    """Serving does not read the weights, so all go if the model does not say which are users'."""
    if network.user_tables is None:
        return network._replace(weights={})
    tables = {
        name: own[kept] for name, own in network.weights.items() if name in network.user_tables
    }
    return network._replace(weights=network.weights | tables)
