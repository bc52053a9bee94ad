"""How well new users and new items are served, with a tenth of each kept out of training."""

import argparse
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset, load
from hakg_pyg.data.split import TEST
from hakg_pyg.evaluation import ScoreFunction, evaluate
from hakg_pyg.scorers import NEW_USER, ItemFacts, Judge, Mixture, NewItems
from hakg_pyg.train import TrainedModel, train


class NewItemRecalls(NamedTuple):
    among_new: float
    tfidf_among_new: float
    tfidf_with_ties_by_number: float
    among_all: float
    trained_among_all: float
    all_pairs: float
    borrowing_among_all: float
    borrowing_all_pairs: float


def fit(data: Dataset, recipe: str, seed: int) -> TrainedModel:
    return train(data, None, recipe, seed=seed, progress=False, test=False)


def without(data: Dataset, side: int, numbers: Tensor) -> Dataset:
    """The data without the training and validation pairs of some users (0) or items (1)."""
    events = data.events
    is_theirs = np.isin([events.users, events.items][side], numbers)
    return replace(data, events=events.select(~is_theirs | (events.splits == TEST)))


def new_users(whole: TrainedModel, recipe: str, seed: int) -> tuple[float, float]:
    """The recall of a tenth of the users when they were trained on, and when they were not."""
    users = torch.randperm(whole.data.num_users)[::10]
    others = fit(without(whole.data, 0, users), recipe, seed)

    judge = Judge.of(whole.data, "test")
    strangers = replace(judge.histories, users=torch.full_like(judge.histories.users, NEW_USER))
    new = replace(judge, histories=strangers).evaluate(others.mixture, users)
    return float(whole.evaluate(users=users).recall.mean()), float(new.recall.mean())


def with_new_items(data: Dataset, items: Tensor, recipe: str, seed: int) -> TrainedModel:
    """A model that never saw the pairs or triples of ``items``, which it then gets as additions."""
    is_about_them = torch.isin(data.triples[::2], items).any(0)
    known = replace(without(data, 1, items), triples=data.triples[:, ~is_about_them])
    familiar = set(known.triples[::2].flatten().tolist())  # a fact is of use only about these
    facts = ItemFacts.from_dataset(data)
    by_item = []
    for own in map(facts.of, items.tolist()):
        pairs = zip(own.relations.tolist(), own.entities.tolist(), strict=True)
        by_item.append([(relation, entity) for relation, entity in pairs if entity in familiar])
    model = fit(known, recipe, seed)
    new = NewItems.among(model.facts, ItemFacts.from_lists(by_item))
    return replace(model, mixture=model.mixture.with_items(new))


def new_items(whole: TrainedModel, recipe: str, seed: int) -> NewItemRecalls:
    """The recall of the test pairs of a tenth of the items."""
    data = whole.data
    items = torch.randperm(data.num_items)[::10].sort().values
    model = with_new_items(data, items, recipe, seed)
    judge = Judge.of(model.data, "test")
    wanted = data.test[:, torch.isin(data.test[1], items)]

    def in_their_places(mixture: Mixture, users: Tensor) -> Tensor:
        scores = mixture.total(judge.histories.select(users))
        scores[:, items] = scores[:, data.num_items :]
        return scores[:, : data.num_items].contiguous()

    ours = partial(in_their_places, model.mixture)
    borrowing = partial(in_their_places, Mixture(model.mixture.terms))

    whole_histories = Judge.of(data, "test").histories

    def trained(users: Tensor) -> Tensor:
        return whole.mixture.total(whole_histories.select(users))

    vectors = ItemFacts.from_dataset(data).index.by_item.to_scipy()
    matrices = [ops.SparseRows.from_scipy(matrix) for matrix in (vectors, vectors.T)]

    def tfidf(users: Tensor) -> Tensor:
        return ops.dense_product(judge.histories.select(users).matrix(data.num_items), *matrices)

    seen = ops.History(data.seen("train", "valid"), data.num_users, data.num_items)
    held_out = ops.History(wanted, data.num_users, data.num_items)
    is_old = ~torch.isin(torch.arange(data.num_items), items)

    # Ties go to the lower number, and some data sets number their items by popularity. That would
    # tell a scorer with many ties what no real new item tells it.
    jitter = 1e-9 * torch.rand(data.num_items, dtype=torch.float64)

    def recall(score: ScoreFunction, only_new: bool, tie_break: Tensor | float = jitter) -> float:
        def among(users: Tensor) -> Tensor:
            return (score(users).double() + tie_break).masked_fill_(is_old & only_new, -torch.inf)

        return float(evaluate(among, seen, held_out).recall.mean())

    return NewItemRecalls(
        among_new=recall(ours, True),
        tfidf_among_new=recall(tfidf, True),
        tfidf_with_ties_by_number=recall(tfidf, True, 0.0),
        among_all=recall(ours, False),
        trained_among_all=recall(trained, False),
        all_pairs=float(evaluate(ours, seen, judge.held_out).recall.mean()),
        borrowing_among_all=recall(borrowing, False),
        borrowing_all_pairs=float(evaluate(borrowing, seen, judge.held_out).recall.mean()),
    )


def given_new_items(model: TrainedModel) -> dict[str, float]:
    """The test's metrics, if only the items that have no other pairs are ranked."""
    is_old = model.data.popularity("train", "valid") > 0
    judge = Judge.of(model.data, "test")

    def score(users: Tensor) -> Tensor:
        return model.mixture.total(judge.histories.select(users)).masked_fill_(is_old, -torch.inf)

    return evaluate(score, judge.seen, judge.held_out).means()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seeds", type=int, default=3)
    text = "the test file is of new items already: rank those among each other"
    parser.add_argument("--given", action="store_true", help=text)
    args = parser.parse_args()
    data = load(args.folder)
    if args.given:
        print(given_new_items(fit(data, args.recipe, seed=0)))
        return

    of_users = []
    of_items = []
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        whole = fit(data, args.recipe, seed)
        of_users.append(new_users(whole, args.recipe, seed))
        of_items.append(new_items(whole, args.recipe, seed))
    trained, new = np.mean(of_users, 0)
    items = NewItemRecalls(*np.mean(of_items, 0))
    print(f"new users: recall@20 {new:.4f}, {new / trained:.1%} of {trained:.4f} when trained on")
    print(f"new items among new ones: {items.among_new:.4f}; TF-IDF {items.tfidf_among_new:.4f}")
    print(f"TF-IDF with its ties going to the lower item: {items.tfidf_with_ties_by_number:.4f}")
    print(f"among all items: {items.among_all:.4f}; when trained on {items.trained_among_all:.4f}")
    print(f"all test pairs, with those items added: {items.all_pairs:.4f}")
    both = f"{items.borrowing_among_all:.4f} and {items.borrowing_all_pairs:.4f}"
    print(f"among all items and all test pairs, if new items only borrow their scores: {both}")


if __name__ == "__main__":
    main()
