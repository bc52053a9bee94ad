import pytest
import torch
from torch_geometric import metrics as pyg

from hakg_pyg.evaluation import evaluate
from hakg_pyg.evaluation.ranking import by_blocks
from hakg_pyg.ops import History


def test_by_hand():
    scores = torch.arange(30.0, 0, -1).repeat(3, 1)
    seen = History(torch.tensor([[0], [0]]), 3, 30)
    held_out = History(torch.tensor([[0, 0, 0, 0, 1], [1, 28, 29, 29, 2]]), 3, 30)
    result = evaluate(scores.__getitem__, seen, held_out)
    assert result.users.tolist() == [0, 1]
    assert result.recall.tolist() == pytest.approx([1 / 3, 1])
    assert result.ndcg.tolist() == pytest.approx([0.469, 0.5], abs=5e-4)


def test_a_short_list_has_no_false_hits():
    seen, held_out = (
        History(torch.tensor([[1, 1], [0, 1]]), 2, 3),
        History(torch.tensor([[0, 1], [2, 2]]), 2, 3),
    )
    assert evaluate(torch.zeros(2, 3).__getitem__, seen, held_out).hits.tolist() == [
        [0, 0, 1],
        [1, 0, 0],
    ]


def test_every_metric_by_hand():
    """The list is 0, 1, 2, 3, and items 1, 3 and 4 are held out."""
    nothing = History(torch.zeros(2, 0).long(), 1, 5)
    held_out = History(torch.tensor([[0, 0, 0], [1, 3, 4]]), 1, 5)
    result = evaluate(torch.tensor([[5.0, 4, 3, 2, 1]]).__getitem__, nothing, held_out, k=4)
    figures = result.summary([1, 4], popularity=torch.tensor([7, 3, 1, 0, 0]))
    expected = {"precision": 0.5, "hit_rate": 1, "mrr": 0.5, "map": 1 / 3, "coverage": 0.8}
    for name, value in (expected | {"novelty": (1 + 2 + 3 + 4) / 4}).items():
        assert figures[f"{name}@4"] == pytest.approx(value)
    assert figures["hit_rate@1"] == figures["mrr@1"] == 0
    with pytest.raises(ValueError, match="from 1 to"):
        result.at(5)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("recall", "Recall"),
        ("ndcg", "NDCG"),
        ("precision", "Precision"),
        ("hit_rate", "HitRatio"),
        ("mrr", "MRR"),
        ("map", "MAP"),
        ("coverage", "Coverage"),
        ("novelty", "AveragePopularity"),
    ],
)
def test_agrees_with_pyg(name, metric):
    scores = torch.randn(40, 300)
    draw = torch.rand(40, 300) * (0.5 + 10 * torch.rand(40, 1))
    draw[:, 0] = 0.3  # everyone has a held-out item
    seen = (draw < 0.2).nonzero().t()
    held_out = ((draw >= 0.2) & (draw < 0.4)).nonzero().t()
    popularity = seen[1].bincount(minlength=300)
    result = evaluate(scores.__getitem__, History(seen, 40, 300), History(held_out, 40, 300), 20)
    ours = result.summary([5, 20], popularity)

    surprise = -((popularity + 1) / (popularity + 1).sum()).log2()
    arguments = {"coverage": [300], "novelty": [surprise]}.get(name, [])
    for k in (5, 20):
        theirs = getattr(pyg, f"LinkPred{metric}")(k, *arguments)
        theirs.update(scores.masked_fill(draw < 0.2, -torch.inf).topk(k).indices, held_out)
        assert ours[f"{name}@{k}"] == pytest.approx(float(theirs.compute()), rel=1e-5)


@pytest.mark.parametrize("count", [0, 1, 16, 50])
def test_blocks_are_joined_in_order(count):
    users = torch.arange(count) * 3
    doubled, rows = by_blocks(lambda block: [2 * block, block[:, None].expand(-1, 4)], users, 10**7)
    assert torch.equal(doubled, 2 * users) and torch.equal(rows, users[:, None].expand(-1, 4))
