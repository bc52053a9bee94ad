"""Finding and marking the hierarchical relations of a knowledge graph."""

from hakg_pyg.transforms.hierarchy import MarkHierarchy, apex_side, krackhardt_scores
from hakg_pyg.transforms.knowledge import Knowledge

__all__ = ["Knowledge", "MarkHierarchy", "apex_side", "krackhardt_scores"]
