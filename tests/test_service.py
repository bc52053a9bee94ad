"""The example service, over loopback."""

import runpy
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn

from hakg_pyg.errors import HAKGError
from hakg_pyg.recommender import Recommender
from hakg_pyg.train import train, update

ROOT = Path(__file__).parents[1]


@contextmanager
def serving(run, interval=0.05):
    """A client of the example service, which listens on a free port of its own."""
    app = runpy.run_path(str(ROOT / "examples/service.py"))["create_app"](Path(run), interval)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def items(response):
    return [row["item"] for row in response.raise_for_status().json()]


@pytest.fixture(scope="module")
def model(timed_shop):
    return train(timed_shop, progress=False, device="cpu", channels=8, epochs=2)


@pytest.fixture
def run(model, tmp_path):
    model.save_as(tmp_path / "run")
    return tmp_path / "run"


def test_lists_and_similar_items(run):
    recommender = Recommender.load(run)
    query = {"k": 3, "where": ["shelf=s0", "shelf=s1"], "deny": "i9"}
    options = query | {"where": {"shelf": ["s0", "s1"]}}
    with serving(run) as client:
        for path, expected in {
            "/users/u0/recommendations": recommender.recommend("u0", **options),
            "/users/stranger/recommendations": recommender.recommend_from([], **options),
            "/items/i8/similar": recommender.similar_items("i8", **options),
        }.items():
            assert items(client.get(path, params=query)) == expected["item"].tolist()
        assert client.get("/items/unheard-of/similar").status_code == 400
        assert client.get("/items/i8/similar?k=0").status_code == 422
        assert client.post("/interactions", json=[{"user": "ann"}]).status_code == 400


def test_sessions_carts_and_own_items(run):
    recommender = Recommender.load(run)
    session = ["i30", "i3", "i4"]
    assert not recommender.recommend_from(session).equals(recommender.bought_with(session))
    with serving(run) as client:
        for path, query, expected in [
            ("/session", {"items": session}, recommender.recommend_from(session, 10)),
            ("/cart", {"items": session}, recommender.bought_with(session, 10)),
            ("/users/u0", {"again": True}, recommender.recommend("u0", 10, again=True)),
        ]:
            found = client.get(f"{path}/recommendations", params=query)
            assert items(found) == expected["item"].tolist()


def test_new_interactions_count_at_once_and_outlast_the_service(run):
    with serving(run, interval=600) as client:
        best = items(client.get("/users/ann/recommendations"))[0]
        client.post("/interactions", json=[{"user": "ann", "item": best}]).raise_for_status()
        assert best not in items(client.get("/users/ann/recommendations"))
    assert Recommender.load(run).history("ann") == [best]


def test_odd_ids_and_blank_cells(run):
    rows = [{"user": "a/b", "item": "i1", "time": None}, {"user": "a/b", "item": "i2", "time": 9}]
    with serving(run, interval=600) as client:
        client.post("/interactions", json=rows).raise_for_status()
        for path in ("/users/a/b/recommendations", "/users/a%2Fb/recommendations"):
            assert {"i1", "i2"}.isdisjoint(items(client.get(path, params={"k": 200})))
        assert "x/y" in client.get("/items/x%2Fy/similar").json()["detail"]
        for user in ("", " ", None):
            batch = [{"user": "cy", "item": "i1"}, {"user": user, "item": "i1"}]
            assert client.post("/interactions", json=batch).status_code == 400
    saved = Recommender.load(run)
    assert sorted(saved.history("a/b")) == ["i1", "i2"]
    with pytest.raises(HAKGError, match="cy"):
        saved.history("cy")


def test_a_killed_worker_loses_no_acknowledged_row(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    kill_services = runpy.run_path(str(ROOT / "benchmarks/endure.py"))["kill_services"]
    assert kill_services(run, workers=2, kills=1) >= 20


def test_a_row_that_cannot_be_saved_is_not_acknowledged(run):
    with serving(run, interval=600) as client:
        (run / "journal.sqlite").mkdir()
        assert client.post("/interactions", json=[{"user": "ann", "item": "i1"}]).status_code == 503


def test_an_update_is_picked_up_with_no_failed_request(run, tmp_path):
    rows = [f"new {user},{item}" for user in range(30) for item in ("i5", "gadget")]
    (tmp_path / "rows.csv").write_text("\n".join(["user,item", *rows]))
    sent = []
    with serving(run) as client, ThreadPoolExecutor(1) as pool:
        updating = pool.submit(update, run, tmp_path / "rows.csv", progress=False, device="cpu")
        for number in range(3000):
            sent.append(f"shopper {number}")
            client.post("/interactions", json=[{"user": sent[-1], "item": "i1"}]).raise_for_status()
            if "gadget" in items(client.get("/items/i5/similar?k=80")):
                break
            time.sleep(0.02)
        updating.result()
        assert "gadget" in items(client.get("/items/i5/similar?k=80"))
    saved = Recommender.load(run)
    assert all(saved.history(user) == ["i1"] for user in sent)
