"""The migration of stored format 2.

It held one entry for each pair, where there are now events, and its ids as lists. Each pair
becomes one event that reduces to it.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hakg_pyg.data import Dataset, Events, Vocabulary
from hakg_pyg.data.events import DISLIKE, LIKE, is_among
from hakg_pyg.data.read.times import find_rate
from hakg_pyg.data.split import SPLIT_NAMES
from hakg_pyg.errors import HAKGError
from hakg_pyg.fingerprint import fingerprint
from hakg_pyg.scorers import NETWORK, ItemFacts
from hakg_pyg.store.format2_rivals import ADDED_SETTINGS, migrate_weights
from hakg_pyg.store.old_repr import reprs

_IDS = ("user_ids", "entity_ids", "entity_names")
_PAIR_FIELDS = (*SPLIT_NAMES, "times", "strengths", "disliked")
_SUCCESSORS = {
    **dict.fromkeys(("sharp", "strength", "walks"), "blend"),
    **dict.fromkeys(("latest", "recent", "recent-walks", "followers"), "latest"),
    **dict.fromkeys(("buzz", "trend", "season"), "trend"),
    "bias": "popularity",
}
_ALL_SCORERS = (
    *(NETWORK, "blend", "niche", "latest", "facts", "popularity", "peers", "trend"),
    *("repeats", "baskets"),
)
FIELDS = (  # of a data set, in the order in which they were digested
    *(*_IDS, "relation_ids", "relation_names", "num_items", *SPLIT_NAMES, "triples"),
    *("test_given", "hierarchical", "times", "strengths", "disliked", "user_facts"),
)


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The content of a format-3 model, from that of a format-2 model."""
    metrics = old["metrics"]
    # A model that began in format 1 took the 7.0 of a column of floats for an id.
    is_from_format_1 = "scorers" not in metrics
    users = _without_floats(old["data"]["user_ids"]) if is_from_format_1 else {}
    entities = _without_floats(old["data"]["entity_ids"]) if is_from_format_1 else {}
    ids = {"user_ids": users, "entity_ids": entities, "entity_names": entities}
    respelled = {
        name: [new.get(own, own) for own in old["data"][name]] for name, new in ids.items()
    }
    data = dataset(old["data"] | respelled)

    changes = old.get("changes", {})
    rows = _rows(changes["touches"], data, users, entities) if changes else []
    waiting = dict.fromkeys(old["added"], []) | changes.get("described", {})
    waiting = {entities.get(item, item): facts for item, facts in waiting.items()}
    return {name: old[name] for name in ("mixture", "tested", "facts", "metrics")} | {
        "added": list(old["added"]),
        "data": _under(data, rows).state(),
        "recipe": _recipe(old["recipe"]),
        "networks": _networks(old),
        # Its weights may cancel each other, so the first update is to choose them again.
        "choices": {"seed": metrics["seed"], "scorers": metrics.get("scorers"), "pairs": 0},
        "changes": {
            "rows": rows,
            "described": _described(waiting, data, old),
            "names": dict(old["added"]),
            "removed": [entities.get(item, item) for item in changes.get("removed", [])],
            "updates": len(metrics.get("updates", [])),
            **{name: changes[name] for name in ("learned_pairs", "learned_items") if changes},
        },
    }


def migrate_checkpoint(old: dict[str, Any], data_digest: str) -> dict[str, Any]:
    """The content of a format-3 checkpoint. Its network goes on, and its mixture is chosen again.

    Args:
        old: The content of a format-2 checkpoint.
        data_digest: Today's digest of the data that it was trained on.
    """
    then = old["progress"]
    weights_of = partial(migrate_weights, old["identity"]["model"])
    # The stage after the refit was a short one, which now starts afresh.
    finished = {name: own for name, own in then["finished"].items() if name != "latest rows"}
    learner = None if "refit" in finished else then["learner"]
    if learner:
        learner = learner | {name: weights_of(learner[name]) for name in ("live", "averaged")}
    progress = {
        "history": then["history"],
        "best_epoch": then["best_epoch"],
        "best": weights_of(then["best"]),
        "finished": {name: weights_of(own) for name, own in finished.items()},
        "learner": learner,
    }
    return {
        "identity": _recipe(old["identity"]) | {"data": data_digest},
        "progress": {
            "networks": {NETWORK: progress},
            "choices": {},
            "seconds": then["seconds"],
        },
    }


def _recipe(old: dict[str, Any]) -> dict[str, Any]:
    recipe = old | ADDED_SETTINGS.get(old["model"], {}) | {"order": False}
    # The stored mixture serves as it is. These are the scorers that an update chooses from.
    scorers = list(dict.fromkeys(_SUCCESSORS.get(name, name) for name in old["scorers"]))
    if set(_ALL_SCORERS) - {NETWORK, "repeats", "baskets"} <= set(scorers):
        scorers = [name for name in _ALL_SCORERS if name != NETWORK or name in scorers]
    fixed = {name: own for name, own in old.get("fixed", {}).items() if name not in _SUCCESSORS}
    recipe |= {"scorers": scorers, "fixed": fixed}
    return recipe | {"cone_on": "raw"} if old.get("cone_on") == "input" else recipe


def _networks(old: dict[str, Any]) -> dict[str, Any]:
    if NETWORK not in old["recipe"]["scorers"]:
        return {}
    user_tables = ("net.user",) if old["recipe"]["model"] == "hakg" else None
    epochs = old["metrics"]["best_epoch"]
    weights = migrate_weights(old["recipe"]["model"], old["weights"])
    return {NETWORK: {"weights": weights, "epochs": epochs, "user_tables": user_tables}}


def dataset(old: dict[str, Any]) -> Dataset:
    """A data set from the fields that it had in format 1 or 2."""
    reading = dict(old.get("reading", {}))
    times = old.get("times", {})
    if times and "clock" in reading:
        rate = find_rate(torch.cat(list(times.values())).numpy(), reading["clock"])
        reading["clock"] = reading["clock"] | {"per_second": rate}
    reading["splitting"] = {"split": reading.get("split")}
    fields = {name: own for name, own in old.items() if name not in _PAIR_FIELDS}
    fields |= {name: Vocabulary(old[name]) for name in _IDS} | {"reading": reading}
    likes = Events.of_pairs(*(old[name] for name in SPLIT_NAMES))
    order = Events(*torch.cat([old[name] for name in SPLIT_NAMES], 1).numpy()).keys.argsort()
    if times:
        likes.times = torch.cat([times[name] for name in SPLIT_NAMES]).numpy()[order]
    if old.get("strengths"):
        strengths = torch.cat([old["strengths"][name] for name in SPLIT_NAMES]).numpy()
        setattr(likes, _strength_column(reading), strengths[order])
    data = Dataset(**fields, events=likes)

    disliked = old.get("disliked", {})
    dislikes = Events.of_pairs(*(disliked.get(name, old[name][:, :0]) for name in SPLIT_NAMES))
    if times:  # they had none. As of the end, no row that was read before can take one back.
        dislikes.times = np.full(len(dislikes), data.latest_time)
    if _strength_column(reading) == "amounts":
        dislikes.amounts = np.zeros(len(dislikes), np.float32)
    else:
        dislikes.verdicts = np.full(len(dislikes), DISLIKE, np.int8)
    return replace(data, events=Events.chain([likes, dislikes]).sorted())


def require_same_data(checkpoint: dict[str, Any], data: Dataset, run: Path) -> None:
    """Refuse to resume a format-2 checkpoint on other pairs than those that it has learned."""
    if not has_digest(data, checkpoint["identity"]["data"]):
        raise HAKGError(
            f"Cannot resume {run}: the data or its split has changed. The release that began it "
            "read several rows about one pair differently: finish it with that, or --overwrite it."
        )


def has_digest(data: Dataset, digest: str, names: tuple[str, ...] = FIELDS) -> bool:
    """Whether a checkpoint of format 1 or 2, from any Python, knew these fields by that digest."""
    fields = {name: getattr(data, name) for name in names}
    if "disliked" in fields and data.reading.get("split") in ("per-user", "leave-last-out"):
        pairs = torch.cat([data.train[:, :0], *data.disliked.values()], 1).unique(dim=1)
        fields["disliked"] = {"train": pairs} if pairs.size(1) else {}
    fields |= {name: list(fields[name]) for name in _IDS}
    return any(fingerprint(fields, spell) == digest for spell in reprs())


def _strength_column(reading: dict[str, Any]) -> str:
    """Strengths that were sums alone are amounts, to which later quantities and returns add."""
    roles = {"rating", "label", "event", "strength"}.intersection(reading.get("columns", {}))
    is_counted = reading.get("scale", {}).get("kind") == "amounts"
    return "amounts" if roles == ({"rating"} if is_counted else {"strength"}) else "levels"


def _rows(
    touches: dict[str, Any], data: Dataset, users: dict[str, str], entities: dict[str, str]
) -> list[list[Any]]:
    """The pairs that were added in service, as :meth:`Events.rows` has them."""
    events = Events(
        users=np.arange(len(touches["counts"])).repeat(touches["counts"].numpy()),
        items=touches["items"].numpy(),
        times=None if data.events.times is None else touches["time"].numpy(),
        verdicts=np.where(touches["liked"].numpy(), LIKE, DISLIKE),
        user_ids=[users.get(user, user) for user in touches["user_ids"]],
        item_ids=[entities.get(item, item) for item in touches["item_ids"]],
    )
    if data.has_strengths:
        setattr(events, _strength_column(data.reading), touches["strength"].numpy())
    return list(map(list, events.rows()))


def _under(data: Dataset, rows: list[list[Any]]) -> Dataset:
    """An added like stood in place of the data set's pair, where events would add up."""
    added = Events.of_rows(rows).likes()
    users = data.user_ids.numbers(added.user_ids)
    added = added.numbered(users, data.entity_ids.numbers(added.item_ids))
    added = added.select((added.users >= 0) & (added.items >= 0)).sorted()
    events = data.events
    is_served = events.column("splits") < len(data.served_splits)
    is_replaced = is_among(events.keys, added.keys) & is_served
    was_liked = events.column("verdicts") == LIKE
    places = added.keys.searchsorted(events.keys[is_replaced & was_liked])
    for name in {"times", "levels", "amounts"}.intersection(events.columns):
        events.columns[name][is_replaced & was_liked] = added.column(name)[places]
    return replace(data, events=events.select(~is_replaced | was_liked))


def _described(waiting: dict[str, list], data: Dataset, old: dict[str, Any]) -> dict[str, list]:
    """Each item's facts in ids. Only those that waited for an update were kept so."""
    facts = ItemFacts(**old["facts"])
    numbers = {item: number for number, item in enumerate([*data.item_ids, *old["added"]])}
    described = {}
    for item, own in waiting.items():
        described[item] = list(own)
        for relation, entity in torch.stack(facts.of(numbers[item]), 1).tolist():
            is_inverse, forward = divmod(relation, data.first_inverse)
            ends = [data.entity_ids[entity], data.entity_names[entity]]
            described[item].append([data.relation_ids[forward], *ends, bool(is_inverse)])
    return described


def _without_floats(ids: list[str]) -> dict[str, str]:
    taken = set(ids)
    whole = {own: own.removesuffix(".0") for own in ids}
    return {old: new for old, new in whole.items() if new.isdecimal() and new not in taken}
