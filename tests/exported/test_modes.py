"""train() and eval() give what they give in Python, or are refused."""

import pytest
import torch
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from torch.nn import functional

from tests.exported.driver import RefusedError, export
from tests.exported.models import Net, rows


def steps(x):
    return x[:, None] * torch.arange(1, 4)[:, None]


def on_rows(part):
    return Net(lambda net, x: net.part(net.fc(x)).sin(), part=part)


def on_steps(part):
    return Net(lambda net, x: net.part(steps(net.fc(x))).sin(), part=part)


def recurrent(part):
    return Net(lambda net, x: net.part(steps(x))[0], part=part)


def attention(need_weights):
    def attend(net, x):
        y = steps(net.drop(x))
        return net.part(y, y, y, need_weights=need_weights)[0]

    part = nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True)
    return Net(attend, part=part, drop=nn.Dropout(0.1))


class FunctionalDropout(nn.Linear):
    def forward(self, x):
        return functional.dropout(super().forward(x), 0.5, self.training)


SWITCHING = {
    "dropout": lambda: on_rows(nn.Dropout(0.5)),
    "dropout_in_place": lambda: on_rows(nn.Dropout(0.5, inplace=True)),
    "dropout1d": lambda: on_steps(nn.Dropout1d(0.5)),
    "alpha_dropout": lambda: on_rows(nn.AlphaDropout(0.5)),
    "functional_dropout": lambda: on_rows(FunctionalDropout(4, 4)),
    "rrelu": lambda: on_rows(nn.RReLU()),
    "batch_norm": lambda: on_rows(nn.BatchNorm1d(4)),
    "batch_norm_with_no_statistics": lambda: on_rows(nn.BatchNorm1d(4, track_running_stats=False)),
    "instance_norm": lambda: on_steps(nn.InstanceNorm1d(3, track_running_stats=True)),
    "gru": lambda: recurrent(nn.GRU(4, 3, 2, dropout=0.5, batch_first=True)),
    "lstm": lambda: recurrent(nn.LSTM(4, 3, 2, dropout=0.5, batch_first=True)),
    "rnn": lambda: recurrent(nn.RNN(4, 3, 2, dropout=0.5, batch_first=True)),
}


def agrees_in_each_mode(cpp, model):
    cpp.agrees(model, [rows(5)])
    for on in (False, True, False, True):
        cpp.train(on)
        cpp.agrees(model.train(on), [rows(6)])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", SWITCHING)
def test_switches_both_ways(cpp, name, training):
    model = SWITCHING[name]().train(training)
    cpp.load(export(model, rows(3)))
    agrees_in_each_mode(cpp, model)


@pytest.mark.parametrize("need_weights", [False, True])
def test_evaluation_loses_the_dropout_of_attention(cpp, need_weights):
    model = attention(need_weights)
    cpp.load(export(model, rows(3)))
    agrees_in_each_mode(cpp, model)

    cpp.load(export(model.eval(), rows(3)))
    cpp.agrees(model, [rows(5)])
    cpp.train()
    with pytest.raises(
        RefusedError, match=r"in layer 'part'.*lost its rate.*model.train\(\).*package_pt2"
    ):
        cpp.forward([rows(5)])


def test_evaluation_loses_a_cumulative_average(cpp):
    cpp.load(export(on_rows(nn.BatchNorm1d(4, momentum=None)).eval(), rows(3)))
    with pytest.raises(RefusedError, match="how to update its statistics"):
        cpp("check_mode", training=True)


class DropsPaths(nn.Module):
    def forward(self, x):
        return x * x.new_empty(x.shape[0], 1).bernoulli_(0.5) if self.training else x


class DropsUnderAnIf(nn.Module):
    def forward(self, x):
        if self.training:
            x = functional.dropout(x, 0.5)
        return x


UNSWITCHABLE = {
    "drop_path": (DropsPaths, r"bernoulli_.*test_modes.py:\d+.*draws random numbers"),
    "dropout_under_an_if": (DropsUnderAnIf, r"dropout.*draws random numbers"),
    "spectral_norm": (
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
        "changes '.*_u'",
    ),
}


@pytest.mark.parametrize("name", UNSWITCHABLE)
def test_both_modes_in_one_file(cpp, name):
    make, cause = UNSWITCHABLE[name]
    model = on_rows(nn.Sequential(make(), nn.BatchNorm1d(4)))
    training = export(model, rows(3))
    cpp.load(training)
    message = rf"cannot run in evaluation mode.*{cause}.*package_pt2"
    with pytest.raises(RefusedError, match=message):
        cpp("check_mode", training=False)
    cpp.train(False)
    with pytest.raises(RefusedError, match=message):
        cpp.forward([rows(5)])

    package_pt2(
        str(cpp.path), exported_programs={"train": training, "eval": export(model.eval(), rows(3))}
    )
    cpp.load(None)
    agrees_in_each_mode(cpp, model.train())


def test_each_layer_has_its_mode(cpp):
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5), nn.BatchNorm1d(4)))
    cpp.load(export(model, rows(3)))
    cpp.train(False, "part.0")
    model.part[0].eval()
    cpp.agrees(model, [rows(5)])


def test_a_layer_that_was_frozen_at_the_export_stays_so(cpp):
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Dropout(0.5)))
    cpp.load(export(model, rows(3)))
    cpp.train(False)
    cpp.train()
    assert dict(cpp("describe")["modules"]) == {n: m.training for n, m in model.named_modules()}
    cpp.agrees(model, [rows(5)])
    cpp.train(True, "part.0")
    cpp.agrees(model.train(), [rows(5)])


def test_a_fixed_flag_is_no_mode(cpp):
    class FrozenNorm(nn.BatchNorm1d):
        def forward(self, x):
            return functional.batch_norm(x, self.running_mean, self.running_var, training=False)

    model = on_rows(FrozenNorm(4))
    cpp.load(export(model, rows(3)))
    agrees_in_each_mode(cpp, model)


def test_decomposed_graph(cpp):
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.0)))
    cpp.load(export(model, rows(3)).run_decompositions())
    agrees_in_each_mode(cpp, model)

    cpp.load(export(model.eval(), rows(3)).run_decompositions())
    with pytest.raises(RefusedError, match="how to update its statistics"):
        cpp("check_mode", training=True)
