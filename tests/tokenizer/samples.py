"""Texts, and the parts of small tokenizers."""

import random

TEXTS = [
    "",
    " ",
    "Hello, world! It's 3.14159, isn't it? I'LL say they've WON'T do not.",
    "Café déjà vu: Ångström, naïve, e\u0301 a\u0323\u0307, İstanbul, STRAßE, ΟΔΥΣΣΕΥΣ ǅ ﬁn",
    "今日は世界。ｶﾞｷﾞ ＡＢＣ １２３ 한국어 \u1112\u1161\u11ab 𠮷野家、《书》",
    "مرحبا بالعالم، שָׁלוֹם नमस्ते क्षत्रिय สวัสดีครับ Привет",
    "👩‍👩‍👧‍👦 🇩🇪🇫🇷🇮 👍🏽 ❤️ 1️⃣ 🫠🫨 ™️ ½ ² Ⅷ",
    'def f(x):\n\tif x >= 0x1F:\r\n        return {"a_b": [1,2]}  # ....... ------\n\n\n',
    "  two\u00a0no-break\u2003em\u3000wide\u200bzero\u180e\u2028line\x85\x0b\x0c\x1c \t  ",
    "\ufeffmark\x00nul\x01\x7f\xadsoft\ufffd\ue000\U000e0041\U0010ffff ▁under▁",
    "a<|endoftext|>b <s> c </s>[CLS] [MASK]  <mask>  x<extra_id_10><|im_start|>user\n<unk><|0.02|>",
    "pneumonoultramicroscopicsilicovolcanoconiosis" * 3 + " 1234567890 " + "0" * 41,
    "ab" * 400 + "." * 333 + " " * 700 + "x",
]

BLOCKS = [(0, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x1FFF), (0x1100, 0x11FF)]
BLOCKS += [(0x2000, 0x33FF), (0xAC00, 0xD7A3), (0xFB00, 0xFFFF), (0x10000, 0x1FAFF)]


def random_texts(count, seed=0):
    """Scraps of the texts above, runs of one character, and characters of any script."""
    pick = random.Random(seed)

    def scrap():
        kind = pick.randrange(6)
        if kind < 3:
            text = pick.choice(TEXTS[2:11])
            start = pick.randrange(len(text))
            return text[start : start + pick.randint(1, 16)]
        if kind == 3:
            return pick.choice("  \n\t.0a-'") * pick.randint(1, 7)
        block = pick.choice(BLOCKS)
        return "".join(chr(pick.randint(*block)) for _ in range(pick.randint(1, 3)))

    return ["".join(scrap() for _ in range(pick.randint(1, 10))) for _ in range(count)]


def spy(**parts):
    """A tokenizer whose ids are the bytes of each word, and a mark at its end."""
    model = {
        "type": "BPE",
        "vocab": {f"<0x{byte:02X}>": byte for byte in range(256)},
        "merges": [],
        "byte_fallback": True,
        "end_of_word_suffix": "\x02",
    }
    return {"version": "1.0", "model": model} | parts


def step(kind, **settings):
    return {"type": kind, **settings}


def split(pattern, behavior="Isolated", invert=False):
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def added(content, **flags):
    names = "single_word", "lstrip", "rstrip", "normalized", "special"
    return {"id": 0, "content": content} | dict.fromkeys(names, False) | flags


LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
