"""The time and memory that reading a large table takes, each in a fresh process.

python benchmarks/read.py [--rows 5000000] [--repeats 3]
python benchmarks/read.py --table FILE
python benchmarks/read.py --titles 1000000

The rows are generated, and saved in each format, unless ``--table`` names a file. The peer is
pandas, which only parses the table and numbers its users and items.
``--titles`` reads a catalogue instead, at a quarter, a half and all of that many items.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hakg_pyg.text import table

UNUSED_COLUMNS = 16
# Processor time and memory, beyond those of the imports. The peak needs Linux.
MEASURING = """
import json, sys, time
import pandas as pd
from hakg_pyg.data import load
from hakg_pyg.data.read import room

def memory(kind):
    return 1024 * int(open("/proc/self/status").read().split(kind + ":")[1].split()[0])

def ours(path):
    return len(load(path).events)

def peer(path):
    if path.endswith(".jsonl"):
        frame = pd.read_json(path, lines=True)
    else:
        frame = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
    return [len(frame[name].factorize()[0]) for name in frame.columns[:2]][0]

before = memory("VmRSS")
estimates = [0]
room.require_memory = lambda size, _: estimates.append(memory("VmRSS") - before + size)
start = time.process_time()
rows = globals()[sys.argv[1]](sys.argv[2])
seconds = time.process_time() - start
peak = memory("VmHWM")
figures = {"seconds": seconds, "peak": peak / 2**30, "row": (peak - before) / rows}
print(json.dumps(figures | {"estimate": max(estimates) / rows}))
"""


def write_files(folder: Path, rows: int) -> dict[str, Path]:
    """The same ratings in each format, and once with columns that are not needed."""
    rng = np.random.default_rng(0)
    columns = {
        "user": rng.integers(1 + rows // 50, size=rows),
        "item": (rng.random(rows) ** 2 * rows / 200).astype(int),
        "rating": rng.integers(1, 6, size=rows),
        "timestamp": rng.integers(1_500_000_000, 1_700_000_000, size=rows),
    }
    fillers = {
        f"extra_{n}": rng.integers(1000, size=rows, dtype=np.int16) for n in range(UNUSED_COLUMNS)
    }
    paths = {
        "CSV": folder / "rows.csv",
        f"CSV with {UNUSED_COLUMNS} more columns": folder / "wide.csv",
        "CSV in gzip": folder / "rows.csv.gz",
        "Parquet": folder / "rows.parquet",
        "JSON lines": folder / "rows.jsonl",
    }
    narrow, wide, packed, parquet, lines = paths.values()
    pyarrow.csv.write_csv(pa.table(columns), narrow)
    pyarrow.csv.write_csv(pa.table(columns | fillers), wide)
    packed.write_bytes(gzip.compress(narrow.read_bytes(), compresslevel=1))
    pd.DataFrame(columns).to_parquet(parquet)
    pd.DataFrame(columns).to_json(lines, orient="records", lines=True)
    return paths


def write_catalogue(folder: Path, items: int) -> Path:
    """Items with a path and a title of eight words, whose vocabulary grows with their number."""
    rng = np.random.default_rng(0)
    words = (items ** rng.random((items, 8))).astype(int).tolist()
    levels = rng.integers(12, size=(items, 3)).tolist()
    columns = {
        "item": range(items),
        "title": [" ".join(f"w{word}" for word in title) for title in words],
        "category": [" > ".join(f"Level {level}" for level in path) for path in levels],
    }
    pd.DataFrame(columns).to_csv(folder / "items.csv", index=False)
    rows = {"user": rng.integers(items // 100 + 1, size=items // 10), "item": range(items // 10)}
    pd.DataFrame(rows).to_csv(folder / "interactions.csv", index=False)
    return folder


def measure(reader: str, path: Path) -> dict[str, float]:
    command = [sys.executable, "-c", MEASURING, reader, str(path)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def beside_pandas(path: Path, repeats: int) -> dict[str, str]:
    """Medians of runs that take turns, so that a busy spell of the machine slows both."""
    runs = [(measure("ours", path), measure("peer", path)) for _ in range(repeats)]
    ours, peer = (pd.DataFrame(own).median() for own in zip(*runs, strict=True))
    return {
        "seconds": f"{ours['seconds']:.1f}",
        "times pandas'": f"{ours['seconds'] / peer['seconds']:.1f}",
        "peak GiB": f"{ours['peak']:.2f}",
        "bytes a row": f"{ours['row']:.0f}",
        "estimate": f"{ours['estimate']:.0f}",
        "pandas' bytes": f"{peer['row']:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--table", type=Path, metavar="FILE")
    parser.add_argument("--titles", type=int, metavar="ITEMS")
    args = parser.parse_args()
    if args.titles:
        for items in (args.titles // 4, args.titles // 2, args.titles):
            with TemporaryDirectory() as folder:
                result = measure("ours", write_catalogue(Path(folder), items))
            print(f"{items:,} items: {result['seconds']:.1f} s, {result['peak']:.2f} GiB")
        return
    with TemporaryDirectory() as folder:
        paths = (
            {args.table.name: args.table} if args.table else write_files(Path(folder), args.rows)
        )
        rows = [{"": name} | beside_pandas(path, args.repeats) for name, path in paths.items()]
    print(table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    main()
