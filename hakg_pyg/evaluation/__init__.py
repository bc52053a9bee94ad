"""Ranking all items, and the metrics of such rankings."""

from hakg_pyg.evaluation.metrics import METRICS, Evaluation, evaluate
from hakg_pyg.evaluation.nearest import SURPLUS, is_large
from hakg_pyg.evaluation.ranking import (
    ScoreFunction,
    block_width,
    in_blocks,
    inner_product,
    rank,
    rank_nearly,
)

__all__ = [
    "METRICS",
    "SURPLUS",
    "Evaluation",
    "ScoreFunction",
    "block_width",
    "evaluate",
    "in_blocks",
    "inner_product",
    "is_large",
    "rank",
    "rank_nearly",
]
