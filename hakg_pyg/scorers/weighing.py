"""Fitting a mixture's weights on validation users.

Each user's candidates are the best items of every scorer. The weights are those of a softmax over
the candidates under which the held-out ones are likeliest. That costs one pass of the scorers over
a fixed number of users, however large the data.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.optimize import lsq_linear
from torch import Tensor

from hakg_pyg.evaluation import Evaluation, block_width
from hakg_pyg.evaluation.ranking import by_blocks
from hakg_pyg.scorers.judge import Judge
from hakg_pyg.scorers.mixture import Mixture
from hakg_pyg.scorers.terms import Term

_CANDIDATES = 60  # from each scorer
FEWEST_USERS = 100  # with a held-out item among their candidates; fewer say too little
_RIDGE = 3.0  # in users, on the weights of features that are scaled to a deviation of one
# What comes next differs from the latest rows, however many users those hold. So under a cut in
# time, the ridge grows by this much for each user. It spreads the weight over similar scorers.
_DRIFT_RIDGE = 0.03
_NEWTON_STEPS = 12
_USERS_AT_A_TIME = 64  # whose features fit in the cache
_PLATEAU_KNEE = 2.0
# A scorer must lower the loss by this much for each user, and in all by more than chance would.
_LEAST_GAIN = 0.001
_CHANCE_GAIN = 2.0
_LEAST_GAIN_WITH_DRIFT = 0.0002  # the ridge deals with chance, so only the idle ones go
_LIST = 20  # the length of the lists that each scorer is reported by


@dataclass(frozen=True)
class Candidates:
    """Users who have a held-out item among their candidates.

    Args:
        values: Each scorer's values, ``[users, candidates]``.
        is_real: False for what only fills a row up: a repeat, or a seen item.
        targets: For a held-out item, one over its user's number of them, as recall counts it.
        lengths: The length of each user's history.
        drifts: Whether the held-out items came later than the histories.
        users: Each row's user.
        items: The candidates themselves.
        alone: The recall and ndcg of each scorer's own best items, for all who were asked about.
    """

    values: dict[str, Tensor]
    is_real: Tensor
    targets: Tensor
    lengths: Tensor
    drifts: bool = False
    users: Tensor | None = None
    items: Tensor | None = None
    alone: dict[str, dict[str, float]] = field(default_factory=dict)


def find_candidates(mixture: Mixture, judge: Judge, users: Tensor) -> Candidates:
    """The union of the scorers' best items for each of ``users``."""
    alone = [Mixture.of_one(term.scorer) for term in mixture.terms.values()]
    count = min(_CANDIDATES, judge.seen.num_items)

    def candidates_of(block: Tensor) -> list[Tensor]:
        histories = judge.histories.select(block)
        scores = [judge.scores(own, block, histories, count) for own in alone]
        tops = [own.top(count)[1] for own in scores]
        items = torch.cat(tops, 1).sort().values
        items[:, 1:][items.diff() == 0] = -1
        items = items.sort(descending=True).values
        if judge.is_approximate:  # a scorer has yet to score the others' candidates
            values = [own.total(histories, items) for own in alone]
        else:
            values = [own.total.gather(1, items.clamp_min(0)) for own in scores]
        return [items, torch.stack(tops, 1)[:, :, :_LIST], *values]

    items, lists, *by_scorer = by_blocks(candidates_of, users, block_width(judge.seen.num_items))
    values = dict(zip(mixture.terms, by_scorer, strict=True))
    is_real = items >= 0
    hits = judge.held_out.contains(users[:, None], items) & is_real
    kept = hits.any(1), slice(int(is_real.any(0).sum()))
    return Candidates(
        values={name: rows.where(is_real, 0)[kept] for name, rows in values.items()},
        is_real=is_real[kept],
        targets=(hits / judge.held_out.degree[users, None])[kept],
        lengths=judge.histories.lengths[users[hits.any(1)]],
        drifts=judge.is_later,
        users=users[kept[0]],
        items=items[kept],
        alone={
            name: Evaluation.of(_LIST, users, top, judge.held_out).means()
            for name, top in zip(mixture.terms, lists.unbind(1), strict=True)
        },
    )


def fit_weights_with_repeats(
    safe: Mixture, candidates: Candidates, judge: Judge
) -> tuple[Mixture, Mixture]:
    """:func:`fit_weights`, with weights for new items and for the users' own, fitted as one."""
    assert candidates.users is not None and candidates.items is not None
    histories = judge.histories.select(candidates.users)
    is_own = histories.contains(torch.arange(len(histories))[:, None], candidates.items)
    sides = {"new": ~is_own, "own": is_own}
    terms = {f"{side} {name}": term for side in sides for name, term in safe.terms.items()}
    values = {
        f"{side} {name}": own * is_there
        for side, is_there in sides.items()
        for name, own in candidates.values.items()
    }
    fitted = fit_weights(Mixture(terms), replace(candidates, values=values)).terms
    new, own = (
        Mixture({name: fitted[key] for name in safe.terms if (key := f"{side} {name}") in fitted})
        for side in sides
    )
    return new, own


def fit_weights(safe: Mixture, candidates: Candidates) -> Mixture:
    """Weigh the scorers, and leave out those that do not help. No weight is negative.

    Args:
        safe: The scorers with all their curves. Its weights stand if there are too few users.
        candidates: From :func:`find_candidates`.
    """
    if len(candidates.lengths) < FEWEST_USERS:
        return without_zeros(safe)
    scaled = {name: _scaled(name, term, candidates) for name, term in safe.terms.items()}
    owners = np.array([name for name, term in scaled.items() for _ in term.curves])
    unweighted = [curve._replace(weight=1.0) for term in scaled.values() for curve in term.curves]
    features = torch.empty(len(owners), *candidates.is_real.shape)
    for feature, name, curve in zip(features, owners, unweighted, strict=True):
        feature.copy_(curve(candidates.values[name], candidates.lengths[:, None]))
    users = len(candidates.lengths)
    if candidates.drifts:
        ridge, least_gain = _RIDGE + _DRIFT_RIDGE * users, _LEAST_GAIN_WITH_DRIFT * users
    else:
        ridge, least_gain = _RIDGE, max(_LEAST_GAIN * users, _CHANCE_GAIN)
    softmax = _Softmax(features, candidates, ridge)

    in_use = softmax.scale > 0
    weights = softmax.minimise(np.zeros(len(owners)), in_use)
    while len(names := dict.fromkeys(owners[in_use])) > 1:
        model = softmax.quadratic(weights)
        losses = {name: model.value(model.minimum(in_use & (owners != name))) for name in names}
        weakest = min(losses, key=losses.__getitem__)
        if losses[weakest] - model.value(weights) >= least_gain:
            break
        in_use &= owners != weakest
        weights = softmax.minimise(weights * in_use, in_use)

    found = iter((weights / np.where(softmax.scale > 0, softmax.scale, 1)).tolist())
    terms = {
        name: Term(term.scorer, tuple(curve._replace(weight=next(found)) for curve in term.curves))
        for name, term in scaled.items()
    }
    fitted = without_zeros(Mixture(terms))
    return fitted if fitted.terms else without_zeros(safe)


def _scaled(name: str, term: Term, candidates: Candidates) -> Term:
    """The term, with each plateau half reached at a multiple of the scorer's usual value."""
    curves = []
    for curve in term.curves:
        if curve.shape == "plateau":
            values = candidates.values[name] * curve.scales(candidates.lengths[:, None])
            usual = float(values.sum() / values.count_nonzero().clamp_min(1))
            curve = curve._replace(scale=1 / (_PLATEAU_KNEE * usual) if usual > 0 else 1.0)
        curves.append(curve)
    return Term(term.scorer, tuple(curves))


def without_zeros(mixture: Mixture) -> Mixture:
    """Only the curves that have a weight, and the scorers that have such a curve."""
    terms = {
        name: Term(term.scorer, tuple(curve for curve in term.curves if curve.weight))
        for name, term in mixture.terms.items()
    }
    return Mixture({name: term for name, term in terms.items() if term.curves})


@dataclass(frozen=True)
class _Quadratic:
    """The loss near some weights, up to a constant: half the square of ``root @ w - target``."""

    root: np.ndarray
    target: np.ndarray

    def value(self, weights: np.ndarray) -> float:
        return float(np.square(self.root @ weights - self.target).sum() / 2)

    def minimum(self, in_use: np.ndarray) -> np.ndarray:
        weights = np.zeros(len(in_use))
        bounds = (0, np.inf)
        weights[in_use] = lsq_linear(self.root[:, in_use], self.target, bounds, method="bvls").x
        return weights


class _Softmax:
    """The cross-entropy of held-out items among the candidates, with a ridge penalty.

    Args:
        features: ``[features, users, candidates]``. They are centred and scaled in place.
        candidates: Their targets.
        ridge: The penalty.
    """

    def __init__(self, features: Tensor, candidates: Candidates, ridge: float) -> None:
        self.ridge = ridge
        is_real = candidates.is_real
        means = features.mul_(is_real).sum(2, keepdim=True) / is_real.sum(1, keepdim=True)
        centred = features.sub_(means).mul_(is_real).flatten(1)
        deviation = centred.norm(dim=1) / is_real.sum().sqrt()
        deviation[deviation < 1e-6] = 0  # the same for all of a user's candidates
        self.scale = deviation.double().numpy()
        self.features = centred.mul_(torch.where(deviation > 0, 1 / deviation, 0)[:, None])
        self.offsets = torch.where(is_real, 0, -torch.inf)
        self.targets = candidates.targets / candidates.targets.sum(1).mean()
        self.of_targets = (self.features @ self.targets.flatten()).double()

    def _log_chances(self, weights: np.ndarray) -> Tensor:
        logits = torch.from_numpy(weights).float() @ self.features
        return (logits.view_as(self.offsets) + self.offsets).log_softmax(1)

    def loss(self, weights: np.ndarray) -> float:
        is_target = self.targets > 0
        likelihood = (
            self._log_chances(weights)[is_target].double() @ self.targets[is_target].double()
        )
        return float(self.ridge * weights @ weights / 2 - likelihood)

    def quadratic(self, weights: np.ndarray) -> _Quadratic:
        mass = self.targets.sum(1)
        expected = self._log_chances(weights).exp() * mass[:, None]
        features = self.features.view(len(weights), *expected.shape)
        by_user = torch.empty(features.shape[:2], dtype=torch.float64)
        hessian = torch.zeros(len(weights), len(weights), dtype=torch.float64)
        for start in range(0, len(mass), _USERS_AT_A_TIME):
            users = slice(start, start + _USERS_AT_A_TIME)
            weighted = features[:, users] * expected[users]
            by_user[:, users] = weighted.sum(2)
            hessian += weighted.flatten(1) @ features[:, users].flatten(1).t()
        hessian -= (by_user / mass) @ by_user.t()
        gradient = by_user.sum(1) - self.of_targets
        values, vectors = np.linalg.eigh(hessian.numpy())
        roots = np.sqrt(values.clip(min=0) + self.ridge)
        root = roots[:, None] * vectors.T
        slope = gradient.numpy() + self.ridge * weights
        return _Quadratic(root, root @ weights - vectors.T @ slope / roots)

    def minimise(self, weights: np.ndarray, in_use: np.ndarray) -> np.ndarray:
        """Newton's method, which halves a step until it lowers the loss."""
        loss = self.loss(weights)
        for _ in range(_NEWTON_STEPS if in_use.any() else 0):
            step = self.quadratic(weights).minimum(in_use) - weights
            while (new_loss := self.loss(weights + step)) > loss and abs(step).max() > 1e-4:
                step /= 2
            weights = weights + step
            if loss - new_loss < 0.05:
                break
            loss = new_loss
        return weights
