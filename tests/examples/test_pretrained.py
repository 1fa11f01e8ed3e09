"""Short runs of the examples that start from the hub's weights."""

import numpy
import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.examples.programs import GPT2, RESNET, fetch, full_on_xla, gpt2_output, train

# What Transformers 5.17 gives for programs.TEXT. test_transformers.py asks it anew, for all logits.
TOKENS = """464 3113 338 9052 2125 470 220 7104 25 628 340 4966 352 11 30120 4831 357 18 36835 82 8
    379 262 40304 319 1395 13534 13"""
BEST_NEXT = """383 318 1176 278 470 257 17479 11 340 198 338 319 13 830 1661 11 16 11 82 8 198 262
    640 13 262 12 13 198"""
BEST_LOGITS = """-26.705 -52.767 -48.999 -50.896 -123.29 -70.322 -40.054 -64.392 -54.961 -84.581
    -50.64 -71.663 -45.02 -32.913 -59.467 -73.665 -57.192 -31.999 -46.983 -46.501 -60.736 -49.697
    -50.535 -65.802 -61.234 -46.14 -61.224 -57.959"""


def numbers(text):
    return [float(word) for word in text.split()]


@full_on_xla
def test_distilgpt2_gives_the_logits_of_transformers(device, tmp_path):
    for file in ["config.json", "tokenizer.json", "model.safetensors"]:
        fetch(GPT2, file)
    tokens, logits = gpt2_output(GPT2, device, tmp_path)
    assert tokens.tolist() == numbers(TOKENS)
    assert logits.argmax(1).tolist() == numbers(BEST_NEXT)
    assert logits.amax(1).tolist() == pytest.approx(numbers(BEST_LOGITS), abs=2e-3)


def test_resnet_trains_only_its_last_stage_and_stops_early(device, tmp_path):
    pretrained = load_file(fetch(RESNET))
    random = numpy.random.default_rng(0)
    for name, shape in [("rows", (40, 1, 3)), ("columns", (1, 48, 3))]:
        (tmp_path / "stripes" / name).mkdir(parents=True)
        for index in range(40):
            pixels = numpy.broadcast_to(random.integers(256, size=shape), (40, 48, 3))
            Image.fromarray(pixels.astype("uint8")).save(tmp_path / f"stripes/{name}/{index}.png")
    flags = "--images", tmp_path / "stripes", "--size=32"
    result = train("transfer_learning", device, tmp_path / "out", *flags)
    assert result["accuracy"] > 0.9 and result["epochs"] < 30
    changed = {
        name for name, tensor in result["weights"].items() if not tensor.equal(pretrained[name])
    }
    assert changed == {name for name in pretrained if name.startswith(("layer4.", "fc."))}
