"""A hub and its storage on loopback, which answer as the real ones do unless a test steps in."""

import hashlib
import json
import os
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

LARGE = 1000  # A file of that size or more is kept in the storage, by its SHA-256.


@dataclass
class Answer:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut: int | None = None  # The connection is dropped after that many bytes of the body.

    def but(self, **changes):
        return replace(self, **changes)


def hash_of(content):
    if len(content) >= LARGE:
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def ranged(request, content, headers):
    if not request.headers["Range"]:
        return Answer(200, headers, content)
    start = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
    where = f"bytes {start}-{len(content) - 1}/{len(content)}"
    return Answer(206, headers | {"Content-Range": where}, content[start:])


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self)
        answer = self.server.answer(self)
        answer = self.server.rule(self, answer) or answer
        if answer.status == 0:
            return
        self.send_response(answer.status)
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.body[: answer.cut])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`rule(request, answer)` may give another answer. One of status 0 drops the connection."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Request)
        self.answer, self.seen, self.rule = answer, [], lambda *_: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def first(self, *faults, method="GET"):
        """Makes the next answers those that each fault gives for the right one."""
        left = list(faults)
        self.rule = lambda request, answer: (
            left.pop(0)(answer) if left and request.command == method else None
        )
        return left

    def downloads(self):
        return [request for request in self.seen if request.command == "GET"]

    def close(self):
        self.shutdown()
        self.server_close()


class Hub(Server):
    def __init__(self):
        super().__init__(self._resolve)
        self.refs, self.commits, self.blobs = {}, {}, {}
        self.storage = Server(lambda request: ranged(request, self.blobs[request.path[1:]], {}))

    def push(self, model, files, ref="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.refs.setdefault(model, {}).update({ref: commit, commit: commit})
        self.blobs |= {hash_of(content): content for content in files.values()}
        return commit

    def _resolve(self, request):
        model, _, rest = request.path[1:].partition("/resolve/")
        revision, file = map(unquote, rest.split("/", 1))
        if model not in self.refs:
            return Answer(401, {"X-Error-Code": "RepoNotFound"})
        if revision not in self.refs[model]:
            return Answer(404, {"X-Error-Code": "RevisionNotFound"})
        commit = self.refs[model][revision]
        headers = {"X-Repo-Commit": commit}
        content = self.commits[commit].get(file)
        if content is None:
            return Answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        tag = hash_of(content)
        if len(content) < LARGE:
            return ranged(request, content, headers | {"ETag": f'"{tag}"'})
        linked = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": len(content)}
        return Answer(302, headers | linked | {"Location": f"{self.storage.url}/{tag}"})

    def close(self):
        self.storage.close()
        super().close()


class Program:
    """A process of driver.cpp, with no settings but `variables`."""

    def __init__(self, variables):
        theirs = ("HF_", "HUGGING", "TRANSFORMERS_", "XDG_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/hub_driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=kept | {"no_proxy": "*"} | {name: str(value) for name, value in variables.items()},
        )

    def begin(self, model, file="model.safetensors", **options):
        call = {"model": str(model), "file": file, **options}
        print(json.dumps(call), file=self.process.stdin, flush=True)

    def reply(self):
        line = self.process.stdout.readline()
        assert line, self.warnings()
        return json.loads(line)

    def _field(self, name, *arguments, **options):
        self.begin(*arguments, **options)
        reply = self.reply()
        assert name in reply, reply
        return reply[name]

    def path(self, *arguments, **options):
        return Path(self._field("path", *arguments, **options))

    def read(self, *arguments, **options):
        return self.path(*arguments, **options).read_bytes()

    def error(self, *arguments, **options):
        return self._field("error", *arguments, **options)

    def weights(self, *arguments, **options):
        return self._field("weights", *arguments, load=True, **options)

    def warnings(self):
        self._errors.seek(0)
        return self._errors.read()

    def kill(self):
        self.process.kill()
        self.process.wait()
