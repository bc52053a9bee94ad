"""Scores that do not depend on the history: popularity, overall, of late and among peers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.histories import NEW_USER, Histories
from hakg_pyg.scorers.base import Explanation, Scorer
from hakg_pyg.scorers.item_facts import Facts, NewItems

_VISITORS_SPAN = 0.05
RISE_SPANS = (0.004, 0.02, 0.1)
_MOMENTS = 2**16  # at most so many likes, evenly spread, say how late any like is
_SORTED_TIMES = 2**21
_FAVOURITES = 4096  # of a group, from which its members' candidates come
_PEER_PRIOR = 5.0  # likes that an item is expected to have in any group, before one counts


@dataclass(frozen=True, eq=False)
class Popularity(Scorer):
    """The same score for everyone.

    Args:
        values: Each item's score.
    """

    kind = "popularity"
    part = "popularity"

    values: Tensor

    def score(self, histories: Histories) -> Tensor:
        return self.values.repeat(len(histories), 1)

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return self.values.take(items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        best = self._ranking[: int(counts.max())].expand(len(histories), -1)
        return ops.SparseRows.from_padded(best, self.values[best], len(self.values)).largest(counts)

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        return torch.zeros(len(history.items), len(items))

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        return _explain_constant(float(self.values[item]), history)

    def with_items(self, new: NewItems) -> Self:
        return replace(self, values=new.extend(self.values))

    def user_vectors(self, histories: Histories) -> Tensor:
        return torch.ones(len(histories), 1)

    @property
    def item_tables(self) -> list[Tensor]:
        return [self.values[:, None]]

    @cached_property
    def _ranking(self) -> Tensor:
        return self.values.argsort(descending=True, stable=True)


@dataclass(frozen=True, eq=False)
class PeerPopularity(Scorer):
    """How much more than others the users who share an attribute, such as a town, like an item.

    Args:
        groups: For each user, weights over their attributes that add up to one.
        liking: For each attribute, each item's score.
    """

    kind = "peer-popularity"
    part = "popularity"

    groups: ops.SparseRows
    liking: ops.SparseRows

    def score(self, histories: Histories) -> Tensor:
        return ops.dense_product(*self.factors(histories))

    def factors(self, histories: Histories) -> list[ops.SparseRows]:
        return [self._groups_of(histories), self.liking]

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return self._groups_of(histories).products_at(self._by_item, items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        return ops.sparse_product(self._groups_of(histories), self._favourites).largest(counts)

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        return torch.zeros(len(history.items), len(items))

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        return _explain_constant(float(self.score(history)[0, item]), history)

    def with_items(self, new: NewItems) -> Self:
        width = self.liking.num_columns + len(new.facts)
        return replace(self, liking=self.liking._replace(num_columns=width))

    def with_users(self, kept: Tensor) -> Self:
        groups = self.groups.select(kept)
        # What a group with nobody left in it likes is the history of those who have gone.
        has_members = groups.to_scipy().sum(0) > 0
        liking = self.liking.to_scipy().multiply(has_members[:, None]).tocsr()
        liking.eliminate_zeros()
        return replace(self, groups=groups, liking=ops.SparseRows.from_scipy(liking))

    @cached_property
    def _by_item(self) -> ops.SparseRows:
        return self.liking.transposed()

    @cached_property
    def _favourites(self) -> ops.SparseRows:
        return self.liking.largest(_FAVOURITES)

    def _groups_of(self, histories: Histories) -> ops.SparseRows:
        users = histories.users[:, None]
        num_known = self.groups.num_rows
        is_known = (users != NEW_USER) & (users < num_known)
        own = ops.SparseRows.from_padded(users * is_known, is_known.float(), num_known)
        return ops.sparse_product(own, self.groups)


def _explain_constant(value: float, history: Histories) -> Explanation:
    return Explanation(torch.full((len(history.items),), value), rest={"popularity": value})


def fit_popularity(data: Dataset) -> Popularity:
    """The logarithm of one more than each item's number of users."""
    return Popularity(data.popularity("train").float().log1p())


def fit_trend(data: Dataset, span: float) -> Popularity | None:
    """Popularity in which old interactions fade.

    Args:
        data: It needs times.
        span: The share of all interactions over which a weight falls by a factor of e.
    """
    return Popularity(_faded_likes(data, (span,))[0].log1p()) if data.has_times else None


def fit_rise(data: Dataset, shares: Sequence[float] = (1 / 3, 1 / 3, 1 / 3)) -> Popularity | None:
    """The logarithm of how many more likes an item has had of late than its whole past suggests.

    It is zero for an item that nobody has.

    Args:
        data: It needs times.
        shares: How much each of ``RISE_SPANS`` counts as the meaning of "of late".
    """
    if not data.has_times:
        return None
    lately = _faded_likes(data, RISE_SPANS)
    expected = data.popularity("train") * (lately.sum(1, keepdim=True) / data.count_pairs("train"))
    return Popularity(torch.tensor(shares) @ (lately.log1p() - expected.log1p()))


def _faded_likes(data: Dataset, spans: tuple[float, ...]) -> Tensor:
    """Each item's likes, ``[spans, items]``."""
    from hakg_pyg.ops.kernels.ranks import count_up_to

    if (_faded_likes, spans) not in data.memo:
        moments = _moments(data)
        shares_after = torch.linspace(1, 0, len(moments) + 1, dtype=torch.float64)
        weights = (-shares_after / torch.tensor(spans)[:, None]).exp().numpy()
        sums = np.zeros((len(spans), data.num_items))
        for part in data.in_parts():
            likes = part.likes("train")
            places = count_up_to(likes.column("times"), moments)
            sums += [np.bincount(likes.items, own[places], data.num_items) for own in weights]
        data.memo[_faded_likes, spans] = torch.from_numpy(sum(data.from_shares(sums))).float()
    return data.memo[_faded_likes, spans]


def _moments(data: Dataset) -> np.ndarray:
    """Times in order, up to the last, between which lie about equally many likes."""
    step = data.count_pairs("train") // _SORTED_TIMES + 1
    own = [part.likes("train").column("times")[::step].copy() for part in data.in_parts()]
    times = np.sort(np.concatenate(data.from_shares(np.concatenate(own))))
    step = len(times) // _MOMENTS + 1
    return times[(len(times) - 1) % step :: step].copy()


def fit_popular_now(data: Dataset) -> Popularity:
    """What to show a visitor: the trend if the data has times, and else plain popularity."""
    return fit_trend(data, _VISITORS_SPAN) or fit_popularity(data)


def fit_peers(data: Dataset) -> PeerPopularity | None:
    """Popularity within each attribute of users, as a multiple of what would be expected."""
    from scipy.sparse import csr_array

    if data.user_facts.size(1) == 0:
        return None
    users, relations, entities = data.user_facts
    keys, groups = Facts(relations, entities).keys.unique(return_inverse=True)
    ones = torch.ones(len(users)).numpy()
    members = csr_array((ones, (users.numpy(), groups.numpy())), (data.num_users, len(keys)))
    by_group = members.T.tocsr()
    liked = (part.liked("train").matrix(data.num_items).to_scipy() for part in data.in_parts())

    own = reduce(add, (by_group @ rows for rows in liked))
    counts = reduce(add, data.from_shares(own)).tocoo()
    popularity = data.popularity("train").numpy()
    expected = counts.sum(1)[counts.row] * popularity[counts.col] / popularity.sum()
    counts.data = counts.data / (expected + _PEER_PRIOR)
    weights = members.multiply(1 / members.sum(1).clip(min=1)[:, None])
    return PeerPopularity(ops.SparseRows.from_scipy(weights), ops.SparseRows.from_scipy(counts))
