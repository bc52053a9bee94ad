"""Regressing some items again gives them what a whole fit would, and leaves the others."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hakg_pyg.data import Events
from hakg_pyg.datasets import generate
from hakg_pyg.scorers.neighbours import base_of_niche_items, fit_neighbours, of_niche_items
from hakg_pyg.scorers.renewal import Renewal

SETTINGS = {"count": 20, "penalty": 10, "fact_weight": 1}


@pytest.fixture(scope="module")
def data():
    sizes = {"users": 900, "items": 60, "pairs": 9000, "entities": 90, "triples": 200}
    return generate(**sizes, relations=2).as_training("train")


def dense(scorer):
    return scorer.matrix.to_scipy().toarray()


def test_only_the_named_items_change(data):
    before = replace(data, events=data.events.select(data.events.users % 3 > 0))
    earlier = fit_neighbours(before, **SETTINGS)
    whole = dense(fit_neighbours(data, **SETTINGS))
    for items in (np.array([3, 17, 59]), np.arange(0)):
        expected = dense(earlier)
        expected[:, items] = whole[:, items]
        renewed = fit_neighbours(data, **SETTINGS, renewal=Renewal(earlier.matrix, items))
        np.testing.assert_allclose(dense(renewed), expected)


def test_single_likes_add_up_until_an_item_is_due(data):
    earlier = fit_neighbours(data, **SETTINGS)
    item = int(data.popularity("train").argmax())
    others = np.setdiff1d(range(data.num_users), data.events.users[data.events.items == item])
    likes = int(data.popularity("train")[item])
    due = []
    for user in others[: likes // 16]:
        grown = data.with_events(Events(np.int32([user]), np.int32([item])))
        due += Renewal.of(earlier, data, grown).items.tolist()
        data = grown
    assert due in ([item], [item, item]) and likes // 16 > 10


def test_an_items_first_users_renew_all_that_they_have(data):
    events = data.events
    item = int(data.popularity("train").argmin())
    before = replace(data, events=events.select(events.items != item))
    theirs = events.items[np.isin(events.users, events.users[events.items == item])]
    renewal = Renewal.of(fit_neighbours(before, **SETTINGS), before, data)
    assert renewal.items.tolist() == np.unique(theirs).tolist()


def test_the_blend_comes_back_from_its_niche_form(data):
    blend = fit_neighbours(data, **SETTINGS)
    again = base_of_niche_items(data, of_niche_items(data, blend))
    torch.testing.assert_close(again.matrix.values, blend.matrix.values)
