"""What `discovery` trades for what, and how near the exported vectors come to the whole score."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from hakg_pyg.recommender import Recommender, TrainedModel

HITS = 100
LENGTH = 20
RETRIEVED = 200
USERS = 2000


def before_the_test(model: TrainedModel) -> Recommender:
    """A recommender that has neither learned nor hides the test pairs."""
    data = replace(model.data, test_given=True)
    return Recommender(replace(model, data=data, mixture=model.tested_mixture()))


def discovery(recommender: Recommender) -> None:
    data = recommender.model.data
    user_ids = np.array(data.user_ids)
    item_ids = np.array(data.item_ids)
    hits = item_ids[data.train[1].bincount().topk(HITS).indices]
    held_out = pd.DataFrame({"user": user_ids[data.test[0]], "item": item_ids[data.test[1]]})
    for amount in (0, 0.25, 0.5, 1):
        listed = recommender.recommend(held_out.user.unique(), LENGTH, discovery=amount)
        is_found = held_out.merge(listed, "left")["rank"].notna()
        print(
            f"discovery {amount}: {listed['item'].isin(hits).mean():.0%} of the slots go to the "
            f"top {HITS}, {listed['item'].nunique():,} items are listed, "
            f"recall@{LENGTH} {is_found.groupby(held_out.user).mean().mean():.3f}"
        )


def export(recommender: Recommender) -> None:
    vectors = recommender.embeddings()
    shares: dict[int, list[float]] = {LENGTH: [], RETRIEVED: []}
    for row in torch.randperm(len(vectors["users"]))[:USERS].tolist():
        user = vectors["user_ids"][row]
        scores = pd.Series(vectors["items"] @ vectors["users"][row], vectors["item_ids"])
        retrieved = scores.drop(recommender.history(user)).nlargest(RETRIEVED).index
        listed = recommender.recommend(user, LENGTH)
        for count, own in shares.items():
            own.append(listed["item"].isin(retrieved[:count]).mean())
    for count, own in shares.items():
        print(f"{np.mean(own):.1%} of a list of {LENGTH} is in the exported top {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    model = TrainedModel.load(parser.parse_args().run)
    torch.manual_seed(0)
    discovery(before_the_test(model))
    export(Recommender(model))
