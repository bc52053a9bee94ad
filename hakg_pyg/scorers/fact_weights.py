"""How much each fact says about an item's audience."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.scorers.facts import SharedFacts
from hakg_pyg.scorers.item_facts import COMMONEST_FACT, ItemFacts, unit_rows

_MOST_PRODUCTS = 10_000_000  # of an item's users and its facts; beyond it, users are sampled
_PRIOR_ITEMS = 20  # a relation counts as having this many more items, of the usual affinity


def fit_shared_facts(data: Dataset, decay: float = 1.0) -> SharedFacts | None:
    """The items' vectors of weighted facts, or ``None`` if no item has a fact."""
    facts = ItemFacts.from_dataset(data)
    if len(facts.vocabulary) == 0:
        return None
    rarity = fact_weights(data, facts) * (facts.counts <= COMMONEST_FACT)
    vectors = unit_rows(facts.matrix(facts.vocabulary, rarity))
    by_item = ops.SparseRows.from_scipy(vectors)
    by_fact = ops.SparseRows.from_scipy(vectors.T)
    return SharedFacts(facts.vocabulary, rarity, by_item, by_fact, decay)


def fact_weights(data: Dataset, facts: ItemFacts) -> Tensor:
    """A weight for each fact of the vocabulary: its rarity, times its relation's weight.

    A relation's affinity is the mean cosine between the users of two items that share a fact of
    that relation. So sharing an author counts for more than sharing a language.

    Args:
        data: Its training pairs.
        facts: Its items' facts.
    """
    if fact_weights not in data.memo:
        data.memo[fact_weights] = _weights(data.sample, facts)
    return data.memo[fact_weights]


def _weights(data: Dataset, facts: ItemFacts) -> Tensor:
    by_item = facts.matrix(facts.vocabulary).sign()
    by_fact = by_item.T.tocsr()
    sizes = by_fact.sum(1)
    audiences = _sampled_audiences(data, by_item)
    with_themselves = by_fact @ audiences.power(2).sum(1)
    with_others = ((by_fact @ audiences).power(2).sum(1) - with_themselves).clip(min=0)

    is_shared = sizes > 1
    relations = facts.vocabulary_relations.unique(return_inverse=True)[1].numpy()
    cosines = np.bincount(relations, is_shared * with_others / (sizes - 1).clip(min=1))
    items = np.bincount(relations, is_shared * sizes)
    if not cosines.any():
        return facts.rarity
    usual = cosines.sum() / items.sum()
    affinity = (cosines / usual + _PRIOR_ITEMS) / (items + _PRIOR_ITEMS)
    return facts.rarity * torch.from_numpy(np.sqrt(affinity[relations])).float()


def _sampled_audiences(data: Dataset, by_item: csr_array) -> csr_array:
    """Items by users, with rows of length one before the users are sampled."""
    likes = data.likes("train")
    users, items = likes.users, likes.items
    ones = np.ones(len(users), np.float32)
    audiences = unit_rows(csr_array((ones, (items, users)), (data.num_items, data.num_users)))
    products = int(np.diff(by_item.indptr)[items].sum())
    return audiences[:, :: max(1, math.ceil(products / _MOST_PRODUCTS))]
