"""Scores that are no inner products, projected on their leading directions."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hakg_pyg import ops, progress
from hakg_pyg.evaluation.ranking import by_blocks
from hakg_pyg.scorers import Histories, Mixture, Term

_CHANNELS = 256
_SAMPLED_SCORES = 2**26
_USERS_FOR_DIRECTIONS = 20_000  # or as many as there are items
_USERS_FOR_GAINS = 512
_USERS_IN_A_BLOCK = 1024
_DAMPINGS = torch.tensor([0.0, 0.5, 1.0])  # a gain is a sum of these powers of a history's length
_GAINS_PENALTY = 1e-3
_FAINTEST = 1e-6  # of the strongest direction's energy: the rest is rounding

Factors = list[ops.SparseRows]


def projection(mixture: Mixture, histories: Histories, num_items: int) -> tuple[Tensor, Tensor]:
    """Each user's coordinates, and the directions as a row for each item.

    Beyond some size, the users of scorers that are sparse products are estimated and not scored.
    """
    nobody = histories.select(torch.arange(0))
    are_sparse = all(term.scorer.factors(nobody) for term in mixture.terms.values())
    if are_sparse and len(histories) * num_items > _SAMPLED_SCORES:
        return _SparseScores(mixture, histories, num_items).projection()

    sample = sample_of(histories, max(_SAMPLED_SCORES // num_items, _CHANNELS))
    scores = mixture.total(histories.select(sample))
    basis = _random_start(num_items, num_items)
    for _ in range(2):
        basis = torch.linalg.qr(ops.product(ops.product(basis.t(), scores), scores.t()).t()).Q
    return _coordinates(mixture, histories, basis), basis


def sample_of(histories: Histories, count: int) -> Tensor:
    """The places of some histories, which are the same each time."""
    return torch.randperm(len(histories), generator=torch.Generator().manual_seed(0))[:count]


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """The weights of one regression or a batch, penalised in proportion to each input's size."""
    gram = (inputs.mT @ inputs).double()
    penalties = penalty * gram.diagonal(dim1=-2, dim2=-1)
    gram += penalties.where(penalties > 0, 1).diag_embed()
    return torch.linalg.solve(gram, inputs.mT.double()).float() @ targets


class _SparseScores:
    """A linear stand-in for a mixture of sparse products.

    A term bends a sum of entries, where this sums bent entries. Gains by the length of a history,
    which are fitted on a sample of true scores, make up most of the difference.
    """

    def __init__(self, mixture: Mixture, histories: Histories, num_items: int) -> None:
        self.mixture = mixture
        self.histories = histories
        self.num_items = num_items
        self.usual_length = histories.lengths.median().clamp_min(1)
        self.factors = [self._bent(term) for term in mixture.terms.values()]

    def projection(self) -> tuple[Tensor, Tensor]:
        basis = self._leading_directions()
        tables = [_times(factors[1:], basis) for factors in self.factors]

        def sums_of(rows: Tensor) -> list[Tensor]:
            pairs = zip(self.factors, tables, strict=True)
            sums = [factors[0].select(rows).times(table) for factors, table in pairs]
            return [*sums, torch.ones(1, basis.size(1))]

        # Each direction has a regression of its own, on each sum at each power of the length.
        sample = sample_of(self.histories, _USERS_FOR_GAINS)
        powers = self._powers(sample)
        inputs = torch.cat([own.t()[:, :, None] * powers for own in sums_of(sample)], 2)
        true = _coordinates(self.mixture, self.histories.select(sample), basis)
        gains = ridge(inputs, true.t()[:, :, None], _GAINS_PENALTY)[:, :, 0].t()

        users = torch.zeros(len(self.histories), basis.size(1))
        blocks = torch.arange(len(users)).split(_USERS_IN_A_BLOCK)
        for rows in progress.bar("users' vectors", blocks):
            powers = self._powers(rows)
            for sums, own in zip(sums_of(rows), gains.split(len(_DAMPINGS)), strict=True):
                users[rows[0] : rows[-1] + 1].addcmul_(sums, powers @ own)
        return users, basis

    def _bent(self, term: Term) -> Factors:
        *first, last = term.scorer.factors(self.histories) or []
        values = term.apply(last.values, self.usual_length[None])
        return [*first, last._replace(values=values, num_columns=self.num_items)]

    def _powers(self, rows: Tensor) -> Tensor:
        lengths = self.histories.lengths[rows, None].clamp_min(1)
        return (lengths / self.usual_length) ** -_DAMPINGS

    def _leading_directions(self) -> Tensor:
        """Two rounds of subspace iteration, in which long histories count no more than short."""
        sample = sample_of(self.histories, max(_USERS_FOR_DIRECTIONS, self.num_items))
        weights = 1 / self.histories.lengths[sample, None].clamp_min(1)
        forward = [[rows.select(sample), *others] for rows, *others in self.factors]
        backward = [list(map(_transposed, reversed(factors))) for factors in forward]
        start = _random_start(len(sample), self.num_items) * weights.sqrt()
        basis = _orthonormal(_sum_of(backward, start))
        return _orthonormal(_sum_of(backward, _sum_of(forward, basis) * weights))


def _coordinates(mixture: Mixture, histories: Histories, basis: Tensor) -> Tensor:
    directions = basis.t().contiguous()

    def projected(rows: Tensor) -> list[Tensor]:
        return [ops.product(mixture.total(histories.select(rows)), directions)]

    return by_blocks(projected, torch.arange(len(histories)), len(basis))[0]


def _random_start(rows: int, num_items: int) -> Tensor:
    return torch.randn(rows, min(_CHANNELS, num_items), generator=torch.Generator().manual_seed(0))


def _transposed(matrix: ops.SparseRows) -> ops.SparseRows:
    """Through SciPy, which is several times quicker than ``SparseRows.transposed``."""
    return ops.SparseRows.from_scipy(matrix.to_scipy().T)


def _times(factors: Factors, dense: Tensor) -> Tensor:
    for factor in reversed(factors):
        dense = factor.times(dense)
    return dense


def _sum_of(products: Iterable[Factors], dense: Tensor) -> Tensor:
    first, *others = products
    total = _times(first, dense)
    for factors in others:
        total += _times(factors, dense)
    return total


def _orthonormal(columns: Tensor) -> Tensor:
    """Their principal directions, from the Gram matrix, which is several times quicker than QR."""
    rows = columns.t().contiguous()
    energies, turn = torch.linalg.eigh(ops.product(rows, rows).double())
    scales = energies.rsqrt().where(energies > _FAINTEST * energies[-1], 0)
    return ops.product(columns, (turn * scales).t().float().contiguous())
