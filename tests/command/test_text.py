"""Text as data, for small models of each kind, against a plain PyTorch loop."""

import json
import math

import pytest
import torch
from pytest import approx
from torch import nn
from torch.nn import functional as F

from tests.command.support import (
    END,
    PLAIN,
    assert_same_weights,
    export,
    loaded,
    plain_loop,
    refusal,
    train,
    write_byte_tokenizer,
    write_records,
)

PAIRS = [{"prompt": f"{n}+{n}=", "completion": str(2 * n)} for n in (1, 7, 50, 600, 3)]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return f"{PLAIN} --tokenizer {write_byte_tokenizer(tmp_path_factory.mktemp('tokenizer'))}"


def padded(rows, value):
    return nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, value)


def causal_batch():
    rows = [(list(p["prompt"].encode()), [*p["completion"].encode(), END]) for p in PAIRS]
    labels = padded([[-100] * len(a) + b for a, b in rows], -100)
    return padded([a + b for a, b in rows], END), labels


class Causal(nn.Module):
    def __init__(self, vocabulary=END + 1, positions=32):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.place = nn.Embedding(vocabulary, 4), nn.Embedding(positions, 4)
        self.head = nn.Linear(4, vocabulary, bias=False)
        self.head.weight = self.embed.weight

    def logits(self, ids):
        return self.head((self.embed(ids).cumsum(1) + self.place(torch.arange(ids.size(1)))).tanh())

    def forward(self, tokens):
        return self.logits(tokens)


class Shifting(Causal):
    def forward(self, input_ids, attention_mask, labels):
        logits = self.logits(input_ids) * attention_mask[..., None]
        loss = F.cross_entropy(logits.flatten(0, 1), F.pad(labels, (-1, 1), value=-100).flatten())
        return {"loss": loss, "logits": logits}


class NotShifting(Causal):
    def forward(self, idx, targets):
        logits = self.logits(idx)
        return {"logits": logits, "loss": F.cross_entropy(logits.flatten(0, 1), targets.flatten())}


def exported(model, folder, dynamic=(0, 1), length=6):
    names = model.forward.__code__.co_varnames[1 : model.forward.__code__.co_argcount]
    example = {name: torch.ones(2, length, dtype=torch.long) for name in names}
    return export(model, folder / "model.pt2", example, dynamic)


def next_token_loss(model, batch):
    return F.cross_entropy(model.logits(batch[0])[:, :-1].transpose(1, 2), batch[1][:, 1:])


@pytest.mark.parametrize(
    "kind, flags, shape",
    [
        (Shifting, "", {}),
        (Shifting, "--batch-size 2 --accumulate 3", {"dynamic": [0], "length": 13}),
        (NotShifting, "", {}),
        (Causal, "--loss cross_entropy", {}),
        pytest.param(Shifting, "--device xla", {}, id="xla_replicas"),
    ],
)
def test_a_causal_model_learns_the_next_token_of_completions(
    text, out, tmp_path, kind, flags, shape
):
    data = write_records(tmp_path / "sums.jsonl", PAIRS)
    file = exported(kind(), tmp_path, **shape)
    launch = "launch --replicas 2" if "xla" in flags else ""  # They split the 5 rows unevenly.
    result = train(file, data, out, f"{text} {flags} --validation {data}", launch=launch)
    ids, labels = batch = causal_batch()
    model = plain_loop(kind(), [batch], next_token_loss, 3)
    assert_same_weights(loaded(kind(), out), model)
    loss = next_token_loss(model, batch).item()
    assert (result["loss"], result["perplexity"]) == approx((loss, math.exp(loss)), rel=1e-4)
    hits = model.logits(ids)[:, :-1].argmax(2) == labels[:, 1:]
    assert result["accuracy"] == approx((hits.sum() / (labels >= 0).sum()).item())


def test_plain_text_is_cut_to_the_length(text, out, tmp_path):
    (tmp_path / "book.txt").write_text("It was a dark night. " * 30)
    file = exported(Shifting(), tmp_path)
    message = refusal(file, tmp_path / "book.txt", out, text)
    assert "the longest sample" in message and "--max-length" in message
    result = train(file, tmp_path / "book.txt", out, f"{text} --max-length 32 --pack")
    assert result["training_samples"] >= 630 / 32
    assert result["loss"] < 0.9 * next_token_loss(Shifting(), causal_batch()).item()


def test_text_that_does_not_fit(text, out, tmp_path):
    data = write_records(tmp_path / "sums.jsonl", PAIRS)
    file = exported(Shifting(vocabulary=100), tmp_path)
    message = refusal(file, data, out, text)
    assert f"token {END}" in message and "vocabulary" in message
    assert "need --tokenizer" in refusal(file, data, out)
    message = refusal(exported(Shifting(), tmp_path, dynamic=[0]), data, out, text)
    assert "line 2" in message and "--long-samples" in message and "dynamic_shapes" in message


class Encoder(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.head = nn.Embedding(END + 1, 4), nn.Linear(4, outputs)

    def pooled(self, ids, mask):
        return (self.embed(ids) * mask[..., None]).sum(1).tanh()

    def forward(self, input_ids, attention_mask):
        return self.head(self.pooled(input_ids, attention_mask))


def encoded(texts, end=()):
    rows = [[*text.encode(), *end] for text in texts]
    return padded(rows, 0), padded([[1] * len(row) for row in rows], 0)


def test_a_classifier_with_a_validation_file_of_one_class(text, out, tmp_path):
    records = [{"text": t, "label": v} for t, v in [("fine", "up"), ("bad", "down"), ("ok", "up")]]
    data = write_records(tmp_path / "a.jsonl", records)
    flags = f"--loss cross_entropy --validation {write_records(tmp_path / 'b.jsonl', records[:1])}"
    result = train(exported(Encoder(2), tmp_path), data, out, f"{text} {flags} --keep last")

    def loss(model, rows):
        logits = model(*encoded(record["text"] for record in records[:rows]))
        return F.cross_entropy(logits, torch.tensor([1, 0, 1][:rows]))

    model = plain_loop(Encoder(2), [3], loss, 3)
    assert_same_weights(loaded(Encoder(2), out), model)
    assert result["loss"] == approx(loss(model, 1).item(), rel=1e-4)
    assert json.loads((out / "data.json").read_text())["classes"] == ["down", "up"]


class Translator(Encoder):
    def forward(self, input_ids, attention_mask, labels):
        before = self.embed(F.pad(labels, (1, -1)).clamp(min=0))
        logits = self.head(before + self.pooled(input_ids, attention_mask)[:, None])
        return {"loss": F.cross_entropy(logits.transpose(1, 2), labels), "logits": logits}


def test_an_encoder_and_a_decoder(text, out, tmp_path):
    batch = dict(
        zip(["input_ids", "attention_mask"], encoded(p["prompt"] for p in PAIRS), strict=True)
    )
    batch["labels"] = padded([[*p["completion"].encode(), END] for p in PAIRS], -100)
    file = export(Translator(END + 1), tmp_path / "model.pt2", batch, (0, 1))
    train(file, write_records(tmp_path / "sums.jsonl", PAIRS), out, text)
    model = plain_loop(Translator(END + 1), [batch], lambda m, b: m(**b)["loss"], 3)
    assert_same_weights(loaded(Translator(END + 1), out), model)


def test_a_loss_that_labels_cannot_reach_is_refused(text, out, tmp_path):
    class LearnsAll(Causal):
        def forward(self, input_ids):
            return {"loss": F.cross_entropy(self.logits(input_ids)[:, :-1].mT, input_ids[:, 1:])}

    file = export(LearnsAll(), tmp_path / "m.pt2", {"input_ids": causal_batch()[0]}, (0, 1))
    data = write_records(tmp_path / "pairs.jsonl", PAIRS)
    assert "would learn padding and prompts" in refusal(file, data, out, text)
