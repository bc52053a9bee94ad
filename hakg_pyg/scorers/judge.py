"""Measuring scorers on held-out pairs."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.events import NEVER
from hakg_pyg.data.histories import Histories
from hakg_pyg.evaluation import SURPLUS, Evaluation, block_width, is_large
from hakg_pyg.evaluation.ranking import by_blocks
from hakg_pyg.scorers.base import Scorer
from hakg_pyg.scorers.mixture import ListKind, Mixture
from hakg_pyg.scorers.scores import CANDIDATES, Scores, own_items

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

        On a large catalogue they come from candidates, and the result says so.
        """
        mixture = ranker if isinstance(ranker, Mixture) else Mixture.of_one(ranker)
        users = self.users() if users is None else users[self.held_out.degree[users] > 0]
        length = min(k, self.seen.num_items)

        def lists_of(block: Tensor) -> list[Tensor]:
            return [self.scores(mixture, block, self.histories.select(block), k).top(length)[1]]

        top = users.new_zeros(0, length)
        if len(users):
            [top] = by_blocks(lists_of, users, block_width(self.seen.num_items))
        result = Evaluation.of(k, users, top, self.held_out)
        return replace(result, is_approximate=self.is_approximate)

    @property
    def is_approximate(self) -> bool:
        """Whether its lists come from candidates, so that they may lack some of the best items."""
        return is_large(self.seen.num_items) and not self.only_own

    @torch.no_grad()
    def scores(self, mixture: Mixture, users: Tensor, histories: Histories, k: int) -> Scores:
        """The scores of what may be in some users' lists. Items that were added later may not.

        Args:
            mixture: What scores.
            users: A block of users.
            histories: Theirs.
            k: The length of a list.
        """
        num_items = self.seen.num_items
        if self.only_own:
            items = own_items(histories)
        elif self.is_approximate:
            items = mixture.candidates(histories, max(CANDIDATES, SURPLUS * k))
        else:
            return Scores(self.seen.hide_(mixture.total(histories), users)[:, :num_items])
        total = mixture.total(histories, items).masked_fill_(items >= num_items, -torch.inf)
        scores = Scores(total, items)
        offsets, entries = ops.entries_of(self.seen.ptr, users)
        scores.hide_(torch.repeat_interleave(offsets.diff()), self.seen.items[entries])
        return scores
