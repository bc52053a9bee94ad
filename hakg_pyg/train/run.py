"""Training as users call it: checks, the run folder, and the one reading of the test split."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hakg_pyg.data import Dataset, Events
from hakg_pyg.data.shares import Share
from hakg_pyg.errors import HAKGError
from hakg_pyg.memory import release_freed_memory
from hakg_pyg.ops import share_cores
from hakg_pyg.progress import showing
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.scorers import Judge, ListKind
from hakg_pyg.train.fitting import VALIDATION_USERS, choose, fit
from hakg_pyg.train.folder import Found, RunFolder
from hakg_pyg.train.group import Group, choose_device, join_group
from hakg_pyg.train.hooks import Callback, Hooks, LossFunction
from hakg_pyg.train.memory import check_fits
from hakg_pyg.train.recipe import Recipe, Source, load_recipe
from hakg_pyg.train.trainer import Checkpoint, Trainer


def train(
    data: Dataset | Callable[[], Dataset],
    out: str | Path | None = None,
    recipe: Source = "default",
    *,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    device: str | torch.device | None = None,
    progress: bool = True,
    test: bool = True,
    loss_fn: LossFunction | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> TrainedModel:
    """Train a model. Its ``metrics`` are what ``metrics.json`` holds.

    Args:
        data: The interactions and the facts, or a function that reads them. Under ``torchrun`` only
            the first process calls it, and if the data is large, each then holds only its share.
            The first one's model has all the events again.
        out: A folder to save the run in. (default: save nothing)
        recipe: A recipe's name or file, a baseline's name, or a subclass of :class:`Model`.
        seed: Decides all that is random.
        resume: Continue the run in ``out``, if there is one.
        overwrite: Replace the run in ``out``, if there is one.
        device: Where the network is trained. (default: CUDA if there is one, and else the CPU)
        progress: Draw progress bars on standard error.
        test: Read the test pairs, at the end. Without it they are neither measured nor learned.
        loss_fn: ``loss_fn(model, batch)`` is minimised in place of ``model.loss(batch)``. It is not
            saved, so give it again to resume.
        callback: Is given an :class:`Epoch` after each one, in the first process only. If it
            returns ``True`` in the first stage, that stage ends with its best epoch so far.
        **settings: Changes to the recipe.
    """
    chosen = load_recipe(recipe, **settings)
    device = choose_device(device, chosen.has_network)
    if seed < 0:
        raise HAKGError(f"The seed must not be negative, and is {seed}.")
    if not chosen.has_network and (loss_fn or callback):
        raise HAKGError("This recipe trains nothing by gradient, so it has no loss and no epochs.")

    with ExitStack() as stack:
        stack.enter_context(share_cores())
        is_mixture = chosen.has_network and len(chosen.mixing.scorers) > 1
        group = stack.enter_context(join_group(device, is_mixture))
        stack.enter_context(showing(progress and group.rank == 0))
        folder = None if out is None else RunFolder(Path(out), chosen, seed)
        opening = (
            partial(folder.open, stack, resume=resume, overwrite=overwrite) if folder else None
        )
        chosen, found, held = _begin(data, chosen, group, opening)
        if isinstance(found, TrainedModel):
            return found
        if group.size > 1:  # the others may be on other machines
            check_fits(held, chosen, device)
        if held.is_share:
            group = replace(group, first_trains_alone=False)  # every scorer needs every process

        def checkpoint(state: Checkpoint) -> None:
            if folder:
                group.trainers.by_first(lambda: folder.checkpoint(state))

        hooks = Hooks(loss_fn, callback)
        trainer = Trainer(chosen, seed, group, found, checkpoint, hooks)
        learn_test = test and not held.test_given and held.sample.test.size(1) > 0
        model = fit(held, trainer, learn_test)
        if model is None:
            raise HAKGError(f"{trainer.failure} Try a lower lr.")
        if test:
            with group.dividing():
                model.metrics.update(model.report(model.evaluate()))
        if held.is_share:
            model = replace(model, data=_reunited(held, group) if callable(data) else data)
        if folder:
            model = folder.with_removals(model)
            group.by_first(lambda: folder.finish(model))
        if trainer.failure:
            kept = f" The best model, of epoch {trainer.progress.best_epoch}, is in {out}."
            raise HAKGError(f"{trainer.failure} Try a lower lr.{kept if folder else ''}")
        return model


def validate(
    data: Dataset,
    recipe: Recipe,
    seed: int = 0,
    device: str | torch.device | None = None,
    callback: Callback | None = None,
    kind: ListKind = "new",
) -> dict[str, float]:
    """A recipe's validation metrics, without the refit. They are empty if it diverges at once.

    Args:
        data: Its test pairs are not read.
        recipe: What to train.
        seed: As for :func:`train`.
        device: As for :func:`train`.
        callback: As for :func:`train`.
        kind: The kind of list that is measured.
    """
    recipe = recipe.settled(data)
    device = choose_device(device, recipe.has_network)
    check_fits(data, recipe, device)
    trainer = Trainer(recipe, seed, Group(device), hooks=Hooks(callback=callback))
    with share_cores():
        fitted = choose(data, trainer)
        if fitted is None or kind == "new":
            return trainer.choices.get("validation", {})
        judge = Judge.of(data.sample, "valid", kind)
        mixture = fitted.mixture.for_list(kind)
        return judge.evaluate(mixture, judge.users(VALIDATION_USERS)).means()


def _begin(
    data: Dataset | Callable[[], Dataset],
    recipe: Recipe,
    group: Group,
    open_folder: Callable[[Dataset], tuple[Recipe, Found]] | None,
) -> tuple[Recipe, Found, Dataset]:
    """The settled recipe, what there is to resume, and this process's part of the data."""
    whole = group.in_first(data) if callable(data) else data

    def check() -> tuple[Recipe, Found, bool]:
        assert whole is not None
        if whole.count_pairs("train") == 0:
            raise HAKGError("There are no training pairs.")
        in_shares = group.size > 1 and recipe.samples and whole.is_large
        check_fits(whole, recipe, group.device, group.size if in_shares else 1)
        settled, found = open_folder(whole) if open_folder else (recipe.settled(whole), None)
        return settled, found, in_shares

    settled, found, in_shares = group.by_first(check)
    if in_shares:
        share = group.dealt(Share.of(whole, group.size) if whole else [])
        return settled, found, replace(share, events=deepcopy(share.events))  # not the whole's
    if callable(data):
        data = group.dealt([whole] * group.size if whole else [])
    return settled, found, data


def _reunited(share: Dataset, group: Group) -> Dataset:
    """In the first process, the whole data set. In another, a plain one of its own users."""
    release_freed_memory()
    return share.copy_as(Dataset, Events.chain(group.collected(share.events)))
