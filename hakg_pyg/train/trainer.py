"""All of a recipe's networks in training, and the checkpoint that they share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hakg_pyg.memory import release_freed_memory
from hakg_pyg.train.group import Group
from hakg_pyg.train.hooks import Hooks
from hakg_pyg.train.learner import Weights
from hakg_pyg.train.loop import SELECT, Loop, Progress
from hakg_pyg.train.memory import explaining_full_gpu
from hakg_pyg.train.recipe import Recipe


@dataclass
class Checkpoint:
    """How far a run has come.

    Args:
        networks: The progress of each model that learns by gradient, by its name.
        choices: The first mixture's settings, weights and figures, once they are chosen.
        seconds: The time so far.
    """

    networks: dict[str, Progress] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0

    def state(self) -> dict[str, Any]:
        """The checkpoint as tensors and plain values."""
        networks = {name: dict(vars(progress)) for name, progress in self.networks.items()}
        return vars(self) | {"networks": networks}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Checkpoint":
        """The inverse of :meth:`state`."""
        networks = {name: Progress(**progress) for name, progress in state["networks"].items()}
        return Checkpoint(networks, state["choices"], state["seconds"])


class Trainer:
    """A :class:`Loop` for each network of a recipe.

    Args:
        recipe: What to train.
        seed: Decides all that is random.
        group: The processes.
        start: Where to go on from. (default: the beginning)
        save: Is called after each epoch, in the processes that train.
        hooks: The user's own loss and callback, which are for the recipe's first network.
        always_refits: Whether later stages train the networks even where ``refit`` is off.

    Attributes:
        choices: See :class:`Checkpoint`.
    """

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        group: Group,
        start: Checkpoint | None = None,
        save: Callable[[Checkpoint], None] = lambda checkpoint: None,
        hooks: Hooks | None = None,
        always_refits: bool = False,
    ) -> None:
        start = start or Checkpoint()
        self.recipe = recipe
        self.seed = seed
        self.group = group
        self.always_refits = always_refits
        self.choices = start.choices
        self.started_at = time.perf_counter() - start.seconds

        def save_all(_: Progress) -> None:
            networks = {name: loop.progress for name, loop in self.loops.items()}
            save(Checkpoint(networks, self.choices, self.seconds))

        self.loops: dict[str, Loop] = {}
        for name, own in recipe.networks.items():
            self.loops[name] = Loop(
                recipe=own,
                seed=seed,
                group=group.trainers,
                progress=start.networks.get(name),
                checkpoint=save_all,
                hooks=None if self.loops else hooks,
                started_at=self.started_at,
            )

    @property
    def seconds(self) -> float:
        """The time that the run has taken, before any interruption too."""
        return time.perf_counter() - self.started_at

    @property
    def failure(self) -> str | None:
        """Why a network diverged, if one did."""
        return next((loop.failure for loop in self.loops.values() if loop.failure), None)

    @property
    def paused(self) -> dict[str, Loop]:
        """The loops whose first stage has not ended."""
        loops = self.loops.items()
        return {name: loop for name, loop in loops if SELECT not in loop.progress.finished}

    @property
    def progress(self) -> Progress:
        """That of the first network, which a run reports."""
        return next((loop.progress for loop in self.loops.values()), Progress())

    def beside[T](
        self, training: Callable[[str, Loop], Weights | None], fitting: Callable[[], T]
    ) -> tuple[dict[str, Weights], T]:
        """Run a stage of each loop and fit other scorers, as :meth:`Group.both` does.

        Returns:
            The weights of the networks that the stage trained, and the result of ``fitting``.
        """

        def train_all() -> dict[str, tuple]:
            release_freed_memory()
            outcomes = {
                name: (training(name, loop), loop.progress, loop.failure)
                for name, loop in self.loops.items()
            }
            release_freed_memory()
            return outcomes

        with explaining_full_gpu():
            outcomes, fitted = self.group.both(train_all, fitting)
        release_freed_memory()
        trained = {}
        for name, loop in self.loops.items():
            weights, loop.progress, loop.failure = outcomes[name]
            if weights:
                trained[name] = weights
        return trained, fitted
