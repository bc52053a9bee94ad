"""The epochs of a run: early stopping, refits, and the checkpoints between them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from typing import Any

from torch import Tensor
from tqdm import tqdm

from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import Evaluation, ScoreFunction, rank_nearly
from hakg_pyg.progress import bar as draw_bar
from hakg_pyg.scorers import Judge, Scorer
from hakg_pyg.train.group import Group
from hakg_pyg.train.hooks import Epoch, Hooks
from hakg_pyg.train.learner import Beginning, Learner, Trained, Weights
from hakg_pyg.train.models import Model
from hakg_pyg.train.recipe import Recipe
from hakg_pyg.train.stopping import Stopping, quality

_EPOCH_PAIRS = 20_000  # an epoch is judged on users who hold about this many validation pairs
_EPOCH_USERS = 2000  # and on no fewer, since one user's pairs are much alike
_WARM_SHARE = 0.25  # of the best number of epochs, where training goes on from earlier weights
_EXAMPLES_FOR_AN_ITEM = 40  # before which a network does not show what it will come to
_EPOCHS_ON_ONE_SAMPLE = 2  # so few gain little from other users
_FAR_BEHIND = 0.75
_LIST = 20  # the length of the lists that an epoch is judged by
SELECT = "train"  # the first stage


@dataclass
class Progress:
    """What a checkpoint holds of one network.

    Args:
        history: The loss and the validation metrics of each epoch of the first stage.
        best_epoch: The best of those epochs.
        best: Its weights.
        finished: The weights of each finished stage.
        learner: The state of the stage that is under way.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best: Weights = field(default_factory=dict)
    finished: dict[str, Weights] = field(default_factory=dict)
    learner: dict[str, Any] | None = None


class Loop:
    """Trains a recipe's model in stages, and can go on from any epoch of any.

    Args:
        recipe: The model and its schedule.
        seed: See :class:`Learner`.
        group: The processes that train.
        progress: From a checkpoint. (default: the start)
        checkpoint: Is called after each epoch.
        hooks: The user's own loss and callback.
        started_at: When the run began, by ``time.perf_counter``. (default: now)

    Attributes:
        failure: Why training diverged, if it did.
    """

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        group: Group,
        progress: Progress | None = None,
        checkpoint: Callable[[Progress], None] = lambda progress: None,
        hooks: Hooks | None = None,
        started_at: float | None = None,
    ) -> None:
        self.recipe = recipe
        self.seed = seed
        self.group = group
        self.progress = progress or Progress()
        self.checkpoint = checkpoint
        self.hooks = hooks or Hooks()
        self.started_at = time.perf_counter() if started_at is None else started_at
        self.failure: str | None = None

    @property
    def seconds(self) -> float:
        """The time that the run has taken, before any interruption too."""
        return time.perf_counter() - self.started_at

    def select(self, data: Dataset, judge: Judge, pause_at: int | None = None) -> Weights:
        """Train until the validation metrics stop improving, and return the best weights.

        They are empty if the first epoch diverges.

        Args:
            data: Its ``train`` holds the pairs to learn from.
            judge: The validation pairs.
            pause_at: After this epoch, or a later one if items have had few examples, return the
                best so far. A further call goes on from there.
        """
        progress = self.progress
        if SELECT in progress.finished:
            return progress.finished[SELECT]
        learner = self._learner(data)
        pairs = data.count_pairs("train")
        stopping = Stopping(self.recipe.schedule, pairs, len(judge.users()), judge.is_later)
        if pause_at:
            fair_trial = _EXAMPLES_FOR_AN_ITEM * data.num_items / learner.model.num_examples
            pause_at = max(pause_at, math.ceil(fair_trial))
        epochs = stopping.fewest_epochs(progress.history)
        with self._bar(SELECT, learner, epochs) as bar:
            while learner.epoch < epochs:
                if learner.epoch == pause_at:
                    return progress.best
                if learner.epoch >= _EPOCHS_ON_ONE_SAMPLE:
                    self._vary(learner, data)
                loss = self._epoch(learner, bar)
                if self.failure:
                    break
                users, items, score = learner.embedding()
                metrics = self._validate(score, judge)
                row = {"epoch": learner.epoch, "loss": loss, "seconds": self.seconds} | metrics
                progress.history.append(row)
                if stopping.is_best(progress.history):
                    progress.best_epoch = learner.epoch
                    progress.best = learner.result()
                learner.model.adapt(judge, users, items)
                epochs = stopping.fewest_epochs(progress.history)
                bar.total = epochs * learner.steps
                bar.set_postfix({"epoch": learner.epoch, "loss": loss} | metrics, refresh=False)
                self._save(learner)
                if self._call_back(SELECT, learner, loss, row["seconds"], metrics):
                    break
        return self._finish(SELECT, progress.best)

    def is_far_behind(self, other: Scorer, judge: Judge) -> bool:
        """Whether the best epoch so far validates much worse than some scorer."""
        theirs = judge.evaluate(other, _epoch_users(judge)).means()
        return max(map(quality, self.progress.history)) < _FAR_BEHIND * quality(theirs)

    def give_up(self) -> None:
        """End a :meth:`select` that is paused."""
        self._finish(SELECT, self.progress.best)

    def fit(
        self, stage: str, data: Dataset, earlier: Trained | None, afresh: bool, share: float = 1.0
    ) -> Weights | None:
        """Train for as long as :meth:`select` found best. The result is ``None`` if it diverges.

        Args:
            stage: A name for the progress bar and the checkpoint.
            data: Its ``train`` holds the pairs to learn from.
            earlier: The network to go on from, which takes a quarter of the time.
            afresh: Take from it only the settings that the model has adapted. So does a model
                that cannot go on with this data.
            share: Of the time that going on takes. At zero, the weights are only carried over.
        """
        if stage in self.progress.finished:
            return self.progress.finished[stage]
        goes_on = (
            earlier is not None and not afresh and self.recipe.model.can_go_on(earlier.data, data)
        )

        def begin(model: Model) -> None:
            if earlier and goes_on:
                model.go_on(earlier.weights, earlier.data)
                return
            model.start()
            if earlier:
                model.adopt(earlier.weights)

        learner = self._learner(data, begin)
        epochs = self.progress.best_epoch
        if goes_on:
            epochs = math.ceil(_WARM_SHARE * share * max(epochs, 1))
        with self._bar(stage, learner, epochs) as bar:
            while learner.epoch < epochs:
                self._vary(learner, data)
                loss = self._epoch(learner, bar)
                if self.failure:
                    return None
                self._save(learner)
                self._call_back(stage, learner, loss, self.seconds, {})
        return self._finish(stage, learner.result())

    def _learner(self, data: Dataset, begin: Beginning | None = None) -> Learner:
        state = self.progress.learner
        if state:
            begin = methodcaller("load_state_dict", state["live"])
        studied = self.recipe.for_networks(data)
        learner = Learner(studied, self.recipe, self.seed, self.group, begin, self.hooks.loss_fn)
        if state:
            learner.restore(state)
        return learner

    def _vary(self, learner: Learner, data: Dataset) -> None:
        if learner.model.data is not data:
            seed = (self.seed, len(self.progress.history), learner.epoch)
            learner.model.vary(partial(data.draw_sample, *seed))

    def _epoch(self, learner: Learner, bar: tqdm) -> float:
        def on_step() -> None:
            if not bar.disable and bar.n == bar.initial:
                bar.set_postfix_str("", refresh=False)
                bar.unpause()  # the time of compiling says nothing about the time that is left
            bar.update()

        loss = learner.run_epoch(on_step)
        # The last step's update comes after the last loss, so the weights are checked too.
        if not math.isfinite(loss) or not learner.is_finite():
            self.failure = f"The loss or the weights were not finite in epoch {learner.epoch}."
        return loss

    def _validate(self, score: ScoreFunction, judge: Judge) -> dict[str, float]:
        users = _epoch_users(judge)
        device = self.group.device
        with self.group.dividing():
            lists = rank_nearly(score, users.to(device), judge.seen.to(device), _LIST)
        return Evaluation.of(_LIST, users, lists.cpu(), judge.held_out).means()

    def _call_back(
        self, stage: str, learner: Learner, loss: float, seconds: float, metrics: dict
    ) -> bool:
        """Tell the callback of an epoch, and return whether it asks to stop."""
        callback = self.hooks.callback
        if callback is None:
            return False
        epoch = Epoch(stage, learner.epoch, loss, seconds, metrics, learner.model)
        return self.group.by_first(lambda: callback(epoch) is True)

    def _save(self, learner: Learner) -> None:
        self.progress.learner = learner.state()
        self.checkpoint(self.progress)

    def _finish(self, stage: str, weights: Weights) -> Weights:
        self.progress.finished[stage] = weights
        self.progress.learner = None
        return weights

    def _bar(self, stage: str, learner: Learner, epochs: int) -> tqdm:
        return draw_bar(
            stage,
            total=epochs * learner.steps,
            initial=learner.epoch * learner.steps,
            delay=0,
            leave=True,
            mininterval=0.5,
            postfix="the first step may compile kernels",
            bar_format="{desc}: {n}/{total} steps |{bar:15}| {remaining} or more left{postfix}",
        )


def _epoch_users(judge: Judge) -> Tensor:
    share = _EPOCH_PAIRS / max(len(judge.held_out.items), 1)
    return judge.users(max(math.ceil(share * len(judge.users())), _EPOCH_USERS))
