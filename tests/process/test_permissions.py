"""The modes and links of saved files, and code that others can write."""

import fcntl
import json
import os
import shutil
import socket
import stat
import struct
import subprocess

import pytest
from safetensors.numpy import load_file

from tests.process.trainee import BUILD, FIRESTEEL, train

is_root = os.geteuid() == 0
ANOTHER_USER = 12345


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_saving_over_a_file_keeps_its_mode_and_owner(tmp_path, mode):
    files = [tmp_path / "weights.safetensors", tmp_path / "report.html"]
    owner = (ANOTHER_USER, ANOTHER_USER) if is_root else (os.geteuid(), os.getegid())
    train(tmp_path, "stop")
    for file in files:
        file.write_text("old")
        file.chmod(mode)
        os.chown(file, *owner)
    train(tmp_path)
    for file in files:
        assert file.read_bytes() != b"old"
        assert (mode_of(file), file.stat().st_uid, file.stat().st_gid) == (mode, *owner)


def test_saving_over_a_file_keeps_its_access_list(tmp_path):
    # The owner and one other user may read, and the group may not.
    entries = [(1, 6, -1), (2, 4, ANOTHER_USER), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    weights = tmp_path / "weights.safetensors"
    weights.touch()
    try:
        os.setxattr(weights, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    train(tmp_path, "stop")
    assert load_file(weights)
    assert os.getxattr(weights, "system.posix_acl_access") == access


def test_saving_over_a_link_replaces_its_target(tmp_path):
    (tmp_path / "run").mkdir()
    link = tmp_path / "run/weights.safetensors"
    link.symlink_to("../kept.safetensors")
    train(tmp_path / "run", "stop")
    assert link.is_symlink()
    assert load_file(tmp_path / "kept.safetensors")


def test_saving_does_not_replace_a_pipe(tmp_path):
    pipe = tmp_path / "weights.safetensors"
    pipe.symlink_to("pipe")
    os.mkfifo(tmp_path / "pipe")
    assert f"cannot write {pipe}: it is not a regular file" in train(tmp_path, "stop", status=1)
    assert pipe.is_fifo()


@pytest.mark.skipif(is_root, reason="root may write any file")
def test_a_file_that_is_read_only_is_not_replaced(tmp_path):
    weights = tmp_path / "weights.safetensors"
    weights.write_text("precious")
    weights.chmod(0o444)
    assert f"cannot write {weights}: Permission denied" in train(tmp_path, "stop", status=1)
    assert weights.read_text() == "precious"


def test_no_library_is_loaded_from_the_working_folder(tmp_path):
    for name in ("libtorch.so", "libm.so.6", "libc.so.6", "libstdc++.so.6", "libz.so.1"):
        (tmp_path / name).write_text("not a library")
    subprocess.run([FIRESTEEL, "--version"], cwd=tmp_path, check=True)


class Cache:
    def __init__(self, root):
        self.root, self.folder, self.runs = root, root / "caches/xla", 0

    def hits(self):
        """Of a new run."""
        self.runs += 1
        report = self.root / "report.json"
        self.printed = train(
            self.root / f"run{self.runs}",
            "xla",
            "stop",
            FIRESTEEL_XLA_CACHE=self.folder,
            FIRESTEEL_XLA_REPORT=report,
        )
        return json.loads(report.read_text())["cache_hits"]


@pytest.fixture
def cache(tmp_path):
    """It has the trainee's programs, and was made under a umask that lets everyone write."""
    umask = os.umask(0)
    cache = Cache(tmp_path)
    assert cache.hits() == 0
    os.umask(umask)
    return cache


def test_the_xla_cache_is_not_used_while_others_can_write_it(cache):
    assert mode_of(cache.folder) == 0o700
    for mode in (0o770, 0o1777):
        cache.folder.chmod(mode)
        assert cache.hits() == 0
        assert f"another user can write in {cache.folder}" in cache.printed
    cache.folder.chmod(0o755)
    assert cache.hits() > 0


@pytest.mark.parametrize("change", ["mode", "owner"])
def test_an_xla_program_that_others_can_write_is_compiled_again(cache, change):
    if change == "owner" and not is_root:
        pytest.skip("only root can give a file away")
    for entry in cache.folder.iterdir():
        entry.chmod(0o666) if change == "mode" else os.chown(entry, ANOTHER_USER, -1)
    assert cache.hits() == 0
    assert cache.hits() > 0


def test_the_xla_cache_loses_the_partial_files_of_dead_writers_only(tmp_path):
    cache = Cache(tmp_path)
    cache.folder.mkdir(mode=0o700, parents=True)
    here = socket.gethostname()
    names = ["1-0", f"2-0@{here}", "3-0@elsewhere", f"4-0@{here}", "5-0@elsewhere"]
    files = [cache.folder / f".{name}.firesteel-partial" for name in names]
    for file in files:
        file.write_text("half a program")
    os.utime(files[2], (0, 0))
    with open(files[3]) as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        cache.hits()
    assert sorted(cache.folder.glob(".*")) == files[3:]


@pytest.mark.parametrize("writable", ["plugins/fake.so", "plugins"])
def test_an_xla_plugin_that_anyone_can_replace_is_not_run(tmp_path, writable):
    (tmp_path / "plugins").mkdir()
    plugin = shutil.copy(BUILD / "lib/fake_tpu.so", tmp_path / "plugins/fake.so")
    (tmp_path / writable).chmod(0o777)
    printed = train(tmp_path / "run", "xla", status=1, FIRESTEEL_XLA_PLUGIN=plugin)
    assert f"is not run, since any user can write {tmp_path / writable}." in printed
