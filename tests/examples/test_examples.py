"""The examples that need no download."""

import json
import math

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from tests.examples.programs import full_on_xla, same, train
from tests.xla.processes import BUILD, run


def test_the_heat_model_damps_each_wave_as_the_equation_says(device, tmp_path):
    result = train("heat_equation", device, tmp_path)
    assert result["solver_error"] < 1e-3 and result["model_error"] < 5e-3
    assert result["optimizer_steps"] == 3000 and result["compiles"] <= 4
    x, leap = torch.arange(1, 64) / 64, 50 * 0.25 / 64**2
    for k in math.pi * torch.arange(1, 9):
        exact = (-k * k * leap).exp() * (k * x).sin()
        assert torch.allclose(result["weights"]["weight"] @ (k * x).sin(), exact, atol=5e-3)


def episode_lengths(policy, episodes):
    """CartPole-v1, for many episodes at once."""
    x, speed, angle, spin = torch.rand(4, episodes) / 10 - 0.05
    alive, lengths = torch.ones(episodes, dtype=torch.bool), torch.zeros(episodes)
    for _ in range(500):
        force = 20 * policy(torch.stack([x, speed, angle, spin], 1)).argmax(1) - 10
        sine, cosine = angle.sin(), angle.cos()
        turn = 9.8 * sine + cosine * (-force - 0.05 * spin**2 * sine) / 1.1
        turn /= 0.5 * (4 / 3 - 0.1 * cosine**2 / 1.1)
        push = (force + 0.05 * (spin**2 * sine - turn * cosine)) / 1.1
        x, speed = x + 0.02 * speed, speed + 0.02 * push
        angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
        lengths += alive
        alive &= (x.abs() <= 2.4) & (angle.abs() <= math.radians(12))
    return lengths


def test_the_saved_policy_balances_the_pole(device, tmp_path):
    result = train("cart_pole", device, tmp_path)
    assert result["mean_episode_length"] >= 475 and result["compiles"] <= 4
    assert result["optimizer_steps"] < 200_000  # The judge's thread stopped it.
    torch.manual_seed(0)
    layers = nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    policy = nn.Sequential(*layers).requires_grad_(False)
    assert episode_lengths(policy, 100).mean() < 100
    policy.load_state_dict(result["weights"])
    # The judge picks the first of many policies to pass, so its score is a little too kind.
    assert episode_lengths(policy, 1000).mean() > 400


def test_the_gan_starts_to_learn(device, tmp_path):
    result = train("gan", device, tmp_path, "--limit=512", "--epochs=1")
    assert result["distance"] < result["untrained_distance"]
    # Each model's step is a program of its own, and so is the check of its weights.
    assert result["compiles"] <= 5 + 2


@full_on_xla
def test_the_gan_learns_and_resumes(device, tmp_path):
    whole = train("gan", device, tmp_path / "whole", "--limit=2048", "--epochs=3")
    assert whole["distance"] < 0.7 * whole["untrained_distance"]
    if device != "cuda":
        train("gan", device, tmp_path / "cut", "--limit=2048", "--epochs=2")
        resumed = train("gan", device, tmp_path / "cut", "--limit=2048", "--epochs=3")
        assert same(resumed["weights"], whole["weights"])


@pytest.mark.full
def test_the_whole_gan_comes_close_to_real_images(device, tmp_path):
    result = train("gan", device, tmp_path)
    assert result["distance"] < result["untrained_distance"] / 10


def byte_tokenizer(*more):
    """GPT-2's tokenizer.json with only its first 256 tokens, and the end of a text."""
    letters = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    vocab = {token: index for index, token in enumerate([*letters, "<|endoftext|>", *more])}
    cut = {"type": "ByteLevel", "add_prefix_space": False}
    return json.dumps({"pre_tokenizer": cut, "model": {"vocab": vocab, "merges": []}})


def tiny_gpt2(folder, dropout):
    """A model of bytes with random weights, in the layout of Transformers."""
    width = 16
    shapes = {"wte": (257, width), "wpe": (64, width), "ln_f": (width,)}
    shapes |= {"h.0.ln_1": (width,), "h.0.ln_2": (width,)}
    shapes |= {"h.0.attn.c_attn": (width, 3 * width), "h.0.attn.c_proj": (width, width)}
    shapes |= {"h.0.mlp.c_fc": (width, 4 * width), "h.0.mlp.c_proj": (4 * width, width)}
    torch.manual_seed(0)
    weights = {f"{name}.weight": 0.3 * torch.randn(shape) for name, shape in shapes.items()}
    weights |= {f"{k}.bias": torch.zeros(shape[-1]) for k, shape in shapes.items() if k[0] != "w"}
    config = {"model_type": "gpt2", "vocab_size": 257, "n_positions": 64, "n_embd": width}
    config |= {"n_layer": 1, "n_head": 2, "bos_token_id": 256}
    config |= dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], dropout)
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(byte_tokenizer())
    return "--model", folder, "--rate=0.01"


def test_gpt2_learns_in_bf16(device, tmp_path):
    flags = *tiny_gpt2(tmp_path / "model", dropout=0), "--batch-size=1", "--accumulate=3"
    result = train("fine_tune_gpt2", device, tmp_path / "out", *flags, "--epochs=1")
    assert result["perplexity"] < result["pretrained_perplexity"] / 5


@full_on_xla
def test_gpt2_resumes_in_bf16(device, tmp_path):
    flags = tiny_gpt2(tmp_path / "model", dropout=0.1)
    whole = train("fine_tune_gpt2", device, tmp_path / "whole", *flags)
    assert whole["perplexity"] < whole["pretrained_perplexity"] / 5
    train("fine_tune_gpt2", device, tmp_path / "cut", *flags, "--epochs=1")
    resumed = train("fine_tune_gpt2", device, tmp_path / "cut", *flags)
    assert resumed["resumed_from_iteration"] > 0
    assert resumed["perplexity"] == pytest.approx(whole["perplexity"], rel=0.05)
    assert device == "cuda" or same(resumed["weights"], whole["weights"])


@full_on_xla
def test_a_window_of_uneven_texts_is_one_large_batch(device, tmp_path):
    flags = *tiny_gpt2(tmp_path / "model", dropout=0), "--amp=off", "--epochs=1"
    window = train("fine_tune_gpt2", device, tmp_path / "a", *flags, "--batch-size=1")
    batch = train(
        "fine_tune_gpt2", device, tmp_path / "b", *flags, "--batch-size=4", "--accumulate=1"
    )
    assert window["optimizer_steps"] == batch["optimizer_steps"]
    assert torch.allclose(
        window["weights"]["wte.weight"], batch["weights"]["wte.weight"], atol=1e-4
    )


@pytest.mark.parametrize(
    ("file", "content", "flags", "words"),
    [
        ("config.json", "<html>", [], "expected a JSON object"),
        ("config.json", '{"model_type": "bert"}', [], "got 'bert'"),
        ("tokenizer.json", "", [], "tokenizer.json"),
        pytest.param("tokenizer.json", byte_tokenizer("qz"), [], "at most 257 tokens", id="larger"),
        ("model.safetensors", "", [], "model.safetensors"),
        ("text", "One paragraph.", ["--text=model/text"], "at least 8 paragraphs"),
        ("text", "", ["--text=absent"], "cannot read absent"),
        ("text", "", ["--context=65"], "at most 64"),
        ("text", "", ["--amp=fp8"], "expected off, bf16 or fp16, got 'fp8'"),
    ],
)
def test_gpt2_names_bad_input_on_the_cpu(tmp_path, monkeypatch, file, content, flags, words):
    monkeypatch.chdir(tmp_path)
    model = tiny_gpt2(tmp_path / "model", dropout=0)
    (tmp_path / "model" / file).write_text(content)
    done = run(BUILD / "bin/fine_tune_gpt2", "--device=cpu", *model, *flags, status=1)
    assert words in done.stderr
