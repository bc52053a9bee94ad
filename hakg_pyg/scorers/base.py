"""The interface of everything that can score items for a history."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.errors import HAKGError
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems

PARTS = ("behaviour", "attribute", "blend", "popularity")  # the columns that add up to a score
_KINDS: dict[str, type["Scorer"]] = {}


@dataclass(frozen=True)
class Explanation:
    """One item's score for one history. Its last three fields add up to that score.

    Args:
        without_each: The score without each of the history's items in turn.
        by_item: For some of ``PARTS``, what each of the history's items adds.
        by_fact: What each of them adds to the ``attribute`` part through each of the item's facts.
        rest: For some of ``PARTS``, what comes from none of the history's items.
    """

    without_each: Tensor
    by_item: dict[str, Tensor] = field(default_factory=dict)
    by_fact: Tensor | None = None
    rest: dict[str, float] = field(default_factory=dict)

    @property
    def total(self) -> float:
        """The score."""
        shares = [*self.by_item.values(), *([] if self.by_fact is None else [self.by_fact])]
        return sum(float(part.sum()) for part in shares) + sum(self.rest.values())


def kept_with_histories[Owner, Result](
    method: Callable[[Owner, Histories], Result],
) -> Callable[[Owner, Histories], Result]:
    """Compute a method once for some histories. A list asks for candidates, scores and parts."""

    @wraps(method)
    def once(owner: Owner, histories: Histories) -> Result:
        kept: dict[Any, Any] = histories.encoded
        if (owner, method) not in kept:
            kept[owner, method] = method(owner, histories)
        return kept[owner, method]

    return once


class Scorer(ABC):
    """A fitted, immutable model on the CPU.

    A subclass is a frozen dataclass of tensors, :class:`~hakg_pyg.ops.SparseRows` and plain
    values, which is all that saving it takes. It names its ``kind`` for the stored file, and the
    ``part`` of the score that it adds to.
    """

    kind: ClassVar[str]
    part: str

    def __init_subclass__(cls) -> None:
        _KINDS[cls.kind] = cls

    @abstractmethod
    def score(self, histories: Histories) -> Tensor:
        """A new tensor ``[histories, items]``."""

    def score_at(self, histories: Histories, items: Tensor) -> Tensor:
        """The scores of some items for each history, ``[histories, wanted]``, as a new tensor.

        A scorer that suits a large catalogue overrides this, and either :meth:`nominate` or
        :meth:`user_vectors` and :attr:`item_tables`, so that no list reads every item.
        """
        return self.score(histories).gather(1, items)

    def nominate(self, histories: Histories, counts: Tensor) -> ops.SparseRows:
        """About the best ``counts`` items of each history, or all that it has a reason for."""
        return ops.SparseRows.from_top_k(self.score(histories), int(counts.max())).largest(counts)

    @abstractmethod
    def shares(self, history: Histories, items: Tensor) -> Tensor:
        """What each item of one history adds to the score of each of the distinct ``items``."""

    @abstractmethod
    def with_items(self, new: NewItems) -> Self:
        """A scorer that knows further items, and gives the old ones the same scores."""

    def with_facts(self, items: Tensor, facts: ItemFacts) -> Self:
        """A scorer in which some distinct items have other facts, if it reads facts directly."""
        return self

    def with_users(self, kept: Tensor) -> Self:
        """A scorer that holds nothing of any user but those numbered ``kept``, in that order."""
        return self

    def parts(
        self, histories: Histories, rows: Tensor, items: Tensor, scores: Tensor
    ) -> dict[str, Tensor]:
        """Divide among ``PARTS`` the ``scores`` that ``histories[rows]`` gave ``items``."""
        return {self.part: scores}

    def explain(self, history: Histories, item: int, facts: Facts) -> Explanation:
        """Take one score apart. As it stands, this suits a score that is a sum over the history.

        Args:
            history: One history.
            item: The item that is scored.
            facts: Its facts.
        """
        shares = self.shares(history, history.items.new_tensor([item]))[:, 0]
        return Explanation(shares.sum() - shares, by_item={self.part: shares})

    def factors(self, histories: Histories) -> list[ops.SparseRows] | None:
        """Sparse matrices whose product is the scores, if they have that form.

        Only the first depends on the histories. The last may lack the columns of added items.
        """
        return None

    def vectors(self, histories: Histories) -> tuple[Tensor, Tensor] | None:
        """User and item vectors whose inner product is the score, if it has that form."""
        if not self.item_tables:
            return None
        return self.user_vectors(histories), torch.cat(self.item_tables, 1)

    def user_vectors(self, histories: Histories) -> Tensor:
        """The first of :meth:`vectors`."""
        raise NotImplementedError

    @property
    def item_tables(self) -> list[Tensor]:
        """The second of :meth:`vectors`, as matrices that stand side by side and are no copies."""
        return []

    def state(self) -> dict[str, Any]:
        """The scorer as tensors and plain values."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}  # type: ignore[arg-type]
        matrices = {
            name: value._asdict()
            for name, value in values.items()
            if isinstance(value, ops.SparseRows)
        }
        plain = {name: value for name, value in values.items() if name not in matrices}
        return {"kind": self.kind, "values": plain, "matrices": matrices}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Scorer":
        """The inverse of :meth:`state`."""
        if state["kind"] not in _KINDS:
            raise HAKGError(
                f"The model needs the scorer {state['kind']!r}. Import its class first."
            )
        matrices = {name: ops.SparseRows(**value) for name, value in state["matrices"].items()}
        return _KINDS[state["kind"]](**state["values"], **matrices)
