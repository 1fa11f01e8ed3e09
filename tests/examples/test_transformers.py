"""The pretrained examples with their defaults, and their models beside those of Python."""

import numpy
import torch
import transformers
from safetensors.torch import load_file

from tests.examples.programs import GPT2, PROBE, RESNET, TEXT, fetch, gpt2_output, same, train
from tests.xla.pretrained_test import classifier
from tests.xla.processes import run


def check_against_transformers(model, device, folder, text):
    tokens, logits = gpt2_output(model, device, folder, text)
    assert tokens.tolist() == transformers.AutoTokenizer.from_pretrained(GPT2).encode(text)
    with torch.no_grad():
        expected = transformers.AutoModelForCausalLM.from_pretrained(model)(tokens[None]).logits[0]
    print(f"{len(tokens)} tokens, largest difference {(logits - expected).abs().max():.1e}")
    assert torch.allclose(logits, expected, rtol=1e-5, atol=1e-3)


def test_gpt2_gives_the_same_tokens_and_logits(device, tmp_path):
    fetch(GPT2)
    with open("LICENSE") as licence:
        check_against_transformers(GPT2, device, tmp_path, TEXT + licence.read(2000))


def test_gpt2_learns_resumes_and_can_be_loaded(device, tmp_path):
    fetch(GPT2)
    whole = train("fine_tune_gpt2", device, tmp_path / "whole")
    assert whole["perplexity"] < 0.7 * whole["pretrained_perplexity"]
    check_against_transformers(str(tmp_path / "whole"), device, tmp_path, TEXT)
    train("fine_tune_gpt2", device, tmp_path / "cut", "--epochs=1")
    resumed = train("fine_tune_gpt2", device, tmp_path / "cut")
    assert resumed["resumed_from_iteration"] > 0
    assert device == "cuda" or same(resumed["weights"], whole["weights"])


def test_resnet_gives_the_same_logits(device, tmp_path):
    fetch(RESNET)
    model, images, _ = classifier()
    numpy.save(tmp_path / "images.npy", images.numpy())
    run(PROBE, "resnet", RESNET, device, tmp_path / "images.npy", tmp_path / "output")
    assert torch.allclose(load_file(tmp_path / "output")["logits"], model.eval()(images), atol=1e-3)


def test_resnet_learns_and_stops_early(device, tmp_path):
    fetch(RESNET)
    result = train("transfer_learning", device, tmp_path)
    assert result["accuracy"] > 0.78 and result["epochs"] < 30
