"""Teaching a trained model new rows, items and facts, from where it is."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hakg_pyg.data import Dataset, extend
from hakg_pyg.errors import HAKGError
from hakg_pyg.files import exclusive
from hakg_pyg.ops import share_cores
from hakg_pyg.progress import showing
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.recommender.folding import after_learning, folded
from hakg_pyg.recommender.trained import read_model
from hakg_pyg.scorers import ItemFacts
from hakg_pyg.store.run import WAIT, find_model
from hakg_pyg.train.fitting import fit
from hakg_pyg.train.folder import learned_fingerprint, save_run
from hakg_pyg.train.group import Group, choose_device
from hakg_pyg.train.growth import refitted
from hakg_pyg.train.loop import Progress
from hakg_pyg.train.memory import check_fits
from hakg_pyg.train.models import MODELS
from hakg_pyg.train.recipe import load_recipe
from hakg_pyg.train.trainer import Checkpoint, Trainer


class Update(NamedTuple):
    """The model after an update, and how many users, items, pairs and triples it gained.

    ``news`` is ``None`` if nothing was new. ``model.metrics["updates"]`` keeps that of each update.
    """

    model: TrainedModel
    news: dict[str, float] | None


def update(
    run: str | Path,
    source: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = True,
    on_read: Callable[[Dataset], None] = lambda data: None,
    **options: Any,
) -> Update:
    """Update the model in a folder. It is replaced at one stroke, or not at all.

    It learns ``source``, and the items and interactions that were added to it and saved. If none
    of that is new, nothing is trained or written.

    Args:
        run: The run's folder.
        source: A table or a folder of tables, as for :func:`~hakg_pyg.data.extend`.
        device: Where the network is trained. (default: CUDA if there is one, and else the CPU)
        progress: Draw a progress bar on standard error.
        on_read: Is shown the grown data set, before any training.
        **options: How to read ``source``, where that differs from the first training.
    """
    find_model(Path(run))
    with exclusive(Path(run), WAIT):  # others may go on writing to the journal
        model, bookmark = read_model(Path(run))
        data = folded(model.data, model.changes)
        if source is not None:
            data = extend(data, source, **options)
        on_read(data)
        has_new_events = len(data.events) > len(model.data.events)
        if not has_new_events and learned_fingerprint(data) == learned_fingerprint(model.data):
            return Update(model, None)
        newer = _learn(model, data, device, progress)
        save_run(bookmark, newer)
        return Update(newer, newer.metrics["updates"][-1])


def _learn(
    model: TrainedModel, data: Dataset, device: str | torch.device | None, progress: bool
) -> TrainedModel:
    """The model after it has learned an extension of its data set."""
    if model.recipe["model"] not in MODELS:
        raise HAKGError(
            f"An update cannot rebuild the model {model.recipe['model']!r}, which is not built in. "
            "Train it again with the new rows."
        )
    recipe = load_recipe(model.recipe)
    group = Group(choose_device(device, recipe.has_network))
    check_fits(data, recipe, group.device)
    if data.train.size(1) == 0:
        raise HAKGError("No training pairs would be left.")

    changes = after_learning(model.changes, model.data, data)
    new_pairs = changes.learned_pairs.size(1) - model.changes.learned_pairs.size(1)
    seed = model.choices.seed
    with share_cores(), showing(progress):
        if model.choices.scorers is None:
            trainer = Trainer(recipe, seed, group)
            newer = fit(data, trainer, learn_test=not data.test_given and data.test.size(1) > 0)
        else:
            epochs = {name: Progress(best_epoch=own.epochs) for name, own in model.networks.items()}
            seed += changes.updates
            start = Checkpoint(epochs)
            trainer = Trainer(recipe, seed, group, start, always_refits=True)
            newer = refitted(model, data, trainer, new_pairs)
    if newer is None or trainer.failure:
        raise HAKGError(f"{trainer.failure} The model is as it was.")

    record = {
        "users": data.num_users - model.data.num_users,
        "items": data.num_items - model.data.num_items,
        "pairs": new_pairs,
        "triples": data.triples.size(1) - model.data.triples.size(1),
        "seconds": trainer.seconds,
    }
    updates = [*model.metrics.get("updates", []), record]
    return replace(
        newer,
        data=data,
        tested=None,
        facts=ItemFacts.from_dataset(data),
        metrics=model.metrics | newer.metrics | {"updates": updates},
        added=(),
        changes=changes,
    )
