from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn.models.lightgcn import BPRLoss
from torch_geometric.typing import EdgeType

from hakg_pyg import ops
from hakg_pyg.evaluation import inner_product, rank
from hakg_pyg.nn.inputs import compute_dtype, is_integer, per_edge
from hakg_pyg.nn.losses import cone_violations
from hakg_pyg.nn.models.hakg_encoder import Embeddings, HAKGEncoder, ItemEncoding, check_share
from hakg_pyg.nn.models.layout import Layout
from hakg_pyg.nn.models.node_features import NodeFeatures
from hakg_pyg.nn.models.structure import Graphs, Structure
from hakg_pyg.transforms.knowledge import count_nodes

type Pairs = Tensor | HeteroData | None
LAYOUT = "layout"  # the key of a `state_dict` that says what the tables' rows stand for


class HAKGNet(HAKGEncoder):
    r"""The model from the `"HAKG: Hierarchy-Aware Knowledge Gated Network for Recommendation"
    <https://arxiv.org/abs/2204.04959>`_ paper. A score is the sum of a behaviour score and an
    attribute score (Eq. 16):

    .. math::
        y_{ui} = \cos(\mathbf{e}_u, \tilde{\mathbf{e}}_i) + \cos(\mathbf{e}_u, \mathbf{e}_i)

    Every edge type but :obj:`target` and its reverse is knowledge, with inverses added. The model
    keeps its own copy of the edges. Methods take :obj:`edge_index` as those of
    :class:`~torch_geometric.nn.models.LightGCN` do, with users and items numbered separately.
    :obj:`None` means the target edges of :obj:`data`.

    In its place they take a loader's batch, which has :obj:`n_id`. The model then propagates over
    the batch's interactions, and indices and results are in the batch's numbering.

    Args:
        data (HeteroData): The graph, without held-out pairs.
        target (Tuple[str, str, str]): The edge type from users to items.
        channels (int): Size of each embedding. (default: :obj:`64`)
        num_layers (int): Number of layers. (default: :obj:`3`)
        pair_dropout (float): Share of interactions dropped in each training pass.
            (default: :obj:`0.0`)
        fact_dropout (float): Share of knowledge edges dropped in each training pass.
            (default: :obj:`0.0`)
        features (bool): Add a linear map of each node type's :obj:`x` to its input embeddings.
            (default: :obj:`True`)
        **kwargs (optional): The further arguments of :class:`HAKGEncoder`.
    """

    def __init__(
        self,
        data: HeteroData,
        target: EdgeType,
        channels: int = 64,
        num_layers: int = 3,
        *,
        pair_dropout: float = 0.0,
        fact_dropout: float = 0.0,
        features: bool = True,
        **kwargs: Any,
    ) -> None:
        check_share("pair_dropout", pair_dropout)
        check_share("fact_dropout", fact_dropout)
        structure = Structure(data, tuple(target))
        super().__init__(structure.sizes, channels, num_layers, **kwargs)
        self.structure = structure
        self.pair_dropout = pair_dropout
        self.fact_dropout = fact_dropout

        names = sorted({target[0], *structure.spans}) if features else []
        self.featured = [name for name in names if "x" in data[name]]
        self.features = torch.nn.ModuleList(
            NodeFeatures(name, data[name].x, count_nodes(data, name), channels)
            for name in self.featured
        )
        self._reset_features()
        self.to(structure.pairs.device)

    def reset_parameters(self) -> None:
        r"""Resets all learnable parameters of the module."""
        super().reset_parameters()
        self._reset_features()

    def input_entities(self) -> Tensor:
        r"""Every entity before the first layer, with its features."""
        entities = super().input_entities()
        for name, span in self.structure.spans.items():
            if (term := self._from_features(name)) is not None:
                entities = entities + F.pad(term, (0, 0, span.start, len(entities) - span.stop))
        return entities

    def embedding_dict(self, edge_index: Pairs = None) -> dict[str, Tensor]:
        r"""The final embeddings by node type. Those of users and items are :meth:`get_embedding`'s.

        Args:
            edge_index (torch.Tensor or HeteroData, optional): The interactions to propagate over.
        """
        user_type, _, item_type = self.structure.target
        out = self._encode(edge_index, all_entities=True)
        user, collab, knowledge = self._vectors(out)
        by_type = {
            name: out.entity[span.start : span.stop] for name, span in self.structure.spans.items()
        }
        by_type |= {user_type: user, item_type: collab + knowledge}
        return {name: self._of_batch(edge_index, name, rows) for name, rows in by_type.items()}

    def encode(
        self,
        edge_index: Pairs = None,
        users: Tensor | None = None,
        keep: Tensor | None = None,
        all_entities: bool = False,
        edge_weight: Tensor | None = None,
    ) -> Embeddings:
        r"""Eq. 7 to 15: :meth:`encode_items`, and then :meth:`encode_users`.

        Args:
            edge_index (torch.Tensor or HeteroData, optional): The interactions to propagate over.
            users (torch.Tensor, optional): Return only these users. (default: all)
            keep (torch.Tensor, optional): A mask over the interactions, to hide the pairs that
                are being predicted.
            all_entities (bool): Return every entity, and not only the items.
                (default: :obj:`False`)
            edge_weight (torch.Tensor, optional): Each interaction's weight in the means over a
                user's items and an item's users. Only their ratios matter. (default: all equal)
        """
        if self.structure.is_batch(edge_index):
            raise ValueError(
                "'encode' numbers nodes as the whole graph does. For a batch, use 'embedding_dict'"
            )
        return self._encode(edge_index, users, keep, all_entities, edge_weight)

    def _encode(
        self,
        edge_index: Pairs,
        users: Tensor | None = None,
        keep: Tensor | None = None,
        all_entities: bool = False,
        edge_weight: Tensor | None = None,
    ) -> Embeddings:
        structure = self.structure
        if edge_weight is not None and structure.is_batch(edge_index):
            raise ValueError("'edge_weight' cannot go with a batch, whose edges are merged")
        graphs = self._drop_edges(structure.graphs(edge_index), keep)
        if edge_weight is not None:
            graphs = graphs._replace(pair_weight=self._read_weights(edge_weight, graphs.pairs))
        items = self.encode_items(graphs, users, all_entities or self._user_span is not None)

        start = items.user_terms
        about_users = self._about_users(items)
        if about_users is not None:
            start = [*start, about_users if users is None else about_users[users]]
        user = self.encode_users(items.pending, graphs.pairs, users, start, graphs.pair_weight)
        return Embeddings(user, items.collab, items.entity)

    @property
    def _user_span(self) -> range | None:
        user_type, _, item_type = self.structure.target
        return None if user_type == item_type else self.structure.spans.get(user_type)

    def _about_users(self, items: ItemEncoding) -> Tensor | None:
        """What users' features and facts, such as where they live, add to their embedding."""
        if span := self._user_span:  # whose rows hold their features too
            return items.entity[span.start : span.stop]
        return self._from_features(self.structure.target[0])

    def _vectors(self, embeddings: Embeddings) -> tuple[Tensor, Tensor, Tensor]:
        """Users, and the two tables of items whose products with them are the two scores."""
        return embeddings.unit()

    def get_embedding(
        self, edge_index: Pairs = None, edge_weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        r"""User and item vectors whose inner product is the score.

        Args:
            edge_index (torch.Tensor or HeteroData, optional): The interactions to propagate over.
            edge_weight (torch.Tensor, optional): As for :meth:`encode`.
        """
        user_type, _, item_type = self.structure.target
        user, collab, knowledge = self._vectors(self._encode(edge_index, edge_weight=edge_weight))
        item = self._of_batch(edge_index, item_type, collab + knowledge)
        return self._of_batch(edge_index, user_type, user), item

    def scores(
        self,
        edge_index: Pairs = None,
        edge_label_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        r"""The behaviour scores and the attribute scores of some pairs.

        Args:
            edge_index (torch.Tensor or HeteroData, optional): The interactions to propagate over.
            edge_label_index (torch.Tensor, optional): The pairs. (default: a graph's own
                :obj:`edge_label_index`, or else :obj:`edge_index`)
            edge_weight (torch.Tensor, optional): As for :meth:`encode`.
        """
        user, collab, knowledge = self._vectors(self._encode(edge_index, edge_weight=edge_weight))
        pairs = edge_index if edge_label_index is None else edge_label_index
        if isinstance(pairs, HeteroData):
            store = pairs[self.structure.target]
            pairs = store.get("edge_label_index", store.edge_index)
        if isinstance(edge_index, HeteroData) and pairs is not None:
            pairs = self.structure.in_whole(edge_index, pairs)
        users, items = self.structure.read_pairs("edge_label_index", pairs)
        graph = ops.Graph.build(items, users, len(collab), len(user))
        return ops.edge_dot(collab, user, graph), ops.edge_dot(knowledge, user, graph)

    def forward(
        self,
        edge_index: Pairs = None,
        edge_label_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        r"""The scores of some pairs, with the arguments of :meth:`scores`."""
        behaviour, attribute = self.scores(edge_index, edge_label_index, edge_weight)
        return behaviour + attribute

    def predict_link(
        self,
        edge_index: Pairs = None,
        edge_label_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        prob: bool = False,
    ) -> Tensor:
        r"""Whether each pair is a link, or with :obj:`prob` the sigmoid of its score."""
        probability = self(edge_index, edge_label_index, edge_weight).sigmoid()
        return probability if prob else probability.round()

    @torch.no_grad()
    def recommend(
        self,
        edge_index: Pairs = None,
        edge_weight: Tensor | None = None,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 1,
        sorted: bool = True,
        *,
        exclude_seen: bool = False,
    ) -> Tensor:
        r"""The top :obj:`k` items for each user. A list that is too short ends in :obj:`-1`.

        Args:
            edge_index (torch.Tensor or HeteroData, optional): The interactions to propagate over.
            edge_weight (torch.Tensor, optional): As for :meth:`encode`.
            src_index (torch.Tensor, optional): The users. (default: all)
            dst_index (torch.Tensor, optional): The candidate items. (default: all)
            k (int): The length of a list. (default: :obj:`1`)
            sorted (bool): Whether the best must come first. It always does.
            exclude_seen (bool): Leave out a user's own items, which :class:`LightGCN` includes.
                (default: :obj:`False`)
        """
        user, item = self.get_embedding(edge_index, edge_weight)
        device = user.device
        users = torch.arange(len(user), device=device) if src_index is None else src_index.long()
        items = torch.arange(len(item), device=device) if dst_index is None else dst_index.long()
        items = items.unique()
        ops.check_index("src_index", users, len(user))
        ops.check_index("dst_index", items, len(item))

        if self.structure.is_batch(edge_index):
            pairs = self.structure.own_pairs(edge_index)
        else:
            pairs = self.structure.read_pairs("edge_index", edge_index)
        seen = ops.History(pairs if exclude_seen else pairs[:, :0], len(user), len(item))
        top = rank(inner_product(user, item[items]), users, seen, k, items)
        return torch.where(top < 0, top, items[top])

    def link_pred_loss(self, pred: Tensor, edge_label: Tensor, **kwargs: Any) -> Tensor:
        r"""Binary cross-entropy, with the arguments of :class:`torch.nn.BCEWithLogitsLoss`."""
        return F.binary_cross_entropy_with_logits(pred, edge_label.to(pred.dtype), **kwargs)

    def recommendation_loss(
        self,
        pos_edge_rank: Tensor,
        neg_edge_rank: Tensor,
        node_id: Tensor | None = None,
        lambda_reg: float | None = None,
        **kwargs: Any,
    ) -> Tensor:
        r"""The BPR loss, with an optional penalty on users' and items' input embeddings.

        Args:
            pos_edge_rank (torch.Tensor): The scores of positive pairs.
            neg_edge_rank (torch.Tensor): The scores of negative pairs, for the same users.
            node_id (torch.Tensor, optional): The nodes to penalise, as pairs such as
                :obj:`edge_label_index`. In a vector, such as :obj:`edge_label_index.unique()`,
                each number stands for both the user and the item that have it. (default: all)
            lambda_reg (float, optional): The penalty's strength. By default it is
                :class:`LightGCN`'s :obj:`1e-4` with :obj:`node_id`. Otherwise there is no
                penalty, since a cosine does not grow with the embeddings.
            **kwargs (optional): Additional arguments of
                :class:`torch_geometric.nn.models.lightgcn.BPRLoss`.
        """
        if lambda_reg is None:
            lambda_reg = 0.0 if node_id is None else 1e-4
        penalised = self._input_embeddings(node_id) if lambda_reg else None
        return BPRLoss(lambda_reg, **kwargs)(pos_edge_rank, neg_edge_rank, penalised)

    def cone_loss(self, entity: Tensor, keep: float = 0.5) -> Tensor:
        r"""Eq. 10, over the edges that :class:`~hakg_pyg.transforms.MarkHierarchy` marked or,
        without marks, over those between an item and another entity.

        Args:
            entity (torch.Tensor): All entities, such as :obj:`encode(all_entities=True).entity`.
            keep (float): The chance that a channel takes part. (default: :obj:`0.5`)
        """
        hierarchy = self.structure.graphs().hierarchy
        violations = cone_violations(entity, hierarchy, self.relation_conv.ball.c, keep)
        return violations.sum() / max(len(violations), 1)

    def _reset_features(self) -> None:
        for features in getattr(self, "features", ()):  # the encoder resets before they exist
            features.reset_parameters(like=self.entity if self.collab is None else self.collab)

    def _from_features(self, name: str) -> Tensor | None:
        return self.features[self.featured.index(name)]() if name in self.featured else None

    def _input_collab(self, graphs: Graphs) -> Tensor:
        rows = super()._input_collab(graphs)
        term = None if self.collab is None else self._from_features(self.structure.target[2])
        return rows if term is None else rows + term

    def _of_batch(self, graph: Pairs, name: str, rows: Tensor) -> Tensor:
        numbers = self.structure.sampled(graph, name)
        return rows if numbers is None else rows[numbers]

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + LAYOUT] = self.structure.layout.as_tensor()

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        """Torch passes a copy of the user's dictionary, and takes the layers' entries from it."""
        own = self.structure.layout
        stored = state_dict.pop(prefix + LAYOUT, None)
        saved = own if stored is None else Layout.from_tensor(stored)
        if saved != own:  # which does not compare their orders
            *_, errors = args
            errors.append(f"the weights are for a graph with {saved}, and this one has {own}")
        elif list(map(list, saved)) != list(map(list, own)):
            for key, rows in (
                ("entity", own.entity_rows),
                ("relation_conv.relation", own.relation_rows),
            ):
                if prefix + key in state_dict:
                    state_dict[prefix + key] = rows(state_dict[prefix + key], saved)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _read_weights(self, edge_weight: Tensor, pairs: ops.Graph) -> Tensor:
        weight = per_edge("edge_weight", edge_weight, pairs, compute_dtype(self.entity.dtype))
        if not torch.compiler.is_compiling() and not bool((weight >= 0).all()):
            raise ValueError("'edge_weight' must hold numbers of at least 0")
        return weight

    def _input_embeddings(self, node_id: Tensor | None) -> Tensor:
        """The rows of parameters that these users and items own."""
        num_users = self.sizes.users
        num_items = self.sizes.items
        users: Tensor | slice = slice(num_users)
        items: Tensor | slice = slice(num_items)
        if node_id is not None and node_id.dim() == 1 and is_integer(node_id):
            ops.check_index("node_id", node_id, max(num_users, num_items))
            users = node_id[node_id < num_users]
            items = node_id[node_id < num_items]
        elif node_id is not None:
            users, items = (row.unique() for row in self.structure.read_pairs("node_id", node_id))

        rows = [self.input_entities()[items]]
        if self.collab is not None:
            rows.append(self.collab[items])
        if self.user is not None:
            rows.append(self.user[users])
        return torch.cat(rows)

    def _drop_edges(self, graphs: Graphs, keep: Tensor | None) -> Graphs:
        num_pairs = len(graphs.pairs.src)
        device = graphs.pairs.src.device
        if keep is not None and (keep.shape != (num_pairs,) or keep.dtype != torch.bool):
            raise ValueError(f"'keep' must hold one boolean for each of {num_pairs} pairs")
        if self.training and self.pair_dropout:
            drawn = ops.random_keep(num_pairs, 1 - self.pair_dropout, device)
            keep = drawn if keep is None else keep & drawn
        if self.training and self.fact_dropout:
            drawn = ops.random_keep(len(graphs.facts.src), 1 - self.fact_dropout, device)
            graphs = graphs.with_facts(drawn)
        return graphs if keep is None else graphs._replace(pairs=graphs.pairs.subgraph(keep))

    def __repr__(self) -> str:
        arguments = f"{self.structure.target}, {self.channels}, num_layers={self.num_layers}"
        return f"{type(self).__name__}({arguments})"
