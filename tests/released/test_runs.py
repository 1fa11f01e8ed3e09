"""Runs that the released build stopped end where its unbroken runs did."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests.logging.readers import data_in, read_csv
from tests.released.stored import STOPPED, WHOLE, assert_same_curves, resume
from tests.xla.processes import FIRESTEEL, run

STOPPED_AT = {"window": 13, "scaler": 15, "replay": 9, "replay-xla": 9, "ranks": 9}
needs_gloo = pytest.mark.skipif(
    "FIRESTEEL_TEST_NO_GLOO" in os.environ, reason="this build lacks Gloo's headers"
)


def assert_ends_as_the_unbroken_run(stopped, folder):
    whole = WHOLE / stopped.removesuffix("-xla")
    expected = json.loads((whole / "result.json").read_text())
    expected["resumed_from_iteration"] = STOPPED_AT[stopped]
    assert json.loads((folder / "result.json").read_text()) == pytest.approx(expected, abs=1e-4)
    weights = [load_file(each / "result.safetensors") for each in (folder, whole)]
    # fp16 has three digits, and each device's kernels round differently.
    torch.testing.assert_close(*weights, rtol=0, atol=3e-3 if stopped == "scaler" else 1e-4)


def records_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def run_in_report(page):
    (shown,) = data_in(page)["runs"]
    curves = {name: list(zip(c["step"], c["mean"], strict=True)) for name, c in shown["curves"]}
    return shown | {"curves": curves}


# `-k xla` chooses the device to resume on, so the run that XLA stopped has an id without that word.
@pytest.mark.parametrize(
    "stopped", ["window", "scaler", "replay", pytest.param("replay-xla", id="replay-pjrt")]
)
def test_a_stopped_run_ends_as_the_unbroken_one(stopped, device, tmp_path):
    resume(stopped, tmp_path, device)
    assert_ends_as_the_unbroken_run(stopped, tmp_path)


@needs_gloo
def test_two_ranks_end_as_the_unbroken_ones(tmp_path):
    resume("ranks", tmp_path, ranks=2)
    assert_ends_as_the_unbroken_run("ranks", tmp_path)
    assert_same_curves(read_csv(tmp_path), read_csv(WHOLE / "ranks"))


def test_the_logs_and_the_report_go_on_as_one_history(tmp_path):
    resume("window", tmp_path)
    whole = read_csv(WHOLE / "window")
    assert not list(tmp_path.glob("*.old*"))
    assert_same_curves(read_csv(tmp_path), whole)
    for name, points in read_csv(STOPPED / "window").items():
        saved = [point for point in points if point[0] <= STOPPED_AT["window"]]
        assert read_csv(tmp_path)[name][: len(saved)] == saved

    def contents(folder):
        kinds = "scalars", "histograms", "matrices"
        return [(r["step"], n) for r in records_of(folder) for k in kinds for n in r.get(k, [])]

    expected = contents(WHOLE / "window")
    assert sorted(item for item in contents(tmp_path) if item in expected) == sorted(expected)
    assert records_of(tmp_path)[-1]["status"] == "finished"

    shown = run_in_report(tmp_path / "report.html")
    assert (shown["status"], dict(shown["parameters"])["model"]) == ("finished", "two layers")
    assert_same_curves(shown["curves"], whole)


@pytest.mark.parametrize("log", [".", "metrics.jsonl", "metrics.csv"])
def test_the_command_makes_a_report_of_stored_logs(log, tmp_path):
    shutil.copytree(STOPPED / "window", tmp_path / "run")
    done = run(FIRESTEEL, "report", tmp_path / "run" / log, "-o", tmp_path / "page.html")
    assert done.stderr == ""
    stored = run_in_report(STOPPED / "window/report.html")
    assert_same_curves(run_in_report(tmp_path / "page.html")["curves"], stored["curves"])


def test_the_command_verifies_every_stored_checkpoint():
    for stopped, iteration in STOPPED_AT.items():
        path = STOPPED / stopped / f"checkpoints/checkpoint_{iteration}.safetensors"
        assert json.loads(run(FIRESTEEL, "checkpoint", "verify", "--json", path).stdout)["ok"]
