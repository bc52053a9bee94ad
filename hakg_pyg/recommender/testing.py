"""Measuring a mixture on the test pairs."""

from typing import Any

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import Evaluation
from hakg_pyg.scorers import Judge, ListKind, Mixture


def evaluate_on_test(
    mixture: Mixture, data: Dataset, k: int, users: Tensor | None, kind: ListKind
) -> Evaluation:
    """:meth:`TrainedModel.evaluate`, with a mixture that has not learned the test pairs."""
    return Judge.of(data, "test", kind).evaluate(mixture.for_list(kind), users, k)


def report_on_test(data: Dataset, result: Evaluation) -> dict[str, Any]:
    """See :meth:`TrainedModel.report`."""
    known_users, known_items = torch.cat([data.train, data.valid], 1)
    has_history = torch.isin(data.test[0], known_users)
    groups = {
        "users with history": has_history,
        "users without history": ~has_history,
        "new items": ~torch.isin(data.test[1], known_items),
    }
    apart = {}
    for name, chosen in groups.items():
        held_out = ops.History(data.test[:, chosen], data.num_users, data.num_items)
        part = Evaluation.of(result.k, result.users, result.top, held_out)
        if len(part.users):
            apart[name] = part.means() | {"users": len(part.users), "pairs": int(chosen.sum())}
    report: dict[str, Any] = {"test": result.means(), "test_groups": apart}
    if repeats := len(Judge.of(data, "test", "again").held_out.items) if data.times else 0:
        report["repeats"] = repeats / data.taken("test").size(1)
    return report
