"""The ``train`` command."""

from argparse import Namespace

from hakg_pyg import train as trainer
from hakg_pyg.cli.allocator import keep_freed_memory
from hakg_pyg.cli.inspect import read_data
from hakg_pyg.cli.printing import Output, log, of_metrics
from hakg_pyg.data import Dataset


def with_preset(recipe: str, data: str) -> str:
    """The paper's recipes take the published settings on the paper's data sets."""
    name, *extras = recipe.split("+")
    preset = data.lower()
    if name in ("paper", "released") and preset in trainer.built_in("presets"):
        return "+".join([name, preset, *extras])
    return recipe


def train(args: Namespace) -> Output:
    """Train a model, and give its figures."""
    recipe = trainer.load_recipe(with_preset(args.recipe, args.data)).but(**dict(args.set))

    def read() -> Dataset:
        data = read_data(args)
        keep_freed_memory()
        return data

    options = {name: getattr(args, name) for name in ("seed", "resume", "overwrite", "device")}
    model = trainer.train(read, args.out, recipe, **options)
    log(f"scorers with a weight: {', '.join(model.mixture.scorers)}")
    return of_metrics(model.metrics)
