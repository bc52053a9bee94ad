"""Run under torchrun: a data set in shares against the same in one process."""

import os
import sys

import torch
from large_shop import large_shop, shrink_limits

from hakg_pyg.data.shares import Share
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.scorers.methods import MIXED
from hakg_pyg.train import load_recipe, train
from hakg_pyg.train.group import join_group
from hakg_pyg.train.mixing import Mixer

shrink_limits(setattr)
data = large_shop()
assert data.is_large

with join_group(torch.device("cpu")) as group:
    share = group.dealt(Share.of(data, group.size))
    assert abs(len(share.events) - len(data.events) / 2) < 100
    assert torch.equal(share.sample.train, data.sample.train)

    settings = {"blend": {"penalty": 30, "fact_weight": 3}, "baskets": {"penalty": 100}}
    report = {name: {"curves": [1], "settings": settings.get(name, {})} for name in MIXED}
    mixing = load_recipe().mixing
    alone = Mixer(data.as_training("train"), mixing, 0).refit(report)
    with group.dividing():
        together = Mixer(share.as_training("train"), mixing, 0).refit(report)
    assert together.keys() == alone.keys() == MIXED.keys()
    for name in MIXED:
        scores = [own[name].score(data.liked("train")) for own in (together, alone)]
        assert (scores[0] - scores[1]).norm() <= 2e-3 * scores[1].norm(), name

    latest = share.recut("train", "valid", "test")
    starts = latest.from_shares(int(latest.events_of("valid").times.min()))
    assert min(starts) > max(latest.from_shares(int(latest.events_of("train").times.max())))

    def read():
        assert os.environ["RANK"] == "0"
        return data

    model = train(read, sys.argv[1], epochs=3, channels=16, progress=False)
    assert len(model.data.events) == len((share if group.rank else data).events)
    saved = TrainedModel.load(sys.argv[1])
    assert len(saved.data.events) == len(data.events)
    figures = saved.report(saved.evaluate())
    assert figures == {name: model.metrics[name] for name in figures}
    print(f"equal in {group.size} shares")
