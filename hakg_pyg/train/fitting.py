"""The stages of a run, from a data set to a model that is ready to serve.

1. Each network learns the training pairs, and stops by the validation pairs. On a long run it
   pauses early, and goes on only if it is likely to add to the other scorers.
2. The other scorers are tuned on those, and all are weighed.
3. The scorers that have a weight learn the validation pairs too. This mixture is tested.
4. If the test pairs were cut from the user's own rows, a mixture learns them all, and is served.
   Under a cut in time, it is first chosen again on the latest rows.

On large data, scorers are judged on a sample of the users, and a network may learn from one.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from torch import Tensor

from hakg_pyg.data import Dataset
from hakg_pyg.memory import release_freed_memory
from hakg_pyg.ops import History
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.recommender.trained import Choices, Learned
from hakg_pyg.scorers import ItemFacts, Mixture
from hakg_pyg.scorers.judge import is_later
from hakg_pyg.train.hiding import learn_new_items, with_new_items
from hakg_pyg.train.learner import Trained, Weights, trained_model
from hakg_pyg.train.loop import Loop
from hakg_pyg.train.mixing import Mixer, Report, Scorers, has_weight, validation_judges
from hakg_pyg.train.trainer import Trainer

VALIDATION_USERS = 20_000  # a sample this large is judged, so that the cost stays linear
# Of validation pairs that a network may have learned, as those that were returned and bought again.
_HARMLESS_SHARE = 0.01

Networks = dict[str, Trained]


class Fitted(NamedTuple):
    """A mixture, how it was chosen, and the networks that were trained for it."""

    mixture: Mixture
    report: Report
    networks: Networks

    def learned(self, trainer: Trainer) -> dict[str, Learned]:
        """What a model stores of each of the trainer's networks."""
        return {
            name: Learned(
                weights=self.networks[name].weights if name in self.networks else {},
                epochs=loop.progress.best_epoch,
                user_tables=loop.recipe.model.user_tables,
            )
            for name, loop in trainer.loops.items()
        }


def fit(data: Dataset, trainer: Trainer, learn_test: bool) -> TrainedModel | None:
    """Run all the stages. The result is ``None`` if a very first epoch diverges.

    Args:
        data: All the splits.
        trainer: Trains the networks, and holds the recipe and the progress.
        learn_test: Whether there is a fourth stage.
    """
    fitted = choose(data, trainer)
    if fitted is None:
        return None
    is_for_new_items = "facts" in trainer.recipe.mixing.scorers
    release_freed_memory()
    newcomers = learn_new_items(fitted.mixture, data) if is_for_new_items else None
    known = data.as_training("train", "valid")
    if data.sample.valid.size(1):
        fitted = refit(known, trainer, "refit", fitted)
    tested = None
    if learn_test:
        tested = with_new_items(fitted.mixture, newcomers, known)
        del known
        if is_later(data.sample, "test"):  # or the first validation pairs were as late as any
            fitted = choose_again(data, trainer, fitted)
        known = data.as_training(*data.served_splits)
        fitted = refit(known, trainer, "latest rows", fitted)

    return TrainedModel(
        data=data,
        recipe=trainer.recipe.flat(),
        mixture=with_new_items(fitted.mixture, newcomers, known),
        tested=tested,
        networks=fitted.learned(trainer),
        facts=ItemFacts.from_dataset(data),
        choices=Choices(trainer.seed, fitted.report, known.count_pairs("train")),
        metrics={
            "validation": trainer.choices["validation"],
            "scorers": fitted.report,
            "best_epoch": trainer.progress.best_epoch,
            "history": trainer.progress.history,
            "seed": trainer.seed,
            "seconds": trainer.seconds,
        },
    )


def choose(data: Dataset, trainer: Trainer) -> Fitted | None:
    """The first two stages, with the arguments of :func:`fit`."""
    training = data.as_training("train")
    judges = validation_judges(data)
    judge = judges["new"]
    mixer = Mixer(training, trainer.recipe.mixing, trainer.seed)
    studied = trainer.recipe.for_networks(training)
    chosen = trainer.choices.get("scorers")  # by a run that is being resumed

    def fit_scorers() -> tuple[Scorers, Report]:
        if any(loop.failure and not loop.progress.best for loop in trainer.loops.values()):
            return {}, {}  # there will be no model to add them to
        return (mixer.refit(chosen), chosen) if chosen else mixer.tune(judge, {})

    select = partial(Loop.select, data=training, judge=judge)
    pause_at = trainer.recipe.trial_epochs(training.count_pairs("train"))
    weights, others = trainer.beside(lambda _, loop: select(loop, pause_at=pause_at), fit_scorers)
    if len(weights) < len(trainer.loops):
        return None

    def weighed(weights: dict[str, Weights]) -> Fitted:
        served, networks = _serve(trainer, _on(studied, weights), weights)
        if chosen:
            return Fitted(mixer.mix(served, *others), chosen, networks)
        with trainer.group.dividing():
            return Fitted(*mixer.weigh(served, *others, judges), networks)

    for loop in trainer.paused.values():
        if loop.is_far_behind(others[0]["blend"], judge):
            loop.give_up()
    fitted = weighed(weights) if training.is_large or not trainer.paused else None
    for name, loop in trainer.paused.items():
        if fitted and not has_weight(name, fitted.report):
            loop.give_up()
    if fitted is None or trainer.paused:
        weights, _ = trainer.beside(lambda _, loop: select(loop), lambda: None)
        fitted = weighed(weights)

    if not chosen:
        with trainer.group.dividing():
            validation = judge.evaluate(fitted.mixture, judge.users(VALIDATION_USERS)).means()
        trainer.choices = {"validation": validation, "scorers": fitted.report}
    return fitted


def choose_again(data: Dataset, trainer: Trainer, earlier: Fitted) -> Fitted:
    """Tune and weigh the scorers on a validation split that is cut afresh from all that is served.

    Args:
        data: All the splits.
        trainer: Its loops know their numbers of epochs.
        earlier: The mixture so far. The networks that are weighed go on from its own, unless those
            have learned the new validation pairs.
    """
    is_one_network = len(trainer.loops) == len(trainer.recipe.mixing.scorers) == 1
    if trainer.failure or is_one_network:
        return earlier
    latest = data.recut(*data.served_splits)
    training = latest.as_training("train")
    judges = validation_judges(latest)
    held_out = latest.sample.valid
    del latest
    studied = trainer.recipe.for_networks(training)
    mixer = Mixer(training, trainer.recipe.mixing, trainer.seed)

    def train_network(name: str, loop: Loop) -> Weights | None:
        if training.is_large and not has_weight(name, earlier.report):
            return None
        network = earlier.networks.get(name)
        afresh = network is None or _knows(network, held_out)
        return loop.fit("weighing", training, network, afresh)

    tune = partial(mixer.tune, judges["new"], earlier.report)
    weights, others = trainer.beside(train_network, tune)
    if trainer.failure:
        return earlier
    served, networks = _serve(trainer, _on(studied, weights), weights)
    with trainer.group.dividing():
        return Fitted(*mixer.weigh(served, *others, judges), networks)


def refit(
    data: Dataset, trainer: Trainer, stage: str, earlier: Fitted, share: float | None = None
) -> Fitted:
    """Fit a mixture's scorers on more pairs, with the settings and weights that were chosen.

    Args:
        data: Its ``train`` holds all the pairs.
        trainer: Its loops know their numbers of epochs.
        stage: A name for the progress bar and the checkpoint.
        earlier: The mixture so far.
        share: If given, a network goes on from where it is, for this share of the usual time.
    """
    report = earlier.report
    studied = trainer.recipe.for_networks(data)
    mixer = Mixer(data, trainer.recipe.mixing, trainer.seed)

    def train_network(name: str, loop: Loop) -> Weights | None:
        schedule = loop.recipe.schedule
        is_wanted = schedule.refit or trainer.always_refits
        if not has_weight(name, report) or not is_wanted or trainer.failure:
            return None
        network = earlier.networks.get(name)
        if share is not None:
            return loop.fit(stage, data, network, afresh=False, share=share)
        # Starting again is a little better than going on, but costs more.
        afresh = not schedule.is_costly(loop.progress.best_epoch, data)
        return loop.fit(stage, data, network, afresh)

    weights, scorers = trainer.beside(train_network, lambda: mixer.refit(report))
    networks = earlier.networks | _on(studied, weights)
    used = [name for name in networks if has_weight(name, report)]
    served, networks = _serve(trainer, networks, used)
    return Fitted(mixer.mix(served, scorers, report), report, networks)


def _on(data: Dataset, weights: dict[str, Weights]) -> Networks:
    return {name: Trained(own, data) for name, own in weights.items()}


def _serve(trainer: Trainer, networks: Networks, names: Iterable[str]) -> tuple[Scorers, Networks]:
    """Some networks' scorers, and all the networks. They share memory, and so are stored once."""
    scorers = {}
    networks = dict(networks)
    for name in names:
        weights, data = networks[name]
        model = trained_model(data, trainer.loops[name].recipe, weights)
        scorers[name] = model.scorer()
        networks[name] = Trained(dict(model.state_dict()), replace(data))  # without its views
    return scorers, networks


def _knows(network: Trained, pairs: Tensor) -> bool:
    learned = network.data
    is_known = History(learned.train, learned.num_users, learned.num_items).contains(*pairs)
    return int(is_known.sum()) > _HARMLESS_SHARE * len(is_known)
