"""Files that NumPy and Python's csv module write."""

import csv as python_csv
import io
import random

import numpy as np
import pytest


def savetxt(values, **options):
    stream = io.StringIO()
    np.savetxt(stream, values, **options)
    return stream.getvalue()


@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ", ", ";"])
@pytest.mark.parametrize("comments", [None, "# ", ""])
def test_savetxt_keeps_every_bit(csv, columns, delimiter, comments):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, columns)) * 10.0 ** rng.integers(-20, 20, (300, columns))
    names = list("01234" if comments is None else "abcde")[:columns]
    header = {} if comments is None else {"header": delimiter.join(names), "comments": comments}
    text = savetxt(values, delimiter=delimiter, footer="the end" if comments else "", **header)
    table = csv.read(text, dtype="float64")
    assert (table.names, table.rows) == (names, values.tolist())
    if delimiter == ";":
        assert csv.read(text.replace(".", ","), dtype="float64", decimal=",") == table


@pytest.mark.parametrize("fmt", ["%d", "%8d", "%-8d", "%10.3f", "%+.1f", "%g", "%.18e"])
@pytest.mark.parametrize("rows", [1, 2, 400])
def test_savetxt_in_aligned_columns(csv, fmt, rows):
    values = np.random.default_rng(1).integers(100, 1000, (rows, 3))
    assert csv.read(savetxt(values, fmt=fmt), dtype="int64").rows == values.tolist()


PIECES = ["a", "b", "k0", "é", "7", "1.5", "# ", "total", ",", ";", "\t", "|", " ", '"', "\n", "-"]


def random_table(rng):
    """Column names, the names of the columns of labels, and rows in which None is missing."""
    header = rng.random() < 0.7
    names = [f"k{i}" if header else str(i) for i in range(rng.randint(1, 5))]
    labelled = [name for name in names if rng.random() < 0.35]
    gaps = rng.choice([0, 0, 0.3])

    def cell(name):
        if rng.random() < gaps:
            return None
        if name in labelled:
            return "".join(rng.choices(PIECES, k=rng.randint(1, 3))).strip() or "b"
        return rng.choice([rng.randint(-3, 3), rng.randint(0, 999), rng.randint(-9999, 9999) / 8])

    rows = [[cell(name) for name in names] for _ in range(rng.choice([1, 2, 3, 8, 30]))]
    return header, names, labelled, rows


def written(rng, rows):
    # Nothing in a single column shows a delimiter other than the usual one.
    delimiter = rng.choice(",;\t|") if len(rows[0]) > 1 else ","
    quoting = rng.choice(
        [python_csv.QUOTE_MINIMAL, python_csv.QUOTE_ALL, python_csv.QUOTE_NONNUMERIC]
    )
    stream = io.StringIO()
    end = rng.choice(["\n", "\r\n"])
    python_csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(
        rows
    )
    return stream.getvalue(), delimiter


def cells_of(table, names):
    def cell(name, value):
        if value == -0.3:
            return None
        return table.categories[name][int(value)] if name in table.categories else value

    return [[cell(*pair) for pair in zip(names, row, strict=True)] for row in table.rows]


@pytest.mark.parametrize("explicit", [False, True])
def test_what_the_csv_module_writes_is_read_exactly_or_refused(csv, explicit):
    cases, refused = 2000, 0
    for seed in range(cases):
        rng = random.Random(seed)
        header, names, labelled, rows = random_table(rng)
        text, delimiter = written(rng, [names] * header + rows)
        options = {"columns": names, "categorical": labelled, "missing": -0.3, "dtype": "float64"}
        options["keep_empty_rows"] = True
        if explicit:
            options |= {"delimiter": delimiter, "decimal": ".", "header": header}
            options |= {"skip_lines": 0, "skip_last_lines": 0}
        table = csv.attempt(text, **options)
        if isinstance(table, str):
            refused += 1
        else:
            assert cells_of(table, names) == rows, (seed, text, options)
    assert refused < cases * (0.01 if explicit else 0.15)
