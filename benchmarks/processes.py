"""A whole `hakg train` on several nodes, beside one. Each is a process of one thread.

The nodes are all on this machine, and talk over its loopback address.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import in_gib

from hakg_pyg.files import read_json


def train_on(nodes: int, data: str, out: Path) -> list[float]:
    """Each node's peak memory, in GiB."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    train = ["-m", "hakg_pyg", "train", data, "--device=cpu", f"--out={out}"]
    commands = [[*torchrun, f"--node-rank={rank}", *train] for rank in range(nodes)]
    jobs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    ends = [os.wait4(job.pid, 0) for job in jobs]
    if any(status for _, status, _ in ends):
        sys.exit("A node failed.")
    return [in_gib(usage.ru_maxrss) for _, _, usage in ends]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--nodes", type=int, default=2)
    args = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"

    alone = None
    for nodes in (1, args.nodes):
        with tempfile.TemporaryDirectory() as out:
            started_at = time.perf_counter()
            peaks = train_on(nodes, args.data, Path(out))
            seconds = time.perf_counter() - started_at
            recall = read_json(Path(out, "metrics.json"))["test"]["recall@20"]
        alone = alone or peaks[0]
        memory = ", ".join(f"{peak:.2f} GiB ({peak / alone:.0%})" for peak in peaks)
        print(f"{nodes}: recall@20 {recall:.4f}, {seconds:.0f} s, peaks of {memory}", flush=True)


if __name__ == "__main__":
    main()
