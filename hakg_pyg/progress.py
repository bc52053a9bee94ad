"""Progress bars on standard error. Any long loop may have one, and its caller shows or hides it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 1.0  # a loop that ends sooner draws nothing
_SECONDS_BETWEEN_LOGS = 20.0
_FORM = "{desc}: {percentage:3.0f}% |{bar:15}| {remaining} left{postfix}"
_is_shown = ContextVar("is_shown", default=False)


@contextmanager
def showing(is_shown: bool = True) -> Iterator[None]:
    """Within this block, each :func:`bar` is drawn."""
    token = _is_shown.set(is_shown)
    try:
        yield
    finally:
        _is_shown.reset(token)


def bar(stage: str, steps: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar over some steps, which is cleared at its end. ``options`` are tqdm's."""
    usual = {"delay": _QUIET_SECONDS, "leave": False, "bar_format": _FORM}
    if _is_shown.get() and not sys.stderr.isatty():  # a log keeps every drawing
        options |= {"mininterval": _SECONDS_BETWEEN_LOGS, "maxinterval": 2 * _SECONDS_BETWEEN_LOGS}
    return tqdm(steps, stage, disable=not _is_shown.get(), miniters=0, **usual | options)


def note(own: tqdm, text: str) -> None:
    """Say beside a bar what is being done."""
    own.set_postfix_str(text, refresh=False)
    own.update(0)
