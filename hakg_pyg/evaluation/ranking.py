"""The best items for many users, a block of users at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hakg_pyg import ops, progress
from hakg_pyg.evaluation.nearest import SURPLUS, VectorIndex, is_large

ScoreFunction = Callable[[Tensor], Tensor]  # users -> a new tensor [users, items]
_SCORES_IN_A_BLOCK = 2**22
# More users would share the reading of the item vectors, but a large block is mapped afresh by the
# allocator each time, which costs more.
_FEWEST_IN_A_BLOCK = 16
_WIDTH_OF_CANDIDATES = 2**16  # a user with them takes the memory of so many scores


@dataclass(frozen=True)
class InnerProduct:
    """The ``ScoreFunction`` of user vectors and item vectors."""

    users: Tensor
    items: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return ops.product(self.users[rows], self.items)


def inner_product(users: Tensor, items: Tensor) -> ScoreFunction:
    """Score by the inner products of user vectors and item vectors."""
    return InnerProduct(users, items)


def block_width(num_items: int) -> int:
    """What a user counts for in :func:`in_blocks`, if a large catalogue is ranked by candidates."""
    return _WIDTH_OF_CANDIDATES if is_large(num_items) else num_items


def in_blocks(users: Tensor, num_items: int) -> Sequence[Tensor]:
    """Cut ``users`` into blocks whose scores fit in the cache, unless the items are very many."""
    return users.split(max(_FEWEST_IN_A_BLOCK, _SCORES_IN_A_BLOCK // max(num_items, 1)))


def by_blocks(
    compute: Callable[[Tensor], Sequence[Tensor]], users: Tensor, num_items: int
) -> list[Tensor]:
    """Tensors with a row for each user, from a function that gives them for a block of users.

    Results are copied into place at once. Left between the blocks' scores, they can keep the
    allocator from using that memory again, so that it grows with users times items.
    """

    def of_share(share: Tensor) -> list[Tensor]:
        wholes: list[Tensor] = []
        start = 0
        for block in progress.bar("ranking", in_blocks(share, num_items)):
            parts = compute(block)
            wholes = wholes or [part.new_empty(len(share), *part.shape[1:]) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[start : start + len(block)] = part
            start += len(block)
        return wholes

    blocks = in_blocks(users, num_items)
    shares = users.split(len(blocks[0]) * math.ceil(len(blocks) / ops.count_processes()))
    by_share = ops.map_parts(of_share, shares)  # each on the device of the process that made it
    return [
        torch.cat([part.to(users.device) for part in parts])
        for parts in zip(*by_share, strict=True)
    ]


def rank(
    score: ScoreFunction, users: Tensor, seen: ops.History, k: int, items: Tensor | None = None
) -> Tensor:
    """The columns of each user's best ``k`` scores. A list that runs out of items ends in -1.

    Args:
        score: Gives a block of users' scores.
        users: Whom to rank for.
        seen: The items to leave out.
        k: The length of a list.
        items: The distinct items that the columns stand for. (default: all)
    """
    columns = seen.num_items if items is None else len(items)
    if len(users) == 0:
        return users.new_zeros(0, min(k, columns))

    def lists_of(block: Tensor) -> list[Tensor]:
        _, top = ops.top_k(seen.hide_(score(block), block, items), k)
        return [top]

    return by_blocks(lists_of, users, columns)[0]


def rank_nearly(score: ScoreFunction, users: Tensor, seen: ops.History, k: int) -> Tensor:
    """:func:`rank`, but on the CPU the inner products of a large catalogue go by candidates."""
    is_worth_it = len(users) > 0 and users.is_cpu and is_large(seen.num_items)
    if not is_worth_it or not isinstance(score, InnerProduct):
        return rank(score, users, seen, k)
    index = VectorIndex.of([score.items], [1.0])

    def lists_of(block: Tensor) -> list[Tensor]:
        queries = score.users[block]
        items = index.search(queries, SURPLUS * k + seen.degree[block])
        scores = ops.product_at(queries, score.items, items.clamp_min(0))
        is_closed = (items < 0) | seen.contains(block[:, None], items)
        _, top = ops.top_k(scores.masked_fill_(is_closed, -torch.inf), k)
        return [items.gather(1, top.clamp_min(0)).masked_fill_(top < 0, -1)]

    return by_blocks(lists_of, users, block_width(seen.num_items))[0]
