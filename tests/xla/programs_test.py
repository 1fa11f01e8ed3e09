"""What is in the programs that Firesteel writes for TPUs and GPUs."""

import json
import re

import pytest

from tests.xla.processes import FIRESTEEL, SCENARIOS, needs_gpu_compiler, run
from tests.xla.programs import dumping_for, refusals


def signatures(folder, operation):
    """For each such operation, the dtype and the shape of each operand and then of the result."""
    lines = [line for path in folder.glob("*.mlir") for line in path.read_text().splitlines()]
    return [
        [(dtype, shape) for shape, dtype in re.findall(r"tensor<((?:\d+x)*)(\w+)>", types)]
        for types in (line.rpartition(" : ")[2] for line in lines if f'.{operation}"' in line)
    ]


@pytest.mark.parametrize(
    ("platform", "words"),
    [
        ("tpu", "bf16 plain causal"),
        ("tpu", "bf16 autocast masked"),
        ("cuda", "bf16 autocast causal"),
        ("cuda", "fp16 plain masked"),
        ("cuda", "fp16 autocast causal"),
    ],
)
def test_attention_stays_in_16_bits(tmp_path, platform, words):
    done = run(SCENARIOS, "train_attention", *words.split(), **dumping_for(platform, tmp_path))
    assert done.report["fallbacks"] == {}
    narrow = "bf16" if "bf16" in words else "f16"
    products = signatures(tmp_path, "dot_general")
    assert products
    assert len(products) % 6 == 0
    for a, b, _ in products:
        assert a[0] == b[0] == narrow
        # 3 samples have 2 heads of keys each, for their 6 heads of queries.
        assert a[1].startswith(("3x2x", "6x"))
        assert b[1].startswith(("3x2x", "6x"))
    assert {x[0] for x, _ in signatures(tmp_path, "exponential")} == {"f32"}


@needs_gpu_compiler
def test_the_gpu_compiler_keeps_products_and_convolutions_in_16_bits(tmp_path, monkeypatch):
    run(SCENARIOS, "train_convolutions", **dumping_for("cuda", tmp_path))
    run(SCENARIOS, "train_attention", "bf16", "plain", "masked", **dumping_for("cuda", tmp_path))
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path}")
    assert refusals("h100-1", sorted(tmp_path.glob("*.mlir"))) == {}
    compiled = "".join(path.read_text() for path in tmp_path.glob("*after_optimizations.txt"))
    dtypes = {}
    kernels = set()
    for name, dtype, rest in re.findall(r"(%\S+) = \(?(\w+)\[(.*)", compiled):
        dtypes[name] = dtype
        if call := re.search(r' (dot)\((.*?)\)| custom-call\((.*?)\).*"__cu\w+\$(\w+)"', rest):
            kernels.add(call[1] or call[4])
            assert [dtypes[x] for x in (call[2] or call[3]).split(", ")[:2]] == ["bf16"] * 2, name
    assert {"dot", "convForward", "convBackwardInput", "convBackwardFilter"} <= kernels


@needs_gpu_compiler
@pytest.mark.parametrize(("model", "flags"), [("tokens", []), ("images", ["capture"])])
def test_an_uneven_batch_needs_the_memory_of_the_next_even_one(model, flags):
    def peak(rows):
        command = SCENARIOS, "train_on_rows", model, rows, *flags
        done = run(FIRESTEEL, "plan", "--json", "--replicas", "--gpu", "h100-8", "--", *command)
        return json.loads(done.stdout)["plans"][0]["peak_bytes"]

    assert peak(57) < 1.2 * peak(64)
