"""Recipes, training and evaluation."""

from hakg_pyg.train.evaluation import Evaluation, evaluate
from hakg_pyg.train.recipe import Recipe, built_in, load_recipe
from hakg_pyg.train.run import train
from hakg_pyg.train.trained import TrainedModel

__all__ = ["Evaluation", "Recipe", "TrainedModel", "built_in", "evaluate", "load_recipe", "train"]
