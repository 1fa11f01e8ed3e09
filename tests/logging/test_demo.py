"""The example, killed and resumed, shows the same values in TensorBoard, MLflow and metrics.csv."""

import json
import struct
import subprocess

import numpy as np
import pytest
from driver import BUILD, environment, read_events, wait_until

from tests.logging.readers import read_csv


def write_split(folder, name, count):
    random = np.random.default_rng(count)
    images = random.integers(256, size=(count, 28, 28), dtype=np.uint8)
    labels = random.integers(10, size=count, dtype=np.uint8)
    for kind, values in [("images-idx3", images), ("labels-idx1", labels)]:
        header = struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape)
        (folder / f"{name}-{kind}-ubyte").write_bytes(header + values.tobytes())


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_the_trackers_agree_with_the_csv(mlflow, tmp_path, device):
    write_split(tmp_path, "train", 8 * 75)
    write_split(tmp_path, "t10k", 16)
    out = tmp_path / "out"
    flags = (
        f"--device {device} --epochs 4 --batch-size 8 --checkpoint-every 40 --mlflow {mlflow.url}"
    )
    command = [BUILD / "bin/fashion_mnist", *flags.split(), "--data", tmp_path, "--out", out]
    variables = environment(CPU_NUM_DEVICES="2")
    with subprocess.Popen(command, env=variables) as first:
        log = out / "metrics.csv"
        try:
            wait_until(lambda: first.poll() or (log.exists() and "\n100," in log.read_text()), 600)
        finally:
            first.kill()
    subprocess.run(command, env=variables, check=True)

    result = json.loads((out / "result.json").read_text())
    assert result["resumed_from_iteration"] > 0
    points, events = read_csv(out), read_events(out)
    assert [step for step, _ in points["train/loss"]] == [50, 75, 100, 150, 200, 225, 250, 300]
    assert points["test/accuracy"][-1] == (300, result["accuracy"])
    assert {"lr/group_0", "skipped_steps", "time/step"} <= points.keys()
    cores = {name.split("/")[1] for name in points if name.startswith("memory/")}
    assert cores == ({"cpu"} if device == "cpu" else {"xla:0", "xla:1"})
    assert set(events.Tags()["scalars"]) == points.keys()
    assert "test/confusion_matrix" in (out / "report.html").read_text("utf-8")

    run = mlflow.only_run("fashion_mnist", f"params.device LIKE '{device}%'")
    assert run["info"]["status"] == "FINISHED"
    assert json.loads(mlflow.artifact(run, "result.json")) == result
    for name, expected in points.items():
        scalars = [(event.step, event.value) for event in events.Scalars(name)]
        np.testing.assert_equal(np.float32(scalars), np.float32(expected), name)
        history = mlflow.history(run, name)
        assert [step for step, _ in history] == [step for step, _ in expected], name
        # MLflow keeps the first of two measurements of a step that ran twice.
        if not name.startswith(("time/", "throughput/", "memory/")):
            assert history == expected, name
