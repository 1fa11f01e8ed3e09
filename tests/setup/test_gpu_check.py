"""The stages of `./run gpu`: their limits, going on, and failures that hide no others."""

import json
import sys
import time

import pytest

from scripts.gpu_check import bench, build, plan
from scripts.gpu_check import results as results_module
from scripts.gpu_check.results import Results
from scripts.gpu_check.stage import Command, Stage
from scripts.gpu_check.suites import SUITE_SECONDS, XLA_SUITE_SECONDS, run_suites
from tests.setup.test_skips import CASES, PYTEST, TROUBLED


@pytest.fixture
def open_results(tmp_path, monkeypatch):
    monkeypatch.setattr(results_module, "BUILD", tmp_path / "build")
    return lambda sources="a": Results(tmp_path / "out.json", sources, {"cores": 2}, True)


def saved(tmp_path, stage):
    return json.loads((tmp_path / "out.json").read_text())["stages"][stage]


def test_the_limits_fit_a_short_lease():
    limits = [seconds for _, seconds in plan.STAGES.values()]
    assert max(limits) < 9 * 60 and sum(limits) < 28 * 60
    # Or a job that hangs would be cut off, and started again by every command.
    assert min(plan.STAGES[name][1] for name in ("bench", "torch-compile")) > bench.JOB_SECONDS
    assert plan.STAGES["test"][1] > SUITE_SECONDS and plan.STAGES["xla"][1] > XLA_SUITE_SECONDS


def test_no_failure_hides_another(open_results, tmp_path):
    (tmp_path / "test_cases.py").write_text(CASES + "def test_dies(): __import__('os')._exit(5)\n")
    (tmp_path / "pytest.ini").touch()
    suites = {
        "c++": Command([TROUBLED]),
        "python": Command([PYTEST, sys.executable, "-", str(tmp_path / "test_cases.py")]),
        "unbuilt": Command([]),
    }
    Stage("test", open_results(), 600).run(lambda stage: run_suites(stage, suites))
    stage = saved(tmp_path, "test")
    assert {name: job["status"] for name, job in stage["jobs"].items()} == {
        "c++": "failed",
        "c++:Troubled.IsSkipped": "passed",
        "c++:Troubled.Crashes": "failed",
        "c++:Troubled.FailsAfterTheCrash": "failed",
        "c++:Troubled.PassesAfterTheCrash": "passed",
        "python:test_runs": "passed",
        "python:test_lacks[a b]": "skipped",
        "python:test_dies": "failed",
        "unbuilt": "failed",
    }
    assert "a second fault" in stage["jobs"]["c++:Troubled.FailsAfterTheCrash"]["output"]
    assert stage["status"] == "failed"


def test_a_job_that_hangs_fails_and_the_next_one_runs(open_results, tmp_path):
    def work(stage):
        stage.run_job("hung", Command(["sleep", "600"], seconds=0.1))
        stage.run_job("next", Command(["true"]))

    Stage("test", open_results(), 600).run(work)
    jobs = saved(tmp_path, "test")["jobs"]
    assert (jobs["hung"]["cause"], jobs["next"]["status"]) == ("it did not end in time", "passed")


def test_a_stage_that_runs_out_of_time_goes_on_with_the_job_that_was_cut(open_results, tmp_path):
    def attempt(second, seconds):
        def work(stage):
            stage.run_job("first", Command(["sh", "-c", "echo >>count"], folder=tmp_path))
            stage.deadline = time.monotonic() + seconds
            stage.run_job("second", Command(second))

        Stage("test", open_results(), 600).run(work)
        stage = saved(tmp_path, "test")
        return stage["status"], list(stage["jobs"])

    assert attempt(["sleep", "600"], 0.1) == ("unfinished", ["first"])
    assert attempt(["true"], 600) == ("passed", ["first", "second"])
    assert (tmp_path / "count").read_text() == "\n"
    assert open_results("other sources").stages == {}


@pytest.mark.parametrize(
    "work",
    [
        lambda stage: stage.run_job("all", Command(["sh", "-c", "echo skipped: why; exit 77"])),
        lambda stage: 1 / 0,
    ],
)
def test_a_stage_in_which_nothing_passed_has_failed(open_results, tmp_path, work):
    Stage("test", open_results(), 600).run(work)
    assert saved(tmp_path, "test")["status"] == "failed"


@pytest.mark.parametrize(
    ("statuses", "chosen", "to_run", "kept"),
    [
        ("", None, "build test bench xla torch-compile", ""),
        ("failed unfinished passed", None, "test xla torch-compile", "build test bench"),
        ("passed failed passed skipped failed", None, "build test bench xla torch-compile", ""),
        ("passed failed passed", "test", "test", "build bench"),
        ("passed unfinished", "build", "build", ""),
    ],
)
def test_what_a_later_command_runs_and_keeps(open_results, statuses, chosen, to_run, kept):
    results = open_results()
    for name, status in zip(plan.STAGES, statuses.split(), strict=False):
        results.stages[name] = {"status": status, "jobs": {"compile": {}}}
    assert plan.stages_to_run(results, chosen) == to_run.split()
    assert list(results.stages) == kept.split()


def test_the_programs_of_other_sources_are_not_tested(open_results):
    with pytest.raises(SystemExit, match="needs a finished build"):
        plan.stages_to_run(open_results(), "test")


def test_a_failed_configure_is_shown_and_tried_again(open_results, checkout, monkeypatch):
    checkout.add_program("bin/cmake", "printf 'CMake Error at a:1:\\n  no Ninja\\n' >&2; exit 1")
    monkeypatch.setenv("PATH", str(checkout.root / "bin"))
    monkeypatch.setattr(build, "BUILD", checkout.build)
    results = open_results()
    results.machine |= {"missing_test_modules": [], "torch_folder": "torch", "xla_plugin": None}
    Stage("build", results, 600).run(build.run)
    assert "configure: CMake Error at a:1: no Ninja" in results.summary(list(plan.STAGES))
    assert not list(checkout.build.glob("bin/*")), "an earlier build's programs are gone"
    assert plan.stages_to_run(open_results(), None) == list(plan.STAGES)
