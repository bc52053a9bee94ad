import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set in the folder that HAKG_DATA names, or skips."""

    def find(name):
        folder = Path(os.environ.get("HAKG_DATA", "")) / name
        if "HAKG_DATA" not in os.environ or not folder.is_dir():
            pytest.skip(f"{name} is not in HAKG_DATA")
        return folder

    return find


@pytest.fixture
def assert_same():
    """Compares two outputs, and their gradients with respect to the inputs."""

    def check(ours, theirs, inputs, tolerance=1e-9):
        direction = torch.randn_like(ours)
        found, expected = (
            [out, *torch.autograd.grad(out, inputs, direction.to(out), retain_graph=True, materialize_grads=True)]
            for out in (ours, theirs)
        )
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)

    return check
