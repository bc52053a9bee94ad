"""What speaks for an item that nobody has, as numbers for each history and item."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hakg_pyg import ops
from hakg_pyg.data.histories import Histories
from hakg_pyg.scorers.facts import SharedFacts
from hakg_pyg.scorers.item_facts import FactIndex, ItemFacts, unit_rows
from hakg_pyg.scorers.scores import Scores, union

_RIVALS = 100  # the best old items of a history, which new ones are measured against
_LEADING_RIVALS = 10
_MATRICES = ("stand_ins", "by_item")
_FLOOR = 0.01  # under a logarithm
_DECAY = 0.7  # for each later item of a history
_SCORE_RANGE = (-8.0, 5.0)  # of a stand-in, about the rivals' mean
_COSINES = 3  # the first sums of evidence
_TELLING_FACTS = 32  # of a history, by which its candidates among the new items are found

ScoreAt = Callable[[Tensor], Tensor]  # the scores of each history's own row of items


class Rivals(NamedTuple):
    """Each history's best old items, ``[histories, rivals]``.

    Args:
        items: The items, or -1 where there are too few.
        scores: Theirs, less the ``level``. They are minus infinity where there is no item.
        level: The mean of each history's scores.
    """

    items: Tensor
    scores: Tensor
    level: Tensor


class _Shared(NamedTuple):
    """The ways from any item to a new one, through the facts that new items have."""

    facts: Tensor
    from_all: ops.SparseRows
    of_new: ops.SparseRows
    to_new: ops.SparseRows  # its transpose
    lengths: Tensor  # of all items' weighted facts


@dataclass(frozen=True, eq=False)
class Evidence:
    """The facts that new items share with old ones, and the old items that they resemble.

    Args:
        items: The new items' numbers.
        stand_ins: For each, weights over equally many old items that it resembles.
        vocabulary: The keys of the old items' facts.
        by_item: The facts of all items, old and new.
        rarity: Each fact's weight in a cosine.
        sizes: How many old items have it.
        cohesion: The share of its other items that a user has, who has one of them.
        popularity: Its share of all likes.
        likes: Each old item's number of users.
    """

    items: Tensor
    stand_ins: ops.SparseRows
    vocabulary: Tensor
    by_item: ops.SparseRows
    rarity: Tensor
    sizes: Tensor
    cohesion: Tensor
    popularity: Tensor
    likes: Tensor

    @staticmethod
    def of(facts: ItemFacts, rarity: Tensor, histories: Histories, items: Tensor) -> "Evidence":
        """The evidence for some items.

        Args:
            facts: Those of all items.
            rarity: A weight for each fact of their vocabulary.
            histories: What users like, or a sample of them. None has any of ``items``.
            items: The new items, in order.
        """
        is_old = torch.ones(len(facts)).index_fill_(0, items, 0)
        matrix = facts.matrix(facts.vocabulary)
        is_shared = torch.from_numpy(matrix.T @ is_old.numpy() > 0)
        matrix = matrix[:, is_shared.numpy()]
        likes = histories.items.bincount(minlength=len(facts)).float()
        sizes, liked = (torch.from_numpy(matrix.T @ own.numpy()) for own in (is_old, likes))
        squares = torch.zeros(len(sizes))
        for rows in torch.arange(len(histories)).split(2**12):
            counts = histories.select(rows).matrix(len(facts)).to_scipy() @ matrix
            squares += torch.from_numpy(counts.multiply(counts).sum(0))
        evidence = Evidence(
            items=items[:0],
            stand_ins=ops.SparseRows.from_padded(items[:0, None], likes[:0, None], len(facts)),
            vocabulary=facts.vocabulary[is_shared],
            by_item=ops.SparseRows.from_scipy(matrix),
            rarity=rarity[is_shared],
            sizes=sizes,
            cohesion=(squares - liked).clamp_min(0) / (liked * (sizes - 1).clamp_min(0) + 10),
            popularity=liked / likes.sum().clamp_min(1),
            likes=likes,
        )
        return evidence._with_new(items) if len(items) else evidence

    def with_items(self, facts: ItemFacts) -> "Evidence":
        """The evidence for further items too."""
        numbers = self.by_item.num_rows + torch.arange(len(facts))
        return replace(self, by_item=self._joined(facts))._with_new(numbers)

    def with_facts(self, items: Tensor, facts: ItemFacts) -> "Evidence":
        """The evidence once some distinct items have other facts."""
        rows = ops.replacing(self.by_item.num_rows, items)
        changed = replace(self, by_item=self._joined(facts).select(rows))
        is_changed = torch.isin(self.items, items)
        if not is_changed.any():
            return changed
        stand_ins = self.stand_ins.joined(changed._stand_ins_of(self.items[is_changed]))
        rows = ops.replacing(len(self.items), is_changed.nonzero()[:, 0])
        return replace(changed, stand_ins=stand_ins.select(rows))

    def rivals(self, histories: Histories, scores: Scores) -> Rivals:
        """The best items that are neither new nor in the history."""
        open_ = Scores(scores.total.clone(), scores.items)
        open_.close_(self.items.numpy())
        open_.hide_(histories.rows, histories.items)
        values, items = open_.top(_RIVALS)
        level = values.where(items >= 0, 0).sum(1) / (items >= 0).sum(1).clamp_min(1)
        return Rivals(items, values - level[:, None], level)

    def nominate(self, histories: Histories, rivals: Rivals, count: int) -> list[Tensor]:
        """The places of new items that resemble a history or its rivals, ``count`` in each way."""
        wanted = self._wanted(rivals)
        profiles = self._profiles(histories, wanted).largest(_TELLING_FACTS)
        by_stand_ins = ops.sparse_product(wanted, self._stood_for).largest(count)
        found = self._index.nominate(profiles, count).joined(by_stand_ins)
        return list(union([found], found.num_rows).split(len(histories)))

    def of_facts(
        self, histories: Histories, rivals: Rivals, places: Tensor | None = None
    ) -> list[Tensor]:
        """Sums of non-negative evidence from shared facts, each ``[histories, new items]``.

        Args:
            histories: Whom they are for.
            rivals: Their best old items.
            places: For each history, the places in :attr:`items` that it asks for. (default: all)
        """
        shared = self._shared
        # One product for all the sums, since a single list spends its time on calls.
        rows = self._profiles(histories, self._wanted(rivals)).joined(self._by_counts(histories))
        blocks = rows.num_rows // len(histories)
        if places is None:
            sums, items = ops.dense_product(rows, shared.to_new), self.items
        else:
            sums = rows.products_at(shared.of_new, places.repeat(blocks, 1))
            items = self.items[places]
        sums = sums.unflatten(0, (blocks, len(histories)))
        sums[:_COSINES] /= shared.lengths[items]
        return list(sums)

    def borrowed(
        self, histories: Histories, rivals: Rivals, score: ScoreAt, places: Tensor | None = None
    ) -> list[Tensor]:
        """The stand-ins' mean score, their mean odds, and the share that the history has.

        The arguments are those of :meth:`of_facts`, and what gives the scores of old items.
        """

        def of_stand_ins(items: Tensor) -> list[Tensor]:
            had = histories.matrix(self.by_item.num_rows).at(items)
            scores = (score(items) - rivals.level[:, None]).clamp_(*_SCORE_RANGE)
            return [(scores - _SCORE_RANGE[0]) / 10, scores.exp() * (1 - had), had]

        if places is None:
            stand_ins, items = self._compact_stand_ins
            by_item = of_stand_ins(items.expand(len(histories), -1))
            return [stand_ins.times(own.t().contiguous()).t() for own in by_item]
        items, weights = (
            F.embedding(places, own.view(len(self.items), -1))
            for own in (self.stand_ins.columns, self.stand_ins.values)
        )
        by_item = of_stand_ins(items.flatten(1).long())
        return [torch.linalg.vecdot(own.view_as(weights), weights) for own in by_item]

    @cached_property
    def of_items(self) -> Tensor:
        """How much is known of each new item, and how popular the items like it are."""
        rows = self.by_item.select(self.items)
        usual_likes = self.popularity * self.likes.sum() / self.sizes
        inverse = 1 / self.sizes
        columns = [self.sizes**0, inverse, self.cohesion, usual_likes.log1p() * inverse]
        sums = rows.times(torch.stack(columns, 1))
        sums[:, 3] /= sums[:, 1].clamp_min(ops.SMALLEST_NORM)
        borrowed = self.stand_ins.times(torch.stack([self.likes.log1p(), self.likes], 1))
        return torch.cat([sums, borrowed], 1)

    @cached_property
    def cosines(self) -> SharedFacts:
        """The cosines between items' telling facts, for taking apart only."""
        rows = self.by_item
        rarity = self.rarity * (self.sizes <= len(self.likes) / 2)
        lengths = self._shared.lengths.repeat_interleave(rows.offsets.diff())
        rows = rows._replace(values=rows.values * rarity[rows.columns] / lengths)
        return SharedFacts(self.vocabulary, rarity, rows, self._shared.to_new)

    def state(self) -> dict[str, Any]:
        """The evidence as tensors and plain values."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return values | {name: values[name]._asdict() for name in _MATRICES}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Evidence":
        """The inverse of :meth:`state`."""
        rebuilt: dict[str, Any] = {name: ops.SparseRows(**state[name]) for name in _MATRICES}
        return Evidence(**state | rebuilt)

    @cached_property
    def _compact_stand_ins(self) -> tuple[ops.SparseRows, Tensor]:
        return self.stand_ins.compact()

    @cached_property
    def _shared(self) -> _Shared:
        new, used = self.by_item.select(self.items).compact()
        squares = self.by_item._replace(values=self.by_item.values.square())
        lengths = squares.times(self.rarity.square()).sqrt().clamp_min(ops.SMALLEST_NORM)
        places = torch.full_like(self.vocabulary, -1).index_copy_(0, used, torch.arange(len(used)))
        places = places[self.by_item.columns]
        is_used = places >= 0
        offsets = F.pad(is_used.cumsum(0), (1, 0))[self.by_item.offsets]
        values = self.by_item.values[is_used]
        from_all = ops.SparseRows(offsets, places[is_used].int(), values, len(used))
        return _Shared(used, from_all, new, new.transposed(), lengths)

    @cached_property
    def _index(self) -> FactIndex:
        new = self._shared.of_new
        lengths = self._shared.lengths[self.items].repeat_interleave(new.offsets.diff())
        return FactIndex(new._replace(values=new.values / lengths))

    @cached_property
    def _stood_for(self) -> ops.SparseRows:
        """For each old item, the places of the new ones that resemble it most."""
        stand_ins = self.stand_ins._replace(num_columns=self.by_item.num_rows)
        return stand_ins.transposed().largest(_RIVALS)

    def _wanted(self, rivals: Rivals) -> ops.SparseRows:
        chances = rivals.scores.softmax(1).nan_to_num()
        return ops.SparseRows.from_padded(rivals.items.clamp_min(0), chances, self.by_item.num_rows)

    def _profiles(self, histories: Histories, wanted: ops.SparseRows) -> ops.SparseRows:
        """The weighted facts of what was had, then of what is wanted, then of the latest items."""
        shared = self._shared
        latest = histories.matrix(wanted.num_columns, histories.fading(_DECAY))
        rows = histories.matrix(wanted.num_columns).joined(wanted).joined(latest)
        units = rows._replace(values=rows.values / shared.lengths[rows.columns])
        sums = ops.sparse_product(units, shared.from_all)
        return sums._replace(values=sums.values * self.rarity[shared.facts[sums.columns]].square())

    def _by_counts(self, histories: Histories) -> ops.SparseRows:
        """For each of some functions, its value for how many items with a fact a history has."""
        shared = self._shared
        had = ops.sparse_product(histories.matrix(self.by_item.num_rows), shared.from_all)
        counts, facts = had.values, shared.facts[had.columns]
        rows = torch.repeat_interleave(had.offsets.diff())
        shares = counts / (self.sizes[facts] + 1)
        expected = histories.lengths[rows] * self.popularity[facts]
        functions = [
            shares,
            shares.square(),
            shares * self.cohesion[facts],
            counts.log1p() * self.rarity[facts] / 10,
            (counts / (expected + 0.1)).log1p() / 10,
            (counts - 1).clamp_min(0) / self.sizes[facts].sqrt(),
        ]
        offsets = F.pad(had.offsets.diff().repeat(len(functions)).cumsum(0), (1, 0))
        columns = had.columns.repeat(len(functions))
        return ops.SparseRows(offsets, columns, torch.cat(functions), had.num_columns)

    def _joined(self, facts: ItemFacts) -> ops.SparseRows:
        return self.by_item.joined(ops.SparseRows.from_scipy(facts.matrix(self.vocabulary)))

    def _with_new(self, items: Tensor) -> "Evidence":
        stand_ins = self.stand_ins.joined(self._stand_ins_of(items))
        return replace(self, items=torch.cat([self.items, items]), stand_ins=stand_ins)

    def _stand_ins_of(self, items: Tensor) -> ops.SparseRows:
        vectors = unit_rows(self.by_item.to_scipy().multiply(self.rarity.numpy()).tocsr())
        known = vectors[: len(self.likes)].multiply((self.likes > 0).numpy()[:, None])
        index = FactIndex(ops.SparseRows.from_scipy(known))
        return index.stand_ins(ops.SparseRows.from_scipy(vectors[items.numpy()]))


def as_features(
    sums: list[Tensor], of_items: Tensor, histories: Histories, rivals: Rivals
) -> Tensor:
    """``[histories, items, features]``, with each history's length and how sure its rivals are.

    Args:
        sums: :meth:`Evidence.of_facts`, and then :meth:`Evidence.borrowed`.
        of_items: :attr:`Evidence.of_items` for the same items.
        histories: Whom they are for.
        rivals: Their best old items.
    """
    leading = rivals.scores[:, :_LEADING_RIVALS].clamp_min(0).mean(1)
    columns = [*sums, *of_items.unbind(-1), histories.lengths[:, None].float(), leading[:, None]]
    return torch.stack(torch.broadcast_tensors(*columns)).add_(_FLOOR).log_().movedim(0, 2)
