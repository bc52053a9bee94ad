"""A trained network's knowledge layers, on its stored weights and without PyG."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.ops.knowledge import KnowledgeLayers


class FrozenLayers(KnowledgeLayers):
    """Encodes new items, and splits an item into its facts, as the network itself would.

    Args:
        architecture: The arguments of the :class:`~hakg_pyg.nn.models.HAKGEncoder`.
        weights: Its ``state_dict``.
    """

    dropout = 0.0
    training = False

    def __init__(self, architecture: dict[str, Any], weights: dict[str, Tensor]) -> None:
        self.channels = architecture["channels"]
        self.dual = architecture["dual"]
        self.residual = architecture["residual"]
        self.fuse_outputs = architecture.get("fuse_outputs", False)
        self.normalize = architecture["normalize"]
        self.gates = [
            partial(ops.gate, w1=weights[f"gates.{layer}.w1"], w2=weights[f"gates.{layer}.w2"])
            for layer in range(architecture["num_layers"])
            if f"gates.{layer}.w1" in weights
        ]
        self._relations = weights["relation_conv.relation"]
        self._from_head = architecture["translate"] == "head"
        self._curvature = torch.tensor(architecture["curvature"], dtype=torch.float64)
        if architecture["learn_curvature"]:
            self._curvature = weights["relation_conv.ball.log_c"].exp()

    @property
    def relation_table(self) -> Tensor:
        return self._relations

    def relate(self, tails: Tensor, heads: Tensor, facts: ops.Graph, edge_type: Tensor) -> Tensor:
        means = ops.relation_sum(
            tails,
            heads,
            self._relations,
            self._curvature,
            facts,
            edge_type,
            scale=1 / facts.in_degree().clamp_min(1),
            from_head=self._from_head,
        )
        return means + heads if self.residual else means
