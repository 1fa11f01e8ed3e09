"""Each part of a tokenizer.json, beside the package."""

import itertools
import json
import random
import unicodedata

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tests.tokenizer.comparison import check_everything, check_ids
from tests.tokenizer.samples import LLAMA_3, TEXTS, added, random_texts, split, spy, step

BEHAVIORS = "Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"
BERT = step("BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=True)
BYTES = step("ByteLevel", add_prefix_space=False, trim_offsets=True, use_regex=True)
FIRST = step("Metaspace", replacement="▁", prepend_scheme="first", split=False)


def replace(kind, pattern, content):
    return step("Replace", pattern={kind: pattern}, content=content)


UNICODE_NORMALIZERS = [
    BERT,
    *map(step, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"]),
]
NORMALIZERS = [
    *UNICODE_NORMALIZERS,
    BERT | {"strip_accents": False},
    BERT | {"clean_text": False, "handle_chinese_chars": False, "lowercase": False},
    step("Strip", strip_left=True, strip_right=False),
    step("Strip", strip_left=False, strip_right=True),
    step("ByteLevel"),
    replace("String", "..", ""),
    replace("Regex", r"\s+", " "),
    step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace("String", " ", "▁")]),
]
UNICODE_CUTS = [
    BYTES,
    split(LLAMA_3),
    step("Digits", individual_digits=True),
    *map(step, ["BertPreTokenizer", "Whitespace"]),
]
CUTS = [
    *UNICODE_CUTS,
    BYTES | {"add_prefix_space": True},
    BYTES | {"add_prefix_space": True, "use_regex": False},
    step("WhitespaceSplit"),
    step("Digits", individual_digits=False),
    step("CharDelimiterSplit", delimiter="é"),
    step("FixedLength", length=3),
    step("Split", pattern={"String": "."}, behavior="Removed", invert=False),
    step("Sequence", pretokenizers=[step("Punctuation"), FIRST]),
    *(step("Punctuation", behavior=behavior) for behavior in BEHAVIORS),
    *(
        FIRST | {"prepend_scheme": scheme, "split": cut}
        for scheme, cut in itertools.product(["always", "first", "never"], [False, True])
    ),
    *itertools.starmap(split, itertools.product([r"[ .]", r"a*"], BEHAVIORS, [False, True])),
]
PATTERNS = [
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t)?",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"[\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]+|\p{Hiragana}|\p{^Arabic}\P{Latin}",
    r"[一-龥぀-ゟ゠-ヿ]+|[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+| ?[\p{P}\p{S}]+",
    r"\s+$|^\S|\A.|.\z|[0-9][0-9][0-9]",
    r"\d{1,3}(?=(?:\d{3})*\b)|\B[.-]",
    r"\w+|\W\W",
    r"[\w]+|[^\W\d]|[\W_]",
    r"[^\S\n]+|\h{,2}|[\u0300-\u036f\x41\x{1F600}]",
    r"[[:punct:]]+|[[:^alpha:][:upper:]]|\p{Punct}|[[:space:][:digit:]]",
    r"a(?i)b|e|(?m:..)",
    r"(?<=a)(b|c)+?|0{2}?\.|{x}|[]a-]|(?<!e)(?>n)",
]


def label(part):
    return json.dumps(part)[:90]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=label)
def test_normalizer(ours, load, normalizer):
    check_ids(ours, Tokenizer.from_file(load(spy(normalizer=normalizer, pre_tokenizer=FIRST))))


@pytest.mark.parametrize("cut", CUTS + [split(pattern) for pattern in PATTERNS], ids=label)
def test_pre_tokenizer(ours, load, cut):
    check_ids(ours, Tokenizer.from_file(load(spy(pre_tokenizer=cut, added_tokens=[added("<s>")]))))


@pytest.mark.parametrize("every", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("part", UNICODE_NORMALIZERS + UNICODE_CUTS, ids=label)
def test_characters_have_the_packages_properties(ours, load, part, every):
    is_cut = part in UNICODE_CUTS
    theirs = Tokenizer.from_file(load(spy(**{"pre_tokenizer" if is_cut else "normalizer": part})))
    skipped = {"Cs"} if every else {"Cs", "Cn", "Co", "Lo", "So"}
    characters = [c for c in map(chr, range(0x110000)) if unicodedata.category(c) not in skipped]

    def in_context(c):
        if is_cut:
            return f"a{c}1{c}." if every and ord(c) < 0x20000 else f"a{c}"
        if not every or unicodedata.category(c) in ("Cn", "Co") and ord(c) >= 0x20000:
            return c
        return f"a\u0345{c}\u0334 {unicodedata.normalize('NFD', c)} "

    for start in range(0, len(characters), 1000):
        text = "".join(map(in_context, characters[start : start + 1000]))
        assert ours.encode(text) == theirs.encode(text).ids, ascii(characters[start])


def test_a_group_that_repeats_has_room_for_a_long_run(ours, load):
    load(spy(pre_tokenizer=split(r"(?:a|bc)+", "Removed")))
    assert ours.encode("abc" * 500_000 + "d") == [*b"d\x02"]


@pytest.mark.parametrize("seed", range(12))
def test_added_tokens(ours, load, seed):
    pick = random.Random(seed)
    names = "single_word", "lstrip", "rstrip", "normalized", "special"
    words = ["ab", "abc", "bC", "É", "<x>", "c d", "<0x41>"]
    tokens = [added(word, **{name: pick.random() < 0.4 for name in names}) for word in words]
    tokens.append(added("\n\n", normalized=seed % 2 == 0))
    normalizer = NORMALIZERS[-1] if seed % 3 == 0 else step("Lowercase")
    theirs = Tokenizer.from_file(load(spy(added_tokens=tokens, normalizer=normalizer)))
    for _ in range(200):
        text = "".join(pick.choices([*words, *"  \n\u3000aBcé_1.\u200d"], k=pick.randint(1, 9)))
        ids = theirs.encode(text).ids
        assert ours.encode(text) == ids, ascii(text)
        assert ours.decode(ids) == theirs.decode(ids)


def trained(model, trainer, **options):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", "</s>"]
    tokenizer.train_from_iterator(
        TEXTS[:-1] + random_texts(60, seed=1),
        trainer(vocab_size=900, special_tokens=special, show_progress=False, **options),
    )
    return json.loads(tokenizer.to_str())


def with_bytes(settings):
    vocabulary = settings["model"]["vocab"]
    for token in (f"<0x{byte:02X}>" for byte in range(0xF0)):  # Emoji stay unknown.
        if isinstance(vocabulary, list):
            vocabulary.append([token, 0.0])
        else:
            vocabulary[token] = len(vocabulary)
    return settings


LLAMA_2_DECODER = [
    replace("String", "▁", " "),
    step("ByteFallback"),
    step("Fuse"),
    step("Strip", content=" ", start=1, stop=0),
]


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"unk_token": "<unk>"},
        {"unk_token": "<unk>", "fuse_unk": True},
        {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
        {"unk_token": "<unk>", "ignore_merges": True},
        {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>", "unk_token": "<unk>"},
    ],
    ids=label,
)
def test_bpe(ours, load, model):
    marks = {key: value for key, value in model.items() if key.endswith("fix")}
    settings = with_bytes(trained(models.BPE(), trainers.BpeTrainer, **marks))
    settings["model"] |= model
    settings["decoder"] = step("Sequence", decoders=LLAMA_2_DECODER)
    if "ignore_merges" in model:
        del settings["model"]["merges"][::3]
    check_everything(ours, Tokenizer.from_file(load(settings)))


@pytest.mark.parametrize("seed", range(10))
def test_merges_in_any_order_on_long_words(ours, load, seed):
    pick = random.Random(seed)
    tokens = [
        "".join(letters) for n in range(1, 6) for letters in itertools.product("ab", repeat=n)
    ]
    merges = [[token[:at], token[at:]] for token in tokens for at in range(1, len(token))]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    model = step("BPE", vocab=vocabulary, merges=pick.choices(merges, k=150))
    theirs = Tokenizer.from_file(load({"model": model}))
    for length in 7, 100, 255, 256, 3000:
        text = "".join(pick.choices("aab", k=length))
        assert ours.encode(text) == theirs.encode(text).ids


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram(ours, load, byte_fallback):
    settings = with_bytes(trained(models.Unigram(), trainers.UnigramTrainer, unk_token="<unk>"))
    settings["model"]["byte_fallback"] = byte_fallback
    settings["added_tokens"] = []
    check_everything(ours, Tokenizer.from_file(load(settings)))


def test_word_level(ours, load):
    settings = trained(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer)
    check_everything(ours, Tokenizer.from_file(load(settings)))


@pytest.mark.parametrize(
    "decoder",
    [
        None,
        BYTES,
        FIRST,
        FIRST | {"prepend_scheme": "never"},
        step("WordPiece", prefix="##", cleanup=True),
        step("WordPiece", prefix="▁", cleanup=False),
        step("BPEDecoder", suffix="</w>"),
        step("CTC", pad_token="<pad>", word_delimiter_token="|", cleanup=True),
        step("Sequence", decoders=LLAMA_2_DECODER),
        step("Strip", content="▁", start=2, stop=0),
        replace("Regex", r"\b", "-"),
    ],
    ids=label,
)
def test_decoder(ours, load, decoder):
    tokens = [*"a.,'|▁ðŁĺĢâíłà語", "▁▁b▁", "##c", "n't", "do not", "a ' b", "'s", "d</w>", "<pad>"]
    tokens += ["<0xC3>", "<0xA9>", "<0x0a>", "<0xZZ>"]
    model = step("WordLevel", vocab={token: i for i, token in enumerate(tokens)}, unk_token="a")
    theirs = Tokenizer.from_file(load({"model": model, "decoder": decoder}))
    pick = random.Random(0)
    for _ in range(500):
        ids = pick.choices(range(len(tokens)), k=pick.randint(1, 12))
        assert ours.decode(ids) == theirs.decode(ids), [tokens[i] for i in ids]


def slot(name, kind):
    return {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": kind}}


TEMPLATE = step(
    "TemplateProcessing",
    single=[slot("two", 0), slot("A", 0)],
    pair=[slot("B", 2), slot("two", 1), slot("A", 3)],
    special_tokens={"two": {"id": "two", "ids": [300, 301], "tokens": ["x", "y"]}},
)
ENDS = {"sep": ["</s>", 302], "cls": ["<s>", 303]}


@pytest.mark.parametrize(
    "processor",
    [
        None,
        step("BertProcessing", **ENDS),
        step("RobertaProcessing", **ENDS, trim_offsets=True, add_prefix_space=False),
        step("Sequence", processors=[BYTES, TEMPLATE]),
    ],
    ids=label,
)
@pytest.mark.parametrize("side", ["Left", "Right"])
@pytest.mark.parametrize(
    ("strategy", "padding"),
    [("LongestFirst", {"Fixed": 9}), ("OnlyFirst", "BatchLongest"), ("OnlySecond", None)],
)
def test_post_processor_truncation_and_padding(ours, load, processor, side, strategy, padding):
    truncation = {"max_length": 13, "strategy": strategy, "stride": 0, "direction": side}
    padded = {"strategy": padding, "direction": side, "pad_to_multiple_of": 4}
    padded |= {"pad_id": 304, "pad_type_id": 5, "pad_token": "<pad>"}
    settings = spy(post_processor=processor, truncation=truncation, padding=padding and padded)
    theirs = Tokenizer.from_file(load(settings))
    for first, second, special in itertools.product(range(16), range(16), [False, True]):
        texts = "abcdefghijklmnop"[:first], "ABCDEFGHIJKLMNOP"[:second]
        try:
            expected = theirs.encode(*texts, add_special_tokens=special)
        except Exception:  # The package has no type for it.
            with pytest.raises(Exception, match="truncation is Only"):
                ours.encode_pair(*texts, special)
        else:
            assert ours.encode_pair(*texts, special) == [expected.ids, expected.type_ids]
