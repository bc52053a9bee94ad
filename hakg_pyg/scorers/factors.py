"""Scores that are the inner product of a user's vector and an item's."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.base import Explanation, Scorer
from hakg_pyg.scorers.item_facts import Facts, NewItems


@dataclass(frozen=True, eq=False)
class Factors(Scorer):
    """A user is the mean of their items' ``inputs``, plus a profile of their own.

    Args:
        inputs: What each item adds to a user who has it.
        outputs: The item vectors that a user is multiplied by.
        profiles: Each known user's own vector.
        unit: Whether the mean is scaled to length one.
        part: The part of the score that it adds to.
    """

    kind = "factors"

    inputs: Tensor
    outputs: Tensor
    profiles: Tensor | None = None
    unit: bool = False
    part: str = "behaviour"

    @staticmethod
    def from_embeddings(data: Dataset, users: Tensor, items: Tensor) -> "Factors":
        """Serve any model's final vectors.

        A linear map is fitted from the mean of a user's items to the user. It stands for the
        model where a user is new or has new items. Profiles make up the rest, so each user's
        training history gives exactly the model's scores.

        Args:
            data: The pairs that the model was trained on, as its ``train``.
            users: The model's user vectors.
            items: Its item vectors.
        """
        users = users.detach().cpu().float()
        items = items.detach().cpu().float().contiguous()
        histories = data.liked("train")
        means = histories.mean_of(items).double()
        gram = means.t() @ means
        ridge = 1e-3 * gram.diag().mean().clamp_min(1e-12) * torch.eye(len(gram))
        inputs = items @ torch.linalg.solve(gram + ridge, means.t() @ users.double()).float()
        return Factors(inputs, items, users - histories.mean_of(inputs))

    def user_vectors(self, histories: Histories) -> Tensor:
        users = self._finish(histories.mean_of(self.inputs))
        return users if self.profiles is None else users + histories.rows_of(self.profiles)

    @property
    def item_tables(self) -> list[Tensor]:
        return [self.outputs]

    def score(self, histories: Histories) -> Tensor:
        return ops.product(self.user_vectors(histories), self.outputs)

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return ops.product_at(self.user_vectors(histories), self.outputs, items)

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        rows = self.inputs[history.items] / max(len(history.items), 1)
        if self.unit:
            rows = rows * inverse_length(rows.sum(0))
        return rows @ self.outputs[items].t()

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        vector = self.outputs[item]
        own = 0.0 if self.profiles is None else float(history.rows_of(self.profiles)[0] @ vector)
        others = self._finish(means_without_each(self.inputs[history.items]))
        return Explanation(
            without_each=others @ vector + own,
            by_item={self.part: self.shares(history, torch.tensor([item]))[:, 0]},
            rest={self.part: own},
        )

    def with_items(self, new: NewItems) -> Self:
        return replace(self, inputs=new.extend(self.inputs), outputs=new.extend(self.outputs))

    def with_users(self, kept: Tensor) -> Self:
        return self if self.profiles is None else replace(self, profiles=self.profiles[kept])

    def _finish(self, means: Tensor) -> Tensor:
        return ops.normalize(means) if self.unit else means


def means_without_each(rows: Tensor) -> Tensor:
    """For each row, the mean of the others."""
    wide = rows.double()  # so that what cancels leaves no noise to be scaled up
    return ((wide.sum(0) - wide) / max(len(rows) - 1, 1)).float()


def inverse_length(vector: Tensor) -> float:
    """The factor by which :func:`~hakg_pyg.ops.normalize` scales a vector."""
    length = float(vector.norm())
    return 0.0 if length < ops.SMALLEST_NORM else 1 / length
