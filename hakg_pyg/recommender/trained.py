"""A trained model with everything needed to use it: ids, names, facts, splits and settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data import Dataset
from hakg_pyg.errors import HAKGError
from hakg_pyg.evaluation import Evaluation
from hakg_pyg.files import exclusive
from hakg_pyg.recommender.changes import Changes, Fact
from hakg_pyg.recommender.folding import folded, vectors_of
from hakg_pyg.recommender.known_graph import known_graph
from hakg_pyg.recommender.overwriting import require_changes, with_removals
from hakg_pyg.recommender.testing import evaluate_on_test, report_on_test
from hakg_pyg.scorers import NETWORK, ItemFacts, Mixture, NewItems, kind_of_list
from hakg_pyg.scorers.new_items import MixtureWithNewItems
from hakg_pyg.store import archive, tested
from hakg_pyg.store.journal import Entry
from hakg_pyg.store.run import CHECKPOINT, MODEL, WAIT, Bookmark, read_run


class Choices(NamedTuple):
    """What training chose, and an update goes by.

    Args:
        seed: The run's seed.
        scorers: Each scorer's settings and curves, or ``None`` if they are to be chosen afresh.
        pairs: How many pairs there were when those were chosen.
    """

    seed: int
    scorers: dict[str, Any] | None
    pairs: int


class Learned(NamedTuple):
    """What an update needs of a model that was trained by gradient.

    Args:
        weights: Its ``state_dict``, or nothing if it is to start afresh.
        epochs: How long it trained.
        user_tables: The weights that have a row for each user, or ``None`` if it does not say.
    """

    weights: dict[str, Tensor]
    epochs: int
    user_tables: tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """What ``train`` returns and ``model.pt`` holds. It is immutable, and on the CPU.

    Args:
        data: The data set, with all its splits.
        recipe: Every setting of the run.
        mixture: What is served.
        tested: If ``mixture`` has learned the test pairs, the mixture from before it did. Of a
            model that was loaded, it is the file that holds it. See :meth:`tested_mixture`.
        networks: The models that were trained by gradient, by their names as scorers.
        facts: Each item's facts, those of added items included.
        choices: What training chose.
        metrics: What ``metrics.json`` holds. It is only a report.
        added: The items that were added since it last learned, numbered after the data set's.
        changes: What else it has been told since.
    """

    data: Dataset
    recipe: dict[str, Any]
    mixture: Mixture
    tested: Mixture | Path | None
    networks: dict[str, Learned]
    facts: ItemFacts
    choices: Choices
    metrics: dict[str, Any]
    added: tuple[str, ...] = ()
    changes: Changes = field(default_factory=Changes)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The ``state_dict`` of the scorer called ``network``, if there is one."""
        return self.networks[NETWORK].weights if NETWORK in self.networks else {}

    @property
    def served_splits(self) -> tuple[str, ...]:
        """The splits that make up users' histories. Only a test file of the user's stays out."""
        return self.data.served_splits

    def evaluate(
        self,
        k: int = 20,
        users: Tensor | None = None,
        *,
        hide_seen: bool = True,
        again: bool = False,
    ) -> Evaluation:
        """Rank for the test pairs, with a mixture that has not learned them.

        Args:
            k: The length of a list.
            users: Whom to judge. (default: everyone with test pairs)
            hide_seen: Otherwise lists may hold the user's own items, and repeats count as hits.
            again: Lists hold only the user's own items, and only repeats count.
        """
        if self.changes.updates and not self.data.test_given:
            raise HAKGError(
                "An update has taught this model its test pairs, so they can no longer measure it. "
                "metrics.json has the figures from its training. To measure a model across "
                "updates, train it with a test file of your own."
            )
        kind = kind_of_list(hide_seen, again)
        return evaluate_on_test(self.tested_mixture(), self.data, k, users, kind)

    def tested_mixture(self) -> Mixture:
        """The mixture that :meth:`evaluate` measures. If it is in a file, that is read now."""
        if isinstance(self.tested, Path):
            return MixtureWithNewItems.from_state(tested.read(self.tested))
        return self.tested or self.mixture

    def report(self, result: Evaluation) -> dict[str, Any]:
        """A test's means, and the same for users with and without a history and for new items."""
        return report_on_test(self.data, result)

    def with_entries(self, entries: Sequence[Entry]) -> "TrainedModel":
        """A model that holds some entries of a journal too. They suit any model, being in ids."""
        changes = self.changes
        batches: list[dict[str, list[list]]] = [{}]  # of distinct items, encoded together
        for entry in entries:
            if "rows" in entry:
                changes = changes.with_rows(entry["rows"])
            elif "describe" in entry:
                if not batches[-1].keys().isdisjoint(entry["describe"]):
                    batches.append({})
                batches[-1] |= entry["describe"]
                changes = replace(changes, names=changes.names | entry["names"])
            elif "remove" in entry:
                changes = replace(changes, removed=changes.removed.union(entry["remove"]))
            else:
                changes = replace(changes, removed=changes.removed.difference(entry["restore"]))
        model = replace(self, changes=changes)
        for described in filter(None, batches):
            model = model._with_described(described)
        return model

    def with_changes(self, **fields: Any) -> "TrainedModel":
        """A model in which some fields of :attr:`changes` differ."""
        return replace(self, changes=replace(self.changes, **fields))

    def usable_facts(
        self, described: dict[str, list[list]]
    ) -> dict[str, dict[Fact, tuple[int, int]]]:
        """Of each item's facts, those that the model has learned, as (relation, entity)."""
        data = self.data
        _, is_learned, relations, first_inverse = known_graph(data)
        facts = [(item, Fact._make(own)) for item in described for own in described[item]]
        entities = data.entity_ids.numbers([fact.entity for _, fact in facts]).tolist()

        usable: dict[str, dict[Fact, tuple[int, int]]] = {item: {} for item in described}
        for (item, fact), entity in zip(facts, entities, strict=True):
            if entity >= 0 and is_learned[entity] and fact.relation in relations:
                usable[item][fact] = (
                    relations[fact.relation] + fact.is_inverse * first_inverse,
                    entity,
                )
        return usable

    def _with_described(self, described: dict[str, list[list]]) -> "TrainedModel":
        """A model in which these items, new or not, have just these facts."""
        usable = self.usable_facts(described)
        ids = enumerate([*self.data.item_ids, *self.added])
        numbers = {item: number for number, item in ids if item in described}
        mixture = self.mixture
        facts = self.facts

        def facts_of(items: list[str]) -> ItemFacts:
            own = ItemFacts.from_lists([sorted(set(usable[item].values())) for item in items])
            vectors = vectors_of(self.data, {item: described[item] for item in items})
            return own.with_vectors(self.data.content, vectors)

        if old := [item for item in described if item in numbers]:
            places = torch.tensor([numbers[item] for item in old])
            rows = facts_of(old)
            mixture = mixture.with_facts(places, rows)
            facts = facts.joined(rows).select(ops.replacing(len(facts), places))
        if new := [item for item in described if item not in numbers]:
            # Only items as trained stand in, so the order of additions makes no difference.
            trained = known_graph(self.data).facts
            mixture = mixture.with_items(NewItems.among(trained, facts_of(new)))
            facts = facts.joined(facts_of(new))
        model = replace(self, mixture=mixture, facts=facts, added=(*self.added, *new))
        return model.with_changes(described=self.changes.described | described)

    def save_as(self, run: str | Path, overwrite: bool = False) -> None:
        """Write ``model.pt`` into a folder, which must hold no run unless it is overwritten."""
        write_model(Path(run), self, overwrite)

    def require_no_checkpoint(self, run: Path) -> None:
        """Refuse to say that users are erased from a folder in which a checkpoint knows them."""
        if self.changes.erased and (run / CHECKPOINT).exists():
            raise HAKGError(
                f"{run / CHECKPOINT} has learned from the removed users too. "
                "Delete it, or finish that training with --resume first."
            )

    def state(self) -> dict[str, Any]:
        """The model as tensors and plain values, and the path that ``tested`` may be."""
        return {
            "data": self.data.state(),
            "totals": _totals_of(self.data),
            "recipe": self.recipe,
            "mixture": self.mixture.state(),
            "tested": self.tested.state() if isinstance(self.tested, Mixture) else self.tested,
            "networks": {name: own._asdict() for name, own in self.networks.items()},
            "facts": self.facts.state(),
            "choices": self.choices._asdict(),
            "metrics": self.metrics,
            "added": list(self.added),
            "changes": self.changes.state(),
        }

    @staticmethod
    def from_state(state: dict[str, Any]) -> "TrainedModel":
        """The inverse of :meth:`state`."""
        state = dict(state)
        rebuilt: dict[str, Any] = {
            "data": _with_totals(Dataset.from_state(state["data"]), state.pop("totals", {})),
            "mixture": MixtureWithNewItems.from_state(state["mixture"]),
            "networks": {name: Learned(**own) for name, own in state["networks"].items()},
            "facts": ItemFacts(**state["facts"]),
            "choices": Choices(**state["choices"]),
            "added": tuple(state["added"]),
            "changes": Changes.from_state(state["changes"]),
        }
        if isinstance(state["tested"], dict):
            rebuilt["tested"] = MixtureWithNewItems.from_state(state["tested"])
        return TrainedModel(**state | rebuilt)

    @staticmethod
    def load(run: str | Path) -> "TrainedModel":
        """Open a run's folder, whichever release wrote it, with all that its journal holds."""
        return read_model(Path(run))[0]


def read_model(run: Path) -> tuple[TrainedModel, Bookmark]:
    """A run's model with the entries of its journal, and how far those went."""
    content, entries, bookmark = read_run(run)
    return TrainedModel.from_state(content).with_entries(entries), bookmark


def write_model(run: Path, model: TrainedModel, overwrite: bool) -> tuple[TrainedModel, Bookmark]:
    """:meth:`TrainedModel.save_as`. It returns what :func:`read_model` then would."""
    with exclusive(run, WAIT):
        is_taken = any((run / name).exists() for name in (MODEL, CHECKPOINT))
        if is_taken and not overwrite:
            raise HAKGError(
                f"{run} already holds a run. Choose another folder, or pass overwrite=True."
            )
        model.require_no_checkpoint(run)
        old, bookmark = take_over(
            run, folded(model.data, model.changes) if is_taken else model.data
        )
        model = replace(model, changes=with_removals(model.changes, old))
        bookmark = bookmark.replace_model(model.state())
        return replace(model, tested=bookmark.tested), bookmark


def take_over(run: Path, data: Dataset) -> tuple[Changes, Bookmark]:
    """Refuse to replace what a folder holds with a model of ``data`` if that would lose anything.

    Returns:
        The changes of the model that is replaced, and how far its journal was read.
    """
    try:
        if (run / CHECKPOINT).exists():
            archive.load(run / CHECKPOINT)
        if not (run / MODEL).exists():
            return Changes(), Bookmark.without_model(run)
        old, bookmark = read_model(run)
    except HAKGError as error:
        raise HAKGError(f"{error} What cannot be read is not replaced: delete it first.") from error
    require_changes(run, old.data, old.changes, data)
    return old.changes, bookmark


def _totals_of(data: Dataset) -> dict[str, Any]:
    """What serving asks of all the events. It is stored, so that no list need go through them."""
    popularity = torch.from_numpy(data.served_popularity)
    others = {name: getattr(data, name) for name in ("latest_time", "served_strength")}
    return {"served_popularity": popularity} | others


def _with_totals(data: Dataset, totals: dict[str, Any]) -> Dataset:
    """Fills the data set's cached properties."""
    for name, total in totals.items():
        vars(data)[name] = total.numpy() if isinstance(total, Tensor) else total
    return data
