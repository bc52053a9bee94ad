"""What training will need, so that a job that cannot fit is refused before it starts."""

import torch

from hakg_pyg.data import Dataset
from hakg_pyg.memory import TooLargeError, require_memory
from hakg_pyg.ops.graph import MAX_SIZE
from hakg_pyg.scorers.methods import BLEND
from hakg_pyg.train.models.hakg_settings import HAKGSettings
from hakg_pyg.train.recipe import Recipe

_COPIES = 9  # of a trained row: weight, gradient, two moments, average, best, and those of a refit
_HEADROOM = 1.6  # a large run's process peaked at 1.54 times what is counted here


def estimate(data: Dataset, recipe: Recipe) -> int:
    """The bytes to have free for training. See ``docs/speed.md``."""
    return round(_HEADROOM * _counted(data, recipe))


def _counted(data: Dataset, recipe: Recipe) -> int:
    """The bytes of training's large tensors."""
    pairs = data.train.size(1) + data.valid.size(1)
    total = 150 * pairs + 300 * data.triples.size(1)
    if BLEND in recipe.mixing.scorers:
        total += 40 * recipe.mixing.blend_rank * data.num_items
    settings = recipe.settings
    if not recipe.has_network or not isinstance(settings, HAKGSettings):
        return total

    layers = settings.num_layers
    trained_rows = data.num_entities
    if not settings.inductive:
        trained_rows += data.num_users + data.num_items
    user_rows = (layers + 3) * data.num_users
    activations = user_rows + (6 * layers + 4) * data.num_items + (layers + 4) * data.num_entities
    total += 4 * settings.channels * (_COPIES * trained_rows + activations)
    if settings.loss != "softmax":
        schedule = recipe.schedule
        batch = min(schedule.batch_size or pairs // schedule.steps_per_epoch, pairs)
        total += 100 * batch * settings.negatives
    return total


def check_fits(data: Dataset, recipe: Recipe, device: torch.device) -> None:
    """Raise :class:`~hakg_pyg.memory.TooLargeError` if the job is past a limit or the memory."""
    pairs = data.train.size(1) + data.valid.size(1)
    triples = data.triples.size(1)
    if max(pairs, 2 * triples) > MAX_SIZE:
        raise TooLargeError(f"The limits are {MAX_SIZE:,} pairs and {MAX_SIZE // 2:,} triples.")
    available = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None
    job = f"Training on {pairs:,} pairs and {triples:,} triples"
    require_memory(estimate(data, recipe), job, available)
