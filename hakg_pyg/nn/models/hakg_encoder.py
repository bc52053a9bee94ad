"""HAKG's parameters and layers, apart from any one graph."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import ModuleList, Parameter

from hakg_pyg import ops
from hakg_pyg.nn.hyp_collab_conv import HypCollabConv
from hakg_pyg.nn.hyp_rel_conv import HypRelConv
from hakg_pyg.nn.info_gate import InfoGate
from hakg_pyg.nn.models.structure import Graphs, Sizes
from hakg_pyg.ops.knowledge import KnowledgeLayers, with_missing_items


class Embeddings(NamedTuple):
    """The layer sums of Eq. 15, as tangent vectors."""

    user: Tensor
    collab: Tensor
    entity: Tensor  # items come first, and unless all entities were asked for there is nothing else

    def unit(self) -> tuple[Tensor, Tensor, Tensor]:
        """Users, collaborative items and knowledge items at length one, for Eq. 16's cosines."""
        knowledge = self.entity[: len(self.collab)]
        return ops.normalize(self.user), ops.normalize(self.collab), ops.normalize(knowledge)


class ItemEncoding(NamedTuple):
    """The items' side of the model, from which users are computed."""

    collab: Tensor  # the sum over layers
    entity: Tensor  # the sum over layers
    fused: list[Tensor]  # for each layer, what each item adds to a user who has it
    entity_inputs: list[Tensor]  # for each layer, what its relation layer read
    user_terms: list[Tensor]  # the users' own embeddings, and the layers that Eq. 11 needed anyway
    pending: list[Tensor]  # the layers of `fused` that `user_terms` does not cover


class HAKGEncoder(KnowledgeLayers, torch.nn.Module):
    r"""Encodes items from graphs, and then users from their items (Eq. 7 to 15).

    :class:`HAKGNet` adds a graph of its own, and the methods of a PyG model.

    Args:
        sizes (Sizes): The numbers of users, items, entities and relations.
        channels (int): Size of each embedding. (default: :obj:`64`)
        num_layers (int): Number of layers. With none, a user is the mean of their items'
            collaborative rows. (default: :obj:`3`)
        gate (str): One gate (:obj:`"shared"`), one a layer (:obj:`"layer"`), or a plain mean
            (:obj:`"none"`). (default: :obj:`"shared"`)
        dual (bool): Give items a collaborative embedding beside the knowledge one.
            (default: :obj:`True`)
        inductive (bool): Compute users from their items alone, and items' knowledge embeddings
            from their facts alone, so that new ones need no training. (default: :obj:`False`)
        fuse_outputs (bool): Gate each relation layer's output, where Eq. 13 gates its input,
            so that users see their items' facts after one layer. (default: :obj:`False`)
        normalize (bool): L2-normalise each layer's output. (default: :obj:`False`)
        dropout (float): Dropout on each layer's output. (default: :obj:`0.0`)
        degree_power (float): See :class:`HypCollabConv`. (default: :obj:`0.0`)
        init_norm (float, optional): The embeddings' initial length. By default they are
            Xavier-initialised. (default: :obj:`None`)
        **kwargs (optional): :obj:`translate`, :obj:`residual`, :obj:`curvature` and
            :obj:`learn_curvature` of :class:`HypRelConv`.
    """

    def __init__(
        self,
        sizes: Sizes,
        channels: int = 64,
        num_layers: int = 3,
        *,
        gate: Literal["shared", "layer", "none"] = "shared",
        dual: bool = True,
        inductive: bool = False,
        fuse_outputs: bool = False,
        normalize: bool = False,
        dropout: float = 0.0,
        degree_power: float = 0.0,
        init_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if gate not in ("shared", "layer", "none"):
            raise ValueError(f"'gate' must be 'shared', 'layer' or 'none' (got {gate!r})")
        if num_layers < 0:
            raise ValueError(f"'num_layers' must not be negative (got {num_layers})")
        check_share("dropout", dropout)
        self.sizes = sizes
        self.channels = channels
        self.num_layers = num_layers
        self.dual = dual
        self.inductive = inductive
        self.fuse_outputs = fuse_outputs
        self.normalize = normalize
        self.dropout = dropout
        self.init_norm = init_norm

        def table(rows: int) -> Parameter:
            return Parameter(torch.empty(rows, channels))

        self.user = None if inductive else table(sizes.users)
        self.collab = table(sizes.items) if dual else None
        # With a single embedding an item keeps its own row, or nothing would tell apart two items
        # with equal facts.
        self.entity = table(sizes.entities - (sizes.items if inductive and dual else 0))
        self.relation_conv = HypRelConv(channels, num_relations=2 * sizes.relations, **kwargs)
        self.residual = self.relation_conv.residual
        self.collab_conv = HypCollabConv(degree_power=degree_power)  # from users to items
        self.user_conv = HypCollabConv()  # from items, which carry their own weights, to users
        num_gates = {"shared": 1, "layer": num_layers, "none": 0}[gate] if dual else 0
        self.gates = ModuleList(InfoGate(channels) for _ in range(num_gates))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        r"""Resets all learnable parameters of the module."""
        for module in (self.relation_conv, *self.gates):
            module.reset_parameters()
        for table in (self.user, self.collab, self.entity, self.relation_conv.relation):
            if table is None:
                continue
            if self.init_norm is None:
                torch.nn.init.xavier_uniform_(table)
            else:
                torch.nn.init.normal_(table, std=self.init_norm / self.channels**0.5)

    def encode_items(
        self, graphs: Graphs, users: Tensor | None = None, all_entities: bool = False
    ) -> ItemEncoding:
        r"""Eq. 7 and 11 to 13.

        Args:
            graphs (Graphs): The interactions and the facts.
            users (torch.Tensor, optional): The users to keep in :obj:`user_terms`.
                (default: all)
            all_entities (bool): Return every entity, and not only the items.
                (default: :obj:`False`)
        """
        num_items = self.sizes.items
        entity_inputs, knowledge = self._encode_knowledge(graphs, all_entities)
        read = self._read_by_users(knowledge)
        weight = self.collab_conv.source_scale(graphs.pairs, self.entity.dtype)

        def weighted(items: Tensor) -> Tensor:
            return items if weight is None else items * weight[:, None]

        pairs = graphs.pairs
        into_users = _mean_weights(pairs, graphs.pair_weight)
        into_items = _mean_weights(pairs.flip(), graphs.pair_weight)
        collab = [self._input_collab(graphs)]
        propagates = self.num_layers > 0 and self.collab is not None
        user_terms = []
        if self.user is not None:
            user, kept = ops.tap(self.user, users)
            user_terms.append(kept)
        elif propagates:
            user = self.finish(self.user_conv((weighted(collab[0]), None), pairs, into_users))

        fused: list[Tensor] = []
        for layer in range(self.num_layers):
            fused.append(weighted(self.fuse(layer, read[layer][:num_items], collab[-1])))
            if not propagates:
                continue
            if layer > 0:
                user = self.finish(self.user_conv((fused[-2], None), pairs, into_users))
                user, kept = ops.tap(user, users)
                user_terms.append(kept)
            collab.append(self.finish(self.collab_conv((user, None), pairs.flip(), into_items)))
        if self.num_layers == 0:
            fused.append(weighted(collab[0]))
        return ItemEncoding(
            collab=_total(collab),
            entity=_total(knowledge),
            fused=fused,
            entity_inputs=entity_inputs,
            user_terms=user_terms,
            pending=fused[-1:] if propagates else fused,
        )

    def encode_users(
        self,
        fused: Sequence[Tensor],
        histories: ops.Graph,
        rows: Tensor | None = None,
        start: Sequence[Tensor] = (),
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        r"""Eq. 14 and 15: at each layer, a user is the mean of their items.

        Args:
            fused (list of torch.Tensor): The items at each layer, from :meth:`encode_items`.
            histories (Graph): Edges from items to the users who have them.
            rows (torch.Tensor, optional): Return only these users. (default: all)
            start (list of torch.Tensor): Further terms of the sum, such as the users' own
                embeddings.
            edge_weight (torch.Tensor, optional): Each edge's weight in its user's mean.
        """
        weight = _mean_weights(histories, edge_weight)
        means = [self.user_conv((items, None), histories, weight, rows=rows) for items in fused]
        return _total([*start, *map(self.finish, means)])

    def relate(self, tails: Tensor, heads: Tensor, facts: ops.Graph, edge_type: Tensor) -> Tensor:
        r"""The relation layer."""
        return self.relation_conv((tails, heads), facts, edge_type)

    @property
    def relation_table(self) -> Tensor:
        r"""The relations' embeddings."""
        return self.relation_conv.relation

    def input_entities(self) -> Tensor:
        r"""Every entity before the first layer. Items with no row of their own are at zero."""
        return with_missing_items(self.entity, self.sizes.entities)

    def _input_collab(self, graphs: Graphs) -> Tensor:
        if self.collab is None:
            return self.entity.new_zeros(self.sizes.items, self.channels)
        if self.inductive:  # an item that nothing has taught is treated as new
            return self.collab * graphs.is_taught[:, None]
        return self.collab

    def _encode_knowledge(
        self, graphs: Graphs, all_entities: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each relation layer's whole input, and the wanted rows of layers 0 to L."""
        rows = self.sizes.entities if all_entities else self.sizes.items
        entity = self.input_entities()
        inputs = []
        layers = []
        for layer in range(self.num_layers):
            entity, wanted = ops.tap(entity, rows)
            inputs.append(entity)
            layers.append(wanted)
            only_items = layer == self.num_layers - 1 and not all_entities
            heads = wanted if only_items else entity
            facts = graphs.item_facts if only_items else graphs.facts
            relations = graphs.edge_type[: len(facts.src)]
            entity = self.finish(self.relate(entity, heads, facts, relations))
        return inputs, [*layers, entity[:rows]]


def check_share(name: str, share: float) -> None:
    """Refuse a dropout rate outside [0, 1)."""
    if not 0 <= share < 1:
        raise ValueError(f"'{name}' must be at least 0 and below 1 (got {share})")


def _mean_weights(graph: ops.Graph, weight: Tensor | None) -> Tensor | None:
    """Scales each target's weights to a mean of one, which makes a layer's mean a weighted one."""
    if weight is None:
        return None
    total = weight.new_zeros(graph.num_dst).index_add(0, graph.dst, graph.zero_dropped(weight))
    scale = graph.in_degree() / total.masked_fill(total == 0, 1)
    return weight * scale.index_select(0, graph.dst)


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])
