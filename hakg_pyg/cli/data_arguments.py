"""The DATA argument and the flags that say how to read it, for every command that takes data."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hakg_pyg.data import Dataset

_PREFIX = "data_option_"  # keeps these apart from the command's own arguments


def add_data_arguments(parser: ArgumentParser, new_rows: bool = False) -> None:
    """Adds DATA and its flags to a command.

    Args:
        parser: The command's parser.
        new_rows: Whether DATA adds to a data set, and so is neither built in nor split.
    """
    text = "a folder, or a table of interactions"
    if new_rows:
        text += ", items, users or triples (default: only what was added to the run)"
    else:
        text += ", or a built-in set: alibaba-ifashion, yelp2018, last-fm, demo (generated)"
    parser.add_argument("data", nargs="?" if new_rows else None, metavar="DATA", help=text)
    _add_files(parser, new_rows)
    _add_columns(parser)
    _add_values(parser)
    if not new_rows:
        _add_catalogue(parser)
        _add_splits(parser)


def data_options(args: Namespace) -> dict[str, Any]:
    """The flags that were given, as keyword arguments for the readers."""
    return {
        name.removeprefix(_PREFIX): value
        for name, value in vars(args).items()
        if name.startswith(_PREFIX)
    }


def load_data(args: Namespace) -> "Dataset":
    """Reads a command's DATA, with progress bars where that takes long."""
    from hakg_pyg.datasets import resolve
    from hakg_pyg.progress import showing

    with showing():
        return resolve(args.data, **data_options(args))


def _group(parser: ArgumentParser, title: str, description: str) -> Callable[..., None]:
    """A function that adds a flag to a new group, with its help and the option that it sets."""
    group = parser.add_argument_group(title, description)

    def add(flag: str, text: str, option: str = "", **settings: Any) -> None:
        # A flag that is not given stays unset, so the defaults live in `Options` alone.
        dest = _PREFIX + (option or flag.removeprefix("--").replace("-", "_"))
        group.add_argument(flag, dest=dest, default=SUPPRESS, help=text, **settings)

    return add


def _add_files(parser: ArgumentParser, new_rows: bool) -> None:
    add = _group(parser, "data files", "for files without the usual names; '' means none")
    several = {"action": "append", "metavar": "FILE"}
    add("--interactions", "table of users and items; repeat for more of its parts", **several)
    add("--orders", "table of orders, if the interactions are their lines", metavar="FILE")
    add("--triples", "table of head, relation and tail, or RDF; repeat for more", **several)
    add("--item-table", "items, with a column for each fact; repeat for more", "items", **several)
    add("--user-table", "users, with a column for each fact; repeat for more", "users", **several)
    if not new_rows:
        add("--valid-file", "table of validation pairs", "valid", metavar="FILE")
        add("--test-file", "table of test pairs", "test", metavar="FILE")
        add("--data-root", "where built-in sets are kept (default: data)", "root", metavar="FOLDER")


def _add_columns(parser: ArgumentParser) -> None:
    add = _group(parser, "data columns", "for columns without the usual names; '' means none")
    meanings = {
        "user": "the user in the interactions",
        "item": "the item in the interactions",
        "creator": "the artist or author, which tells apart items of one title",
        "time": "the time of an interaction",
        "time-of-day": "the time of day, if it stands apart from the date",
        "basket": "the order, invoice or session that an interaction is part of",
        "rating": "a rating, of which the upper half of the scale is a like",
        "label": "a label, which is a like if it is positive or true",
        "strength": "a quantity, count, duration or amount",
        "event": "the kind of an interaction, such as view, cart or purchase",
        "status": "says that a purchase was refunded, returned or cancelled",
        "head": "the head in the triples",
        "relation": "the relation in the triples",
        "tail": "the tail in the triples",
        "item-key": "the item's id in the item table",
        "name": "the item's name, in the item table or else in the interactions",
        "family": "the product that a row of the item table is a variant of",
    }
    for role, text in meanings.items():
        add(f"--{role}-column", text, metavar="NAME")
    text = "a column to use as a relation; repeat for more (default: all with shared values)"
    add("--fact-column", text, "fact_columns", action="append", metavar="NAME")
    text = "tables without a header are user, item, rating, time or head, relation, tail"
    add("--no-header", text, "header", action="store_false")


def _add_values(parser: ArgumentParser) -> None:
    add = _group(parser, "data values", "what the cells mean")
    add("--encoding", "of text files (default: UTF-8)", metavar="NAME")
    text = "between the values in a cell of facts (default: |, or the , or ; that a column uses)"
    add("--value-separator", text, metavar="TEXT")
    add("--date-format", "of the times, such as %%d/%%m/%%Y", metavar="FORMAT")
    text = "the lowest rating that is a like (default: the middle of the scale)"
    add("--min-rating", text, type=float, metavar="X")
    text = "a rating that means none, such as 0; repeat for more (default: as the ratings show)"
    add("--unrated", text, action="append", metavar="X")
    text = "an id that means no user or item; repeat for more (default: NULL, (not set) and such)"
    add("--placeholder", text, "placeholders", action="append", metavar="TEXT")
    text = "how strong a like an event is, 0 for none and -1 for a dislike; repeat for more"
    add("--event-strength", text, "event_strengths", type=_event, action="append", metavar="NAME=X")
    text = "ranges for a fact that is a number or date; 0 keeps the values (default: 10)"
    add("--bins", text, type=int, metavar="N")
    text = "stop if a smaller share of the items occurs in the triples (default: 0.05)"
    add("--min-coverage", text, type=float, metavar="SHARE")
    text = "a hierarchical relation; repeat for more"
    add("--hierarchical", text, action="append", metavar="RELATION")


def _add_catalogue(parser: ArgumentParser) -> None:
    add = _group(parser, "data catalogue", "what is derived from the items' facts and texts")
    text = "a path is one value, and an item does not get its categories' ancestors as facts"
    add("--no-trees", text, "trees", action="store_false")
    text = "the words of titles and descriptions do not become facts"
    add("--no-words", text, "words", action="store_false")
    text = "embed titles and descriptions with this sentence-transformers model, or folder of one"
    add("--text-model", text, metavar="NAME")


def _add_splits(parser: ArgumentParser) -> None:
    add = _group(parser, "data splits", "for the splits that the data does not come with")
    text = (
        "time: one cut for all users (default, with times); random: of each user's pairs "
        "(default, without); per-user: each user's latest share; leave-last-out: their last pair"
    )
    add("--split", text, choices=["time", "random", "per-user", "leave-last-out"])
    add("--split-seed", "decides the random split (default: 0)", type=int, metavar="N")
    add("--test-share", "of the pairs (default: 0.2)", type=float, metavar="SHARE")
    text = "of the pairs left for training (default: 0.1)"
    add("--valid-share", text, type=float, metavar="SHARE")


def _event(text: str) -> tuple[str, float]:
    name, _, strength = text.rpartition("=")
    try:
        if name:
            return name, float(strength)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not NAME=NUMBER")
