"""A score that is the sum of named scorers' terms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.evaluation import SURPLUS
from hakg_pyg.scorers.base import PARTS, Explanation, Scorer
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems
from hakg_pyg.scorers.scores import CANDIDATES, Scores, union
from hakg_pyg.scorers.term_index import TermIndex
from hakg_pyg.scorers.terms import Curve, Term

NETWORK = "network"  # the name of the scorer that learns by gradient
_BREADTH = 16  # times as many items as are wanted from several scorers, each of them may name
# What a list holds: items that are new to the user, all that they will take next, only items that
# they have had, or what completes a basket.
ListKind = Literal["new", "next", "again", "basket"]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Named scorers with their weights.

    Args:
        terms: Only the scorers that have a weight, for a list of items that are new to the user.
        variants: The mixtures for other kinds of list. Scorers of one name are the same in all.
        index: Finds the candidates of the terms that are inner products.
    """

    terms: dict[str, Term]
    variants: dict[str, "Mixture"] = field(default_factory=dict)
    index: TermIndex = field(default_factory=TermIndex, kw_only=True, repr=False)

    @property
    def scorers(self) -> dict[str, Scorer]:
        """All that have a weight, here or in a variant."""
        mixtures = (self, *self.variants.values())
        return {name: term.scorer for own in mixtures for name, term in own.terms.items()}

    @staticmethod
    def of_one(scorer: Scorer) -> "Mixture":
        """The mixture whose scores are a scorer's own."""
        return Mixture({scorer.kind: Term(scorer)})

    def for_list(self, kind: ListKind) -> "Mixture":
        """The weights for a kind of list. One that has none of its own takes the usual ones."""
        if kind == "next" and kind in self.variants:
            new = self.variants["next"]
            return WithRepeats(new.terms, index=new.index, own=self.variants["again"])
        return self.variants.get(kind, self)

    def candidates(self, histories: Histories, count: int = CANDIDATES) -> Tensor:
        """The items that are worth scoring, as :func:`~hakg_pyg.scorers.scores.union` gives them.

        Args:
            histories: Their own items are candidates too.
            count: How many others each source names: the scorers with a reason for only some
                items, those that are inner products, and those that give everyone one order.
        """
        counts = count + histories.lengths
        indexed = self.index.terms_among(self.terms)
        others = [term for name, term in self.terms.items() if name not in indexed]
        parts: list[ops.SparseRows | Tensor] = [histories.matrix(0)]
        if indexed:
            parts.append(self.index.search(indexed, histories, counts))
        if personal := [term for term in others if not term.is_constant]:
            parts.append(self._nominate_together(personal, histories, counts))
        for term in (term for term in others if term.is_constant):
            is_filler = term.is_for_visitors & (histories.lengths > 0)
            parts.append(
                term.scorer.nominate(histories, counts.where(~is_filler, count // SURPLUS))
            )
        return union(parts, len(histories))

    def score(self, histories: Histories, items: Tensor | None = None) -> Scores:
        """Score every item for each history, or the ``items`` in its row, of which -1 is none."""
        values: dict[str, Tensor] = {}
        return Scores(self._sum(histories, items, values), items, values)

    def total(self, histories: Histories, items: Tensor | None = None) -> Tensor:
        """The scores alone. Only one scorer's values exist at a time."""
        return self._sum(histories, items)

    def parts(
        self, histories: Histories, scores: Scores, rows: Tensor, items: Tensor
    ) -> dict[str, Tensor]:
        """Divide among ``PARTS`` the scores that ``histories[rows]`` gave ``items``."""
        totals = {part: torch.zeros(len(items)) for part in PARTS}
        _, places = scores.find(rows, items)
        lengths = histories.lengths[rows]
        for name, term in self._needed(histories).items():
            values = scores.values[name].take(places)
            gain = term.gain(values, lengths)
            for part, share in term.scorer.parts(histories, rows, items, values).items():
                totals[part].addcmul_(share, gain)
        return totals

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        """What each item of one history adds to the score of each of the distinct ``items``."""
        total = torch.zeros(len(history.items), len(items))
        for term in self.terms.values():
            if term.scorer.part != "popularity":  # which no history adds to
                shares = term.scorer.shares(history, items)
                total.addcmul_(shares, term.gain(shares.sum(0), history.lengths))
        return total

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        """Take one score apart. Each term is shared out as its scorer's own value is."""
        count = len(history.items)
        without_each = torch.zeros(count)
        by_item = {part: torch.zeros(count) for part in PARTS}
        by_fact = torch.zeros(count, len(facts.entities))
        rest = dict.fromkeys(PARTS, 0.0)
        for term in self.terms.values():
            own = term.scorer.explain(history, item, facts)
            gain = float(term.gain(torch.tensor([own.total]), history.lengths))
            without_each += term.apply(own.without_each, history.lengths - 1)
            for part, shares in own.by_item.items():
                by_item[part] += shares * gain
            if own.by_fact is not None:
                by_fact += own.by_fact * gain
            for part, value in own.rest.items():
                rest[part] += value * gain
        return Explanation(without_each, by_item, by_fact, rest)

    def with_items(self, new: NewItems) -> "Mixture":
        """A mixture that knows further items, and gives the old ones the same scores."""
        grown = self.map(lambda scorer: scorer.with_items(new))
        return grown._with_indexes_of(self, torch.arange(0))

    def with_facts(self, items: Tensor, facts: ItemFacts) -> "Mixture":
        """A mixture in which some distinct items have other facts."""
        changed = self.map(lambda scorer: scorer.with_facts(items, facts))
        return changed._with_indexes_of(self, items)

    def map(self, change: Callable[[Scorer], Scorer]) -> "Mixture":
        """The same weights, with every scorer changed."""
        return self.with_scorers({name: change(own) for name, own in self.scorers.items()})

    def with_scorers(self, scorers: dict[str, Scorer]) -> "Mixture":
        """The same weights, with other scorers under some of the names."""
        terms = {
            name: term._replace(scorer=scorers.get(name, term.scorer))
            for name, term in self.terms.items()
        }
        variants = {kind: own.with_scorers(scorers) for kind, own in self.variants.items()}
        return Mixture(terms, variants)

    def only(self, names: Iterable[str]) -> "Mixture":
        """Some of the terms."""
        return Mixture({name: self.terms[name] for name in names})

    def _nominate_together(
        self, terms: list[Term], histories: Histories, counts: Tensor
    ) -> ops.SparseRows:
        """The best items by the sum of some terms and of those that are the same for everyone.

        A scorer alone cannot tell which of the many items that it finds alike are popular.
        """
        if len(self.terms) == 1:
            return terms[0].scorer.nominate(histories, counts)
        sums = ops.sparse_sum([term.nominate(histories, _BREADTH * counts) for term in terms])
        rows = torch.repeat_interleave(sums.offsets.diff())
        for term in self.terms.values():
            if term.is_constant and not term.is_for_visitors:
                gains = term.gain(torch.ones(1), histories.lengths).index_select(0, rows)
                sums.values.addcmul_(gains, term.scorer.item_tables[0][sums.columns, 0])
        return sums.largest(counts)

    def _with_indexes_of(self, earlier: "Mixture", changed: Tensor) -> "Mixture":
        """Take over the indexes of a mixture that differs only in some items and in added ones."""
        variants = {
            kind: own._with_indexes_of(earlier.variants[kind], changed)
            for kind, own in self.variants.items()
        }
        return replace(self, variants=variants, index=earlier.index.after(self.terms, changed))

    def _sum(
        self, histories: Histories, items: Tensor | None, kept: dict[str, Tensor] | None = None
    ) -> Tensor:
        """The sum of the terms. Each scorer's values are put in ``kept``."""
        total = None
        for name, term in self._needed(histories).items():
            values = term.values(histories, items)
            if kept is not None:
                kept[name] = values
            elif total is None and term.curves == (Curve(),):
                total = values
                continue
            total = torch.zeros_like(values) if total is None else total
            term.add_to(total, values, histories.lengths)
        assert total is not None
        return total if items is None else total.masked_fill_(items < 0, -torch.inf)

    def _needed(self, histories: Histories) -> dict[str, Term]:
        if not histories.lengths.all():
            return self.terms
        return {name: term for name, term in self.terms.items() if not term.is_for_visitors}

    def weights(self) -> dict[str, dict[str, Any]]:
        """Each scorer's ``curves`` as plain values, and by kind those of its ``variants``."""

        def curves_in(mixture: Mixture, name: str) -> list[dict[str, Any]]:
            curves = mixture.terms[name].curves if name in mixture.terms else ()
            return [curve._asdict() for curve in curves]

        weights = {}
        for name in self.scorers:
            users = {kind: own for kind, own in self.variants.items() if name in own.terms}
            variants = {kind: curves_in(own, name) for kind, own in users.items()}
            weights[name] = {"curves": curves_in(self, name), "variants": variants}
        return weights

    @staticmethod
    def of(scorers: dict[str, Scorer], weights: dict[str, dict[str, Any]]) -> "Mixture":
        """Those of some scorers that have :meth:`weights`."""
        by_kind: dict[str, dict[str, Term]] = {"new": {}}
        for name in (name for name in weights if name in scorers):
            lists = {"new": weights[name]["curves"]} | weights[name].get("variants", {})
            for kind in filter(lists.get, lists):
                curves = tuple(Curve(**curve) for curve in lists[kind])
                by_kind.setdefault(kind, {})[name] = Term(scorers[name], curves)
        terms = by_kind.pop("new")
        return Mixture(terms, {kind: Mixture(own) for kind, own in by_kind.items()})

    def state(self) -> dict[str, Any]:
        """The mixture as tensors and plain values."""
        weights = self.weights()
        return {name: {"scorer": own.state()} | weights[name] for name, own in self.scorers.items()}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Mixture":
        """The inverse of :meth:`state`."""
        scorers = {name: Scorer.from_state(stored["scorer"]) for name, stored in state.items()}
        return Mixture.of(scorers, state)


@dataclass(frozen=True, eq=False, kw_only=True)
class WithRepeats(Mixture):
    """Scores for all that a user may take next. Taking an item again has reasons of its own.

    Args:
        terms: For the items that are new to the user.
        own: For those of their history. The two were weighed together, so their scores compare.
    """

    own: Mixture

    def score(self, histories: Histories, items: Tensor | None = None) -> Scores:
        scores = super().score(histories, items)
        entries, places = scores.find(histories.rows, histories.items)
        lengths = histories.lengths[histories.rows[entries]]
        total = torch.zeros(len(places))
        for name, term in self.own._needed(histories).items():
            if name not in scores.values:
                scores.values[name] = term.values(histories, items)
            total += term.apply(scores.values[name].take(places), lengths)
        scores.total.put_(places, total)
        return scores

    def total(self, histories: Histories, items: Tensor | None = None) -> Tensor:
        return self.score(histories, items).total

    def parts(
        self, histories: Histories, scores: Scores, rows: Tensor, items: Tensor
    ) -> dict[str, Tensor]:
        is_own = histories.contains(rows, items)
        new = super().parts(histories, scores, rows, items)
        own = self.own.parts(histories, scores, rows, items)
        return {part: own[part].where(is_own, new[part]) for part in PARTS}

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        is_own = torch.isin(items, history.items)
        return self.own.shares(history, items).where(is_own, super().shares(history, items))

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        as_new = super().explain(history, item, facts)
        is_itself = history.items == item
        if not is_itself.any():
            return as_new
        own = self.own.explain(history, item, facts)
        return replace(own, without_each=as_new.without_each.where(is_itself, own.without_each))


def kind_of_list(hide_seen: bool = True, again: bool = False) -> ListKind:
    """The kind that these options of a list ask for."""
    return "again" if again else "new" if hide_seen else "next"
