"""Scores for items that nobody has yet, on the scale of a mixture's scores for the others."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.evaluation import block_width, in_blocks, is_large
from hakg_pyg.scorers.base import Explanation, Scorer, kept_with_histories
from hakg_pyg.scorers.evidence import Evidence, Rivals, ScoreAt, as_features
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems
from hakg_pyg.scorers.mixture import Mixture
from hakg_pyg.scorers.scores import CANDIDATES, Scores, locate, union

PART = "attribute"  # the part of a score that holds what its item gains or loses by being new
_NEW_ITEMS = "new items"  # a key beside the scorers' names
_PAIRS_AT_A_TIME = 2**18
# For each candidate that a source names, so many new items are guessed at, and so many are scored.
_GUESSED, _SCORED = 2, 0.5


class Rule(NamedTuple):
    """A network with one hidden layer, from the evidence for a new item to its score."""

    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    direct: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        hidden = F.linear(features, self.hidden, self.hidden_bias).relu()
        return hidden @ self.output + features @ self.direct + self.bias


class Newcomers(NamedTuple):
    """What training has learned of new items.

    Args:
        rule: A new item's score, less the level of the history's best old items.
        first_items: The number of items at the first training. Those of them that nobody has may
            be new, or else unwanted.
        discount: What their scores are lowered by, as far as validation pairs showed the latter.
        rules_first_items: Whether the rule scores those, and not only items that came later.
    """

    rule: Rule
    first_items: int
    discount: float
    rules_first_items: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureWithNewItems(Mixture):
    """A mixture whose scores for new items are replaced by those of a :class:`Rule`.

    A visitor has no history to go by, so their scores stay as they are, as do the variants'.

    Args:
        newcomers: The rule.
        evidence: The new items, and what the rule reads.
    """

    newcomers: Newcomers
    evidence: Evidence

    def is_new(self, item: int) -> bool:
        """Whether the rule scores this item."""
        return bool(self._places(torch.tensor([item]))[1])

    def candidates(self, histories: Histories, count: int = CANDIDATES) -> Tensor:
        if len(self.evidence.items) == 0:
            return super().candidates(histories, count)
        old = self._usual(histories).items
        if old is None or count != CANDIDATES:
            old = super().candidates(histories, count)
        return union([old, self._nominate(histories, count)], len(histories))

    def score(self, histories: Histories, items: Tensor | None = None) -> Scores:
        scores = super().score(histories, items)
        if len(self.evidence.items):
            scores.values[_NEW_ITEMS] = scores.total.clone()
            self._rescore_(scores, histories)
            torch.sub(scores.total, scores.values[_NEW_ITEMS], out=scores.values[_NEW_ITEMS])
        return scores

    def total(self, histories: Histories, items: Tensor | None = None) -> Tensor:
        scores = Scores(super().total(histories, items), items)
        self._rescore_(scores, histories)
        return scores.total

    def parts(
        self, histories: Histories, scores: Scores, rows: Tensor, items: Tensor
    ) -> dict[str, Tensor]:
        parts = super().parts(histories, scores, rows, items)
        if _NEW_ITEMS in scores.values:
            parts[PART] += scores.values[_NEW_ITEMS].take(scores.find(rows, items)[1])
        return parts

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        shares = super().shares(history, items)
        _, is_new = self._places(items)
        if len(history.items) and is_new.any():
            cosines = self.evidence.cosines.shares(history, items[is_new])
            lifts = self._lifts(history, items[is_new])
            shares[:, is_new] += F.normalize(cosines, p=1, dim=0) * lifts
        return shares

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        """Beside the scorers' paths, a new item has its shared facts' lift, and a remainder."""
        plain = super().explain(history, item, facts)
        if not self.is_new(item) or len(history.items) == 0:
            return plain
        wanted = torch.tensor([[item]])
        change = float(self.total(history, wanted)) - plain.total
        without_each = torch.empty(len(history.items))
        entries = torch.arange(len(history.items))
        for block in in_blocks(entries, block_width(self._num_items)):
            copies = history.select(torch.zeros_like(block))
            shorter = copies.only((entries != block[:, None]).flatten())
            without_each[block] = self.total(shorter, wanted.expand(len(block), 1))[:, 0]

        shared = self.evidence.cosines.explain(history, item, facts)
        lift = float(self._lifts(history, torch.tensor([item]))) if shared.total > 0 else 0.0
        gain = lift / (shared.total or 1)
        assert plain.by_fact is not None and shared.by_fact is not None
        return Explanation(
            without_each=without_each,
            by_item=plain.by_item | {PART: plain.by_item[PART] + shared.by_item[PART] * gain},
            by_fact=plain.by_fact + shared.by_fact * gain,
            rest=plain.rest | {PART: plain.rest[PART] + change - lift},
        )

    def with_items(self, new: NewItems) -> Mixture:
        return self._around(super().with_items(new), self.evidence.with_items(new.facts))

    def with_facts(self, items: Tensor, facts: ItemFacts) -> Mixture:
        evidence = self.evidence.with_facts(items, facts)
        return self._around(super().with_facts(items, facts), evidence)

    def with_scorers(self, scorers: dict[str, Scorer]) -> Mixture:
        return self._around(super().with_scorers(scorers))

    def state(self) -> dict[str, Any]:
        newcomers = self.newcomers._asdict() | {"rule": self.newcomers.rule._asdict()}
        return super().state() | {_NEW_ITEMS: newcomers | {"evidence": self.evidence.state()}}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Mixture:
        """The inverse of :meth:`state`, and of a plain mixture's."""
        mixture = Mixture.from_state({name: state[name] for name in state if name != _NEW_ITEMS})
        if (own := state.get(_NEW_ITEMS)) is None:
            return mixture
        return MixtureWithNewItems(
            mixture.terms,
            mixture.variants,
            newcomers=Newcomers(Rule(**own["rule"]), *map(own.get, Newcomers._fields[1:])),
            evidence=Evidence.from_state(own["evidence"]),
        )

    def _around(self, mixture: Mixture, evidence: Evidence | None = None) -> Mixture:
        own = {"terms": mixture.terms, "variants": mixture.variants, "index": mixture.index}
        return replace(self, **own, evidence=evidence or self.evidence)  # type: ignore[arg-type]

    @property
    def _num_items(self) -> int:
        return self.evidence.by_item.num_rows

    @cached_property
    def _promising(self) -> Tensor:
        """The new items' places, by their scores for someone whom nothing links to them."""
        history = Histories.of_new_user(self.evidence.likes.argmax()[None])
        rivals = self._rivals(history)
        sums = self._sums(history, rivals, torch.zeros(1, 1, dtype=torch.int64))
        scores = self._ruled(history, rivals, list(map(torch.zeros_like, sums)), slice(None))[0]
        return scores.argsort(descending=True, stable=True)

    def _nominate(self, histories: Histories, count: int) -> Tensor:
        """The best new items, as far as the rule can tell without scoring their stand-ins."""
        evidence = self.evidence
        wanted = int(_SCORED * count)
        if len(evidence.items) <= wanted:
            return evidence.items
        rivals = self._rivals(histories)
        linked = evidence.nominate(histories, rivals, _GUESSED * count)
        places = union([*linked, self._promising[:wanted]], len(histories))
        real = places.clamp_min(0)
        sums = self._sums(histories, rivals, real, partial(self._guess, histories))
        guesses = self._ruled(histories, rivals, sums, real).masked_fill_(places < 0, -torch.inf)
        _, best = Scores(guesses, places).top(wanted)
        return evidence.items[best].masked_fill_(best < 0, -1)

    def _guess(self, histories: Histories, items: Tensor) -> Tensor:
        """Old items' scores. One that is not among the usual candidates gets their lowest."""
        usual = self._usual(histories)
        if usual.items is None:
            return usual.total.gather(1, items)
        lowest = usual.total.nan_to_num(neginf=torch.inf).amin(1, keepdim=True)
        above = (usual.total - lowest).clamp_min(0)
        rows = ops.SparseRows.from_padded(usual.items.clamp_min(0), above, self._num_items)
        return rows.at(items).add_(lowest)

    def _places(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Where some items are among the new ones, and whether they are new at all."""
        places, is_new = locate(items.numpy(), self.evidence.items.numpy())
        return torch.from_numpy(places), torch.from_numpy(is_new)

    def _discounts(self, items: Tensor) -> Tensor:
        return self.newcomers.discount * (items < self.newcomers.first_items)

    @kept_with_histories
    def _usual(self, histories: Histories) -> Scores:
        """The scores that rivals are taken from. No option of a list changes them."""
        items = super().candidates(histories) if is_large(self._num_items) else None
        return Scores(super().total(histories, items), items)

    @kept_with_histories
    def _rivals(self, histories: Histories) -> Rivals:
        return self.evidence.rivals(histories, self._usual(histories))

    def _sums(
        self,
        histories: Histories,
        rivals: Rivals,
        places: Tensor | None,
        score: ScoreAt | None = None,
    ) -> list[Tensor]:
        score = score or partial(super().total, histories)
        borrowed = self.evidence.borrowed(histories, rivals, score, places)
        return self.evidence.of_facts(histories, rivals, places) + borrowed

    def _lifts(self, history: Histories, items: Tensor) -> Tensor:
        """How much lower some new items' scores would be, if nothing linked them to one history."""
        places = self._places(items)[0][None]
        rivals = self._rivals(history)
        sums = self._sums(history, rivals, places)
        of_items = self.evidence.of_items[places]
        linked, unlinked = (
            self.newcomers.rule(as_features(own, of_items, history, rivals))[0]
            for own in (sums, list(map(torch.zeros_like, sums)))
        )
        return (linked - unlinked).clamp_min(0)

    def _rescore_(self, scores: Scores, histories: Histories) -> None:
        """Put the rule's scores in the new items' columns."""
        items = self.evidence.items
        if len(items) == 0 or len(histories) == 0:
            return
        places = None
        is_ruled = histories.lengths[:, None] > 0
        if scores.items is None:
            columns = items.expand(len(histories), -1)
        else:
            places, is_new = self._places(scores.items)
            columns = is_new.argsort(descending=True, stable=True)[:, : int(is_new.sum(1).max())]
            places, is_ruled = places.gather(1, columns), is_new.gather(1, columns) & is_ruled
        if not is_ruled.any():
            return
        size = max(_PAIRS_AT_A_TIME // columns.size(1), 1)
        for start in range(0, len(histories), size):
            rows = slice(start, start + size)
            is_whole = size >= len(histories)
            own = histories if is_whole else histories.select(torch.arange(len(histories))[rows])
            total = scores.total[rows]
            ruled = self._of_all(own, total) if places is None else self._of_some(own, places[rows])
            before = total.gather(1, columns[rows])
            total.scatter_(1, columns[rows], ruled.where(is_ruled[rows], before))

    def _of_all(self, histories: Histories, total: Tensor) -> Tensor:
        """The rule's scores for all new items, given the mixture's own for all items."""
        if is_large(self._num_items):
            rivals = self._rivals(histories)
        else:
            rivals = self.evidence.rivals(histories, Scores(total))
        sums = self._sums(histories, rivals, None, partial(total.gather, 1))
        return self._ruled(histories, rivals, sums, slice(None))

    def _of_some(self, histories: Histories, places: Tensor) -> Tensor:
        rivals = self._rivals(histories)
        return self._ruled(histories, rivals, self._sums(histories, rivals, places), places)

    def _ruled(
        self, histories: Histories, rivals: Rivals, sums: list[Tensor], places: Tensor | slice
    ) -> Tensor:
        features = as_features(sums, self.evidence.of_items[places], histories, rivals)
        scores = self.newcomers.rule(features) + rivals.level[:, None]
        return scores - self._discounts(self.evidence.items[places])
