"""Whole runs of `default` on ever longer logs: their time, and their memory beside the estimate.

The first is set beside the yardstick of `accuracy.py`, and the others beside the first.
"""

import argparse
import tempfile
import time
from typing import NamedTuple

import psutil
from accuracy import als_seconds
from measure import isolated, peak_gib

from hakg_pyg.cli import keep_freed_memory
from hakg_pyg.data import load
from hakg_pyg.train import load_recipe, train
from hakg_pyg.train.memory import estimate


class Run(NamedTuple):
    rows: int
    recall: float
    peak: float  # GiB
    expected: float  # GiB: what the process held after reading, and the estimate


def run(folder: str) -> Run:
    data = load(folder)
    keep_freed_memory()
    expected = psutil.Process().memory_info().rss + estimate(data, load_recipe())
    with tempfile.TemporaryDirectory() as out:
        metrics = train(data, out).metrics
    return Run(len(data.events), metrics["test"]["recall@20"], peak_gib(), expected / 2**30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    folders = parser.parse_args().folders
    peer, peer_seconds = "an ALS fit", isolated(als_seconds, folders[0], {})
    for number, folder in enumerate(folders):
        started_at = time.perf_counter()
        result = isolated(run, folder)
        seconds = time.perf_counter() - started_at
        print(
            f"{result.rows:,} rows: recall@20 {result.recall:.4f}, {seconds:.0f} s "
            f"({seconds / peer_seconds:.2f} times {peer}, of {peer_seconds:.0f} s), "
            f"peak {result.peak:.2f} GiB (expected {result.expected:.2f})",
            flush=True,
        )
        if number == 0:
            peer, peer_seconds = "the first run", seconds


if __name__ == "__main__":
    main()
