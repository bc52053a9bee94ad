"""What training will need, so that a job that cannot fit is refused before it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hakg_pyg.data import Dataset
from hakg_pyg.memory import TooLargeError, require_memory
from hakg_pyg.ops.graph import MAX_SIZE
from hakg_pyg.scorers.methods import METHODS
from hakg_pyg.train.recipe import Recipe

_HEADROOM = 1.6  # for what the allocator holds beside the tensors
_COPIES_OF_THE_LOG = 3
_BYTES_FOR_A_NEIGHBOUR = 40
_OTHER_DEVICE = "Free the GPU's memory, lower channels or batch_size, or train with --device cpu."


def estimate(data: Dataset, recipe: Recipe, shares: int = 1) -> int:
    """The bytes that a process must have free, beside the data set. See ``docs/speed.md``.

    Args:
        data: All the splits.
        recipe: What to train.
        shares: The number of processes that the users are divided among.
    """
    log = sum(column.nbytes for column in data.events.columns.values())
    total = network_estimate(data, recipe) + _COPIES_OF_THE_LOG * log // shares
    for name in recipe.mixing.methods:
        neighbours = recipe.mixing.neighbours(data.num_items, METHODS[name].neighbours)
        total += _BYTES_FOR_A_NEIGHBOUR * neighbours * data.num_items
    return total


def network_estimate(data: Dataset, recipe: Recipe) -> int:
    """The part of :func:`estimate` that a GPU must have too: the edges, and the networks."""
    data = recipe.for_networks(data)
    pairs = data.count_pairs("train") + data.count_pairs("valid")
    total = 150 * pairs + 300 * data.triples.size(1)
    for network in recipe.settled(data).networks.values():
        total += network.model_class.memory(data, network.settings, network.schedule)
    return round(_HEADROOM * total)


def check_fits(data: Dataset, recipe: Recipe, device: torch.device, shares: int = 1) -> None:
    """Raise :class:`~hakg_pyg.memory.TooLargeError` if the job is past a limit or the memory.

    The arguments are those of :func:`estimate`, and the device that trains the networks.
    """
    pairs = data.count_pairs("train") + data.count_pairs("valid")
    triples = data.triples.size(1)
    if max(pairs, 2 * triples) > MAX_SIZE:
        raise TooLargeError(f"The limits are {MAX_SIZE:,} pairs and {MAX_SIZE // 2:,} triples.")
    job = f"Training on {pairs:,} pairs and {triples:,} triples"
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    require_memory(processes * estimate(data, recipe, shares), job)
    if device.type == "cuda" and recipe.has_network:
        with explaining_full_gpu():
            free, _ = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        try:
            require_memory(network_estimate(data, recipe), f"{job} on {device}", free + cached)
        except TooLargeError as error:
            raise TooLargeError(f"{error} {_OTHER_DEVICE}") from None


@contextmanager
def explaining_full_gpu() -> Iterator[None]:
    """Turn a GPU's running out of memory into a :class:`~hakg_pyg.memory.TooLargeError`."""
    try:
        yield
    except RuntimeError as error:
        # Only torch's own allocator has a class for this. The driver and cuBLAS have texts.
        if not any(text in str(error) for text in ("out of memory", "ALLOC_FAILED")):
            raise
        raise TooLargeError(f"The GPU ran out of memory. {_OTHER_DEVICE}") from None
