"""Scores for the items that a user has had: how likely they are to take each again."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.base import Explanation, Scorer, kept_with_histories
from hakg_pyg.scorers.fading import faded_counts, is_alone, sums_without_each
from hakg_pyg.scorers.item_facts import Facts, NewItems

_DECAYS = torch.tensor([0.0, 0.5, 0.8, 0.95, 1.0])
_FLOOR = 5.0  # a score is about the log-odds plus this, and never below zero
_SPANS = (0.01, 0.05, 0.25)  # the shares of all likes in whose time a weight falls by a factor of e
_PRIOR_REPEATS = 2.0  # an item counts as having had this many more, at the usual rate
_WINDOWS = 5  # the latest stretches of time, each of which is predicted from all before it
_WINDOW_SHARE = 0.06  # of all likes
_MOST_ENTRIES = 1_000_000  # in a window's examples; beyond it, the users are sampled
_MOST_EXAMPLES = 50_000  # of each outcome
_HIDDEN = 16
_ITERATIONS = 40
_PENALTY = 0.5  # in examples, on the squares of the weights


class _OwnItems(Scorer):
    """Each of a history's items adds to its own score and to no other."""

    kind = "own-items"
    part = "behaviour"

    @abstractmethod
    def values(self, histories: Histories) -> Tensor:
        """Each entry's score."""

    def shares(self, history: Histories, items: Tensor) -> Tensor:
        return (history.items[:, None] == items) * self.values(history)[:, None]

    def _rows(self, histories: Histories, num_items: int) -> ops.SparseRows:
        return histories.matrix(num_items, self.values(histories))

    def _spread(self, histories: Histories, num_items: int) -> Tensor:
        scores = torch.zeros(len(histories), num_items)
        return scores.index_put_((histories.rows, histories.items), self.values(histories))


@dataclass(frozen=True, eq=False)
class Repeats(_OwnItems):
    """A small network on how often and how lately a user had an item, and on how the item sells.

    Args:
        now: The time of the last like that it learned from.
        spans: The lengths of time over which a like fades.
        traits: For each item, how much it is repeated, and how much it is liked in each span.
        layers: The hidden layer's weight and bias, and then those of the output.
    """

    kind = "repeats"

    now: int
    spans: Tensor
    traits: Tensor
    layers: list[Tensor]

    def features(self, histories: Histories) -> Tensor:
        """What the network reads of each entry."""
        steps = histories.timeline.offsets.diff()[histories.rows]
        by_step = torch.cat([faded_counts(histories, _DECAYS), steps[:, None]], 1)
        by_time = _faded_in_time(histories, self.now, self.spans)
        return torch.cat([by_step.log1p(), by_time.log1p(), self.traits[histories.items]], 1)

    @kept_with_histories
    def values(self, histories: Histories) -> Tensor:
        return self._values(self.features(histories))

    def score(self, histories: Histories) -> Tensor:
        return self._spread(histories, len(self.traits))

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return self._rows(histories, len(self.traits)).at(items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        return self._rows(histories, len(self.traits))

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        """Without another item, the steps that held only that one are gone."""
        is_own = (history.items == item).float()
        counts = sums_without_each(history, is_own[:, None], _DECAYS)[:, :, 0]
        gone = history.timeline.entries[is_alone(history)].bincount(minlength=len(is_own))
        steps = history.timeline.offsets[-1] - gone
        features = self.features(history)
        by_step = torch.cat([counts, steps[:, None]], 1).log1p()
        the_rest = (is_own @ features)[by_step.size(1) :].expand(len(is_own), -1)
        without_each = self._values(torch.cat([by_step, the_rest], 1)) * (counts[:, -1] > 0)
        return Explanation(without_each, by_item={self.part: self._values(features) * is_own})

    def with_items(self, new: NewItems) -> Self:
        return replace(self, traits=new.extend(self.traits))

    def _values(self, features: Tensor) -> Tensor:
        return F.softplus(_log_odds(features, self.layers) + _FLOOR)


@dataclass(frozen=True, eq=False)
class OwnCounts(_OwnItems):
    """The baseline: how often a user has had an item, and among equals its popularity.

    Args:
        popularity: For each item, a number from zero to below one.
    """

    kind = "own-counts"

    popularity: Tensor

    def values(self, histories: Histories) -> Tensor:
        return faded_counts(histories, _DECAYS[-1:])[:, 0]

    def score(self, histories: Histories) -> Tensor:
        return self._spread(histories, len(self.popularity)).add_(self.popularity)

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        return self._rows(histories, len(self.popularity)).at(items) + self.popularity[items]

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        own = super().explain(history, item, facts)
        rest = float(self.popularity[item])
        return Explanation(own.without_each + rest, own.by_item, rest={"popularity": rest})

    def with_items(self, new: NewItems) -> Self:
        return replace(self, popularity=new.extend(self.popularity))


def fit_own_counts(data: Dataset) -> OwnCounts:
    """The baseline for lists with repeats."""
    popularity = data.popularity("train")
    return OwnCounts(popularity / (popularity.max() + 1))


def fit_repeats(data: Dataset) -> Repeats | None:
    """Learn which of their items users took again of late. ``None`` if none was ever repeated."""
    histories = data.sample.liked("train")
    if histories.repeats is None:
        return None
    times = histories.like_times.sort().values
    spans = (times[-1] - _at_shares(times, torch.tensor(_SPANS)) + 1).float()
    starts = _at_shares(times, _WINDOW_SHARE * torch.arange(1, _WINDOWS + 1))
    starts = starts.clamp_min(times[times > times[0]].min()).unique().tolist()
    ends = [*starts[1:], int(times[-1]) + 1]

    def untrained(known: Histories) -> Repeats:
        now = int(known.like_times.max())
        return Repeats(now, spans, _traits(known, now, spans, data.num_items), [])

    examples = []
    for start, end in zip(starts, ends, strict=True):
        is_inside = (histories.like_times >= start) & (histories.like_times < end)
        taken = histories.pairs[:, histories.like_entries[is_inside]]
        known = histories.before(start)
        users = taken[0].unique()
        active = known.select(users[:: -(-len(known.items) // _MOST_ENTRIES)])
        outcomes = ops.History(taken, data.num_users, data.num_items).contains(*active.pairs)
        examples.append((untrained(known).features(active), outcomes))
    layers = _fit_layers(*map(torch.cat, zip(*examples, strict=True)))
    return replace(untrained(histories), layers=layers)


def _at_shares(times: Tensor, shares: Tensor) -> Tensor:
    """Of sorted times, those from which the given shares of them lie."""
    return times[((1 - shares.double()) * (len(times) - 1)).long()]


def _faded_in_time(histories: Histories, now: int, spans: Tensor) -> Tensor:
    """Each entry's likes, ``[entries, spans]``. One after ``now`` counts as if it were then."""
    ages = (now - histories.like_times.double()).clamp_min(0).float()
    counts = torch.zeros(len(histories.items), len(spans))
    return counts.index_add_(0, histories.like_entries, (-ages[:, None] / spans).exp())


def _traits(histories: Histories, now: int, spans: Tensor, num_items: int) -> Tensor:
    """Logarithms of how each item stands beside the others, so that they last as the data grows."""
    timeline = histories.timeline
    likes = timeline.entries.bincount().float()
    later_steps = torch.zeros(len(likes))
    later_steps.scatter_reduce_(0, timeline.entries, timeline.ages.float(), "amax")
    chances = later_steps.sqrt()  # a few users with very many steps must not decide
    expected = chances * ((likes - 1).sum() / chances.sum().clamp_min(1))

    by_entry = torch.stack([likes - 1, expected, likes], 1)
    by_entry = torch.cat([by_entry, _faded_in_time(histories, now, spans)], 1)
    totals = torch.zeros(num_items, by_entry.size(1)).index_add_(0, histories.items, by_entry)
    rates = (totals[:, :1] + _PRIOR_REPEATS) / (totals[:, 1:2] + _PRIOR_REPEATS)
    popularity = (totals[:, 2:] + 0.1) / (totals[:, 2:].mean(0) + 0.1)
    return torch.cat([rates.log(), popularity.log() / 2], 1)


def _log_odds(features: Tensor, layers: list[Tensor]) -> Tensor:
    return F.linear(F.linear(features, *layers[:2]).tanh(), *layers[2:])[:, 0]


def _fit_layers(features: Tensor, outcomes: Tensor) -> list[Tensor]:
    """Logistic regression through a hidden layer, on a weighted sample of each outcome."""
    weights = (outcomes.long().bincount(minlength=2) / _MOST_EXAMPLES).clamp_min(1)[outcomes.long()]
    is_drawn = torch.rand(len(weights)) * weights < 1
    features, outcomes, weights = features[is_drawn], outcomes[is_drawn].float(), weights[is_drawn]

    hidden = torch.randn(_HIDDEN, features.size(1)) * features.size(1) ** -0.5
    layers = [hidden, torch.zeros(_HIDDEN), 0.1 * torch.randn(1, _HIDDEN), torch.zeros(1)]
    trained = [layer.requires_grad_() for layer in layers]
    optimizer = torch.optim.LBFGS(trained, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        log_odds = _log_odds(features, layers)
        total = F.binary_cross_entropy_with_logits(log_odds, outcomes, weights, reduction="sum")
        total = total + _PENALTY * sum(layer.square().sum() for layer in layers[:3])
        mean = total / weights.sum().clamp_min(1)
        mean.backward()
        return mean

    optimizer.step(loss)
    return [layer.detach() for layer in layers]
