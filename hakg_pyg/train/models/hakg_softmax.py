"""The default way to train HAKG: predict a basket's hidden items from its other items."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.errors import HAKGError
from hakg_pyg.nn.models import ItemEncoding
from hakg_pyg.nn.models.baskets import BasketBatch, Baskets
from hakg_pyg.nn.models.softmax_net import FIRST_BIAS, usual_temperature
from hakg_pyg.nn.models.spectral import start_from_spectrum
from hakg_pyg.scorers import Judge, Network
from hakg_pyg.train.models.base import Shard
from hakg_pyg.train.models.hakg import HAKG

_TEMPERATURES = (0.08, 1.0)  # the range that it may move in
# The temperature under which held-out pairs are likeliest overfits sooner than a little more.
_CAUTION = 1.15
_CALIBRATION_USERS = 1000
_CALIBRATION_SCORES = 2**24
_FEWEST_CALIBRATION_PAIRS = 100


class SoftmaxHAKG(HAKG):
    """:class:`~hakg_pyg.nn.HAKGNet` with a sampled softmax on batches of baskets.

    A basket is a user's items, or the items that share a fact. So the graph teaches the items'
    collaborative embeddings too. A triple that is to be predicted is hidden from the relation
    layer. A logit is the score over the temperature, plus a learned bias for the item.

    Args:
        data: See :class:`Model`.
        **options: As for :class:`HAKG`.
    """

    losses = ("softmax",)
    is_inductive = True
    temperature: Tensor

    def __init__(self, data: Dataset, **options: Any) -> None:
        super().__init__(data, **options)
        settings = self.settings
        if not settings.inductive or settings.pair_dropout == 0:
            raise HAKGError(
                "The softmax loss predicts a user's hidden items from their other ones, so it "
                "needs inductive=true and a pair_dropout above 0."
            )
        structure = self.net.structure
        self.baskets = Baskets(structure, settings.fact_weight)
        structure.is_taught = self.baskets.degree > 0

        popularity = data.train[1].bincount(minlength=data.num_items)
        self.bias = torch.nn.Parameter(FIRST_BIAS * popularity.log1p())
        first = settings.temperature or usual_temperature(data.num_items)
        self.register_buffer("temperature", torch.tensor(first))

    def start(self) -> None:
        start_from_spectrum(self.net, self.baskets)

    def batches(self, steps: int, shard: Shard) -> Iterator[BasketBatch]:
        settings = self.settings
        return self.baskets.batches(
            steps, shard, settings.pair_dropout, settings.fact_dropout, settings.negatives
        )

    def loss(self, batch: BasketBatch) -> Tensor:  # type: ignore[override]
        net = self.net
        graphs = net.structure.graphs().with_facts(batch.kept_triples[net.structure.triple])
        if net.num_layers > 0:
            keep = self.without_pairs(batch.hidden_pairs)
            graphs = graphs._replace(pairs=graphs.pairs.subgraph(keep))
        encoding = net.encode_items(graphs, all_entities=self.cones_need_entities)
        items = self._item_vectors(encoding)
        queries = net.encode_users(encoding.fused, batch.graph(batch.shown, len(items)))
        queries = ops.normalize(queries) / self.temperature
        loss = self.baskets.loss(batch, queries, items, self.bias)
        return loss + self.cone_term(encoding.entity)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        graphs = self.net.structure.graphs()
        encoding = self.net.encode_items(graphs)
        users = ops.normalize(self.net.encode_users(encoding.fused, graphs.pairs))
        bias = self.temperature * self.bias[:, None]
        return F.pad(users, (0, 1), value=1.0), torch.cat([self._item_vectors(encoding), bias], 1)

    def adapt(self, judge: Judge, users: Tensor, items: Tensor) -> None:
        """Move the temperature to where the validation pairs put it, unless the recipe fixes it."""
        sample = judge.users(min(_CALIBRATION_USERS, _CALIBRATION_SCORES // len(items) + 1))
        offsets, entries = ops.entries_of(judge.held_out.ptr, sample)
        if self.settings.temperature or len(entries) < _FEWEST_CALIBRATION_PAIRS:
            return
        scores = ops.product(users[sample, :-1], items[:, :-1]).cpu()
        bias = (items[:, -1] / self.temperature).cpu()
        bias = judge.seen.hide_(bias.repeat(len(sample), 1), sample)
        counts = offsets.diff().float()
        observed = scores[torch.repeat_interleave(offsets.diff()), judge.held_out.items[entries]]

        # One step of Newton's method on the held-out pairs' likelihood, by the inverse temperature.
        sharpness = _CAUTION / float(self.temperature)
        weighted = bias.add_(scores, alpha=sharpness).softmax(1).mul_(scores)
        mean = weighted.sum(1)
        variance = torch.linalg.vecdot(weighted, scores) - mean.square()
        step = float((observed.sum() - counts @ mean) / (counts @ variance).clamp_min(1e-6))
        sharpness += min(max(step, -sharpness / 4), sharpness / 4)
        self.temperature.fill_(_CAUTION / sharpness).clamp_(*_TEMPERATURES)

    def adopt(self, weights: Mapping[str, Tensor]) -> None:
        self.temperature.copy_(weights["temperature"])

    def scorer(self) -> Network:
        return Network.of(
            self.net,
            self.settings.architecture(),
            attribute_weight=self.settings.attribute_weight,
            bias=self.temperature * self.bias,
        )

    def _item_vectors(self, encoding: ItemEncoding) -> Tensor:
        weight = self.settings.attribute_weight
        knowledge = ops.normalize(encoding.entity[: self.data.num_items])
        return torch.add(ops.normalize(encoding.collab) * (2 - weight), knowledge, alpha=weight)
