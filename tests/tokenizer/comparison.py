"""Compares Firesteel with the `tokenizers` package."""

import random

import huggingface_hub
import pytest

from tests.tokenizer.samples import TEXTS, random_texts


def from_hub(name):
    try:
        return huggingface_hub.hf_hub_download(name, "tokenizer.json")
    except OSError as error:
        pytest.skip(f"the model hub is out of reach: {error}")


def check_ids(ours, theirs, count=150):
    for text in TEXTS + random_texts(count):
        assert ours.encode(text) == theirs.encode(text).ids, ascii(text)


def check_everything(ours, theirs, count=150):
    texts = TEXTS + random_texts(count)
    pick = random.Random(0)
    for text in texts:
        special = pick.random() < 0.7
        ids = theirs.encode(text, add_special_tokens=special).ids
        assert ours.encode(text, special) == ids, ascii(text)
        second = pick.choice(texts)
        pair = theirs.encode(text, second, add_special_tokens=special)
        assert ours.encode_pair(text, second, special) == [pair.ids, pair.type_ids]
        # Ids as a model may give them: in any order, and some with no token.
        odd = pick.sample(ids, len(ids))[:20] + [pick.randrange(theirs.get_vocab_size() + 9)]
        for tokens in ids, odd:
            for keep in False, True:
                expected = theirs.decode(tokens, skip_special_tokens=not keep)
                assert ours.decode(tokens, keep) == expected, tokens
