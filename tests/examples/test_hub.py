"""`pretrained_file`, against a hub on this machine."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.examples.programs import PROBE
from tests.xla.processes import run

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        model = self.path.split("/")[2]
        self.send_response({"moved": 302, "gated": 401, "absent": 404}.get(model, 200))
        self.send_header("Location", f"http://localhost:{self.server.server_port}/store/blob")
        self.send_header("Content-Length", len(CONTENT))
        self.end_headers()
        if model != "moved":
            self.wfile.write(CONTENT[:1000] if model == "cut" else CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests = []
    settings = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"])
    settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}
    settings |= {"XDG_CACHE_HOME": tmp_path}
    server.get = lambda *words, **more: run(PROBE, "file", *words, **settings | more)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_processes_share_one_download(hub):
    with ThreadPoolExecutor() as pool:
        paths = set(pool.map(lambda _: hub.get("a/b", "w.bin", "v1").stdout, range(3)))
    assert paths == {hub.get("a/b", "w.bin", "v1", HF_HUB_OFFLINE=1).stdout}
    assert Path(*paths).read_bytes() == CONTENT
    assert hub.requests == [("/a/b/resolve/v1/w.bin", None)]


def test_a_redirect_is_followed_without_the_token(hub):
    assert Path(hub.get("a/moved", "w", HF_TOKEN="made-up").stdout).read_bytes() == CONTENT
    assert hub.requests == [("/a/moved/resolve/main/w", "Bearer made-up"), ("/store/blob", None)]


def test_a_folder_and_hugging_faces_cache_need_no_request(hub, tmp_path):
    model = tmp_path / "huggingface/hub/models--a--b"
    for path, text in [(model / "refs/main", "c0ffee"), (model / "snapshots/c0ffee/w", "")]:
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert hub.get("a/b", "w").stdout == hub.get(path.parent, "w").stdout == str(path)
    assert "expected 'x' in the folder" in hub.get(path.parent, "x", status=1).stderr
    assert hub.requests == []


@pytest.mark.parametrize(
    ("model", "file", "variables", "words"),
    [
        ("a/absent", "w", {}, "answered 404"),
        ("a/gated", "w", {}, "set HF_TOKEN"),
        ("a/cut", "w", {}, "cannot be downloaded"),
        ("a/b", "w", {"HF_HUB_OFFLINE": "TRUE"}, "HF_HUB_OFFLINE is set"),
        ("./no/folder", "w", {}, "expected a folder, or a name"),
        ("a/b", "../w", {}, "got '../w'"),
    ],
)
def test_a_failure_is_explained_and_caches_nothing(hub, tmp_path, model, file, variables, words):
    assert words in hub.get(model, file, status=1, **variables).stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
