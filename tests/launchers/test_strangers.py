"""Two jobs that were given one port. The stranger gets an error, and the right job goes on."""

import socket

import pytest

from tests.distributed.jobs import by_hand, finish, free_port, launch, lines_of, wait_until
from tests.launchers.common import RANK, batch_script, mpich, open_mpi, srun, world


def listens(port, address="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def node(job, rank, port):
    options = (
        f"--nproc=1 --nnodes=2 --node-rank={rank} --master-addr=127.0.0.2 --master-port={port}"
    )
    return [*launch(*options.split()), RANK, f"--lr={job}", f"--out=/disk{rank}"], {}


# For a job's number, a rank and the port: the command, and its variables.
PAIRS = {
    "slurm-jobs": lambda job, rank, port: ([RANK], srun(job, rank)),
    "slurm-steps-full": lambda job, rank, port: ([RANK], srun(7, rank, step=job)),
    "open-mpi-full": lambda job, rank, port: ([RANK], open_mpi(job, rank)),
    "mpich-in-slurm-full": lambda job, rank, port: ([RANK], batch_script(job) | mpich(rank)),
    "run-id-full": lambda job, rank, port: (
        [RANK],
        by_hand(rank, 2, port) | {"TORCHELASTIC_RUN_ID": job},
    ),
    "job-id-full": lambda job, rank, port: (
        [RANK, rank],
        by_hand(rank, 2, port) | {"FIRESTEEL_JOB_ID": job},
    ),
    "arguments": lambda job, rank, port: (
        [RANK, "--seed", job, "--local-rank", rank, f"/data/{rank}"],
        by_hand(rank, 2, port),
    ),
    "folders": lambda job, rank, port: (
        [RANK, f"--out=/runs/{job + 10}/rank{rank}", "--device", f"cuda:{rank}", f"--rank={rank}"],
        by_hand(rank, 2, port),
    ),
    "launch": node,
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_rank_of_another_job_is_turned_away(jobs, name):
    port = free_port()

    def start(job, rank):
        command, variables = PAIRS[name](job, rank, port)
        return jobs.start(*command, **variables | {"MASTER_PORT": port, "VALUE": job})

    first, stranger = start(1, 0), start(100, 1)
    refused = finish(stranger)
    assert refused.returncode == 1 and refused.stdout == ""
    assert f"port {port} of 127.0.0." in refused.stderr and "another job" in refused.stderr
    results = [finish(start(1, 1)), finish(first)]
    assert lines_of(*results) == world(2, hosts=2 if name == "launch" else 1, total=2)


def test_a_copy_of_the_command_cannot_join_a_launched_job(jobs):
    port = free_port()
    held_back = ["sh", "-c", 'test "$RANK" = 0 || read -r line; exec "$0"', RANK]
    job = jobs.start(*launch("--nproc=2", f"--master-port={port}"), *held_back)
    refused = jobs.run(RANK, VALUE=100, **by_hand(1, 2, port))
    assert refused.returncode == 1 and "another job" in refused.stderr
    assert lines_of(finish(job)) == world(2)


def test_a_running_job_refuses_a_second_of_any_rank_and_ignores_noise(jobs):
    port = free_port()
    ranks = [jobs.start(RANK, ACT="wait", **by_hand(0, 2, port))]
    wait_until(lambda: listens(port))
    with socket.create_connection(("127.0.0.1", port)) as silent:
        silent.sendall(b"half a cl")
        with socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n")
        ranks.append(jobs.start(RANK, ACT="wait", **by_hand(1, 2, port)))
        assert [rank.stdout.readline().strip() for rank in ranks] == world(2)
    for rank, size, cause in [
        (0, 2, "another process has rank 0 too"),
        (1, 2, "is rank 1 already"),
        (2, 3, "rank 2 of 3, and the job has 2 ranks"),
    ]:
        refused = jobs.run(RANK, **by_hand(rank, size, port))
        assert refused.returncode == 1 and cause in refused.stderr
    assert lines_of(*map(finish, ranks)) == []


def test_a_rank_may_reach_the_next_program_before_rank_0_has_left_the_last_in_full(jobs):
    port = free_port()
    first = jobs.start(RANK, ACT="wait", **by_hand(0, 2, port))
    assert lines_of(jobs.run(RANK, **by_hand(1, 2, port))) == world(2)[1:]
    early = jobs.run(RANK, FIRESTEEL_TIMEOUT=1, **by_hand(1, 2, port))
    assert "is waiting for rank 0" in early.stderr and "its last program" in early.stderr
    second = jobs.start(RANK, **by_hand(1, 2, port))
    assert lines_of(finish(first)) == world(2)[:1]
    assert lines_of(jobs.run(RANK, **by_hand(0, 2, port)), finish(second)) == world(2)


def test_forked_helpers_keep_neither_the_port_nor_a_rank_in_full(jobs):
    port = free_port()
    parents = [jobs.start(RANK, ACT="fork", **by_hand(rank, 2, port)) for rank in (0, 1)]
    assert [parent.wait() for parent in parents] == [0, 0] and len(jobs.living()) == 2
    ranks = [jobs.start(RANK, **by_hand(rank, 2, port)) for rank in (0, 1)]
    assert lines_of(*map(finish, ranks)) == world(2)
    assert lines_of(*map(finish, parents)) == world(2)
    wait_until(lambda: not jobs.living())
