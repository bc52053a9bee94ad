"""How alike other items are to one."""

import pandas as pd
import torch
from torch import Tensor

from hakg_pyg.evaluation import SURPLUS
from hakg_pyg.recommender.lists import as_frame, item_columns
from hakg_pyg.recommender.picking import Picker, Scored, Search
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.scorers import Histories, ItemFacts, Scores
from hakg_pyg.scorers.scores import union

_HALF_TRUST = 10.0  # the evidence at which a rise counts half
_MOST_FACTS = 5  # that count as evidence, each as much as one user
# What is left of a similarity where one of its three factors finds nothing.
_WITHOUT_FACTS = 0.1
_WITHOUT_BRANCH = 0.05
_WITHOUT_USERS = 0.25


def similar_to(snapshot: Snapshot, item: int, picker: Picker) -> pd.DataFrame:
    """The list of the items that are most like ``item``."""
    model = snapshot.model
    history = Histories.of_new_user(torch.tensor([item]))
    index = model.facts.index

    def candidates(count: int) -> Tensor:
        # Many items have equally near facts, and only their users tell them apart.
        by_facts = index.nominate(index.by_item.select(history.items), SURPLUS * count)
        return union([by_facts, model.mixture.candidates(history, count)], 1)

    def score(rows: Tensor, search: Search) -> Scored:
        items = search.items(candidates)
        others = torch.arange(len(snapshot.items)) if items is None else items[0]
        return Scored(Scores(_similarities(snapshot, history, others)[None], items))

    return as_frame(item_columns(snapshot.items, picker.entries(1, score)))


def _similarities(snapshot: Snapshot, history: Histories, others: Tensor) -> Tensor:
    """Some items' likeness to the one of a history, up to 1, or minus infinity if there is none.

    It is a product, since things that are alike agree in all three: their facts, words and vectors,
    their place in the tree, and who wants them. What is merely bought together has only the last.
    """
    model = snapshot.model
    item = int(history.items)
    cosines = model.facts.index.by_item.inner_products(history.items, others)[0]
    rise = _rise(snapshot, history, others)
    branch = _shared_branch(model.facts, model.data.hierarchical or [], item, others)
    scores = (
        cosines.lerp(torch.ones(()), _WITHOUT_FACTS)
        * branch.square().lerp(torch.ones(()), _WITHOUT_BRANCH)
        * rise.lerp(torch.ones(()), _WITHOUT_USERS)
    )
    is_related = ((cosines > 0) | (rise > 0)) & (others != item)
    return scores.where(is_related, -torch.inf)


def _rise(snapshot: Snapshot, history: Histories, others: Tensor) -> Tensor:
    """How much having one item raises each other's score, as a share of the most that it does.

    An item with one user lies right beside that user's other items, by chance. So a rise is shrunk
    where little is known of the other item, and there is none where nothing is known.
    """
    offsets = snapshot.model.facts.offsets

    def evidence_for(items: Tensor) -> Tensor:
        users = torch.from_numpy(snapshot.items.likes)[items]
        return users + (offsets[items + 1] - offsets[items]).clamp(max=_MOST_FACTS)

    evidence = evidence_for(others)
    rise = snapshot.model.mixture.shares(history, others)[0].clamp_min(0)
    rise *= evidence / (evidence + _HALF_TRUST) * (evidence_for(history.items) > 0)
    rise[others == history.items] = 0
    return rise / rise.max().clamp_min(torch.finfo().tiny)


def _shared_branch(facts: ItemFacts, relations: list[int], item: int, others: Tensor) -> Tensor:
    """The share of an item's levels in the tree that each other has too. With none, it is one."""
    own = facts.of(item)
    levels = own.keys[torch.isin(own.relations, torch.tensor(relations, dtype=torch.int64))]
    if len(levels) == 0:
        return torch.ones(len(others))
    theirs = facts.select(others)
    shared = theirs.items[torch.isin(theirs.keys, levels)]
    return shared.bincount(minlength=len(others)) / len(levels)
