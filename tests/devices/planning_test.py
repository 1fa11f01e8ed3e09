"""The back end that runs nothing. These tests stand in for the planner, so they need no libtpu."""

import json
import os
import subprocess

import pytest

from tests.xla.processes import BUILD, run

PROGRAM = BUILD / "tests/bin/planned_program"
WEIGHT_BYTES = 4 * 64 * 32


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def plan(tmp_path, out):
    def run_planned(*words, devices=1):
        chip = {"platform": "tpu", "kind": "TPU v5 lite", "tpu_version": "v5e"}
        listed = [chip | {"name": f"xla:{i}", "chip": i} for i in range(devices)]
        (tmp_path / "devices.json").write_text(json.dumps(listed))
        environment = os.environ | {
            "FIRESTEEL_PLAN_FOLDER": str(tmp_path),
            "FIRESTEEL_REPLICAS": str(devices),
            "FIRESTEEL_XLA_PLUGIN": str(tmp_path / "missing.so"),  # Starting a plugin would fail.
            "FIRESTEEL_QUIET": "",
        }
        # Not `run`, which reads a report that a planned program ends too abruptly to write.
        done = subprocess.run(
            [PROGRAM, out, *words], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "step.json").read_text()), done

    return run_planned


@pytest.mark.parametrize(
    "words",
    ["", "drop", "accumulate", "capture", "capture drop", "capture drop accumulate"],
)
def test_the_program_ends_at_its_third_step(plan, words):
    step, done = plan(*words.split())
    batches = 2 if "accumulate" in words else 1
    assert done.stdout.count("iteration") == 3 * batches
    assert sum(program["runs"] for program in step["programs"]) == batches
    assert step["parameter_bytes"] == WEIGHT_BYTES
    assert step["state_bytes"] == pytest.approx(2 * WEIGHT_BYTES, abs=16)  # Adam's moments.
    assert (step["host_reads"], step["fallbacks"]) == (0, {})
    calls = any("func.call" in program["stablehlo"] for program in step["programs"])
    assert calls == ("capture" in words)


@pytest.mark.parametrize("words", ["", "capture", "loop"])
def test_frozen_weights_are_parameters_and_data_is_not(plan, words):
    step, _ = plan("frozen", *words.split())
    layer = 4 * 64 * 64
    assert step["parameter_bytes"] == 4 * layer
    assert step["state_bytes"] == pytest.approx(2 * layer, abs=16)


def test_the_float32_copies_of_narrow_weights_are_state(plan):
    step, _ = plan("narrow")
    assert step["parameter_bytes"] == WEIGHT_BYTES / 2
    assert step["state_bytes"] == pytest.approx(3 * WEIGHT_BYTES, abs=16)


@pytest.mark.parametrize(("word", "devices"), [("evaluate", 1), ("uneven", 4)])
def test_neither_an_evaluation_nor_a_batch_is_state(plan, word, devices):
    step, _ = plan(word, devices=devices)
    assert (step["number"], step["parameter_bytes"]) == (3, WEIGHT_BYTES)
    assert step["state_bytes"] == pytest.approx(2 * WEIGHT_BYTES, abs=16)


def test_an_iteration_of_several_steps_is_planned_whole(plan):
    step, _ = plan("two", "engine")
    assert step["parameter_bytes"] == 2 * WEIGHT_BYTES
    assert step["state_bytes"] == 4 * WEIGHT_BYTES
    assert sum(program["runs"] for program in step["programs"]) == 3  # Two steps share one.


def test_a_loop_that_marks_no_step_is_planned(plan):
    step, _ = plan("two")
    assert step["parameter_bytes"] == WEIGHT_BYTES
    assert [program["runs"] for program in step["programs"]] == [1]


def test_the_device_is_the_planned_one_and_reads_give_zero(plan):
    step, done = plan("read")
    assert done.stdout.startswith("TPU v5e, chip 0 (xla:0)")
    assert done.stdout.count("read 0\n") == 3
    assert (step["host_reads"], len(step["programs"])) == (1, 2)
    assert "training on" not in done.stderr


@pytest.mark.parametrize("devices", [4, 256])
def test_one_process_stands_for_every_replica(plan, devices):
    step, _ = plan(devices=devices)
    assert [program["replicas"] for program in step["programs"]] == [devices]
    assert step["parameter_bytes"] == WEIGHT_BYTES


def test_the_files_of_a_real_run_are_neither_resumed_nor_changed(plan, out):
    def files():
        return {path: path.stat().st_mtime_ns for path in out.rglob("*")}

    plan()
    assert files() == {}
    assert run(PROGRAM, out).stdout.count("iteration") == 10
    written = files()
    assert {"weights.safetensors", "settings.safetensors", "run"} <= {p.name for p in written}
    _, done = plan()
    assert done.stdout.count("iteration") == 3
    assert files() == written
