"""Revisions, shards, and the cache that `pretrained_file` shares with `huggingface_hub`."""

import json
import os
import struct

from tests.net.hub import Answer, hash_of

INDEX = "model.safetensors.index.json"


def tensor_file(name, value):
    header = json.dumps({name: {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    return struct.pack("<Q", 1024) + header.ljust(1024).encode() + struct.pack("<f", value)


def index_of(**places):
    return json.dumps({"weight_map": places}).encode()


def sharded(value, folder=""):
    files = {f"{name}.safetensors": tensor_file(name, value) for name in "xy"}
    files |= {INDEX: index_of(x="x.safetensors", y="y.safetensors"), "config": b"%d" % value}
    return {folder + name: content for name, content in files.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_process_keeps_to_one_commit_while_main_moves(hub, start):
    hub.push("a/b", sharded(1))

    def move(*_):
        hub.push("a/b", sharded(2))

    hub.rule = move
    program = start()
    assert program.weights("a/b", INDEX) == {"x": 1, "y": 1}
    assert program.read("a/b", "config") == b"1"
    assert sum("/main/" in request.path for request in hub.seen) == 1
    assert start().weights("a/b") == {"x": 2, "y": 2}


def test_a_sharded_model_is_one_call(hub, start, tmp_path):
    hub.push("a/b", sharded(1) | sharded(2, "encoder/"))
    program = start()
    assert program.weights("a/b") == {"x": 1, "y": 1}
    assert program.weights("a/b", "encoder/model.safetensors") == {"x": 2, "y": 2}
    assert start(HF_HUB_OFFLINE="TRUE").weights("a/b") == {"x": 1, "y": 1}
    write(tmp_path / "folder", sharded(3))
    assert program.weights(tmp_path / "folder") == {"x": 3, "y": 3}
    assert "expected 'w' in the folder" in program.error(tmp_path / "folder", "w")
    hub.push("a/none", {})
    assert "its 'model.safetensors' at revision 'main'" in program.error("a/none")


def test_a_bad_index_is_refused_before_any_shard_is_fetched(hub, start):
    program = start()
    for i, (index, words) in enumerate(
        [
            (index_of(x="x.safetensors", y="../../../../../out"), "outside its folder"),
            (index_of(y="/out"), "outside its folder"),
            (index_of(y=3), "the name of a shard"),
            (b"[" * 300_000, "nests deeper than"),
            (b"<html>", "JSON is broken"),
        ]
    ):
        hub.push(f"a/{i}", sharded(1) | {INDEX: index})
        error = program.error(f"a/{i}")
        assert words in error and INDEX in error
    assert all("/model.safetensors" in request.path for request in hub.seen)


def test_the_layout_is_that_of_huggingface_hub(hub, start, cache, tmp_path):
    name, content = "sub folder/.é+1#.bin", b"content"
    commit = hub.push("a/b", {name: content, "empty": b""}, ref="refs/pr/1")
    program = start()
    path = program.path("a/b", name, revision="refs/pr/1")
    assert hub.seen[0].path == "/a/b/resolve/refs%2Fpr%2F1/sub%20folder/.%C3%A9%2B1%23.bin"
    assert path == cache / "models--a--b/snapshots" / commit / name
    assert os.readlink(path) == f"../../../blobs/{hash_of(content)}"
    assert (cache / "models--a--b/refs/refs/pr/1").read_text() == commit
    assert program.read("a/b", "empty", revision=commit) == b""
    requests = len(hub.seen)
    assert start().path("a/b", name, revision=commit) == path
    assert len(hub.seen) == requests
    moved = start(HF_HOME=tmp_path / "x", HF_HUB_CACHE=tmp_path / "y")
    assert moved.path("a/b", name, revision=commit).is_relative_to(tmp_path / "y/models--a--b")


def test_a_new_commit_downloads_only_what_changed_or_is_damaged(hub, start):
    hub.push("a/b", {"same": b"same", "changed": b"1", "damaged": b"whole"})
    program = start()
    program.path("a/b", "same"), program.path("a/b", "changed")
    program.path("a/b", "damaged").write_bytes(b"WHOLE")
    files = {"same": b"same", "changed": b"2", "damaged": b"whole"}
    hub.push("a/b", files)
    hub.seen.clear()
    program = start()
    assert {name: program.read("a/b", name) for name in files} == files
    assert [request.path.split("/")[-1] for request in hub.downloads()] == ["changed", "damaged"]
    program.path("a/b", "same").write_bytes(b"sa")
    assert start().read("a/b", "same") == b"same"


def test_the_cache_stands_in_for_a_hub_that_is_out_of_reach(hub, start):
    faults = {"a/down": Answer(0), "a/sick": Answer(503), "a/login": Answer(body=b"<html>")}
    program = start()
    for model in [*faults, "a/removed"]:
        hub.push(model, sharded(1))
        program.path(model)
        hub.push(model, {})
    hub.seen.clear()
    hub.rule = lambda request, _: faults.get(request.path[1:].partition("/resolve")[0])
    program = start()
    for model in faults:
        assert program.weights(model) == {"x": 1, "y": 1}
    assert len(hub.seen) == len(faults)
    assert "no such file" in program.error("a/removed")
    assert "HF_HUB_OFFLINE is set" in start(HF_HUB_OFFLINE=1).error("a/down", "config")


def test_a_failed_update_leaves_the_last_whole_model(hub, start):
    hub.push("a/b", sharded(1))
    start().path("a/b")
    hub.push("a/b", sharded(2))
    hub.storage.first(lambda right: right, lambda _: Answer(404))
    program = start()
    assert "'y.safetensors'" in program.error("a/b")
    assert start(HF_HUB_OFFLINE=1).weights("a/b") == {"x": 1, "y": 1}
    program.path("a/b")
    assert start(HF_HUB_OFFLINE=1).weights("a/b") == {"x": 2, "y": 2}


def test_a_cache_of_ones_own_reads_the_shared_one_too(hub, start, cache, tmp_path):
    commit = hub.push("a/b", sharded(1))
    files = {name: content for name, content in sharded(1).items() if name[0] != "y"}
    write(cache / "models--a--b/snapshots" / commit, files)
    program, own = start(), str(tmp_path / "own")
    assert program.path("a/b", "config", cache=own).is_relative_to(cache)
    assert program.weights("a/b", cache=own) == {"x": 1, "y": 1}
    assert program.path("a/b", cache=own).is_relative_to(own)
    assert len(hub.downloads()) == 1


def test_what_the_last_release_cached_is_checked_and_kept(hub, start, tmp_path):
    former = tmp_path / ".cache/firesteel/hub/models--a--b/main"
    left = sharded(1) | {"y.safetensors": b"<html>Please log in</html>", "config": b"0"}
    write(former, left)
    offline = start(HF_HUB_OFFLINE=1)
    assert offline.path("a/b", "x.safetensors") == former / "x.safetensors"
    assert "without checking it" in offline.warnings()
    hub.push("a/b", sharded(1))
    assert start().weights("a/b") == {"x": 1, "y": 1}
    assert [request.path.split("/")[-1] for request in hub.downloads()] == ["y.safetensors"]
    assert {name: (former / name).read_bytes() for name in left} == left
    assert "perhaps of another commit" in offline.error("a/b", "config")
