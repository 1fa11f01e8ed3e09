"""ONNX's rules for elementwise operators, reductions, products, sorting and indexing."""

import math
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch
from torch.utils import _pytree as pytree

from tests.exported.driver import RefusedError
from tests.exporter import math_cases
from tests.exporter.support import assert_close, onnx_operators, onnx_session, run_onnx

ROOT = Path(__file__).parents[2]
FAMILIES = ["ARITHMETIC", "FUNCTIONS", "LOGIC", "REDUCTIONS", "PRODUCTS", "INDEXING"]
DTYPES = ["float32", "int64", "bool"]
MORE_DTYPES = ["float64", "float16", "bfloat16", "int32", "int16", "int8", "uint8"]
NAMES = {
    "torch": torch,
    "aten": torch.ops.aten,
    "linalg": torch.linalg,
    "special": torch.special,
    "F": torch.nn.functional,
    "inf": math.inf,
    "nan": math.nan,
}
EXTREME_REALS = [math.nan, math.inf, -math.inf, 1e-12, -1e-30, 1e30, -3e20, 0.1, 0.5, 80, -80]
EXTREME_INTEGERS = [2**60 + 1, -(2**55) - 3, 2**31 + 5, 2**32, 127, -100]


def make_inputs(n, dtype):
    """Those that math_cases.py describes."""

    def moderate(*shape):
        values = torch.randn(shape) * 2
        return (values > 0 if dtype == torch.bool else values).to(dtype)

    def extreme():
        values = torch.where(torch.rand(n, 6) < 0.5, moderate(n, 6), moderate(n, 6).int().to(dtype))
        pool = EXTREME_REALS if dtype.is_floating_point else EXTREME_INTEGERS
        pool = torch.tensor(pool, dtype=torch.float64 if dtype.is_floating_point else torch.int64)
        drawn = pool[torch.randint(len(pool), (n, 6))].to(dtype)
        return torch.where(torch.rand(n, 6) < 0.4, drawn, values)

    divisor = moderate(n, 6)
    return {
        "x": extreme(),
        "y": extreme(),
        "a": moderate(n, 6),
        "b": moderate(n, 6),
        "d": divisor.masked_fill(divisor == 0, 3),
        "t": moderate(n, 4, 6),
        "v": moderate(6),
        "s": moderate(),
        "f": torch.randn(n, 6),
        "m": torch.rand(n, 6) < 0.5,
        "i": torch.randint(4, (n, 6)),
        "j": torch.randperm(4)[:3],
    }


def evaluate(case, inputs):
    results = eval(case, NAMES | inputs | {"n": inputs["a"].shape[0]})
    return [for_numpy(x) for x in pytree.tree_leaves(results)]


def cases_of(family, inputs):
    """Those that PyTorch can run on `inputs`."""
    for case in re.split(r"; |\n", getattr(math_cases, family).strip()):
        try:
            evaluate(case, inputs)
        except (RuntimeError, TypeError):
            continue
        yield case


def for_numpy(x):
    return x.float() if x.dtype == torch.bfloat16 else x


def faults_in(cases, write, batches):
    """Exports all cases as one model, and halves them if that fails, to tell which is at fault."""

    def model(*tensors):
        pairs = zip(batches[0].items(), tensors, strict=True)
        inputs = {name: x.to(like.dtype) for (name, like), x in pairs}
        return tuple(leaf for case in cases for leaf in evaluate(case, inputs))

    try:
        feeds = pytree.tree_map(for_numpy, batches)
        session = onnx_session(write(model, feeds[0]))
        results = [run_onnx(session, feed) for feed in feeds]
    except Exception as error:
        if len(cases) == 1:
            return {cases[0]: error}
        half = len(cases) // 2
        return faults_in(cases[:half], write, batches) | faults_in(cases[half:], write, batches)

    faults = {}
    for inputs, outputs in zip(batches, results, strict=True):
        for case in cases:
            expected = evaluate(case, inputs)
            got = [outputs.pop(0) for _ in expected]
            try:
                assert_close(got, expected, tolerance_for(inputs["x"].dtype, expected))
            except AssertionError as error:
                faults[case] = error
    return faults


def tolerance_for(dtype, expected):
    if not expected[0].is_floating_point():
        return 0
    return {torch.float16: 2e-2, torch.bfloat16: 2e-1}.get(dtype, 1e-4)


def check(exporter, family, dtype, traced):
    batches = [make_inputs(n, getattr(torch, dtype)) for n in (5, 1, 2, 37)]

    def write(model, inputs):
        route = exporter.from_trace if traced else exporter.from_program
        return route(model, list(inputs.values()), input_names=list(inputs))

    faults = faults_in(list(cases_of(family, batches[0])), write, batches)
    assert not faults, "\n".join(
        f"{case}: {' '.join(str(error).split())}" for case, error in faults.items()
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "dtype", DTYPES + [pytest.param(dtype, marks=pytest.mark.full) for dtype in MORE_DTYPES]
)
def test_operators_agree_with_pytorch(exporter, family, dtype):
    # TorchScript is much quicker, but makes plain tensors of numbers, which changes dtypes.
    check(exporter, family, dtype, traced=family not in ("ARITHMETIC", "LOGIC"))


def test_numbers_may_follow_sizes(exporter):
    check(exporter, "SIZES", "float32", traced=False)


def test_each_rule_has_a_case():
    folder = ROOT / "firesteel/formats/onnx/math"
    sources = "".join(path.read_text() for path in folder.glob("*.cpp"))
    lists = re.findall(r'rules(?:\.add\(|, )"([^"]+)"(?:, "(bitwise[^"]+)")?', sources)
    rules = {name.split(".")[0] for pair in lists for name in " ".join(pair).split()}
    with torch.profiler.profile() as profile:
        for dtype in (torch.float32, torch.int64):
            for family in FAMILIES:
                list(cases_of(family, make_inputs(5, dtype)))
    assert len(rules) > 200
    assert rules - {event.name.removeprefix("aten::") for event in profile.events()} == set()


def test_onnx_operators_are_used_where_there_are_some(exporter):
    def model(x):
        x = torch.addmm(x[0], x.sigmoid(), torch.ones(4, 4), alpha=2).clamp(-1, 9)
        return x.mean(1), x.norm(dim=1), x.logsumexp(1), x.cumsum(1), x.topk(2)[0]

    path = exporter.onnx_agrees(model, lambda n: [torch.randn(n, 4)])
    reductions = {"ReduceMean", "ReduceL2", "ReduceLogSumExp"}
    assert set(onnx_operators(path)) >= {"Sigmoid", "Gemm", "Clip", "CumSum", "TopK"} | reductions


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: torch.linalg.matrix_norm(x, 2), "linalg_matrix_norm.*singular values"),
        (lambda x: torch.linalg.norm(x[0], "nuc"), "linalg_norm.*singular values"),
        (lambda x: torch.cross(x[:, :, 0], x[:, :, 1]), "cross.*give it a dim"),
        (lambda x: torch.linalg.solve(x[:, :1, :1] + torch.eye(40), torch.ones(40, 40)), "vectors"),
        (lambda x: torch.complex(x, x).abs(), "omplex"),
        (lambda x: torch.stft(x.flatten(1), 4, return_complex=True).abs(), "stft.*complex"),
    ],
)
def test_what_would_be_wrong_is_refused(exporter, model, cause):
    with pytest.raises(RefusedError, match=cause):
        exporter.from_trace(model, [torch.randn(5, 3, 3)])


def test_a_bad_index_fails_the_run(exporter):
    x, rows = torch.randn(3, 4), torch.tensor([0, 1, 0])
    session = onnx_session(exporter.from_program(lambda x, i, j: x[i, j], [x, rows, rows + 1]))
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(session, [x, rows, rows + 4])


def test_a_singular_matrix_fails_the_run(exporter):
    session = onnx_session(exporter.from_trace(torch.inverse, [torch.randn(4, 3, 3)]))
    with pytest.raises(Exception, match="singular matrix"):
        run_onnx(session, [torch.ones(2, 3, 3)])


def test_sums_at_one_index_are_whole_on_many_threads(exporter):
    def model(x, rows):
        return torch.zeros(2, 3).index_put((rows,), x, accumulate=True)

    path = exporter.from_program(model, [torch.ones(5, 3), torch.arange(5) % 2])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    inputs = [torch.ones(400_000, 3), torch.arange(400_000) % 2]
    got = run_onnx(onnxruntime.InferenceSession(path, options), inputs)
    assert_close(got, torch.full((2, 3), 200_000.0), 0)


@pytest.mark.full
@pytest.mark.parametrize("options", ["", "--dynamic --dtypes float32 --samples 2"])
def test_pytorchs_own_samples_agree_or_are_refused(options):
    command = [sys.executable, "-m", "tests.exporter.onnx_conformance", *options.split()]
    subprocess.run(command, cwd=ROOT, check=True)
