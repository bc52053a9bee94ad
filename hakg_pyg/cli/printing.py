"""A command's result, as JSON and for people."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from hakg_pyg.text import printable

Output = tuple[Any, str]  # what --json prints, and what is printed without it
Stream = Iterator[str]  # a result that is printed as it is made, since it may be large
APPROXIMATE = "approximate: the catalogue is large, so only candidates were ranked, as in its lists"


def allow_any_text() -> None:
    """Make files and pipes UTF-8, where Windows has a code page that lacks most letters.

    A terminal keeps its encoding, and spells out what it cannot show.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def log(message: str) -> None:
    """Say something on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def cell(value: object) -> str:
    """A value as a table shows it."""
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def line(values: dict[str, Any]) -> str:
    """Named values, one after another."""
    named = [f"{name.replace('_', ' ')} {cell(value)}" for name, value in values.items()]
    return ", ".join(named) or "none"


def of_metrics(metrics: dict[str, Any]) -> Output:
    """The validation and test figures, and those of any groups that the test falls into."""
    shown = {name: metrics.get(name, {}) for name in ("validation", "test")}
    lines = [f"{name}: {line(values)}" for name, values in shown.items() if name in metrics]
    groups = metrics.get("test_groups", {})
    if len(groups) > 1:
        lines += [f"  {name}: {line(values)}" for name, values in groups.items()]
    if "repeats" in metrics:
        shown["repeats"] = metrics["repeats"]
        lines.append(
            f"{metrics['repeats']:.0%} of what users took in the test they had had before, which "
            "these figures leave out: --keep-seen and --again list and measure that too"
        )
    if metrics.get("approximate"):
        shown["approximate"] = True
        lines.append(APPROXIMATE)
    return shown | {"test_groups": groups}, "\n".join(lines)
