"""A mixture as user and item vectors, for an inner-product index."""

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.evaluation import in_blocks
from hakg_pyg.recommender.projection import projection, ridge, sample_of
from hakg_pyg.scorers import Histories, Mixture, Term
from hakg_pyg.scorers.new_items import MixtureWithNewItems

_USERS_FOR_NEW_ITEMS = 512
_NEW_ITEMS_PENALTY = 0.1


def as_vectors(
    mixture: Mixture, histories: Histories, num_items: int, num_added: int
) -> tuple[Tensor, Tensor]:
    """Vectors whose inner product is the score, or else as near to it as they can be.

    Scorers that are inner products keep their own vectors, and the sum of the others is projected.
    A new item's score has a rule of its own, so its vector is fitted to a sample of users' scores.

    Args:
        mixture: The scorers.
        histories: The users.
        num_items: How many items there are.
        num_added: How many of the last ones were added since the mixture was fitted.
    """
    parts = {name: _own_vectors(term, histories) for name, term in mixture.terms.items()}
    vectors = [own for own in parts.values() if own]
    if others := [name for name, own in parts.items() if not own]:
        vectors.append(projection(mixture.only(others), histories, num_items))
    users, items = (torch.cat(side, 1) for side in zip(*vectors, strict=True))

    new = torch.arange(num_items - num_added, num_items)
    if isinstance(mixture, MixtureWithNewItems):
        new = torch.cat([mixture.evidence.items, new]).unique()
    if len(new):
        sample = sample_of(histories, _USERS_FOR_NEW_ITEMS)
        blocks = in_blocks(sample, num_items)
        scores = torch.cat([mixture.total(histories.select(rows))[:, new] for rows in blocks])
        errors = scores - ops.product(users[sample], items[new])
        items[new] += ridge(users[sample], errors, _NEW_ITEMS_PENALTY).t()
    return users, items


def _own_vectors(term: Term, histories: Histories) -> tuple[Tensor, Tensor] | None:
    vectors = term.scorer.vectors(histories) if term.is_linear else None
    if vectors is None:
        return None
    gains = term.apply(torch.ones(1), histories.lengths[:, None])
    return vectors[0] * gains, vectors[1]
