"""Compares what print_handlers does on each device with Ignite and PyTorch."""

import ignite.handlers as ih
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from torch.optim import lr_scheduler as tl

from tests.support.printed import printed_by

pytestmark = [
    pytest.mark.parametrize("device", ["cpu", "xla"]),
    pytest.mark.filterwarnings("ignore"),
]

STEPS = 30
CYCLE = ("lr", 1, 0.2, 6)
GROWING = ("lr", 1, 0.2, 5, 1.5, 0.9, 0.5)
WARMING = ("lr", 1, 0.2, 4, 2, 0.9, 0.5, 3)
linear, cosine = ih.LinearCyclicalScheduler, ih.CosineAnnealingScheduler

SCHEDULES = {
    "triangle": lambda o: linear(o, *CYCLE),
    "growing triangle": lambda o: linear(o, *GROWING),
    "warming saw": lambda o: linear(o, *WARMING, monotonic=True),
    "cosine": lambda o: cosine(o, *CYCLE),
    "growing cosine": lambda o: cosine(o, *GROWING),
    "warming cosine": lambda o: cosine(o, *WARMING),
    "piecewise": lambda o: ih.PiecewiseLinear(o, "lr", [(3, 0.1), (9, 1), (9, 0.5), (20, 0)]),
    "concat": lambda o: ih.ConcatScheduler([linear(o, *CYCLE), cosine(o, *GROWING)], [8]),
    "group": lambda o: ih.ParamGroupScheduler(
        [cosine(o, *CYCLE), linear(o, "weight_decay", *GROWING[1:])]
    ),
    "warm-up": lambda o: ih.create_lr_scheduler_with_warmup(cosine(o, *CYCLE), 0.1, 5, 1),
    "warm-up to a value": lambda o: ih.create_lr_scheduler_with_warmup(
        cosine(o, *CYCLE), 0.1, 5, 0.7
    ),
    "warm-up and cosine": lambda o: tl.SequentialLR(
        o, [tl.LinearLR(o, 1 / 5, 1, 4), tl.CosineAnnealingLR(o, STEPS - 4, 0.01)], [4]
    ),
    "step": lambda o: tl.StepLR(o, 7, 0.5),
    "multi-step": lambda o: tl.MultiStepLR(o, [9, 3, 9], 0.5),
    "exponential": lambda o: tl.ExponentialLR(o, 0.9),
    "polynomial": lambda o: tl.PolynomialLR(o, 20, 2),
    "one cycle": lambda o: tl.OneCycleLR(o, 2, STEPS),
    "one cycle in three lines": lambda o: tl.OneCycleLR(
        o, 0.5, STEPS, pct_start=0.25, anneal_strategy="linear", three_phase=True
    ),
    # LibTorch's StepLR falls one step later than Python's.
    "libtorch": lambda o: tl.MultiStepLR(o, range(8, STEPS, 7), 0.5),
    "lambda state": lambda _: ih.LambdaStateScheduler(lambda i: i * i, "x"),
    "piecewise state": lambda _: ih.PiecewiseLinearStateScheduler([(2, 1), (12, 3)], "x"),
    "exponential state": lambda _: ih.ExpStateScheduler(2, 0.9, "x"),
    "step state": lambda _: ih.StepStateScheduler(2, 0.9, 4, "x"),
    "multi-step state": lambda _: ih.MultiStepStateScheduler(2, 0.9, [3, 11], "x"),
}


def sgd(rate):
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], rate)


def test_each_schedule_has_an_oracle(device):
    assert printed_by("print_handlers", device)["schedules"].keys() == SCHEDULES.keys()


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule(device, name):
    optimizer = sgd(0.5)
    scheduler = SCHEDULES[name](optimizer)
    group = optimizer.param_groups[0]
    rows = []
    engine = Engine(
        lambda e, _: rows.append([group["lr"], group["momentum"], group["weight_decay"], e.state.x])
    )
    engine.state.x = 0
    if isinstance(scheduler, ih.StateParamScheduler):
        engine.state.x = scheduler.get_param()
        scheduler.attach(engine)
    elif isinstance(scheduler, tl.LRScheduler):
        engine.add_event_handler(Events.ITERATION_COMPLETED(before=STEPS), lambda: scheduler.step())
    else:
        engine.add_event_handler(Events.ITERATION_STARTED, scheduler)
    engine.run(range(STEPS))
    got = printed_by("print_handlers", device)["schedules"][name]
    np.testing.assert_allclose(got, rows, rtol=1e-6, atol=1e-12)


def test_early_stopping(device):
    for walk in printed_by("print_handlers", device)["walks"]:
        for cumulative, stop in enumerate(walk["stops"]):
            engine = Engine(lambda _, score: score)
            stopping = ih.EarlyStopping(4, lambda e: e.state.output, engine, 0.3, bool(cumulative))
            engine.add_event_handler(Events.ITERATION_COMPLETED, stopping)
            assert stop == engine.run(walk["scores"]).iteration


def test_plateau(device):
    for walk in printed_by("print_handlers", device)["walks"]:
        for case, (mode, threshold_mode) in enumerate([("min", "abs"), ("max", "rel")]):
            optimizer = sgd(1.0)
            scheduler = tl.ReduceLROnPlateau(optimizer, mode, 0.5, 1, 0.05, threshold_mode, 2, 0.02)
            rates = [scheduler.step(x) or optimizer.param_groups[0]["lr"] for x in walk["scores"]]
            assert walk["rates"][case] == walk["simulated"][case] == rates


def averaged_by_ignite(values, buffers):
    model = torch.nn.BatchNorm1d(1)
    ema = ih.EMAHandler(model, 0.1, 0.8, 5, buffers)
    engine = Engine(lambda _, x: (model.weight.data.fill_(x), model.running_mean.fill_(-x)))
    ema.attach(engine)
    engine.run(values)
    return [ema.ema_model.weight.item(), ema.ema_model.running_mean.item()]


def test_ema(device):
    for walk in printed_by("print_handlers", device)["walks"]:
        expected = [
            averaged_by_ignite(walk["scores"][:8], x) for x in ("copy", "update", "ema_train")
        ]
        np.testing.assert_allclose(walk["averages"], expected, rtol=1e-6)
