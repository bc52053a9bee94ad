"""Refusing a job that cannot fit, before it starts."""

import ctypes
import platform
from pathlib import Path

import psutil

from hakg_pyg.errors import HAKGError

_CGROUP = Path("/sys/fs/cgroup")
# A container's limit, its use, its statistics, and the entry for file pages that can be dropped.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


class TooLargeError(HAKGError):
    """The job needs more memory than there is."""


def available_memory() -> int:
    """The bytes that this process can still take: the host's, or its container's if fewer."""
    available = psutil.virtual_memory().available
    for limit_file, usage_file, statistics_file, droppable in _CGROUP_FILES:
        try:
            limit = int((_CGROUP / limit_file).read_text())
            usage = int((_CGROUP / usage_file).read_text())
            lines = (_CGROUP / statistics_file).read_text().splitlines()
        except (OSError, ValueError):  # no such kind of container, or the limit is "max"
            continue
        statistics = dict(line.split() for line in lines)
        available = min(available, limit - usage + int(statistics.get(droppable, 0)))
    return available


def release_freed_memory() -> None:
    """Have glibc give back the pages of freed blocks, which the next stage may not fit into."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def require_memory(needed: int, what: str, available: int | None = None) -> None:
    """Raise :class:`TooLargeError` unless ``needed`` bytes are free.

    Args:
        needed: The job's estimate.
        what: The job, as the subject of a sentence.
        available: The free bytes of another device. (default: :func:`available_memory`)
    """
    available = available_memory() if available is None else available
    if needed > available:
        raise TooLargeError(
            f"{what} needs about {needed / 2**30:,.1f} GiB, "
            f"and {available / 2**30:,.1f} GiB are free."
        )
