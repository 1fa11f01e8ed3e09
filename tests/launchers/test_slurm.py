"""Under a real Slurm of two nodes, which this test starts. It needs root and Debian's slurm-wlm."""

import os
import pty
import shlex
import subprocess

import pytest

from tests.distributed.jobs import finish, launch, lines_of, torchrun, wait_until
from tests.launchers.common import ALONE, RANK, read_until, world
from tests.launchers.hosts import start_slurm
from tests.launchers.real import MPI, mpirun


@pytest.fixture(scope="module")
def login(hosts):
    return start_slurm(hosts)


def words(*command):
    return shlex.join(map(str, command))


def submit(jobs, login, *options):
    """As `sbatch --wait`, which takes up to half a minute to notice the end."""
    (job,) = lines_of(jobs.run(*login, "sbatch", "--parsable", *options))
    wait_until(lambda: not lines_of(jobs.run(*login, "squeue", "--noheader", f"--jobs={job}")), 0.2)


@pytest.fixture
def sbatch(jobs, login, tmp_path):
    """Runs each line of a script, and returns the sorted output of each."""

    def run(options, *lines):
        script = tmp_path / "job.sh"
        steps = [f"({line}) >{tmp_path}/out{number}" for number, line in enumerate(lines)]
        script.write_text("\n".join(["#!/bin/bash -e", *steps, "echo all done", ""]))
        submit(jobs, login, f"--output={tmp_path}/log", *options.split(), script)
        log = (tmp_path / "log").read_text()
        assert log.endswith("all done\n"), log
        outputs = [tmp_path / f"out{number}" for number in range(len(lines))]
        return [sorted(output.read_text().splitlines()) for output in outputs]

    return run


@pytest.fixture
def terminal(login):
    """Starts a command on a terminal, and gives what it shows."""
    outer, inner = pty.openpty()
    started = []

    def start(*command):
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], inner)
        session = ["setsid", "--ctty", "--wait", "env", "SHELL=/bin/sh"]
        started.append(subprocess.Popen([*login, *session, *command], **ends))
        os.close(inner)
        return lambda line: os.write(outer, f"{line}\n".encode()), screen

    with open(outer, errors="replace") as screen:
        yield start
        os.write(outer, b"exit\n")
        started[0].wait(60)


def test_a_batch_script_with_and_without_srun(sbatch):
    cases = {
        words(RANK): ALONE,
        words("srun", RANK): world(4, hosts=2),
        f"export WORLD_SIZE=4 RANK=$SLURM_PROCID; srun {words(RANK)}": world(4, hosts=2),
        words(*launch("--nproc=2"), RANK): world(2),
    }
    assert sbatch("-N2 --ntasks-per-node=2", *cases) == list(cases.values())


def test_more_ways_to_use_srun_in_full(sbatch):
    rank = words(RANK)
    copied = 'export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS; "$0" --gpu $SLURM_LOCALID'
    per_node = words(*launch("--nproc=2", "--nnodes=2", "--master-addr=host0")[:-1])
    small = "srun --overlap -N1 -n2"
    cases = {
        f"export WORLD_SIZE=8; {rank}": ALONE,
        f"export WORLD_SIZE=8; srun {rank}": world(4, hosts=2),
        f"srun --mpi=pmi2 {rank}": world(4, hosts=2),
        f"srun --preserve-env -N1 -n2 -w host1 {rank}": world(2),
        f"MASTER_ADDR=host0 MASTER_PORT=29500 srun sh -c '{copied}' {rank}": world(4, hosts=2),
        words("srun", "sh", "-c", '"$0"; "$0"', RANK): sorted(world(4, hosts=2) * 2),
        f"VALUE=1 {small} {rank} & VALUE=10 {small} {rank}; wait $!": sorted(
            world(2, total=2) + world(2, total=20)
        ),
        words(
            *["srun", "-n2", "--ntasks-per-node=1", "sh", "-c"],
            f"{per_node} --node-rank=$SLURM_NODEID -- {rank}",
        ): world(4, hosts=2),
    }
    assert sbatch("-N2 --ntasks-per-node=2", *cases) == list(cases.values())


@pytest.mark.parametrize("name", MPI)
def test_mpirun_on_two_nodes_in_a_batch_script(sbatch, name):
    line = words(*mpirun(name), "-n", 4, "sh", "-c", '"$0"; exit', RANK)
    assert sbatch("-N2 --ntasks-per-node=2", line) == [world(4, hosts=2)]


def test_torchrun_in_a_batch_script_in_full(sbatch):
    alone = words(*torchrun("--standalone", "--nproc-per-node=3"), RANK)
    each = words(*torchrun("--nnodes=2", "--nproc-per-node=2", "--master-addr=host0"))
    both = words("srun", "sh", "-c", f"{each} --node-rank=$SLURM_NODEID {words(RANK)}")
    assert sbatch("-N2 -n2", alone, both) == [world(3), world(4, hosts=2)]


def test_array_tasks_at_one_time_in_full(jobs, login, tmp_path):
    line = f"VALUE=$SLURM_ARRAY_TASK_ID srun {words(RANK)}"
    files = f"--output={tmp_path}/%a", f"--error={tmp_path}/%a.log"
    submit(jobs, login, "--array=1-4", "-N1", "-n2", *files, "--wrap", line)
    for task in range(1, 5):
        assert sorted((tmp_path / str(task)).read_text().splitlines()) == world(2, total=2 * task)


def test_a_script_submitted_from_inside_a_step_is_one_process_in_full(jobs, login, tmp_path):
    inner = words("sbatch", "--wait", "-n2", f"--output={tmp_path}/out", "--wrap", words(RANK))
    lines_of(jobs.run(*login, "srun", "-n2", "sh", "-c", f"[ $SLURM_PROCID = 1 ] || {inner}"))
    assert (tmp_path / "out").read_text().splitlines() == ALONE


def test_two_jobs_that_export_one_port_in_full(jobs, login, tmp_path):
    command = [*login, "srun", "-w", "host0", "-n2", "sh", "-c"]
    held_back = 'until [ $SLURM_PROCID = 0 ] || [ -e "$1" ]; do sleep 0.05; done; "$0"'
    job = jobs.start(*command, held_back, RANK, tmp_path / "go", MASTER_PORT=29500)
    refused = jobs.run(*command, '[ $SLURM_PROCID = 0 ] || "$0"', RANK, MASTER_PORT=29500)
    (tmp_path / "go").touch()
    assert lines_of(finish(job)) == world(2)
    assert refused.returncode != 0 and "belongs to another job" in refused.stderr


def shows(screen, expected):
    found = [read_until(screen, " sum ") for _ in expected]
    assert sorted(line[line.index("rank ") :].strip() for line in found) == expected


def test_the_shell_of_salloc(terminal):
    enter, screen = terminal("salloc", "-N1", "-n2")
    read_until(screen, "Granted")
    for command, expected in ([], ALONE), (["srun"], world(2)), (launch("--nproc=3"), world(3)):
        enter(words(*command, RANK) + " </dev/null")
        shows(screen, expected)


def test_the_terminal_of_srun_announces_its_wait_and_the_advice_works_in_full(terminal):
    enter, screen = terminal("srun", "-N1", "-n4", "--pty", "bash", "--norc")
    enter(f"FIRESTEEL_TIMEOUT=1 {words(RANK)}")
    notice = read_until(screen, "is waiting for")
    assert "ranks 1, 2, 3" in notice and "`srun --overlap -n 4 PROGRAM`" in notice
    for command, expected in [
        (["srun", "--overlap", "-n", "4"], world(4)),
        (launch("--nproc=2"), world(2)),
        (["env", "FIRESTEEL_DISTRIBUTED=off"], ALONE),
    ]:
        enter(words(*command, RANK) + " </dev/null")
        shows(screen, expected)
