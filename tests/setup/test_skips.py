"""What is skipped is listed with its reason, and what is required is never skipped."""

import subprocess
import sys

from tests.setup.checkout import ROOT
from tests.xla.processes import BUILD

TROUBLED = BUILD / "tests/bin/troubled_suite"
PYTEST = ROOT / "tests/support/pytest.sh"
CASES = """import pytest
def test_runs(): assert True
@pytest.mark.parametrize("word", ["a b"])
def test_lacks(word): pytest.skip("it lacks a part: that one")
"""


def test_the_end_of_a_run_lists_every_kind_of_skip(checkout):
    checkout.add_file("test_cases.py", CASES)
    python = PYTEST, sys.executable, "-", checkout.root / "test_cases.py"
    checkout.add_test("suite", "cpu", TROUBLED, "--gtest_filter=*Skipped:*Passes*")
    checkout.add_test("some", "cpu", *python)
    checkout.add_test("all", "cpu", *python, "-k", "lacks")
    checkout.add_test("optional", "cpu", PYTEST, "/missing/python", "no trackers")
    checkout.add_test("failing", "cpu", "false")
    summary, _, listed = checkout.run("test", "-j1", status=8).stdout.partition(
        "Skipped, by reason:"
    )
    assert "all (Skipped)" in summary and "some (Skipped)" not in summary
    assert " ".join(listed.split()) == (
        "it lacks a part: that one"
        " suite:Troubled.IsSkipped some:test_lacks all:test_lacks"
        " no trackers optional"
    )


def test_a_missing_xla_plugin_is_a_failure(monkeypatch):
    monkeypatch.setenv("FIRESTEEL_XLA_PLUGIN", "/missing/xla_cpu_pjrt.so")
    done = subprocess.run([TROUBLED, "--device=xla"], capture_output=True, text=True)
    assert done.returncode == 1 and "xla_cpu_pjrt.so" in done.stderr


def test_a_missing_gpu_is_a_failure_only_where_one_was_seen(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert subprocess.run([TROUBLED, "--device=cuda"]).returncode == 77
    monkeypatch.setenv("FIRESTEEL_TEST_HAS_GPU", "1")
    assert subprocess.run([TROUBLED, "--device=cuda"]).returncode == 1


def test_a_missing_python_that_was_named_is_a_failure():
    assert subprocess.run([PYTEST, "/missing/python", "-"]).returncode == 127
