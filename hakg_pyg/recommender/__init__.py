"""A trained model in use, in the user's own ids."""

from hakg_pyg.recommender.output import write_table
from hakg_pyg.recommender.picking import Shaping
from hakg_pyg.recommender.reasons import Wording
from hakg_pyg.recommender.recommender import Recommender
from hakg_pyg.recommender.trained import TrainedModel
from hakg_pyg.store.journal import JournalError

__all__ = ["JournalError", "Recommender", "Shaping", "TrainedModel", "Wording", "write_table"]
