"""Where a tokenizer comes from, the files beside it, and what is refused."""

import base64
import json
import os
import re
import struct

import pytest

from tests.net.hub import Answer, Hub
from tests.tokenizer.driver import Driver, Refused
from tests.tokenizer.samples import added, split, spy, step

SMALL = spy(added_tokens=[added("<s>"), added("</s>"), added("<pad>")])  # 256, 257 and 258.


def write(folder, **files):
    for name, content in ({"tokenizer": SMALL} | files).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def special_ids(facts):
    return facts["bos"], facts["eos"], facts["pad"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (None, None, None)),
        ({"tokenizer_config": {"eos_token": {"content": "</s>"}}}, (None, 257, None)),
        ({"special_tokens_map": {"pad_token": "<pad>", "bos_token": "<no>"}}, (None, None, 258)),
        ({"config": {"eos_token_id": [257, 3], "pad_token_id": -1}}, (None, 257, None)),
        ({"config": {"limit": [float("-inf"), float("nan")], "bos_token_id": 5}}, (5, None, None)),
        (
            {"tokenizer_config": {"bos_token": None}, "config": {"bos_token_id": 256}},
            (None, None, None),
        ),
        (
            {"tokenizer_config": {"eos_token": "<s>"}, "special_tokens_map": {"eos_token": "</s>"}},
            (None, 257, None),
        ),
        (
            {
                "tokenizer_config": {"eos_token": "<s>", "added_tokens_decoder": {}},
                "special_tokens_map": {"eos_token": "</s>"},
            },
            (None, 256, None),
        ),
    ],
)
def test_special_ids_come_from_the_files_beside_it(ours, tmp_path, files, expected):
    write(tmp_path, **files)
    assert special_ids(ours.load(tmp_path)) == expected
    assert special_ids(ours.load(tmp_path / "tokenizer.json")) == expected
    other = (tmp_path / "tokenizer.json").rename(tmp_path / "other.json")
    assert special_ids(ours.load(other)) == (None, None, None)


def test_chat_template(ours, tmp_path):
    named = [{"name": "tools", "template": "t"}, {"name": "default", "template": 'a \\" NaN'}]
    write(tmp_path, tokenizer_config={"chat_template": named})
    assert ours.load(tmp_path)["chat_template"] == 'a \\" NaN'
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    assert ours.load(tmp_path)["chat_template"] == "one\ntwo"


@pytest.fixture
def hub():
    server = Hub()
    settings = b'{"eos_token": "</s>"}'
    files = {"tokenizer.json": json.dumps(SMALL).encode(), "tokenizer_config.json": settings}
    server.commit = server.push("some/model", files)
    yield server
    server.close()


def load_from(hub, home, revision="main", **variables):
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "XDG_"))}
    driver = Driver(kept | {"HOME": str(home), "HF_ENDPOINT": hub.url, "no_proxy": "*"} | variables)
    try:
        return special_ids(driver.load("some/model", revision=revision))
    finally:
        driver.close()


def test_the_cache_serves_without_the_hub(hub, tmp_path):
    assert load_from(hub, tmp_path) == (None, 257, None)
    hub.rule = lambda *_: Answer(503)
    hub.seen.clear()
    assert load_from(hub, tmp_path) == (None, 257, None)
    assert len(hub.seen) == 1
    assert load_from(hub, tmp_path, hub.commit, HF_HUB_OFFLINE="1") == (None, 257, None)


@pytest.mark.parametrize("by_commit", [False, True])
def test_settings_that_the_hub_fails_to_give_are_not_taken_for_missing(hub, tmp_path, by_commit):
    hub.rule = lambda request, _: Answer(400) if "tokenizer_config" in request.path else None
    with pytest.raises(Refused, match="tokenizer_config.json.*cannot be downloaded"):
        load_from(hub, tmp_path, hub.commit if by_commit else "main")


def test_a_file_saved_on_windows(ours, tmp_path):
    text = json.dumps(SMALL, indent=2).replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_bytes(text.encode("utf-8-sig"))
    assert ours.load(tmp_path)["size"] == 259


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "JSON is broken"),
        (json.dumps(SMALL).encode()[:-9], "JSON is broken"),
        (json.dumps(SMALL).encode("utf-16"), "not text in UTF-8"),
        (b"version https://git-lfs.example/spec/v1\n", "git lfs pull"),
        (b'{"eos_token": "</s>"}', "not a tokenizer.json"),
        (b"[" * 100_000, "nests deeper"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(ours, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(Refused, match=f"tokenizer.json.*{cause}"):
        ours.load(tmp_path / "tokenizer.json")


def bpe(**settings):
    return {"model": SMALL["model"] | settings}


def charsmap(*numbers):
    text = base64.b64encode(struct.pack(f"<{len(numbers)}I", *numbers)).decode()
    return step("Precompiled", precompiled_charsmap=text)


DOUBLE = step("Replace", pattern={"String": "a"}, content="aa")
BYTES = step("ByteLevel", add_prefix_space=False)
ENDS = step("BertProcessing", sep=["a", 1], cls=["b", 2])
STAGES = "normalizer", "pre_tokenizer", "model", "post_processor", "decoder"


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        *(({stage: step("Novel")}, f"the type 'Novel' of {stage}") for stage in STAGES),
        (
            {"normalizer": step("Sequence", normalizers=[step("NFC"), step("Novel")])},
            "'Novel' of normalizer.normalizers[1]",
        ),
        ({"pre_tokenizer": step("UnicodeScripts")}, "'UnicodeScripts'"),
        ({"pre_tokenizer": split("a", "Novel")}, "pre_tokenizer.behavior"),
        ({"pre_tokenizer": split(r"a\Xb")}, "does not know the syntax at '\\"),
        ({"pre_tokenizer": split("(a")}, "ends too soon"),
        ({"pre_tokenizer": split(r"\p{Novel}")}, "unknown property"),
        ({"pre_tokenizer": split("(" * 5000)}, "nests deeper"),
        ({"pre_tokenizer": step("FixedLength", length=0)}, "at least 1"),
        ({"pre_tokenizer": step("Sequence", pretokenizers=[BYTES] * 4)}, "more than 3"),
        ({"normalizer": step("Sequence", normalizers=[DOUBLE] * 65)}, "more than 64 steps"),
        ({"normalizer": charsmap(400, 1)}, "cut short"),
        ({"normalizer": step("Precompiled", precompiled_charsmap="?")}, "not Base64"),
        ({"post_processor": step("Sequence", processors=[ENDS, ENDS])}, "two steps"),
        ({"padding": {"strategy": {"Fixed": 2**40}, "pad_id": 0}}, "padding.strategy.Fixed"),
        ({"version": "2.0"}, "'2.0'"),
        ({"novel": 1}, "the setting 'novel'"),
        (bpe(novel=True), "the setting 'novel' of model"),
        (bpe(dropout=0.1), "model.dropout"),
        (bpe(merges=["a b"]), "the token '"),
        (bpe(merges=["a b c"]), "two tokens"),
        (bpe(vocab={"a": 2**40}), "each id in model.vocab"),
        (bpe(vocab={"a" * 20_000: 0}), "the limit is 16384"),
        (bpe(vocab=[]), "model.vocab to be a dictionary"),
        ({"model": step("Unigram", vocab=[["a", -1.0]], unk_id=1)}, "model.unk_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unknown_or_past_a_limit_is_refused_by_name(load, parts, cause):
    with pytest.raises(Refused, match=re.escape(cause)):
        load(spy(**parts))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"normalizer": step("Sequence", normalizers=[DOUBLE] * 60)}, "64 times as long"),
        ({"normalizer": charsmap(4, 0xFFFFFC00)}, "corrupt"),
        ({"pre_tokenizer": split(r"(a|aa)+\d")}, "too much work"),
        ({"model": step("Unigram", vocab=[["b", -1.0]])}, "nor an unk_id"),
        ({"model": step("WordPiece", vocab={}, unk_token="[UNK]")}, "nor its unk_token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_fails_only_on_a_text_is_refused_there(ours, load, parts, cause):
    load(spy(**parts))
    with pytest.raises(Refused, match=f"Tokenizer::encode: .*{cause}"):
        ours.encode("a" * 80)
