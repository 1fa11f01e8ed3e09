"""What the stages of `./run gpu` judge and start: the floors of speed, and XLA's suites."""

import json
import subprocess
import sys

import pytest

from scripts.gpu_check import bench, build, machine, suites, xla
from scripts.gpu_check import results as results_module
from scripts.gpu_check.results import Results
from scripts.gpu_check.stage import Outcome, Stage
from tests.setup.checkout import ROOT


@pytest.fixture
def results(tmp_path, monkeypatch):
    for module in results_module, build, suites:
        monkeypatch.setattr(module, "BUILD", tmp_path)
    return Results(None, "", {"cores": 2, "xla_plugin": None}, rehearsal=False)


def timed(results, monkeypatch, times, failures=()):
    """Runs the stage. `times` is by workload and system; the others are well over their floors."""

    def execute(_, command):
        assert "--device=cuda" in command.words or results.rehearsal
        workload = command.words[-1].removeprefix("--workloads=")
        row = times.get(workload, {"firesteel-tuned": 1, "ignite": 9})
        rows = [{"system": system, "median_us": time} for system, time in row.items()]
        report = {"results": rows, "failures": failures if workload in times else []}
        return Outcome(0, json.dumps(report), "a warning", 1)

    monkeypatch.setattr(Stage, "execute", execute)
    Stage("bench", results, 600).run(bench.run)
    return results.stages["bench"]["jobs"]


def test_every_workload_of_the_benchmark_has_a_floor():
    program = "from systems import *; print(*EIGHT, *FURTHER)"
    names = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "benchmarks/steps", text=True
    )
    assert sorted(bench.FLOORS) == sorted(names.split())


def test_each_floor_that_is_missed_is_named(results, monkeypatch):
    times = {
        "tiny": {"firesteel-tuned": 100, "ignite": 300, "libtorch": 1},
        "mlp": {"firesteel-tuned": 1000, "ignite": 9000, "ignite-tuned": 2999},
        "ppo": {"firesteel": 1, "firesteel-tuned": 100, "ignite": 200},
        "gpt": {"firesteel-tuned": 100, "ignite": 100},
        "unet": {"firesteel-tuned": 100, "ignite-compile": 99},
    }
    jobs = timed(results, monkeypatch, times)
    failed = {name for name, job in jobs.items() if job["status"] == "failed"}
    assert (failed, len(jobs), results.status("bench")) == ({"mlp", "ppo", "unet"}, 12, "failed")
    summary = results.summary(["bench"])
    assert "mlp: FAILED, it missed its floor of 3x" in summary
    assert "mlp: with capture 2.99x ignite-tuned" in summary
    assert "unet: FAILED, it missed its floor of 1x" in summary
    assert jobs["unet"]["output"] == "a warning"


def test_a_system_with_no_time_meets_no_floor(results, monkeypatch):
    jobs = timed(results, monkeypatch, {"cnn": {"firesteel-tuned": 1}}, ["ignite ended"])
    assert (jobs["cnn"]["cause"], "floor" in jobs["cnn"]) == ("ignite ended", False)


def test_the_floors_do_not_hold_for_a_rehearsal(results, monkeypatch):
    results.rehearsal = True
    jobs = timed(results, monkeypatch, {"tiny": {"firesteel-tuned": 2, "ignite": 1}})
    assert (results.status("bench"), jobs["tiny"]["floor"]["met"]) == ("passed", False)


def test_xla_is_skipped_without_its_plugin(results):
    Stage("xla", results, 600).run(xla.run)
    assert "xla: skipped, since XLA's CUDA plugin" in results.summary(["xla"])
    assert results.is_finished("xla")


def test_the_plugin_is_the_named_one_or_else_pythons(checkout, monkeypatch):
    plugin = "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
    monkeypatch.delenv("FIRESTEEL_XLA_CUDA_PLUGIN", raising=False)
    monkeypatch.setattr(sys, "path", [str(checkout.root)])
    assert machine.find_xla_plugin() is None
    checkout.add_file(plugin, "")
    assert machine.find_xla_plugin() == str(checkout.root / plugin)
    monkeypatch.setenv("FIRESTEEL_XLA_CUDA_PLUGIN", "/own.so")
    assert machine.find_xla_plugin() == "/own.so"


def test_the_suites_of_xla_run_on_the_gpu_though_the_cpu_plugin_is_left_out(results, tmp_path):
    (tmp_path / "plugin-left-out").touch()
    (tmp_path / "tests").mkdir()
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(p NONE)\nenable_testing()\n"
        f"set(FIRESTEEL_XLA_ROOT {tmp_path})\ninclude({ROOT}/cmake/Tests.cmake)\n"
        "add_subdirectory(tests)\n"
    )
    (tmp_path / "tests/CMakeLists.txt").write_text(
        "firesteel_add_test(a.xla xla sh -c\n"
        '  [[test "$PJRT_DEVICE$FIRESTEEL_XLA_CUDA_PLUGIN" = CUDA/a.so]])\n'
        'firesteel_add_test(a.xla.full "xla;full" false)\n'
        "firesteel_add_test(a.fake_tpu xla false)\n"
        "firesteel_add_test(a.cuda cuda false)\n"
    )
    words = "cmake", "-G", "Ninja", "-DFIRESTEEL_TEST_XLA_ON_GPU=ON", "."
    subprocess.run(words, cwd=tmp_path, check=True)
    results.machine["xla_plugin"] = "/a.so"
    Stage("xla", results, 600).run(xla.run)
    jobs = results.stages["xla"]["jobs"]
    assert {name: job["status"] for name, job in jobs.items()} == {
        "compile": "passed",
        "a.xla": "passed",
    }
