"""Every setting of a run. The recipes themselves are the TOML files in ``recipes/``."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from hakg_pyg.data import Dataset
from hakg_pyg.errors import HAKGError
from hakg_pyg.scorers import NETWORK
from hakg_pyg.scorers.judge import follows_in_order
from hakg_pyg.scorers.methods import METHODS, MIXED, VISITORS
from hakg_pyg.train.models import MODELS, Model
from hakg_pyg.train.models.settings import Count, Positive, Section, Share, Weight

NAMES = ("default", "paper", "released")
_NUMBERS = TypeAdapter(dict[str, int | float])  # which reads them from text too
_STEP_COST = 15  # in pairs
_FEWEST_TRIAL_EPOCHS = 2
_MOST_WEIGHTS = 2**26
_FEWEST_NEIGHBOURS = 60
_FOLDER = Path(__file__).with_name("recipes")


class Schedule(Section):
    """How any model is trained. ``docs/recipes.md`` explains each setting."""

    lr: Positive = 3e-3
    weight_decay: Weight = 0.0
    batch_size: Count | None = 4096
    steps_per_epoch: Count = 1
    smallest_batch: Count = 1
    average: Share = 0.0
    epochs: Count = 400
    least_epochs: Count = 1
    patience: Count | None = 10
    min_gain: Share = 0.0
    refit: bool = True
    long_run: Count | None = None
    order: bool | None = False

    def is_long(self, epochs: int, pairs: int) -> bool:
        """Whether so many epochs on so many pairs take so long that the run should economise."""
        return self.long_run is not None and epochs * pairs >= self.long_run

    def is_costly(self, epochs: int, data: Dataset) -> bool:
        """:meth:`is_long`, with the cost of predicting each step if histories are in order."""
        pairs = data.count_pairs("train")
        if self.order and not self.is_long(epochs, pairs):
            histories = data.sample.liked("train")
            epochs *= 1 + _STEP_COST * int(histories.timeline.offsets[-1]) // len(histories.items)
        return self.is_long(epochs, pairs)


class Mixing(Section):
    """Which scorers may have a part in the score."""

    scorers: Annotated[list[str], Field(min_length=1)] = [NETWORK]
    blend_rank: Annotated[int, Field(ge=0, le=4096)] = 300
    sample: bool = False  # see `Recipe.samples`
    fixed: dict[str, dict[str, Any]] = {}  # by scorer, settings that are given and not tuned

    @property
    def methods(self) -> list[str]:
        """Those that need no gradient, each before any that derives from it."""
        allowed = [name for name in METHODS if name in (*self.scorers, VISITORS)]
        return [name for name in allowed if self.blend_rank or not METHODS[name].neighbours]

    def neighbours(self, num_items: int, share: float = 1.0) -> int:
        """A share of ``blend_rank``, which on a large catalogue is lowered to bound the matrix."""
        most = max(_MOST_WEIGHTS // num_items, _FEWEST_NEIGHBOURS)
        return math.ceil(share * min(self.blend_rank, most))

    @field_validator("scorers", mode="before")
    @classmethod
    def _split(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("scorers")
    @classmethod
    def _check_names(cls, names: list[str]) -> list[str]:
        known = [NETWORK, *(name for name in METHODS if name != VISITORS), *MODELS]
        if not set(names) <= set(known):
            raise ValueError(f"the scorers are {', '.join(known)}")
        return names

    @field_validator("fixed")
    @classmethod
    def _check_fixed(cls, fixed: dict[str, dict]) -> dict[str, dict]:
        checked = dict(fixed)
        for name in fixed.keys() - MODELS.keys():  # a model's own recipe checks its settings
            if name not in METHODS or not set(fixed[name]) <= set(METHODS[name].grid):
                raise ValueError(f"no scorer {name!r} has the settings {', '.join(fixed[name])}")
            checked[name] = _NUMBERS.validate_python(fixed[name])
        return checked


@dataclass(frozen=True)
class Recipe:
    """A model, its training and the scorers that it is mixed with.

    Settings have one flat set of names, as files and ``--set`` give them.

    Args:
        model: The class of the scorer called ``network``.
        settings: Its own settings.
        schedule: How it is trained.
        mixing: The scorers.
    """

    model: type[Model]
    settings: BaseModel
    schedule: Schedule
    mixing: Mixing

    @staticmethod
    def of(model: type[Model]) -> "Recipe":
        """A model alone, with its own defaults."""
        return Recipe(model, model.settings_class()(), Schedule(**model.schedule), Mixing())

    @property
    def model_name(self) -> str:
        """The name of a built-in model, or else of the class."""
        names = {model: name for name, model in MODELS.items()}
        return names.get(self.model, self.model.__name__)

    @cached_property
    def networks(self) -> dict[str, "Recipe"]:
        """The recipe of each scorer that learns by gradient: ``network``, or a model by name."""
        return {
            name: self
            if name == NETWORK
            else Recipe.of(MODELS[name]).but(**self.mixing.fixed.get(name, {}))
            for name in self.mixing.scorers
            if name == NETWORK or name in MODELS
        }

    @property
    def has_network(self) -> bool:
        """Whether anything is trained by gradient."""
        return bool(self.networks)

    @property
    def model_class(self) -> type[Model]:
        """The kind of :attr:`model` that the settings ask for."""
        kind = self.model.class_for(self.settings)
        return kind.in_order() if self.schedule.order else kind

    @property
    def samples(self) -> bool:
        """Whether nothing needs more of a large data set than its sample, and sums over its users.

        A network makes do with the sample only beside ``blend``, which learns from everyone.
        """
        methods = self.mixing.methods
        return (
            self.mixing.sample
            and MIXED.keys() >= set(methods)
            and "blend" in methods
            and self.networks.keys() <= {NETWORK}
            and (self.model_class.is_inductive or not self.networks)
        )

    def for_networks(self, data: Dataset) -> Dataset:
        """What the networks learn from: the data set, or its sample."""
        return data.sample if self.samples else data

    def trial_epochs(self, pairs: int) -> int | None:
        """After half of a long run, the networks must show that they are worth the rest."""
        if self.schedule.long_run is None or "blend" not in self.mixing.methods:
            return None
        return max(math.ceil(self.schedule.long_run / 2 / pairs), _FEWEST_TRIAL_EPOCHS)

    def settled(self, data: Dataset) -> "Recipe":
        """The recipe, with an ``order`` of ``auto`` decided by the data."""
        if self.schedule.order is not None:
            return self
        can_read_order = self.model_class.in_order().reads_order
        return self.but(order=can_read_order and follows_in_order(data.sample))

    def build(self, data: Dataset) -> Model:
        """An untrained model of ``data.train``, on the CPU."""
        return self.model_class(data, **dict(self.settings))

    def flat(self) -> dict[str, Any]:
        """Every setting, as plain values."""
        values = {"model": self.model_name}
        for section in (self.settings, self.schedule, self.mixing):
            values |= section.model_dump(mode="json")
        return values

    def but(self, /, **changes: Any) -> "Recipe":
        """A checked copy with some settings changed. Values may be text, as typed in a shell."""
        known = [name for name in self.flat() if name != "model"]
        for name in changes:
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"They are: {', '.join(known)}."
                raise HAKGError(f"There is no setting {name!r}. {hint}")
        changes = {name: None if value == "auto" else value for name, value in changes.items()}
        sections = (self.settings, self.schedule, self.mixing)
        return Recipe(self.model, *(_changed(section, changes) for section in sections))


type Source = str | Path | Recipe | type[Model] | Mapping[str, Any]


def built_in(table: Literal["presets", "ablations", "variants"]) -> dict[str, dict[str, Any]]:
    """Named groups of settings that apply on top of a recipe."""
    return _read(_FOLDER / f"{table}.toml")


def load_recipe(source: Source = "default", **settings: Any) -> Recipe:
    """Find a recipe, and change some of its settings.

    Args:
        source: The name of a recipe or of a baseline, a TOML file, a subclass of
            :class:`~hakg_pyg.train.Model`, or a trained model's ``recipe``. A file starts from
            the recipe that its ``base`` names, or else from ``default``. Groups of settings follow
            a name after plus signs, as in ``released+yelp2018+no-gate``.
        **settings: The changes.
    """
    if isinstance(source, Recipe):
        recipe = source
    elif isinstance(source, type):
        recipe = Recipe.of(source)
    elif isinstance(source, Mapping):
        values = dict(source)
        name = values.pop("model")
        if name not in MODELS:
            raise HAKGError(f"The model {name!r} is not built in. Give its class as the recipe.")
        recipe = Recipe.of(MODELS[name]).but(**values)
    else:
        name, *extras = [str(source)] if Path(source).is_file() else str(source).split("+")
        recipe = _named(name)
        groups = built_in("presets") | built_in("ablations") | built_in("variants")
        for extra in extras:
            if extra not in groups:
                known = ", ".join(groups)
                raise HAKGError(f"There is no preset or ablation {extra!r}. They are: {known}.")
            recipe = recipe.but(**groups[extra])
    return recipe.but(**settings)


def _named(name: str) -> Recipe:
    if name in NAMES:
        return load_recipe(_read(_FOLDER / f"{name}.toml"))
    if name in MODELS:
        return Recipe.of(MODELS[name])
    if name in METHODS:
        return _named("paper").but(scorers=[name])
    if not Path(name).is_file():
        raise HAKGError(f"The recipe {name!r} is not {', '.join(NAMES)}, a baseline or a file.")
    values = _read(Path(name))
    base = str(values.pop("base", "default"))
    if base.split("+")[0] not in (*NAMES, *MODELS):
        raise HAKGError(f"The base of {name} must be {', '.join(NAMES)} or a model, not {base!r}.")
    return load_recipe(base).but(**values)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise HAKGError(f"Cannot read the recipe {path}: {error}") from None


def _changed(section: Any, changes: Mapping[str, Any]) -> Any:
    values = {name: changes.get(name, value) for name, value in section}
    try:
        return type(section)(**values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].lower().removeprefix("value error, ")
        what = f"Setting {first['loc'][0]}={first['input']!r}" if first["loc"] else "Settings"
        raise HAKGError(f"{what}: {cause}.") from None
