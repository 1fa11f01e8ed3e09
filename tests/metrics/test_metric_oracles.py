"""Compares what print_metrics computes on each device with the oracles."""

import types

import numpy as np
import pytest

from tests.metrics.oracles import ORACLES
from tests.support.printed import printed_by

pytestmark = [
    pytest.mark.parametrize("device", ["cpu", "xla"]),
    pytest.mark.filterwarnings("ignore"),  # The oracles warn of the edge cases.
]


def assert_same(got, expected, place):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), place
        for name in expected:
            assert_same(got[name], expected[name], f"{place}, {name}")
    elif isinstance(expected, tuple):
        for part, expected_part in zip(got, expected, strict=True):
            assert_same(part, expected_part, place)
    else:
        got, expected = np.array(got, dtype=float), np.array(expected, dtype=float)
        np.testing.assert_allclose(got, expected, rtol=5e-6, atol=1e-8, err_msg=place, strict=True)


def test_each_case_has_an_oracle(device):
    assert printed_by("print_metrics", device)["values"].keys() == ORACLES.keys()


@pytest.mark.parametrize("name", ORACLES)
def test_agrees_with_its_oracle(device, name):
    for kind, variants in printed_by("print_metrics", device)["values"][name].items():
        for variant, got in variants.items():
            fields = printed_by("print_metrics", device)["samples"][kind][variant]
            if "groups" in fields:
                fields = {field: np.array(values) for field, values in fields.items()}
            expected = ORACLES[name](types.SimpleNamespace(kind=kind, **fields))
            assert_same(got, expected, f"{kind}, {variant}")
