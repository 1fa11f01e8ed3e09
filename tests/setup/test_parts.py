"""Which parts each command installs, and what it does when one cannot be had."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD_PARTS = {"toolchain", "libraries", "xla"} | {
    name for name in ("gloo", "protozero") if not Path("/usr/include", name).exists()
}
PLAN = "exec", "firesteel", "plan", "--tpu", "v5e-1", "--", "fashion_mnist"


def with_tests(checkout):
    checkout.add_test("plain", "cpu", "true")
    for part in "python", "trackers", "doxygen", "libtpu":
        checkout.add_test(part, f"cpu;needs-{part}", "true")
    checkout.add_test("slow", "full;needs-models", "true")
    return checkout


def with_tpu(checkout, vendor="0x1ae0", device_file="accel0"):
    checkout.add_file("sys/bus/pci/devices/0000:00:04.0/vendor", f"{vendor}\n")
    checkout.add_file(f"dev/{device_file}", "")
    return checkout


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        (["-R", "plain"], set()),
        (["-R", "trackers"], {"trackers"}),
        ([], {"python", "trackers", "doxygen", "libtpu"}),
        (["--full", "-R", "slow"], {"models"}),
    ],
)
def test_only_the_chosen_tests_install_their_parts(checkout, flags, parts):
    checkout.offer_wheel("libtpu", "0.0.55")
    with_tests(checkout).run("test", *flags)
    assert checkout.installed() == BUILD_PARTS | {"gtest", "fashion-mnist"} | parts


def test_the_tests_go_on_without_optional_parts_and_try_them_again(checkout):
    done = with_tests(checkout).run("test", REFUSED="trackers doxygen")
    assert "100% tests passed" in done.stdout
    doxygen, libtpu, trackers = done.messages
    assert "no doxygen today" in doxygen and "no trackers today" in trackers
    assert "No matching distribution found for libtpu" in libtpu
    assert not (checkout.root / ".deps/trackers").exists()
    checkout.run("test")
    assert {"trackers", "doxygen"} <= checkout.installed()


@pytest.mark.parametrize(
    "part", sorted(BUILD_PARTS - {"xla"} | {"gtest", "python", "fashion-mnist"})
)
def test_a_required_part_ends_the_tests(checkout, part):
    done = with_tests(checkout).run("test", status=1, REFUSED=part, CI="true")
    assert done.messages[-1] == f"run: could not install {part}: no {part} today"
    assert done.stdout == ""


def test_the_xla_plugin_is_required(checkout):
    next(checkout.root.glob("wheels/xla*")).unlink()
    (message,) = with_tests(checkout).run("test", status=1).messages
    assert "could not install xla" in message


@pytest.mark.parametrize(
    "words", [["devices"], ["plan", "--help"], ["launch", "--", "program", "plan", "--tpu", "v4-8"]]
)
def test_exec_does_without_libtpu_python_and_data(checkout, words):
    checkout.offer_wheel("libtpu", "0.0.55")
    done = checkout.run("exec", "firesteel", *words, REFUSED="python fashion-mnist gloo")
    assert (done.stdout, checkout.installed()) == ("libtpu: \n", BUILD_PARTS - {"gloo"})


def test_a_project_builds_under_exec_on_a_machine_with_no_make(checkout):
    show = "exec", "sh", "-c", 'echo "$CMAKE_GENERATOR"'
    checkout.add_program("bin/make", "")
    assert checkout.run(*show).stdout == "\n"
    (checkout.root / "bin/make").unlink()
    for tool in "bash", "sh", "dirname", "realpath", "grep", "uname":
        (checkout.root / "bin" / tool).symlink_to(shutil.which(tool))
    assert checkout.run(*show, PATH=str(checkout.root / "bin")).stdout == "Ninja\n"


def test_plan_installs_libtpu_and_later_commands_use_it(checkout):
    checkout.offer_wheel("libtpu", "0.0.55")
    expected = f"libtpu: {checkout.root}/.deps/libtpu/libtpu/libtpu.so\n"
    assert checkout.run(*PLAN).stdout == expected
    assert checkout.run("exec", "firesteel", "devices").stdout == expected


@pytest.mark.parametrize("words", [PLAN, ["demo"], ["demo", "--device=tpu"]])
def test_a_job_that_needs_libtpu_says_so_at_once_in_one_line(checkout, words):
    (message,) = with_tpu(checkout).run(*words, status=1).messages
    assert "needs libtpu" in message and "Set TPU_LIBRARY_PATH" in message
    assert checkout.installed() == set()
    assert checkout.run(*words, TPU_LIBRARY_PATH="/own.so").stdout == "libtpu: /own.so\n"


@pytest.mark.parametrize(
    ("vendor", "device_file", "flags", "installs"),
    [
        ("0x1ae0", "accel0", [], True),
        ("0x1ae0", "vfio/2", ["--device", "xla"], True),
        ("0x1ae0", "accel0", ["--device", "cpu"], False),
        ("0x1ae0", "vfio/vfio", [], False),
        ("0x10de", "vfio/2", [], False),
    ],
)
def test_the_demo_installs_libtpu_to_train_on_a_tpu(checkout, vendor, device_file, flags, installs):
    checkout.offer_wheel("libtpu", "0.0.55")
    with_tpu(checkout, vendor, device_file).run("demo", *flags)
    assert checkout.installed() - BUILD_PARTS == {"fashion-mnist", *["libtpu"] * installs}


@pytest.mark.parametrize("command", ["demo", "test", "lint", "bench"])
def test_aarch64_is_refused_before_any_download(checkout, command):
    checkout.offer_wheel("py_rattler", "0.30.0")
    checkout.add_program("bin/uname", "echo aarch64")
    (message,) = checkout.run(command, status=1, REAL_CONDA="1").messages
    assert all(words in message for words in ["MKL", "aarch64", "FIRESTEEL_TORCH"])
    assert checkout.installed() == set()


def test_the_small_bundle_stands_in_for_xla_only_with_the_users_libtorch(checkout):
    checkout.offer_wheel("pytorch_ignite", "0.5.2")
    checkout.offer_wheel("packaging", "25.0")
    checkout.offer_wheel("nvidia_cuda_cccl", "13.0.85")
    checkout.run("bundle")
    shutil.rmtree(checkout.root / ".deps")
    subprocess.run(["tar", "-xzf", "firesteel-bundle.tar.gz"], cwd=checkout.root, check=True)
    offline = {"FIRESTEEL_TORCH": str(checkout.root), "PIP_FIND_LINKS": "", "REAL_CONDA": "1"}
    checkout.run("exec", "true", **offline)
    assert "xla" not in checkout.installed()
    checkout.run("bundle", "--full")
    assert "xla" in checkout.installed()
    assert not (checkout.root / ".deps/xla/plugin-left-out").exists()


def test_a_wrong_gpu_stage_is_refused_before_any_download(checkout):
    assert "invalid choice" in checkout.run("gpu", "bogus", status=2).stderr
    assert checkout.installed() == set()


def test_a_python_without_pip_is_named(checkout):
    checkout.add_program("bin/python3", "exit 1")
    (message,) = checkout.run("docs", status=1, REAL_CONDA="1").messages
    assert "3.10 or later and with pip" in message


def test_the_benchmark_measures_what_it_can(checkout):
    answer = "[ $1 = flops ] && exec echo 5000000\n"
    answer += "while read steps; do [ $1 = libtorch ] && exit 9; echo 0.3 1; done"
    checkout.add_program("build/pinned/bin/bench_steps", answer)
    flags = "--workloads=tiny", "--rounds=1"
    done = checkout.run("bench", *flags, "--json", status=1, REFUSED="python jax torch-xla")
    report = json.loads(done.stdout)
    measured = [row["system"] for row in report["results"]]
    assert measured == ["firesteel", "firesteel-tuned", "firesteel-xla"]
    assert report["failures"] == ["libtorch ended with status 9 on tiny"]
    assert "jax is not installed" in report["skipped"]
    assert report["gflop"] == {"tiny": 0.005}
    assert report["peak_gflops"] == pytest.approx(2 * 10 / 0.3)

    assert "`firesteel`" in checkout.run("bench", *flags, "--only=firesteel").stdout
    assert checkout.installed() == BUILD_PARTS | {"gtest"}
    checkout.run("bench", *flags, "--only=firesteel,jax", status=1, REFUSED="jax")


@pytest.mark.parametrize(
    ("script", "timeout", "words"),
    [
        ("exec sleep 600", 0.1, "gave no answer in 0.1 s"),
        ("echo hello; exec sleep 600", 600, "printed 'hello\\n' in place of its time"),
    ],
)
def test_a_benchmark_with_no_answer_is_ended(checkout, script, timeout, words):
    checkout.add_program("build/pinned/bin/bench_steps", script)
    flags = "--only=firesteel", "--workloads=tiny", f"--timeout={timeout}"
    assert f"bench: firesteel {words} on tiny" in checkout.run("bench", *flags, status=1).stderr


def test_the_benchmark_of_xla_installs_the_compiler_that_it_is_asked_for(checkout):
    checkout.add_file("benchmarks/xla/compare.py", "import sys; print(*sys.argv[1:])")
    assert "needs XLA's CUDA plugin" in checkout.run("bench", "xla", status=1).messages[-1]
    done = checkout.run("bench", "xla", "--tpu", "v5e-1", TPU_LIBRARY_PATH="/own.so")
    assert done.stdout == "--tpu v5e-1\n"
    assert checkout.installed() == BUILD_PARTS | {"gtest", "jax"}
