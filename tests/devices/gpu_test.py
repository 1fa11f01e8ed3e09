"""A user who holds H100s, played by fake_cuda.cpp and tests/setup/fake_driver.cpp."""

import json

import pytest
from pytest import approx

from tests.xla.processes import BUILD, DEMO, FIRESTEEL, SCENARIOS, run

KIND = "NVIDIA H100 80GB HBM3"
GPU_BYTES = 84942979072


@pytest.fixture
def driver(tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "lib/libfake_driver.so")
    (tmp_path / "driver").write_text("0 13000 9 0 9 0")  # Two GPUs.
    (tmp_path / "tmp").mkdir()
    return {
        "FIRESTEEL_TEST_ROOT": tmp_path,
        "LD_LIBRARY_PATH": tmp_path,
        "PJRT_DEVICE": None,
        "XLA_CLIENT_MEM_FRACTION": None,
    }


@pytest.fixture
def h100(driver):
    plugin = BUILD / "lib/fake_cuda.so"
    return driver | {"PJRT_DEVICE": "CUDA", "FIRESTEEL_XLA_CUDA_PLUGIN": plugin}


def listed_gpus(*words, **variables):
    document = json.loads(run(FIRESTEEL, "devices", "--json", *words, **variables).stdout)
    return [device for device in document["devices"] if device["platform"] == "cuda"], document


def test_each_gpu_has_its_kind_and_the_share_of_its_memory(h100):
    gpus, document = listed_gpus(**h100)
    assert [gpu["name"] for gpu in gpus] == [f"xla:{i}" for i in range(8)]
    assert document["problem"] is None
    for gpu in gpus:
        assert (gpu["kind"], gpu["tpu_version"], gpu["peak_bf16_flops"]) == (KIND, None, 989e12)
        assert gpu["memory"]["total"] == gpu["memory"]["free"] == approx(0.95 * GPU_BYTES)
    gpus, _ = listed_gpus(**h100 | {"XLA_CLIENT_MEM_FRACTION": 0.25})
    assert gpus[0]["memory"]["total"] == GPU_BYTES / 4


@pytest.mark.parametrize("share", ["0", "75", "half", "nan"])
def test_a_wrong_share_is_refused(h100, share):
    done = run(SCENARIOS, "compute", 1, status=1, **h100 | {"XLA_CLIENT_MEM_FRACTION": share})
    assert f"XLA_CLIENT_MEM_FRACTION to be above 0 and at most 1, but got '{share}'" in done.stderr


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "This LibTorch cannot use them"),
        ({"PJRT_DEVICE": "CUDA", "FIRESTEEL_XLA_CUDA_PLUGIN": "/missing.so"}, "pip install"),
    ],
)
def test_gpus_that_nothing_drives_are_still_named(driver, variables, advice):
    gpus, document = listed_gpus(**driver | variables)
    assert [(gpu["name"], gpu["kind"], gpu["memory"]["total"]) for gpu in gpus] == [
        (None, f"Fake GPU {i}", GPU_BYTES) for i in range(2)
    ]
    assert advice in document["problem"]
    assert "named by their driver" in run(FIRESTEEL, "devices", **driver | variables).stdout


def test_the_plugin_is_found_in_a_python_environment(h100, tmp_path):
    folder = tmp_path / "lib/python3.12/site-packages/jax_plugins/xla_cuda13"
    folder.mkdir(parents=True)
    (folder / "xla_cuda_plugin.so").symlink_to(h100["FIRESTEEL_XLA_CUDA_PLUGIN"])
    gpus, _ = listed_gpus(**h100 | {"FIRESTEEL_XLA_CUDA_PLUGIN": None, "VIRTUAL_ENV": tmp_path})
    assert gpus[0]["name"] == "xla:0"


def test_auto_takes_the_gpu_and_only_that_one_fills(h100):
    done = run(SCENARIOS, "train_on_one_core", "auto", FIRESTEEL_QUIET=None, **h100)
    assert f"training on {KIND} (xla:0), 75.1 of 75.2 GiB free" in done.stderr
    seen = json.loads(done.stdout)
    assert seen["version"] == "none"
    taken = [seen["before"][f"xla:{i}"] - seen["metrics"][f"memory/xla:{i}/free"] for i in range(8)]
    assert taken[0] >= 3 * 4 * 2048 * 4096  # The gradient, and Adam's two moments.
    assert taken[1:] == [0] * 7


def test_tpu_never_gives_a_gpu(h100):
    done = run(SCENARIOS, "train_on_one_core", "tpu", status=1, **h100)
    assert "there is no TPU chip" in done.stderr and "which here runs on a GPU" in done.stderr


def test_a_cached_program_is_loaded_on_its_own_platform_alone(h100, tmp_path):
    cache = {"FIRESTEEL_XLA_CACHE": tmp_path / "cache"}
    runs = [run(SCENARIOS, "compute", 1, **cache | each) for each in ({}, h100, h100)]
    assert [(done.stdout, done.report["cache_hits"]) for done in runs] == [
        ("2\n", hits) for hits in (0, 0, 1)
    ]


def test_a_deterministic_step_takes_no_program_that_may_vary(h100, tmp_path):
    command = BUILD / "tests/bin/planned_program", tmp_path, "repeat"
    done = run(*command, FAKE_CUDA_LOG=1, FIRESTEEL_XLA_CACHE=tmp_path / "cache", **h100)
    _, first, second = done.stdout.split("run\n")
    assert set(first.splitlines()) == {"compile free"}
    assert second == first.replace("free", "fixed")


def test_replicas_on_gpus_train_as_one_device_of_the_cpu_plugin_does(h100, tmp_path):
    flags = "--limit=64", "--batch-size=32", "--epochs=1", "--out"
    run(DEMO, "--device=xla", *flags, tmp_path / "cpu")
    launch = FIRESTEEL, "launch", "--replicas", 2, "--"
    done = run(*launch, DEMO, *flags, tmp_path / "gpu", FIRESTEEL_QUIET=None, **h100)
    assert KIND in done.stderr and "split among 2 replicas" in done.stderr
    expected, actual = (
        json.loads((tmp_path / name / "result.json").read_text()) for name in ("cpu", "gpu")
    )
    assert actual["loss"] == approx(expected["loss"], abs=1e-3)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_sees_its_own_gpu_alone(h100, rank):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 3}
    place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
    gpus, _ = listed_gpus(**h100 | place)
    assert [gpu["name"] for gpu in gpus] == ["xla:0"]
    assert run(SCENARIOS, "compute", 1, **h100 | place).stdout == "2\n"
    _, document = listed_gpus(**h100 | place | {"RANK": 2, "LOCAL_RANK": 2})
    assert "local rank 2 sees only 2" in document["problem"]


# From XLA's xla/backends/gpu/target_config/specs/.
@pytest.mark.parametrize(
    ("name", "count", "kind", "memory"),
    [
        ("a100-2", 2, "NVIDIA A100-SXM4-80GB", 85100068864),
        ("a100-40gb-1", 1, "NVIDIA A100-SXM4-40GB", 42298834944),
        ("h100-64", 64, KIND, GPU_BYTES),
        ("h200-8", 8, "NVIDIA H200", 151397597184),
        ("b200-1", 1, "NVIDIA B200", 191502876672),
    ],
)
def test_gpus_that_are_not_here_are_described(name, count, kind, memory):
    gpus, _ = listed_gpus("--gpu", name, FIRESTEEL_XLA_CUDA_PLUGIN="/missing.so")
    assert [(gpu["kind"], gpu["memory"]["total"]) for gpu in gpus] == [(kind, memory)] * count


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("h100", "as in h100-8"),
        ("v5e-1", "as in h100-8"),
        ("h100-0", "1 to 4096"),
        ("h100-100000", "1 to 4096"),
        ("l4-1", "XLA has no description of the L4"),
    ],
)
def test_wrong_gpus_are_a_wrong_call(name, cause):
    done = run(FIRESTEEL, "plan", "--gpu", name, "--", DEMO, status=2)
    assert f"got '{name}'" in done.stderr and cause in done.stderr


def test_without_the_plugin_a_plan_gives_the_command():
    assert "--tpu or --gpu" in run(FIRESTEEL, "plan", "--", DEMO, status=2).stderr
    command = FIRESTEEL, "plan", "--gpu", "h100-1", "--", DEMO
    done = run(*command, status=1, FIRESTEEL_XLA_CUDA_PLUGIN="/missing.so")
    assert "pip install --target DIR 'jax-cuda13-plugin" in done.stderr
