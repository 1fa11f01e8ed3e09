"""Branches, loops and assertions of exported models, and the guards of a file's sizes."""

import pytest
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

from tests.exported.driver import RefusedError, export
from tests.exporter.support import Function, assert_close, onnx_operators, onnx_session, run_onnx


def rows(batch):
    return [torch.randn(batch, 4)]


def test_branches_and_loops(exporter):
    weight = torch.randn(4, 4)

    def model(x):
        def inner(y):
            return torch.cond(y[0, 0] > 0, lambda z: z @ weight, lambda z: z.clone(), (y,))

        chosen = torch.cond(x.sum() > 0, inner, lambda y: y.cos(), (x,))
        count, grown = while_loop(
            lambda i, y: y.sum() < 100, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x.abs())
        )
        last, sums = scan(lambda sum, row: (sum + row, sum * row), torch.zeros(4), x)
        return chosen, count, grown, last, sums, map_rows(lambda row, y: y @ row, x, x.sin())

    session = onnx_session(exporter.from_program(model, rows(3)))
    for x in (torch.ones(1, 4), -torch.ones(2, 4), torch.arange(-1.0, 19).view(5, 4)):
        count = next(i for i in range(99) if x.abs().sum() * 2**i >= 100)
        chosen = x.cos() if x.sum() <= 0 else x @ weight if x[0, 0] > 0 else x
        expected = [chosen, torch.tensor(count), x.abs() * 2**count, x.sum(0)]
        expected += [(x.cumsum(0) - x) * x, x @ x.sin().T]
        assert_close(run_onnx(session, [x]), expected)


def test_autocast_is_refused_only_if_it_is_on(exporter):
    def under(enabled):
        def model(x):
            with torch.autocast("cpu", enabled=enabled):
                return x @ x.T

        return model

    exporter.onnx_agrees(under(False), rows)
    with pytest.raises(RefusedError, match="autocast"):
        exporter.from_program(under(True), rows(3))


def test_an_assertion_fails_the_run(exporter):
    def model(x, count):
        n = count.item()
        torch._check(n >= 2)
        torch._check(n <= 4)
        return x[:, :n] + 1 if n >= 2 else x

    session = onnx_session(exporter.from_program(model, [*rows(3), torch.tensor(3)]))
    [x] = rows(2)
    assert_close(run_onnx(session, [x, torch.tensor(2)]), x[:, :2] + 1)
    with pytest.raises(Exception, match="the model needs"):
        run_onnx(session, [x, torch.tensor(1)])


def assert_takes_only(path, model, good, bad):
    session = onnx_session(path)
    for x in map(rows, good):
        assert_close(run_onnx(session, x), model(*x))
    for x in map(rows, bad):
        with pytest.raises(Exception, match="the model needs"):
            run_onnx(session, x)


def test_limits_are_guarded(exporter):
    limits = {"batch": {"min": 4, "max": 40, "multiple_of": 2}}
    path = exporter.from_trace(torch.sin, rows(6), limits=limits)
    assert_takes_only(path, torch.sin, good=(4, 40), bad=(2, 5, 42))
    assert onnx_operators(exporter.from_trace(torch.sin, rows(6))) == ["Sin"]


def test_an_exports_assumptions_are_guarded(exporter):
    def model(x):
        return x.sin() if x.shape[0] > 3 and x.shape[0] % 3 != 1 else x.cos()

    assert_takes_only(exporter.from_program(model, rows(6)), model, good=(5, 9), bad=(3, 7))

    shapes = {"inputs": ({0: 2 * Dim("half", min=3, max=5)},)}
    program = torch.export.export(Function(torch.sin), (*rows(6),), dynamic_shapes=shapes)
    exporter.driver.load(program)
    assert_takes_only(exporter.write("even.onnx"), torch.sin, good=(6, 10), bad=(4, 7, 12))


def test_inputs_that_the_export_merged_must_be_equal(exporter):
    [x] = rows(3)
    exporter.driver.load(export(Function(lambda a, b: a - 2 * b), x, x))
    session = onnx_session(exporter.write("merged.onnx"))
    assert_close(run_onnx(session, [x, x]), -x)
    with pytest.raises(Exception, match="one tensor for both"):
        run_onnx(session, [x, x + 1])
