"""From an item's facts to its rows. The network and its scorer, which loads no PyG, share it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg.ops.graph import Graph
from hakg_pyg.ops.masks import random_mask
from hakg_pyg.ops.normalization import SMALLEST_NORM, normalize


class KnowledgeLayers:
    r"""The steps around HAKG's relation layer and gates (Eq. 7, 12 and 13).

    A subclass supplies those, and the settings that :class:`~hakg_pyg.nn.models.HAKGEncoder` names.
    """

    channels: int
    dual: bool
    residual: bool
    fuse_outputs: bool
    normalize: bool
    dropout: float
    training: bool
    gates: Any  # a sequence of functions from knowledge and collaborative rows to fused ones

    @property
    def relation_table(self) -> Tensor:
        r"""The relations' embeddings."""
        raise NotImplementedError

    def relate(self, tails: Tensor, heads: Tensor, facts: Graph, edge_type: Tensor) -> Tensor:
        r"""The relation layer."""
        raise NotImplementedError

    def encode_new_items(
        self, entity_inputs: Sequence[Tensor], facts: Graph, edge_type: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        r"""The knowledge embeddings, and each layer's fused rows, of items without parameters.

        Args:
            entity_inputs (list of torch.Tensor): What each relation layer read when the known
                items were encoded.
            facts (Graph): Edges from known entities to the new items.
            edge_type (torch.Tensor): Each edge's relation.
        """
        origin = self.relation_table.new_zeros(facts.num_dst, self.channels)
        layers = [origin]
        for entity in entity_inputs:
            layers.append(self.finish(self.relate(entity, layers[-1], facts, edge_type)))
        read = self._read_by_users(layers)
        fused = [self.fuse(layer, knowledge, origin) for layer, knowledge in enumerate(read)]
        return sum(layers[1:], origin), fused or [origin]

    def split_knowledge(
        self, entity_inputs: Sequence[Tensor], item: int | None, tails: Tensor, edge_type: Tensor
    ) -> Tensor:
        r"""An item's knowledge embedding, as a row for each fact and a last row of its own.

        Args:
            entity_inputs (list of torch.Tensor): As for :meth:`encode_new_items`.
            item (int, optional): The item, or :obj:`None` if it is new.
            tails (torch.Tensor): The other end of each of its facts.
            edge_type (torch.Tensor): Each fact's relation.
        """
        count = len(tails)
        numbers = torch.arange(count, device=tails.device)
        apart = Graph.build(numbers, numbers, count, count)  # each fact has a head of its own
        rows = self.relation_table.new_zeros(count + 1, self.channels)
        if item is not None and entity_inputs:
            rows[-1] = entity_inputs[0][item]
        total = rows
        for entity in entity_inputs:
            head = rows.sum(0).repeat(count, 1)
            messages = self.relate(entity[tails], head, apart, edge_type)
            if self.residual:
                rows = rows + F.pad(messages - head, (0, 0, 0, 1)) / max(count, 1)
            else:
                rows = F.pad(messages, (0, 0, 0, 1)) / max(count, 1)
            if self.normalize:
                length = rows.sum(0).norm()
                rows = torch.where(length < SMALLEST_NORM, 0.0, rows / length)
            total = total + rows
        return total

    def finish(self, x: Tensor) -> Tensor:
        r"""What follows each layer: dropout and normalisation, if they are on."""
        if not self.normalize:
            return F.dropout(x, self.dropout, self.training)
        if self.training and self.dropout > 0:
            mask = random_mask(x.size(0), x.size(1), 1 - self.dropout, x.device)
            return normalize(x, mask)
        return normalize(x)

    def fuse(self, layer: int, knowledge: Tensor, collab: Tensor) -> Tensor:
        r"""The items that a layer's users average (Eq. 13)."""
        if not self.dual:
            return knowledge
        if not self.gates:
            return (knowledge + collab) / 2
        return self.gates[layer % len(self.gates)](knowledge, collab)

    def _read_by_users(self, knowledge: list[Tensor]) -> list[Tensor]:
        """Of the knowledge embeddings at layers 0 to L, the L that the gate fuses."""
        return knowledge[1:] if self.fuse_outputs else knowledge[:-1]


def with_missing_items(table: Tensor, num_entities: int) -> Tensor:
    """A row for every entity. Items come first, and those that the table lacks are at zero."""
    missing = num_entities - table.size(0)
    return F.pad(table, (0, 0, missing, 0)) if missing else table
