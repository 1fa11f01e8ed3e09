"""A model that was exported with PEFT trains in C++, and PEFT loads the adapter that it gives."""

import copy
import dataclasses
import json
import subprocess
import warnings

import peft
import pytest
import torch
import transformers as hf
from safetensors import safe_open
from safetensors.torch import load_file, load_model, save_file
from torch import nn

from tests.exporter.support import assert_close, onnx_session, run_onnx
from tests.weights.read_files import BUILD, assert_same, checkpoint_command

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2)
TEXT = dict(vocab_size=40, pad_token_id=0, bos_token_id=1, eos_token_id=2, use_cache=False)


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**SIZES, **TEXT, tie_word_embeddings=True))


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=1, n_head=2, **TEXT))


def bert():
    return hf.BertForSequenceClassification(hf.BertConfig(**SIZES, **TEXT))


class Net(nn.Module):
    """Each kind of layer that takes LoRA. The name `fc` is also the end of another's name."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(40, 16)
        self.line = nn.Conv1d(16, 16, 3, padding=1)
        self.plane = nn.Conv2d(1, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.fc = nn.Linear(16, 24)
        self.block = nn.ModuleDict({"fc": nn.Linear(24, 24)})
        self.head = nn.Linear(24, 3)
        self.unused = nn.Linear(24, 3)

    def forward(self, input_ids):
        x = self.line(self.embed(input_ids).transpose(1, 2)).transpose(1, 2)
        x = self.norm(self.plane(x.unsqueeze(1))).tanh().mean(1)
        return self.head(self.block["fc"](self.fc(x).tanh()).tanh())


def large():
    model = Net()
    model.embed = nn.Embedding(20_000, 16)
    return model


def first(output):
    return output if isinstance(output, torch.Tensor) else output[0]


class Wrapper(nn.Module):
    def __init__(self, model, scale=None):
        super().__init__()
        self.net = model
        self.scale = scale

    def forward(self, input_ids):
        logits = first(self.net(input_ids=input_ids))
        return logits if self.scale is None else logits + 0 * self.scale


def with_scale(model):
    return Wrapper(model, nn.Parameter(torch.ones(())))


def inner(model):
    return model.get_base_model()


def second_adapter(model):
    model.add_adapter("other", peft.LoraConfig(r=3, lora_alpha=5, target_modules=["fc", "head"]))
    model.set_adapter("other")
    return model


def both_adapters(model):
    second_adapter(model).base_model.set_adapter(["default", "other"])
    return model


def merged(model):
    model.merge_adapter()
    return with_scale(model)


def case(base, targets=None, export=None, files=(), adapter="default", **lora):
    options = dict(r=4, lora_alpha=6, target_modules=targets) | lora
    return base, peft.LoraConfig(**options), export, dict(files), adapter


LAYERS = ["embed", "line", "plane", "fc"]
PATTERNS = dict(rank_pattern={"1.self_attn.q_proj": 2}, alpha_pattern={"v_proj": 3})
BLOCKS = peft.tuners.lora.config.BdLoraConfig(target_modules_bd_a=["fc"], nblocks=2)
WORKING = {
    "llama": case(llama, task_type="CAUSAL_LM", lora_dropout=0.1, **PATTERNS),
    "conv1d": case(gpt2, ["c_attn", "wte"], adapter="lora_mine", bias="all", use_rslora=True, r=2),
    "classifier": case(bert, task_type="SEQ_CLS", bias="lora_only", files={"average": ""}),
    "wrapped": case(gpt2, export=Wrapper, task_type="CAUSAL_LM", use_dora=True),
    "inner": case(gpt2, export=inner),
    "wrapped inner": case(gpt2, export=lambda model: Wrapper(inner(model))),
    "tuner": case(Net, ["fc"], export=lambda model: Wrapper(model.base_model)),
    "bare": case(Net, ["fc"], export=inner, lora_alpha=4),
    "layers": case(Net, LAYERS, modules_to_save=["head", "norm"], init_lora_weights=False),
    "dora": case(Net, LAYERS, use_dora=True, lora_alpha=2.5),
    "lora bias": case(Net, ["line", "fc"], lora_bias=True, bias="all"),
    "one fc": case(Net, "fc|unused", files={"thaw": "base_model.model.head.weight"}),
    "large": case(large, ["fc"]),
    "active": case(Net, ["fc"], export=second_adapter),
    "under": case(Net, ["fc"], export=with_scale, files={"under": "net"}),
}
REFUSED = {
    "pissa": (case(Net, ["fc"], init_lora_weights="pissa"), "taken out of the base"),
    "olora": (case(gpt2, init_lora_weights="olora"), "taken out of the base"),
    "unused": (case(Net, ["fc", "unused"], init_lora_weights=False), "unused', so its lora_alpha"),
    "outside": (case(Net, ["fc"], export=with_scale), "'scale' trains"),
    "two": (case(Net, ["fc"], export=both_adapters), "'default', 'other'"),
    "merged": (case(Net, ["fc"], export=merged), "neither merged nor disabled"),
    "tokens": (case(Net, ["fc"], trainable_token_indices={"embed": [3]}), "trainable_tokens"),
    "variant": (
        case(Net, ["fc"], nn.Module.eval, velora_config={"num_groups": 2}),
        "variant of LoRA",
    ),
    "blocks": (case(Net, ["fc"], use_bdlora=BLOCKS), "BlockDiagonalLinear"),
    "replicated": (case(llama, layer_replication=[(0, 1), (0, 1)]), "layer_replication"),
    "ia3": (
        (Net, peft.IA3Config(target_modules=["fc"], feedforward_modules=[]), None, {}, "default"),
        "peft.tuners.ia3",
    ),
}
IDS = torch.arange(3, 15).view(2, 6)


def export_to(folder, model):
    folder.mkdir()
    torch.export.save(torch.export.export(model, (), {"input_ids": IDS}), folder / "model.pt2")
    save_file({"input_ids": IDS}, folder / "inputs.safetensors")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By name: the folder, the base model as it was, and the module that was exported."""
    root, made = tmp_path_factory.mktemp("adapters"), {}
    cases = WORKING | {name: refused[0] for name, refused in REFUSED.items()}
    for name, (make_base, config, export, files, adapter) in cases.items():
        torch.manual_seed(0)
        base = make_base()
        model = peft.get_peft_model(copy.deepcopy(base), config, adapter_name=adapter)
        model = export(model) if export else model
        export_to(root / name, model)
        for file, text in files.items():
            (root / name / file).write_text(text)
        made[name] = root / name, base, model

    export_to(root / "plain", llama())
    pretrained = llama()
    pretrained.save_pretrained(root / "plain/start")
    made["plain"] = root / "plain", llama(), pretrained
    subprocess.run([BUILD / "tests/bin/adapt_exported", root], check=True, timeout=600)
    return made


def error_in(folder):
    return (folder / "error.txt").read_text() if (folder / "error.txt").exists() else ""


def assert_gives_the_output(model, folder):
    expected = load_file(folder / "output.safetensors")["output"]
    torch.testing.assert_close(first(model.eval()(input_ids=IDS)), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", WORKING)
def test_peft_loads_the_adapter_and_gives_the_same_output(runs, name):
    folder, base, _ = runs[name]
    assert error_in(folder) == ""
    untrained = first(base.eval()(input_ids=IDS))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(missing|[Uu]nexpected)")
        loaded = peft.PeftModel.from_pretrained(copy.deepcopy(base), folder / "adapter")
    assert_gives_the_output(loaded, folder)
    assert (first(loaded(input_ids=IDS)) - untrained).abs().max() > 1e-2


@pytest.mark.parametrize("name", ["llama", "classifier", "wrapped"])
def test_the_files_are_those_that_peft_writes(runs, name, tmp_path):
    folder, _, model = runs[name]
    getattr(model, "net", model).save_pretrained(tmp_path)
    theirs, ours = (
        json.loads((f / "adapter_config.json").read_text()) for f in (tmp_path, folder / "adapter")
    )
    for key in ("task_type", "bias", "lora_dropout", "use_dora", "fan_in_fan_out", "use_rslora"):
        assert ours[key] == theirs[key], key
    assert set(ours["target_modules"]) == set(theirs["target_modules"])
    theirs, ours = (
        load_file(f / "adapter_model.safetensors") for f in (tmp_path, folder / "adapter")
    )
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}


def test_the_settings_are_read_from_the_graph(runs):
    config = json.loads((runs["conv1d"][0] / "adapter/adapter_config.json").read_text())
    assert [config[key] for key in ("r", "lora_alpha", "use_rslora", "bias")] == [2, 6, True, "all"]
    names = {name: (runs[name][0] / "names.txt").read_text().split() for name in runs}
    assert names["conv1d"] == ["lora_mine"] and names["active"] == ["other"]
    assert names["plain"] == names["merged"] == names["ia3"] == []


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_known_is_refused_by_name(runs, name):
    folder = runs[name][0]
    assert error_in(folder).startswith("save_adapter: ") and REFUSED[name][1] in error_in(folder)
    assert not (folder / "adapter").exists()


@pytest.mark.parametrize("file", ["model.safetensors", "best/model_1.safetensors"])
@pytest.mark.parametrize("name", ["plain", "llama", "classifier", "layers", "pissa"])
def test_the_whole_model_loads_strictly_in_python(runs, name, file):
    folder, base, exported = runs[name]
    model = copy.deepcopy(base if name == "plain" else exported)
    load_model(model, folder / file, strict=True)
    assert_gives_the_output(model, folder)


def test_transformers_weights_load_into_an_exported_model(runs):
    folder, _, pretrained = runs["plain"]
    assert_gives_the_output(pretrained, folder)


def test_a_checkpoint_with_frozen_weights_is_read_as_documented_and_is_packed(runs, tmp_path):
    folder, _, exported = runs["large"]
    checkpoint = folder / "best/model_1.safetensors"
    expected = load_file(folder / "model.safetensors")
    tensors = load_file(checkpoint)
    frozen = json.loads(safe_open(checkpoint, "pt").metadata()["firesteel.frozen"])
    for name, place in frozen.items():
        tensors[name] = load_file(folder / "best" / place["file"])[place["tensor"]]
    assert_same(tensors, expected)
    shown = checkpoint_command("show", checkpoint, "--json")["tensors"]
    assert {one["name"] for one in shown if "file" in one} == set(frozen)

    for name, flags in {"whole": [], "weights": ["--weights"]}.items():
        checkpoint_command("pack", *flags, folder / "best", tmp_path / name)
        assert "it exists" in checkpoint_command("pack", checkpoint, tmp_path / name, status=1)
        load_model(copy.deepcopy(exported), tmp_path / name, strict=True)
        assert_same(load_file(tmp_path / name), expected)
    (tmp_path / "alone").write_bytes(checkpoint.read_bytes())
    assert place["file"] in checkpoint_command("verify", tmp_path / "alone", status=1)


def export_command(folder, adapter, out):
    words = BUILD / "bin/firesteel", "export", folder / "model.pt2", adapter, out, "--fixed-batch"
    under = ["--under", (folder / "under").read_text()] if (folder / "under").exists() else []
    return subprocess.run([*words, *under], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["llama", "conv1d", "layers", "dora", "one fc", "under"])
def test_the_export_command_takes_an_adapter(runs, name, tmp_path):
    folder = runs[name][0]
    done = export_command(folder, folder / "adapter", tmp_path / "model.onnx")
    assert done.returncode == 0, done.stderr
    output = run_onnx(onnx_session(tmp_path / "model.onnx"), [IDS])[0]
    assert_close(output, load_file(folder / "output.safetensors")["output"])


def test_an_adapter_of_peft_must_have_the_models_settings(runs, tmp_path):
    folder, base, _ = runs["llama"]

    def export_with(**changes):
        config = dataclasses.replace(WORKING["llama"][1], init_lora_weights=False, **changes)
        model = peft.get_peft_model(copy.deepcopy(base), config).eval()
        model.save_pretrained(tmp_path)
        return model, export_command(folder, tmp_path, tmp_path / "model.onnx").stderr

    assert "q_proj' by 2, and the model's by 1.5" in export_with(lora_alpha=8)[1]
    assert "v_proj' by 1.5, and the model's by 0.75" in export_with(alpha_pattern={})[1]
    assert "does not fit" in export_with(r=5)[1]
    assert "does not fit" in export_with(target_modules=["q_proj"])[1]
    assert not (tmp_path / "model.onnx").exists()
    model, error = export_with()
    assert error == ""
    assert_close(run_onnx(onnx_session(tmp_path / "model.onnx"), [IDS])[0], model(IDS).logits)
