"""The scorers that a recipe can name: how each is fitted, tuned and mixed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hakg_pyg.data import Dataset
from hakg_pyg.scorers import baskets, classic, neighbours, popularity, repeats
from hakg_pyg.scorers.base import Scorer
from hakg_pyg.scorers.fact_weights import fit_shared_facts
from hakg_pyg.scorers.mixture import ListKind
from hakg_pyg.scorers.network import Network
from hakg_pyg.scorers.terms import Audience, Curve

Grid = Mapping[str, Sequence[Any]]
VISITORS = "visitors"  # every mixture has it, for those whose history is empty
WEIGHED_LISTS: tuple[ListKind, ...] = ("new", "next", "basket")  # each has weights of its own


def _line(safe_weight: float = 0.0, damping: float = 0.0) -> Curve:
    return Curve(safe_weight, damping=damping, audience="users")


LEARNED_CURVES = (_line(1.5), _line(damping=0.5))  # of a model that is trained by gradient


@dataclass(frozen=True)
class Method:
    """A scorer that is fitted without gradients.

    No weight of a mixture is negative, since two large weights that cancel each other do so only
    until the scorers are fitted again. So a difference that matters is a scorer of its own.

    Args:
        fit: ``fit(data, **settings)`` learns from ``data.train``. It gives ``None`` if the data
            lacks what it needs, such as times.
        grid: The values that each setting is chosen from, on validation pairs.
        start: If it is given, the search climbs from these settings instead of trying them all.
        fact_settings: The settings that stay at ``start`` if the data has no facts.
        time_settings: Those that do if it has no times.
        neighbours: If above zero, ``fit`` takes this share of ``blend_rank`` as ``count``.
        trials: ``trials(data, count)`` gives a function of the other settings that is quicker than
            ``fit``, and near enough to choose them by.
        curves: The shapes that the scorer may take in a mixture, with weights that are safe where
            there are too few validation users to fit them.
        base: An earlier scorer, which ``fit`` takes and derives this one from.
        split_off: Gives a part of the network that is to take this scorer's place, and the rest of
            that network. It gives ``None`` for one that has no such part.
        pieces: If above zero, the scorer is a sum of so many, whose ``shares`` are an argument of
            ``fit``. They are found as the mixture is weighed. It must have one curve, a line.
        lists: The kinds of list in which it may get a weight. It is meant for the first.
        seeded: Whether the seed changes the result.
    """

    fit: Callable[..., Scorer | None]
    grid: Grid = field(default_factory=dict)
    start: Mapping[str, Any] | None = None
    fact_settings: tuple[str, ...] = ()
    time_settings: tuple[str, ...] = ()
    neighbours: float = 0.0
    trials: Callable[[Dataset, int], Callable[..., Scorer]] | None = None
    curves: tuple[Curve, ...] = (_line(1.0),)
    base: str | None = None
    split_off: Callable[[Scorer], tuple[Scorer, Scorer] | None] | None = None
    pieces: int = 0
    lists: tuple[ListKind, ...] = WEIGHED_LISTS
    seeded: bool = False


def _evidence(safe_weight: float = 0.0, audience: Audience = "users") -> tuple[Curve, ...]:
    """The curves for a sum of non-negative evidence."""
    return (
        Curve(safe_weight, "root", audience=audience),
        Curve(0.0, "root", damping=1.0, audience=audience),
        Curve(0.0, "plateau", audience=audience),
        Curve(0.0, "plateau", damping=1.0, audience=audience),
    )


def _bias_of(network: Scorer) -> tuple[Scorer, Scorer] | None:
    if not isinstance(network, Network):
        return None
    return popularity.Popularity(network.bias), network.without_bias()


# The parts of the default mixture. They can be fitted on the shares of several processes.
MIXED: dict[str, Method] = {
    "blend": Method(
        neighbours.fit_neighbours,
        grid={"penalty": (3, 10, 30, 100, 300, 1000), "fact_weight": (0, 1, 3, 10, 30, 100)},
        start={"penalty": 30, "fact_weight": neighbours.USUAL_FACT_WEIGHT},
        fact_settings=("fact_weight",),
        neighbours=1.0,
        trials=neighbours.neighbour_trials,
        curves=_evidence(4.0),
    ),
    "niche": Method(neighbours.of_niche_items, curves=_evidence(), base="blend"),
    "latest": Method(neighbours.of_latest_items, curves=_evidence(1.0), base="blend"),
    "facts": Method(
        fit_shared_facts,
        grid={"decay": (1.0, 0.6)},
        start={"decay": 1.0},
        time_settings=("decay",),
        curves=_evidence(0.5),
    ),
    "popularity": Method(
        popularity.fit_popularity, curves=(_line(0.5), _line(damping=0.5)), split_off=_bias_of
    ),
    "peers": Method(popularity.fit_peers, curves=_evidence(0.5, "everyone")),
    "trend": Method(popularity.fit_rise, curves=(_line(0.3),), pieces=len(popularity.RISE_SPANS)),
    "repeats": Method(
        repeats.fit_repeats,
        curves=(_line(1.0), Curve(0.0, "plateau", audience="users")),
        lists=("next",),
    ),
    "baskets": Method(
        baskets.fit_baskets,
        grid={"penalty": (100,)},  # a third of it, or three times it, does nearly as well
        neighbours=1 / 3,
        curves=_evidence(4.0),
        lists=("basket", "new", "next"),
    ),
    VISITORS: Method(popularity.fit_popular_now, curves=(Curve(audience="visitors"),)),
}
METHODS: dict[str, Method] = MIXED | {
    # Baselines.
    "recent-popularity": Method(
        popularity.fit_trend, {"span": (0.001, 0.005, 0.02, 0.05, 0.1, 0.3)}
    ),
    "own-counts": Method(repeats.fit_own_counts),
    "itemknn": Method(
        classic.fit_item_knn, {"neighbours": (20, 100, 500, 2000), "shrink": (3, 10, 50, 300)}
    ),
    "rp3beta": Method(
        classic.fit_rp3beta,
        grid={
            "neighbours": (30, 100, 300, 1000),
            "alpha": (0.2, 0.4, 0.6, 0.8, 1.0),
            "beta": (0.0, 0.15, 0.3, 0.45, 0.6),
        },
        start={"neighbours": 300, "alpha": 0.6, "beta": 0.3},
    ),
    "slim": Method(
        classic.fit_slim,
        grid={"ridge": (3, 10, 30, 100, 300, 1000, 3000), "lasso": (0.0, 0.3, 1.0, 3.0)},
        start={"ridge": 100, "lasso": 0.3},
    ),
    "ease": Method(classic.fit_ease, {"penalty": (20, 70, 200, 600, 2000)}),
    "mf": Method(
        classic.fit_als,
        grid={
            "confidence": (1, 2, 4, 10, 30, 100, 300, 1000),
            "penalty_ratio": (0.5, 1, 2, 3, 4, 6, 12),
            "channels": (16, 32, 64, 128, 256, 512),
        },
        start={"confidence": 30, "penalty_ratio": 2, "channels": 256},
        seeded=True,
    ),
}
