"""The migration of stored format 1.

It held a network's weights, a weight for popularity and a low-rank item-to-item blend, and encoded
the items whenever it was opened. Here they become three scorers that give the same scores.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import TARGET, Dataset
from hakg_pyg.scorers import (
    NETWORK,
    Curve,
    Factors,
    ItemFacts,
    Mixture,
    Network,
    NewItems,
    Popularity,
    Term,
)
from hakg_pyg.scorers.methods import METHODS, VISITORS
from hakg_pyg.store import format2

_DATA_FIELDS = format2.FIELDS[: format2.FIELDS.index("times")]
_ARCHITECTURE = (
    *("channels", "num_layers", "translate", "residual", "curvature", "learn_curvature", "gate"),
    *("dual", "inductive", "normalize", "dropout", "degree_power", "init_norm"),
)
_BLEND = "low-rank-blend"


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The content of a format-2 model, from that of a format-1 model."""
    data = format2.dataset(old["data"])
    known = data.liked("train", "valid").pairs
    served = known if data.test_given else data.liked("train", "valid", "test").pairs
    mixture = _mixture(old, data, served)

    facts = ItemFacts.from_dataset(data)
    if old["added"]:
        by_item = [[(relation, entity) for entity, relation in own] for _, _, own in old["added"]]
        added = ItemFacts.from_lists(by_item)
        mixture = _with_added(mixture, NewItems(added, _stand_ins(facts, added, data.num_entities)))
        facts = facts.joined(added)

    # It gains the term that serves visitors, as plain popularity.
    popularity = Popularity(served[1].bincount(minlength=len(facts)).float().log1p())
    mixture = Mixture(mixture.terms | {VISITORS: Term(popularity, METHODS[VISITORS].curves)})

    weights = {f"net.{name}": tensor for name, tensor in old["weights"].items()}
    if old["recipe"]["loss"] == "softmax":
        temperature = torch.tensor(old["recipe"]["temperature"])
        bias = old["terms"]["prior"] * _log_popularity(served, data) / temperature
        weights |= {"temperature": temperature, "bias": bias}
    return {
        "data": old["data"],
        "recipe": _recipe(old["recipe"]),
        "mixture": mixture.state(),
        "tested": None if data.test_given else _mixture(old, data, known).state(),
        "weights": weights,
        "facts": facts.state(),
        "metrics": old["metrics"],
        "added": {item: name for item, name, _ in old["added"]},
    }


def was_trained_on(checkpoint: dict[str, Any], data: Dataset) -> bool:
    """Whether a format-1 checkpoint belongs to this data set and split."""
    return format2.has_digest(data, checkpoint["identity"]["data"], _DATA_FIELDS)


def best_model(checkpoint: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """The content of a current model, from a format-1 checkpoint's best epoch."""
    recipe = dict(checkpoint["identity"])
    seed = recipe.pop("seed")
    del recipe["data"]
    progress = checkpoint["progress"]
    best_row = progress["history"][progress["best_epoch"] - 1]
    metrics = {name: progress[name] for name in ("history", "best_epoch", "seconds")}
    validation = {name: value for name, value in best_row.items() if "@" in name}
    model = {
        "data": {name: getattr(data, name) for name in _DATA_FIELDS},
        "recipe": recipe,
        "weights": progress["best"],
        "terms": {"prior": recipe["prior"] * recipe["temperature"], "blend": 0.0},
        "refitted": False,
        "metrics": metrics | {"validation": validation, "seed": seed},
        "added": [],
    }
    return format2.migrate(migrate(model)) | {"data": data.state()}


def _recipe(old: dict[str, Any]) -> dict[str, Any]:
    recipe = {name: value for name, value in old.items() if name not in ("prior", "blend_rank")}
    if old["batch_size"] is not None:  # then the number of steps had no meaning
        recipe["steps_per_epoch"] = 1
    scorers = [NETWORK, "blend", "popularity"] if old["blend_rank"] else [NETWORK]
    return recipe | {"model": "hakg", "fact_weight": 0.0, "scorers": scorers}


def _mixture(old: dict[str, Any], data: Dataset, pairs: Tensor) -> Mixture:
    """The score as format 1 gave it with ``pairs`` as the users' histories."""
    from hakg_pyg.nn import HAKGNet  # opening a current model does not need PyG

    architecture = {name: old["recipe"][name] for name in _ARCHITECTURE}
    learned = data.liked("train", "valid").pairs if old["refitted"] else data.train
    with torch.random.fork_rng([]):
        net = HAKGNet(data.to_hetero_data(learned), TARGET, **architecture)
    net.load_state_dict(old["weights"], assign=True)

    extra = old["terms"]
    bias = extra["prior"] * _log_popularity(pairs, data)
    terms = {NETWORK: Term(Network.of(net.eval(), architecture, pairs, bias=bias))}
    if extra["blend"]:
        blend = Factors(extra["read"], extra["write"], unit=True, part="blend")
        terms[_BLEND] = Term(blend, (Curve(extra["blend"]),))
    return Mixture(terms)


def _log_popularity(pairs: Tensor, data: Dataset) -> Tensor:
    return pairs[1].bincount(minlength=data.num_items).float().log1p()


def _stand_ins(known: ItemFacts, added: ItemFacts, num_entities: int) -> ops.SparseRows:
    """An added item was the mean, over its facts' entities, of the mean item of that entity."""
    from scipy.sparse import csr_array

    def row_means(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> csr_array:
        weights = 1 / rows.bincount()[rows]
        return csr_array((weights.numpy(), (rows.numpy(), columns.numpy())), shape)

    # An entity that is an item stood for itself.
    num_items = len(known)
    is_link = known.entities >= num_items
    entities = torch.cat([torch.arange(num_items), known.entities[is_link]])
    items = torch.cat([torch.arange(num_items), known.items[is_link]])
    by_entity = row_means(entities, items, (num_entities, num_items))

    has_items = torch.isin(added.entities, entities)
    shape = (len(added), num_entities)
    by_added = row_means(added.items[has_items], added.entities[has_items], shape)
    return ops.SparseRows.from_scipy(by_added @ by_entity)


def _with_added(mixture: Mixture, new: NewItems) -> Mixture:
    """In a history, an added item gave the blend nothing."""
    grown = mixture.with_items(new)
    blend = grown.terms[_BLEND].scorer if _BLEND in grown.terms else None
    if not isinstance(blend, Factors):
        return grown
    inputs = blend.inputs.clone()
    inputs[-len(new.facts) :] = 0
    return grown.with_scorers({_BLEND: replace(blend, inputs=inputs)})
