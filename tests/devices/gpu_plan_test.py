"""Plans from XLA's real GPU compiler, which needs no GPU."""

import json

import pytest
from pytest import approx

from tests.xla.processes import BUILD, DEMO, FIRESTEEL, SCENARIOS, needs_gpu_compiler, run

pytestmark = needs_gpu_compiler

DEMO_BYTES = 4 * (16 * 9 + 32 * 16 * 9 + 2 * (16 + 32) + 1569 * 128 + 129 * 10)
PLANNED = BUILD / "tests/bin/planned_program"


def plans_for(gpus, *command, flags=(), **variables):
    variables = {"XLA_CLIENT_MEM_FRACTION": None} | variables
    done = run(FIRESTEEL, "plan", "--json", *flags, "--gpu", gpus, "--", *command, **variables)
    return json.loads(done.stdout)["plans"]


def test_the_demo_fits_every_gpu_and_writes_nothing(tmp_path):
    memories = {
        "a100-1": 85100068864,
        "h100-8": 84942979072,
        "h200-1": 151397597184,
        "b200-1": 191502876672,
    }
    flags = "--limit=512", "--checkpoint-every=1", "--out", tmp_path
    plans = plans_for(",".join(memories), DEMO, *flags)
    assert [plan["gpu"] for plan in plans] == list(memories)
    for plan in plans:
        assert "tpu" not in plan
        assert (plan["fits"], plan["replicas"], plan["programs"]) == (True, 1, 1)
        assert (plan["fallbacks"], plan["host_reads"], plan["flops"]) == ({}, 0, None)
        assert plan["limit_bytes"] == approx(0.95 * memories[plan["gpu"]])
        assert plan["parameter_bytes"] == DEMO_BYTES
        assert plan["optimizer_state_bytes"] == approx(2 * DEMO_BYTES, abs=1024)
        parts = plan["parameter_bytes"], plan["optimizer_state_bytes"], plan["temporary_bytes"]
        assert plan["peak_bytes"] == sum(parts)
        assert plan["compile_seconds"] > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("amp", ["off", "bf16", "fp16"])
def test_the_demo_compiles_for_one_gpu_and_for_eight(tmp_path, amp):
    flags = "--limit=2048", "--batch-size=512", "--amp", amp, "--out", tmp_path
    one, eight = plans_for("h100-1,h100-8", DEMO, *flags, flags=["--replicas"])
    assert [(plan["replicas"], plan["fits"]) for plan in (one, eight)] == [(1, True), (8, True)]
    assert one["parameter_bytes"] == eight["parameter_bytes"] == DEMO_BYTES
    first_activations = 512 * 16 * 28 * 28 * (4 if amp == "off" else 2)
    assert one["temporary_bytes"] > first_activations
    assert eight["temporary_bytes"] < one["temporary_bytes"] / 4


def test_a_step_too_large_for_an_h100_shows_where_it_fits():
    small, large = plans_for("h100-1,h200-1", SCENARIOS, "train_stack", 32768, 6, 1)
    weights = 6 * 4 * 32768**2  # With Adam's moments and the gradients, 96 GiB.
    assert (small["fits"], large["fits"]) == (False, True)
    assert (large["parameter_bytes"], large["optimizer_state_bytes"]) == (weights, 2 * weights)
    assert min(small["peak_bytes"], large["peak_bytes"]) >= 4 * weights


def test_the_limit_is_the_share_that_a_run_would_get():
    command = SCENARIOS, "train_stack", 4096, 1, 1  # It needs 256 MiB.
    (plan,) = plans_for("h100-1", *command, XLA_CLIENT_MEM_FRACTION=0.002)
    assert (plan["fits"], plan["limit_bytes"]) == (False, approx(0.002 * 84942979072))


def test_the_table_counts_programs_reads_and_fallbacks():
    command = SCENARIOS, "train_stack", 8, 1, 1, "reads"
    done = run(FIRESTEEL, "plan", "--gpu", "h100-1", "--", *command)
    # The compiler adds no line of its own.
    assert [line for line in done.stderr.splitlines() if "firesteel: warning" not in line] == [
        "training on NVIDIA H100 80GB HBM3 (xla:0), 75.2 of 75.2 GiB free"
    ]
    heading, row = done.stdout.splitlines()[:2]
    assert row[heading.index("programs") :].split()[0] == "3"  # Each read ends one.
    assert "aten::igamma would fall back" in done.stdout
    assert "Reads from the device in a step: 2" in done.stdout


def test_frozen_weights_are_no_temporaries(tmp_path):
    (plan,) = plans_for("h100-1", PLANNED, tmp_path, "frozen", "capture")
    assert plan["parameter_bytes"] == 4 * 4 * 64 * 64


@pytest.mark.parametrize(
    ("device", "cause"), [("tpu", "this plan is for GPUs"), ("cpu", "on the device auto or xla")]
)
def test_a_program_on_another_device_is_an_error(tmp_path, device, cause):
    command = DEMO, "--limit=8", "--epochs=1", "--device", device, "--out", tmp_path
    assert cause in run(FIRESTEEL, "plan", "--gpu", "h100-1", "--", *command, status=1).stderr


def test_the_real_plugin_takes_the_options_of_a_run_and_then_finds_no_gpu():
    done = run(SCENARIOS, "compute", 1, status=1, PJRT_DEVICE="CUDA", CUDA_VISIBLE_DEVICES="-1")
    assert "driver shows no GPU" in done.stderr and "No visible GPU devices" in done.stderr


def test_a_program_that_fails_before_its_state_exists_has_no_plan(tmp_path):
    done = run(FIRESTEEL, "plan", "--gpu", "h100-1", "--", PLANNED, tmp_path, "fail", status=1)
    assert "on purpose" in done.stderr and "to take a second optimizer step" in done.stderr
