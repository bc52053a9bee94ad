"""KGIN: relational paths over the knowledge graph, and users as mixtures of intents."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.train.models.base import CHANNELS, DECAYS, RIVAL_SCHEDULE, Batch, Model

# The published settings.
_INTENTS = 4
_EDGE_DROPOUT = 0.5
_DROPOUT = 0.1
_PENALTY = 1e-5
_INDEPENDENCE = 1e-4


class KGIN(Model):
    """KGIN (Wang et al., WWW 2021).

    Args:
        data: See :class:`Model`.
        channels: Size of each embedding.
        layers: Number of layers.
    """

    grid = {
        "weight_decay": DECAYS,
        "lr": (2e-4, 1e-3, 5e-3, 2e-2),
        "layers": (1, 2, 3, 4),
        "channels": CHANNELS,
    }
    schedule = RIVAL_SCHEDULE | {"lr": 5e-3, "weight_decay": 0.3}
    tails: Tensor
    kinds: Tensor

    def __init__(self, data: Dataset, channels: int = 64, layers: int = 3) -> None:
        super().__init__(data)
        self.layers = layers
        relations = 2 * max(data.num_relations, 1)
        head, relation, tail = data.triples
        # The message r ⊙ t is computed once for each distinct (t, r), and then summed.
        forward = tail * relations + relation
        inverse = head * relations + relation + relations // 2
        distinct, messages = torch.cat([forward, inverse]).unique(return_inverse=True)
        self.register_buffer("tails", distinct // relations, persistent=False)
        self.register_buffer("kinds", distinct % relations, persistent=False)
        self.fact_edges = torch.stack([messages, torch.cat([head, tail])])
        self.graphs: dict[torch.device, tuple[ops.Graph, ops.Graph]] = {}

        def table(rows: int, columns: int = channels) -> nn.Parameter:
            return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))

        self.nodes = table(data.num_users + data.num_entities)
        self.relation = table(relations)
        self.intent = table(_INTENTS)
        self.mixture = table(_INTENTS, relations)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        facts, interactions = map(self._drop_edges, self._graphs_on(self.nodes.device))
        user, entity = self.nodes.split([self.data.num_users, self.data.num_entities])
        user_sum = user
        entity_sum = entity
        intents = self.mixture.softmax(1) @ self.relation
        relation = self.relation.index_select(0, self.kinds)
        for _ in range(self.layers):
            # Each output is L2-normalised, so sums serve for the paper's means.
            attention = (user @ self.intent.t()).softmax(1)
            user = self._finish(ops.aggregate(entity, interactions) * (1 + attention @ intents))
            messages = entity.index_select(0, self.tails) * relation
            entity = self._finish(ops.aggregate(messages, facts))
            user_sum = user_sum + user
            entity_sum = entity_sum + entity
        return user_sum, entity_sum[: self.data.num_items]

    def loss(self, batch: Batch) -> Tensor:
        users, items = self.get_embedding()
        user = users.index_select(0, batch.users)
        both = items.index_select(0, torch.cat([batch.items, batch.negatives[:, 0]]))
        positive, negative = both.chunk(2)
        ranking = F.softplus((user * (negative - positive)).sum(1)).mean()
        penalty = (user.square().sum() + both.square().sum()) / (2 * len(user))
        return ranking + _PENALTY * penalty + _INDEPENDENCE * self._dependence()

    def _dependence(self) -> Tensor:
        """The sum of distance correlations between the intents."""
        distance = (self.mixture[:, :, None] - self.mixture[:, None, :]).abs()
        distance = distance - distance.mean(1, keepdim=True)
        centred = F.normalize((distance - distance.mean(2, keepdim=True)).flatten(1))
        return (centred @ centred.t()).clamp_min(1e-8).sqrt().triu(1).sum()

    def _graphs_on(self, device: torch.device) -> tuple[ops.Graph, ops.Graph]:
        if device not in self.graphs:
            data = self.data
            messages, heads = self.fact_edges.to(device)
            users, items = data.train.to(device)
            self.graphs[device] = (
                ops.Graph.build(messages, heads, len(self.tails), data.num_entities),
                ops.Graph.build(items, users, data.num_entities, data.num_users),
            )
        return self.graphs[device]

    def _drop_edges(self, graph: ops.Graph) -> ops.Graph:
        if not self.training:
            return graph
        return graph.subgraph(ops.random_keep(len(graph.src), 1 - _EDGE_DROPOUT, graph.src.device))

    def _finish(self, x: Tensor) -> Tensor:
        if not self.training:
            return ops.normalize(x)
        return ops.normalize(x, ops.random_mask(x.size(0), x.size(1), 1 - _DROPOUT, x.device))
