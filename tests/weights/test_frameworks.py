"""What Lightning and Transformers write, and what Transformers reads."""

import argparse

import lightning
import pytest
import torch
import transformers
from lightning.pytorch.callbacks import EMAWeightAveraging, ModelCheckpoint
from omegaconf import OmegaConf
from torch import nn

from tests.weights.read_files import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


class Task(lightning.LightningModule):
    def __init__(self, config, arguments):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))

    def training_step(self, batch):
        return self.net(batch).sin().mean()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)]


def fit(path, callbacks):
    callbacks = [*callbacks, ModelCheckpoint(path.parent, path.stem)]
    task = Task(OmegaConf.create({"rate": 0.1, "sizes": [2, 3]}), argparse.Namespace(seed=1))
    options = {"logger": False, "enable_progress_bar": False, "default_root_dir": path.parents[1]}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, callbacks=callbacks, **options)
    trainer.fit(task, torch.utils.data.DataLoader(torch.randn(8, 2), batch_size=4))
    return task


def test_a_checkpoint_of_lightning(files):
    task = fit(files / "last.ckpt", [])
    for model in (task, task.net):
        files.load_into(model)
        assert_same(files.tensors["last.ckpt"], model.state_dict())


def test_a_checkpoint_of_lightning_with_an_average(files):
    task = fit(files / "last.ckpt", [EMAWeightAveraging(decay=0.5)])
    files.load_into(task.net)
    assert "'current_model_state.net', 'state_dict.net'" in files.errors["last.ckpt"]
    files.load_into(task, under="state_dict")
    expected = torch.load(files / "last.ckpt", weights_only=False)["state_dict"]
    assert_same(files.tensors["last.ckpt"], expected)


SMALL = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "gpt2": (transformers.GPT2LMHeadModel, SMALL),
    "llama": (transformers.LlamaForCausalLM, SMALL | {"tie_word_embeddings": True}),
    "bert": (transformers.BertForMaskedLM, SMALL | {"intermediate_size": 8}),
    "t5": (transformers.T5ForConditionalGeneration, SMALL | {"d_ff": 8}),
}


def tiny(name):
    kind, options = MODELS[name]
    return kind(kind.config_class(**options))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("head_first", [False, True])
def test_tied_models_go_both_ways(files, tmp_path, name, head_first):
    model = tiny(name)
    model.save_pretrained(files / "whole", save_original_format=False)
    model.save_pretrained(files / "sharded", max_shard_size="1KB", save_original_format=False)
    assert (files / "sharded/model.safetensors.index.json").exists()
    state = list(model.state_dict().items())
    torch.save(dict(reversed(state) if head_first else state), tmp_path / "module.pt")
    files.read("into", tmp_path / "module.pt", "")
    assert not files.errors
    assert_same(files.tensors["sharded"], files.tensors["whole"])

    model.config.save_pretrained(tmp_path / "back")
    files.result("whole").rename(tmp_path / "back/model.safetensors")
    loaded, report = type(model).from_pretrained(tmp_path / "back", output_loading_info=True)
    assert not any(report.values()), report
    assert_same(loaded.state_dict(), model.state_dict())
    assert loaded.get_output_embeddings().weight is loaded.get_input_embeddings().weight


def test_a_checkpoint_of_the_trainer(files, tmp_path):
    model = tiny("gpt2")
    tokens = torch.arange(4)
    arguments = transformers.TrainingArguments(
        tmp_path / "run", max_steps=1, save_steps=1, use_cpu=True, report_to=[]
    )
    transformers.Trainer(
        model, arguments, train_dataset=[{"input_ids": tokens, "labels": tokens}]
    ).train()
    folder = tmp_path / "run/checkpoint-1"
    (files / "folder").symlink_to(folder)
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"):
        (files / name).symlink_to(folder / name)
    files.read("weights")
    assert list(files.errors) == ["training_args.bin"]
    files.assert_refused({"training_args.bin": "it holds no tensor"})
    moments = torch.load(folder / "optimizer.pt")["state"]
    expected = {f"state/{i}/{key}": t for i, own in moments.items() for key, t in own.items()}
    assert_same(files.tensors["optimizer.pt"], expected)
    assert torch.equal(files.tensors["folder"]["transformer.wte.weight"], model.lm_head.weight)
