"""Models of Transformers give Python's loss and gradients, at sizes that were not exported."""

import copy

import pytest
import torch
from torch.export._patches import register_gru_while_loop_decomposition

from tests.exported.driver import export
from tests.exported.families import FAMILIES, MORE_FAMILIES
from tests.exporter.pt2 import assert_agrees, load_programs
from tests.exporter.support import Exporter, assert_close, onnx_session, run_onnx

CASES = [*FAMILIES, *(pytest.param(name, marks=pytest.mark.full) for name in MORE_FAMILIES)]


def load(cpp, family, device):
    make, batch_of = (FAMILIES | MORE_FAMILIES)[family]
    model = make().train()
    if family == "whisper":  # Its LayerDrop cannot be exported.
        model.model.encoder.training = model.model.decoder.training = False
    example = batch_of(3, 9)
    with register_gru_while_loop_decomposition():
        cpp.load(export(model, **example, dynamic=1 if "pixel_values" in example else 2), device)
    return model, batch_of


def check_onnx(cpp, model, batch_of):
    """`model` is in evaluation mode."""
    whole = onnx_session(Exporter(cpp).write("whole.onnx"))
    logits = onnx_session(Exporter(cpp).write("logits.onnx", outputs=["logits"]))
    for batch in (batch_of(5, 12), batch_of(1, 6)):
        with torch.no_grad():
            expected = model(**batch)
        assert_close(run_onnx(whole, batch), list(expected.values()))
        assert_close(run_onnx(logits, batch), [expected["logits"]])
    # A decoder reads the labels too.
    reads_labels = hasattr(model, "config") and model.config.is_encoder_decoder
    assert ("labels" in [port.name for port in logits.get_inputs()]) == reads_labels


@pytest.mark.parametrize("family", CASES)
def test_family(cpp, family, device):
    model, batch_of = load(cpp, family, device)
    # Other devices draw other masks for dropout, and XLA compiles for each mode and shape.
    if device != "cpu" and family != "resnet":
        cpp.train(False)
        model.eval()
    cpp.agrees(model, batch_of(5, 12))
    if device == "cpu":
        cpp.train(False)
        cpp.agrees(model.eval(), batch_of(1, 6))
        cpp.train()
        check_onnx(cpp, model, batch_of)


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("family", FAMILIES | MORE_FAMILIES)
def test_back_to_python_and_in_again(cpp, family, device):
    model, batch_of = load(cpp, family, device)
    path = Exporter(cpp).write("again.pt2")
    programs = load_programs(path)
    assert_agrees(programs["model"].module(), copy.deepcopy(model).eval(), **batch_of(1, 6))
    assert_agrees(programs["train"].module(), copy.deepcopy(model), **batch_of(5, 12))
    cpp("load", path=str(path))
    cpp.agrees(model, batch_of(5, 12))
    cpp.train(False)
    cpp.agrees(model.eval(), batch_of(1, 6))


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_training_on_one_sample(cpp, family, device):
    model, batch_of = load(cpp, family, device)
    got = cpp.forward(batch_of(1, 6))
    assert got.gradients.keys() == dict(model.named_parameters(remove_duplicate=False)).keys()
    assert all(gradient.isfinite().all() for gradient in got.gradients.values())


@pytest.mark.full
def test_rotary_positions_stay_exact_under_autocast(cpp, device):
    make, batch_of = FAMILIES["llama"]
    model = make().eval()
    with torch.no_grad():
        for layer in model.model.layers:
            for part in layer.self_attn.children():
                part.weight.mul_(12)
    cpp.load(export(model, **batch_of(3, 9), dynamic=2), device)
    batch = batch_of(1, 1500)
    exact = model(**batch).logits
    with torch.autocast("cpu", torch.bfloat16):
        python_error = (model(**batch).logits - exact).norm()
    got = cpp.forward(batch, amp="bf16", grad=False).outputs["logits"]
    assert python_error / 3 < (got - exact).norm() < 1.5 * python_error
