"""Models of Transformers give Python's loss and gradients, at sizes that were not exported."""

import pytest
import torch
from torch.export._patches import register_gru_while_loop_decomposition

from tests.exported.driver import export
from tests.exported.families import FAMILIES, MORE_FAMILIES

CASES = [*FAMILIES, *(pytest.param(name, marks=pytest.mark.full) for name in MORE_FAMILIES)]


@pytest.mark.parametrize("family", CASES)
def test_family(cpp, family, device):
    make, batch_of = (FAMILIES | MORE_FAMILIES)[family]
    model = make().train()
    example = batch_of(3, 9)
    with register_gru_while_loop_decomposition():
        program = export(model, **example, dynamic=1 if "pixel_values" in example else 2)
    cpp.load(program, device)

    # Other devices draw other masks for dropout.
    if device == "cpu" or family == "resnet":
        cpp.agrees(model, batch_of(5, 12))
    else:
        got = cpp.forward(batch_of(5, 12))
        assert torch.isfinite(got.outputs["loss"])
        model.load_state_dict(got.buffers, strict=False)
    cpp.train(False)
    cpp.agrees(model.eval(), batch_of(2, 7))
    cpp.agrees(model, batch_of(1, 6))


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
    assert got.dtype == torch.bfloat16
    assert (got - exact).norm() < 1.5 * python_error
