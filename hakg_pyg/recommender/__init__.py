"""A trained model in use, in the user's own ids."""

from hakg_pyg.recommender.output import write_table
from hakg_pyg.recommender.recommender import Recommender

__all__ = ["Recommender", "write_table"]
