"""The paper's three ways to tell which relations are hierarchical."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

Method = Literal["given", "krackhardt", "item"]
THRESHOLD = 0.75  # the Krackhardt score from which a relation counts as hierarchical
_MOST_ANCESTORS = 16  # for each edge, so that chains and webs cost linear time


def krackhardt_scores(triples: Tensor, num_relations: int) -> list[float]:
    r"""Returns how close each relation is to a forest, from 0 to 1.

    The score is the product of two of Krackhardt's dimensions, taken over edges. Hierarchy is the
    share that lie on no directed cycle, and efficiency is the share that a spanning forest needs.

    Args:
        triples (torch.Tensor): Heads, relations and tails, of shape :obj:`[3, num_triples]`.
        num_relations (int): Number of relations. One without triples scores 0.
    """
    # scipy.sparse is slow to import, and a user of the layers never needs it.
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    if triples.size(1) == 0:
        return [0.0] * num_relations
    head, relation, tail = triples.long().cpu().numpy()

    # Each relation gets its own copy of its entities, so that one search serves all relations.
    num_entities = max(head.max(), tail.max()) + 1
    keys = relation * num_entities + np.stack([head, tail])
    nodes, ends = np.unique(keys, return_inverse=True)
    source, target = ends.reshape(2, -1)
    links = np.ones(len(source), dtype=bool)
    graph = coo_matrix((links, (source, target)), shape=(len(nodes), len(nodes)))

    def count(relations: np.ndarray) -> np.ndarray:
        return np.bincount(relations, minlength=num_relations)

    num_edges = count(relation).clip(min=1)
    _, cycle = connected_components(graph, connection="strong")
    hierarchy = count(relation[cycle[source] != cycle[target]]) / num_edges

    _, tree = connected_components(graph, connection="weak")
    _, roots = np.unique(tree, return_index=True)
    node_relation = nodes // num_entities
    efficiency = (count(node_relation) - count(node_relation[roots])) / num_edges
    return (hierarchy * efficiency).tolist()


def apex_side(
    triples: Tensor, num_items: int, method: Method, given: Sequence[int] | None = None
) -> Tensor:
    r"""Returns which end of each triple is the apex, whose cone should hold the other end.

    It is :obj:`1` for the tail, :obj:`-1` for the head, and :obj:`0` if the triple is not
    hierarchical.

    Args:
        triples (torch.Tensor): Heads, relations and tails, of shape :obj:`[3, num_triples]`.
        num_items (int): Number of items, which are the first entities.
        method (str): :obj:`"given"` takes the relations in :obj:`given`, with the tail as apex.
            :obj:`"krackhardt"` takes those that are close to a forest, with the end that has
            fewer distinct entities as apex. :obj:`"item"` takes each triple between an item and
            another entity, which is the apex.
        given (list, optional): The hierarchical relations. Without them, :obj:`"given"` falls
            back on :obj:`"krackhardt"`. (default: :obj:`None`)
    """
    if method not in ("given", "krackhardt", "item"):
        raise ValueError(f"'method' must be 'given', 'krackhardt' or 'item' (got {method!r})")
    head, relation, tail = triples.long()
    if method == "item":
        return (head < num_items).long() - (tail < num_items).long()
    if method == "given" and given is not None:
        is_given = torch.isin(relation, relation.new_tensor(given))
        return (is_given & (head != tail)).long()
    if len(relation) == 0:
        return relation.clone()

    num_relations = int(relation.max()) + 1
    scores = torch.tensor(krackhardt_scores(triples, num_relations), device=triples.device)
    num_heads = _count_distinct(head, relation, num_relations)
    num_tails = _count_distinct(tail, relation, num_relations)
    side = torch.where(num_tails <= num_heads, 1, -1) * (scores >= THRESHOLD)
    return side[relation] * (head != tail)


def ancestor_pairs(edge_index: Tensor, num_nodes: int) -> Tensor:
    r"""Returns the distinct pairs of a node and another above it, sorted.

    The search ends with the step that brings it to 16 pairs for each edge.

    Args:
        edge_index (torch.Tensor): Members, then their apexes.
        num_nodes (int): The number of nodes.
    """
    from scipy.sparse import csr_array

    ends = tuple(edge_index.cpu().numpy())
    parents = csr_array((np.ones(len(ends[0]), bool), ends), shape=(num_nodes, num_nodes))
    reached = latest = parents
    for _ in range(4 * _MOST_ANCESTORS):
        if latest.nnz == 0 or reached.nnz >= _MOST_ANCESTORS * parents.nnz:
            break
        latest = (latest @ parents) > reached
        reached = reached + latest
    pairs = torch.from_numpy(np.stack(reached.sorted_indices().nonzero())).long()
    return pairs[:, pairs[0] != pairs[1]]


def _count_distinct(entity: Tensor, relation: Tensor, num_relations: int) -> Tensor:
    pairs = (entity * num_relations + relation).unique()
    return (pairs % num_relations).bincount(minlength=num_relations)
