"""A data set in figures."""

from typing import Any

import numpy as np

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.split import SPLIT_NAMES, TRAIN
from hakg_pyg.progress import bar


def count_unliked(dataset: Dataset) -> int:
    """How many pairs were seen and not liked."""
    return sum(len(part.reduced().unliked()) for part in dataset.events.parts())


def split_sizes(dataset: Dataset) -> dict[str, int]:
    """How many pairs came to be liked in each split."""
    return {name: dataset.count_pairs(name) for name in bar("counting pairs", SPLIT_NAMES)}


def describe(dataset: Dataset) -> dict[str, Any]:
    """Sizes, degrees, coverage, relations, duplicates and leaks, as values that JSON can hold.

    Degrees count the liked pairs of all splits. Duplicate pairs are the rows beyond a pair's
    first, such as reorders. A leak is a pair that an earlier split of the source had liked.

    Args:
        dataset: The data set to describe.
    """
    sizes = split_sizes(dataset)
    by_user = [_likes_by_user(dataset, name) for name in SPLIT_NAMES]
    by_item = [dataset.popularity(name).numpy() for name in SPLIT_NAMES]
    per_user = np.sum(by_user, axis=0)
    per_item = np.sum(by_item, axis=0)
    pairs = sum(sizes.values())
    head, _, tail = dataset.triples.numpy()
    ends = np.concatenate([head, tail[head != tail]])
    per_entity = np.bincount(ends, minlength=dataset.num_entities)
    covered = per_entity[: dataset.num_items] > 0
    trained_users = int(np.count_nonzero(by_user[TRAIN]))
    trained_items = int(np.count_nonzero(by_item[TRAIN]))

    notes = dict(dataset.notes)
    duplicates = {kind: notes.pop(f"repeated {kind}", 0) for kind in ("pairs", "triples")}
    leaks = {
        f"{later}_in_{earlier}": notes.pop(f"{later} pairs also in {earlier}", 0)
        for later, earlier in [("valid", "train"), ("test", "train"), ("test", "valid")]
    }
    return {
        "sizes": {
            "users": dataset.num_users,
            "items": dataset.num_items,
            "entities": dataset.num_entities,
            "relations": dataset.num_relations,
            "triples": len(head),
            "pairs": pairs,
            **sizes,
        },
        "seen_but_not_liked": count_unliked(dataset),
        "density": pairs / (dataset.num_users * dataset.num_items),
        "split": dataset.reading.get("split"),
        "test_given": dataset.test_given,
        "degrees": {
            "pairs_per_user": _spread(per_user),
            "pairs_per_item": _spread(per_item),
            "triples_per_item": _spread(per_entity[: dataset.num_items]),
            "triples_per_entity": _spread(per_entity),
        },
        "coverage": {
            "items_with_triples": int(covered.sum()),
            "share_of_items": float(covered.mean()),
            "items_without_pairs": int((per_item == 0).sum()),
            "users_without_pairs": int((per_user == 0).sum()),
            "items_only_held_out": int((per_item > 0).sum()) - trained_items,
            "users_only_held_out": int((per_user > 0).sum()) - trained_users,
        },
        "relations": _relations(dataset),
        "self_loops": int((head == tail).sum()),
        "duplicates": duplicates,
        "leaks": leaks,
        "dropped": notes,
        "remarks": list(dataset.remarks),
    }


def _likes_by_user(dataset: Dataset, split: str) -> np.ndarray:
    counts = np.zeros(dataset.num_users, np.int64)
    for part in dataset.in_parts():
        counts += np.bincount(part.likes(split).users, minlength=len(counts))
    return counts


def _relations(dataset: Dataset) -> list[dict[str, Any]]:
    triples = dataset.triples[1].bincount(minlength=dataset.num_relations).tolist()
    user_facts = dataset.user_facts[1].bincount(minlength=dataset.num_relations).tolist()
    return [
        {
            "id": dataset.relation_ids[number],
            "name": dataset.relation_names[number],
            "triples": triples[number],
            "user_facts": user_facts[number],
        }
        for number in range(dataset.num_relations)
    ]


def _spread(degrees: np.ndarray) -> dict[str, float]:
    return {
        "min": int(degrees.min()),
        "median": float(np.median(degrees)),
        "mean": float(degrees.mean()),
        "max": int(degrees.max()),
    }
