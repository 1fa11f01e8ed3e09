"""What cells become: numbers, labels and missing values, in any encoding."""

import random
import unicodedata

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("cell", "dtype", "value"),
    [
        ("16777216", "float32", 2**24),
        ("1700000000", "float32", 1700000000),
        ("6.02214076e23", "float32", np.float32(6.02214076e23)),
        ("1.5e12", "float32", np.float32(1.5e12)),
        ("123456789.5", "float32", np.float32(123456789.5)),
        ("3.4028235e38", "float32", np.finfo(np.float32).max),
        ("-inf", "float32", -np.inf),
        ("1700000001", "float64", 1700000001),
        ("1234567890123456789", "int64", 1234567890123456789),
        ("1.234567890123456789e+18", "int64", 1234567890123456789),
        ('"1,234,567,890,123,456,789.00"', "int64", 1234567890123456789),
        ("-9223372036854775808", "int64", -(2**63)),
        ("+9223372036854775807", "int64", 2**63 - 1),
        ("9e18", "int64", 9 * 10**18),
        ("0.000000000000000000e+00", "int64", 0),
        ("TRUE", "int64", 1),
    ],
)
def test_a_number_that_fits(csv, cell, dtype, value):
    assert csv.read(f"x,y\n{cell},1\n", dtype=dtype).rows == [[value, 1]]


@pytest.mark.parametrize(
    ("cell", "dtype", "advice"),
    [
        ("1700000001", "float32", "kDouble or kLong"),
        ("1700000050", "float32", "kDouble or kLong"),
        ("-16777217.0", "float32", "kDouble or kLong"),
        ("1.700000001000000000e+09", "float32", "kDouble or kLong"),
        ("1.70000005e9", "float32", "kDouble or kLong"),
        ("1 700 000 001", "float32", "kDouble or kLong"),
        ("1e50", "float32", "kDouble"),
        ("9007199254740993", "float64", "kLong"),
        ("123456789012345678901", "float64", ".categorical"),
        ("1e400", "float64", ".columns"),
        ("9223372036854775808", "int64", "kDouble"),
        ("2.5", "int64", "kDouble"),
        ("1.00000000000000000001", "int64", "kDouble"),
        ("inf", "int64", "kDouble"),
    ],
)
def test_a_number_that_does_not_fit(csv, cell, dtype, advice):
    message = csv.error(f"x,y\n{cell},1\n", dtype=dtype)
    assert f"line 2, column 'x': '{cell}' does not fit" in message
    assert dtype in message and advice in message


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_a_whole_number_is_exact_or_refused(csv, dtype):
    rng = random.Random(0)
    for _ in range(300):
        value = rng.choice([1, -1]) * rng.getrandbits(rng.randint(1, 60)) << rng.randint(0, 12)
        fits = -(2**63) <= value < 2**63
        if dtype != "int64":
            fits = int(np.dtype(dtype).type(float(value))) == value
        text = f"x\n{value}{rng.choice(['', '.0', '.00'])}\n"
        if fits:
            assert csv.read(text, dtype=dtype).rows == [[value]]
        else:
            assert dtype in csv.error(text, dtype=dtype)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n\n3,x\n5,6\n", {}, "line 4, column 'b': expected a number, got 'x'"),
        ("a,b\n1,x\n3,4\n5,6\n", {}, "line 2, column 'b': expected a number, got 'x'"),
        ('a,b\n1,"1"2\n', {}, "expected a number, got '\"1\"2'"),
        ("a,b\n1,#DIV/0!\n", {"missing": 0}, "a spreadsheet's error"),
        ("a,b\n1,\n3,4\n", {}, "line 2, column 'b': the value is missing"),
        ("a,b\n1,nan\n", {}, "line 2, column 'b': the value is missing"),
        ("a,b\n1,\n", {"missing": "nan", "dtype": "int64"}, ".missing = nan does not fit"),
        ("a,b\n1,\n", {"missing": -999999999}, "does not fit the dtype Float"),
        ('a,b\n"1,5",1.234\n', {}, "line 2, column 'b' has '1.234', whose mark"),
        ("a;b\n1.234;2\n", {}, "line 2, column 'a' has '1.234', whose mark"),
        ('a,b\n"1,234",2\n', {}, "line 2, column 'a' has '1,234', whose mark"),
        ("a\tb\n1.234\t2.345\n3.456\t4,5\n", {}, "line 2, column 'a' has '1.234', whose mark"),
        (
            "a;b\n1.5;2\n3;4,5\n",
            {},
            "mixes decimal marks: line 2, column 'a' has '1.5', and line 3",
        ),
        ("a;b\n1.5;2\n", {"decimal": ","}, "the decimal mark is ','"),
    ],
)
def test_a_bad_cell_is_named(csv, text, options, cause):
    assert cause in csv.error(text, **options)


def test_thousands(csv):
    assert csv.read("x;y\n1.234;2\n", decimal=",").rows == [[1234, 2]]
    assert csv.read("x;y\n1.234;2,5\n").rows == [[1234, 2.5]]
    assert csv.read('x,y\n"1,234",2.5\n').rows == [[1234, 2.5]]
    assert csv.read("x,y\n1.125,2\n").rows == [[1.125, 2]]


def test_missing_labels(csv):
    text = "k,x\nNA,1\nnone,2\nNaN,3\n,4\nNa,5\n"
    table = csv.read(text, categorical=["k"], missing=-1)
    assert table.categories == {"k": ["Na", "none"]}
    assert [row[0] for row in table.rows] == [-1, 1, -1, -1, 0]
    assert "line 2, column 'k': the value is missing" in csv.error(text, categorical=["k"])
    assert "is the code of another label" in csv.error(text, categorical=["k"], missing=0)


def test_marks_of_missing_values_can_be_chosen(csv):
    text = "k,x\nNA,-999\nZA,2\n"
    assert ".missing_marks" in csv.error(text, categorical=["k"])
    assert csv.read(text, categorical=["k"], missing_marks=[""]).rows == [[0, -999], [1, 2]]
    assert csv.read(text, categories={"k": ["ZA", "NA"]}).rows == [[1, -999], [0, 2]]
    table = csv.read(text, categorical=["k"], missing=-1, missing_marks=["-999"])
    assert table.rows == [[0, -1], [1, 2]]


def test_labels_are_text(csv):
    table = csv.read('k,x\n10,1\n2,1\n02,1\n"a ""b""",1\n"c" d,1\n', categorical=["k"])
    assert table.categories == {"k": ['"c" d', "02", "10", "2", 'a "b"']}


@pytest.mark.parametrize(
    ("first", "second"), [("oak", "OAK"), ("é", "É."), ("1", "1.0"), ("a", "ａ")]
)
def test_similar_labels_are_one_or_two_as_the_options_say(csv, first, second):
    text = f"k,x\n{first},1\n{second},2\n"
    message = csv.error(text, categorical=["k"])
    assert f"line 3, column 'k': the label '{second}' is much like '{first}' of line 2" in message
    apart = csv.read(text, categorical=["k"], merge_similar_labels=False)
    assert apart.categories == {"k": sorted([first, second])}
    merged = csv.read(text, categorical=["k"], merge_similar_labels=True)
    assert (merged.rows, merged.categories) == ([[0, 1], [0, 2]], {"k": [first]})
    given = csv.read(text, categories={"k": ["z", second]}, merge_similar_labels=True)
    assert given.rows == [[1, 1], [1, 2]]


def test_composed_and_decomposed_text_is_the_same(csv):
    whole, parts = (unicodedata.normalize(form, "é한") for form in ("NFC", "NFD"))
    text = f"{parts},x\n{whole},1\n{parts},2\n"
    table = csv.read(text, categorical=[whole])
    assert (table.names, table.categories) == ([whole, "x"], {whole: [whole]})
    assert table.rows == [[0, 1], [0, 2]]
    assert csv.read(text, categories={parts: ["a", parts]}).rows == [[1, 1], [1, 2]]


def test_given_categories(csv):
    trees = {"k": ["oak", "elm", "ash"]}
    table = csv.read("k,x\nash,1\nNA,2\noak,3\n", categories=trees, missing=-1)
    assert (table.rows, table.categories) == ([[2, 1], [-1, 2], [0, 3]], trees)
    message = csv.error("k,x\nash,1\nfir,2\n", categories=trees, missing=-1)
    assert "line 3, column 'k': the label 'fir' is not in .categories" in message
    assert "erase it from .categories" in csv.error("x\n1\n", categories=trees)
    assert "'oak' twice" in csv.error("k\noak\n", categories={"k": ["oak", "oak"]})


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("windows-1252", "Größe€"),
        ("windows-1251", "Москва"),
        ("shift_jis", "東京表"),
        ("gbk", "北京"),
        ("utf-16", "ö😀"),
        ("utf-16be", "ö😀"),
        ("utf-32", "ö😀"),
    ],
)
def test_another_encoding_is_read_when_named_and_refused_when_not(csv, encoding, label):
    # Long enough for characters to lie across the pieces in which a file is converted.
    content = ("k,x\r\nA,1\r\n" + f"{label},2\r\n" * 30_000).encode(encoding)
    table = csv.read(content, categorical=["k"], encoding=encoding)
    assert table.categories == {"k": ["A", label]}
    assert table.rows == [[0, 1]] + [[1, 2]] * 30_000
    assert ".encoding" in csv.error(content, categorical=["k"])


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("k\né\n".encode() + b"caf\xe9\nx\n", 3),
        (b"k\ra\rb\r\xe9", 4),
        (b"k\n\xc0\xaf\n", 2),
        (b"k\n\xed\xa0\x80\n", 2),
        (b"k\n" + b"a\n" * 100_000 + b"\xc3", 100_002),
        ("k\n1\n".encode("utf-16"), 1),
        ("k\n1\n".encode("utf-16le"), 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bytes_that_are_not_utf8_are_named(csv, content, line):
    message = csv.error(content, categorical=["k"])
    assert f"line {line} " in message and ".encoding" in message


@pytest.mark.parametrize("encoding", ["", "klingon", "UTF-8//IGNORE"])
def test_an_unknown_encoding_is_refused(csv, encoding):
    assert "an .encoding that iconv knows" in csv.error("x\n1\n", encoding=encoding)
