"""`firesteel launch` and `Parallel`, whatever the arguments, the locale and the descriptors."""

import os
import sys

import pytest

from tests.distributed.jobs import launch, lines_of
from tests.launchers.common import FIRESTEEL, RANK, world

WORDS = [
    *("[64,128]", "[]", "[[aabb]]", "[a, 'b,c']", '["\\x', "{}", "%%", "", " ", "a,b", "a\nb"),
    *("--", "++", "--help", "-h", "--nproc=9", "--tpu", "launch", "plan", "'q'", '"q"', "`q`"),
    *('B"(\\x41)"', "@file", "$HOME", "é", os.fsdecode(b"\xff\x01"), ""),
]


def in_hex(words):
    return "".join(os.fsencode(word).hex() + "," for word in words)


def test_launch_passes_arguments_byte_for_byte(jobs):
    result = jobs.run(*launch("--nproc=2"), RANK, *WORDS, ACT="arguments")
    assert lines_of(result) == [in_hex(WORDS)] * 2


def test_launch_with_no_dashes_passes_them_too(jobs):
    words = ["[64,128]", "[]", "", "plan"]
    result = jobs.run(FIRESTEEL, "launch", "--nproc", 1, RANK, *words, ACT="arguments")
    assert lines_of(result) == [in_hex(words)]


def test_parallel_passes_them(jobs):
    assert lines_of(jobs.run(RANK, *WORDS, ACT="arguments", PARALLEL=2)) == [in_hex(WORDS)] * 2


def test_plan_passes_them(jobs):
    result = jobs.run(FIRESTEEL, "plan", "--tpu", "v5e-1", "--", RANK, *WORDS, ACT="arguments")
    if "libtpu" in result.stderr:
        pytest.skip("libtpu is not installed")
    assert in_hex(WORDS) in result.stderr.splitlines()


def test_plan_takes_any_word_for_a_program_and_only_options_before_it(jobs):
    plan = [FIRESTEEL, "plan", "--tpu", "v5e-1"]
    result = jobs.run(*plan, "--", "[]")
    assert result.returncode == 1
    assert "cannot run []" in result.stderr or "libtpu" in result.stderr
    result = jobs.run(*plan, "v6e-1", "--", RANK)
    assert result.returncode == 2 and "only options before --" in result.stderr


def test_parallel_runs_under_a_locale_that_groups_digits(jobs):
    assert lines_of(jobs.run(RANK, PARALLEL=2, GROUPING=",")) == world(2)


def test_the_rank_to_blame_is_found_under_a_locale_that_groups_with_spaces_in_full(jobs):
    result = jobs.run(RANK, PARALLEL=2, GROUPING=" ", ACT="stray")
    assert result.returncode == 1 and "rank 1 exited early" in result.stderr


def test_a_job_runs_with_its_standard_descriptors_closed(jobs, tmp_path):
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "closed"]
    into_file = ["sh", "-c", 'exec "$0" >>"$1"', RANK, tmp_path / "out"]
    assert jobs.run(*closed, *launch("--nproc=2"), *into_file).returncode == 0
    assert sorted((tmp_path / "out").read_text().splitlines()) == world(2)
    assert jobs.run(*closed, RANK, PARALLEL=2).returncode == 0


def test_a_failure_is_reported_by_its_status_when_nobody_reads_stderr(jobs):
    job = jobs.start(*launch("--nproc=1"), "sh", "-c", "read -r line; exit 3")
    job.stderr.close()
    job.stdin.close()
    assert job.wait() == 3


def test_launch_starts_pytorchs_programs_too_in_full(jobs, here):
    program = (
        "import torch, torch.distributed as d; d.init_process_group('gloo');"
        "x = torch.ones(1); d.all_reduce(x);"
        "print(f'{x.item()}\\n', end=''); d.destroy_process_group()"
    )
    result = jobs.run(
        *here, *launch("--nproc=2"), sys.executable, "-c", program, GLOO_SOCKET_IFNAME="lo"
    )
    assert lines_of(result) == ["2.0", "2.0"]
