"""Progress bars on standard error. Any long loop may have one, and its caller shows or hides it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 1.0  # a loop that ends sooner draws nothing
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
    return tqdm(steps, stage, disable=not _is_shown.get(), **usual | options)
