"""A user who holds an 8-core TPU v2, played by tests/xla/fake_tpu.cpp."""

import fcntl
import json
import os

import pytest

from tests.xla.processes import FAKE_TPU, FIRESTEEL, SCENARIOS, run

CORE_BYTES = 8370176 * 1024


def add_pci_device(root, slot, device, subsystem="0x0000"):
    folder = root / f"sys/bus/pci/devices/0000:00:{slot:02}.0"
    folder.mkdir(parents=True)
    for name, text in ("vendor", "0x1ae0"), ("device", device), ("subsystem_device", subsystem):
        (folder / name).write_text(text + "\n")


@pytest.fixture
def no_chip(tmp_path):
    (tmp_path / "tmp").mkdir()
    add_pci_device(tmp_path, 9, "0x0042")  # Google's network card.
    return {"FIRESTEEL_TEST_ROOT": tmp_path, "TPU_LIBRARY_PATH": FAKE_TPU, "PJRT_DEVICE": None}


@pytest.fixture
def v2(tmp_path, no_chip):
    for slot in range(4):
        add_pci_device(tmp_path, slot, "0x0027", "0x004e")
    return no_chip


def listed_tpus(**variables):
    document = json.loads(run(FIRESTEEL, "devices", "--json", **variables).stdout)
    return [device for device in document["devices"] if device["platform"] == "tpu"], document


def test_each_core_is_named_and_has_its_own_memory(v2):
    cores, _ = listed_tpus(**v2)
    assert [(c["name"], c["chip"], c["core"]) for c in cores] == [
        (f"xla:{i}", i // 2, i % 2) for i in range(8)
    ]
    for core in cores:
        assert (core["tpu_version"], core["cores_per_chip"], core["peak_bf16_flops"]) == (
            "v2",
            2,
            23e12,
        )
        assert core["memory"] == {"used": 0, "free": CORE_BYTES, "total": CORE_BYTES, "peak": 0}
    assert run(FIRESTEEL, "devices", **v2).stdout.splitlines()[-1].split()[:6] == [
        "xla:7",
        "TPU",
        "v2",
        "v2",
        "3",
        "1",
    ]


def test_after_an_epoch_only_the_core_in_use_has_less_free(v2):
    done = run(SCENARIOS, "train_on_one_core", "tpu:1", FIRESTEEL_QUIET=None, **v2)
    assert "TPU v2, chip 0, core 1 (xla:1), 8.0 of 8.0 GiB free" in done.stderr
    seen = json.loads(done.stdout)
    assert seen["version"] == "v2"
    taken = [seen["before"][f"xla:{i}"] - seen["metrics"][f"memory/xla:{i}/free"] for i in range(8)]
    assert taken.pop(1) >= 3 * 4 * 2048 * 4096  # The gradient, and Adam's two moments.
    assert taken == [0] * 7
    assert 0 < seen["metrics"]["mfu"] < 1


def test_auto_picks_the_tpu_and_reads_its_layout_rightly(v2):
    assert json.loads(run(SCENARIOS, "train_on_one_core", "auto", **v2).stdout)["version"] == "v2"
    cached = v2 | {"FIRESTEEL_XLA_CACHE": v2["FIRESTEEL_TEST_ROOT"] / "cache"}
    runs = [run(SCENARIOS, "compute", 1, **cached) for _ in range(2)]
    assert [(done.stdout, done.report["cache_hits"]) for done in runs] == [("2\n", 0), ("2\n", 1)]


@pytest.mark.parametrize(
    ("kind", "version"),
    [("TPU v5", "v5p"), ("TPU v5 lite", "v5e"), ("TPU v9 ultra", "TPU v9 ultra")],
)
def test_the_version_comes_from_the_runtimes_kind(v2, kind, version):
    cores, _ = listed_tpus(FAKE_TPU_KIND=kind, **v2)
    assert (cores[0]["kind"], cores[0]["tpu_version"]) == (kind, version)


def test_a_held_tpu_still_has_a_version_and_names_its_holder(v2, tmp_path):
    with open(tmp_path / "tmp/libtpu_lockfile", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        chips, document = listed_tpus(**v2)
        refused = run(SCENARIOS, "train_on_one_core", "auto", status=1, **v2)
    assert [(chip["tpu_version"], chip["memory"]["free"]) for chip in chips] == [("v2", None)] * 4
    assert document["held_by"] == os.getpid()
    assert f"the TPU v2 is in use by process {os.getpid()}. End that process" in refused.stderr


def test_a_slow_start_says_what_it_waits_for(v2):
    assert (
        f"waiting for {FAKE_TPU} to start"
        in run(SCENARIOS, "compute", 1, FAKE_TPU_START_SECONDS=4, **v2).stderr
    )


def refusal(**variables):
    return run(SCENARIOS, "train_on_one_core", "tpu", status=1, **variables).stderr


def test_no_chip_has_its_own_message(no_chip):
    assert "there is no TPU chip. Run on a TPU VM" in refusal(**no_chip)
    assert "has no TPU chip. Run on a TPU VM" in refusal(
        **no_chip | {"PJRT_DEVICE": "TPU", "FAKE_TPU_NO_CHIP": 1}
    )


def test_tpu_never_gives_something_else(v2):
    assert "pip install --no-deps --target DIR libtpu" in refusal(
        **v2 | {"TPU_LIBRARY_PATH": "/missing.so"}
    )
    assert "chooses another platform" in refusal(**v2 | {"PJRT_DEVICE": "CPU"})
