"""The files that `features.py` works on: a data set as a user's tables, perhaps many times over."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hakg_pyg.data import Dataset, Events

TEST_USERS = 10_000
LATEST_SHARE = 0.01  # of the rows, which are kept back for the update
PROBES = 30
BASKET = 3


def likes_of(data: Dataset, *splits: str) -> Events:
    """With times, the repeats too."""
    return data.events_of(*splits).occasions() if data.has_times else data.outcome(*splits).likes()


@dataclass(frozen=True)
class Workspace:
    """A folder with the tables, and some ids to ask about.

    Args:
        folder: Where everything is written.
        everyone: The users of the first copy.
        users: A few of them.
        items: A few items.
        facts: A few (relation, value).
        commonest_fact: The one that most items have.
    """

    folder: Path
    everyone: list[str]
    users: list[str]
    items: list[str]
    facts: list[tuple[str, str]]
    commonest_fact: tuple[str, str]

    @property
    def tables(self) -> Path:
        return self.folder / "tables"

    @property
    def latest(self) -> Path:
        return self.folder / "latest.csv"

    @property
    def run(self) -> Path:
        return self.folder / "run"

    def basket(self, number: int) -> list[str]:
        return np.roll(self.items, -number)[:BASKET].tolist()

    @classmethod
    def write(cls, folder: Path, data: Dataset, copies: int) -> Self:
        """Copies share no user, item or entity. Only the first has test pairs."""
        rng = np.random.default_rng(0)
        # Random ids and a random order, since copies that lay apart in memory would flatter us.
        user_ids = rng.permutation(copies * data.num_users).reshape(copies, -1)
        entity_ids = rng.permutation(copies * data.num_entities).reshape(copies, -1)

        def table(events: Events, count: int) -> pd.DataFrame:
            users = user_ids[:count, events.users].ravel()
            items = entity_ids[:count, events.items].ravel()
            times = {} if events.times is None else {"time": np.tile(events.times, count)}
            rows = pd.DataFrame({"user": users, "item": items} | times)
            return rows.sample(frac=1, random_state=0)

        rows = table(likes_of(data, "train", "valid"), copies)
        if data.has_times:
            rows = rows.sort_values("time", ascending=False, kind="stable")
        latest, earlier = np.split(np.arange(len(rows)), [round(LATEST_SHARE * len(rows))])
        known = rows.iloc[earlier].sample(frac=1, random_state=0)
        held_out = likes_of(data, "test")
        test = table(held_out.select(held_out.users < TEST_USERS), 1)
        heads, relations, tails = data.triples.numpy()
        triples = pd.DataFrame(
            {
                "head": entity_ids[:, heads].ravel(),
                "relation": np.tile(relations, copies),
                "tail": entity_ids[:, tails].ravel(),
            }
        ).sample(frac=1, random_state=0)

        def some(frame: pd.DataFrame) -> list[tuple[str, ...]]:
            return list(map(tuple, frame[:PROBES].to_numpy(str).tolist()))

        users, items = zip(*some(known[["user", "item"]]), strict=True)
        of_items = triples.loc[triples["head"].isin(known["item"]), ["relation", "tail"]]
        relation, value = of_items.value_counts().index[0]
        space = cls(
            folder,
            everyone=np.intersect1d(user_ids[0], known["user"]).astype(str).tolist(),
            users=list(users),
            items=list(items),
            facts=[(relation, value) for relation, value in some(of_items)],
            commonest_fact=(str(relation), str(value)),
        )
        space.tables.mkdir(parents=True)
        for name, frame in {"train": known, "test": test, "triples": triples}.items():
            frame.to_csv(space.tables / f"{name}.csv", index=False)
        rows.iloc[latest].to_csv(space.latest, index=False)
        return space
