"""Small models of Transformers' families, with their real tokenizers."""

import json

import pytest
import torch
import transformers as hf
from pytest import approx

from tests.command.support import PLAIN, export, loaded, plain_loop, train, write_records
from tests.command.test_files import write_images

SMALL = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
BERT = dict(SMALL, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
BERT_NAME = "google-bert/bert-base-uncased"
TEXTS = ["A short one.", "This one is a good deal longer than that.", "Naïve café", "No"]


def check(make, batch, data, out, flags, dynamic=(0, 1)):
    """The command, from the file, does what a plain loop does with `batch`."""
    torch.manual_seed(0)
    model, batch = make().train(), dict(batch)
    file = export(model, out.parent / "model.pt2", batch, dynamic)
    result = train(file, data, out, f"{PLAIN} --validation {data} --keep last {flags}")
    plain_loop(model, [batch], lambda model, batch: model(**batch).loss, 3)
    assert result["loss"] == approx(model(**batch).loss.item(), rel=1e-4)
    assert result["loss"] == approx(loaded(make(), out)(**batch).loss.item(), rel=1e-4)
    return result


def encoded(name, *texts):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(*texts, padding=True, return_tensors="pt")


def labels_of(batch):
    return batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)


def test_gpt2(out, tmp_path):
    name = "openai-community/gpt2"
    no_dropout = dict(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    config = hf.GPT2Config(n_embd=8, n_layer=1, n_head=2, use_cache=False, **no_dropout)
    batch = encoded(name, [text + "<|endoftext|>" for text in TEXTS])
    batch["labels"] = labels_of(batch)
    data = write_records(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    result = check(lambda: hf.GPT2LMHeadModel(config), batch, data, out, f"--tokenizer {name}")
    assert "perplexity" in result


def test_t5(out, tmp_path):
    name = "google-t5/t5-small"
    sizes = dict(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, dropout_rate=0)
    config = hf.T5Config(**sizes, decoder_start_token_id=0, use_cache=False)
    batch = encoded(name, TEXTS)
    batch["labels"] = labels_of(encoded(name, [text[:9] for text in TEXTS]))
    data = write_records(tmp_path / "a.jsonl", [{"source": t, "target": t[:9]} for t in TEXTS])
    check(lambda: hf.T5ForConditionalGeneration(config), batch, data, out, f"--tokenizer {name}")


@pytest.mark.parametrize("labels, metric", [([0, 2, 1, 0], "f1"), ([0.5, 1.0, -1.0, 0.0], "r2")])
def test_bert_on_pairs(out, tmp_path, labels, metric):
    config = hf.BertConfig(**BERT, num_labels=3 if metric == "f1" else 1)
    batch = encoded(BERT_NAME, TEXTS, TEXTS[::-1])
    batch["labels"] = torch.tensor(labels)
    rows = zip(TEXTS, TEXTS[::-1], labels, strict=True)
    records = [{"sentence1": a, "sentence2": b, "label": label} for a, b, label in rows]
    data, flags = write_records(tmp_path / "a.jsonl", records), f"--tokenizer {BERT_NAME}"
    assert metric in check(
        lambda: hf.BertForSequenceClassification(config), batch, data, out, flags
    )


def test_bert_learns_hidden_tokens(out, tmp_path):
    batch = dict(encoded(BERT_NAME, TEXTS))
    model = hf.BertForMaskedLM(hf.BertConfig(**SMALL))
    file = export(model, tmp_path / "model.pt2", batch | {"labels": labels_of(batch)}, (0, 1))
    data = write_records(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS * 20])
    flags = f"--tokenizer {BERT_NAME} --validation {data} --lr 0.1 --amp bf16"
    assert train(file, data, out, flags)["perplexity"] < 100
    assert json.loads((out / "data.json").read_text())["task"] == "masked"


def test_vit(out, tmp_path):
    config = hf.ViTConfig(**SMALL, image_size=(6, 8), patch_size=2, num_labels=2)
    images = write_images(tmp_path / "pets", [0, 0, 1])
    batch = {"pixel_values": images["input"].contiguous(), "labels": images["target"]}
    result = check(
        lambda: hf.ViTForImageClassification(config), batch, tmp_path / "pets", out, "", [0]
    )
    assert "accuracy" in result
