"""The processes that train one model together under ``torchrun``. One alone is a group too."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from weakref import WeakSet

import torch
import torch.distributed as dist
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.errors import HAKGError
from hakg_pyg.train.models import Shard

_LONGEST_TRAINING = timedelta(days=30)


@dataclass(frozen=True)
class Group:
    """This process's place among those that train.

    Args:
        device: Where it trains.
        rank: Its number.
        size: The number of processes.
        first_trains_alone: Whether the network is left to the first process, so that the second
            can fit the other scorers meanwhile.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    first_trains_alone: bool = False
    wrappers: WeakSet[torch.nn.Module] = field(default_factory=WeakSet, compare=False, repr=False)

    @property
    def shard(self) -> Shard:
        """Its share of each batch."""
        return Shard(self.rank, self.size)

    @property
    def trainers(self) -> "Group":
        """The processes that train the network together."""
        return Group(self.device) if self.first_trains_alone else self

    def both[T, U](self, training: Callable[[], T], fitting: Callable[[], U]) -> tuple[T, U]:
        """Train the network and fit the other scorers. Every process gets both results."""
        if self.first_trains_alone:
            with self.dividing():
                results: list = ops.map_parts(operator.call, [training, fitting])
            return results[0], results[1]
        trained = training()
        with self.dividing():
            return trained, fitting()

    def by_first[T](self, action: Callable[[], T]) -> T:
        """Only the first process acts, so it is the one writer. All get its result or its error."""
        if self.size == 1:
            return action()
        box: list = [None]
        if self.rank == 0:
            try:
                box[0] = action()
            except (HAKGError, OSError) as error:
                box[0] = error
        dist.broadcast_object_list(box)
        if isinstance(box[0], Exception):
            raise box[0]
        return box[0]

    def in_first[T](self, action: Callable[[], T]) -> T | None:
        """:meth:`by_first`, with a result that stays in the first process."""
        results: list[T] = []
        self.by_first(lambda: results.append(action()))
        return results[0] if results else None

    def dealt[T](self, for_each: Sequence[T]) -> T:
        """This process's one of the values that the first process has."""
        box: list = [None]
        if self.rank > 0:
            dist.recv_object_list(box, 0)
            return box[0]
        for rank in range(1, self.size):
            dist.send_object_list([for_each[rank]], rank)
        return for_each[0]

    def collected[T](self, own: T) -> list[T]:
        """In the first process, each one's value. In another, only its own."""
        if self.rank > 0:
            dist.send_object_list([own], 0)
            return [own]
        values = [own]
        for rank in range(1, self.size):
            box: list = [None]
            dist.recv_object_list(box, rank)
            values += box
        return values

    def wrap(self, module: torch.nn.Module) -> torch.nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        wrapper = torch.nn.parallel.DistributedDataParallel(
            module, broadcast_buffers=False, gradient_as_bucket_view=True
        )
        self.wrappers.add(wrapper)
        return wrapper

    def mean(self, value: Tensor) -> float:
        """The mean of a number over the processes."""
        if self.size > 1:
            dist.all_reduce(value)
        return float(value) / self.size

    def dividing(self) -> AbstractContextManager[None]:
        """Within this block the processes share rankings and regressions, so all must ask alike."""
        return ops.dividing(self.size > 1)


def choose_device(name: str | torch.device | None, has_network: bool = True) -> torch.device:
    """The device that this process trains on. Plain ``cuda`` gives each process its own GPU.

    Only networks leave the CPU, so without one no other device is touched.
    """
    if not has_network:
        name = "cpu"
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if str(name).startswith("cuda") and local_processes > 1:
        gpus = torch.cuda.device_count() if str(name) == "cuda" else 1
        if local_processes > gpus:
            raise HAKGError(
                f"{local_processes} processes need a GPU each, and the device {name} gives {gpus}."
            )
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise HAKGError(f"Cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


@contextmanager
def join_group(device: torch.device, is_mixture: bool = False) -> Iterator[Group]:
    """Meet the other processes, if ``torchrun`` started any.

    Args:
        device: Where this process trains.
        is_mixture: Whether there are other scorers to fit beside a network.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Group(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    is_ours = not dist.is_initialized()
    # On a CPU, exchanging the gradients costs what dividing a batch saves. So one process trains,
    # and the others may wait for it longer than a group of the caller's own would allow.
    first_trains_alone = is_mixture and is_ours and device.type == "cpu"
    if is_ours:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=_LONGEST_TRAINING)
    group = Group(device, dist.get_rank(), dist.get_world_size(), first_trains_alone)
    try:
        yield group
        # Torch may close a group while holding the interpreter's lock, which gloo's threads need
        # to free the last message. Waiting here lets them do that first.
        dist.barrier()
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise HAKGError(
            "Another training process has stopped. Run the same command with --resume."
        ) from error
    finally:
        # A wrapper's reducer must not be the process group's last owner. It would wait for gloo's
        # threads while holding the interpreter's lock, which they may need to finish.
        for wrapper in list(group.wrappers):
            vars(wrapper).clear()
        if is_ours:
            dist.destroy_process_group()
