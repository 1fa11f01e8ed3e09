"""Opens reports in Chromium or Chrome, if there is one, and clicks through them."""

import math
import random

import numpy as np
import pytest

from tests.logging.driver import Trainer
from tests.logging.readers import data_in
from tests.report.browser import Browser
from tests.report.runs import HEADER, column, ranking, report, train_sweep, write, write_run

MARKUP = "</script><!--<script><b id=made>x</b>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def open_report(browser, folder, *options):
    found = ranking(".", *options, cwd=folder)
    browser.open(folder / "report.html")
    return found


def cells(browser, heading):
    """The texts of the table's column that has this heading."""
    index = browser.each("thead tr:last-child > *").index(heading)
    return browser.each(f"tbody td:nth-child({index + 1})")


def charted(browser):
    """The runs in the legend of the first chart."""
    labels = browser.each("main section:first-child .card:first-child .legend > * > .faint")
    return [label.strip() for label in labels if label]


def assert_nothing_became_markup(browser):
    assert len(browser.each("script")) == 2
    assert browser.each("#made, [src], [href]") == []


def test_the_page_shows_every_part_and_takes_names_as_text(browser, tmp_path):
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
    browser.open(tmp_path / "report.html")
    expected = {"finished", "Learning rate", "Skipped steps", "NaN", "Infinity", "(1 not finite)"}
    expected |= {"60.0%", "compiles", "2 GB used · 8 GB total", "xla:1", "cat", "71", "93"}
    assert expected | {MARKUP, "__proto__", "1e+308"} <= browser.texts()
    assert_nothing_became_markup(browser)
    # The NaN cuts the loss into two lines of two points, which fall in the ratio of the values.
    drawn = browser.each("polyline", "node.getAttribute('points')")
    lines = [[point.split(",") for point in points.split()] for points in drawn]
    heights = [float(y) for line in lines if len(line) == 2 for _, y in line]
    np.testing.assert_allclose(
        np.diff(heights) / np.ptp(heights), [2 / 3.5, 1 / 3.5, 0.5 / 3.5], 0.01
    )


def test_runs_are_compared(browser, tmp_path):
    for name, rate in [("a", 0.5), ("b", 0.25)]:
        with Trainer(folder=tmp_path / name) as trainer:
            trainer.params({"rate": rate, "seed": 7})
            for step in (1, 2):
                trainer.step({"loss": rate / step, "hidden": 0})
    assert report("a", "b/", cwd=tmp_path).stdout == "report.html\n"
    browser.open(tmp_path / "report.html", "filter=loss&log=1")
    assert {"2 runs", "a", "b", "0.25", "0.125"} <= browser.texts()
    assert "hidden" not in browser.each("main h3")
    strokes = browser.each("polyline", "node.getAttribute('stroke')")
    assert len(set(strokes)) == len(strokes) == 2


def test_a_million_points_keep_their_spike_and_their_nan(browser, tmp_path):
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
    browser.open(path)
    assert {"NaN", "1,000,000"} <= browser.texts()


def test_a_click_on_a_metric_ranks_a_real_sweep_as_the_command_does(browser, tmp_path):
    train_sweep(tmp_path, "0.01,0.3,1e30", "4,16", 2)
    by_loss = column(ranking(".", "--rank", "train/loss", cwd=tmp_path))
    by_accuracy = column(open_report(browser, tmp_path))
    assert cells(browser, "Run") == by_accuracy != by_loss
    assert charted(browser) == by_accuracy[:8]
    browser.click("th button", "train/loss")
    assert cells(browser, "Run") == by_loss
    assert (browser.each("main h3")[0], charted(browser)) == ("train/loss", by_loss[:8])
    assert cells(browser, "Last")[-4:] == ["NaN"] * 4
    browser.reload()
    assert cells(browser, "Run") == by_loss
    browser.evaluate("document.querySelector('select').focus()")
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="Home", windowsVirtualKeyCode=36)
    assert cells(browser, "Run") == by_accuracy

    browser.resize(375, 700)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 375
    browser.resize(1400, 1000)


def test_the_page_asks_for_an_unknown_goal_and_then_agrees_with_the_command(browser, tmp_path):
    dice = random.Random(1)
    for number in range(60):
        values = dice.choices([-1, 0, 1, 2, 10, math.nan, math.inf], k=dice.randrange(4))
        write_run(tmp_path / f"run{number}", {"reward": values})
    open_report(browser, tmp_path)
    assert "Which is best? The logs do not say." in browser.texts()
    assert set(cells(browser, "#")) == {""}
    for word, goal in [("highest", "maximize"), ("lowest", "minimize")]:
        found = ranking(".", "--rank", "reward", "--goal", goal, "-o", "x.html", cwd=tmp_path)
        browser.click(".either button", word)
        assert cells(browser, "Run") == column(found)
        assert cells(browser, "#") == [str(rank or "") for rank in column(found, "rank")]
        assert cells(browser, "At step") == [str(step or "–") for step in column(found, "step")]
    browser.open(tmp_path / "x.html")
    assert cells(browser, "Run") == column(found)


def test_parameters_sort_as_numbers_with_the_missing_last(browser, tmp_path):
    ascending = [-3, 1e-5, 0.001, 0.5, 9, 10, 2**62, 2**62 + 1, "net9", "net10"]
    for number, value in enumerate(ascending):
        write_run(tmp_path / f"r{number}", {"loss": [number * 7 % 10]}, {"x": value, "same": 1})
    write_run(tmp_path / "none", {"loss": [-1]}, {"same": 1})
    by_loss = column(open_report(browser, tmp_path))
    assert "same" not in browser.each("thead th")
    names = [f"r{number}" for number in range(10)]
    browser.click("th button", "x")
    assert cells(browser, "Run") == [*names, "none"]
    assert cells(browser, "x") == [*map(str, ascending), "–"]
    browser.click("th button", "x")
    assert cells(browser, "Run") == [*names[7::-1], "r9", "r8", "none"]
    browser.click("th button", "Best")
    assert cells(browser, "Run") == by_loss


def test_the_user_chooses_among_many_runs(browser, tmp_path):
    for number in range(150):
        rate = float(np.float32([0.1, 0.01, 0.001][number % 3]))
        write_run(tmp_path / f"r{number}", {"loss": [number]}, {"lr": rate})
    open_report(browser, tmp_path)
    assert (len(cells(browser, "Run")), cells(browser, "lr")[:3]) == (100, ["0.1", "0.01", "0.001"])
    browser.click("button", "More rows")
    browser.click('[aria-label="Chart r149"]')
    browser.click('[aria-label="Chart r0"]')
    expected = [f"r{number}" for number in [1, 2, 3, 4, 5, 6, 7, 149]]
    assert charted(browser) == expected
    browser.reload()
    assert charted(browser) == expected
    browser.click("thead input")
    assert browser.each("polyline") == []
    browser.click("button", "Chart the first")
    browser.type('[aria-label="Filter runs"]', "lr=1e-2 R14")
    assert cells(browser, "Run") == charted(browser) == ["r142", "r145", "r148"]
    browser.type('[aria-label="Filter runs"]', "nothing")
    assert cells(browser, "Run") == []


def test_a_comparison_takes_names_as_text(browser, tmp_path):
    names = ["<img src=x>", "__proto__", "a&chart=b #%"]
    for number, name in enumerate(names):
        curves = {"__proto__": [number], MARKUP: [-number]}
        parameters = {"__proto__": number, "constructor": MARKUP * number}
        write_run(tmp_path / "<!--" / name, curves, parameters)
    write(tmp_path / "<!--/<b id=made>/report.jsonl", "")
    open_report(browser, tmp_path, "--rank", "__proto__", "--goal", "maximize")
    assert cells(browser, "Run") == names[::-1]
    assert cells(browser, "constructor") == [MARKUP * 2, MARKUP, '""']
    browser.click("th button", MARKUP)
    browser.click(".either button", "highest")
    browser.click("tbody input")
    browser.reload()
    assert (cells(browser, "Run"), charted(browser)) == (names, names[1:])
    assert "<b id=made>/report.jsonl" in browser.each(".notes li")[0]
    assert_nothing_became_markup(browser)
