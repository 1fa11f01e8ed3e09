"""The limits that docs/report.md states, each under a cap on memory."""

import os
import resource

import pytest

from tests.logging.readers import data_in
from tests.report.runs import HEADER, column, line, ranking, report, write, write_run


def cap_memory():
    if "FIRESTEEL_TEST_PRELOAD" not in os.environ:  # A sanitizer maps terabytes.
        resource.setrlimit(resource.RLIMIT_DATA, (800 << 20, 800 << 20))


def names(first, count):
    return line(1, scalars={f"m{i}": 1 for i in range(first, first + count)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "line 2 has over 16777216 bytes"),
        (lambda: "[" * 15_000_000 + "\n", "line 2 has over 1000000 lists and objects"),
        (lambda: names(0, 100_000), "by line 2 it has over 100000 names"),
        (
            lambda: "".join(line(1, parameters={i: "x" * (15 << 20)}) for i in range(5)),
            "by line 6 it has over 64 MiB",
        ),
    ],
    ids=["line", "nesting", "names", "bytes"],
)
def test_a_log_past_a_limit_is_left_out(tmp_path, text, cause):
    write_run(tmp_path / "good")
    log = tmp_path / "bad/report.jsonl"
    write(log, line(1, scalars={"loss": 1}) + (text() if text else ""))
    if not text:
        os.truncate(log, 4 << 30)  # Zeros, which take no room on the disk.
    found = ranking(".", cwd=tmp_path, preexec_fn=cap_memory)
    (note,) = found["left_out"]
    assert column(found) == ["good"] and "bad/report.jsonl" in note and cause in note


def test_too_many_runs_or_series_are_refused(tmp_path):
    for number in range(6):
        write(tmp_path / f"wide/{number}/report.jsonl", names(0, 90_000))
    for number in range(20_001):
        write(tmp_path / f"many/{number}.csv", HEADER)
    for folder, cause in [("wide", "at most 500000 series"), ("many", "at most 20000 runs")]:
        done = report(folder, cwd=tmp_path, preexec_fn=cap_memory)
        assert done.returncode == 1 and cause in done.stderr and folder in done.stderr


def check_thinned_sweep(folder, runs, series, points):
    """Each curve is 2 but for one dip, which is deeper in each later run."""
    flat = [line(step, scalars={f"{i}/loss": 2 for i in range(series)}) for step in range(points)]
    for number in range(runs):
        step = number % points
        dip = line(step, scalars={f"{i}/loss": -number for i in range(series)})
        text = "".join([line(0, parameters={f"own{number}": 1}), *flat[:step], dip])
        write(folder / f"{number}/report.jsonl", text + "".join(flat[step + 1 :]))
    found = ranking(".", cwd=folder, preexec_fn=cap_memory)
    assert [(run["best"], run["step"]) for run in found["runs"]] == [
        (-number, number % points) for number in reversed(range(runs))
    ]
    shown = data_in(folder / "report.html")["runs"]
    curves = [(int(run["name"]), curve) for run in shown for _, curve in run["curves"]]
    assert 250_000 < sum(len(curve["step"]) for _, curve in curves) <= 1_000_000
    for number, curve in curves:
        assert (curve["count"], min(curve["low"]), curve["step"][-1]) == (
            points,
            -number,
            points - 1,
        )


def test_many_runs_share_the_points_of_a_page(tmp_path):
    check_thinned_sweep(tmp_path, runs=110, series=10, points=999)


def test_so_do_the_many_series_of_one_run(tmp_path):
    check_thinned_sweep(tmp_path, runs=1, series=1100, points=999)


@pytest.mark.full
def test_five_thousand_runs(tmp_path):
    check_thinned_sweep(tmp_path, runs=5000, series=20, points=200)


def test_matrices_that_would_swamp_the_page_are_left_out(tmp_path):
    matrix = {"rows": [[0] * 256] * 256, "labels": []}
    text = line(1, scalars={"loss": 1}, matrices={"confusion": matrix})
    for number in range(135):
        write(tmp_path / f"{number}/report.jsonl", text)
    found = ranking(".", cwd=tmp_path, preexec_fn=cap_memory)
    (note,) = found["left_out"]
    assert len(found["runs"]) == 135 and "left out the matrices" in note
    assert not any(run["matrices"] for run in data_in(tmp_path / "report.html")["runs"])
