"""PyG's ``LightGCN``, trained with its own BPR loss."""

import warnings

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from hakg_pyg.data import Dataset
from hakg_pyg.train.models.base import CHANNELS, Batch, Model


class LightGCN(Model):
    """LightGCN (He et al., SIGIR 2020).

    Args:
        data: See :class:`Model`.
        channels: Size of each embedding.
        layers: Number of layers.
        penalty: On the squares of a batch's embeddings.
    """

    grid = {
        "penalty": (1e-5, 1e-4, 1e-3, 5e-3, 2e-2),
        "layers": (1, 2, 3, 4, 6),
        "channels": CHANNELS,
    }
    schedule = {"lr": 1e-2, "batch_size": 8192, "steps_per_epoch": 20, "patience": 3}
    adjacency: Tensor

    def __init__(
        self, data: Dataset, channels: int = 64, layers: int = 3, penalty: float = 1e-4
    ) -> None:
        super().__init__(data)
        self.penalty = penalty
        nodes = data.num_users + data.num_items
        self.net = torch_geometric.nn.LightGCN(nodes, channels, layers, normalize=False)
        self.register_buffer("adjacency", normalised_adjacency(data), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        items = torch.cat([batch.items, batch.negatives[:, 0]]) + self.data.num_users
        pairs = torch.stack([batch.users.repeat(2), items])
        positive, negative = self.net(self.adjacency, pairs).chunk(2)
        nodes = torch.cat([batch.users, items])
        return self.net.recommendation_loss(positive, negative, nodes, self.penalty)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        nodes = self.net.get_embedding(self.adjacency)
        return nodes[: self.data.num_users], nodes[self.data.num_users :]


def normalised_adjacency(data: Dataset) -> Tensor:
    """The training pairs as one graph of users and then items, normalised once, in CSR form."""
    nodes = data.num_users + data.num_items
    edges = torch.stack([data.train[0], data.train[1] + data.num_users])
    both_ways = torch.cat([edges, edges.flip(0)], 1)
    edge_index, weight = gcn_norm(both_ways, num_nodes=nodes, add_self_loops=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch announces that CSR is in beta
        return to_torch_csr_tensor(edge_index, weight, size=nodes)
