"""Choosing a mixture on validation pairs, and fitting it again with more pairs."""

from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from hakg_pyg import progress
from hakg_pyg.data import Dataset
from hakg_pyg.errors import HAKGError
from hakg_pyg.memory import release_freed_memory
from hakg_pyg.scorers import NETWORK, Curve, Judge, ListKind, Mixture, Scorer, Term
from hakg_pyg.scorers.baskets import basket_judge
from hakg_pyg.scorers.judge import follows_in_order
from hakg_pyg.scorers.methods import LEARNED_CURVES, METHODS, WEIGHED_LISTS
from hakg_pyg.scorers.weighing import (
    FEWEST_USERS,
    Candidates,
    find_candidates,
    fit_weights,
    fit_weights_with_repeats,
    without_zeros,
)
from hakg_pyg.train.learner import seeded
from hakg_pyg.train.recipe import Mixing
from hakg_pyg.train.search import Settings, Trial, every_setting, search
from hakg_pyg.train.stopping import quality

_TUNING_USERS = 10_000
_FAINT = 1e-3  # a weight that orders some items among themselves, below all that are wanted
_FILLER = 0.1
_TRIAL_NEIGHBOURS = 1 / 3  # the most of `blend_rank` that a trial gets

Scorers = dict[str, Scorer]
Report = dict[str, Any]
Judges = dict[ListKind, Judge]


def validation_judges(data: Dataset) -> Judges:
    """A judge for each kind of list that the data can give weights of its own."""
    data = data.sample
    judges: Judges = {"new": Judge.of(data, "valid")}
    if data.liked("train").repeats is not None and follows_in_order(data):
        judges["next"] = Judge.of(data, "valid", "next")
    if baskets := basket_judge(data):
        judges["basket"] = baskets
    return judges


class Mixer:
    """Fits the scorers that need no gradient, on one set of pairs.

    :meth:`tune` and :meth:`refit` need no network, so they can run while it trains.

    Args:
        data: Its ``train`` holds the pairs to learn from.
        mixing: The scorers that the recipe allows.
        seed: For those that draw random numbers.
    """

    def __init__(self, data: Dataset, mixing: Mixing, seed: int) -> None:
        self.data = data
        self.mixing = mixing
        self.seed = seed

    def tune(self, judge: Judge, earlier: Report) -> tuple[Scorers, Report]:
        """Each scorer that the data allows, at its best on the validation pairs, and its settings.

        Args:
            judge: The validation pairs.
            earlier: A search climbs from the settings in this report. On large data they stand.
        """
        scorers: Scorers = {}
        report: Report = {}
        for name in (bar := self._bar("tuning", self.mixing.methods)):
            progress.note(bar, name)
            start = earlier.get(name, {}).get("settings")
            scorer, settings, trials = self._tune(name, judge, start, scorers, bar)
            report[name] = {"settings": settings, "trials": trials}
            if scorer is not None:
                scorers[name] = scorer
        return scorers, report

    def weigh(
        self, networks: Scorers, scorers: Scorers, tuned: Report, judges: Judges
    ) -> tuple[Mixture, Report]:
        """Choose the weights.

        Args:
            networks: The models that were trained by gradient.
            scorers: From :meth:`tune`.
            tuned: Its report.
            judges: From :func:`validation_judges`.

        Returns:
            The mixture, and a report on each scorer: its ``settings``, the ``trials`` that they
            took, its ``curves``, which are none if it does not help, those in the ``variants`` for
            other kinds of list, and its own ``validation``.
        """
        terms = {
            name: Term(scorer, LEARNED_CURVES if name in networks else METHODS[name].curves)
            for name, scorer in (networks | scorers | self._split(networks)).items()
        }
        for_visitors = {name: term for name, term in terms.items() if term.is_for_visitors}
        purposes = {_lists_of(name)[0] for name in terms}

        def allowed_in(kind: ListKind) -> Mixture:
            personal = (name for name in terms if name not in for_visitors)
            return Mixture({name: terms[name] for name in personal if kind in _lists_of(name)})

        if not allowed_in("new").terms:
            wanted = ", ".join(self.mixing.scorers)
            raise HAKGError(
                f"The data has none of the times, strengths or facts that {wanted} needs."
            )
        # A further kind of list has weights of its own if there is a scorer for it.
        kinds = [kind for kind in WEIGHED_LISTS if kind == "new" or kind in purposes]
        variants: dict[str, Mixture] = {}
        for kind in self._bar("weighing", kinds):
            if kind == "new":
                usual, alone, shares = self._weigh_pieces(allowed_in(kind), judges[kind])
                for name, settings in shares.items():
                    terms[name] = terms[name]._replace(scorer=usual.terms[name].scorer)
                    tuned = tuned | {name: tuned[name] | {"settings": settings}}
            else:
                variants |= _weigh_variants(allowed_in(kind), judges.get(kind), kind)
        mixture = Mixture(
            usual.terms | for_visitors,
            {kind: Mixture(own.terms | for_visitors) for kind, own in variants.items()},
        )
        if NETWORK in networks and NETWORK not in mixture.scorers and self._split(networks):
            # A part that is split off a network is not worth training that network for.
            others = {name: own for name, own in networks.items() if name != NETWORK}
            mixture, report = self.weigh(others, scorers, tuned, judges)
            return mixture, {NETWORK: {"curves": [], "validation": alone[NETWORK]}} | report

        weights = mixture.weights()
        report = {name: tuned.get(name, {}) | weights.get(name, {"curves": []}) for name in terms}
        for name in alone:
            report[name]["validation"] = alone[name]
        return mixture, report

    def refit(self, report: Report) -> Scorers:
        """The scorers that :meth:`weigh` gave a weight, fitted on this mixer's pairs."""
        used = [name for name in METHODS if has_weight(name, report)]
        bases = [METHODS[name].base for name in used]
        scorers: Scorers = {}
        for name in (bar := self._bar("fitting", [own for own in METHODS if own in used + bases])):
            progress.note(bar, name)
            scorer = self._fit(name, report[name]["settings"], scorers)
            if scorer is not None:
                scorers[name] = scorer
        return scorers

    def mix(self, networks: Scorers, scorers: Scorers, report: Report) -> Mixture:
        """The mixture that :meth:`weigh` reported, of networks and of what :meth:`refit` gave."""
        used = {name: own for name, own in networks.items() if has_weight(name, report)}
        return Mixture.of(used | scorers | self._split(used), report)

    def _weigh_pieces(self, safe: Mixture, judge: Judge) -> tuple[Mixture, Report, Report]:
        """:func:`_weigh`, with a weight for each piece of a scorer, and the settings that gives."""
        pieces = {
            name: [f"{name} {number}" for number in range(METHODS[name].pieces)]
            for name in safe.terms
            if name in METHODS and METHODS[name].pieces
        }

        def term_of(name: str, shares: list[float], curves: tuple[Curve, ...]) -> Term:
            scorer = self._fit(name, {"shares": shares}, {})
            assert scorer is not None
            return Term(scorer, curves)

        terms = {name: term for name, term in safe.terms.items() if name not in pieces}
        for name, own in pieces.items():
            for piece in own:
                shares = [float(other == piece) for other in own]
                terms[piece] = term_of(name, shares, safe.terms[name].curves)
        weighed, alone = _weigh(Mixture(terms), judge)

        terms, settings = dict(weighed.terms), {}
        for name, own in pieces.items():
            weights = [
                terms.pop(piece).curves[0].weight if piece in terms else 0.0 for piece in own
            ]
            alone[name] = max((alone.pop(piece, {}) for piece in own), key=quality)
            if total := sum(weights):
                settings[name] = {"shares": [weight / total for weight in weights]}
                curve = safe.terms[name].curves[0]._replace(weight=total)
                terms[name] = term_of(name, settings[name]["shares"], (curve,))
        return Mixture(terms), alone, settings

    def _split(self, networks: Scorers) -> Scorers:
        """The network's parts that stand in for other scorers, and the network without them."""
        parts: Scorers = {}
        for name in self.mixing.methods if NETWORK in networks else []:
            split_off = METHODS[name].split_off
            if split_off and (split := split_off(parts.get(NETWORK, networks[NETWORK]))):
                parts[name], parts[NETWORK] = split
        return parts

    def _bar(self, stage: str, steps: list) -> tqdm:
        form = "{desc}: {n}/{total} |{bar:15}| {elapsed}{postfix}"
        return progress.bar(stage, steps, delay=0, mininterval=0, bar_format=form)

    def _fit(self, name: str, settings: Settings, bases: Scorers) -> Scorer | None:
        method = METHODS[name]
        if method.neighbours:
            count = self.mixing.neighbours(self.data.num_items, method.neighbours)
            settings = settings | {"count": count}
        if method.base:
            if method.base not in bases:
                return None
            settings = settings | {"base": bases[method.base]}
        with seeded(self.seed):
            scorer = method.fit(self.data, **settings)
        if method.neighbours:
            release_freed_memory()
        return scorer

    def _tune(
        self, name: str, judge: Judge, start: Settings | None, bases: Scorers, bar: tqdm
    ) -> tuple[Scorer | None, Settings, int]:
        method = METHODS[name]
        fixed = self.mixing.fixed.get(name, {})
        if start and self.data.is_large:
            fixed = start
        if method.start:
            idle = () if self.data.triples.size(1) else method.fact_settings
            idle += () if self.data.has_times else method.time_settings
            fixed = {setting: method.start[setting] for setting in idle} | fixed
        grid = {**method.grid, **{setting: [value] for setting, value in fixed.items()}}
        start = {**(start or method.start), **fixed} if method.start else None
        choices = list(every_setting(grid))
        # A few users would choose by chance, and then a known good start is safer.
        if len(choices) == 1 or len(judge.users()) < (FEWEST_USERS if start else 1):
            settings = start or choices[len(choices) // 2]
            return self._fit(name, settings, bases), settings, 1
        best, trials = search(self._attempts(name, judge, bases, bar), grid, start)
        scorer = self._fit(name, best.settings, bases) if method.trials else best.fitted
        return scorer, best.settings, trials

    def _attempts(
        self, name: str, judge: Judge, bases: Scorers, bar: tqdm
    ) -> Callable[[Settings], Trial]:
        trials = METHODS[name].trials
        count = self.mixing.neighbours(self.data.num_items, _TRIAL_NEIGHBOURS)
        quick_fit = trials(self.data, count) if trials else None

        def attempt(settings: Settings) -> Trial:
            progress.note(bar, " ".join([name, *(f"{key}={own}" for key, own in settings.items())]))
            scorer = quick_fit(**settings) if quick_fit else self._fit(name, settings, bases)
            metrics = judge.evaluate(scorer, judge.users(_TUNING_USERS)).means() if scorer else {}
            return Trial(settings, quality(metrics), scorer)

        return attempt


def has_weight(name: str, report: Report) -> bool:
    """Whether :meth:`Mixer.weigh` kept a scorer."""
    return any(report.get(name, {}).get(key) for key in ("curves", "variants"))


def _lists_of(name: str) -> tuple[ListKind, ...]:
    return METHODS[name].lists if name in METHODS else WEIGHED_LISTS


def _weigh(safe: Mixture, judge: Judge) -> tuple[Mixture, Report]:
    """The weights for users who have a history, and what each scorer does for them alone."""
    if len(safe.terms) == 1:
        [(name, term)] = safe.terms.items()
        return Mixture({name: Term(term.scorer, (Curve(audience=term.curves[0].audience),))}), {}
    candidates = _candidates(safe, judge)
    return fit_weights(safe, candidates), candidates.alone


def _weigh_variants(safe: Mixture, judge: Judge | None, kind: ListKind) -> dict[str, Mixture]:
    """The variants for one kind of list. Without a judge, the safe weights stand."""
    if kind != "next":
        return {kind: _weigh(safe, judge)[0] if judge else _led_by_its_own(safe, kind)}
    if judge is None:
        return dict.fromkeys(("next", "again"), without_zeros(safe))
    new, own = fit_weights_with_repeats(safe, _candidates(safe, judge), judge)
    if not own.terms:  # as where hardly anything is taken again
        names = [name for name in safe.terms if _lists_of(name)[0] == kind]
        own = Mixture({name: Term(safe.terms[name].scorer, (Curve(_FAINT),)) for name in names})
    return {"next": new if new.terms else own, "again": own}


def _led_by_its_own(safe: Mixture, kind: ListKind) -> Mixture:
    """The scorers that are meant for a kind of list decide it, and the others fill it up."""
    terms = {}
    for name, term in without_zeros(safe).terms.items():
        factor = 1 if _lists_of(name)[0] == kind else _FILLER
        curves = (curve._replace(weight=factor * curve.weight) for curve in term.curves)
        terms[name] = Term(term.scorer, tuple(curves))
    return Mixture(terms)


def _candidates(safe: Mixture, judge: Judge) -> Candidates:
    users = judge.users(_TUNING_USERS)
    return find_candidates(safe, judge, users[judge.histories.lengths[users] > 0])
