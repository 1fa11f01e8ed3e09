"""Jobs on two hosts, each of which resolves its own name to loopback."""

import pytest

from tests.distributed.jobs import (
    finish,
    launch,
    lines_of,
    listening_addresses,
    torchrun,
    wait_until,
)
from tests.launchers.common import RANK, world
from tests.launchers.hosts import ADDRESSES

NEAR, FAR = ADDRESSES.values()


def start_nodes(jobs, hosts, launcher, addresses, *options, command=(RANK,), **variables):
    return [
        jobs.start(
            *hosts.on(f"host{node}"),
            *launcher("--nnodes=2", f"--node-rank={node}", f"--master-addr={address}", *options),
            *command,
            **variables,
        )
        for node, address in enumerate(addresses)
    ]


# The last stands for the outer address of a router, which no interface of the host has.
@pytest.mark.parametrize(
    "own",
    ["localhost", "host0", NEAR, "203.0.113.9"],
    ids=["localhost", "name", "address-full", "router-full"],
)
def test_others_connect_and_all_listen_only_where_they_are_reached(jobs, hosts, own):
    # Ranks beside rank 0 could not reach that one.
    each = 1 if own == "203.0.113.9" else 2
    nodes = start_nodes(jobs, hosts, launch, [own, "host0"], f"--nproc={each}", ACT="wait")
    lines = [node.stdout.readline().strip() for node in nodes for _ in range(each)]
    assert sorted(lines) == world(2 * each, hosts=2)
    assert listening_addresses(jobs.living()) == {NEAR, FAR}
    lines_of(*map(finish, nodes))


def test_rank_0_waits_only_on_the_address_that_it_was_given(jobs, hosts):
    (node,) = start_nodes(jobs, hosts, launch, [NEAR], "--nproc=1")
    wait_until(lambda: listening_addresses(jobs.living()))
    assert listening_addresses(jobs.living()) == {NEAR}
    far = launch("--nnodes=2", "--node-rank=1", f"--master-addr={NEAR}", "--nproc=1")
    assert lines_of(jobs.run(*hosts.on("host1"), *far, RANK), finish(node)) == world(2, hosts=2)


def test_ranks_by_hand_meet_at_a_hosts_name_in_full(jobs, hosts):
    job = {"WORLD_SIZE": 2, "MASTER_ADDR": "host0", "MASTER_PORT": 29500}
    ranks = [jobs.start(*hosts.on(f"host{rank}"), RANK, RANK=rank, **job) for rank in (0, 1)]
    assert lines_of(*map(finish, ranks)) == world(2, hosts=2)


def test_both_hosts_restart_and_meet_again_in_full(jobs, hosts):
    script = (
        'if [ "$TORCHELASTIC_RESTART_COUNT" = 0 ]; then ACT=stray "$0" >/dev/null; exit 1; fi; "$0"'
    )
    options = "--nproc=1", "--max-restarts=1"
    nodes = start_nodes(
        jobs, hosts, launch, ["host0"] * 2, *options, command=["sh", "-c", script, RANK]
    )
    assert lines_of(*map(finish, nodes)) == world(2, hosts=2)


@pytest.mark.parametrize("own", ["localhost", "host0"], ids=["localhost-full", "name-full"])
def test_the_real_torchrun_on_two_hosts(jobs, hosts, own, tmp_path):
    options = "--nproc-per-node=2", "--master-port=29500"
    nodes = start_nodes(jobs, hosts, torchrun, [own, "host0"], *options, TMPDIR=tmp_path)
    assert lines_of(*map(finish, nodes)) == world(4, hosts=2)
