"""A run's folder while it is trained: its lock, its checkpoint, and resuming."""

import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from hakg_pyg.data import Dataset
from hakg_pyg.errors import HAKGError
from hakg_pyg.files import exclusive, write_json
from hakg_pyg.fingerprint import fingerprint
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.recommender.changes import Changes
from hakg_pyg.recommender.overwriting import with_removals
from hakg_pyg.recommender.trained import take_over
from hakg_pyg.store import archive, format1, format2
from hakg_pyg.store.run import CHECKPOINT, METRICS, MODEL, Bookmark
from hakg_pyg.train.recipe import Recipe
from hakg_pyg.train.trainer import Checkpoint

_QUICK_CHECKPOINT = 0.1  # seconds: one that is written this quickly is written after every epoch
_CHECKPOINT_SHARE = 0.05  # of the time, that slower ones may take
_UNLEARNED_FIELDS = ("notes", "remarks", "reading", "events")
_LEARNED_VIEWS = ("train", "valid", "test", "times", "strengths", "disliked")

Found = Checkpoint | TrainedModel | None


class RunFolder:
    """While there is a checkpoint the run is unfinished, and a model beside it is being replaced.

    Args:
        path: The folder.
        recipe: What a run must have been trained with to be resumed.
        seed: Its seed.
    """

    def __init__(self, path: Path, recipe: Recipe, seed: int) -> None:
        self.path = path
        self.recipe = recipe
        self.seed = seed
        self._is_order_open = recipe.schedule.order is None
        self.next_checkpoint_at = 0.0
        self._replaced = Changes()
        self._bookmark = Bookmark(path, None, "", "")

    def open(
        self, stack: ExitStack, data: Dataset, resume: bool, overwrite: bool
    ) -> tuple[Recipe, Found]:
        """Lock the folder until ``stack`` ends.

        Returns:
            The settled recipe, and what there is to resume of ``data``, if anything. Where the
            recipe left ``order`` open, a resumed run keeps its own.
        """
        self.recipe = self.recipe.settled(data)
        self.identity = _identity(data, self.recipe.flat(), self.seed)
        stack.enter_context(exclusive(self.path))
        found = self._find(data, resume, overwrite)
        return self.recipe, found

    def checkpoint(self, progress: Checkpoint) -> None:
        """Save the progress, unless saving is slow and was done of late."""
        started_at = time.perf_counter()
        if started_at < self.next_checkpoint_at:
            return
        content = {"identity": self.identity, "progress": progress.state()}
        archive.save(self.path / CHECKPOINT, content)
        took = time.perf_counter() - started_at
        if took > _QUICK_CHECKPOINT and progress.networks:
            self.next_checkpoint_at = started_at + took / _CHECKPOINT_SHARE

    def with_removals(self, model: TrainedModel) -> TrainedModel:
        """A model in which what was removed from the one that it replaces stays removed."""
        return replace(model, changes=with_removals(model.changes, self._replaced))

    def finish(self, model: TrainedModel) -> None:
        """Put the model in place of the checkpoint."""
        save_run(self._bookmark, model)
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def _find(self, data: Dataset, resume: bool, overwrite: bool) -> Found:
        found = [name for name in (CHECKPOINT, MODEL, METRICS) if (self.path / name).exists()]
        if not found:
            self._take_over(data)
            return None
        if overwrite and not resume:
            self._take_over(data)
            self.checkpoint(Checkpoint())  # from now on, it is the new run that would be resumed
            return None
        if not resume or found == [METRICS]:
            raise HAKGError(
                f"{self.path} already holds a run. "
                "Choose another folder, or --resume or --overwrite it."
            )
        if CHECKPOINT not in found:
            model = TrainedModel.load(self.path)
            self._require_same(_identity(model.data, model.recipe, model.choices.seed))
            return model
        self._take_over(data)
        stored = archive.load(self.path / CHECKPOINT)
        if stored.format == 1:
            return self._finish_format_1(stored.content, data)
        content = stored.content
        if stored.format == 2:
            format2.require_same_data(content, data, self.path)
            content = format2.migrate_checkpoint(content, self.identity["data"])
        self._require_same(content["identity"])
        return Checkpoint.from_state(content["progress"])

    def _take_over(self, data: Dataset) -> None:
        self._replaced, self._bookmark = take_over(self.path, data)

    def _require_same(self, then: dict[str, Any]) -> None:
        if then["data"] != self.identity["data"]:
            raise self._changed_data()
        if self._is_order_open:
            self.recipe = self.recipe.but(order=then["order"])
            self.identity["order"] = then["order"]
        changed = [
            f"{name} was {then[name]}"
            for name, value in self.identity.items()
            if then.get(name, value) != value
        ]
        if changed:
            raise HAKGError(f"Cannot resume {self.path} with other settings: {', '.join(changed)}.")

    def _finish_format_1(self, checkpoint: dict[str, Any], data: Dataset) -> TrainedModel:
        if not format1.was_trained_on(checkpoint, data):
            raise self._changed_data()
        model = TrainedModel.from_state(format1.best_model(checkpoint, data))
        model.metrics.update(model.report(model.evaluate()))
        model = self.with_removals(model)
        self.finish(model)
        warnings.warn(
            f"{self.path} was begun by an earlier release, so it ends with its best epoch so far, "
            f"epoch {model.metrics['best_epoch']}, under the settings that it had then.",
            stacklevel=2,
        )
        return model

    def _changed_data(self) -> HAKGError:
        return HAKGError(f"Cannot resume {self.path}: the data or its split has changed.")


def save_run(bookmark: Bookmark, model: TrainedModel) -> None:
    """Write a model and its metrics into a folder whose lock the caller holds."""
    bookmark.replace_model(model.state())
    write_json(bookmark.folder / METRICS, model.metrics | {"recipe": model.recipe})


def learned_fingerprint(data: Dataset) -> str:
    """A digest of all that a model learns from a data set."""
    state = {name: own for name, own in data.state().items() if name not in _UNLEARNED_FIELDS}
    return fingerprint(state | {"events": list(map(_fingerprint_of_views, data.in_parts()))})


def _fingerprint_of_views(data: Dataset) -> str:
    views = {name: getattr(data, name) for name in _LEARNED_VIEWS}
    views["repeats"] = data.liked(*data.served_splits).repeats
    if data.events.baskets is not None:
        views["baskets"] = torch.from_numpy(data.events.baskets)
    return fingerprint(views)


def _identity(data: Dataset, recipe: dict[str, Any], seed: int) -> dict[str, Any]:
    return recipe | {"seed": seed, "data": learned_fingerprint(data)}
