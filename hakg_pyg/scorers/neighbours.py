"""Fitting the sparse item-to-item matrices of the default mixture."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from hakg_pyg.data import Dataset
from hakg_pyg.ops.regression import Overlaps, Regression, Sets
from hakg_pyg.scorers.fact_weights import fact_weights
from hakg_pyg.scorers.item_facts import COMMONEST_FACT, ItemFacts, unit_rows
from hakg_pyg.scorers.item_to_item import ItemToItem
from hakg_pyg.scorers.renewal import Renewal

USUAL_FACT_WEIGHT = 10
_DEGREE_POWER = 0.3  # heavy users count less, and popular items are penalised more
# A row costs the square of its length. So the more entries there are, the shorter the rows must be.
_PRODUCTS = 2_500_000_000
_LONGEST_ROW = (100, 1000)
_POOL = 2  # times a trial's number of neighbours are counted, since facts reorder them


class ItemRegression:
    """Regresses each item on its nearest items, in rows such as users or baskets.

    Args:
        data: The data set, or the share of it, that the rows are from.
        lengths: Each row's number of items.
        items: Those of one row after another. The array is taken over.
        length_power: A row weighs its length to the power of minus this.
        facts: From :func:`fact_rows`. (default: none)
    """

    def __init__(
        self,
        data: Dataset,
        lengths: np.ndarray,
        items: np.ndarray,
        length_power: float,
        facts: sp.csr_array | None = None,
    ) -> None:
        entries = sum(data.from_shares(len(items)))
        lengths = dealt(lengths, items, entries)
        weights = lengths**-length_power
        weights *= entries / (sum(data.from_shares(weights @ lengths)) or 1)
        sets = Sets(np.r_[0, lengths.cumsum()], items, weights.astype(np.float32))
        facts = sp.csr_array((0, data.num_items)) if facts is None else facts
        self.regression = Regression(sets, facts, data.is_share)
        popularity = self.regression.counts.clip(min=1)
        self.ridge = (popularity / popularity.mean()) ** _DEGREE_POWER

    def fit(
        self,
        count: int,
        penalty: float,
        fact_weight: float = 0.0,
        overlaps: Iterable[Overlaps] | None = None,
    ) -> ItemToItem:
        """The settings are those of :func:`fit_neighbours`. Without ``overlaps``, it counts."""
        overlaps = overlaps or self.regression.overlaps(count, fact_weight)
        return ItemToItem(self.regression.solve(overlaps, count, fact_weight, penalty * self.ridge))


def dealt(lengths: np.ndarray, items: np.ndarray, all_entries: int) -> np.ndarray:
    """The rows' lengths once the empty ones have gone, and long ones are dealt into several.

    That shuffles a long row's ``items`` in place, and keeps the cost of counting linear.
    """
    longest = np.clip(_PRODUCTS // max(all_entries, 1), *_LONGEST_ROW)
    pieces = -(-lengths // longest)
    stops = lengths.cumsum()
    rng = np.random.default_rng(0)
    for row in np.flatnonzero(pieces > 1):
        rng.shuffle(items[stops[row] - lengths[row] : stops[row]])
    places = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
    return (lengths.repeat(pieces) + places) // pieces.repeat(pieces)


def of_users(data: Dataset, length_power: float, facts: sp.csr_array | None) -> ItemRegression:
    """The regression in the training pairs, with a row for each user."""
    lengths, items = [], []
    for part in data.in_parts():
        likes = part.likes("train")
        lengths.append(np.bincount(likes.users - likes.users[:1]))
        items.append(likes.items)
    rows = np.concatenate(lengths), np.concatenate(items)
    return ItemRegression(data, *rows, length_power, facts)


def fact_rows(data: Dataset) -> sp.csr_array:
    """A row for each fact that items share. Before common facts go, each column has length one."""
    facts = ItemFacts.from_dataset(data)
    by_item = facts.matrix(facts.vocabulary, fact_weights(data, facts))
    counts = np.bincount(by_item.indices, minlength=by_item.shape[1])
    shared = np.flatnonzero(counts > 1)
    rows = unit_rows(by_item[:, shared]).T.tocsr()
    rows.eliminate_zeros()
    return rows[np.flatnonzero(counts[shared] <= COMMONEST_FACT)]


def fit_neighbours(
    data: Dataset, count: int, penalty: float, fact_weight: float, renewal: Renewal | None = None
) -> ItemToItem:
    """Regress each item on its nearest items, with facts as further users.

    If the data has strengths, the items of a history count by theirs.

    Args:
        data: Its training pairs and its triples.
        count: How many neighbours an item may have.
        penalty: On the squares of the weights.
        fact_weight: All of an item's facts together count as this many of its users.
        renewal: An earlier fit, and the only items to regress again.
    """
    regression = of_users(data, _DEGREE_POWER, fact_rows(data))
    overlaps = regression.regression.overlaps(
        count, fact_weight, renewal.items if renewal else None
    )
    scorer = regression.fit(count, penalty, fact_weight, overlaps)
    return _with_strengths(renewal.completed(scorer) if renewal else scorer, data)


def neighbour_trials(data: Dataset, count: int) -> Callable[..., ItemToItem]:
    """Nearly :func:`fit_neighbours` for any other settings, from one count of co-occurrences."""
    regression = of_users(data, _DEGREE_POWER, fact_rows(data))
    overlaps = list(regression.regression.overlaps(_POOL * count, USUAL_FACT_WEIGHT))

    def fit(penalty: float, fact_weight: float) -> ItemToItem:
        return _with_strengths(regression.fit(count, penalty, fact_weight, overlaps), data)

    return fit


def _with_strengths(scorer: ItemToItem, data: Dataset) -> ItemToItem:
    return replace(scorer, usual_strength=data.usual_strength) if data.has_strengths else scorer


def of_niche_items(data: Dataset, base: ItemToItem) -> ItemToItem:
    """The neighbours, with each one's value divided by the root of its popularity.

    All items of a history count alike, so a mixture can choose how far strengths matter.
    """
    return _scaled(base, (data.popularity("train") + 1) ** -0.5)


def base_of_niche_items(data: Dataset, niche: ItemToItem) -> ItemToItem:
    """The inverse of :func:`of_niche_items`."""
    return _scaled(niche, (data.popularity("train") + 1) ** 0.5)


def _scaled(scorer: ItemToItem, scale: Tensor) -> ItemToItem:
    matrix = scorer.matrix
    return ItemToItem(matrix._replace(values=matrix.values * scale[matrix.columns]))


def of_latest_items(data: Dataset, base: ItemToItem) -> ItemToItem | None:
    """The neighbours of a history in which an item weighs half as much as the one after it."""
    return ItemToItem(base.matrix, decay=0.5) if data.has_times else None
