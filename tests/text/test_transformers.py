"""Batches beside what Transformers' tokenizers and models make of the same records."""

import functools
import random

import pytest
import torch
import transformers

GPT2, BERT, T5 = "openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"
SMOL, ROBERTA = "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base"
PIECES = [
    "the",
    "ing",
    " ",
    "  ",
    "\n",
    "\n\n",
    "é",
    "日本",
    "🙂",
    "12",
    ":",
    "Answer",
    " yes",
    ".",
]
TEXTS = ["A short one.", "The café by the bridge opens at 7, " * 3, "No", "What is 2 + 2? Four."]


@functools.cache
def tokenizer_of(name):
    # For SmolLM2, AutoTokenizer puts GPT-2's rules for digits in place of the file's.
    kind = transformers.PreTrainedTokenizerFast if name == SMOL else transformers.AutoTokenizer
    return kind.from_pretrained(name)


def unpadded(batches, key):
    return [
        [value for value, real in zip(row, mask, strict=True) if real]
        for batch in batches
        for row, mask in zip(batch[key], batch["attention_mask"], strict=True)
    ]


def labels_by_offsets(tokenizer, text, spans):
    """The ids of a text, and as labels those that hold any character of the spans."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    pairs = zip(encoded.input_ids, encoded.offset_mapping, strict=True)
    labels = [i if any(b > lo and a < hi for lo, hi in spans) else -100 for i, (a, b) in pairs]
    return encoded.input_ids, [-100, *labels[1:]]


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_each_token_with_text_of_the_completion_is_learned(ask, name):
    draw = random.Random(0)
    pairs = [("Answer: ", "yes"), ("Response:\n\n", "yes"), ("walk", "ing")]
    pairs += [["".join(draw.choices(PIECES, k=4)) for _ in "ab"] for _ in range(500)]
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
    batches = ask(tokenizer=name, records=records, batch_size=64)
    tokenizer = tokenizer_of(name)
    got = zip(unpadded(batches, "input_ids"), unpadded(batches, "labels"), strict=True)
    for (prompt, completion), sample in zip(pairs, got, strict=True):
        text = prompt + completion + tokenizer.eos_token
        assert sample == labels_by_offsets(tokenizer, text, [(len(prompt), len(text))]), text


CHAT = [
    {"role": "user", "content": "Say yes."},
    {"role": "assistant", "content": "\nYes, 日本 🙂"},
    {"role": "user", "content": "Yes, 日本 🙂"},
    {"role": "assistant", "content": "No."},
]
FIRST, SECOND = "\nYes, 日本 🙂", "No."
END = "<|im_end|>"

# Each is a way in which templates are written, with what it should learn of the two answers.
TEMPLATES = {
    "the model's own": (None, [FIRST + END, SECOND + END]),
    "the header in the user's turn": (
        "{% for m in messages %}{% if m.role == 'user' %}[Q] {{ m.content }} [A]{% else %}"
        "{{ ' ' + m.content | trim + eos_token }}{% endif %}{% endfor %}",
        [" " + FIRST.strip() + END, " " + SECOND + END],
    ),
    "a last turn that differs": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if loop.last and m.role != 'user' %}"
        "(last){% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt else '<|endoftext|>' }}",
        [FIRST + END, "(last)" + SECOND + END],
    ),
    "a loop over numbers": (
        "{% for i in range(messages | length) %}{{ messages[i].role }}:{{ messages[i].content }}"
        "<|im_end|>{% endfor %}{{ 'assistant:' if add_generation_prompt }}",
        [FIRST + END, SECOND + END],
    ),
    "marked": (
        "{% for m in messages %}{{ m.role }}={% if m.role == 'user' %}{{ m.content }}{% else %}"
        "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}{% endif %};{% endfor %}",
        [FIRST + END, SECOND + END],
    ),
}


@pytest.mark.parametrize("style", TEMPLATES)
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_only_the_answers_of_a_chat_are_learned(ask, style, system):
    template, answers = TEMPLATES[style]
    if system and style in ("the header in the user's turn", "marked"):
        system = [{"role": "user", "content": "Be brief."}]  # These know two roles.
    options = {"template": template} if template else {}
    batches = ask(tokenizer=SMOL, records=[{"messages": system + CHAT}], **options)
    tokenizer = tokenizer_of(SMOL)
    text = tokenizer.apply_chat_template(system + CHAT, chat_template=template, tokenize=False)
    spans = [(text.index(answer), text.index(answer) + len(answer)) for answer in answers]
    ids, labels = labels_by_offsets(tokenizer, text, spans)
    assert unpadded(batches, "input_ids") == [ids]
    assert unpadded(batches, "labels") == [labels]


@pytest.mark.parametrize("name", [BERT, ROBERTA])
@pytest.mark.parametrize("length", [15, 16, 64])
def test_texts_and_pairs_are_cut_and_padded_alike(ask, name, length):
    pairs = [(a, b) for a in TEXTS for b in TEXTS]
    for texts in ([TEXTS], [[a for a, _ in pairs], [b for _, b in pairs]]):
        expected = tokenizer_of(name)(
            *texts, truncation=True, padding="max_length", max_length=length
        )
        records = [
            dict(zip(["text", "text_pair"], row, strict=False), label="ba"[i % 2])
            for i, row in enumerate(zip(*texts, strict=True))
        ]
        options = {"max_length": length, "lengths": [length], "keys": [*expected, "labels"]}
        (batch,) = ask(tokenizer=name, records=records, batch_size=99, truncate=True, **options)
        assert batch == {**expected, "labels": [1, 0] * (len(records) // 2)}


def tensors(batch):
    return {key: torch.tensor(value) for key, value in batch.items()}


def mean_over_labels(model, samples, shift):
    """The loss of samples that each run alone, with no padding."""
    counts = [(sample["labels"][0, shift:] != -100).sum() for sample in samples]
    return sum(model(**s).loss * n for s, n in zip(samples, counts, strict=True)) / sum(counts)


@torch.no_grad()
def test_an_encoder_decoder_has_the_loss_of_its_unpadded_samples(ask):
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    pairs = list(zip(TEXTS, reversed(TEXTS), strict=True))
    records = [{"source": source, "target": target} for source, target in pairs]
    alone = [tokenizer_of(T5)(a, text_target=b, return_tensors="pt") for a, b in pairs]
    keys = ["input_ids", "attention_mask", "labels"]
    for more in ([], ["decoder_input_ids", "decoder_attention_mask"]):
        (batch,) = ask(tokenizer=T5, records=records, batch_size=9, keys=keys + more)
        torch.testing.assert_close(model(**tensors(batch)).loss, mean_over_labels(model, alone, 0))


@torch.no_grad()
def test_padding_and_packing_leave_a_decoders_loss_as_it_is(ask):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=50257, num_attention_heads=2, initializer_range=1.0, use_cache=False, **sizes
    )
    model = transformers.LlamaForCausalLM(config).eval()
    ids = [tokenizer_of(GPT2)(t + "<|endoftext|>", return_tensors="pt").input_ids for t in TEXTS]
    expected = mean_over_labels(model, [{"input_ids": i, "labels": i} for i in ids], 1)

    def loss(**options):
        records = [{"text": text} for text in TEXTS]
        (batch,) = ask(tokenizer=GPT2, records=records, batch_size=9, max_length=64, **options)
        assert len(batch["labels"]) == (1 if options.get("pack") else len(TEXTS))
        return model(**tensors(batch)).loss

    torch.testing.assert_close(loss(), expected)
    torch.testing.assert_close(loss(keys=["input_ids", "labels"]), expected)
    apart = ["input_ids", "position_ids", "labels"]
    torch.testing.assert_close(loss(pack=True, keys=apart), expected)
    assert abs(loss(pack=True) - expected) > 1e-3  # Here a sample sees those before it.
