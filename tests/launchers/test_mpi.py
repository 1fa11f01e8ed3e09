"""Under the real MPICH and Open MPI, on one host."""

import contextlib
import tempfile

import pytest

from tests.distributed.jobs import finish, free_port, launch, lines_of
from tests.launchers.common import RANK, world
from tests.launchers.real import MPI, mpirun

pytestmark = pytest.mark.parametrize("name", MPI)
HELD_BACK = (
    'until [ "${PMI_RANK:-$PMIX_RANK}" = 0 ] || [ -e "$1" ]; do sleep 0.05; done; "$0"; exit'
)


@pytest.fixture
def scratch():
    """Makes a job's TMPDIR, since two of Open MPI's that start together race for one folder."""
    with contextlib.ExitStack() as folders:
        yield lambda: folders.enter_context(tempfile.TemporaryDirectory())


def test_two_jobs_run_at_once_through_wrappers_with_no_exec(jobs, here, name, scratch):
    command = [*here, *mpirun(name), "-n", 2, "sh", "-c", '"$0" $$; exit', RANK]
    started = {
        value: jobs.start(*command, VALUE=value, WORLD_SIZE=8, TMPDIR=scratch())
        for value in (1, 100)
    }
    for value, job in started.items():
        assert lines_of(finish(job)) == world(2, total=2 * value)


def test_a_job_with_the_same_command_and_port_is_turned_away_in_full(
    jobs, here, name, tmp_path, scratch
):
    command = [*here, *mpirun(name), "-n", 2, "sh", "-c"]
    port = free_port()
    job = jobs.start(*command, HELD_BACK, RANK, tmp_path / "go", MASTER_PORT=port, TMPDIR=scratch())
    only_rank_1 = '[ "${PMI_RANK:-$PMIX_RANK}" = 0 ] || "$0"'
    refused = jobs.run(*command, only_rank_1, RANK, MASTER_PORT=port, VALUE=100, TMPDIR=scratch())
    (tmp_path / "go").touch()
    assert lines_of(finish(job)) == world(2)
    assert refused.returncode != 0 and "belongs to another job" in refused.stderr


def test_the_inner_of_two_launchers_gives_the_ranks_in_full(jobs, here, name):
    mpi = [*mpirun(name), "-n", 3]
    assert lines_of(jobs.run(*here, *launch("--nproc=1"), *mpi, RANK)) == world(3)
    assert lines_of(jobs.run(*here, *mpi, *launch("--nproc=2"), RANK)) == sorted(world(2) * 3)
