import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from hakg_pyg.data import TARGET
from hakg_pyg.datasets import AlibabaIFashion, LastFM, resolve
from hakg_pyg.datasets.download import blob_hash
from hakg_pyg.errors import HAKGError

FILES = {"train.txt": "0 0 1\n1 2\n", "test.txt": "0 2\n", "kg_final.txt": "0 0 3\n3 7 4\n"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder from which a local server hands out a tiny Alibaba-iFashion."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(AlibabaIFashion.source, "url", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(
            AlibabaIFashion.source, "blobs", {name: blob_hash(folder / name) for name in FILES}
        )
        yield folder
        server.shutdown()


def test_the_hash_is_gits(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert blob_hash(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_the_graph_follows_pygs_convention(served, tmp_path):
    published = AlibabaIFashion(tmp_path / "root")
    data = published[0]
    assert data.validate()
    assert data[TARGET].edge_index.tolist() == [[0, 0, 1], [0, 1, 2]]
    assert data[TARGET].edge_label_index.tolist() == [[0], [2]]
    assert data["item", "rev_interacts", "user"].edge_index.tolist() == [[0, 1, 2], [0, 0, 1]]
    assert data["entity", "fact", "entity"].edge_type.tolist() == [1]
    assert published.to_dataset().hierarchical == [1]


def test_last_fm_takes_its_leaked_pairs_out_of_training(tmp_path, monkeypatch):
    """As in the published files, pairs repeat within each file and across the two."""
    files = FILES | {"train.txt": "0 0 1 2 1 \n1 2 2\n2 1 0\n", "test.txt": "0 2 1 2\n1 2\n2 2\n"}
    raw = tmp_path / "last-fm/raw"
    raw.mkdir(parents=True)
    for name, text in files.items():
        (raw / name).write_text(text)
    monkeypatch.setattr(LastFM.source, "url", "http://127.0.0.1:1")  # unused: nothing is missing
    monkeypatch.setattr(LastFM.source, "blobs", {name: blob_hash(raw / name) for name in files})

    data = resolve("last-fm", root=tmp_path, valid_share=0)
    graph = LastFM(tmp_path / "last-fm")[0][TARGET]
    assert data.train.tolist() == graph.edge_index.tolist() == [[0, 2, 2], [0, 0, 1]]
    assert data.test.tolist() == graph.edge_label_index.tolist() == [[0, 0, 1, 2], [1, 2, 2, 2]]
    assert (raw / "train.txt").read_text() == files["train.txt"]


def test_a_name_downloads_once(served, tmp_path):
    first = resolve("alibaba-ifashion", root=tmp_path)
    (served / "train.txt").unlink()
    assert resolve("Alibaba-iFashion", root=tmp_path).train.equal(first.train)
    (tmp_path / "alibaba-ifashion/raw/test.txt").write_text("1 0\n")
    with pytest.warns(UserWarning, match="not the published file"):
        assert resolve("alibaba-ifashion", root=tmp_path).test.tolist() == [[1], [0]]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("0")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(served, tmp_path, damage):
    damage(served / "test.txt")
    with pytest.raises(HAKGError, match="get test.txt, kg_final.txt from http.* put them in .*raw"):
        AlibabaIFashion(tmp_path / "root")
    assert [path.name for path in (tmp_path / "root/raw").iterdir()] == ["train.txt"]


def test_an_existing_path_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").write_text("user,item\nu,a\n")
    assert resolve("demo").user_ids == ["u"]
    with pytest.raises(HAKGError, match="nor a built-in set .*yelp2018"):
        resolve("yelp")
