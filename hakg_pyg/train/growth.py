"""Fitting a trained model's scorers to a data set that has grown."""

from dataclasses import replace

from hakg_pyg.data import Dataset
from hakg_pyg.fingerprint import fingerprint
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.recommender.folding import new_events
from hakg_pyg.scorers import ItemToItem, Mixture
from hakg_pyg.scorers.neighbours import base_of_niche_items
from hakg_pyg.scorers.renewal import Renewal
from hakg_pyg.train.fitting import Fitted, choose_again, refit
from hakg_pyg.train.hiding import newcomers_of, with_new_items
from hakg_pyg.train.learner import Trained
from hakg_pyg.train.mixing import has_weight
from hakg_pyg.train.recipe import Recipe
from hakg_pyg.train.trainer import Trainer

_FULL_SHARE = 0.2  # of new pairs: from here on, the network goes on for its whole usual time
_SLIGHT_SHARE = 0.02  # below which further steps gain an inductive network nothing
# The mixture is chosen again once this share of the pairs has come since it was.
_STALE_SHARE = 0.02
_STALE_SHARE_WITHOUT_TIMES = 0.2  # where nothing is known to go out of date


def refitted(model: TrainedModel, data: Dataset, trainer: Trainer, new_pairs: int) -> TrainedModel:
    """A model whose scorers are fitted on all that ``data`` serves.

    They keep their settings and weights, and the networks go on from where they are, until the
    rows that those were chosen on are no longer the latest.
    """
    before = model.data.as_training(*model.served_splits)
    training = data.as_training(*model.served_splits)
    pairs = training.count_pairs("train")
    choices = model.choices
    report = choices.scorers or {}
    # A network without a weight is not kept up, so it is of some older data set.
    networks = {
        name: Trained(own.weights, trainer.recipe.for_networks(before))
        for name, own in model.networks.items()
        if own.weights and has_weight(name, report)
    }
    fitted = Fitted(model.mixture, report, networks)
    stale_share = _STALE_SHARE if data.has_times else _STALE_SHARE_WITHOUT_TIMES
    if pairs - choices.pairs < stale_share * pairs:
        new_share = max(new_pairs, 1) / pairs
        share = min(new_share / _FULL_SHARE, 1)
        if new_share < _SLIGHT_SHARE and _only_adds_rows(model, data):
            fitted = _renewed(fitted, before, training, trainer, share)
        else:
            fitted = refit(training, trainer, "update", fitted, share)
    else:
        fitted = refit(training, trainer, "update", choose_again(data, trainer, fitted))
        choices = choices._replace(scorers=fitted.report, pairs=pairs)
    return replace(
        model,
        mixture=with_new_items(fitted.mixture, newcomers_of(model.mixture), training),
        networks=fitted.learned(trainer),
        choices=choices,
        metrics=model.metrics | {"scorers": fitted.report},
    )


def _only_adds_rows(model: TrainedModel, data: Dataset) -> bool:
    """Whether the catalogue is the same, and there is no erased user or lost like to unlearn."""
    return not (
        model.changes.has_new_erasure
        or _catalogue_of(model.data) != _catalogue_of(data)
        or len(new_events(model.data, data).reduced().dislikes())
    )


def _renewed(
    fitted: Fitted, before: Dataset, after: Dataset, trainer: Trainer, share: float
) -> Fitted:
    """:func:`refit` for a few further rows, which change little of a model.

    The blend is renewed in part, and a network takes steps only if it needs them.
    """
    report = fitted.report
    blend = _blend_of(fitted.mixture, before)
    if not any(_needs_steps(loop.recipe, blend is not None) for loop in trainer.loops.values()):
        share = 0
    if blend:
        renewing = report["blend"]["settings"] | {"renewal": Renewal.of(blend, before, after)}
        asked = report | {"blend": report["blend"] | {"settings": renewing}}
        fitted = fitted._replace(report=asked)
    return refit(after, trainer, "update", fitted, share)._replace(report=report)


def _needs_steps(network: Recipe, has_blend: bool) -> bool:
    """Whether a few further rows would go unlearned unless this network is trained on them."""
    settings = dict(network.settings)
    # The points of cones are fitted again, and that comes with the first step.
    if not settings.get("inductive") or settings["cone_on"] == "points":
        return True
    encodes_pairs = settings["num_layers"] > 0 and not network.model_class.reads_order
    return not (encodes_pairs or has_blend)


def _catalogue_of(data: Dataset) -> str:
    sizes = [data.num_items, data.num_entities]
    return fingerprint({"sizes": sizes, "triples": data.triples, "vectors": data.content.vectors})


def _blend_of(mixture: Mixture, data: Dataset) -> ItemToItem | None:
    """A mixture may hold only the scorers that were derived from it."""
    for name in ("blend", "latest", "niche"):
        if isinstance(scorer := mixture.scorers.get(name), ItemToItem):
            return base_of_niche_items(data, scorer) if name == "niche" else scorer
    return None
