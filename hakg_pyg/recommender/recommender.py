"""A model in service: lists, reasons, and changes to its users and items."""

import secrets
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hakg_pyg.data import Events
from hakg_pyg.data.read.extension import by_dating, read_events
from hakg_pyg.errors import HAKGError
from hakg_pyg.files import atomic
from hakg_pyg.recommender import additions, explanations
from hakg_pyg.recommender.audience import audience_of
from hakg_pyg.recommender.ids import Id, Ids, Many, listed
from hakg_pyg.recommender.lists import blocks_of, lists_for
from hakg_pyg.recommender.picking import Picker, Shaping
from hakg_pyg.recommender.points import points_of
from hakg_pyg.recommender.similar import similar_to
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.recommender.trained import TrainedModel, read_model
from hakg_pyg.recommender.vectors import as_vectors
from hakg_pyg.recommender.writer import Writer
from hakg_pyg.scorers import ListKind, kind_of_list
from hakg_pyg.store.journal import Entry

_STRANGER = [""]  # the id of someone who gave only their items


class Recommender:
    """Serves a trained model on the CPU.

    Any number of threads may read and change it. A change is whole or not made at all. It is in
    memory until :meth:`save`, unless the run was opened with :meth:`open`. Items may be given by
    id, or by a name that only one of them has.

    Args:
        model: What ``train`` returned. It is left as it is.
    """

    def __init__(self, model: TrainedModel) -> None:
        self._writer = Writer(model)

    def __reduce__(self) -> tuple:
        """A copy has the model with all its changes, a lock of its own, and no folder."""
        return type(self), (self.model,)

    @classmethod
    def load(cls, run: str | Path) -> "Recommender":
        """Read a run's folder. The training files are not needed."""
        model, bookmark = read_model(Path(run))
        recommender = cls(model)
        recommender._writer.bookmark = bookmark
        return recommender

    @classmethod
    def open(cls, run: str | Path) -> "Recommender":
        """:meth:`load` a run to write to it: each change is on disk before its call returns."""
        recommender = cls.load(run)
        recommender._writer.saves_each_change = True
        return recommender

    @property
    def model(self) -> TrainedModel:
        """The model as it is now, with all changes."""
        return self._snapshot.model

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether its folder lacks some of its changes, or it has no folder yet."""
        return self._writer.bookmark is None or bool(self._writer.unsaved)

    def save(self, run: str | Path, overwrite: bool = False) -> None:
        """Save :attr:`model` in a folder, which must hold no run unless it is overwritten.

        The folder that it was loaded from gets only the changes, and keeps what others have saved.
        """
        self._writer.save(Path(run), overwrite)

    def refresh(self) -> bool:
        """Take up what others have saved in this model's folder, and say whether they had.

        Changes that are not saved yet are made again on top. Readers do not wait.
        """
        return self._writer.refresh()

    def history(self, user: Id) -> list[str]:
        """The items that a user liked, each once. With times, the one first liked comes first."""
        snapshot = self._snapshot
        history = snapshot.histories([snapshot.known_user(user)])
        in_order = history.items[history.timeline.entries].tolist()
        return [snapshot.items.ids[item] for item in dict.fromkeys(in_order)]

    def recommend(
        self,
        users: Many | None = None,
        k: int = 20,
        *,
        unknown: Literal["skip", "popular"] = "skip",
        **options: Any,
    ) -> pd.DataFrame:
        """The best items for users. The four columns after ``name`` add up to ``score``.

        Ids that were skipped are in a warning, and in the table's ``attrs["skipped"]``.

        Args:
            users: One user or several. (default: all)
            k: The length of a list. It is shorter if candidates run out.
            unknown: Whether an unknown user is skipped, or gets a visitor's list. To skip all
                of ``users`` is an error.
            **options: The fields of :class:`Shaping`: ``allow``, ``deny``, ``where``, ``max_per``,
                ``discovery``, ``hide_seen``, ``again`` and ``reasons``.
        """
        blocks = list(self.recommend_blocks(users, k, unknown=unknown, **options))
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, ignore_index=True)

    def recommend_blocks(
        self,
        users: Many | None = None,
        k: int = 20,
        *,
        unknown: Literal["skip", "popular"] = "skip",
        **options: Any,
    ) -> Iterator[pd.DataFrame]:
        """:meth:`recommend`, a block of users at a time, all from the model as it is now."""
        if unknown not in ("skip", "popular"):
            raise HAKGError(f"unknown must be 'skip' or 'popular', not {unknown!r}.")
        snapshot = self._snapshot
        picker = Picker(snapshot.items, k, Shaping(**options))
        if users is None:
            ids = snapshot.everyone()
        else:
            ids = [snapshot.users.spelling(user) for user in listed(users)]
        strangers = [user for user in ids if unknown == "skip" and not snapshot.knows(user)]
        if strangers:
            ids = [user for user in ids if snapshot.knows(user)]
            if not ids:
                raise snapshot.users.unknown(strangers[0])
        skipped = _report(snapshot.users, strangers) | _report(snapshot.items, picker.unknown)

        def block_of(block: list[str]) -> pd.DataFrame:
            lists = lists_for(snapshot, block, snapshot.events(block), picker, picker.shaping.kind)
            return _with_skipped(lists, skipped)

        return map(block_of, blocks_of(ids, picker))

    def recommend_from(self, items: Many, k: int = 20, **options: Any) -> pd.DataFrame:
        """:meth:`recommend` for a new user who has liked ``items``, oldest first.

        The ``user`` column is empty. Unknown items are skipped and reported. With none left, the
        list is what is popular now.
        """
        shaping = Shaping(**options)
        return self._strangers_list(items, k, shaping, shaping.kind)

    def bought_with(self, items: Many, k: int = 20, **options: Any) -> pd.DataFrame:
        """What completes a basket of ``items``, in any order. It is otherwise as a visitor's list.

        Args:
            items: What the basket holds. Unknown ones are skipped and reported.
            k: The length of the list.
            **options: The fields of :class:`Shaping`, other than ``hide_seen`` and ``again``.
        """
        shaping = Shaping(**options)
        if shaping.kind != "new":
            raise HAKGError("A basket is completed by other items, so it has no list with repeats.")
        return self._strangers_list(items, k, shaping, "basket")

    def similar_items(
        self,
        item: Id,
        k: int = 20,
        *,
        allow: Many | None = None,
        deny: Many | None = None,
        where: Mapping[str, Many] | None = None,
        max_per: Mapping[str, int] | None = None,
        discovery: float = 0.0,
    ) -> pd.DataFrame:
        """The ``k`` items most like ``item``, in their facts, text and vectors and in their users.

        The other arguments are the fields of :class:`Shaping`.
        """
        snapshot = self._snapshot
        shaping = Shaping(allow=allow, deny=deny, where=where, max_per=max_per, discovery=discovery)
        picker = Picker(snapshot.items, k, shaping)
        frame = similar_to(snapshot, snapshot.items.one(item), picker)
        return _with_skipped(frame, _report(snapshot.items, picker.unknown))

    def audience(self, item: Id, k: int = 20) -> pd.DataFrame:
        """The ``k`` users who most want an item and have not seen it, with its score for each."""
        snapshot = self._snapshot
        return audience_of(snapshot, snapshot.items.one(item), k)

    def explain(self, user: Id, item: Id, hide_seen: bool = True) -> pd.DataFrame:
        """The paths that make up a score. The ``contribution`` column adds up to it.

        Rows are grouped by the user's item, in order of ``effect``: how far the score would fall
        without that item. Without ``hide_seen``, the score is that of a list with repeats.
        """
        snapshot = self._snapshot
        history = snapshot.histories([snapshot.known_user(user)])
        serving = snapshot.serving(kind_of_list(hide_seen))
        return explanations.explain(serving, history, snapshot.items.one(item))

    def explain_from(self, items: Many, item: Id, hide_seen: bool = True) -> pd.DataFrame:
        """:meth:`explain` for a new user who has liked ``items``, oldest first."""
        snapshot = self._snapshot
        kind = kind_of_list(hide_seen)
        events, unknown = _stranger(snapshot, items, kind)
        skipped = _report(snapshot.items, unknown)
        history = snapshot.histories(_STRANGER, events)
        paths = explanations.explain(snapshot.serving(kind), history, snapshot.items.one(item))
        return _with_skipped(paths, skipped)

    def add_interactions(self, frame: pd.DataFrame, strict: bool = False) -> None:
        """Add rows for old and new users. Their next lists reflect them.

        They count as if they had been in the training data, and one that is known already counts
        once. A row about an unknown item waits until the item is added or the model is updated.

        Args:
            frame: Rows like those that the model was trained on. Only the user and the item are
                needed, and a row without a time is the user's latest.
            strict: Refuse all rows if one has no user or no item. Otherwise such a row is
                skipped with a warning.
        """
        data = self.model.data
        parts = [read_events(data, part) for part in by_dating(data, frame)]
        if dropped := sum((own for _, own in parts), Counter[str]()):
            causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.items())
            if strict and any(cause.startswith("rows with no") for cause in dropped):
                raise HAKGError(f"Nothing was added, as there are {causes}.")
            warnings.warn(f"Skipped {causes}.", stacklevel=2)

        def entry(snapshot: Snapshot) -> Entry:
            changes, numbers = snapshot.model.changes, snapshot.items.numbers
            dated = [snapshot.users.dated(events, changes, numbers) for events, _ in parts]
            return {"rows": [row for events in dated for row in events.rows()]}

        self._writer.change(entry)

    def add_item(
        self,
        item: Id,
        facts: Iterable[tuple[Id, Any]] = (),
        name: str | None = None,
        replace: bool = False,
    ) -> None:
        """:meth:`add_items` for one item, by its name or its (relation, value) facts."""
        triples = [(item, relation, entity) for relation, entity in facts]
        self.add_items(triples, None if name is None else {str(item): name}, [item], replace)

    def add_items(
        self,
        triples: additions.Triples = (),
        names: Mapping[str, str] | None = None,
        items: Iterable[Id] | None = None,
        replace: bool = False,
    ) -> None:
        """Add new items by their names, facts, texts or vectors. Either all are added, or none.

        Args:
            triples: Rows of (head, relation, tail), each with one of the items at one end. A
                description or a vector is a tail, and its column is the relation.
            names: The items' names, by id.
            items: The items. (default: the heads, or with no triples those that have names)
            replace: Whether an item may exist already. These facts then replace all of its own.
        """
        rows = additions.as_rows(triples)
        names = dict(names or {})
        heads = [head for head, _, _ in rows] or list(names)
        ids = list(dict.fromkeys(heads if items is None else items))

        def entry(snapshot: Snapshot) -> Entry:
            for item in map(snapshot.items.spelling, ids):
                if item in snapshot.items.numbers and not replace:
                    raise HAKGError(
                        f"The item {item!r} exists already. To change its facts, pass --replace."
                    )
            return additions.description(snapshot, ids, rows, names)

        description = self._writer.change(entry)
        if waiting := additions.waiting_facts(self._snapshot, description):
            warnings.warn(
                f"Facts about unknown entities count only from the next update: {len(waiting):,}, "
                f"such as {waiting[0].name!r}.",
                stacklevel=2,
            )

    def remove_items(self, items: Many) -> None:
        """Never list these items again. They still count in the histories that have them."""
        ids = self._item_ids(items)
        self._writer.change(lambda _: {"remove": ids})

    def restore_items(self, items: Many) -> None:
        """Undo :meth:`remove_items`."""
        ids = self._item_ids(items)
        self._writer.change(lambda _: {"restore": ids})

    def remove_users(self, users: Many) -> None:
        """Delete these users' ids, rows, attributes and vectors. Saving does so on disk."""
        keys = list(listed(users))

        def entry(snapshot: Snapshot) -> Entry:
            return {"erase": list(map(snapshot.known_user, keys)), "mark": secrets.token_hex(8)}

        self._writer.change(entry, rewrite=True)

    def embeddings(self) -> dict[str, np.ndarray]:
        """Vectors for an inner-product index: ``users``, ``items``, ``user_ids`` and ``item_ids``.

        ``users @ items.T`` is the whole score of a network alone, and near that of a mixture.
        Removed items are left out.
        """
        snapshot = self._snapshot
        ids = snapshot.everyone()
        histories = snapshot.histories(ids)
        model = snapshot.model
        users, items = as_vectors(model.mixture, histories, len(snapshot.items), len(model.added))
        return {
            "users": users.numpy(),
            "items": np.delete(items.numpy(), snapshot.items.removed, 0),
            "user_ids": np.array(ids),
            "item_ids": np.delete(np.array(snapshot.items.ids), snapshot.items.removed),
        }

    def points(self) -> tuple[list[str], np.ndarray]:
        """The ids of every item and entity, and their points on the Poincaré ball.

        After ``default+cones``, an entity's cone holds what is below it in the hierarchy.
        """
        model = self.model
        return [*model.data.entity_ids, *model.added], points_of(model).numpy()

    def export(self, path: str | Path) -> None:
        """Write :meth:`embeddings` to a ``.npz`` file."""
        if Path(path).suffix != ".npz":
            raise HAKGError(f"The export's name must end in .npz, unlike {path}.")
        with atomic(Path(path)) as file:
            np.savez(file, **self.embeddings())  # type: ignore[arg-type]

    @property
    def _snapshot(self) -> Snapshot:
        return self._writer.snapshot

    def _strangers_list(
        self, items: Many, k: int, shaping: Shaping, kind: ListKind
    ) -> pd.DataFrame:
        snapshot = self._snapshot
        picker = Picker(snapshot.items, k, shaping, is_basket=kind == "basket")
        events, unknown = _stranger(snapshot, items, kind)
        skipped = _report(snapshot.items, unknown + picker.unknown, stacklevel=4)
        return _with_skipped(lists_for(snapshot, _STRANGER, events, picker, kind), skipped)

    def _item_ids(self, items: Many) -> list[str]:
        catalogue = self._snapshot.items
        return [catalogue.ids[catalogue.one(item)] for item in listed(items)]


def _stranger(snapshot: Snapshot, items: Many, kind: ListKind) -> tuple[Events, list[str]]:
    known, unknown = snapshot.items.known(items)
    return snapshot.users.strangers_events(known, in_order=kind != "basket"), unknown


def _report(ids: Ids, unknown: list[str], stacklevel: int = 3) -> dict[str, list[str]]:
    """Warn of the keys that were skipped, and return them under the name of their kind."""
    if not unknown:
        return {}
    kind = f"{ids.kind}s"
    hint = ids.suggestion(unknown[0])
    message = f"Skipped unknown {kind}: {len(unknown):,}, such as {unknown[0]!r}.{hint}"
    warnings.warn(message, stacklevel=stacklevel)
    return {kind: unknown}


def _with_skipped(frame: pd.DataFrame, skipped: dict[str, list[str]]) -> pd.DataFrame:
    if skipped:
        frame.attrs["skipped"] = skipped
    return frame
