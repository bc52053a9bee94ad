"""The ``evaluate`` command."""

from argparse import Namespace
from dataclasses import replace

from hakg_pyg.cli.printing import APPROXIMATE, Output, cell, of_metrics
from hakg_pyg.evaluation import METRICS
from hakg_pyg.recommender import TrainedModel
from hakg_pyg.scorers import Mixture, Term
from hakg_pyg.scorers.repeats import fit_own_counts
from hakg_pyg.text import table


def evaluate(args: Namespace) -> Output:
    """Measure a model on its test split, with one ranking for all the cut-offs."""
    model = TrainedModel.load(args.run)
    cutoffs = list(dict.fromkeys(args.k or [20]))
    if args.keep_seen or args.again:
        return _with_repeats(model, cutoffs, args.again)
    result = model.evaluate(max(cutoffs))
    metrics = model.report(result.at(cutoffs[0]))
    # The model has since learned the validation pairs, so they cannot be ranked at another length.
    validation = model.metrics.get("validation", {})
    if validation.keys() == metrics["test"].keys():
        metrics["validation"] = validation
    value, text = of_metrics(metrics)

    figures = result.summary(cutoffs, model.data.popularity("train", "valid"))
    if figures:
        text += "\n\n" + table(["k", *METRICS], _rows(figures, cutoffs))
    return value | {"test_metrics": figures}, text


def _with_repeats(model: TrainedModel, cutoffs: list[int], again: bool) -> Output:
    """Lists that hold a user's own items, beside a count of those."""
    known = model.data.as_training("train", "valid")
    counting = replace(model, tested=Mixture({"own-counts": Term(fit_own_counts(known))}))
    results = {
        name: own.evaluate(max(cutoffs), hide_seen=False, again=again)
        for name, own in {"model": model, "own counts": counting}.items()
    }
    popularity = known.popularity("train")
    figures = {name: result.summary(cutoffs, popularity) for name, result in results.items()}
    value = {
        "test": results["model"].at(cutoffs[0]).means(),
        "test_metrics": figures["model"],
        "own_counts": figures["own counts"],
    }
    if not figures["model"]:
        return value, "The test split holds nothing that such a list could find."
    rows = [[name, *row] for name, own in figures.items() for row in _rows(own, cutoffs)]
    text = table(["", "k", *METRICS], rows)
    if results["model"].is_approximate:
        return value | {"approximate": True}, f"{text}\n{APPROXIMATE}"
    return value, text


def _rows(figures: dict[str, float], cutoffs: list[int]) -> list[list[str]]:
    return [[str(k), *(cell(figures[f"{name}@{k}"]) for name in METRICS)] for k in cutoffs]
