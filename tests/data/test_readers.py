"""The readers of data, against NumPy."""

import io

import numpy as np
import pytest

from tests.data.read_files import Files

RANDOM = np.random.default_rng(0)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def test_npy_of_every_type_order_and_version(files):
    base = RANDOM.uniform(0, 100, (2, 3, 4)) * RANDOM.integers(0, 2, (2, 3, 4))
    arrays = {"scalar": np.array(2.5), "empty": np.zeros((0, 3)), "vector": np.arange(5)}
    for kind in "?BHILbhilefdFD":
        values = base + 1j * base[::-1] if kind in "FD" else base
        arrays[kind] = values.astype("<" + kind)
        arrays[kind + "-big-fortran"] = np.asfortranarray(values.astype(">" + kind))
    for index, (name, array) in enumerate(arrays.items()):
        (files / name).write_bytes(npy_bytes(array, version=(index % 3 + 1, 0)))
    files.read("npy")
    assert not files.errors
    for name, array in arrays.items():
        expected = array.astype(array.dtype.newbyteorder("="))
        if expected.dtype.kind == "c":
            expected = np.stack([expected.real, expected.imag], -1)
        np.testing.assert_array_equal(files.tensors[name]["array"].numpy(), expected, strict=True)


def test_bad_npy_files_are_refused(files):
    good = npy_bytes(np.arange(3))
    files.write_every_cut(good)
    (files / "huge").write_bytes(good.replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"))
    (files / "negative").write_bytes(good.replace(b"(3,), } ", b"(-3,), }"))
    (files / "longer").write_bytes(good + b"x")
    (files / "objects").write_bytes(npy_bytes(np.array([{}]), allow_pickle=True))
    (files / "records").write_bytes(npy_bytes(np.zeros(1, [("a", "f4")])))
    (files / "text").write_bytes(npy_bytes(np.array(["abc"])))
    np.savez(files / "archive.npz", np.arange(3))
    files.read("npy")
    assert not files.tensors
    files.assert_refused(
        {
            "huge": "cut short",
            "negative": "impossible shape",
            "longer": "1 bytes after",
            "objects": "no code is run",
            "records": "records",
            "text": "'<U3'",
            "archive.npz": "unzip",
        }
    )
