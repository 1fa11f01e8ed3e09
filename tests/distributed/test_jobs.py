"""Whole jobs: their failures, and the demo. tests/launchers has how they start."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.demo.demo_test import assert_onnx_scores_the_same
from tests.distributed.jobs import (
    BUILD,
    LOOPBACK,
    PATIENCE,
    Jobs,
    by_hand,
    finish,
    free_port,
    launch,
    lines_of,
    listening_addresses,
    torchrun,
    wait_until,
    watched_jobs,
)

WORKER = BUILD / "tests/bin/distributed_worker"


jobs = pytest.fixture(watched_jobs)

ONE_HOST = ["rank 0 of 2 local 0 node 0 sum 1", "rank 1 of 2 local 1 node 0 sum 1"]


def test_a_program_starts_its_own_ranks(jobs):
    assert lines_of(jobs.run(WORKER, "parallel", 2)) == ["done", *ONE_HOST]


def test_launch_refuses_wrong_calls(jobs):
    for options in [], ["--nproc=0"], ["--nproc=1", "--nnodes=2"], ["--nproc=2", "--replicas=2"]:
        assert jobs.run(*launch(*options), "true").returncode == 2, options
    result = jobs.run(*launch("--nproc=2"), "/no/such/program")
    assert result.returncode == 1 and "cannot run /no/such/program" in result.stderr


def test_replicas_are_set_from_outside(jobs, monkeypatch):
    monkeypatch.delenv("CPU_NUM_DEVICES", raising=False)
    show = ["sh", "-c", "echo $FIRESTEEL_REPLICAS/$CPU_NUM_DEVICES"]
    assert lines_of(jobs.run(*launch("--replicas=4"), *show)) == ["4/4"]
    assert lines_of(jobs.run(*launch("--replicas=all"), *show)) == ["all/"]


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_one_host_listens_on_loopback_and_ends_with_its_launcher(jobs, end):
    launcher = jobs.start(*launch("--nproc=2"), WORKER, "hello", "wait")
    assert sorted(launcher.stdout.readline().strip() for _ in range(2)) == ONE_HOST
    addresses = listening_addresses(jobs.living())
    launcher.send_signal(end)
    assert finish(launcher).returncode == (128 + end if end == signal.SIGTERM else -end)
    wait_until(lambda: not jobs.living())
    assert addresses and set(addresses) <= LOOPBACK


def test_ranks_with_no_launcher_listen_on_loopback(jobs):
    port = free_port()
    ranks = [jobs.start(WORKER, "hello", "wait", **by_hand(rank, 2, port)) for rank in range(2)]
    assert [rank.stdout.readline().strip() for rank in ranks] == ONE_HOST
    addresses = listening_addresses(jobs.living())
    for rank in ranks:
        rank.kill()
        finish(rank)
    assert addresses and set(addresses) <= LOOPBACK


FAULTS = {
    "kill": "rank 1 .* was killed by signal 9",
    "throw": "rank 1 .* exited with status 1",
    "exit": "rank 1 exited early",
    "barrier": "same calls, but .*rank 1 (is )?at barrier",
    "hang": "rank 1 did not arrive within the time-out",
    "freeze": "rank 1 died or stopped answering",
}


@pytest.mark.parametrize(
    "fault",
    FAULTS,
    ids=lambda fault: f"{fault}-full" if fault in ("freeze", "exit", "throw") else fault,
)
def test_a_fault_ends_the_job_and_names_the_rank(jobs, tmp_path, fault):
    # The time-out holds for the start too, which a busy machine must manage.
    timeout = 5 if fault in ("hang", "freeze") else PATIENCE * 2
    result = jobs.run(
        *launch("--nproc=3", f"--timeout={timeout}"), WORKER, "train", tmp_path, fault, 1, 3
    )
    assert result.returncode != 0 and re.search(FAULTS[fault], result.stderr), result.stderr


@pytest.mark.parametrize("dead", [1, 0], ids=["one", "zero-full"])
def test_with_no_launcher_the_others_name_a_dead_rank(jobs, tmp_path, dead):
    port = free_port()
    command = [WORKER, "train", tmp_path, "kill", dead, 3]
    ranks = [jobs.start(*command, **by_hand(rank, 3, port)) for rank in range(3)]
    for rank, result in enumerate(map(finish, ranks)):
        if rank != dead:
            assert result.returncode == 1 and re.search(f"rank {dead}[^(]* died", result.stderr)


def test_a_checkpoint_of_the_job_on_rank_0_alone_is_a_clear_error(jobs, tmp_path):
    result = jobs.run(*launch("--nproc=2"), WORKER, "train", tmp_path, "checkpoint", 0, 3)
    assert result.returncode == 1
    assert "the saving of a checkpoint" in result.stderr and "one_rank_only" in result.stderr


def train(jobs, folder, launcher, *fault, **variables):
    """The iteration that it resumed from, the last one, and the last epoch's metric."""
    (line,) = lines_of(jobs.run(*launcher, WORKER, "train", folder, *fault, **variables))
    return tuple(map(float, line.split()))


def weights_in(folder):
    return (folder / "model.safetensors").read_bytes()


def test_a_restart_goes_on_from_the_last_checkpoint(jobs, tmp_path):
    _, _, error = train(jobs, tmp_path / "unbroken", launch("--nproc=2"))
    restarting = launch("--nproc=2", "--max-restarts=1")
    assert train(jobs, tmp_path / "broken", restarting, "kill", 1, 7) == (5, 16, error)
    assert weights_in(tmp_path / "broken") == weights_in(tmp_path / "unbroken")


def test_restarts_run_out(jobs):
    result = jobs.run(*launch("--nproc=1", "--max-restarts=2"), "sh", "-c", "echo try; exit 3")
    assert (result.returncode, result.stdout.split()) == (3, ["try"] * 3)


def test_four_ranks_and_then_two_and_then_three_match_one_process(jobs, tmp_path):
    _, _, error = train(jobs, tmp_path / "one", [])
    train(jobs, tmp_path / "many", launch("--nproc=4"), "terminate", 3, 11)
    train(jobs, tmp_path / "many", launch("--nproc=2"), "signal", 1, 13)
    assert train(jobs, tmp_path / "many", launch("--nproc=3")) == pytest.approx(
        (13, 16, error), 1e-5
    )
    actual = load_file(tmp_path / "many/model.safetensors")
    for name, expected in load_file(tmp_path / "one/model.safetensors").items():
        assert actual[name] == pytest.approx(expected, abs=1e-5)


def test_without_gloo_one_process_trains_and_more_are_told_why_not(jobs, tmp_path):
    library = BUILD / "tests/distributed/without_gloo/libfiresteel.so"
    assert train(jobs, tmp_path, [], LD_PRELOAD=library)[:2] == (0, 16)
    for result in (
        jobs.run(*launch("--nproc=2"), "true", LD_PRELOAD=library),
        jobs.run(WORKER, "hello", LD_PRELOAD=library, **by_hand(0, 2, free_port())),
    ):
        assert result.returncode == 1 and "libgloo-dev" in result.stderr


def demo(out):
    flags = (
        "--device cpu --epochs 2 --limit 257 --batch-size 16 --accumulate 3 --checkpoint-every 2"
    )
    return [BUILD / "bin/fashion_mnist", *flags.split(), "--out", out]


def result_in(out):
    result = json.loads((out / "result.json").read_text())
    assert (result["iterations"], result["evaluated_samples"]) == (34, 257)
    assert result["accuracy"] > 0.4
    return result


@pytest.fixture(scope="module")
def unbroken_demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    lines_of(Jobs().run(*launch("--nproc=2"), *demo(out)))
    return out


def test_the_demo_writes_everything_once(unbroken_demo):
    assert result_in(unbroken_demo)["resumed_from_iteration"] == 0
    assert len(list(unbroken_demo.rglob("events.out.*"))) == 1
    rows = (unbroken_demo / "metrics.csv").read_text().splitlines()
    assert len(rows) == len(set(rows)) > 2
    assert_onnx_scores_the_same(unbroken_demo)


@pytest.mark.parametrize("launcher", ["torchrun", "launch-full"])
def test_the_demo_survives_the_death_of_a_rank(jobs, tmp_path, unbroken_demo, launcher):
    options = ["--nproc-per-node=2", "--max-restarts=1", f"--master-port={free_port()}"]
    start = torchrun if launcher == "torchrun" else launch
    job = jobs.start(*start(*options, "--master-addr=127.0.0.1"), *demo(tmp_path), TMPDIR=tmp_path)
    wait_until(lambda: jobs.living("RANK=1\0") or job.poll() is not None)
    (victim,) = jobs.living("RANK=1\0")
    wait_until(lambda: any(tmp_path.glob("checkpoints/checkpoint_*")) or job.poll() is not None)
    os.kill(victim, signal.SIGKILL)
    lines_of(finish(job))
    assert 0 < result_in(tmp_path)["resumed_from_iteration"] < 34
    assert weights_in(tmp_path) == weights_in(unbroken_demo)


def test_the_demo_trains_across_two_network_namespaces(jobs, tmp_path, unbroken_demo):
    script = ["unshare", "--map-root-user", "--net", Path(__file__).with_name("two_hosts.sh")]
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("this machine lacks unshare or ip")
    if (probe := jobs.run(*script, "true")).returncode != 0:
        pytest.skip(f"this machine allows no network namespaces: {probe.stderr}")
    result = jobs.run(*script, BUILD / "bin/firesteel", *demo(tmp_path))
    lines_of(result)
    result_in(tmp_path)
    assert weights_in(tmp_path) == weights_in(unbroken_demo)
