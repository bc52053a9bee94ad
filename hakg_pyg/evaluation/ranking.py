"""The best items for many users, a block of users at a time."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hakg_pyg import ops, progress

ScoreFunction = Callable[[Tensor], Tensor]  # users -> a new tensor [users, items]
_SCORES_IN_A_BLOCK = 2**22
# More users would share the reading of the item vectors, but a large block is mapped afresh by the
# allocator each time, which costs more.
_FEWEST_IN_A_BLOCK = 16


def inner_product(users: Tensor, items: Tensor) -> ScoreFunction:
    """Score by the inner products of user vectors and item vectors."""
    return lambda rows: ops.product(users[rows], items)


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
