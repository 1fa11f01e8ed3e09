"""The program of docs/first-program.md, with all of its blocks, does what that page says."""

import os
import re
import subprocess
from pathlib import Path

import numpy
import onnxruntime
import pytest
from safetensors.numpy import load_file

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
PROGRAM = BUILD / "tests/bin/docs_first_program"


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def final_accuracies(output):
    return [float(number) for number in re.findall(r"\{accuracy: ([\d.]+)\}", output)]


def test_it_learns_and_leaves_its_files(tmp_path):
    output = output_of(tmp_path, PROGRAM)
    assert output.startswith("epoch 1: ")
    [accuracy] = final_accuracies(output)
    assert accuracy > 0.95
    run = tmp_path / "runs/signs"
    assert "<html" in (run / "report.html").read_text()
    assert "test/accuracy" in (run / "metrics.csv").read_text()
    [best] = run.glob("best/*.safetensors")
    shapes = sorted(weight.shape for weight in load_file(best).values())
    assert shapes == [(2,), (2, 64), (64,), (64, 2)]
    points = numpy.float32([[1, 1], [1, -1], [-1, -1]])
    [scores] = onnxruntime.InferenceSession(run / "model.onnx").run(None, {"input": points})
    assert scores.argmax(1).tolist() == [1, 0, 1]


def test_a_finished_run_trains_no_more(tmp_path):
    first = output_of(tmp_path, PROGRAM)
    assert output_of(tmp_path, PROGRAM).splitlines() == first.splitlines()[-1:]


@pytest.mark.skipif(
    "FIRESTEEL_TEST_NO_GLOO" in os.environ, reason="this build lacks Gloo's headers"
)
def test_it_runs_on_two_processes(tmp_path):
    output = output_of(tmp_path, BUILD / "bin/firesteel", "launch", "--nproc", "2", "--", PROGRAM)
    first, second = final_accuracies(output)
    assert first == second > 0.95
    assert (tmp_path / "runs/signs/report.html").exists()
