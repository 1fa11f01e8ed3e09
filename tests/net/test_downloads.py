"""`pretrained_file` keeps only what the hub announced, and gets it through a bad network."""

import fcntl
import random
import threading
import time

import pytest

from tests.net.hub import Answer, hash_of

BIG = random.Random(0).randbytes(300_000)
SMALL = b'{"layers": 12}'
LOGIN = b"<html>Please log in</html>"
TOKEN = "hf_madeUp"


def content_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size > 0]


def refuse(status, **headers):
    return lambda _: Answer(status, {"Retry-After": "0", **headers})


def cut(size):
    return lambda answer: answer.but(cut=size)


def test_other_bytes_than_were_announced_are_not_cached(hub, start, cache):
    hub.push("a/b", {"big": BIG, "small": SMALL})
    program = start()
    no_length = {"Content-Length": None}
    for file, wrong, words in [
        ("big", Answer(body=LOGIN), f"announced 300000 bytes, and {len(LOGIN)} came"),
        ("big", Answer(body=BIG[::-1]), f"announced the SHA-256 {hash_of(BIG)}"),
        ("big", Answer(body=BIG + b"!", headers=no_length), "and more came"),
        ("big", Answer(206, {"Content-Range": "bytes 5-299999/300000"}, BIG[5:]), "another range"),
        ("small", Answer(body=SMALL.upper()), f"announced the git id {hash_of(SMALL)}"),
    ]:
        hub.rule = lambda request, _, wrong=wrong: wrong if request.command == "GET" else None
        assert words in program.error("a/b", file)
        assert content_in(cache) == []
    hub.first(lambda _: Answer(body=LOGIN))
    assert (program.read("a/b", "big"), program.read("a/b", "small")) == (BIG, SMALL)


def test_an_answer_that_is_no_hubs_is_refused(hub, start, tmp_path):
    commit = hub.push("a/b", {"small": SMALL})
    program = start()
    for revision, changes, words in [
        ("main", {"X-Repo-Commit": None}, "names no commit"),
        ("main", {"X-Repo-Commit": "../../../../out"}, "names no commit"),
        (commit, {"X-Repo-Commit": "0" * 40}, f"not for {commit}"),
        ("main", {"ETag": '"../../../../out"'}, "no SHA-256 or git id"),
    ]:
        hub.rule = lambda _, right, changes=changes: right.but(headers=right.headers | changes)
        assert words in program.error("a/b", "small", revision=revision)
    hub.rule = lambda request, _: Answer(307, {"Location": request.path})
    assert "redirected more than 10 times" in program.error("a/b", "small")
    hub.rule = lambda *_: Answer(302, {"Location": (tmp_path / "token").as_uri()})
    assert "not http:// or https://" in program.error("a/b", "small")
    assert content_in(tmp_path) == []


def test_passing_faults_are_tried_again(hub, start):
    program = start()
    for model, server, method in [
        ("a/1", hub, "HEAD"),
        ("a/2", hub, "GET"),
        ("a/3", hub.storage, "GET"),
    ]:
        hub.push(model, {"big": BIG})
        left = server.first(refuse(0), *map(refuse, [408, 429, 500, 502, 503, 504]), method=method)
        assert program.read(model, "big") == BIG
        assert left == []


def test_tries_are_bounded_and_the_hubs_waits_are_obeyed(hub, start):
    hub.push("a/b", {"small": SMALL})
    program = start()
    hub.rule = lambda _, right: refuse(503)(right)
    assert "answered 503 (tried 8 times)" in program.error("a/b", "small")
    assert len(hub.seen) == 8
    for headers in [
        {"Retry-After": "7200"},
        {"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"},
        {"RateLimit": '"resolvers";r=0;t=7200'},
    ]:
        hub.rule = lambda *_, headers=headers: Answer(429, headers)
        assert "asks for a wait of" in program.error("a/b", "small")
    times = []

    def rule(*_):
        times.append(time.monotonic())
        return Answer(429, {"Retry-After": "1"}) if len(times) == 1 else None

    hub.rule = rule
    assert program.read("a/b", "small") == SMALL
    assert times[1] - times[0] >= 1


def test_a_dropped_download_goes_on_where_it_was(hub, start):
    program = start()

    def ranges(model, *faults):
        hub.push(model, {"big": BIG})
        hub.storage.seen.clear()
        hub.storage.first(*faults)
        assert program.read(model, "big") == BIG
        return [request.headers["Range"] for request in hub.storage.seen]

    # More drops than there are retries: progress makes up for each.
    assert ranges("a/cut", *[cut(1000)] * 9) == [None] + [f"bytes={i}000-" for i in range(1, 10)]
    assert ranges("a/no-ranges", cut(1000), lambda _: Answer(body=BIG)) == [None, "bytes=1000-"]
    unmarked = Answer(body=BIG[:1000], headers={"Content-Length": None})
    assert ranges("a/no-length", lambda _: unmarked) == [None, "bytes=1000-"]
    bad_start = Answer(body=bytes(len(BIG)), cut=1000)
    assert ranges("a/bad-start", lambda _: bad_start) == [None, "bytes=1000-", None]


def test_the_next_process_goes_on_with_a_killed_ones_download(hub, start, cache):
    hub.push("a/b", {"big": BIG})
    asked_again = threading.Event()

    def wait_long(_):
        asked_again.set()
        return Answer(503, {"Retry-After": "500"})

    hub.storage.first(cut(1000), wait_long)
    first = start()
    first.begin("a/b", "big")
    assert asked_again.wait(120)
    first.kill()
    assert start().read("a/b", "big") == BIG
    assert hub.storage.seen[-1].headers["Range"] == "bytes=1000-"
    assert list(cache.rglob("*.incomplete")) == []


def test_a_forked_helper_does_not_keep_a_killed_downloads_lock(hub, start, cache):
    hub.push("a/b", {"big": BIG})
    is_downloading = threading.Event()

    def wait_long(_):
        is_downloading.set()
        return Answer(503, {"Retry-After": "500"})

    hub.storage.first(wait_long)
    first = start()
    first.begin("a/b", "big", fork=True)
    assert is_downloading.wait(120)
    (path,) = cache.rglob("*.lock")
    with first.process.stdin as helpers_input, open(path) as lock:
        print(file=helpers_input, flush=True)
        assert first.reply() == {"helper": True}
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        first.kill()
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert start().read("a/b", "big") == BIG


def test_processes_share_one_download(hub, start):
    hub.push("a/b", {"big": BIG})
    all_have_asked = threading.Barrier(3)

    def rule(request, _):
        if request.command == "HEAD":
            all_have_asked.wait(120)

    hub.rule = rule
    programs = [start() for _ in range(3)]
    for program in programs:
        program.begin("a/b", "big")
    assert len({program.reply()["path"] for program in programs}) == 1
    assert programs[0].read("a/b", "big") == BIG
    assert len(hub.storage.seen) == 1


def test_the_token_goes_to_the_hub_and_to_no_other_port(hub, start):
    hub.push("a/new", {"big": BIG})

    def renamed(request, _):
        if request.path.startswith("/a/old/"):
            return Answer(307, {"Location": request.path.replace("old", "new", 1)})
        return None

    hub.rule = renamed
    program = start(HF_TOKEN=TOKEN)
    assert program.read("a/old", "big") == BIG
    assert {request.headers["Authorization"] for request in hub.seen} == {f"Bearer {TOKEN}"}
    assert [request.headers["Authorization"] for request in hub.storage.seen] == [None]
    hub.rule = lambda *_: Answer(401, {"X-Error-Message": f"{TOKEN} has expired"})
    assert "'*** has expired'" in program.error("a/new", "other")


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({}, "Bearer from-login"),
        ({"HF_TOKEN": " from-variable\n"}, "Bearer from-variable"),
        ({"HF_HOME": "~/home"}, "Bearer from-home"),
        ({"HF_TOKEN_PATH": "${HOME}/home/token"}, "Bearer from-home"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_the_token_is_found_where_huggingface_hub_finds_it(hub, start, tmp_path, variables, header):
    for folder, token in [(".cache/huggingface", "from-login\n"), ("home", "from-home")]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "token").write_text(token)
    hub.push("a/b", {"small": SMALL})
    start(**variables).path("a/b", "small")
    assert {request.headers["Authorization"] for request in hub.seen} == {header}


def test_what_is_missing_is_named_after_one_request(hub, start, cache):
    hub.push("a/b", {"small": SMALL})
    program = start()
    assert "no such model, or it is private" in program.error("a/absent", "small")
    assert "no such revision" in program.error("a/b", "small", revision="v9")
    assert "no such file" in program.error("a/b", "absent")
    hub.rule = lambda *_: Answer(403, {"X-Error-Code": "GatedRepo"})
    assert "gated: accept its terms on its page, and set HF_TOKEN" in program.error("a/b", "small")
    for model in ["./no/folder", "a/../b", "a--b", "a/b?c"]:
        assert "expected a folder, or a name" in program.error(model, "small")
    for name in ["../w", "/w", "a//w", "", "w\n"]:
        assert "no '..'" in program.error("a/b", name)
        assert "no '..'" in program.error("a/b", "small", revision=name)
    assert len(hub.seen) == 4
    assert content_in(cache) == []
