"""An exported model under the trainer ends with the weights of a plain loop in Python."""

import copy
import json
import math
import shutil

import pytest
import torch
import transformers as hf
from pytest import approx
from torch import nn
from torch.export._patches import register_gru_while_loop_decomposition

from tests.exported.families import DECODER, FAMILIES, MORE_FAMILIES, text
from tests.exported_training.problems import Problem, joined, loss_of

full = pytest.mark.full
# On XLA each case compiles its own programs, so most run only with the label `full`.
on_cpu_first = pytest.mark.parametrize("where", ["cpu", pytest.param("xla", marks=full)])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """Its batches have very different numbers of labels, and the third has none."""
    torch.manual_seed(0)
    config = hf.LlamaConfig(**DECODER | {"num_hidden_layers": 1}, tie_word_embeddings=True)
    batches = [text(4, 8) for _ in range(4)]
    batches[1]["labels"][:, :-1] = -100
    batches[2]["labels"][:] = -100
    return Problem(tmp_path_factory.mktemp("llama"), hf.LlamaForCausalLM(config), batches, 2)


class Classifier(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(dropout)
        )
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.body(x))


def rows(count):
    return {"x": torch.randn(count, 6), "target": torch.randint(3, (count,))}


def classifier_in(folder, dropout):
    torch.manual_seed(0)
    return Problem(folder, Classifier(dropout), [rows(8), rows(8), rows(8), rows(5)])


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return classifier_in(tmp_path_factory.mktemp("classifier"), 0.0)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return classifier_in(tmp_path_factory.mktemp("noisy"), 0.3)


def assert_scores_text(got, model, batches):
    batch = joined(batches)
    output = model.eval()(**batch)
    labels = batch["labels"][:, 1:]
    hits = (output.logits[:, :-1].argmax(-1) == labels)[labels != -100]
    assert got.loss == approx(output.loss.item(), rel=1e-4)
    assert got.perplexity == approx(math.exp(output.loss.item()), rel=1e-3)
    assert got.accuracy == approx(hits.double().mean().item())


@on_cpu_first
def test_a_language_model_is_captured_and_scored_by_tokens(llama, where):
    got = llama.in_firesteel(where, epochs=3, evaluates=True)
    model = llama.in_python(epochs=3)
    llama.assert_trained_alike(got, model)
    assert got.forward_passes == 1
    assert_scores_text(got, model, llama.batches)


@on_cpu_first
@pytest.mark.parametrize("given", [{}, {"capture": False}], ids=["captured", "uncaptured"])
def test_a_window_is_one_large_batch(llama, where, given):
    got = llama.in_firesteel(where, epochs=2, window=4, **given)
    llama.assert_trained_alike(got, llama.in_python(epochs=2, window=4))
    assert got.forward_passes == (8 if given else 1)


@on_cpu_first
@pytest.mark.parametrize("given", [{}, {"capture": False}], ids=["captured", "uncaptured"])
@pytest.mark.parametrize("window", [1, 2])
def test_two_ranks_share_one_large_batch(llama, where, given, window):
    got = llama.in_firesteel(where, launch=["--nproc=2"], window=window, evaluates=True, **given)
    model = llama.in_python(window=2 * window)
    llama.assert_trained_alike(got, model)
    assert_scores_text(got, model, llama.batches)


@pytest.mark.parametrize("window", [2, pytest.param(1, marks=full)])
def test_replicas_share_each_batch(llama, window):
    got = llama.in_firesteel("xla", launch=["--replicas=2"], window=window, evaluates=True)
    model = llama.in_python(window=window)
    llama.assert_trained_alike(got, model)
    assert_scores_text(got, model, llama.batches)


@on_cpu_first
@pytest.mark.parametrize(("amp", "share"), [("bf16", 0.05), ("fp16", 0.01)])
def test_mixed_precision_stays_near(llama, where, amp, share):
    got = llama.in_firesteel(where, amp=amp, window=2, epochs=2)
    exact = llama.in_python(window=2, epochs=2)
    llama.assert_trained_alike(got, exact, share)
    assert got.forward_passes <= 2  # Autocast calls the operator again.
    with pytest.raises(AssertionError):
        llama.assert_trained_alike(got, exact, 1e-5)


@on_cpu_first
def test_the_average_of_the_weights_is_evaluated(llama, where):
    average = copy.deepcopy(llama.model)

    @torch.no_grad()
    def update(_step, model, _loss):
        for mean, weight in zip(average.parameters(), model.parameters(), strict=True):
            mean.lerp_(weight, 0.25)

    llama.in_python(after_step=update)
    got = llama.in_firesteel(where, ema=True, evaluates=True)
    llama.assert_trained_alike(got, average)
    assert_scores_text(got, average, llama.batches)


@on_cpu_first
def test_checkpointing_of_activations_may_begin_in_mid_run(llama, where):
    got = llama.in_firesteel(where, epochs=2, changes={"3": "checkpoint model.layers.*"})
    llama.assert_trained_alike(got, llama.in_python(epochs=2))
    assert got.forward_passes == 2


@on_cpu_first
def test_a_classifier_takes_a_loss_from_outside(classifier, where):
    got = classifier.in_firesteel(where, epochs=5, evaluates=True)
    model = classifier.in_python(epochs=5)
    classifier.assert_trained_alike(got, model)
    assert got.forward_passes == 2
    batch = joined(classifier.batches)
    assert got.loss == approx(loss_of(model.eval(), batch).item(), rel=1e-4)
    assert got.accuracy == approx((model(batch["x"]).argmax(1) == batch["target"]).sum() / 29)


@on_cpu_first
def test_modes_and_frozen_layers_may_change_between_steps(classifier, noisy, where):
    problem = noisy if where == "cpu" else classifier  # XLA draws other masks than Python.
    changes = {2: "eval", 5: "train", 7: "freeze body", 10: "unfreeze body"}

    def change(step, model, _loss):
        if now := changes.get(step):
            is_on = now in ("train", "unfreeze body")
            (model.body.requires_grad_(is_on) if "body" in now else model).train(is_on)

    got = problem.in_firesteel(where, epochs=3, changes=changes)
    problem.assert_trained_alike(got, problem.in_python(epochs=3, after_step=change))


@on_cpu_first
@pytest.mark.parametrize("name", ["llama", "noisy"])
def test_a_resumed_run_has_the_same_bits(request, name, where):
    problem = request.getfixturevalue(name)
    given = dict(epochs=3, window=2, ema=True)
    unbroken = problem.in_firesteel(where, **given)
    shutil.rmtree(problem.folder / "run", ignore_errors=True)
    stopped = problem.in_firesteel(where, **given, resumes=True, changes={5: "stop"})
    resumed = problem.in_firesteel(where, **given, resumes=True)
    torch.testing.assert_close(resumed.weights, unbroken.weights, rtol=0, atol=0)
    assert not all(stopped.weights[k].equal(v) for k, v in unbroken.weights.items())


@on_cpu_first
@pytest.mark.parametrize("name", ["llama", "classifier"])
def test_the_finder_of_rates_leaves_no_trace(request, name, where):
    problem = request.getfixturevalue(name)
    got = problem.in_firesteel(where, find_lr=True)
    problem.assert_trained_alike(got, problem.in_python())
    assert got.sweep[0][1] == approx(
        loss_of(copy.deepcopy(problem.model), problem.batches[0]).item()
    )
    assert len(got.sweep) == 6
    assert all(loss is not None for _rate, loss in got.sweep)


@pytest.mark.parametrize("window", [1, 2])
def test_a_step_is_planned(llama, tmp_path, window):
    chip = {"name": "xla:0", "chip": 0, "platform": "tpu", "kind": "TPU v5 lite"}
    (tmp_path / "devices.json").write_text(json.dumps([chip | {"tpu_version": "v5e"}]))
    variables = {"FIRESTEEL_PLAN_FOLDER": str(tmp_path)}
    llama.run("xla", variables=variables, epochs=3, window=window)
    step = json.loads((tmp_path / "step.json").read_text())
    assert step["parameter_bytes"] == 4 * sum(one.numel() for one in llama.model.parameters())
    assert step["fallbacks"] == {}
    assert any("func.call" in program["stablehlo"] for program in step["programs"])


class Branching(Classifier):
    def forward(self, x):
        return super().forward(torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))


class Reading(Classifier):
    """It reads only after it has changed its statistics."""

    def forward(self, x):
        hidden = self.body(x)
        return self.head(hidden + (hidden > 0).sum().item() / 10)


@on_cpu_first
@pytest.mark.parametrize("kind", [Branching, Reading])
def test_a_step_that_reads_a_value_runs_uncaptured_and_says_nothing(tmp_path, kind, where):
    torch.manual_seed(0)
    batches = [rows(8) for _ in range(4)]
    for batch, shift in zip(batches, [1, -1, -1, 1], strict=True):
        batch["x"] += shift
    problem = Problem(tmp_path, kind(0.0), batches)
    got = problem.in_firesteel(where, epochs=2)
    problem.assert_trained_alike(got, problem.in_python(epochs=2))
    assert got.forward_passes >= 8


class Asserting(Classifier):
    """Its check fails on the zeros that a first try at recording puts in place of products."""

    def forward(self, x):
        logits = super().forward(x)
        torch._assert_async(logits.abs().sum() > 0)
        return logits


def test_a_model_that_checks_its_values_is_captured(tmp_path):
    torch.manual_seed(0)
    problem = Problem(tmp_path, Asserting(0.3), [rows(8) for _ in range(4)])
    got = problem.in_firesteel()
    problem.assert_trained_alike(got, problem.in_python())
    assert got.forward_passes == 1


# Whisper cannot be exported in training mode.
@full
@pytest.mark.parametrize("family", [name for name in FAMILIES | MORE_FAMILIES if name != "whisper"])
def test_a_family_is_captured_and_draws_what_python_does(tmp_path, family):
    torch.manual_seed(0)
    make, batch_of = (FAMILIES | MORE_FAMILIES)[family]
    batches = [batch_of(3, 9), batch_of(3, 9), batch_of(3, 9)]
    with register_gru_while_loop_decomposition():
        problem = Problem(tmp_path, make().train(), batches, 1 + ("pixel_values" not in batches[0]))
    got = problem.in_firesteel(evaluates=True)
    problem.assert_trained_alike(got, problem.in_python(), 1e-2)
    assert got.forward_passes == 1
