"""Run the tutorial's commands in a scratch folder, and put what they print on its page."""

import asyncio
import io
import json
import re
import runpy
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from fastapi import FastAPI

from hakg_pyg.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/tutorial.md"
# A command, and the lines up to the next command or the end of its block.
STEP = re.compile(r"^\$ (?P<command>.*)\n(?P<output>(?:(?!\$ |```).*\n)*)", re.MULTILINE)


class Terminal(io.StringIO):
    """Keeps what is printed, but for progress bars, which move the cursor."""

    def write(self, text: str) -> int:
        return 0 if "\r" in text or "\x1b" in text else super().write(text)


def hakg(arguments: list[str]) -> str:
    """What the command prints. A table of reasons loses the score's parts, to fit the page."""
    with redirect_stdout(Terminal()) as terminal, redirect_stderr(terminal):
        status = main(arguments)
    if status != 0:
        raise RuntimeError(terminal.getvalue())
    lines = [line for line in terminal.getvalue().splitlines() if line]
    if lines[0].endswith("  reason"):
        start, stop = lines[0].index("behaviour"), lines[0].index("reason")
        lines = [f"{line[:start]}…  {line[stop:]}" for line in lines]
    return "".join(f"{line}\n" for line in lines)


async def curl(app: FastAPI, url: str, _flag: str = "", body: str = "") -> str:
    """What curl would print. The request goes straight to the service, and uses no port."""
    method, rows = ("POST", json.loads(body)) if body else ("GET", None)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        response = await client.request(method, f"http://{url}", json=rows)
    return f"{response.raise_for_status().text}\n"


def renewed(page: str) -> str:
    """Runs the page's commands in the current folder, and returns it with their output."""
    services = []

    def output_of(step: re.Match[str]) -> str:
        match shlex.split(step["command"]):
            case ["hakg", *arguments]:
                return hakg(arguments)
            case ["head", "-n", count, name]:
                return "".join(Path(name).read_text().splitlines(keepends=True)[: int(count)])
            case ["cat", name]:  # a file that the reader is to write
                Path(name).write_text(step["output"])
                return step["output"]
            case ["python", "-c", code]:
                exec(code, {})
                return ""
            case ["python", "examples/service.py", run, "&"]:
                create_app = runpy.run_path(str(ROOT / "examples/service.py"))["create_app"]
                services.append(create_app(Path(run)))
                return ""
            case ["curl", *arguments]:
                return asyncio.run(curl(services[-1], *arguments))
        raise ValueError(f"cannot run {step['command']}")

    return STEP.sub(lambda step: f"$ {step['command']}\n{output_of(step)}", page)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        PAGE.write_text(renewed(PAGE.read_text("utf-8")), "utf-8")
