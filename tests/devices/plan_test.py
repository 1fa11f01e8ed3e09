"""Slices and plans, from the real TPU compiler."""

import json

import pytest
from pytest import approx

from tests.xla.processes import DEMO, FIRESTEEL, SCENARIOS, needs_libtpu, run


def plans_for(slices, *command):
    return json.loads(run(FIRESTEEL, "plan", "--json", "--tpu", slices, "--", *command).stdout)[
        "plans"
    ]


@needs_libtpu
@pytest.mark.parametrize(
    ("name", "count", "chips", "kind", "version", "limit"),
    [
        ("v2-8", 8, 4, "TPU v2", "v2", 8034172928),
        ("v3-8", 8, 4, "TPU v3", "v3", 16624107520),
        ("v4-8", 4, 4, "TPU v4", "v4", 33014413312),  # As megacore; 32745971712 as 8 cores.
        ("v5litepod-4", 4, 4, "TPU v5 lite", "v5e", 16909334528),
        ("v5e-256", 256, 256, "TPU v5 lite", "v5e", approx(16909334528, rel=1e-4)),
        ("v5p-8", 4, 4, "TPU v5", "v5p", 102786660352),
        ("v6e-4", 4, 4, "TPU v6 lite", "v6e", 33546041344),
        ("v6e-1", 1, 1, "TPU v6 lite", "v6e", approx(33546041344, rel=1e-4)),
        ("tpu7x-8", 8, 4, "TPU7x", "7x", 101724450816),
    ],
)
def test_a_slice_is_described(name, count, chips, kind, version, limit):
    devices = json.loads(run(FIRESTEEL, "devices", "--json", "--tpu", name).stdout)["devices"]
    assert (len(devices), len({device["chip"] for device in devices})) == (count, chips)
    for device in devices:
        assert (device["kind"], device["tpu_version"]) == (kind, version)
        assert device["memory"] == {"used": None, "free": None, "total": limit, "peak": None}


@pytest.mark.parametrize(
    "name", ["v9-8", "v5e", "v4-7", "v5e-3", "v5e-0", "v2-99999999999999999999"]
)
def test_a_wrong_slice_is_a_wrong_call(name):
    assert f"got '{name}'" in run(FIRESTEEL, "devices", "--tpu", name, status=2).stderr


def test_without_libtpu_the_message_gives_the_command():
    done = run(
        FIRESTEEL, "plan", "--tpu", "v5e-1", "--", DEMO, status=1, TPU_LIBRARY_PATH="/missing.so"
    )
    assert "pip install --no-deps --target DIR libtpu" in done.stderr


@needs_libtpu
@pytest.mark.parametrize(
    ("slices", "amp"),
    [
        pytest.param("v5e-1", "bf16", id="quick"),
        pytest.param("v2-8,v3-8,v4-8,v5e-1,v5p-8,v6e-1,tpu7x-8", "off", id="everywhere"),
    ],
)
def test_the_demo_fits_and_writes_nothing(tmp_path, slices, amp):
    flags = ["--limit=512", "--checkpoint-every=1", "--amp", amp, "--out", tmp_path]
    plans = plans_for(slices, DEMO, *flags)
    assert [(plan["tpu"], plan["fits"]) for plan in plans] == [
        (name, True) for name in slices.split(",")
    ]
    weights = 16 * 9 + 32 * 16 * 9 + 2 * (16 + 32) + 1569 * 128 + 129 * 10
    for plan in plans:
        assert (plan["parameter_bytes"], plan["fallbacks"], plan["host_reads"]) == (
            4 * weights,
            {},
            0,
        )
        assert 3 * 4 * weights < plan["peak_bytes"] < plan["limit_bytes"]
    assert list(tmp_path.iterdir()) == []


@needs_libtpu
def test_a_step_too_large_for_v5e_shows_where_it_fits():
    small, large = plans_for("v5e-1,v5p-8", SCENARIOS, "train_stack", 16384, 20, 1)
    weights = 20 * 4 * 16384**2  # With Adam's moments and the gradients, 80 GiB.
    assert (small["fits"], large["fits"]) == (False, True)
    assert (large["parameter_bytes"], large["optimizer_state_bytes"]) == (weights, 2 * weights)
    assert min(small["peak_bytes"], large["peak_bytes"]) >= 4 * weights


@needs_libtpu
def test_a_window_counts_all_its_batches_and_reports_reads_and_fallbacks():
    (plan,) = plans_for("v5e-1", SCENARIOS, "train_stack", 1024, 2, 3)
    products = 2 + 2 + 1  # Forward, for the weights, and for the second layer's input.
    assert plan["flops"] == approx(3 * products * 2 * 256 * 1024**2, rel=0.05)
    assert (plan["parameter_bytes"], plan["optimizer_state_bytes"]) == (8 << 20, 16 << 20)
    table = run(
        FIRESTEEL, "plan", "--tpu", "v5e-1", "--", SCENARIOS, "train_stack", 8, 1, 1, "reads"
    )
    assert "training on TPU v5e, chip 0" in table.stderr
    for words in (
        "step (estimate)",
        "aten::igamma would fall back",
        "Reads from the device in a step: 2",
    ):
        assert words in table.stdout


@needs_libtpu
def test_a_captured_step_that_drops_its_gradients_is_found():
    command = "--json", "--tpu", "v5e-1", "--", SCENARIOS, "train_captured"
    (plan,) = json.loads(run(FIRESTEEL, "plan", *command).stdout)["plans"]
    assert (plan["parameter_bytes"], plan["optimizer_state_bytes"]) == (
        1 << 20,
        approx(2 << 20, abs=8),
    )
    assert plan["estimated_step_seconds"] > 0


@needs_libtpu
def test_replicas_share_the_work_of_a_step():
    command = "--tpu", "v5e-1,v5e-4,v5e-256", "--", SCENARIOS, "train_stack", 1024, 2, 1
    plans = json.loads(run(FIRESTEEL, "plan", "--json", "--replicas", *command).stdout)["plans"]
    assert [(plan["replicas"], plan["fits"]) for plan in plans] == [(n, True) for n in (1, 4, 256)]
    whole = 5 * 2 * 256 * 1024**2
    for plan in plans:
        assert plan["parameter_bytes"] == 8 << 20
        # Each replica also takes the whole optimizer step, at about 15 operations a weight.
        assert plan["flops"] == approx(whole / plan["replicas"], abs=20 * 2 * 1024**2)


@needs_libtpu
def test_a_program_that_never_steps_is_an_error():
    done = run(FIRESTEEL, "plan", "--tpu", "v5e-1", "--", SCENARIOS, "stay_on_cpu", status=1)
    assert "to take an optimizer step on the device" in done.stderr
