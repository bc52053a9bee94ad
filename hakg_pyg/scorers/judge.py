"""Measuring scorers on held-out pairs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.events import NEVER
from hakg_pyg.data.histories import Histories
from hakg_pyg.evaluation import Evaluation, evaluate
from hakg_pyg.scorers.base import Scorer
from hakg_pyg.scorers.mixture import ListKind, Mixture

KNOWN_BEFORE = {"valid": ("train",), "test": ("train", "valid")}
_IN_ORDER_SHARE = 0.9  # of validation pairs that must be no earlier than their users' others


def is_later(data: Dataset, split: str) -> bool:
    """Whether a held-out split lies after the training pairs in time, and not among them."""
    if not data.times or not len(data.times[split]) or not len(data.times["train"]):
        return False
    return bool(data.times[split].median() >= data.times["train"].max())


def follows_in_order(data: Dataset) -> bool:
    """Whether histories have an order, which validation continues instead of filling gaps in it."""
    known = data.liked("train")
    if known.times is None or not ((known.times.diff() != 0) & (known.pairs[0].diff() == 0)).any():
        return False
    latest = torch.full((data.num_users,), NEVER).scatter_reduce_(
        0, known.pairs[0], known.times, "amax"
    )
    if data.valid.size(1) == 0:
        return data.reading.get("split") != "random"
    is_after = data.times["valid"] >= latest[data.valid[0]]
    return float(is_after.float().mean()) >= _IN_ORDER_SHARE


@dataclass(frozen=True, eq=False)
class Judge:
    """One held-out split, and what was known before it.

    Args:
        histories: What each user had liked.
        seen: The items that no list of theirs may hold.
        held_out: What they went on to like.
        is_later: See :func:`is_later`.
        only_own: Whether a list may hold only items of its history.
    """

    histories: Histories
    seen: ops.History
    held_out: ops.History
    is_later: bool = False
    only_own: bool = False

    @staticmethod
    def of(data: Dataset, split: str, kind: ListKind = "new") -> "Judge":
        """The judge of ``"valid"`` or ``"test"``, for lists of new items, all items or own ones."""
        known = KNOWN_BEFORE[split]
        histories = data.liked(*known)
        sizes = (data.num_users, data.num_items)
        if kind == "new":
            hidden, wanted = data.seen(*known), getattr(data, split)
        else:
            hidden, wanted = data.outcome(*known).dislikes().pairs, data.taken(split)
        if kind == "again":
            wanted = wanted[:, ops.History(histories.pairs, *sizes).contains(*wanted)]
        seen, held_out = ops.History(hidden, *sizes), ops.History(wanted, *sizes)
        return Judge(histories, seen, held_out, is_later(data, split), kind == "again")

    def users(self, at_most: int | None = None) -> Tensor:
        """The users who have held-out items, or a fixed sample of them."""
        users = self.held_out.degree.nonzero()[:, 0]
        order = torch.randperm(len(users), generator=torch.Generator().manual_seed(0))
        return users[order[:at_most].sort().values]

    def evaluate(
        self, ranker: Mixture | Scorer, users: Tensor | None = None, k: int = 20
    ) -> Evaluation:
        """Judge the lists of ``users``, by default everyone who has held-out items.

        Items that were added after the data set's are in no list.
        """
        score = ranker.total if isinstance(ranker, Mixture) else ranker.score

        def score_users(block: Tensor) -> Tensor:
            histories = self.histories.select(block)
            scores = score(histories)[:, : self.seen.num_items].contiguous()
            return histories.only_own(scores) if self.only_own else scores

        return evaluate(score_users, self.seen, self.held_out, k, users)
