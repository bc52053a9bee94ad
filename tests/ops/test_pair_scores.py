"""The scores of all pairs, against a loop over the items."""

import pytest
import torch

from hakg_pyg import ops

pytestmark = pytest.mark.usefixtures("path", "two_threads")
SHAPES = [(1, 3, 5), (0, 3, 5), (7, 40, 70), (150, 130, 64)]  # users, items, channels


@pytest.mark.parametrize(("num_users", "num_items", "channels"), SHAPES)
@pytest.mark.parametrize("spread", [1, 60])  # exp(60) squared is beyond float32
def test_translation_distances(num_users, num_items, channels, spread):
    users, user_logits = torch.randn(2, num_users, channels)
    items, item_logits = torch.randn(2, num_items, channels)
    relation = torch.randn(channels)
    expected = torch.empty(num_users, num_items)
    for item in range(num_items):
        attention = (spread * (user_logits + item_logits[item])).relu().softmax(1)
        expected[:, item] = (users + relation * attention - items[item]).square().sum(1)

    logits = (spread * user_logits, spread * item_logits)
    found = ops.all_translation_distances(users, items, relation, *logits)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("num_users", "num_items", "channels"), SHAPES)
@pytest.mark.parametrize("spread", [1, 60])
def test_attended_products(num_users, num_items, channels, spread):
    users = torch.randn(num_users, channels)
    own = spread * torch.randn(num_items, channels)
    messages = torch.randn(9, channels)
    liking = spread * torch.randn(num_users, 3)
    tails = torch.full((num_items, 4), -1)
    types = tails.clone()
    expected = torch.empty(num_users, num_items)
    for item in range(num_items):
        degree = item % 5
        tails[item, :degree] = torch.randint(9, (degree,))
        types[item, :degree] = torch.randint(3, (degree,))
        gathered = liking[:, types[item, :degree]].softmax(1) @ messages[tails[item, :degree]]
        expected[:, item] = (users * (own[item] + gathered).tanh()).sum(1)

    found = ops.all_attended_products(users, own, messages, liking, tails, types)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_neighbour_outside_the_table_is_refused():
    rows = torch.ones(1, 2)
    with pytest.raises(IndexError, match="tails"):
        ops.all_attended_products(rows, rows, rows, rows, torch.tensor([[1]]), torch.tensor([[0]]))
