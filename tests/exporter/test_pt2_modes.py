"""A .pt2 file holds both modes, and each runs as it was written."""

import pytest
import torch
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from torch.nn import functional

from tests.exported.driver import RefusedError, export
from tests.exported.models import rows
from tests.exported.test_modes import agrees_in_each_mode, attention, on_rows
from tests.exporter.pt2 import assert_agrees, load_programs


def modes_in(cpp):
    return dict(cpp("describe")["modules"])


def modes_of(model):
    return {name: module.training for name, module in model.named_modules()}


def written_and_loaded(exporter, **options):
    path = exporter.write("out.pt2", **options)
    exporter.driver("load", path=str(path))
    return path


@pytest.mark.parametrize("training", [True, False])
def test_the_trained_model_goes_round(exporter, training):
    cpp = exporter.driver
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5))).train(training)
    cpp.load(export(model, rows(3)))
    cpp.train()
    cpp.agrees(model.train(), [rows(5)])
    for _ in range(2):
        programs = load_programs(written_and_loaded(exporter))
        assert_agrees(programs["model"].module(), model.eval(), rows(1))
        agrees_in_each_mode(cpp, model.train())
    cpp.train(False, "part.0")
    model.part[0].eval()
    cpp.agrees(model, [rows(5)])


class Stubborn(nn.Module):
    """Its flags are what they are in both modes, and no line of Python shows it."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        drop, normalize = functional.dropout, functional.batch_norm
        x = drop(x, 0.5, True)
        x = drop(x, 0.25, self.training)
        return normalize(self.norm(x), self.norm.running_mean.clone(), torch.ones(4))


class AlwaysDrops(nn.Dropout):
    def train(self, _mode=True):
        return self


class NeverTrains(nn.BatchNorm1d):
    def train(self, _mode=True):
        return super().train(False)


def test_each_program_of_a_pair_runs_as_it_was_written(exporter):
    cpp = exporter.driver
    model = Stubborn()
    model.norm = NeverTrains(4)
    model = on_rows(nn.Sequential(AlwaysDrops(0.5), model, nn.Dropout(0.1)))
    pair = {"train": export(model.train(), rows(3)), "eval": export(model.eval(), rows(3))}
    package_pt2(str(cpp.path), exported_programs=pair)
    cpp.load(None)
    agrees_in_each_mode(cpp, model.train())
    programs = load_programs(written_and_loaded(exporter))
    agrees_in_each_mode(cpp, model)
    assert_agrees(programs["train"].module(), model, rows(5))
    assert_agrees(programs["model"].module(), model.eval(), rows(5))


def test_a_frozen_layer_stays_so(exporter):
    cpp = exporter.driver
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Dropout(0.5)))
    cpp.load(export(model, rows(3)))
    written_and_loaded(exporter)
    cpp.train(False)
    assert not any(modes_in(cpp).values())
    cpp.train()
    assert modes_in(cpp) == modes_of(model)
    cpp.agrees(model, [rows(5)])
    cpp.train(True, "part.0")
    cpp.agrees(model.train(), [rows(5)])


def test_a_file_with_no_training_mode(exporter):
    cpp = exporter.driver
    model = on_rows(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5)))
    cpp.load(export(model, rows(3)))
    assert load_programs(written_and_loaded(exporter, training=False)).keys() == {"model"}
    assert modes_in(cpp) == modes_of(model.eval())
    agrees_in_each_mode(cpp, model)

    cpp.load(export(attention(need_weights=False), rows(3)))
    written_and_loaded(exporter, training=False)
    with pytest.raises(RefusedError, match="has lost its rate of dropout"):
        cpp("check_mode", training=True)
