"""The command line's grammar."""

import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from hakg_pyg import __version__
from hakg_pyg.cli.data_arguments import add_data_arguments
from hakg_pyg.text import printable

_IDS: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "ID"}


class _Parser(ArgumentParser):
    _words: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._words = sys.argv[1:] if args is None else list(args)
        return super().parse_known_args(self._words, namespace)

    def error(self, message: str) -> NoReturn:
        message += self._advice_on_dashes(message)
        self.exit(2, f"error: {printable(message)} (see {self.prog} --help)\n")

    def _advice_on_dashes(self, message: str) -> str:
        """An id such as ``-u1x`` passes for a flag, unless ``=`` joins it to its own."""
        flag = ""
        for before, word in pairwise(self._words):
            flag = before.partition("=")[0] if before.startswith("--") else flag
            lacks_value = before == flag and message.startswith(f"argument {flag}: expected")
            is_left_over = message.startswith("unrecognized") and word in message.split()
            is_dashed = word.startswith("-") and word not in self._option_string_actions
            if flag and is_dashed and (lacks_value or (is_left_over and word[:2] != "--")):
                return f"; write a value that starts with a dash as {flag}={shlex.quote(word)}"
        return ""


def build_parser() -> ArgumentParser:
    """The parser. A command sets ``function`` to its ``module:function`` in this package."""
    parser = _Parser(prog="hakg", description="Knowledge-aware recommendation in hyperbolic space.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module, add_arguments, text in (
        ("train", "training", _train, "train a model"),
        ("evaluate", "evaluation", _evaluate, "measure a model on its test split"),
        ("recommend", "serving", _recommend, "list the best items for users"),
        ("explain", "serving", _explain, "say what a score is made of"),
        ("similar", "serving", _similar, "list the items most like one"),
        ("audience", "serving", _audience, "list the users who most want an item"),
        ("add", "add_remove", _add, "add a new item to a model, by its name or its facts"),
        ("remove", "add_remove", _remove, "remove items or users from a model"),
        ("update", "updating", _update, "teach a model new rows, items and facts"),
        ("export", "serving", _export, "write vectors for an inner-product index"),
        ("plot", "studies", _plot, "draw a run"),
        ("inspect", "inspect", add_data_arguments, "describe a data set"),
        ("compare", "studies", _compare, "set recipes and tuned baselines side by side"),
        ("tune", "studies", _tune, "search for a recipe's best settings on validation data"),
    ):
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(function=f"{module}:{name}")
        command.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
        add_arguments(command)
    return parser


def _train(parser: ArgumentParser) -> None:
    _add_training(parser, "RUN")
    _add_seed(parser)
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", action="store_true", help="continue an interrupted run")
    again.add_argument("--overwrite", action="store_true", help="replace the run that is in RUN")
    add_data_arguments(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _add_run(parser)
    _add_cutoffs(parser)
    _add_repeats(parser)


def _recommend(parser: ArgumentParser) -> None:
    _add_run(parser)
    who = _add_user(parser, nargs="+", action="extend")
    who.add_argument("--all", action="store_true", help="every user")
    who.add_argument("--visitor", action="store_true", help="someone with no history")
    who.add_argument("--basket", **_IDS, help="what completes a basket of these items")
    _add_k(parser)
    _add_filters(parser)
    parser.add_argument("--reasons", action="store_true", help="add a reason for the customer")
    text = "a reason's sentence: liked, basket, shared, again, popular, different or a relation's"
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--wording", type=_setting, **repeated, metavar="KIND=TEXT", help=text)
    text = "keep a relation, or a RELATION:VALUE, out of the reasons; repeat for more"
    parser.add_argument("--without-fact", **repeated, metavar="FACT", help=text)
    text = "never give these items as a reason"
    parser.add_argument("--without-item", **_IDS, default=[], help=text)
    _add_repeats(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a .csv, .tsv or .parquet file")


def _explain(parser: ArgumentParser) -> None:
    _add_run(parser)
    _add_user(parser)
    _add_item(parser)
    text = "items, and paths for each, to show (default: 3)"
    parser.add_argument("--top", type=_count, default=3, help=text)
    _add_repeats(parser)


def _similar(parser: ArgumentParser) -> None:
    _add_run(parser)
    _add_item(parser)
    _add_k(parser)
    _add_filters(parser)


def _audience(parser: ArgumentParser) -> None:
    _add_run(parser)
    _add_item(parser)
    _add_k(parser)


def _add(parser: ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument("--item", required=True, metavar="ID", help="the new item's id")
    parser.add_argument("--name", help="its title")
    text = "a fact such as brand Acme, or a column's text or vector; repeat for more"
    fact = ("RELATION", "VALUE")
    parser.add_argument("--fact", nargs=2, action="append", default=[], metavar=fact, help=text)
    text = "the item may exist; these facts then replace its own"
    parser.add_argument("--replace", action="store_true", help=text)


def _remove(parser: ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument("--item", **_IDS, default=[], help="never list these items again")
    parser.add_argument("--user", **_IDS, default=[], help="delete these users and their rows")
    parser.add_argument("--undo", action="store_true", help="list the items again")


def _update(parser: ArgumentParser) -> None:
    _add_run(parser)
    _add_device(parser)
    add_data_arguments(parser, new_rows=True)


def _export(parser: ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.npz", help="where to write"
    )


def _plot(parser: ArgumentParser) -> None:
    _add_run(parser)
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: RUN/plots")


def _compare(parser: ArgumentParser) -> None:
    _add_training(parser, "FOLDER")
    text = "baselines, rivals such as kgat, and recipes (default: eleven baselines and --recipe)"
    parser.add_argument("--methods", nargs="+", action="extend", metavar="NAME", help=text)
    parser.add_argument("--seeds", type=_count, default=3, help="how many (default: 3)")
    text = "the most trials of each baseline that learns by gradient (default: no limit)"
    parser.add_argument("--max-trials", type=_count, metavar="N", help=text)
    text = "end each training with the first epoch that passes this time (default: no limit)"
    parser.add_argument("--max-minutes", type=float, metavar="M", help=text)
    text = "train on a shuffled graph and on none too (default: unless --methods is given)"
    parser.add_argument("--graph-check", action=BooleanOptionalAction, help=text)
    parser.add_argument("--ablations", action="store_true", help="the paper's Tables 3 to 6")
    text = "hyperbolic against Euclidean at 4 to 64 channels"
    parser.add_argument("--geometry", action="store_true", help=text)
    _add_cutoffs(parser)
    _add_repeats(parser)
    add_data_arguments(parser)


def _tune(parser: ArgumentParser) -> None:
    _add_training(parser, "FOLDER")
    text = "the most trials, earlier ones included (default: 20, unless --minutes is given)"
    parser.add_argument("--trials", type=_count, help=text)
    parser.add_argument("--minutes", type=float, help="start no trial after they took this long")
    text = "choose only this setting, from these values; repeat for more (default: a usual set)"
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=A,B,..."}
    parser.add_argument("--try", dest="grid", type=_setting, **repeated, help=text)
    _add_seed(parser)
    add_data_arguments(parser)


def _add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder that hakg train wrote")


def _add_training(parser: ArgumentParser, folder: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=folder, help="where to write")
    text = (
        "default, paper, released, a baseline or a TOML file; "
        "add a group of settings as in default+net-only or released+yelp2018"
    )
    parser.add_argument("--recipe", default="default", help=text)
    text = "change a setting of the recipe, such as epochs=5; repeat for more"
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help=text
    )
    _add_device(parser)


def _add_seed(parser: ArgumentParser) -> None:
    text = "decides all that is random (default: 0)"
    parser.add_argument("--seed", type=int, default=0, help=text)


def _add_item(parser: ArgumentParser) -> None:
    text = "an item's id, or a name that only it has"
    parser.add_argument("--item", required=True, metavar="ID", help=text)


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")


def _add_k(parser: ArgumentParser) -> None:
    parser.add_argument("-k", type=_count, default=20, help="the length of a list (default: 20)")


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--allow", **_IDS, help="only these items")
    parser.add_argument("--deny", **_IDS, help="never these items")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    text = "only items with this fact; repeat for more values of a relation, or more relations"
    parser.add_argument("--where", type=_setting, **repeated, metavar="RELATION=VALUE", help=text)
    text = "at most N items with the same value, such as brand=2; repeat for more"
    parser.add_argument("--max-per", type=_limit, **repeated, metavar="RELATION=N", help=text)
    text = "from 0 to 1, how far popular items give way to less known ones (default: 0)"
    parser.add_argument("--discovery", type=float, default=0.0, metavar="X", help=text)


def _add_repeats(parser: ArgumentParser) -> None:
    text = "for lists of what a user will take next, old or new"
    parser.add_argument("--keep-seen", action="store_true", help=text)
    parser.add_argument("--again", action="store_true", help="for lists of only a user's own items")


def _add_cutoffs(parser: ArgumentParser) -> None:
    text = "the list lengths to measure at, as in 10,20,50 (default: 20)"
    parser.add_argument("-k", type=_counts, action="extend", metavar="K[,K...]", help=text)


def _add_user(parser: ArgumentParser, **of_user: Any) -> Any:
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("--user", metavar="ID", help="a known user", **of_user)
    text = "the items of a new user, oldest first"
    who.add_argument("--items", **_IDS, help=text)
    return who


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return name.strip(), value.strip()


def _limit(text: str) -> tuple[str, int]:
    relation, count = _setting(text)
    return relation, _count(count)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part.strip()) for part in text.split(",")]
