"""What the trainer needs of a model."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pydantic
import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.evaluation import ScoreFunction, inner_product
from hakg_pyg.scorers import Factors, Judge, Scorer

# The widths that a model may be tuned to, which are those of matrix factorisation.
CHANNELS = (16, 32, 64, 128, 256, 512)
# The values that `weight_decay` may be tuned to.
DECAYS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# Of a trained row: the weight, its gradient, two moments, the average, the best, and a refit's.
COPIES = 9
# The batch grows with the data, so that one learning rate can serve large and small sets.
RIVAL_SCHEDULE = {
    "lr": 2e-2,
    "weight_decay": 1.0,
    "batch_size": None,
    "steps_per_epoch": 40,
    "smallest_batch": 256,
    "average": 0.98,
    "patience": 12,
    "long_run": 12_000_000,
}


class Shard(NamedTuple):
    """One process's share of each batch. All processes draw the same random numbers."""

    rank: int = 0
    size: int = 1

    def of(self, count: int) -> slice:
        """This process's part of ``count`` examples. It is never empty, unless they are."""
        first = count * self.rank // self.size
        return slice(first, max(count * (self.rank + 1) // self.size, first + 1))


class Batch(NamedTuple):
    """Training pairs, with items that their users lack.

    Args:
        users: Each pair's user.
        items: Each pair's item.
        negatives: ``[pairs, Model.negatives]`` items, drawn uniformly.
        positions: Each pair's position in ``data.train``.
    """

    users: Tensor
    items: Tensor
    negatives: Tensor
    positions: Tensor


class Model(torch.nn.Module, ABC):
    """A recommender that learns by gradient.

    A subclass defines :meth:`loss` and :meth:`get_embedding`. The arguments of its constructor,
    after ``data``, are its settings, and need defaults. ``train`` and ``compare`` take the class.

    Args:
        data: Its ``train`` holds the pairs to learn from. Its other splits are empty.

    Attributes:
        grid: The values that ``compare`` tries for some settings, those of the schedule included.
            If the defaults are among them it climbs from there, and otherwise it tries them all.
        schedule: Settings of the :class:`~hakg_pyg.train.recipe.Schedule` that suit the model.
        user_tables: The weights that have a row for each user, which is erased with that user. If
            it is ``None``, erasing a user erases all the weights, and an update starts afresh.
        reads_order: Whether it learns from the order of a history.
        is_inductive: Whether it serves a user whom it has not learned as well as any other.
        negatives: How many negatives a :class:`Batch` has for each pair.
        largest_batch: If it is given, an epoch has more steps where batches would be larger.
    """

    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    schedule: ClassVar[Mapping[str, Any]] = {}
    user_tables: ClassVar[tuple[str, ...] | None] = None
    reads_order: ClassVar[bool] = False
    is_inductive: ClassVar[bool] = False
    negatives: int = 1
    largest_batch: int | None = None

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        self.data = data
        self.history = ops.History(data.train, data.num_users, data.num_items)

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """The mean loss of one of :meth:`batches`, which is on the model's device."""

    @abstractmethod
    def get_embedding(self) -> tuple[Tensor, Tensor]:
        """User and item vectors whose inner product is the score."""

    def forward(self, batch: Any, loss_fn: Callable[..., Tensor] | None = None) -> Tensor:
        """The :meth:`loss` or a user's own, by the name that ``DistributedDataParallel`` calls."""
        return self.loss(batch) if loss_fn is None else loss_fn(self, batch)

    @classmethod
    def class_for(cls, settings: Any) -> type["Model"]:
        """The class that is built for some settings."""
        return cls

    @classmethod
    def in_order(cls) -> type["Model"]:
        """The kind of this model that reads a history in order, or else the model itself."""
        return next((own for own in (cls, *cls.__subclasses__()) if own.reads_order), cls)

    @classmethod
    def grid_for(cls, settings: Any) -> Mapping[str, Sequence[Any]]:
        """The :attr:`grid`, unless what is worth tuning depends on the other settings."""
        return cls.grid

    @classmethod
    def settings_class(cls) -> type[pydantic.BaseModel]:
        """What checks the model's settings. By default it follows the constructor."""
        _, *parameters = inspect.signature(cls, eval_str=True).parameters.values()
        fields: dict[str, Any] = {}
        for parameter in parameters:
            is_annotated = parameter.annotation is not parameter.empty
            kind = parameter.annotation if is_annotated else Any
            fields[parameter.name] = (kind, parameter.default)
        return pydantic.create_model(f"{cls.__name__}Settings", **fields)

    @classmethod
    def memory(cls, data: Dataset, settings: Any, schedule: Any) -> int:
        """The bytes of its large tensors in training, by which a job that cannot fit is refused.

        Args:
            data: The data set, with all its splits.
            settings: The model's own.
            schedule: The :class:`~hakg_pyg.train.recipe.Schedule`.
        """
        return 0

    @property
    def num_examples(self) -> int:
        """What ``batch_size`` counts."""
        return self.data.train.size(1)

    def batches(self, steps: int, shard: Shard) -> Iterator[Any]:
        """One pass over the data in ``steps`` batches, each a named tuple of tensors on the CPU."""
        pairs = self.data.train
        for positions in torch.randperm(pairs.size(1)).tensor_split(steps):
            positions = positions.sort().values  # which keeps each user's pairs together
            users, items = pairs[:, positions]
            negatives = self.history.sample_missing(users, self.negatives)
            own = shard.of(len(positions))
            yield Batch(users[own], items[own], negatives[own], positions[own])

    def vary(self, draw_sample: Callable[[], Dataset]) -> None:
        """If ``data`` is a sample, take the next epoch's batches from another, if the model can."""

    def start(self) -> None:
        """Set the first weights from the data. It is skipped when training goes on from others."""

    @classmethod
    def can_go_on(cls, before: Dataset, after: Dataset) -> bool:
        """Whether :meth:`go_on` can take weights from one data set to an extension of it."""
        sizes = ("num_users", "num_items", "num_entities", "num_relations")
        return all(getattr(before, size) == getattr(after, size) for size in sizes)

    def go_on(self, weights: Mapping[str, Tensor], before: Dataset) -> None:
        """Set the first weights from those of a model that learned the ``train`` of ``before``."""
        self.load_state_dict(weights)

    def adapt(self, judge: Judge, users: Tensor, items: Tensor) -> None:
        """After an epoch, adjust to the validation pairs a setting that is kept in a buffer.

        Args:
            judge: The validation pairs.
            users: The user vectors that were just validated.
            items: The item vectors.
        """

    def score_function(self, users: Tensor, items: Tensor) -> ScoreFunction:
        """What validation ranks by, given :meth:`get_embedding`. It must keep no live parameter.

        A model whose score is no inner product overrides this and :meth:`scorer`.
        """
        return inner_product(users, items)

    def adopt(self, weights: Mapping[str, Tensor]) -> None:
        """Take from an earlier model's ``state_dict`` the settings that :meth:`adapt` found."""

    def scorer(self) -> Scorer:
        """What is saved and served. It holds tensors only, so opening it needs no such class."""
        return Factors.from_embeddings(self.data, *self.get_embedding())
