"""The rivals of ``hakg_pyg.nn.models`` under the trainer, with their schedules and grids."""

import inspect
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import pydantic
import torch
from torch import Tensor

from hakg_pyg.data import TARGET, Dataset
from hakg_pyg.evaluation import ScoreFunction
from hakg_pyg.nn import models
from hakg_pyg.scorers import Pairwise, Scorer
from hakg_pyg.scorers.classic import fit_als
from hakg_pyg.train.models.base import CHANNELS, COPIES, DECAYS, RIVAL_SCHEDULE, Batch, Model, Shard
from hakg_pyg.train.models.hakg_settings import Count, Section, Share, Weight

_RATES = (2e-4, 1e-3, 3e-3, 1e-2, 2e-2, 5e-2, 1e-1)
_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_GRID = {"weight_decay": DECAYS, "lr": _RATES, "penalty": _PENALTIES}
_MATRIX_GRID = _GRID | {"matrix_rate": (0.0, 0.003, 0.03, 0.3, 1.0)}
# Where the score is a distance, decay would draw rare items to the origin, which is near everyone.
_METRIC_SCHEDULE = RIVAL_SCHEDULE | {"weight_decay": 0.0}
_GRAPH_WEIGHTS = (0.001, 0.01, 0.1, 1.0, 10.0)
# Any other setting is a `Count` if it is an integer, and else a `Weight`.
_KINDS = {"dropout": Share, "first_pull": Share, "hidden": pydantic.NonNegativeInt}
_USUAL_NEIGHBOURS = 16  # the footprints allow for this many


class Footprint(NamedTuple):
    """How many rows of ``channels`` numbers a rival holds in training.

    They are set by the peaks of whole processes, and so include the gaps that tensors of changing
    sizes leave in the allocator.

    Args:
        per_pair: For each pair of a batch.
        per_negative: For each of its negatives.
        per_node: For each user and entity, in each layer.
        tables: Trained rows for each user and entity.
        reads_facts: Whether the entities that are no items have rows.
        hops: How many times over a batch grows with ``neighbours``.
    """

    per_pair: int
    per_negative: int
    per_node: int = 0
    tables: int = 1
    reads_facts: bool = True
    hops: int = 1


class RivalModel(Model):
    """Trains a :class:`~hakg_pyg.nn.models.Rival`. Its settings are that module's arguments.

    Args:
        data: See :class:`Model`.
        negatives: How many each pair gets.
        **settings: The module's arguments after the graph and the target.
    """

    module: ClassVar[type[models.Rival]]
    footprint: ClassVar[Footprint]
    grid = _GRID
    schedule = RIVAL_SCHEDULE

    def __init__(self, data: Dataset, negatives: int = 1, **settings: Any) -> None:
        super().__init__(data)
        self.negatives = negatives
        self.net = self.module(data.to_hetero_data(), TARGET, **settings)

    @classmethod
    def settings_class(cls) -> type[pydantic.BaseModel]:
        _, _, *parameters = inspect.signature(cls.module).parameters.values()
        fields: dict[str, Any] = {"negatives": (Count, cls.negatives)} if cls.negatives else {}
        for parameter in parameters:
            usual = Count if parameter.annotation is int else Weight
            fields[parameter.name] = (_KINDS.get(parameter.name, usual), parameter.default)
        return pydantic.create_model(f"{cls.__name__}Settings", __base__=Section, **fields)

    @classmethod
    def memory(cls, data: Dataset, settings: Any, schedule: Any) -> int:
        rows = cls.footprint
        nodes = data.num_users + (data.num_entities if rows.reads_facts else data.num_items)
        of_node = COPIES * rows.tables + rows.per_node * getattr(settings, "layers", 1)
        widening = max(getattr(settings, "neighbours", 0) / _USUAL_NEIGHBOURS, 1) ** rows.hops
        of_pair = (rows.per_pair + rows.per_negative * settings.negatives) * widening
        batch = _batch_size(data.train.size(1) + data.valid.size(1), schedule)
        return round(4 * settings.channels * (nodes * of_node + batch * of_pair))

    def loss(self, batch: Batch) -> Tensor:
        return self.net.loss(batch.users, batch.items, batch.negatives)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        return self.net.get_embedding()

    def score_function(self, users: Tensor, items: Tensor) -> ScoreFunction:
        return self.net.score_function(users, items)

    def scorer(self) -> Scorer:
        if self.net.pair_score is None:
            return super().scorer()
        users, items = self.get_embedding()
        tables = self.net.pair_tables()
        return Pairwise.from_embeddings(self.data, users, items, self.net.pair_score, tables)


class BPRMF(RivalModel):
    """The paper's MF."""

    module = models.BPRMF
    footprint = Footprint(per_pair=30, per_negative=15, reads_facts=False)
    grid = _GRID | {"channels": CHANNELS}


class CKE(RivalModel):
    """Matrix factorisation whose items are also TransR's entities."""

    module = models.CKE
    footprint = Footprint(per_pair=160, per_negative=15)
    grid = _GRID | {"graph_weight": _GRAPH_WEIGHTS}


class UGRec(RivalModel):
    """Metric learning on directed and undirected relations."""

    module = models.UGRec
    footprint = Footprint(per_pair=70, per_negative=2, tables=2)
    negatives = 5
    schedule = _METRIC_SCHEDULE | {"lr": 5e-2}
    grid = {
        "margin": (0.25, 0.5, 0.75, 1.0, 1.5, 2.0),
        "graph_weight": _GRAPH_WEIGHTS,
        "negatives": (1, 5, 20, 50),
        "lr": _RATES,
    }


class KGNNLS(RivalModel):
    """A graph network whose edges each user weighs, with label smoothness."""

    module = models.KGNNLS
    grid = _MATRIX_GRID
    footprint = Footprint(per_pair=110, per_negative=110, hops=2)


class KGAT(RivalModel):
    """Attention over interactions and facts together, from a factorised start."""

    module = models.KGAT
    footprint = Footprint(per_pair=260, per_negative=40, per_node=10)
    schedule = RIVAL_SCHEDULE | {"lr": 1e-3}  # a higher rate loses more of its start
    net: models.KGAT

    @torch.no_grad()
    def start(self) -> None:
        """Users and items start from matrix factorisation, as in the paper."""
        data = self.data
        factors = fit_als(data, self.net.node.size(1), confidence=30, penalty_ratio=4)
        users, items = factors.user_vectors(data.liked("train")), factors.outputs
        self.net.node[: data.num_items] = items
        self.net.node[data.num_entities :] = users


class CKAN(RivalModel):
    """Attention over sets of triples that spread out from a user's or an item's fellows."""

    module = models.CKAN
    footprint = Footprint(per_pair=40, per_negative=20, per_node=40)
    grid = _GRID | {"layers": (1, 2, 3)}


class HyperKnow(RivalModel):
    """Distances in the Poincaré ball, with items pulled towards their facts."""

    module = models.HyperKnow
    footprint = Footprint(per_pair=40, per_negative=20)
    schedule = _METRIC_SCHEDULE | {"lr": 1e-2}
    grid = {
        "sharpness": (1.0, 4.0, 8.0, 16.0, 32.0),
        "radius": (0.075, 0.15, 0.3, 0.6, 3.0),
        "lr": _RATES,
        "penalty": _PENALTIES,
        "first_pull": (0.0001, 0.001, 0.01, 0.1, 0.5),
    }


class LKGR(RivalModel):
    """Attention over interactions and facts on the hyperboloid."""

    module = models.LKGR
    schedule = RIVAL_SCHEDULE | {"weight_decay": 3.0}
    grid = _MATRIX_GRID
    footprint = Footprint(per_pair=150, per_negative=30, per_node=30)


class KGIN(RivalModel):
    """Relational paths over the knowledge graph, and users as mixtures of intents."""

    module = models.KGIN
    footprint = Footprint(per_pair=10, per_negative=10, per_node=4)
    schedule = RIVAL_SCHEDULE | {"lr": 5e-3, "weight_decay": 0.3}
    grid = {
        "weight_decay": DECAYS,
        "lr": (2e-4, 1e-3, 5e-3, 2e-2),
        "layers": (1, 2, 3, 4),
        "channels": CHANNELS,
    }


class LightGCN(RivalModel):
    """Linear propagation over the interactions."""

    module = models.LightGCN
    footprint = Footprint(per_pair=10, per_negative=10, per_node=2, reads_facts=False)
    schedule = {"lr": 1e-2, "batch_size": 8192, "steps_per_epoch": 20, "patience": 3}
    grid = {
        "penalty": (1e-5, 1e-4, 1e-3, 5e-3, 2e-2),
        "layers": (1, 2, 3, 4, 6),
        "channels": CHANNELS,
    }


class UserBatch(NamedTuple):
    """Some users, whose whole histories are learned."""

    users: Tensor


class MultVAE(RivalModel):
    """A variational autoencoder of a user's items. Its ``batch_size`` counts users."""

    module = models.MultVAE
    net: models.MultVAE
    negatives = 0
    schedule = {
        "lr": 2e-3,
        "weight_decay": 3.0,
        "batch_size": 512,
        "steps_per_epoch": 40,
        "average": 0.995,
        "patience": 3,
    }
    grid = {
        "beta": (0.0, 0.1, 0.3, 0.6, 1.0, 2.0),
        "weight_decay": DECAYS,
        "dropout": (0.0, 0.3, 0.5, 0.7, 0.85),
        "hidden": (0, 200, 600, 1200),
        "latent": (50, 100, 200, 400, 800),
    }

    @classmethod
    def memory(cls, data: Dataset, settings: Any, schedule: Any) -> int:
        read = settings.hidden or 2 * settings.latent
        written = settings.hidden or settings.latent
        weights = data.num_items * (read + written) + 3 * settings.hidden * settings.latent
        logits = _batch_size(data.num_users, schedule) * data.num_items
        # A step keeps four arrays like its logits, and serving is fitted to users in float64.
        return 4 * (COPIES * weights + 4 * logits + 6 * data.num_users * written)

    @property
    def num_examples(self) -> int:
        return self.data.num_users

    def batches(self, steps: int, shard: Shard) -> Iterator[UserBatch]:
        for users in torch.randperm(self.data.num_users).tensor_split(steps):
            yield UserBatch(users[shard.of(len(users))])

    def loss(self, batch: Batch | UserBatch) -> Tensor:
        return self.net.loss(batch.users)


def _batch_size(examples: int, schedule: Any) -> int:
    growing = max(examples // schedule.steps_per_epoch, schedule.smallest_batch)
    return min(schedule.batch_size or growing, examples)


RIVALS: dict[str, type[Model]] = {
    "lightgcn": LightGCN,
    "multvae": MultVAE,
    "kgin": KGIN,
    "bpr-mf": BPRMF,
    "cke": CKE,
    "ugrec": UGRec,
    "kgnn-ls": KGNNLS,
    "kgat": KGAT,
    "ckan": CKAN,
    "hyper-know": HyperKnow,
    "lkgr": LKGR,
}
