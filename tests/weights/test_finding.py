"""Where Python's tools put a model's weights, and load_state_dict finds them."""

import argparse
import copy

import numpy as np
import pytest
import torch
from ignite.engine import Events, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver
from torch import nn

from tests.weights.read_files import assert_same, network

pytestmark = pytest.mark.filterwarnings("ignore")


def test_weights_are_found_under_keys_and_prefixes(files):
    model = network()
    state = model.state_dict()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 2)).sum().backward()
    optimizer.step()
    beside = {"optimizer": optimizer, "args": argparse.Namespace(), "rng": torch.get_rng_state()}
    partly = nn.Sequential(nn.DataParallel(model[0]), model[1], model[2])
    saved = {
        "flat": (state | {"epoch": 3, "best": np.float32(1), "losses": [0.5]}, ""),
        "model": ({"model": state} | beside, "model"),
        "module": ({"net": model} | beside, "net"),
        "parallel": ({"state_dict": nn.DataParallel(model).state_dict()}, "state_dict"),
        "partly": (partly.state_dict(), ""),
        "compiled": (torch.compile(model, backend="eager").state_dict(), ""),
        "averaged": (torch.optim.swa_utils.AveragedModel(model).state_dict(), ""),
        "attribute": ({"state_dict": nn.ModuleDict({"net": model}).state_dict()}, "state_dict.net"),
        "parts": ({name: part.state_dict() for name, part in model.named_children()}, ""),
        "listed": ([state, optimizer.state_dict()], "0"),
        "twins": ({"model": state, "best": copy.deepcopy(state)}, "best"),
        "gan": ({"critic": nn.Sequential(nn.Linear(5, 5)).state_dict(), "actor": state}, "actor"),
    }
    for name, (value, _) in saved.items():
        torch.save(value, files / name)
    files.load_into(model)
    assert not files.errors
    for name, (_, place) in saved.items():
        assert_same(files.tensors[name], state)
        assert files.others[name]["under"] == place


def test_two_copies_of_the_weights_need_a_choice(files):
    model, average = network(), network()
    torch.save({"model": model.state_dict(), "ema": average}, files / "keys")
    torch.save(nn.ModuleDict({"model": model, "ema": average}).state_dict(), files / "prefixes")
    files.load_into(model)
    assert all(
        "'ema', 'model'; pass one of them as .under" in files.errors[name]
        for name in ("keys", "prefixes")
    )
    files.load_into(model, under="ema")
    assert_same(files.tensors["keys"], average.state_dict())
    assert_same(files.tensors["prefixes"], average.state_dict())


def test_a_copy_that_fits_is_not_taken_for_a_model_with_another_head(files):
    average, model = network(), network()
    model[2] = nn.Identity()
    torch.save({"model": model.state_dict(), "ema": average.state_dict()}, files / "heads")
    files.load_into(average)
    assert "'ema', 'model'; pass one of them as .under" in files.errors["heads"]


def test_the_checkpoints_of_ignite(files):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1])
    trainer = create_supervised_trainer(model, optimizer, nn.MSELoss())
    everything = {"model": model, "optimizer": optimizer, "lr": scheduler, "trainer": trainer}
    for name, objects in (("all", everything), ("alone", {"model": model})):
        saver = DiskSaver(files / "", require_empty=False)
        handler = Checkpoint(objects, saver, filename_pattern=name, include_self=name == "all")
        trainer.add_event_handler(Events.COMPLETED, handler)
    trainer.run([(torch.randn(4, 2), torch.randn(4, 1))])
    files.load_into(model)
    assert_same(files.tensors["all"], model.state_dict())
    assert_same(files.tensors["alone"], model.state_dict())
