"""The ``add`` and ``remove`` commands."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hakg_pyg import ops
from hakg_pyg.cli.printing import Output
from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender
from hakg_pyg.text import printable


def add(args: Namespace) -> Output:
    """Add a new item to a model, or replace an item's facts."""
    # One item takes less time than loading the kernels' compiler.
    with ops.portable(), _editing(args.run) as recommender:
        recommender.add_item(args.item, args.fact, args.name, args.replace)
    return {"item": args.item}, printable(f"{'Set' if args.replace else 'Added'} {args.item}")


def remove(args: Namespace) -> Output:
    """Remove items and users from a model."""
    if not args.item and not args.user:
        raise HAKGError("Say what to remove, with --item or --user.")
    if args.undo and args.user:
        raise HAKGError("A removed user's rows are gone, so --undo is for items only.")
    with _editing(args.run) as recommender:
        if args.undo:
            recommender.restore_items(args.item)
        elif args.item:
            recommender.remove_items(args.item)
        if args.user:
            recommender.remove_users(args.user)
    text = f"{'Restored' if args.undo else 'Removed'} {', '.join(args.item + args.user)}"
    return {"items": args.item, "users": args.user}, printable(text)


@contextmanager
def _editing(run: Path) -> Iterator[Recommender]:
    recommender = Recommender.load(run)
    yield recommender
    recommender.save(run, overwrite=True)  # which keeps what others have saved meanwhile
