"""Two processes on gloo, over loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from hakg_pyg.train import TrainedModel


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    command = [sys.executable, "-m", "torch.distributed.run", *options, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(job):
    out, errors = job.communicate(timeout=600)
    assert job.returncode == 0, errors
    return out


def test_gradients_and_scorers_equal_one_process():
    assert (
        finish(torchrun(Path(__file__).with_name("ddp_gradients.py"))).count(
            "equal in a group of 2"
        )
        == 2
    )


@pytest.mark.parametrize("recipe", ["default", "default+net-only"])
def test_a_killed_worker_ends_the_job_and_it_resumes(tmp_path, recipe):
    def start(name):
        return torchrun(
            "-m",
            "hakg_pyg",
            "train",
            "demo",
            "--out",
            tmp_path / name,
            f"--recipe={recipe}",
            "--set=epochs=6",
            "--resume",
            "--json",
        )

    whole, job = json.loads(finish(start("whole"))), start("broken")
    while job.poll() is None and not (tmp_path / "broken" / "checkpoint.pt").exists():
        time.sleep(0.01)
    psutil.Process(job.pid).children()[-1].kill()
    errors = job.communicate(timeout=120)[1]
    assert job.returncode != 0 and ("SIGKILL" in errors or "--resume" in errors)
    assert not (tmp_path / "broken" / "model.pt").exists()

    assert json.loads(finish(start("broken"))) == whole
    models = [TrainedModel.load(tmp_path / name) for name in ("whole", "broken")]
    torch.testing.assert_close(*(model.weights for model in models), rtol=0, atol=0)
    assert (
        len(models[0].evaluate().users) > 1000
        and abs(models[0].evaluate().recall.mean() - whole["test"]["recall@20"]) < 1e-3
    )


def test_processes_that_hold_shares_of_the_users_learn_what_one_does(tmp_path):
    job = torchrun(Path(__file__).with_name("in_shares.py"), tmp_path / "run")
    assert finish(job).count("equal in 2 shares") == 2
