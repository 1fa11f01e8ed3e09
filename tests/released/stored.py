"""The files of the released commit, and resuming its runs with today's build."""

import shutil
from pathlib import Path

import pytest

from tests.xla.processes import BUILD, FIRESTEEL, run

RELEASE = Path(__file__).parent / "c5ee632"
STOPPED, WHOLE = RELEASE / "runs/stopped", RELEASE / "runs/whole"
PROGRAM = BUILD / "tests/bin/stored_run"


def resume(stopped, folder, device="cpu", ranks=1):
    """Goes on with a copy of the stopped run in `folder`."""
    shutil.copytree(STOPPED / stopped, folder, dirs_exist_ok=True)
    launcher = [FIRESTEEL, "launch", "--nproc", ranks, "--"] if ranks > 1 else []
    done = run(*launcher, PROGRAM, stopped.removesuffix("-xla"), device, folder, "resume")
    assert "warning" not in done.stderr


def assert_same_curves(got, expected):
    """Each maps a name to its (step, value) pairs. Of times, only the steps are compared."""
    assert "train/loss" in expected
    for name, points in expected.items():
        assert [step for step, _ in got[name]] == [step for step, _ in points], name
        if not name.startswith(("time/", "throughput/")):
            values = [value for _, value in points]
            assert [value for _, value in got[name]] == pytest.approx(values, abs=1e-4), name
