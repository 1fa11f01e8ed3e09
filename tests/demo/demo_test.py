"""The Fashion-MNIST example, as a user runs it."""

import gzip
import json
import os
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest

from tests.xla.processes import DEMO, run

DATA = Path(os.environ["FIRESTEEL_DATA"])
LABELS = "t10k-labels-idx1-ubyte.gz"


def train(out, *flags, **variables):
    report = run(DEMO, "--out", out, *flags, **variables).report
    return json.loads((out / "result.json").read_text()), report


def assert_onnx_scores_the_same(out, tolerance=1e-9):
    """It is fed as docs/examples.md says."""

    def read(name, header):
        return numpy.frombuffer(gzip.decompress((DATA / name).read_bytes()), "uint8", offset=header)

    result = json.loads((out / "result.json").read_text())
    count = result["evaluated_samples"]
    pixels = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)[:count]
    onnx.checker.check_model(out / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(out / "model.onnx")
    [logits] = session.run(["logits"], {"images": (pixels.astype("float32") - 72.94) / 90.02})
    labels = read(LABELS, 8)[:count]
    loss = (numpy.log(numpy.exp(logits).sum(1)) - logits[range(count), labels]).mean()
    assert (logits.argmax(1) == labels).mean() == pytest.approx(result["accuracy"], abs=tolerance)
    assert loss == pytest.approx(result["loss"], abs=max(tolerance, 1e-4))


def test_xla_runs_each_iteration_as_one_cached_program(tmp_path):
    flags, cache = ["--device=xla", "--limit=300"], {"FIRESTEEL_XLA_CACHE": tmp_path / "cache"}
    _, first = train(tmp_path / "one", *flags, "--epochs=1", **cache)
    result, second = train(tmp_path / "two", *flags, "--epochs=3", **cache)
    assert first["compiles"] <= 16
    assert (second["compiles"], second["cache_hits"]) == (0, first["compiles"])
    assert (result["iterations"], result["evaluated_samples"]) == (9, 300)
    # Training, evaluation, and a check of the weights at the start and after each epoch.
    assert (second["executions"], second["fallbacks"]) == (9 + 9 + 4, {})
    assert_onnx_scores_the_same(tmp_path / "two")


def test_onnx_has_the_weights_of_a_run_that_was_resumed_or_had_finished(tmp_path):
    for epochs, resumed_from in (1, 0), (2, 3), (2, 6):
        result, _ = train(tmp_path, "--device=cpu", "--limit=300", "--epochs", epochs)
        assert result["resumed_from_iteration"] == resumed_from
        assert_onnx_scores_the_same(tmp_path)
        (tmp_path / "model.onnx").write_text("It is replaced.")


@pytest.mark.parametrize(("device", "amp"), [("cpu", "bf16"), ("xla", "fp16")])
def test_it_learns_with_amp_and_accumulation(tmp_path, device, amp):
    flags = ["--limit=672", "--batch-size=32", "--epochs=2", "--accumulate=2"]
    result, report = train(tmp_path, "--device", device, "--amp", amp, *flags)
    assert result["iterations"] == 42
    assert 18 <= result["optimizer_steps"] <= 22  # fp16 may skip a few while its scale settles.
    assert (result["accuracy"] > 0.6, report["fallbacks"]) == (True, {})
    assert_onnx_scores_the_same(tmp_path, tolerance=0.01)


def repacked(change):
    return lambda packed: gzip.compress(change(gzip.decompress(packed)))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda packed: packed[:2000], "cut short"),
        (lambda packed: b"", "cut short in its header"),
        (lambda packed: packed[:-8] + bytes(4) + packed[-4:], "corrupt"),
        (lambda packed: b"<html>Not found</html>", "not Fashion-MNIST"),
        (repacked(lambda plain: plain[:-1]), "expected 10000 bytes of samples, got 9999"),
        (repacked(lambda plain: plain[:-1] + b"\x0b"), "expected labels below 10, got 11"),
        (repacked(lambda plain: plain[:4] + b"\xff" * 4 + plain[8:]), "got 4294967295"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, words):
    for path in DATA.glob("*.gz"):
        if path.name != LABELS:
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / LABELS).write_bytes(damage((DATA / LABELS).read_bytes()))
    message = run(DEMO, "--data", tmp_path, "--out", tmp_path / "out", status=1).stderr
    assert f"{tmp_path / LABELS}: " in message and words in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flag", ["--epochs=0", "--amp=fp8", "--batch-size=-1", "--unknown"])
def test_a_wrong_flag_is_a_wrong_call(flag):
    assert flag.partition("=")[0] in run(DEMO, flag, status=2).stderr


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_whole_data_reaches_88_percent(tmp_path, device):
    result, report = train(tmp_path, "--device", device)
    assert (result["accuracy"] >= 0.88, result["evaluated_samples"]) == (True, 10000)
    assert (report["compiles"] <= 16, report["fallbacks"]) == (True, {})
    assert_onnx_scores_the_same(tmp_path)
