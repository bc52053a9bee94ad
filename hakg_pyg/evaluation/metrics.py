"""All-ranking evaluation, shared by every model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.evaluation.ranking import ScoreFunction, rank

PER_USER = ("recall", "ndcg", "precision", "hit_rate", "mrr", "map")
METRICS = (*PER_USER, "coverage", "novelty")


@dataclass(frozen=True)
class Evaluation:
    """Results for each user who has held-out items."""

    k: int
    users: Tensor
    top: Tensor  # [users, k] items
    hits: Tensor  # [users, k]
    relevant: Tensor  # each user's number of held-out items
    is_approximate: bool = False  # whether the lists came from candidates, and not from all items

    @staticmethod
    def of(k: int, users: Tensor, top: Tensor, held_out: ops.History) -> "Evaluation":
        """Judge the lists ``top`` of those ``users`` who have ``held_out`` items."""
        judged = held_out.degree[users] > 0
        users = users[judged]
        top = top[judged]
        hits = held_out.contains(users[:, None], top) & (top >= 0)
        return Evaluation(k, users.cpu(), top.cpu(), hits.cpu(), held_out.degree[users].cpu())

    def at(self, k: int) -> "Evaluation":
        """The same for the first ``k`` items of each list."""
        if not 1 <= k <= self.k:
            raise ValueError(f"'k' must be from 1 to the lists' length, {self.k} (got {k})")
        return replace(self, k=k, top=self.top[:, :k], hits=self.hits[:, :k])

    @property
    def recall(self) -> Tensor:
        """The share of each user's held-out items that their list holds."""
        return self.hits.sum(1).double() / self.relevant

    @property
    def ndcg(self) -> Tensor:
        """Each list's discounted gain, as a share of that of the best possible list."""
        gain = 1 / (self._ranks + 1).log2()
        ideal = gain.cumsum(0)[self.relevant.clamp(max=len(gain)) - 1]
        return (self.hits * gain).sum(1) / ideal

    @property
    def precision(self) -> Tensor:
        """The share of each list's ``k`` places that hold a held-out item."""
        return self.hits.sum(1).double() / self.k

    @property
    def hit_rate(self) -> Tensor:
        """One for each list that holds a held-out item, and zero for the others."""
        return self.hits.any(1).double()

    @property
    def mrr(self) -> Tensor:
        """One over the rank of each list's first hit, or zero if it has none."""
        return (self.hits / self._ranks).amax(1)

    @property
    def map(self) -> Tensor:
        """The sum of the precisions at each list's hits, over the most hits that it could have."""
        precisions = self.hits.cumsum(1) / self._ranks
        return (precisions * self.hits).sum(1) / self.relevant.clamp(max=self.k)

    def summary(self, cutoffs: Iterable[int], popularity: Tensor) -> dict[str, float]:
        """Each of ``METRICS`` at each cut-off, under names such as ``mrr@10``.

        Coverage is the share of all items that some list holds. Novelty is the mean, over a list,
        of ``-log2`` of an item's share of all interactions, with one added to every item's count.

        Args:
            cutoffs: List lengths, of at most ``k``.
            popularity: Each item's number of interactions that were known before these.
        """
        if len(self.users) == 0:
            return {}
        counts = popularity.double() + 1
        surprise = (counts.sum() / counts).log2()
        figures = {}
        for k in cutoffs:
            short = self.at(k)
            for name in PER_USER:
                figures[f"{name}@{k}"] = float(getattr(short, name).mean())
            is_item = short.top >= 0
            novelty = (surprise[short.top] * is_item).sum(1) / is_item.sum(1).clamp_min(1)
            figures[f"coverage@{k}"] = len(short.top[is_item].unique()) / len(popularity)
            figures[f"novelty@{k}"] = float(novelty.mean())
        return figures

    def means(self) -> dict[str, float]:
        """Recall and ndcg over all users. It is empty if nothing was held out."""
        if len(self.users) == 0:
            return {}
        return {
            f"recall@{self.k}": float(self.recall.mean()),
            f"ndcg@{self.k}": float(self.ndcg.mean()),
        }

    @property
    def _ranks(self) -> Tensor:
        return torch.arange(1, self.hits.size(1) + 1, dtype=torch.float64)


@torch.no_grad()
def evaluate(
    score: ScoreFunction,
    seen: ops.History,
    held_out: ops.History,
    k: int = 20,
    users: Tensor | None = None,
) -> Evaluation:
    """Rank all items for each user, and find the held-out ones in the lists.

    Args:
        score: Gives a block of users' scores.
        seen: The items to leave out of the lists.
        held_out: The items to find.
        k: The length of a list.
        users: Whom to judge. Those without held-out items are skipped. (default: all)
    """
    if users is None:
        users = torch.arange(held_out.num_users, device=held_out.degree.device)
    users = users[held_out.degree[users] > 0]
    return Evaluation.of(k, users, rank(score, users, seen, k), held_out)
