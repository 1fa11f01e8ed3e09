"""What only a whole process shows: the cache on disk, warnings, and plugins that fail."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.xla.processes import BUILD, FAKE_TPU, FIRESTEEL, SCENARIOS, run


def counts(cache, size=1, **variables):
    done = run(SCENARIOS, "compute", size, FIRESTEEL_XLA_CACHE=cache, **variables)
    assert done.stdout == "2\n"
    return done.report["compiles"], done.report["cache_hits"]


def test_a_cached_program_is_loaded_and_a_corrupt_one_compiled_again(tmp_path):
    assert [counts(tmp_path), counts(tmp_path)] == [(1, 0), (0, 1)]
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    for broken in b"", whole[:-1], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]:
        entry.write_bytes(broken)
        assert counts(tmp_path) == (1, 0)
    assert counts(tmp_path) == (0, 1)


def test_the_cache_stays_in_its_limit_under_concurrent_processes(tmp_path):
    counts(tmp_path)
    limit = 3 * next(tmp_path.iterdir()).stat().st_size
    (tmp_path / "notes.txt").write_text("mine")
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda i: counts(tmp_path, 2 + i // 2, FIRESTEEL_XLA_CACHE_BYTES=limit), range(8)
            )
        )
    assert 0 < sum(entry.stat().st_size for entry in tmp_path.glob("*.firesteel-xla")) <= limit
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_cache_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    done = run(
        SCENARIOS,
        "compute",
        1,
        FIRESTEEL_XLA_CACHE=tmp_path / "file",
        FIRESTEEL_XLA_DUMP=tmp_path / "dump",
    )
    assert "not being cached" in done.stderr
    (program,) = (tmp_path / "dump").glob("*.mlir")
    assert "stablehlo.add" in program.read_text()


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("shape", "a shape changed in aten::exp, from Float[6] to Float[7]"),
        ("value", "a value that is part of the program changed in aten::exp"),
        ("operator", "an operator changed, from aten::"),
        ("read", "the step reads a tensor of shape [] from aten::sum"),
        ("fallback", "aten::nonzero runs on the CPU"),
    ],
)
def test_a_bad_habit_is_named_once(habit, words):
    (warning,) = run(SCENARIOS, "misbehave", habit).stderr.splitlines()
    assert words in warning


def test_a_sound_step_gets_no_warning():
    assert run(SCENARIOS, "misbehave", "nothing").stderr == ""


def test_fallback_policies():
    allowed = run(SCENARIOS, "misbehave", "fallback", FIRESTEEL_XLA_FALLBACK="allow")
    assert (allowed.stderr, allowed.report["fallbacks"]) == ("", {"aten::nonzero": 12})
    refused = run(SCENARIOS, "misbehave", "fallback", FIRESTEEL_XLA_FALLBACK="error", status=1)
    assert "aten::nonzero: it would run on the CPU" in refused.stderr


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"FIRESTEEL_XLA_PLUGIN": "/missing.so"}, "pip install xla-cpu-pjrt"),
        ({"FIRESTEEL_XLA_PLUGIN": BUILD / "lib/libfiresteel.so"}, "is not a PJRT plugin"),
        ({"FIRESTEEL_XLA_PLUGIN": FAKE_TPU, "FAKE_TPU_API": 56}, "has 0.56. Upgrade the plugin"),
        ({"FIRESTEEL_XLA_PLUGIN": FAKE_TPU, "FAKE_TPU_COMPILE": "fail"}, "came from aten::add"),
    ],
)
def test_the_process_goes_on_after_a_failure(variables, words):
    done = run(
        SCENARIOS, "survive", "FIRESTEEL_XLA_PLUGIN", "", "FAKE_TPU_COMPILE", "", **variables
    )
    assert words in done.stdout
    assert done.stdout.endswith("\n2\n")


def test_a_cpu_program_needs_no_plugin():
    assert run(SCENARIOS, "stay_on_cpu", FIRESTEEL_XLA_PLUGIN="/missing.so").stderr == ""


def test_ops_lists_what_is_lowered():
    lowered = json.loads(run(FIRESTEEL, "ops", "--json").stdout)["lowered"]
    assert {"aten::add.Tensor", "aten::convolution", "aten::_fused_adamw_"} <= set(lowered)
    assert "aten::nonzero" not in lowered
