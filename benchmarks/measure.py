"""Timing and memory, with each contender in a fresh process."""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from hakg_pyg.data import Dataset, load
from hakg_pyg.datasets import SIZES, generate


class Timing(NamedTuple):
    seconds: float  # the median
    system: float  # the operating system's share of the processor time
    peak: float  # GiB, for the whole process
    processor: float  # the mean processor seconds, over all threads


def peak_gib() -> float:
    """The most memory that this process has held."""
    status = Path("/proc/self/status")
    if status.exists():  # unlike ru_maxrss, this does not inherit the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return in_gib(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def in_gib(ru_maxrss: int) -> float:
    """A peak of memory, from the system's own unit."""
    return ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def measure(action: Callable[[], object], repeats: int, warm_up: int = 1) -> Timing:
    """Times ``repeats`` calls of ``action``, after ``warm_up`` calls that do not count."""
    for _ in range(warm_up):
        action()
    seconds = []
    before = resource.getrusage(resource.RUSAGE_SELF)
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    after = resource.getrusage(resource.RUSAGE_SELF)
    system = after.ru_stime - before.ru_stime
    user = after.ru_utime - before.ru_utime
    total = max(system + user, 1e-9)
    return Timing(statistics.median(seconds), system / total, peak_gib(), total / repeats)


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Calls ``function`` in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def python_seconds(*arguments: object) -> float:
    """The time of a Python command, from its start to its exit."""
    started_at = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started_at


def hakg_seconds(*arguments: object) -> float:
    """The same for a ``hakg`` command."""
    return python_seconds("-m", "hakg_pyg", *arguments)


def read(source: str, scale: float = 1) -> Dataset:
    """A folder, or a generated graph with ``scale`` times the sizes of one of the paper's sets."""
    if source not in SIZES or Path(source).is_dir():
        return load(source)
    sizes = {name: int(size * scale) for name, size in SIZES[source].items()}
    sizes["relations"] = SIZES[source]["relations"]
    return generate(**sizes)


def reset_peak() -> None:
    """Starts :func:`peak_gib` afresh, where the system allows it."""
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")
