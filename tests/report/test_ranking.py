"""The order in which `firesteel report` prints runs, and what it prints of them."""

import contextlib
import math
import os
import pty
import subprocess

import pytest
from scipy.stats import rankdata

from tests.logging.readers import read_csv
from tests.report.runs import (
    FIRESTEEL,
    HEADER,
    column,
    line,
    ranking,
    report,
    train_sweep,
    write,
    write_run,
)

NAN, INFINITY = math.nan, math.inf


def test_a_real_sweep_is_ranked_as_its_csv_files_say(tmp_path):
    train_sweep(tmp_path, "0.01,0.3", "4,16", 2)
    for options, metric, sign in [
        ([], "val/accuracy", -1),
        (["--rank", "train/loss"], "train/loss", 1),
        (["--rank", "val/nll"], "val/nll", 1),
        (["--rank", "val/recall/1"], "val/recall/1", -1),
        (["--rank", "largest_weight", "--goal", "maximize"], "largest_weight", -1),
    ]:
        found = ranking(".", *options, cwd=tmp_path)
        assert (found["metric"], len(found["runs"])) == (metric, 8)
        assert sorted(found["parameters"]) == ["lr", "seed", "width"]
        for run in found["runs"]:
            assert run["name"] == "lr={lr}/width={width}/seed{seed}".format(**run["parameters"])
            points = read_csv(tmp_path / run["name"])[metric]
            assert (run["step"], run["best"]) == min(points, key=lambda point: sign * point[1])
            assert (run["last"], run["status"]) == (points[-1][1], "finished")
        ranks = rankdata([sign * best for best in column(found, "best")], "min").tolist()
        assert column(found, "rank") == ranks == sorted(ranks)
    assert ranking(".", cwd=tmp_path)["goal_from"] == "logs"
    for by_hand in ["largest_weight", "missed/nll"]:
        assert "--goal" in report(".", "--rank", by_hand, cwd=tmp_path).stderr


def test_ties_share_a_rank_and_runs_that_diverged_or_lack_the_metric_come_last(tmp_path):
    curves = {
        "a_lacks": None,
        "b_never_finite": [NAN, -INFINITY],
        "c_diverged": [5, 0.1, NAN],
        "d_overflowed": [0.01, INFINITY],
        "e_recovered": [NAN, -INFINITY, 3],
        "tie10": [2, 1, 1, 4],
        "tie9": [1],
    }
    for name, values in curves.items():
        write_run(tmp_path / name, {"loss": values} if values else {"other": [0]})
    found = ranking(".", cwd=tmp_path)
    keys = ["rank", "name", "best", "step", "last"]
    assert [[run[key] for key in keys] for run in found["runs"]] == [
        [1, "tie9", 1, 1, 1],
        [1, "tie10", 1, 2, 4],
        [3, "e_recovered", 3, 3, 3],
        [None, "d_overflowed", 0.01, 1, "Infinity"],
        [None, "c_diverged", 0.1, 2, "NaN"],
        [None, "b_never_finite", None, None, "-Infinity"],
        [None, "a_lacks", None, None, None],
    ]
    highest = ranking(".", "--rank", "loss", "--goal", "maximize", cwd=tmp_path)
    assert column(highest, "best") == [4, 3, 1, 5, 0.01, None, None]


def test_the_best_is_of_all_values_and_not_of_the_thinned_curve(tmp_path):
    write_run(tmp_path / "dips", {"loss": [0.5 if i == 4321 else 9 for i in range(1, 10_001)]})
    write_run(tmp_path / "steady", {"loss": [1]})
    best = ranking(".", cwd=tmp_path)["runs"][0]
    assert (best["name"], best["best"], best["step"]) == ("dips", 0.5, 4321)


def test_a_goal_is_that_of_the_logs_and_is_asked_for_if_they_have_none(tmp_path):
    for name, value, disputed in [("a", 1, "minimize"), ("b", 2, "maximize")]:
        names = ["val/f1", "val/loss", "train/loss", "x/accuracy", "neg_loss", "loss_scale", "gap"]
        goals = {"val/f1": "maximize", "x/accuracy": disputed, "train/loss": "maximize"}
        write_run(tmp_path / name, dict.fromkeys(names, (value,)), goals=goals)
    write_run(tmp_path / "old", {"val/f1": [3]})

    def ranked_by(*options):
        found = ranking(".", *options, cwd=tmp_path)
        return found["metric"], found["goal"], found["goal_from"], column(found)[0]

    assert ranked_by() == ("val/f1", "maximize", "logs", "old")
    assert ranked_by("--rank", "train/loss")[1:] == ("maximize", "logs", "b")
    assert ranked_by("--rank", "val/loss")[1:] == ("minimize", "name", "a")
    assert ranked_by("--rank", "gap", "--goal", "maximize")[1:] == ("maximize", "choice", "b")
    for metric in ["x/accuracy", "neg_loss", "loss_scale", "gap"]:
        done = report(".", "--rank", metric, "-o", "no.html", cwd=tmp_path)
        assert done.returncode == 1 and metric in done.stderr and "--goal" in done.stderr
    unknown = report(".", "--rank", "f1", "-o", "no.html", cwd=tmp_path)
    assert unknown.returncode == 1 and "\n  val/f1\n" in unknown.stderr
    assert not (tmp_path / "no.html").exists()
    assert report(".", "--goal", "maximize", cwd=tmp_path).returncode == 2
    assert report(".", "--rank", "gap", "--goal", "up", cwd=tmp_path).returncode == 2


def test_runs_with_no_known_goal_are_listed_and_not_ranked(tmp_path):
    write_run(tmp_path / "a", {"reward": [1]})
    write_run(tmp_path / "b", {"reward": [2]})
    found = ranking(".", cwd=tmp_path)
    assert (found["metric"], column(found), column(found, "rank")) == (None, ["a", "b"], [None] * 2)


def rows(*points):
    return "".join(f"{step},1,{time},{name},{value}\n" for step, time, name, value in points)


def losses(first_time, *points):
    return "".join(line(s, first_time + s, scalars={"loss": value}) for s, value in points)


@pytest.mark.parametrize(
    ("name", "text", "best", "replaced"),
    [
        # Resumed from step 2, and then from step 1, where it has only begun.
        (
            "report.jsonl",
            losses(0, (1, 5), (2, 4), (3, 1))
            + line(2, 10, status="running")
            + losses(10, (3, 2), (4, 2))
            + line(1, 20, status="running")
            + losses(20, (2, 4.5)),
            (4.5, 2),
            True,
        ),
        # Steps 2 and 3 come again, after a second header.
        (
            "metrics.csv",
            HEADER
            + rows((1, 1, "loss", 5), (2, 2, "loss", 1), (3, 3, "loss", 0))
            + HEADER
            + rows((2, 4, "loss", 3), (3, 5, "loss", 4)),
            (3, 2),
            True,
        ),
        # Rows that were sorted, by name or by value, replace nothing.
        (
            "metrics.csv",
            HEADER + rows((1, 1, "loss", 5), (2, 2, "loss", 1), (1, 3, "lr", 0)),
            (1, 2),
            False,
        ),
        ("metrics.csv", HEADER + rows((3, 3, "loss", 1), (1, 1, "loss", 2)), (1, 3), False),
    ],
    ids=["json", "csv", "by_name", "by_value"],
)
def test_steps_that_a_resume_replaced_do_not_count(tmp_path, name, text, best, replaced):
    write(tmp_path / name, text)
    found = ranking(".", cwd=tmp_path)
    (run,) = found["runs"]
    assert (run["best"], run["step"]) == best
    assert ["a resume replaced" in note for note in found["left_out"]] == [True] * replaced


def test_only_the_parameters_that_differ_are_given(tmp_path):
    shared = {"model": "mlp", "decay": 1}
    write_run(tmp_path / "a", parameters=shared | {"lr": 1e-5, "amp": True, "seed": 2**62 + 1})
    write_run(tmp_path / "b", parameters=shared | {"lr": 0.5, "decay": 1.0, "seed": 2**62})
    write(tmp_path / "c/metrics.csv", HEADER + "1,1,1,loss,1\n")
    assert column(ranking(".", cwd=tmp_path), "parameters") == [
        {"lr": 1e-5, "amp": True, "seed": 2**62 + 1},
        {"lr": 0.5, "seed": 2**62},
        {},
    ]


def test_the_table_lines_up_and_commands_no_terminal(tmp_path):
    write_run(tmp_path / "学習", {"loss": [2, 0.25, 0.5]}, {"lr": 0.1, "tag\a": "\x1b[2J\n\x9b"})
    write_run(tmp_path / "b\x1b[0m", {"loss": [0.2500121]}, {"lr": 0.01, "tag\a": ""})
    write_run(tmp_path / "c", {"loss": [1, NAN]}, {"lr": 10})
    assert report(".", "--rank", "loss", cwd=tmp_path).stdout.splitlines() == [
        "Ranked by the lowest loss, as its name suggests.",
        "RANK  RUN    BEST      STEP  LAST      STATUS    lr    tag?",
        "1     学習   0.25      2     0.5       finished  0.1   ?[2J??",
        '2     b?[0m  0.250012  1     0.250012  finished  0.01  ""',
        "-     c      1         1     NaN       finished  10    -",
        "./report.html",
    ]
    assert report(".", "--json", cwd=tmp_path).stdout.isascii()


def test_a_terminal_gets_the_first_runs_unasked_and_a_pipe_only_the_path(tmp_path):
    for number in range(1, 26):
        write_run(tmp_path / f"s/run{number}", {"loss": [1 / number]})
    ours, theirs = pty.openpty()
    with subprocess.Popen([FIRESTEEL, "report", "s"], cwd=tmp_path, stdout=theirs):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    lines = shown.decode().splitlines()
    assert [text.split()[1] for text in lines[2:-2]] == [f"run{n}" for n in range(25, 5, -1)]
    assert lines[-2:] == ["Runs not shown: 5; --rank METRIC shows all.", "s/report.html"]
    assert report("s", cwd=tmp_path).stdout == "s/report.html\n"
