"""Mult-VAE: a variational autoencoder with a multinomial likelihood."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.train.models.base import DECAYS, Model, Shard

_WARM_UP = 300  # steps over which the divergence comes to its full weight


class UserBatch(NamedTuple):
    """Some users, and their items as (position in ``users``, item)."""

    users: Tensor
    entries: Tensor


class MultVAE(Model):
    """Mult-VAE (Liang et al., WWW 2018). Its ``batch_size`` counts users.

    Args:
        data: See :class:`Model`.
        hidden: The width of the hidden layers. With 0 there are none.
        latent: The width of the code.
        beta: The weight of the KL divergence.
        dropout: On a user's items.
    """

    grid = {
        "beta": (0.0, 0.1, 0.3, 0.6, 1.0, 2.0),
        "weight_decay": DECAYS,
        "dropout": (0.0, 0.3, 0.5, 0.7, 0.85),
        "hidden": (0, 200, 600, 1200),
        "latent": (50, 100, 200, 400, 800),
    }
    schedule = {
        "lr": 2e-3,
        "weight_decay": 3.0,
        "batch_size": 512,
        "steps_per_epoch": 40,
        "average": 0.995,
        "patience": 3,
    }
    steps: Tensor

    def __init__(
        self,
        data: Dataset,
        hidden: int = 0,
        latent: int = 400,
        beta: float = 0.3,
        dropout: float = 0.5,
    ) -> None:
        super().__init__(data)
        self.beta = beta
        self.dropout = dropout
        self.is_deep = hidden > 0
        width = hidden or 2 * latent
        self.item_rows = nn.Parameter(nn.init.xavier_uniform_(torch.empty(data.num_items, width)))
        self.input_bias = nn.Parameter(torch.zeros(width))
        if self.is_deep:
            self.encode = nn.Linear(hidden, 2 * latent)
            self.decode = nn.Linear(latent, hidden)
        self.output = nn.Linear(hidden or latent, data.num_items)
        self.register_buffer("steps", torch.tensor(0))

    @property
    def num_examples(self) -> int:
        return self.data.num_users

    def batches(self, steps: int, shard: Shard) -> Iterator[UserBatch]:
        for users in torch.randperm(self.data.num_users).tensor_split(steps):
            users = users[shard.of(len(users))]
            offsets, entries = ops.entries_of(self.history.ptr, users)
            rows = torch.repeat_interleave(offsets.diff())
            yield UserBatch(users, torch.stack([rows, self.history.items[entries]]))

    def loss(self, batch: UserBatch) -> Tensor:
        self.steps += 1
        mean, log_variance = self._code(batch.entries, len(batch.users))
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        logits = ops.product(self._decoded(code), self.output.weight, self.output.bias)
        rows, items = batch.entries
        likelihood = logits.log_softmax(1)[rows, items].sum()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        weight = self.beta * (self.steps / _WARM_UP).clamp(max=1)
        return (weight * divergence - likelihood) / len(batch.users)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        mean, _ = self._code(self.data.train.to(self.steps.device), self.data.num_users)
        users = F.pad(self._decoded(mean), (0, 1), value=1.0)
        return users, torch.cat([self.output.weight, self.output.bias[:, None]], 1)

    def _code(self, entries: Tensor, num_users: int) -> tuple[Tensor, ...]:
        """The mean and the log variance of each user's code."""
        rows, items = entries
        graph = ops.Graph.build(items, rows, self.data.num_items, num_users)
        weight = F.dropout(graph.in_degree().float().rsqrt()[rows], self.dropout, self.training)
        code = ops.aggregate(self.item_rows, graph, weight) + self.input_bias
        if self.is_deep:
            code = self.encode(code.tanh())
        return code.chunk(2, 1)

    def _decoded(self, code: Tensor) -> Tensor:
        """What the output layer reads."""
        return self.decode(code).tanh() if self.is_deep else code
