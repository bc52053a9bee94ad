"""A scorer's layers give what the network's do, whatever its architecture."""

import pytest
import torch

from hakg_pyg import ops
from hakg_pyg.nn.models import HAKGEncoder, Sizes
from hakg_pyg.scorers.frozen_layers import FrozenLayers
from hakg_pyg.train.models.hakg_settings import Architecture


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"residual": True, "normalize": True, "fuse_outputs": True, "dropout": 0.5},
        {"translate": "head", "gate": "layer", "curvature": 0.3},
        {"learn_curvature": True, "gate": "none"},
        {"dual": False, "curvature": 0.0},
        {"num_layers": 0},
    ],
)
@torch.no_grad()
def test_they_are_the_networks(settings):
    torch.manual_seed(0)
    architecture = Architecture(channels=8, **settings).architecture()
    encoder = HAKGEncoder(Sizes(users=2, items=3, entities=6, relations=2), **architecture).eval()
    for weight in encoder.parameters():
        weight.normal_(std=0.3)
    frozen = FrozenLayers(architecture, encoder.state_dict())

    inputs = list(0.3 * torch.randn(encoder.num_layers, 6, 8))
    tails, relations = torch.tensor([3, 4, 5]), torch.tensor([0, 3, 1])
    facts = ops.Graph.build(tails, torch.tensor([0, 0, 2]), 6, 3)
    torch.testing.assert_close(
        frozen.encode_new_items(inputs, facts, relations),
        encoder.encode_new_items(inputs, facts, relations),
    )
    torch.testing.assert_close(
        frozen.split_knowledge(inputs, 1, tails, relations),
        encoder.split_knowledge(inputs, 1, tails, relations),
    )
