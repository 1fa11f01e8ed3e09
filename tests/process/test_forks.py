"""Children of `fork`, and who has a folder."""

import os
import threading
import time

import pytest

from tests.process.trainee import result_in, train, waiting

BUSY = "another run is"
LOCKS = pytest.mark.parametrize("locks", ["flock", "no-flock"])


@LOCKS
def test_a_helper_that_outlives_its_run_leaves_the_folder_free(tmp_path, undisturbed, locks):
    with waiting(tmp_path, "helper", "stop", "linger", locks):
        train(tmp_path, locks)
    assert result_in(tmp_path) == undisturbed()


@LOCKS
def test_runs_exclude_each_other_until_one_is_killed(tmp_path, undisturbed, locks):
    with waiting(tmp_path, "helper", "pause", locks) as first:
        assert BUSY in train(tmp_path, locks, status=1)
        first.kill()
        first.wait()
        assert "resuming after iteration" in train(tmp_path, locks)
    assert result_in(tmp_path) == undisturbed()
    assert not list(tmp_path.glob("*claim*"))


def claim_of_another_machine(folder):
    claim = folder / ".firesteel-lock.claim-elsewhere.12.345.0"
    claim.touch()
    return claim


def test_with_no_flock_a_live_run_on_another_machine_keeps_its_folder(tmp_path):
    claim = claim_of_another_machine(tmp_path)
    ended = threading.Event()

    def keep_touching():
        while not ended.wait(0.1):
            os.utime(claim)

    toucher = threading.Thread(target=keep_touching)
    toucher.start()
    try:
        assert BUSY in train(tmp_path, "no-flock", status=1)
    finally:
        ended.set()
        toucher.join()


def test_with_no_flock_a_run_takes_over_from_a_silent_machine(tmp_path, undisturbed):
    claim = claim_of_another_machine(tmp_path)
    os.utime(claim, (time.time() - 59,) * 2)
    train(tmp_path, "no-flock")
    assert not claim.exists()
    assert result_in(tmp_path) == undisturbed()


@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize("child", ["child-exits", "child-returns"])
def test_a_child_ends_and_touches_no_file(tmp_path, undisturbed, device, child):
    train(tmp_path, device, child)
    result, whole = result_in(tmp_path), undisturbed(device)
    if child == "child-exits":
        assert result == whole
    else:
        assert [step for step, _ in result["losses"]] == list(range(1, 13))


def test_a_daemon_goes_on_with_the_logs_and_checkpoints_that_its_parent_set_up(
    tmp_path, undisturbed
):
    train(tmp_path, "daemon")  # It waits until the daemon has closed stderr.
    assert result_in(tmp_path) == undisturbed()


def test_a_child_trains_while_its_parent_writes_a_checkpoint(tmp_path, undisturbed):
    train(tmp_path, "child-trains")
    assert result_in(tmp_path) == result_in(tmp_path / "child") == undisturbed()


def test_a_child_cannot_write_to_the_log_of_a_run_under_way(tmp_path):
    assert "Logger: this process was forked" in train(tmp_path, "child-logs", status=1)


def test_a_helper_is_ended_by_the_signal_that_would_stop_the_run(tmp_path, undisturbed):
    train(tmp_path, "child-is-terminated")
    assert result_in(tmp_path) == undisturbed()


def test_a_child_trains_after_its_parent_ran_a_backward_pass(tmp_path, undisturbed):
    train(tmp_path, "backward-first", "in-child")
    assert result_in(tmp_path) == undisturbed("cpu")


def test_xla_trains_after_a_backward_pass_on_the_cpu(tmp_path, undisturbed):
    train(tmp_path, "backward-first", "xla")
    assert result_in(tmp_path) == undisturbed("xla")
