"""Picking the best items that a list's options allow, from all items or from candidates."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hakg_pyg.errors import HAKGError
from hakg_pyg.evaluation import SURPLUS, block_width, in_blocks, is_large
from hakg_pyg.recommender.catalogue import Catalogue, Groups, intersection
from hakg_pyg.recommender.ids import Many
from hakg_pyg.recommender.reasons import Reasoner, Wording
from hakg_pyg.scorers import ListKind, Scores, kind_of_list
from hakg_pyg.scorers.scores import CANDIDATES, union

_SPREAD_RANK = 100  # a user's scores are measured by their fall from the first to this one
_FULL_DISCOVERY = 2.0  # in such falls, what the most popular item loses
_WIDENING = 8  # how many times more candidates each further search has
_ITEMS_FOR_A_CANDIDATE = 40  # so many items are scored in the time that one more is searched for
_CHOSEN_SHARE = 1 / 8  # of the items: to score more of them one by one is slower than to score all

Entries = dict[str, np.ndarray]  # columns, with an entry for each listed item


@dataclass(frozen=True, kw_only=True)
class Shaping:
    """The options of a list.

    Args:
        allow: Only these items. Unknown ones are skipped and reported.
        deny: Never these items, likewise.
        where: Only items with these facts, such as ``{"genre": "Horror"}``. Every relation must
            match, with any one of its values if it has several.
        max_per: At most so many items with the same value of a relation, such as ``{"brand": 2}``.
            ``"category@2"`` is the second level of a tree, and ``"category:Toys"`` one branch.
        discovery: From 0 to 1, how far popular items give way to less known ones.
        hide_seen: Leave out what the user has touched, liked or not. Otherwise the list is of what
            they will take next, old or new, without what they dislike or have returned.
        again: Only items that the user has had and still likes.
        reasons: Add the columns ``because`` and ``reason``, in a :class:`Wording` if it is one.
    """

    allow: Many | None = None
    deny: Many | None = None
    where: Mapping[str, Many] | None = None
    max_per: Mapping[str, int] | None = None
    discovery: float = 0.0
    hide_seen: bool = True
    again: bool = False
    reasons: bool | Wording = False

    @property
    def kind(self) -> ListKind:
        """The kind of list that they ask for."""
        return kind_of_list(self.hide_seen, self.again)


@dataclass(frozen=True)
class Search:
    """Which items are scored for a list.

    Args:
        count: How many candidates each source names, or ``None`` if all items are scored.
        width: What a list counts for in :func:`~hakg_pyg.evaluation.in_blocks`.
        depth: A list stands if it is full, and within so many of the best. (default: always)
        also: Items that are scored beside the candidates.
    """

    count: int | None
    width: int
    depth: int | None = None
    also: Tensor | None = None

    def items(self, candidates: Callable[[int], Tensor]) -> Tensor | None:
        """The columns of its :class:`~hakg_pyg.scorers.Scores`, given what finds candidates."""
        if self.count is None:
            return None
        items = candidates(self.count)
        return items if self.also is None else union([items, self.also], len(items))


class Scored(NamedTuple):
    """Some lists' scores, and what gives further columns for the rows and items that are picked."""

    scores: Scores
    parts: Callable[[Tensor, Tensor], Entries] = lambda rows, items: {}


class Picker:
    """Picks the best items that the options allow.

    Attributes:
        unknown: The ids in ``allow`` and ``deny`` that are no item's.
    """

    def __init__(
        self, catalogue: Catalogue, k: int, shaping: Shaping, is_basket: bool = False
    ) -> None:
        if not _is_count(k):
            raise HAKGError(f"k must be a whole number of at least 1, not {k!r}.")
        if not 0 <= shaping.discovery <= 1:
            raise HAKGError(f"discovery must be from 0 to 1, not {shaping.discovery}.")
        if not all(isinstance(given or {}, Mapping) for given in (shaping.where, shaping.max_per)):
            raise HAKGError("where and max_per are dicts by relation, such as {'genre': 'Horror'}.")
        self.catalogue = catalogue
        self.k = min(int(k), len(catalogue))
        self.shaping = shaping
        self.unknown: list[str] = []

        reasons = shaping.reasons
        self.reasoner = Reasoner(catalogue, reasons, is_basket) if reasons else None

        self._limits: list[tuple[Groups, int]] = []
        for label, limit in (shaping.max_per or {}).items():
            if not _is_count(limit):
                raise HAKGError(f"The most items for each {label} must be 1 or more, not {limit}.")
            self._limits.append((catalogue.groups(label), limit))

        denied, unknown = catalogue.known([] if shaping.deny is None else shaping.deny)
        self.unknown += unknown
        self._denied = np.array(sorted(denied), np.int64)
        self._open = self._open_items()

    def entries(self, num_rows: int, score: Callable[[Tensor, Search], Scored]) -> Entries:
        """The ``row``, ``rank``, ``item`` and ``score`` of each entry of some lists, in order.

        A list that the options push beyond the best of its candidates is made again from more.

        Args:
            num_rows: The number of lists.
            score: Scores the items of a search, for some of the rows.
        """
        found = []
        waiting = torch.arange(num_rows)
        for search in self._searches():
            unsettled = []
            for rows in in_blocks(waiting, search.width):
                entries, is_settled = self._pick(score(rows, search), search)
                is_kept = is_settled[entries["row"]]
                entries["row"] = rows.numpy()[entries["row"]]
                found.append({name: values[is_kept] for name, values in entries.items()})
                unsettled.append(rows.numpy()[~is_settled])
            waiting = torch.from_numpy(np.concatenate(unsettled))
            if len(waiting) == 0:
                break
        if len(found) == 1:
            return found[0]
        order = np.concatenate([own["row"] for own in found]).argsort(kind="stable")
        return {name: np.concatenate([own[name] for own in found])[order] for name in found[0]}

    def _searches(self) -> Iterator[Search]:
        """Ever wider searches, of which the last misses nothing that a list may hold."""
        size = len(self.catalogue)
        if not is_large(size) or self.shaping.again:
            yield Search(None, block_width(size))
            return
        num_open = size if self._open is None else len(self._open)
        count = CANDIDATES
        while count * _ITEMS_FOR_A_CANDIDATE < num_open:
            if SURPLUS * self.k <= count:
                yield Search(count, block_width(size) * count // CANDIDATES, count // SURPLUS)
            count *= _WIDENING
        if self._open is None or num_open > _CHOSEN_SHARE * size:
            yield Search(None, size)
        else:
            yield Search(CANDIDATES, size, also=torch.from_numpy(self._open))

    def _pick(self, scored: Scored, search: Search) -> tuple[Entries, np.ndarray]:
        """The entries of some lists, and whether each list stands."""
        scores = scored.scores
        floors = None if search.depth is None else scores.top(search.depth)[0][:, -1].numpy()
        rates = self._discount_(scores) if self.shaping.discovery else None
        values, top = self._best(scores)
        rows, places = np.nonzero(top >= 0)
        items = top[rows, places]
        entries = {"row": rows, "rank": places + 1, "item": items, "score": values[rows, places]}
        entries |= scored.parts(torch.from_numpy(rows), torch.from_numpy(items))
        if rates is not None:
            discounts = rates[:, None] * self.catalogue.fame[top]
            values = values + discounts
            if "popularity" in entries:
                entries["popularity"] -= discounts[rows, places]
        if floors is None:
            return entries, np.ones(len(top), bool)
        return entries, (top[:, -1] >= 0) & (values.min(1) >= floors)

    def _discount_(self, scores: Scores) -> np.ndarray:
        """Lower the scores of popular items, and return what each row's most popular one loses."""
        best = scores.top(_SPREAD_RANK)[0].numpy()
        last = np.where(np.isfinite(best), best, np.inf).min(1)
        spread = np.where(np.isfinite(last), best[:, 0] - last, 0)
        rates = (_FULL_DISCOVERY * self.shaping.discovery * spread).astype(np.float32)
        fame = scores.of_columns(torch.from_numpy(self.catalogue.fame))
        scores.total.addcmul_(torch.from_numpy(rates)[:, None], fame, value=-1)
        return rates

    def _open_items(self) -> np.ndarray | None:
        """Those that ``allow`` and ``where`` leave, in order, if either is given."""
        shaping = self.shaping
        matching = self.catalogue.matching(shaping.where) if shaping.where else None
        if shaping.allow is None:
            return matching
        numbers, unknown = self.catalogue.known(shaping.allow)
        self.unknown += unknown
        allowed = np.array(sorted(set(numbers)), np.int64)
        return allowed if matching is None else intersection(allowed, matching)

    def _best(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Each row's list, as scores and items. One that runs out ends in -1."""
        for closed in filter(len, (self.catalogue.removed, self._denied)):
            scores.close_(closed)
        if self._open is not None:
            scores = scores.among(self._open)
        if not self._limits:
            best = scores.top(self.k)
            return best[0].numpy(), best[1].numpy()
        values = np.full((len(scores.total), self.k), -np.inf, np.float32)
        top = np.full(values.shape, -1)
        for row in range(len(top)):
            chosen = self._within_limits(scores.of_row(row))
            top[row, : len(chosen)], values[row, : len(chosen)] = [*chosen], [*chosen.values()]
        return values, top

    def _within_limits(self, scores: Scores) -> dict[int, float]:
        """Go down one row's ranking. Once a fact is used up, its other items are closed."""
        chosen: dict[int, float] = {}
        used: Counter[tuple[int, int]] = Counter()
        while True:
            values, items = (own[0].tolist() for own in scores.top(4 * self.k))
            for value, item in zip(values, items, strict=True):
                if item < 0 or len(chosen) == self.k:
                    return chosen
                around = [
                    (place, group)
                    for place, (groups, _) in enumerate(self._limits)
                    for group in groups.around(item)
                ]
                if all(used[place, group] < self._limits[place][1] for place, group in around):
                    chosen[item] = value
                    used.update(around)
            scores.close_(np.array(sorted(chosen)))
            for (place, group), count in used.items():
                groups, limit = self._limits[place]
                if count == limit:
                    scores.close_(groups.members(group))


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1
