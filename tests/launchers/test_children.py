"""Ranks that have children, or that close their descriptors."""

from tests.distributed.jobs import by_hand, finish, free_port, launch, lines_of
from tests.launchers.common import RANK, world


def test_the_helpers_of_a_killed_rank_hide_neither_its_death_nor_its_port(jobs):
    port = free_port()
    first = [jobs.start(RANK, ACT="orphan", **by_hand(rank, 2, port)) for rank in (0, 1)]
    # The job's own time-out is ten minutes.
    assert [rank.wait(timeout=120) for rank in first] == [-9, 1]
    assert len(jobs.living()) >= 2
    again = [jobs.start(RANK, **by_hand(rank, 2, port)) for rank in (0, 1)]
    assert lines_of(*map(finish, again)) == world(2)
    for rank in first:
        finish(rank)


def test_a_forked_child_cannot_speak_for_its_rank(jobs):
    done = jobs.run(*launch("--nproc=2"), RANK, ACT="impostor")
    assert lines_of(done) == world(2)
    assert all(f"was forked from rank {rank}," in done.stderr for rank in (0, 1))


def test_no_socket_takes_the_place_of_a_closed_descriptor(jobs):
    assert jobs.run(*launch("--nproc=2"), RANK, ACT="close").returncode == 0
