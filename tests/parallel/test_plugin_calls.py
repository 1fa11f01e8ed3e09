"""What an accelerator's plugin is asked to do, as the fake TPU sees it."""

import itertools
import json

import pytest

from tests.xla.processes import BUILD, FAKE_TPU, run

PROGRAM = BUILD / "tests/bin/hosts_program"
MIB = 1 << 20


def on_fake(*words, **variables):
    return run(PROGRAM, *words, FIRESTEEL_XLA_PLUGIN=FAKE_TPU, **variables)


# The fake TPU aborts if memory that it has yet to read is changed.
@pytest.mark.parametrize(("mib", "times", "most"), [(1, 5, 5), (100, 4, 200), (257, 2, 257)])
def test_uploads_wait_only_beyond_256_mib_and_miss_later_writes(mib, times, most, tmp_path):
    log = tmp_path / "log"
    done = on_fake(f"upload={mib}", f"times={times}", FAKE_TPU_SLOW_UPLOADS=1, FAKE_TPU_LOG=log)
    assert json.loads(done.stdout) == list(range(times))
    lines = [line.split() for line in log.read_text().splitlines()]
    under_way = list(itertools.accumulate(int(n) * (1 if w == "upload" else -1) for w, n in lines))
    assert (max(under_way) // MIB, under_way[-1]) == (most, 0)


def test_slices_of_one_size_and_another_shape_share_no_program(tmp_path):
    def compiles(width):
        return on_fake("upload=8", FAKE_TPU_WIDTH=width, FIRESTEEL_XLA_CACHE=tmp_path).report[
            "compiles"
        ]

    assert [compiles(width) for width in (2, 4, 2)] == [1, 1, 0]


def test_only_replicas_need_api_0_70():
    on_fake("upload=8", FAKE_TPU_API=69)
    done = on_fake(FAKE_TPU_API=69, FIRESTEEL_REPLICAS=2, status=1)
    assert "expected PJRT API 0.70 or later for replicas" in done.stderr
