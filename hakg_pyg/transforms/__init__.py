"""Finding and marking the hierarchical relations of a knowledge graph."""

from typing import TYPE_CHECKING

from hakg_pyg.lazy import on_first_use
from hakg_pyg.transforms.hierarchy import apex_side, krackhardt_scores

if TYPE_CHECKING:
    from hakg_pyg.transforms.knowledge import Knowledge
    from hakg_pyg.transforms.mark_hierarchy import MarkHierarchy

__all__ = ["Knowledge", "MarkHierarchy", "apex_side", "krackhardt_scores"]

# These load PyG.
__getattr__ = on_first_use(__name__, Knowledge="knowledge", MarkHierarchy="mark_hierarchy")
