"""Divides work among the processes of ``torch.distributed``, where the caller has allowed it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch.distributed as dist

_is_divided = ContextVar("is_divided", default=False)


@contextmanager
def dividing(is_divided: bool = True) -> Iterator[None]:
    """Within this block, :func:`map_parts` divides its work.

    Every process must then make the same calls, with equal arguments.
    """
    token = _is_divided.set(is_divided)
    try:
        yield
    finally:
        _is_divided.reset(token)


def count_processes() -> int:
    """How many processes :func:`map_parts` would divide its work among."""
    return dist.get_world_size() if _is_divided.get() else 1


def map_parts[Part, Result](
    compute: Callable[[Part], Result], parts: Sequence[Part]
) -> list[Result]:
    """``compute`` of each part. The processes take the parts in turn, and each gets all results."""
    count = count_processes()
    if count == 1:
        return list(map(compute, parts))
    turns = own_turns()
    with dividing(False):  # the processes now have different arguments
        own = list(map(compute, parts[turns]))
    results: list = [None] * len(parts)
    for rank, share in enumerate(from_all(own)):
        results[rank::count] = share
    return results


def from_all[Result](own: Result) -> list[Result]:
    """What each process gives, in their order."""
    results: list = [own] * dist.get_world_size()
    # Gathering would pad every share to the largest. The first process, which has the most to do,
    # sends last, so that another can pack its share meanwhile.
    for sender in reversed(range(len(results))):
        box = [own]
        dist.broadcast_object_list(box, sender)
        results[sender] = box[0]
    return results


def exchange[Result](for_each: Sequence[Result]) -> list[Result]:
    """Give each process one value, and return those that this one is given."""
    given: list = [None] * len(for_each)
    for receiver, value in enumerate(for_each):
        dist.gather_object(value, given if receiver == dist.get_rank() else None, receiver)
    return given


def own_turns() -> slice:
    """The parts that :func:`map_parts` leaves to this process."""
    count = count_processes()
    return slice(dist.get_rank() if count > 1 else 0, None, count)
