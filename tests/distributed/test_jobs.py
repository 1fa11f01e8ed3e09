"""Whole jobs: their launchers, their failures, and the demo."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from safetensors.numpy import load_file

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
WORKER = BUILD / "tests/bin/distributed_worker"
FAKE_TPU = BUILD / "lib/fake_tpu.so"
PATIENCE = 600
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000"}
NO_XLA = os.environ.get("FIRESTEEL_TEST_NO_XLA", "")


class Jobs:
    """Starts commands, and knows all that descends from them by a mark in the environment."""

    def __init__(self):
        self.mark = uuid.uuid4().hex

    def start(self, *command, **variables):
        environment = os.environ | {"JOB_MARK": self.mark}
        environment |= {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes)

    def run(self, *command, **variables):
        return finish(self.start(*command, **variables))

    def living(self, variable=""):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                text = path.read_bytes()
            except OSError:
                continue
            if self.mark.encode() in text and b"\0" + variable.encode() in b"\0" + text:
                found.append(int(path.parent.name))
        return found


@pytest.fixture
def jobs():
    started = Jobs()
    yield started
    left = started.living()
    for process in left:
        os.kill(process, signal.SIGKILL)
    assert left == []


def finish(process):
    out, error = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, out, error)


def lines_of(*results):
    for result in results:
        assert result.returncode == 0, result.stderr
    return sorted(line for result in results for line in result.stdout.splitlines())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def launch(*options):
    return [BUILD / "bin/firesteel", "launch", *options, "--"]


def torchrun(*options):
    return [sys.executable, "-m", "torch.distributed.run", "--no-python", *options]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def by_hand(rank, size, port):
    return {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def listening_addresses(processes):
    links = {os.readlink(fd) for pid in processes for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [
        row.split() for table in tables if table.exists() for row in table.read_text().splitlines()
    ]
    return [
        row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links
    ]


ONE_HOST = ["rank 0 of 2 local 0 node 0 sum 1", "rank 1 of 2 local 1 node 0 sum 1"]
TWO_HOSTS = ["rank 0 of 2 local 0 node 0 sum 1", "rank 1 of 2 local 0 node 1 sum 1"]
ALONE = ["rank 0 of 1 local 0 node 0 sum 0"]
SLURM = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_PROCID={0} "
ENVIRONMENTS = {
    "slurm": (SLURM + "SLURM_LOCALID={0} SLURM_NODEID=0 SLURM_STEP_NUM_NODES=1", ONE_HOST),
    "slurm-nodes": (
        SLURM + "SLURM_LOCALID=0 SLURM_NODEID={0} SLURM_STEP_NUM_NODES=2"
        " SLURM_STEP_NODELIST=127.0.0.[1-2]",
        TWO_HOSTS,
    ),
    "open-mpi": (
        "OMPI_COMM_WORLD_RANK={0} OMPI_COMM_WORLD_SIZE=2"
        " OMPI_COMM_WORLD_LOCAL_RANK={0} OMPI_COMM_WORLD_LOCAL_SIZE=2",
        ONE_HOST,
    ),
    "mpich": ("PMI_RANK={0} PMI_SIZE=2 MPI_LOCALRANKID={0} MPI_LOCALNRANKS=2", ONE_HOST),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_ranks_meet_in_the_environment_of(jobs, name):
    variables, expected = ENVIRONMENTS[name]
    port = free_port()
    ranks = [
        jobs.start("env", *variables.format(rank).split(), WORKER, "hello", MASTER_PORT=port)
        for rank in (1, 0)
    ]
    assert lines_of(*map(finish, ranks)) == expected


@pytest.mark.skipif(not shutil.which("mpirun"), reason="this machine has no mpirun")
def test_the_real_mpirun(jobs):
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    command = ["mpirun", "-n", 2, "-host", "localhost:2", WORKER, "hello"]
    result = jobs.run(*command, MASTER_PORT=free_port(), **as_root)
    assert lines_of(result) == ONE_HOST


def test_a_batch_script_and_an_opt_out_are_one_process(jobs):
    script = {"SLURM_NTASKS": 2, "SLURM_PROCID": 0, "ENVIRONMENT": "BATCH"}
    assert lines_of(jobs.run(WORKER, "hello", **script)) == ALONE
    assert lines_of(jobs.run(WORKER, "hello", WORLD_SIZE=2, FIRESTEEL_DISTRIBUTED="off")) == ALONE


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WORLD_SIZE": 2}, "RANK is not"),
        ({"WORLD_SIZE": 2, "RANK": 2}, "RANK to be a number from 0 to 1, got '2'"),
        ({"WORLD_SIZE": 2, "RANK": 0}, "MASTER_ADDR and MASTER_PORT"),
    ],
)
def test_a_wrong_environment_is_named(jobs, variables, message):
    result = jobs.run(WORKER, "hello", **variables)
    assert result.returncode == 1 and message in result.stderr


def test_a_rank_that_never_starts_is_named(jobs):
    result = jobs.run(WORKER, "hello", FIRESTEEL_TIMEOUT=1, **by_hand(0, 2, free_port()))
    assert result.returncode == 1 and "rank 1 did not start" in result.stderr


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


@pytest.mark.skipif(bool(NO_XLA), reason=NO_XLA)
def test_of_two_tpu_hosts_the_first_writes_and_both_resume_in_full(jobs, tmp_path):
    def on_host(host, *fault):
        report = tmp_path / "report.json"
        variables = {"FIRESTEEL_XLA_PLUGIN": FAKE_TPU, "FIRESTEEL_XLA_REPORT": report}
        variables |= {"FAKE_TPU_HOST": host, "WORKER_DEVICE": "tpu"}
        lines = lines_of(jobs.run(WORKER, "train", tmp_path / "run", *fault, **variables))
        return lines, json.loads(report.read_text())["executions"]

    lines, programs = on_host(1, "terminate", 0, 11)
    assert lines == [] and not (tmp_path / "run").exists()
    (line,), programs_of_first = on_host(0, "terminate", 0, 11)
    assert line.startswith("0 11 ") and (tmp_path / "run/metrics.csv").exists()
    assert programs == programs_of_first

    written = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    # It would die at iteration 3 if it started anew.
    assert on_host(1, "kill", 0, 3)[0] == []
    assert {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")} == written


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
