"""A web service over a run: lists for users, sessions and carts, similar items, and new rows.

    pip install fastapi uvicorn
    python examples/service.py runs/grocer

An interaction is on disk before it is acknowledged. Every second the service takes up whatever
others have saved in the run's folder, as `hakg update` and further workers do. It checks no one's
identity, so it listens on this machine only: put your own gateway in front of it.
"""

import argparse
import logging
import threading
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import torch
import uvicorn
from fastapi import Body, FastAPI, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import JournalError, Recommender

Row = dict[str, str | bool | int | float | None]


class Filters(BaseModel):
    """A query such as ``?k=5&where=genre=Horror&deny=12``."""

    k: int = Field(10, ge=1, le=200)
    where: list[Annotated[str, Field(pattern="=")]] = []
    deny: list[str] = []
    discovery: float = 0.0

    def options(self) -> dict[str, Any]:
        where: dict[str, list[str]] = {}
        for condition in self.where:
            relation, _, value = condition.partition("=")
            where.setdefault(relation, []).append(value)
        return self.model_dump() | {"where": where}


class ForUser(Filters):
    """With ``again``, only what the user has had. With ``hide_seen=false``, that and new items."""

    hide_seen: bool = True
    again: bool = False


class ForItems(Filters):
    """A query such as ``?items=12&items=7``."""

    items: list[str] = Field([], max_length=1000)


def shown(listed: pd.DataFrame) -> list[dict]:
    return listed[["item", "name", "score", "reason"]].to_dict("records")


def create_app(run: Path, interval: float = 1.0) -> FastAPI:
    recommender = Recommender.open(run)
    recommender.recommend_from([])  # so that no customer waits for the kernels to load
    is_stopping = threading.Event()

    def keep_in_step() -> None:
        while not is_stopping.wait(interval):
            try:
                recommender.refresh()
            except (HAKGError, OSError) as error:
                logging.warning("%s Trying again shortly.", error)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        keeper = threading.Thread(target=keep_in_step)
        keeper.start()
        yield
        is_stopping.set()
        keeper.join()

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(HAKGError)
    def refuse(request: Request, error: HAKGError) -> JSONResponse:
        status = 503 if isinstance(error, JournalError) else 400
        return JSONResponse({"detail": str(error)}, status_code=status)

    @app.get("/users/{user:path}/recommendations")
    def recommend(user: str, filters: Annotated[ForUser, Query()]) -> list[dict]:
        listed = recommender.recommend(user, unknown="popular", reasons=True, **filters.options())
        return shown(listed)

    @app.get("/session/recommendations")
    def next_in_session(oldest_first: Annotated[ForItems, Query()]) -> list[dict]:
        return shown(recommender.recommend_from(reasons=True, **oldest_first.options()))

    @app.get("/cart/recommendations")
    def complete_cart(cart: Annotated[ForItems, Query()]) -> list[dict]:
        return shown(recommender.bought_with(reasons=True, **cart.options()))

    @app.get("/items/{item:path}/similar")
    def similar(item: str, filters: Annotated[Filters, Query()]) -> list[dict]:
        listed = recommender.similar_items(item, **filters.options())
        return listed[["item", "name", "score"]].to_dict("records")

    @app.post("/interactions")
    def add(rows: Annotated[list[Row], Body(min_length=1, max_length=10_000)]) -> dict[str, int]:
        recommender.add_interactions(pd.DataFrame(rows, dtype=object), strict=True)
        return {"rows": len(rows)}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a run over HTTP.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--interval", type=float, default=1.0, help="seconds between refreshes")
    args = parser.parse_args()
    torch.set_num_threads(1)  # each request has a thread already
    warnings.filterwarnings("ignore", "Skipped unknown")
    uvicorn.run(create_app(args.run, args.interval), host="127.0.0.1", port=args.port)
