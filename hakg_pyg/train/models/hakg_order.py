"""HAKG on a log in time: a user is their fused items in order, and predicts their next ones."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.nn import OrderEncoder
from hakg_pyg.nn.models import ItemEncoding
from hakg_pyg.scorers import Judge, Network, OrderedNetwork
from hakg_pyg.train.models.base import COPIES, Shard
from hakg_pyg.train.models.hakg_settings import HAKGSettings
from hakg_pyg.train.models.hakg_softmax import SoftmaxHAKG
from hakg_pyg.train.models.steps import StepBatch, Steps

_TEMPERATURE = 0.6
_HIDDEN_WIDTH = 3  # times the channels
# Dropout is `pair_dropout` up to this many pairs for each item, and beyond it falls by a power.
_FEW_PAIRS = 15
_DROPOUT_POWER = 0.25
_BATCH = 2048  # steps to predict
# How many items, and how many facts, a batch encodes for each step that it predicts, at most.
_ITEMS_FOR_A_STEP = 8
_FACTS_FOR_A_STEP = 100
_LIKES_AT_A_TIME = 2**16


class OrderedHAKG(SoftmaxHAKG):
    """:class:`~hakg_pyg.nn.HAKGNet`'s items, with an :class:`~hakg_pyg.nn.OrderEncoder` for users.

    An item takes no mean of its users (Eq. 11), which would hold the very steps that are to be
    predicted. A second row stands in its place, so what an item follows can differ from what
    follows it.

    Args:
        data: See :class:`Model`. It needs times.
        **options: As for :class:`HAKG`.
    """

    reads_order = True
    _other_steps: Steps | None = None

    def __init__(self, data: Dataset, **options: Any) -> None:
        super().__init__(data, **options)
        settings = self.settings
        # Each batch encodes all items, so it grows with them, and an epoch stays linear.
        facts = self.net.structure.num_item_facts
        self.largest_batch = max(
            _BATCH, data.num_items // _ITEMS_FOR_A_STEP + facts // _FACTS_FOR_A_STEP
        )

        sparsity = min(_FEW_PAIRS * data.num_items / data.train.size(1), 1)
        # Where items have few pairs, half of the negatives teach as much.
        self.negatives = math.ceil(settings.negatives * (1 - sparsity / 2))
        self.order = OrderEncoder(
            settings.channels,
            hidden_channels=_HIDDEN_WIDTH * settings.channels,
            dropout=settings.pair_dropout * sparsity**_DROPOUT_POWER,
        )
        self.second_row = torch.nn.Parameter(torch.zeros(data.num_items, settings.channels))
        self.temperature.fill_(settings.temperature or _TEMPERATURE)

    @classmethod
    def memory(cls, data: Dataset, settings: HAKGSettings, schedule: Any) -> int:
        second_rows = 4 * settings.channels * COPIES * data.num_items
        return super().memory(data, settings, schedule) + second_rows + 60 * len(data.events)

    @cached_property
    def steps(self) -> Steps:
        """The histories in order, which serving does not need."""
        return Steps(self.data)

    @property
    def num_examples(self) -> int:
        return self.steps.count

    def go_on(self, weights: Mapping[str, Tensor], before: Dataset) -> None:
        added = self.data.num_items - len(weights["second_row"])
        grown = {**weights, "second_row": F.pad(weights["second_row"], (0, 0, 0, added))}
        super().go_on(grown, before)

    def vary(self, draw_sample: Callable[[], Dataset]) -> None:
        self._other_steps = Steps(draw_sample())

    def batches(self, steps: int, shard: Shard) -> Iterator[StepBatch]:  # type: ignore[override]
        return (self._other_steps or self.steps).batches(steps, shard, self.negatives)

    def loss(self, batch: StepBatch) -> Tensor:  # type: ignore[override]
        encoding = self._encode(self.settings.fact_dropout)
        x = _inputs(encoding).index_select(0, batch.items)
        users = self.order.after_steps(x, batch.steps, batch.is_first, batch.queries)
        loss = batch.loss(users / self.temperature, self._item_vectors(encoding), self.bias)
        return loss + self.cone_term(encoding.entity)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        encoding = self._encode()
        inputs = _inputs(encoding)
        timeline, like_offsets = self.steps.timeline, self.steps.like_offsets
        users = inputs.new_zeros(self.data.num_users, inputs.size(1))
        active = like_offsets.diff().nonzero()[:, 0]
        for block in active.tensor_split(len(self.steps.items) // _LIKES_AT_A_TIME + 1):
            _, likes = ops.entries_of(like_offsets, block)
            _, steps = timeline.steps[likes].unique_consecutive(return_inverse=True)
            offsets, _ = ops.entries_of(timeline.offsets, block)
            is_first = torch.zeros(int(offsets[-1]), dtype=torch.bool)
            is_first[offsets[:-1]] = True
            structure = (own.to(inputs.device) for own in (steps, is_first, offsets[1:] - 1))
            users[block] = self.order.after_steps(inputs[self.steps.items[likes]], *structure)
        bias = self.temperature * self.bias[:, None]
        return F.pad(users, (0, 1), value=1.0), torch.cat([self._item_vectors(encoding), bias], 1)

    def adapt(self, judge: Judge, users: Tensor, items: Tensor) -> None:
        """A user's vector has a length of its own, so the temperature stays."""

    def scorer(self) -> Network:
        items = super().scorer()
        values = {entry.name: getattr(items, entry.name) for entry in fields(items)}
        encoding = self._encode()
        values["fused"] = encoding.fused
        values["behaviour"] = ops.normalize(encoding.collab) * (2 - self.settings.attribute_weight)
        return OrderedNetwork(**values, order=dict(self.order.state_dict()))

    def _encode(self, fact_dropout: float = 0.0) -> ItemEncoding:
        structure = self.net.structure
        nobody = structure.pairs[0, :0]
        no_pairs = ops.Graph.build(nobody, nobody, self.data.num_items, 1)
        graphs = structure.graphs()._replace(pairs=no_pairs)
        if fact_dropout:
            keep = ops.random_keep(structure.num_triples, 1 - fact_dropout, nobody.device)
            graphs = graphs.with_facts(keep[structure.triple])
        encoding = self.net.encode_items(graphs, all_entities=self.cones_need_entities)
        return encoding._replace(collab=encoding.collab + self.second_row)


def _inputs(encoding: ItemEncoding) -> Tensor:
    return ops.normalize(sum(encoding.fused[1:], encoding.fused[0]))
