"""Runs `firesteel report`, and opens the page in Chromium or Chrome if there is one."""

import math
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from driver import BUILD, Trainer

from tests.logging.readers import data_in

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
HEADER = "step,epoch,time,name,value\n"
MARKUP = "</script><!--<script><b id=made>x</b>"


def report(*arguments, cwd):
    command = [BUILD / "bin/firesteel", "report", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


class Rendered(HTMLParser):
    """The elements and the visible texts of a page, once its script has run."""

    def __init__(self, page, settings=""):
        super().__init__()
        browser = next(filter(None, map(shutil.which, BROWSERS)), None)
        if browser is None:
            pytest.skip(f"this machine has no browser: {', '.join(BROWSERS)}")
        options = [
            "--headless",
            "--no-sandbox",  # It cannot start as root otherwise.
            "--no-proxy-server",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--enable-logging=stderr",
            f"--user-data-dir={page.parent / 'profile'}",
        ]
        command = [browser, *options, "--dump-dom", f"{page.as_uri()}#{settings}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        assert not re.findall(r".*:CONSOLE.*", done.stderr)
        self.elements, self.texts = [], []
        self.feed(done.stdout)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        if not self.cdata_elem:
            self.texts.append(text.strip())

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def test_the_page_shows_every_part_and_takes_names_as_text(tmp_path):
    with Trainer(folder=tmp_path, class_names=["cat", MARKUP]) as trainer:
        trainer.params({MARKUP: MARKUP, "__proto__": 1})
        for loss in [4, 2, math.nan, 1, 0.5]:
            trainer.step({"train/loss": loss, "lr/group_0": 0.001, "skipped_steps": 2})
        trainer.step(
            {
                "test/loss": math.inf,
                MARKUP: 1,
                "constructor": 1e308,
                "note": MARKUP,
                "confusion": np.array([[71, 3], [5, 93]]),
                "time": {"data": 1, "step": 6, "handlers": 1, "compile": 2},
                "memory": {"xla:0": {"used": 2e9, "total": 8e9}, "xla:1": {"used": 0}},
            }
        )
        trainer.finish()
    page = Rendered(tmp_path / "report.html")
    expected = {"finished", "Learning rate", "Skipped steps", "NaN", "Infinity", "(1 not finite)"}
    expected |= {"60.0%", "compiles", "2 GB used · 8 GB total", "xla:1", "cat", "71", "93"}
    assert expected | {MARKUP, "__proto__", "1e+308"} <= set(page.texts)
    assert len(page.all("script")) == 2
    assert not [a for _, a in page.elements if a.get("id") == "made" or "src" in a or "href" in a]
    # The NaN cuts the loss into two lines of two points, which fall in the ratio of the values.
    lines = [[point.split(",") for point in a["points"].split()] for a in page.all("polyline")]
    heights = [float(y) for line in lines if len(line) == 2 for _, y in line]
    np.testing.assert_allclose(
        np.diff(heights) / np.ptp(heights), [2 / 3.5, 1 / 3.5, 0.5 / 3.5], 0.01
    )


def test_runs_are_compared(tmp_path):
    for name, rate in [("a", 0.5), ("b", 0.25)]:
        with Trainer(folder=tmp_path / name) as trainer:
            trainer.params({"rate": rate, "seed": 7})
            for step in (1, 2):
                trainer.step({"loss": rate / step, "hidden": 0})
    assert report("a", "b/", cwd=tmp_path).stdout == "report.html\n"
    page = Rendered(tmp_path / "report.html", "filter=loss&log=1")
    assert {"2 runs", "a", "b", "0.25", "0.125"} <= set(page.texts)
    assert "hidden" not in page.texts
    assert len({a["stroke"] for a in page.all("polyline")}) == len(page.all("polyline")) == 2


def test_a_million_points_keep_their_spike_and_their_nan(tmp_path):
    odd = {123_457: "99", 777_777: "NaN"}
    rows = (f"{step},1,0,loss,{odd.get(step, step % 2)}\n" for step in range(1, 1_000_001))
    (tmp_path / "metrics.csv").write_text(HEADER + "".join(rows))
    assert report(tmp_path, cwd="/").returncode == 0
    path = tmp_path / "report.html"
    assert path.stat().st_size < 100_000
    ((_, curve),) = data_in(path)["runs"][0]["curves"]
    assert (curve["count"], max(curve["high"]), min(curve["low"])) == (1_000_000, 99, 0)
    assert curve["odd"] == [[777_777, "NaN", 1]]
    assert np.median(curve["mean"]) == pytest.approx(0.5)
    assert {"NaN", "1,000,000"} <= set(Rendered(path).texts)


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


def test_exit_statuses(tmp_path):
    assert report(cwd=tmp_path).returncode == 2
    missing = report("missing", cwd=tmp_path)
    assert missing.returncode == 1 and '"missing"' in missing.stderr
