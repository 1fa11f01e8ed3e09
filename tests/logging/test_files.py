"""Reads a run's folder with Python's csv and json, and with the real TensorBoard."""

import csv
import io
import json
import math
import re
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from driver import Trainer, read_events, wait_until
from PIL import Image
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from tests.logging.readers import read_csv


def read_lines(folder):
    def reject(constant):
        raise ValueError(f"{constant} is not JSON")

    lines = (folder / "report.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line, parse_constant=reject) for line in lines]


def in_every_file(folder, name):
    scalars = [(line["step"], line.get("scalars", {})) for line in read_lines(folder)]
    return [
        read_csv(folder)[name],
        [(step, float(values[name])) for step, values in scalars if name in values],
        [(event.step, event.value) for event in read_events(folder).Scalars(name)],
    ]


def test_every_file_has_the_same_numbers(tmp_path):
    values = [0.1, -2.5e-30, 16777217, math.nan, math.inf, -math.inf]
    with Trainer(folder=tmp_path) as trainer:
        for value in values:
            trainer.step({"train/損失": value})
    from_csv, from_json, from_events = in_every_file(tmp_path, "train/損失")
    np.testing.assert_equal(from_csv, list(enumerate(values, 1)))
    np.testing.assert_equal(from_json, from_csv)
    np.testing.assert_equal(np.float32(from_events), np.float32(from_csv))


def test_formulas_stay_text(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'quoted", '=A1,"x";=B1']
    with Trainer(folder=tmp_path) as trainer:
        trainer.step(dict.fromkeys([*formulas, "\t=1", "a\n=1", "plain"], -1))
    with open(tmp_path / "metrics.csv", newline="") as file:
        cells = {row["name"]: row["value"] for row in csv.DictReader(file)}
    expected = [f"'{name}" for name in formulas] + ["?=1", "a?=1", "plain"]
    assert cells == dict.fromkeys(expected, "-1")


def test_a_killed_run_can_be_read_and_resumed(tmp_path):
    with Trainer(folder=tmp_path) as trainer:
        run = trainer.id()
        for step in range(1, 6):
            trainer.step({"loss": step})
        logs = [tmp_path / "metrics.csv", tmp_path / "report.jsonl"]
        # Nothing is flushed: the values must reach the files, and the page, by themselves.
        page = tmp_path / "report.html"
        wait_until(lambda: page.exists() and '"count":5' in page.read_text("utf-8"))
        trainer.kill()
    assert in_every_file(tmp_path, "loss") == [[(step, step) for step in range(1, 6)]] * 3

    for path in [*logs, *tmp_path.glob("*tfevents*")]:
        path.write_bytes(path.read_bytes()[:-3])
    with Trainer(folder=tmp_path, run=run, step=3) as trainer:
        trainer.step({"loss": 40})
        trainer.finish()
    assert trainer.warnings() == ""
    assert in_every_file(tmp_path, "loss") == [[(1, 1), (2, 2), (3, 3), (4, 40)]] * 3
    assert read_lines(tmp_path)[-1]["status"] == "finished"


def test_a_watching_tensorboard_forgets_replaced_steps(tmp_path):
    watcher = plugin_event_multiplexer.EventMultiplexer({"run": str(tmp_path)})
    with Trainer(folder=tmp_path) as trainer:
        run = trainer.id()
        for step in range(1, 4):
            trainer.step({"loss": step})
    watcher.Reload()
    with Trainer(folder=tmp_path, run=run, step=1) as trainer:
        trainer.step({"loss": 20})
    watcher.Reload()
    seen = [
        (event.step, event.tensor_proto.float_val[0]) for event in watcher.Tensors("run", "loss")
    ]
    assert seen == [(1, 1), (2, 20)]


def test_tensorboard_reads_histograms_images_and_text(tmp_path):
    random = np.random.default_rng(0)
    weights = random.normal(size=1000)
    pixels = {channels: random.integers(256, size=(channels, 5, 7)) for channels in (1, 3, 4)}
    with Trainer(folder=tmp_path) as trainer:
        trainer.step({"note": "héllo\nworld", "confusion": np.eye(2)})
        trainer.histogram("weights", weights)
        for channels, image in pixels.items():
            trainer.image(f"image{channels}", image / 255)
        trainer.finish()
    events = read_events(tmp_path)

    histogram = events.Histograms("weights")[0].histogram_value
    counts, edges = np.histogram(weights, 64)
    assert histogram.bucket == counts.tolist()
    np.testing.assert_allclose([histogram.min, *histogram.bucket_limit], edges, atol=1e-12)
    np.testing.assert_allclose([histogram.num, histogram.sum], [1000, weights.sum()])

    def decoded(name):
        return np.atleast_3d(Image.open(io.BytesIO(events.Images(name)[0].encoded_image_string)))

    for channels, image in pixels.items():
        np.testing.assert_equal(decoded(f"image{channels}"), image.transpose(1, 2, 0))
    assert decoded("confusion")[0, 0].sum() < decoded("confusion")[0, -1].sum() == 3 * 255
    assert events.Tensors("note")[0].tensor_proto.string_val == ["héllo\nworld".encode()]
    assert events.SummaryMetadata("note").plugin_data.plugin_name == "text"


def test_tensorboards_hparams_page_lists_the_run(tmp_path):
    with Trainer(folder=tmp_path / "run") as trainer:
        trainer.params({"lr": 0.5, "model": {"name": "cnn"}})
        trainer.params({"amp": True})
        trainer.step({"accuracy": 0.75})
        trainer.finish()
    runs = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"hparams": 1})
    runs.AddRunsFromDirectory(str(tmp_path)).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, str(tmp_path))
    backend = backend_context.Context(TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        allowed_statuses=[api_pb2.STATUS_SUCCESS], slice_size=10
    )
    (group,) = (
        list_session_groups.Handler(RequestContext(), backend, "", request).run().session_groups
    )
    shown = {name: value.ListFields()[0][1] for name, value in group.hparams.items()}
    assert shown == {"lr": 0.5, "model/name": "cnn", "amp": True}
    assert [(metric.name.tag, metric.value) for metric in group.metric_values] == [
        ("accuracy", 0.75)
    ]


def test_tensorboards_own_server_lists_the_run_with_its_fast_loader(tmp_path):
    with Trainer(folder=tmp_path / "run") as trainer:
        trainer.params({"lr": 0.5, "clip": math.inf})
        trainer.step({"accuracy": 0.75})
        trainer.finish()
    flags = ["--load_fast=true", "--host=127.0.0.1", "--port=0", f"--logdir={tmp_path}"]
    command = [sys.executable, "-m", "tensorboard.main", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            urls = (re.search(r" at (http://127\S+)", line) for line in server.stderr)
            url = next(filter(None, urls))[1]

            def ask(path, body=None):
                request = Request(url + path, body, {"Content-Type": "text/plain"})
                return json.load(build_opener(ProxyHandler({})).open(request))

            wait_until(lambda: ask("data/plugin/scalars/tags").get("run"))
            query = b'{"sliceSize": 9, "allowedStatuses": ["STATUS_SUCCESS"]}'
            groups = ask("data/plugin/hparams/session_groups", query)["sessionGroups"]
        finally:
            server.terminate()
    assert [group["hparams"] for group in groups] == [{"lr": 0.5, "clip": "Infinity"}]


def test_a_plan_writes_nothing(tmp_path):
    with Trainer({"FIRESTEEL_PLAN_FOLDER": str(tmp_path)}, folder=tmp_path / "out") as trainer:
        trainer.step({"loss": 1})
        trainer.finish()
    assert not (tmp_path / "out").exists()
