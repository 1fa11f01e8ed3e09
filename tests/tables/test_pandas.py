"""Files that pandas writes. It comes with MLflow, so this runs in the trackers' Python."""

import numpy as np
import pandas as pd
import pytest

FRAME = pd.DataFrame(
    {
        "id": [1700000001, 1700000050, 3],
        "kind": ["oak, red", None, 'the "elm"'],
        "size": [0.1, np.nan, -2.5e-7],
        "ok": [True, False, True],
    }
)


@pytest.mark.parametrize(
    "way",
    [
        {},
        {"index": False},
        {"index_label": False},
        {"sep": "\t", "na_rep": "NA"},
        {"sep": " ", "na_rep": "NaN", "index": False},
        {"sep": ";", "decimal": ","},
        {"quoting": 1},
        {"quoting": 2, "lineterminator": "\r\n"},
    ],
    ids=str,
)
def test_to_csv(csv, way):
    options = {"categorical": ["kind"], "missing": -1, "dtype": "float64"}
    table = csv.read(FRAME.to_csv(**way), columns=list(FRAME), **options)
    expected = FRAME.assign(kind=FRAME.kind.astype("category").cat.codes).fillna(-1)
    assert table.rows == expected.to_numpy(float).tolist()
    assert table.categories == {"kind": sorted(FRAME.kind.dropna())}


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("index", [False, True])
def test_numbered_columns_are_not_taken_for_a_row(csv, columns, index):
    frame = pd.DataFrame(np.arange(4 * columns).reshape(4, columns) + 0.5)
    text = frame.to_csv(index=index)
    assert ".header" in csv.error(text, missing=0)
    table = csv.read(text, header=True, columns=[str(name) for name in frame])
    assert table.rows == frame.to_numpy().tolist()


def test_rows_of_missing_values(csv):
    frame = pd.DataFrame({"x": [1, None, 3, None], "y": [2, None, 4, None]})
    column = csv.read(frame.x.to_csv(index=False), missing=0)
    assert column.rows == [[1], [0], [3], [0]]
    text = frame.to_csv(index=False)
    assert "line 3 is empty" in csv.error(text, missing=0)
    assert csv.read(text, missing=0, keep_empty_rows=True).rows == frame.fillna(0).values.tolist()


def test_to_string(csv):
    frame = FRAME[["size", "id"]].fillna(1).round(2)
    table = csv.read(frame.to_string(), columns=list(frame), dtype="float64")
    assert table.rows == frame.to_numpy().tolist()
