"""Follows docs/tutorial.md: saves its files, and runs its commands."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from pytest import approx

from tests.command.support import END, write_byte_tokenizer
from tests.exporter.support import onnx_session, run_onnx

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The shell's blocks after the one that installs, in a folder that has the page's files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BUILD}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name, text in re.findall(r"Save\sthis\sas\s`(.*?)`.*?```\w+\n(.*?)```", PAGE, re.S):
        Path(name).write_text(text)
    installing, *others = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
    assert "pip install" in installing
    return others


def shell(text):
    return subprocess.run(
        ["bash", "-ec", text], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def tuned(folder):
    base = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    return peft.PeftModel.from_pretrained(base, folder)


def loss_of(model):
    """On the page's first record."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    record = json.loads(Path("dates.jsonl").read_text().splitlines()[0])
    prompt, answer = (tokenizer(text).input_ids for text in record.values())
    labels = torch.tensor([[-100] * len(prompt) + answer])
    return model(input_ids=torch.tensor([prompt + answer]), labels=labels).loss.item()


def check_both_have_learned(factor):
    result = json.loads(Path("runs/dates/result.json").read_text())
    assert result["epochs"] == 3 and result["resumed_from_iteration"] >= 18
    assert result["perplexity"] == approx(torch.tensor(result["loss"]).exp().item(), rel=1e-3)
    for folder in "runs/dates", "runs/program":
        assert Path(folder, "report.html").exists()
        model = tuned(folder)
        with model.disable_adapter():
            before = loss_of(model)
        assert loss_of(model) < factor * before
    shell("firesteel export model.pt2 runs/program/checkpoints program.onnx --outputs logits")
    ids = torch.arange(30, 51).view(3, 7)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    for file, folder in ("runs/dates/model.onnx", "runs/dates"), ("program.onnx", "runs/program"):
        [logits] = run_onnx(onnx_session(file), inputs)
        expected = tuned(folder)(**inputs).logits
        assert (logits - expected).abs().max() < 1e-4 * expected.abs().max()


def test_with_a_tiny_model_in_a_folder_of_that_name(commands, capsys):
    """To save time, the scripts run in this process, and the C++ program is built already."""
    sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    config = transformers.LlamaConfig(
        **sizes, vocab_size=END + 1, eos_token_id=END, initializer_range=0.2
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(write_byte_tokenizer(Path(NAME)))
    for block in commands:
        if block.startswith("python"):
            for script in re.findall(r"python (\S+)", block):
                runpy.run_path(script)
        else:
            shell(str(BUILD / "tests/bin/docs_tutorial") if block.startswith("cmake") else block)
    _, in_pytorch, in_onnx = capsys.readouterr().out.split("The date March 14, 2031 is")
    assert in_onnx == in_pytorch != "\n"
    check_both_have_learned(0.995)


@pytest.mark.full
def test_as_it_is_written(commands, tmp_path, monkeypatch):
    cmake, prefix = Path(os.environ["CMAKE"]), tmp_path / "installed"
    subprocess.run([cmake, "--install", BUILD, "--prefix", prefix], check=True)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", f"{prefix}:{os.environ['LIBTORCH']}")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{cmake.parent}")
    printed = [shell(block) for block in commands]
    assert printed[-1].strip() == printed[-3].strip() == re.search(r"It prints `(.*?)`", PAGE)[1]
    check_both_have_learned(0.1)
