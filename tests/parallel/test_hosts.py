"""One program on the two hosts of the fake TPU, which refuses them if their launches differ."""

import csv
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.xla.processes import BUILD, DEMO, FAKE_TPU, FIRESTEEL, run

PROGRAM = BUILD / "tests/bin/hosts_program"
LAUNCH = FIRESTEEL, "launch", "--replicas", "all", "--"
EPOCH = 6


@pytest.fixture(scope="module", autouse=True)
def fake_tpu(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRESTEEL_XLA_PLUGIN", str(FAKE_TPU))
        patch.setenv("FIRESTEEL_XLA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def on_hosts(*commands, status=0):
    """Runs a command on each host. Each result also has the fake TPU's `log`."""

    def on_host(host):
        log = Path(folder) / f"log{host}"
        log.touch()
        own = {"FAKE_TPU_HOST": str(host), "FAKE_TPU_SLICE": folder, "FAKE_TPU_LOG": str(log)}
        command = list(map(str, commands[host]))
        done = subprocess.run(
            command, env=os.environ | own, capture_output=True, text=True, timeout=120
        )
        done.log = log.read_text().splitlines()
        return done

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        both = list(pool.map(on_host, (0, 1)))
    assert [done.returncode for done in both] == [status] * 2, [d.stdout + d.stderr for d in both]
    return both


def start(*words, first=(), second=(), status=0):
    """Only the first host has a seed, which stands for the one that LibTorch would make up."""
    command = *LAUNCH, PROGRAM, *words
    return on_hosts([*command, "seed=7", *first], [*command, *second], status=status)


def train(*words, **own):
    first, second = (json.loads(done.stdout) for done in start(*words, **own))
    assert first == second
    return first


def errors_of(*words, **own):
    return [done.stderr for done in start(*words, status=1, **own)]


def assert_as_one_device(result, *words, within=1e-5):
    alone = json.loads(run(PROGRAM, "seed=7", *words).stdout)
    assert result["iteration"] == alone["iteration"]
    assert result["weights"] == pytest.approx(alone["weights"], abs=within)
    assert result["loss"] == pytest.approx(alone["loss"], abs=within)


@pytest.fixture(scope="module")
def unbroken():
    return train()


def test_the_contract_of_sharing():
    command = BUILD / "tests/bin/test_sharing", "--device=xla", "--gtest_filter=Hosts.*"
    for done in on_hosts(command, command):
        assert "[  PASSED  ] 4 tests" in done.stdout


def test_hosts_with_no_common_seed_train_as_one_device(unbroken):
    assert_as_one_device(unbroken)


def test_a_model_and_a_loader_from_before_the_device_are_the_first_hosts():
    words = "late_device", "fixed_data"
    assert_as_one_device(train(*words), *words)


def test_a_teacher_from_after_the_device_is_the_first_hosts():
    assert_as_one_device(train("teacher"), "teacher")


def test_a_signal_to_one_host_stops_both_and_they_resume_from_the_firsts_folder(unbroken, tmp_path):
    own, other = tmp_path / "own", tmp_path / "other"
    stopped = train(first=[f"checkpoints={own}"], second=[f"checkpoints={other}", "signal=7"])
    assert (stopped["iteration"], stopped["signal"]) == (9, 15)
    assert not other.exists()

    # As if the hosts had been numbered anew.
    errors = errors_of(first=[f"checkpoints={tmp_path / 'new'}"], second=[f"checkpoints={own}"])
    assert all("another host has a newer one, checkpoint_9." in error for error in errors)

    other.mkdir()
    (other / "checkpoint_5.safetensors").write_text("of another run")
    resumed = train(first=[f"checkpoints={own}"], second=[f"checkpoints={other}"])
    assert resumed == unbroken | {"resumed_from": 9}


def test_what_the_clock_triggers_runs_at_one_iteration_on_both(unbroken):
    result = train("timed", first=["sleep=2"], second=["sleep=8"])
    assert len(result["timed"]) >= 2
    assert result["weights"] == unbroken["weights"]


def test_the_first_host_logs_and_evaluates_alone(unbroken, tmp_path):
    logs = [f"logs={tmp_path / 'first'}"], [f"logs={tmp_path / 'second'}"]
    result = train("first_evaluates", first=logs[0], second=logs[1])
    assert result["weights"] == pytest.approx(unbroken["weights"], abs=1e-5)
    assert not (tmp_path / "second").exists()
    with open(tmp_path / "first/metrics.csv") as file:
        logged = {word for row in csv.reader(file) for word in row}
    assert {"labels", "bias", "grad_norm", "weights_norm/0.weight"} <= logged


def test_steps_do_not_wait_and_no_two_launches_have_one_id():
    short, long = (start("epochs=1", f"samples={16 * steps}")[0].log for steps in (EPOCH, 30))
    assert long.count("waited") == short.count("waited") > 0
    launches = [line for line in long if line.startswith("launch")]
    assert len(set(launches)) == len(launches) > 2 * 30


@pytest.mark.parametrize(
    ("first", "second", "iteration"),
    [
        (["terminate=3"], ["terminate=3"], 3),
        (["terminate=3"], [], 5),
        ([], ["time_limit=5"], EPOCH),
        (["score_falls=1", "epochs=4"], ["score_falls=0", "epochs=4"], 2 * EPOCH),
    ],
)
def test_hosts_stop_at_one_iteration(first, second, iteration):
    assert train(first=first, second=second)["iteration"] == iteration


def test_an_epoch_ends_and_a_run_pauses_for_both_in_full(unbroken):
    assert train(second=["terminate_epoch=1"])["iteration"] == 3 + EPOCH
    assert train("goes_on", second=["interrupt=2"]) == unbroken | {"first_stop": 4}


@pytest.mark.parametrize("words", [("capture",), ("accumulate=2", "samples=101")])
def test_other_steps_train_as_on_one_device_in_full(words, tmp_path):
    assert_as_one_device(train(*words, f"logs={tmp_path}", "first_evaluates"), *words)


@pytest.mark.parametrize(
    ("words", "own", "message"),
    [
        (["late_device"], [], "expected the same batches on every host"),
        (["late_device", "fixed_data", "teacher"], [], "such as a frozen teacher's weight"),
        ([], ["draw=2"], "the hosts gave a step different numbers"),
        ([], ["samples=32"], "expected the same data on every host, but got from 2 to 6 batches"),
        ([], ["read_in_step"], "the hosts launched different programs"),
    ],
)
def test_hosts_that_differ_all_fail_with_the_cause(words, own, message):
    assert all(message in error for error in errors_of(*words, second=own))


@pytest.mark.parametrize(("amp", "within"), [("off", 1e-5), ("fp16", 2e-3)])
def test_a_step_in_an_engine_of_ones_own_and_its_best_average_in_full(amp, within, tmp_path):
    first, second, alone = (f"checkpoints={tmp_path / name}" for name in "abc")
    result = train(f"by_hand={amp}", first=[first], second=[second])
    assert_as_one_device(result, f"by_hand={amp}", alone, within=within)


def test_a_checkpoint_that_the_first_host_cannot_read_fails_both_in_full(tmp_path):
    (tmp_path / "checkpoint_3.safetensors").write_text("torn")
    errors = errors_of(first=[f"checkpoints={tmp_path}"], second=["checkpoints=nowhere"])
    assert all(f"no checkpoint in {tmp_path} can be read" in error for error in errors)


def test_the_demo_in_full(tmp_path):
    command = DEMO, "--device=tpu", "--limit=96", "--batch-size=48", "--epochs=2", "--out"
    on_hosts([*LAUNCH, *command, tmp_path / "first"], [*LAUNCH, *command, tmp_path / "second"])
    run(*command, tmp_path / "alone")
    first, alone = (
        json.loads((tmp_path / n / "result.json").read_text()) for n in ("first", "alone")
    )
    assert first["loss"] == pytest.approx(alone["loss"], abs=1e-3)
    assert list((tmp_path / "second").iterdir()) == []
