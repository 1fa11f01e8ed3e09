"""Pretrained tokenizers, beside the package."""

import pytest
from tokenizers import Tokenizer

from tests.tokenizer.comparison import check_everything, from_hub

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
XLM = "FacebookAI/xlm-roberta-base"
# The ids that begin, end and pad a text, as each model's files give them.
MODELS = {
    GPT2: (50256, 50256, None),
    SMOL: (1, 2, 2),
    BERT: (None, None, 0),
    "google-bert/bert-base-cased": (None, None, 0),
    T5: (None, 1, 0),
    "google/flan-t5-small": (None, 1, 0),
    XLM: (0, 2, 1),
    "FacebookAI/roberta-base": (0, 2, 1),
    "openai/whisper-tiny": (50257, 50257, 50257),
    "sentence-transformers/all-MiniLM-L6-v2": (None, None, 0),
}


@pytest.mark.parametrize("count", [200, pytest.param(5000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", MODELS)
def test_ids_and_texts_equal_the_packages(ours, name, count):
    theirs = Tokenizer.from_file(from_hub(name))
    facts = ours.load(name)
    assert facts["size"] == theirs.get_vocab_size()
    assert (facts["bos"], facts["eos"], facts["pad"]) == MODELS[name]
    assert ("<|im_start|>" in (facts["chat_template"] or "")) == (name == SMOL)
    check_everything(ours, theirs, count)
    theirs.no_padding()
    bare = theirs.encode("a", add_special_tokens=False).ids
    assert facts["prefix"] + bare + facts["suffix"] == theirs.encode("a").ids


# Work that grew with the square of the length would take hours on the longer of these.
@pytest.mark.parametrize("size", [5000, pytest.param(1_000_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", [GPT2, SMOL, BERT, T5])
def test_long_runs(ours, name, size):
    theirs = Tokenizer.from_file(from_hub(name))
    ours.load(name)
    for unit in "a", " ", "7", "\u0301\u0323", "\n ", "the", "語", "🇩", "<|endoftext|></s>[SEP]":
        text = "x" + unit * (size // len(unit.encode())) + "y"
        assert ours.encode(text) == theirs.encode(text).ids, unit


@pytest.mark.full
@pytest.mark.parametrize("name", [GPT2, SMOL, BERT, T5, XLM])
def test_every_character(ours, name):
    theirs = Tokenizer.from_file(from_hub(name))
    ours.load(name)
    for start in [*range(0, 0xD800, 2048), *range(0xE000, 0x110000, 2048)]:
        codes = range(start, start + 2048)
        around = "a{0}'s 1{0}\u0301 " if start < 0x20000 else "a{0}'s "
        text = "".join(around.format(chr(code)) for code in codes)
        assert ours.encode(text) == theirs.encode(text).ids, hex(start)
