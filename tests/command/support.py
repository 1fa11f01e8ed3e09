"""Runs `firesteel train`, and the plain PyTorch loop that it is compared with."""

import json
import math
import os
import subprocess
import time
from pathlib import Path

import torch
from safetensors.torch import load_model

FIRESTEEL = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin/firesteel"
ANY = torch.export.Dim.DYNAMIC
# The flags under which the command is `plain_loop` with its defaults.
PLAIN = "--no-shuffle --optimizer sgd --momentum 0 --lr 0.1 --schedule constant --warmup 0 --clip 0"


def export(model, path, example, dynamic=(0,)):
    """`dynamic` has the dimensions that may vary, of each input that has them."""
    sizes = {name: {d: ANY for d in dynamic if d < x.dim()} for name, x in example.items()}
    example = {name: x.clone() for name, x in example.items()}
    torch.export.save(torch.export.export(model, (), example, dynamic_shapes=sizes), path)
    return path


def command(model, data, out, flags="", *more, launch=""):
    words = [FIRESTEEL, "train", model, "--data", data, "--out", out, "--device", "cpu"]
    launcher = [FIRESTEEL, *launch.split(), "--"] if launch else []
    return [str(word) for word in [*launcher, *words, *flags.split(), *more]]


def train(model, data, out, *flags, **options):
    """Returns result.json."""
    done = subprocess.run(command(model, data, out, *flags, **options), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    result = json.loads((out / "result.json").read_text())
    assert json.loads(done.stdout) == result
    return result


def refusal(model, data, out, *flags, status=1):
    """The message of a command that fails before it has touched `out`."""
    before = files_in(out)
    done = subprocess.run(command(model, data, out, *flags), capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "frame #" not in done.stderr
    assert files_in(out) == before
    return done.stderr


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stop(words, out, signal):
    """Sends the signal once the command has saved a checkpoint, and returns its status."""
    checkpoints = out / "checkpoints"
    earlier = set(checkpoints.glob("checkpoint_*"))
    with subprocess.Popen(words) as process:
        while not set(checkpoints.glob("checkpoint_*")) - earlier:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal)
    return process.returncode


def loaded(model, out):
    load_model(model, out / "model.safetensors")
    return model.eval()


def batches_of(arrays, size):
    rows = len(next(iter(arrays.values())))
    return [{k: v[i : i + size] for k, v in arrays.items()} for i in range(0, rows, size)]


def plain_loop(model, batches, loss_of, epochs=1, optimizer=None, rate=None, clip=math.inf):
    """`rate` takes the number of a step."""
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.1)
    for step, batch in enumerate(batches * epochs):
        for group in optimizer.param_groups:
            group["lr"] = rate(step) if rate else group["lr"]
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
    return model.eval()


def assert_same_weights(model, expected):
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=1e-4, atol=1e-5)


END = 256


def write_byte_tokenizer(folder):
    """A byte-level BPE with no merges, so a token's id is its byte."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(b if b in shown else 256 + hidden.index(b)): b for b in range(256)}
    marks = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": END, "content": "<end>", "special": True, **marks}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary | {"<end>": END}, "merges": []},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"eos_token": "<end>", "tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
