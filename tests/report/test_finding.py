"""Which runs `firesteel report` finds, what it calls them, and what it does with damaged logs."""

import ctypes
import os
import shutil
import subprocess

import pytest

from tests.logging.readers import data_in
from tests.report.runs import HEADER, column, line, ranking, report, write, write_run


def test_runs_are_found_at_any_depth_and_named_from_the_folder_that_they_share(tmp_path):
    names = ["a", "a/fold1", "b/c/d/e/f/seed1", "run2", "run10", "x/seed1"]
    for name in names:
        write_run(tmp_path / "out/sweep" / name)
    for hidden in [".trash/run", "a/.ipynb_checkpoints"]:
        write_run(tmp_path / "out/sweep" / hidden)
    for given in ["out", "out/sweep/", ".", tmp_path]:
        found = ranking(given, cwd=tmp_path)
        assert (column(found), found["left_out"]) == (names, [])
    assert report("out/sweep", cwd=tmp_path).stdout == "out/sweep/report.html\n"
    assert [run["name"] for run in data_in(tmp_path / "out/sweep/report.html")["runs"]] == names
    assert column(ranking("out/sweep/.trash", cwd=tmp_path)) == ["out/sweep/.trash/run"]
    assert column(ranking(".", cwd=tmp_path / "out/sweep/a")) == ["a", "fold1"]


def test_links_are_followed_once_and_never_upward(tmp_path):
    for name in ["sweep/run1", "sweep/run2", "elsewhere/run3", "beside/run4"]:
        write_run(tmp_path / name)
    links = {
        "latest": "run2",
        "latest.jsonl": "run2/report.jsonl",
        "more": "../elsewhere",
        "more/back": "../sweep",
        "run1/self": ".",
        "run1/up": "../..",
        "loop": "loop",
        "dangling": "nothing",
    }
    for name, target in links.items():
        (tmp_path / "sweep" / name).symlink_to(target)
    assert column(ranking("sweep", cwd=tmp_path)) == ["more/run3", "run1", "run2"]
    assert column(ranking("sweep/latest", "sweep/run1", "sweep/run2", cwd=tmp_path)) == [
        "run1",
        "run2",
    ]


def test_a_run_counts_once_however_it_is_given(tmp_path):
    for name in ["s/a", "s/b"]:
        write_run(tmp_path / name)
        write_run(tmp_path / name / "metrics.jsonl")
        write(tmp_path / name / "metrics.csv", HEADER + "1,1,1,loss,1\n")
    given = ["s/a", "s", "s/a/", "s/b/../a", tmp_path / "s/b", "s/a/metrics.csv", "s"]
    found = ranking(*given, cwd=tmp_path)
    assert (column(found, "log"), found["left_out"]) == (
        ["s/a/report.jsonl", "s/b/report.jsonl"],
        [],
    )


def test_logs_of_any_name_are_runs_and_data_is_not(tmp_path):
    write_run(tmp_path / "lr0.1.jsonl")
    write(tmp_path / "lr0.1.csv", HEADER + "1,1,1,loss,1\n")
    write(tmp_path / "lr0.2.csv", HEADER + "1,1,1,loss,1\n")
    write(tmp_path / "data/train.jsonl", '{"text": "a", "step": 1}\n')
    write(tmp_path / "data/versioned.jsonl", '{"version": 3, "text": "a"}\n')
    write(tmp_path / "data/trace.jsonl", line(1, action="left"))
    write(tmp_path / "data/one_line.jsonl", "[" * 3_000_000)
    write(tmp_path / "data/empty.jsonl", "")
    write(tmp_path / "data/table.csv", "step,value\n1,2\n")
    os.mkfifo(tmp_path / "data/report.jsonl")
    found = ranking(".", cwd=tmp_path)
    assert (column(found), found["left_out"]) == (["lr0.1.jsonl", "lr0.2.csv"], [])


def test_logs_that_were_set_aside_count_only_if_they_are_named(tmp_path):
    for number in [1, 2]:
        write_run(tmp_path / "a", {"loss": [number]})
        (tmp_path / "a/report.jsonl").rename(tmp_path / f"a/report.jsonl.old{number}")
    write_run(tmp_path / "a", {"loss": [3]})
    found = ranking("a", cwd=tmp_path)
    assert column(found, "best") == [3]
    assert "2 files NAME.old1" in found["left_out"][0]
    named = ranking("a", "a/report.jsonl.old1", "a/report.jsonl.old2", cwd=tmp_path)
    assert column(named, "best") == [1, 2, 3]


def test_a_bad_log_is_named_and_the_others_are_ranked(tmp_path):
    whole = line(1, scalars={"loss": 1})
    logs = {
        "cut/report.jsonl": (whole + whole[:20], "line 2, which has no end"),
        "damaged/report.jsonl": (whole + "\0\0\n" + line(1e300), "2 damaged lines"),
        "empty/report.jsonl": ("", "it is empty"),
        "foreign/metrics.csv": ("epoch,val_loss\n0,1\n", "it is neither"),
        "newer/own_name.jsonl": ('{"version":2,"step":0}\n', "needs a newer Firesteel"),
        "spare/report.jsonl": ("?\n", "it is neither"),
    }
    for name, (text, _) in logs.items():
        write(tmp_path / name, text)
    write(tmp_path / "spare/metrics.csv", HEADER + "1,1,1,loss,2\n")
    (tmp_path / "gone").mkdir()
    (tmp_path / "gone/report.jsonl").symlink_to("nothing")
    logs["gone/report.jsonl"] = (None, "No such file")
    found = ranking(".", cwd=tmp_path)
    assert column(found) == ["cut", "damaged", "spare"]
    assert len(found["left_out"]) == len(logs)
    for name, (_, cause) in logs.items():
        assert [note for note in found["left_out"] if name in note and cause in note], name
    assert data_in(tmp_path / "report.html")["notes"] == found["left_out"]


def test_what_may_not_be_read_is_named(tmp_path):
    def obey_modes():
        drop_from_bounding_set, overrides_of_modes = 24, [1, 2]
        for capability in overrides_of_modes:
            ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)

    for name in ["open", "file", "folder"]:
        write_run(tmp_path / name)
    (tmp_path / "file/report.jsonl").chmod(0)
    (tmp_path / "folder").chmod(0)
    try:
        listing = subprocess.run(["ls", tmp_path / "folder"], preexec_fn=obey_modes)
        if listing.returncode == 0:
            pytest.skip("this user can read any file")
        found = ranking(".", cwd=tmp_path, preexec_fn=obey_modes)
    finally:
        (tmp_path / "folder").chmod(0o700)
    assert column(found) == ["open"]
    assert found["left_out"] == [
        'left out "./folder": cannot list it: Permission denied',
        'left out "./file/report.jsonl": cannot open it: Permission denied',
    ]


def test_a_shell_pattern_may_match_other_things_but_a_missing_path_is_an_error(tmp_path):
    write_run(tmp_path / "a")
    write(tmp_path / "sweep.sh", "echo\n")
    (tmp_path / "plots").mkdir()
    found = ranking("a", "plots", "sweep.sh", cwd=tmp_path)
    assert (column(found), len(found["left_out"])) == (["a"], 2)
    (tmp_path / "report.html").unlink()
    for given, cause in [(["a", "missing"], 'no "missing"'), (["plots"], "has none of them")]:
        done = report(*given, cwd=tmp_path)
        assert done.returncode == 1 and cause in done.stderr
    assert report(cwd=tmp_path).returncode == 2
    assert not list(tmp_path.rglob("*.html"))


def test_names_that_are_not_utf8_stay_apart(tmp_path):
    write_run(tmp_path / "a")
    for name in [b"r\xfe", b"r\xff"]:
        shutil.copytree(tmp_path / "a", tmp_path / os.fsdecode(name))
    assert column(ranking(".", cwd=tmp_path)) == ["a", "r\ufffd", "r\ufffd (2)"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f'\ufeff{HEADER}1,1,0,"a,b",1\n\n2,1,0,"a,b",2\n'.replace("\n", "\r\n"), ""),
        (f'{HEADER}1,1,0,"a,b",1\n1,1,0,a,1,5\n2,1,0,"a,b",2\n', "the first is line 3"),
        (f'{HEADER}1,1,0,"a,b",1\n2,1,0,"a,b",2\n3,1,0,"a,b",3', "line 4, which has no end"),
    ],
)
def test_an_edited_or_cut_csv(tmp_path, text, warning):
    (tmp_path / "log.csv").write_bytes(text.encode())
    done = report("log.csv", "-o", "new/page.html", cwd=tmp_path)
    assert warning in done.stderr and bool(warning) == bool(done.stderr)
    ((name, curve),) = data_in(tmp_path / "new/page.html")["runs"][0]["curves"]
    assert (name, curve["mean"]) == ("a,b", [1, 2])
