"""Measuring a mixture on the test pairs, some users at a time."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from hakg_pyg import ops, progress
from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import Evaluation
from hakg_pyg.scorers import Judge, ListKind, Mixture

_BY_USER = ("users", "top", "hits", "relevant")  # the fields of an evaluation


def evaluate_on_test(
    mixture: Mixture, data: Dataset, k: int, users: Tensor | None, kind: ListKind
) -> Evaluation:
    """:meth:`TrainedModel.evaluate`, with a mixture that has not learned the test pairs."""
    ranker = mixture.for_list(kind)
    wanted = None if users is None else users.unique()
    parts = progress.bar("testing", data.in_parts(), total=data.num_parts)
    with ops.dividing(ops.count_processes() > 1 and not data.is_share):
        results = [Judge.of(part, "test", kind).evaluate(ranker, wanted, k) for part in parts]
    result = _joined(data.from_shares(_joined(results)))
    if users is None:
        return result
    places = torch.searchsorted(result.users, users[torch.isin(users, result.users)])
    return replace(result, **{name: getattr(result, name)[places] for name in _BY_USER})


def report_on_test(data: Dataset, result: Evaluation) -> dict[str, Any]:
    """See :meth:`TrainedModel.report`."""
    is_known_item = data.popularity("train") + data.popularity("valid") > 0
    results = defaultdict(list)
    counts: Counter[str] = Counter()
    for part in data.in_parts():
        known_users = torch.cat([part.train[0], part.valid[0]])
        has_history = known_users.bincount(minlength=data.num_users)[part.test[0]] > 0
        groups = {
            "users with history": has_history,
            "users without history": ~has_history,
            "new items": ~is_known_item[part.test[1]],
        }
        for name, chosen in groups.items():
            held_out = ops.History(part.test[:, chosen], data.num_users, data.num_items)
            results[name].append(Evaluation.of(result.k, result.users, result.top, held_out))
            counts[name] += int(chosen.sum())
        if data.has_times:
            taken = part.taken("test")
            known = ops.History(part.likes("train", "valid").pairs, data.num_users, data.num_items)
            counts.update(taken=taken.size(1), again=int(known.contains(*taken).sum()))

    counts = sum(data.from_shares(counts), Counter())
    apart = {}
    for name, own in results.items():
        group = _joined(data.from_shares(_joined(own)))
        if len(group.users):
            apart[name] = group.means() | {"users": len(group.users), "pairs": counts[name]}
    report: dict[str, Any] = {"test": result.means(), "test_groups": apart}
    if result.is_approximate:
        report["approximate"] = True
    if counts["again"]:
        report["repeats"] = counts["again"] / counts["taken"]
    return report


def _joined(results: list[Evaluation]) -> Evaluation:
    by_user: dict[str, Any] = {
        name: torch.cat([getattr(own, name) for own in results]) for name in _BY_USER
    }
    return replace(results[0], **by_user)
