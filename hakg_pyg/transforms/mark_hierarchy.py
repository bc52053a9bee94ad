"""The hierarchy of a knowledge graph, as a PyG transform."""

from collections.abc import Sequence

from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from hakg_pyg.transforms.hierarchy import Method, apex_side
from hakg_pyg.transforms.knowledge import Knowledge


class MarkHierarchy(BaseTransform):
    r"""Gives each knowledge edge the attribute :obj:`apex` (see :func:`apex_side`), which
    :meth:`HAKGNet.cone_loss <hakg_pyg.nn.HAKGNet.cone_loss>` reads.

    Args:
        target (Tuple[str, str, str]): The edge type to recommend.
        method (str): :obj:`"given"`, :obj:`"krackhardt"` or :obj:`"item"`.
            (default: :obj:`"given"`)
        given (list, optional): The hierarchical edge types, or relation numbers.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        target: EdgeType,
        method: Method = "given",
        given: Sequence[EdgeType | int] | None = None,
    ) -> None:
        self.target = target
        self.method = method
        self.given = given

    def forward(self, data: HeteroData) -> HeteroData:
        knowledge = Knowledge.of(data, self.target)
        num_items = len(knowledge.spans[self.target[2]])
        given = self._given_relations(data, knowledge)
        sides = apex_side(knowledge.triples, num_items, self.method, given)
        sizes = [data[kind].num_edges for kind in knowledge.relations]
        for kind, side in zip(knowledge.relations, sides.split(sizes), strict=True):
            data[kind].apex = side
        return data

    def _given_relations(self, data: HeteroData, knowledge: Knowledge) -> list[int] | None:
        if self.given is None:
            return None
        numbers = []
        for entry in self.given:
            if isinstance(entry, int):
                numbers.append(entry)
                continue
            if entry not in knowledge.relations:
                raise ValueError(
                    f"'given' names {entry}, which is not one of {list(knowledge.relations)}"
                )
            store = data[entry]
            labels = store.edge_type.unique().tolist() if "edge_type" in store else [0]
            numbers += [knowledge.relations[entry] + label for label in labels]
        return numbers
