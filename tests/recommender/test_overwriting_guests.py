"""A run is not replaced by one that lacks the guests' baskets that an update brought."""

import pandas as pd
import pytest

from hakg_pyg.data import from_frames
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender, TrainedModel
from hakg_pyg.train import train, update

COLUMNS = ["user", "item", "order_id"]
ORDERS = [(f"u{n}", f"i{(n + step) % 9}", f"o{n}") for n in range(12) for step in range(3)]
FIRST_GUEST = [(None, "i0", "g0"), (None, "i5", "g0")]
LATER_GUEST = [(None, "i1", "g1"), (None, "i7", "g1")]


def train_on(rows, run):
    data = from_frames(pd.DataFrame(rows, columns=COLUMNS))
    return train(data, run, "popularity", overwrite=True, progress=False)


@pytest.fixture
def run(tmp_path):
    train_on(ORDERS + FIRST_GUEST, tmp_path / "run")
    pd.DataFrame(LATER_GUEST, columns=COLUMNS).to_csv(tmp_path / "later.csv", index=False)
    update(tmp_path / "run", tmp_path / "later.csv", progress=False)
    assert len(TrainedModel.load(tmp_path / "run").data.guests) == 4
    return tmp_path / "run"


@pytest.mark.parametrize("given", [[], LATER_GUEST[:1], [LATER_GUEST[0], (None, "i7", "g2")]])
def test_data_that_lacks_them_is_refused(run, given):
    stored = (run / "model.pt").read_bytes()
    with pytest.raises(HAKGError, match="guests' purchases"):
        train_on(ORDERS + FIRST_GUEST + given, run)
    assert (run / "model.pt").read_bytes() == stored


def test_they_are_remembered_through_later_updates(run):
    Recommender.open(run).add_interactions(pd.DataFrame({"user": ["u0"], "item": ["i8"]}))
    update(run, progress=False)
    with pytest.raises(HAKGError, match=r"holds guests' purchases \(2, such as 'i[17]'\) from"):
        train_on([*ORDERS, ("u0", "i8", "o99")], run)


@pytest.mark.parametrize("user", [None, "signed up"])
def test_data_that_has_them_is_taken_in_any_order(run, user):
    later = [(user, item, order) for _, item, order in LATER_GUEST]
    assert train_on(later + ORDERS[::-1], run).changes.updates == 0
