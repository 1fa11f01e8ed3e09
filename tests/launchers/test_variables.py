"""Launchers by their variables alone, so that these run on every machine."""

import socket

import pytest

from tests.distributed.jobs import (
    by_hand,
    finish,
    free_port,
    lines_of,
    listening_addresses,
    wait_until,
)
from tests.launchers.common import (
    ALONE,
    RANK,
    batch_script,
    mpich,
    new_number,
    open_mpi,
    srun,
    world,
)

WRAPPER = ["sh", "-c", '"$@"; exit $?', "wrapper"]
TWO_NODES = "127.0.0.[2-3]"
MEETING = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
TORCHRUN = MEETING | {"RANK": 2, "WORLD_SIZE": 3, "LOCAL_RANK": 2, "TORCHELASTIC_RUN_ID": "none"}
STALE = MEETING | {"RANK": 0, "LOCAL_RANK": 0}


# Slurm's slurm.h numbers the batch step 0xfffffffb and that of salloc 0xfffffffa. Its env.c prints
# them with %u in one place and with %d in another.
@pytest.mark.parametrize(
    "variables",
    [
        batch_script(7),
        batch_script(7) | {"SLURM_STEP_ID": -5},
        batch_script(7) | {"WORLD_SIZE": 2},
        srun(7, 0, step=-6),
        srun(7, 0, step=0xFFFFFFFA),
        {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 2},
        srun(7, 1) | {"FIRESTEEL_DISTRIBUTED": "off"},
    ],
    ids=["batch", "batch-5", "batch-size", "salloc-6", "salloc-step", "salloc", "off"],
)
def test_one_process_trains_in(jobs, variables):
    assert lines_of(jobs.run(RANK, **variables)) == ALONE


NESTINGS = {
    "size-before-srun": (srun(7, 3, 4) | {"WORLD_SIZE": 8}, "3 of 4 local 3"),
    "size-before-mpirun": (open_mpi(7, 1) | {"WORLD_SIZE": 2}, "1 of 2 local 1"),
    "rank-before-srun": (srun(7, 3, 4) | STALE | {"WORLD_SIZE": 4}, "3 of 4 local 3"),
    "one-before-mpiexec": (mpich(1) | STALE | {"WORLD_SIZE": 1}, "1 of 2 local 1"),
    "preserve-env": (srun(7, 1) | {"SLURM_NTASKS": 8}, "1 of 2 local 1"),
    "srun-pmi2": (srun(7, 1) | {"PMI_RANK": 1, "PMI_SIZE": 2}, "1 of 2 local 1"),
    "torchrun-in-srun": (srun(7, 1) | TORCHRUN, "2 of 3 local 2"),
    "mpiexec-in-srun": (srun(7, 0) | mpich(3, 4, 4), "3 of 4 local 3"),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_the_innermost_launcher_gives_the_rank(jobs, name):
    variables, place = NESTINGS[name]
    assert lines_of(jobs.run(RANK, ACT="place", **variables)) == [f"rank {place}"]


def test_a_launcher_inside_a_rank_of_torchrun_gives_the_rank(jobs):
    inner = [f"{name}={value}" for name, value in open_mpi(7, 1).items()]
    result = jobs.run(*WRAPPER, "env", *inner, RANK, ACT="place", **TORCHRUN)
    assert lines_of(result) == ["rank 1 of 2 local 1"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WORLD_SIZE": 2}, "RANK is not"),
        ({"WORLD_SIZE": 2, "RANK": 2}, "RANK to be a number from 0 to 1, got '2'"),
        ({"WORLD_SIZE": 2, "RANK": 0}, "MASTER_ADDR and MASTER_PORT"),
        (open_mpi(7, 1, each=1), "set MASTER_ADDR to the host of rank 0"),
    ],
)
def test_a_wrong_environment_is_named(jobs, variables, message):
    result = jobs.run(RANK, **variables)
    assert result.returncode == 1 and message in result.stderr


def under_sbatch(job, rank):
    """mpirun starts rank 0 from the script, and rank 1 through a step."""
    script = batch_script(job, nodes=TWO_NODES)
    step = srun(job, 0, tasks=1, step=4, nodes="127.0.0.3") | {"SLURM_JOB_NODELIST": TWO_NODES}
    return (step if rank else script) | open_mpi(job, rank, each=1)


MEETINGS = {
    "srun-full": (srun, world(2)),
    "srun-nodes": (lambda job, rank: srun(job, rank, nodes=TWO_NODES), world(2, hosts=2)),
    "mpiexec": (lambda job, rank: mpich(rank), world(2)),
    # Both have this host's name.
    "mpirun-nodes": (under_sbatch, [f"rank {rank} of 2 local 0 node 0 sum 1" for rank in (0, 1)]),
}


@pytest.mark.parametrize("name", MEETINGS)
def test_ranks_in_wrapper_scripts_derive_one_port(jobs, here, name):
    variables, expected = MEETINGS[name]
    job = new_number()
    ranks = [jobs.start(*here, *WRAPPER, RANK, **variables(job, rank)) for rank in (1, 0)]
    assert lines_of(*map(finish, ranks)) == expected


def test_copies_of_slurms_ranks_may_have_their_own_arguments_in_full(jobs, here):
    job, port = new_number(), free_port()
    ranks = [
        jobs.start(*here, RANK, f"--gpu={rank}", **srun(job, rank), **by_hand(rank, 2, port))
        for rank in (0, 1)
    ]
    assert lines_of(*map(finish, ranks)) == world(2)


def test_ranks_by_hand_in_one_task_meet_in_full(jobs):
    port = free_port()
    ranks = [jobs.start(RANK, **srun(7, 0), **by_hand(rank, 2, port)) for rank in (0, 1)]
    assert lines_of(*map(finish, ranks)) == world(2)


def test_steps_and_array_tasks_at_one_time_keep_apart(jobs, here):
    job = new_number()
    steps = {1: (job, 0), 10: (job, 1), 100: (job + 1, 0)}
    started = {
        value: [
            jobs.start(*here, RANK, VALUE=value, **srun(job, rank, step=step)) for rank in (0, 1)
        ]
        for value, (job, step) in steps.items()
    }
    for value, ranks in started.items():
        assert lines_of(*map(finish, ranks)) == world(2, total=2 * value)


def test_a_job_whose_port_is_taken_moves_to_another_in_full(jobs, here):
    job = new_number()
    lonely = jobs.start(*here, RANK, FIRESTEEL_TIMEOUT=1, **srun(job, 0))
    port = finish(lonely).stderr.partition("on port ")[2].split()[0]
    other = jobs.start(*here, RANK, **by_hand(0, 2, port))
    wait_until(lambda: listening_addresses([other.pid]))
    ranks = [jobs.start(*here, RANK, **srun(job, rank)) for rank in (0, 1)]
    assert lines_of(*map(finish, ranks)) == world(2)
    other.kill()
    finish(other)


def test_the_wait_in_the_terminal_of_srun_is_announced(jobs, here):
    result = jobs.run(
        *here, RANK, FIRESTEEL_TIMEOUT=1, SLURM_PTY_PORT=1, **srun(new_number(), 0, 4)
    )
    notice, error = result.stderr.splitlines()
    assert "rank 0 is waiting for ranks 1, 2, 3 on port" in notice
    assert "srun --pty" in notice and "FIRESTEEL_DISTRIBUTED=off" in notice
    assert result.returncode == 1 and "ranks 1, 2, 3 did not start" in error


def test_a_rank_that_waits_for_rank_0_says_what_is_in_its_place(jobs):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        rank = jobs.start(RANK, FIRESTEEL_TIMEOUT=1, **by_hand(1, 2, port))
        with server.accept()[0] as caller:
            caller.sendall(b"SSH-2.0-another\r\n")
            assert caller.recv(1) == b""
        result = finish(rank)
    assert result.returncode == 1
    assert f"rank 0 on port {port} of '127.0.0.1'" in result.stderr
    assert "held by another program" in result.stderr
