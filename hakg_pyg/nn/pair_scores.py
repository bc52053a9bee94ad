"""Scores of all items, for the two rivals whose score is not an inner product.

Each function takes user vectors and then tables by name, so a stored model needs no module.
"""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops


def ugrec_scores(
    users: Tensor, items: Tensor, relation: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """Minus the :func:`~hakg_pyg.ops.translation_distance` from each user to each item.

    Args:
        users: Users in the space of the interaction relation.
        items: All items in that space, at length one.
        relation: That relation.
        weight: The matrix of its attention, with the head's rows before the tail's.
        bias: The bias of its attention.
    """
    users = F.normalize(users)
    of_head, of_tail = weight.chunk(2)
    user_logits = ops.product(users, of_head.t(), bias)
    item_logits = ops.product(items, of_tail.t())
    return ops.all_translation_distances(users, items, relation, user_logits, item_logits).neg_()


def kgnn_scores(
    users: Tensor, own: Tensor, messages: Tensor, relation: Tensor, tails: Tensor, types: Tensor
) -> Tensor:
    """Each user times each item, as :class:`~hakg_pyg.nn.KGNNConv` embeds it for that user.

    Args:
        users: The users.
        own: Each item after the layer's linear map.
        messages: Each entity after that map, without its bias.
        relation: The relations.
        tails: Each item's row of neighbours, which is filled up with -1.
        types: Their relations, filled up alike.
    """
    return ops.all_attended_products(users, own, messages, users @ relation.t(), tails, types)


PAIR_SCORES: dict[str, Callable[..., Tensor]] = {"ugrec": ugrec_scores, "kgnn-ls": kgnn_scores}
