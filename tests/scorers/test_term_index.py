"""The index of a mixture's inner products follows the mixture's changes."""

import pytest
import torch

from hakg_pyg import ops
from hakg_pyg.scorers import Factors, Histories, ItemFacts, Mixture, NewItems

pytest.importorskip("faiss")


def test_an_added_item_is_found_without_building_again():
    vectors = ops.normalize(torch.randn(3000, 8))
    mixture = Mixture.of_one(Factors(vectors, vectors))
    history = Histories.of_new_user(torch.tensor([5]))
    assert 3000 not in mixture.candidates(history, 16)

    like_5 = ops.SparseRows.from_padded(torch.tensor([[5]]), torch.ones(1, 1), 3000)
    grown = mixture.with_items(NewItems(ItemFacts.from_lists([[]]), like_5))
    assert 3000 in grown.candidates(history, 16)
    assert grown.index.built.cells is mixture.index.built.cells
    assert 3000 not in mixture.candidates(history, 16)


def test_other_scorers_get_an_index_of_their_own():
    vectors = ops.normalize(torch.randn(3000, 8))
    mixture = Mixture.of_one(Factors(vectors, vectors))
    history = Histories.of_new_user(torch.tensor([5]))
    farthest = int((vectors @ vectors[5]).argmin())
    assert farthest not in mixture.candidates(history, 16)
    assert farthest in mixture.map(lambda _: Factors(vectors, -vectors)).candidates(history, 16)
