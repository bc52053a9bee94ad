"""The operations on dense rows, against the obvious computation."""

import pytest
import torch
import torch.nn.functional as F

from hakg_pyg import ops

pytestmark = pytest.mark.usefixtures("path")


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.9])
def test_masks_have_their_rate_in_every_channel(keep, device):
    mask = ops.unpack(ops.random_mask(20_000, 70, keep, device), 70).double()
    assert (mask.mean(0) - keep).abs().max() < 0.015
    assert (mask.t().corrcoef() - torch.eye(70)).abs().max() < 0.04
    assert abs(ops.random_keep(50_001, keep, device).double().mean() - keep) < 0.01
    assert ops.random_keep(0, keep, device).shape == (0,)


def test_a_seed_gives_the_same_mask_on_every_path(device):
    torch.manual_seed(1)
    mask = ops.random_keep(1000, 0.3, device)
    torch.manual_seed(1)
    with ops.portable():
        assert torch.equal(ops.random_keep(1000, 0.3, device), mask)


@pytest.mark.parametrize("channels", [5, 24, 64, 100])
def test_normalize(channels, device, table, assert_same):
    x = table(30, channels)
    words = ops.random_mask(30, channels, 0.9, device)
    assert_same(ops.normalize(x, words), F.normalize(x * ops.unpack(words, channels)), [x])
    assert not torch.autograd.grad(ops.normalize(0 * x).sum(), x)[0].any()


@pytest.mark.parametrize(
    ("rows", "channels"), [(0, 3), (1, 3), (70, 24), (131, 64), (70, 100), (5000, 64), (5000, 70)]
)
def test_gate(rows, channels, table, assert_same, two_threads):
    knowledge, collab = table(2, rows, channels)
    w1, w2 = table(2, channels, channels)
    share = torch.sigmoid(knowledge @ w1.t() + collab @ w2.t())
    inputs = (knowledge, collab, w1, w2)
    assert_same(ops.gate(*inputs), share * knowledge + (1 - share) * collab, inputs)


def test_large_products(assert_same):
    """They call a private operator of torch's, so this fails if that changes."""
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((300, 64), (400, 64), (400,))]
    assert_same(ops.product(*inputs), F.linear(*inputs), inputs, 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("width", [50, 700, 5003])
@pytest.mark.parametrize("k", [1, 20, 64, 300, 600, 10**9])
def test_top_k_breaks_ties_by_column(k, width, dtype):
    scores = torch.randint(-30, 0, (9, width)).to(dtype)
    scores[0, 5:] = -torch.inf
    scores[1] = 0
    scores[2] = torch.randn(width)
    scores[3] = torch.arange(width)
    scores[4, ::3] = torch.inf
    scores[5, ::64] = 1
    values, columns = (part[:, :k] for part in scores.sort(descending=True, stable=True))
    expected = (values, columns.masked_fill(values.isneginf(), -1))
    scores[0, 9] = torch.nan
    torch.testing.assert_close(ops.top_k(scores, k), expected)


@pytest.mark.parametrize("rows", [3, torch.tensor([4, 1, 4], dtype=torch.int32)])
def test_tap(rows, table, assert_same):
    x = table(6, 2)
    whole, part = ops.tap(x, rows)
    chosen = x[:rows] if isinstance(rows, int) else x[rows]
    assert_same(part * whole.sin().sum(), chosen * x.sin().sum(), [x])
