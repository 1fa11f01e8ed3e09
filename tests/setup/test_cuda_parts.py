"""Which LibTorch the commands take on a machine with a GPU, for which fake_driver.cpp stands."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.setup.checkout import ROOT
from tests.setup.test_parts import BUILD_PARTS, with_tests, with_tpu

DRIVER = Path(os.environ["FIRESTEEL_BUILD_DIR"], "lib/libfake_driver.so")
CUDA_PARTS = {"libtorch-2.14-cuda", "clang", "cmake", "cccl"}
H100, T4, V100 = "9 0", "7 5", "7 0"


def with_gpus(checkout, *gpus, cuda=13000, status=0):
    shutil.copy(DRIVER, checkout.root / "libcuda.so.1")
    checkout.add_file("driver", f"{status} {cuda} {' '.join(gpus)}")
    checkout.offer_wheel("nvidia_cuda_cccl", "13.0.85")
    checkout.add_program("build/pinned/bin/fashion_mnist", 'echo "$0"')
    return checkout


def build_of(done):
    return Path(done.stdout).parents[1].name


@pytest.mark.parametrize(
    "words",
    [
        "demo",
        "demo --device auto",
        "demo --device cuda",
        "demo --device cpu --device=cuda:1",
        "exec fashion_mnist",
    ],
)
def test_a_gpu_gets_a_cuda_libtorch_and_a_build_of_its_own(checkout, words):
    assert build_of(with_gpus(checkout, H100, T4).run(*words.split())) == "cuda"
    assert checkout.installed() - {"python", "fashion-mnist"} == (
        BUILD_PARTS - {"toolchain"} | CUDA_PARTS
    )


def test_later_commands_use_that_build_also_with_no_gpu(checkout):
    with_gpus(checkout, H100).run("demo")
    (checkout.root / "libcuda.so.1").unlink()
    assert build_of(checkout.run("demo", "--device", "xla")) == "cuda"
    shown = checkout.run("exec", "sh", "-c", 'echo "$CMAKE_PREFIX_PATH:$CXX:$FIRESTEEL_TORCH"')
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    (settings,) = (each["cacheVariables"] for each in presets if each["name"] == "cuda")
    expected = (
        "${sourceDir}/build/cuda/prefix:"
        + "{FIRESTEEL_TORCH}:{CMAKE_CXX_COMPILER}:\n".format(**settings)
    )
    assert shown.stdout == expected.replace("${sourceDir}", str(checkout.root))
    assert "toolchain" not in checkout.installed()
    checkout.run("demo", "--device", "cuda", status=1)
    with_tests(checkout).run("test", "-R", "plain")
    assert "toolchain" in checkout.installed(), "the tests keep to the pinned LibTorch"


@pytest.mark.parametrize(
    ("gpus", "driver", "device", "words"),
    [
        ([], {"status": 34}, "cuda", ["no NVIDIA driver", "580"]),
        ([], {"status": 100}, "cuda", ["finds no GPU", "CUDA_VISIBLE_DEVICES='7'"]),
        ([H100], {"status": 803}, "cuda", ["cuInit gave error 803, a fake error", "restart"]),
        ([H100], {"cuda": 12080}, "cuda", ["CUDA 12.8", "580", "FIRESTEEL_TORCH"]),
        ([H100, V100], {"cuda": 12020}, "cuda:1", ["Fake GPU 1", "7.0", "7.5", "FIRESTEEL_TORCH"]),
        ([H100, H100], {}, "cuda:2", ["cuda:2", "below 2"]),
        ([H100], {}, "cuda:x", ["expected cuda", "'cuda:x'"]),
    ],
)
def test_what_does_not_fit_is_refused_before_any_download(checkout, gpus, driver, device, words):
    with_gpus(checkout, *gpus, **driver)
    done = checkout.run("demo", "--device", device, status=1, CUDA_VISIBLE_DEVICES="7")
    (message,) = done.messages
    assert [each for each in words if each not in message] == []
    assert checkout.installed() == set()


def test_a_machine_with_no_driver_hears_of_it_only_if_it_asks_for_cuda(checkout):
    (message,) = checkout.run("demo", "--device", "cuda", status=1).messages
    assert "no NVIDIA driver" in message and checkout.installed() == set()
    assert checkout.run("demo").messages == []
    assert with_gpus(checkout, status=100).run("demo").messages == []


@pytest.mark.parametrize(("gpu", "cause"), [(V100, "capability 7.0"), (H100, "no clang today")])
def test_auto_says_why_it_goes_on_with_the_cpu(checkout, gpu, cause):
    done = with_gpus(checkout, gpu).run("demo", REFUSED="clang")
    assert build_of(done) == "pinned"
    assert "going on without CUDA" in done.messages[-1] and cause in done.messages[-1]
    assert cause in checkout.run("demo", "--device=cuda", status=1, REFUSED="clang").messages[-1]


def test_another_device_needs_no_cuda_libtorch(checkout):
    with_gpus(checkout, H100)
    for device in "cpu", "xla":
        assert build_of(checkout.run("demo", "--device", device)) == "pinned"
    assert build_of(with_tpu(checkout).run("demo", TPU_LIBRARY_PATH="/own.so")) == "pinned"
    assert not checkout.installed() & CUDA_PARTS


def test_the_users_libtorch_wins(checkout):
    with_gpus(checkout, H100).run("demo")
    with_gpus(checkout, V100)
    done = checkout.run("demo", "--device", "cuda", FIRESTEEL_TORCH=str(checkout.root))
    assert build_of(done).startswith("system-")


def test_xla_on_a_gpu_asks_the_driver_first_and_needs_no_cuda_libtorch(checkout):
    done = with_gpus(checkout, H100, cuda=12040).run("demo", status=1, PJRT_DEVICE="CUDA")
    (message,) = done.messages
    assert "CUDA 12.4" in message and "FIRESTEEL_XLA_CUDA_PLUGIN" in message
    done = with_gpus(checkout, H100).run("demo", status=1, PJRT_DEVICE="CUDA")
    assert "No matching distribution found for jax-cuda13-pjrt" in done.messages[-1]
    done = checkout.run("demo", PJRT_DEVICE="CUDA", FIRESTEEL_XLA_CUDA_PLUGIN="/own.so")
    assert build_of(done) == "pinned"


def test_xla_on_a_gpu_keeps_out_of_the_cuda_build(checkout):
    with_gpus(checkout, H100).run("demo")
    xla = {"PJRT_DEVICE": "CUDA", "FIRESTEEL_XLA_CUDA_PLUGIN": "/own.so"}
    for words in ["demo"], ["exec", "env", "--", "fashion_mnist"]:
        assert build_of(checkout.run(*words, **xla)) == "pinned"
        assert build_of(checkout.run(*words, "--device", "cuda", **xla)) == "cuda"
