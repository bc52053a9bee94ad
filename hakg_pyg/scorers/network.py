"""A trained HAKG network as a scorer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.ops.knowledge import with_missing_items
from hakg_pyg.scorers.base import Explanation, Scorer, kept_with_histories
from hakg_pyg.scorers.factors import inverse_length, means_without_each
from hakg_pyg.scorers.frozen_layers import FrozenLayers
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems

if TYPE_CHECKING:
    from hakg_pyg.nn.models import HAKGNet


@dataclass(frozen=True, eq=False)
class Network(Scorer):
    """The encoder's weights, and the items' side as it encoded them once.

    Users are encoded from their histories when they are scored. The score is Eq. 16, with a weight
    on each of its two cosines, plus a bias for each item.

    Args:
        sizes: The encoder's :class:`~hakg_pyg.nn.models.Sizes`.
        architecture: Its other arguments.
        weights: Its ``state_dict``.
        fused: For each layer, what each item adds to a user who has it.
        entity_inputs: What each relation layer read. The first is left out if the weights give it.
        behaviour: The items' unit collaborative vectors, times their weight.
        attribute: Their unit knowledge vectors, times ``attribute_weight``.
        attribute_weight: The weight of the attribute score.
        bias: A number for each item.
        feature_map: If items have vectors, the matrix by which those add to their input rows.
    """

    kind = "hakg"
    part = "behaviour"

    sizes: dict[str, int]
    architecture: dict[str, Any]
    weights: dict[str, Tensor]
    fused: list[Tensor]
    entity_inputs: list[Tensor]
    behaviour: Tensor
    attribute: Tensor
    attribute_weight: float
    bias: Tensor
    feature_map: Tensor | None = None

    @staticmethod
    @torch.no_grad()
    def of(
        net: "HAKGNet",
        architecture: dict[str, Any],
        pairs: Tensor | None = None,
        attribute_weight: float = 1.0,
        bias: Tensor | None = None,
    ) -> "Network":
        """Encode a network's items. The result shares its weights, so train it no further.

        Args:
            net: The trained network, on the CPU and in evaluation mode.
            architecture: The arguments of :class:`~hakg_pyg.nn.models.HAKGEncoder` that made it.
            pairs: The interactions to propagate over. (default: the network's own)
            attribute_weight: The weight of the attribute score. The two weights add up to 2.
            bias: A number to add to each item's scores. (default: zero)
        """
        items = net.encode_items(net.structure.graphs(pairs))
        weights = dict(net.state_dict())
        del weights["layout"]
        feature_map = weights.pop("features.0.weight", None)
        return Network(
            sizes=net.sizes._asdict(),
            architecture=architecture,
            weights=weights,
            fused=[layer.detach() for layer in items.fused],
            entity_inputs=items.entity_inputs[1 if feature_map is None else 0 :],
            behaviour=ops.normalize(items.collab) * (2 - attribute_weight),
            attribute=ops.normalize(items.entity) * attribute_weight,
            attribute_weight=attribute_weight,
            bias=torch.zeros(net.sizes.items) if bias is None else bias,
            feature_map=feature_map,
        )

    @cached_property
    def _layers(self) -> FrozenLayers:
        return FrozenLayers(self.architecture, self.weights)

    @property
    def _normalizes(self) -> bool:
        return self.architecture["normalize"]

    @cached_property
    def _items(self) -> Tensor:
        return self.behaviour + self.attribute

    @cached_property
    def _relation_inputs(self) -> list[Tensor]:
        if self.feature_map is not None:
            return self.entity_inputs
        first = with_missing_items(self.weights["entity"], self.sizes["entities"])
        return [first, *self.entity_inputs][: self.architecture["num_layers"]]

    def score(self, histories: Histories) -> Tensor:
        return ops.product(self._users(histories), self._items, self.bias)

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return ops.product_at(self._users(histories), self._items, items) + self.bias.take(items)

    def user_vectors(self, histories: Histories) -> Tensor:
        return torch.nn.functional.pad(self._users(histories), (0, 1), value=1.0)

    @property
    def item_tables(self) -> list[Tensor]:
        return [self._items, self.bias[:, None]]

    def parts(
        self, histories: Histories, rows: Tensor, items: Tensor, scores: Tensor
    ) -> dict[str, Tensor]:
        users = self._users(histories)[rows]
        return {
            "behaviour": torch.linalg.vecdot(users, self.behaviour[items]),
            "attribute": torch.linalg.vecdot(users, self.attribute[items]),
            "popularity": self.bias[items],
        }

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        by_item, _ = self._split_user(history)
        if len(items) == len(self._items):  # as for similar items: do not copy the whole table
            return (by_item @ self._items.t())[:, items]
        return by_item @ self._items[items].t()

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        """The user is a sum over items and the item a sum over facts. This multiplies them out."""
        by_item, profile = self._split_user(history)
        is_trained = item < self.sizes["items"]
        by_fact = self._layers.split_knowledge(
            self._relation_inputs, item if is_trained else None, facts.entities, facts.relations
        )
        by_fact *= self.attribute_weight * inverse_length(by_fact.sum(0))
        # What no fact accounts for is the item's own row, if the recipe gives it one.
        own_row = self.attribute[item] - by_fact[:-1].sum(0)

        means = [means_without_each(items[history.items]) for items in self.fused]
        others = self._from_means(means, history)
        return Explanation(
            without_each=others @ self._items[item] + self.bias[item],
            by_item={"behaviour": by_item @ self.behaviour[item], "attribute": by_item @ own_row},
            by_fact=by_item @ by_fact[:-1].t(),
            rest={
                "behaviour": float(profile @ self.behaviour[item]),
                "attribute": float(profile @ self.attribute[item]),
                "popularity": float(self.bias[item]),
            },
        )

    def with_items(self, new: NewItems) -> Self:
        """New items read their neighbours and are not read back, so no other score moves."""
        attribute, fused = self._encode(new.facts)
        return replace(
            self,
            fused=[torch.cat(layer) for layer in zip(self.fused, fused, strict=True)],
            behaviour=new.extend(self.behaviour),
            attribute=torch.cat([self.attribute, attribute]),
            bias=new.extend(self.bias),
        )

    def with_facts(self, items: Tensor, facts: ItemFacts) -> Self:
        """The items' knowledge vectors follow the facts. What they learned from users stays."""
        attribute, _ = self._encode(facts)
        return replace(self, attribute=self.attribute.index_copy(0, items, attribute))

    def without_bias(self) -> Self:
        """The two cosines alone."""
        return replace(self, bias=torch.zeros_like(self.bias))

    def with_users(self, kept: Tensor) -> Self:
        own = {"user": self.weights["user"][kept]} if "user" in self.weights else {}
        return replace(self, sizes=self.sizes | {"users": len(kept)}, weights=self.weights | own)

    def _encode(self, facts: ItemFacts) -> tuple[Tensor, list[Tensor]]:
        """The rows of ``attribute`` and of ``fused`` that these facts and vectors alone give."""
        graph = ops.Graph.build(facts.entities, facts.items, self.sizes["entities"], len(facts))
        knowledge, fused = self._layers.encode_new_items(
            self._relation_inputs, graph, facts.relations
        )
        if self.feature_map is not None and facts.features is not None:
            knowledge = knowledge + ops.product(facts.features, self.feature_map)
        return ops.normalize(knowledge) * self.attribute_weight, fused

    def _profiles(self, histories: Histories) -> list[Tensor]:
        table = self.weights.get("user")
        return [] if table is None else [histories.rows_of(table)]

    @kept_with_histories
    def _users(self, histories: Histories) -> Tensor:
        return self._from_means([histories.mean_of(items) for items in self.fused], histories)

    def _from_means(self, means: list[Tensor], histories: Histories) -> Tensor:
        """Eq. 15 for users, at length one. It is here too, so that a list need not load PyG."""
        layers = list(map(_unit_rows, means)) if self._normalizes else means
        first, *others = [*self._profiles(histories), *layers]
        return _unit_rows(sum(others, first))

    def _split_user(self, history: Histories) -> tuple[Tensor, Tensor]:
        """One user's unit vector, as a row for each of their items and a row for their profile.

        Each layer only rescales a mean, so the rows are exact once the factors are known.
        """
        channels = self.behaviour.size(1)
        by_item = torch.zeros(len(history.items), channels)
        for items in self.fused:
            rows = items[history.items] / max(len(history.items), 1)
            by_item += rows * inverse_length(rows.sum(0)) if self._normalizes else rows
        profile = sum(self._profiles(history), torch.zeros(1, channels))[0]
        scale = inverse_length(by_item.sum(0) + profile)
        return by_item * scale, profile * scale


def _unit_rows(x: Tensor) -> Tensor:
    """For a few rows, this is quicker than :func:`~hakg_pyg.ops.normalize`."""
    return torch.nn.functional.normalize(x, eps=ops.SMALLEST_NORM)
