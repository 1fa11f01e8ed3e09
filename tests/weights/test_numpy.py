"""The readers of .npy and .npz files, against NumPy."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pytest

from tests.weights.read_files import needs_memory_cap

RANDOM = np.random.default_rng(0)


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
        if expected.dtype == np.complex128:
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
            "archive.npz": "read_npz",
        }
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_its_arrays_by_name(files, save):
    arrays = {
        "x": RANDOM.normal(size=(700, 500)),
        "labels": np.arange(7, dtype=">i2"),
        "masks/é.npy": np.asfortranarray(RANDOM.integers(0, 2, (3, 4)).astype(bool)),
        "zeros": np.zeros(3_000_000, np.uint8),
        "scalar": np.float32(2),
        "empty": np.zeros((0, 2)),
    }
    save(files / "named.npz", **arrays)
    save(files / "unnamed.npz", arrays["labels"], arrays["scalar"])
    save(files / "nothing.npz")
    files.read("npz")
    assert not files.errors
    for name, tensors in files.tensors.items():
        expected = np.load(files / name)
        assert set(tensors) == set(expected)
        for key, array in expected.items():
            native = array.astype(array.dtype.newbyteorder("="))
            np.testing.assert_array_equal(tensors[key].numpy(), native, strict=True)


def test_npz_arrays_that_are_no_tensors_are_named_and_can_be_left_out(files):
    np.savez(files / "objects.npz", x=np.arange(3), notes=np.array([{}]))
    np.savez(files / "text.npz", x=np.arange(3), classes=np.array(["ash"]))
    np.savez(files / "other.npz", y=np.arange(3))
    files.read("npz")
    files.assert_refused(
        {"objects.npz": "'notes', it holds Python objects", "text.npz": "'classes'"}
    )
    files.read("npz", "x")
    assert files.tensors["text.npz"]["x"].tolist() == [0, 1, 2]
    files.assert_refused({"other.npz": "no array 'x'; it has 'y'"})


def zip_claiming(stored, size, copies=1):
    """A zip file whose deflated members all lie in `stored`, and each claim `size` bytes."""
    sizes = struct.pack("<3I", 1, len(stored), size)
    local = b"PK\3\4" + struct.pack("<5H", 20, 0, 8, 0, 0) + sizes + struct.pack("<2H", 5, 0)
    entry = b"PK\1\2" + struct.pack("<6H", 20, 20, 0, 8, 0, 0) + sizes
    entry += struct.pack("<5H2I", 5, 0, 0, 0, 0, 0, 0)
    body = local + b"0.npy" + stored
    directory = b"".join(entry + b"%d.npy" % index for index in range(copies))
    end = struct.pack("<4H2IH", 0, 0, copies, copies, len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def deflated_zeros(megabytes):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (megabytes << 20,)}
    )
    packer = zlib.compressobj(wbits=-15)
    start = packer.compress(header.getvalue()) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + block * megabytes + packer.flush(), header.tell() + (megabytes << 20)


@needs_memory_cap
def test_bad_npz_files_are_refused(files, tmp_path):
    np.savez_compressed(tmp_path / "good.npz", x=np.arange(30))
    files.write_every_cut((tmp_path / "good.npz").read_bytes())
    np.savez(tmp_path / "plain.npz", x=np.frombuffer(b"sound", np.uint8))
    (files / "flipped").write_bytes(
        (tmp_path / "plain.npz").read_bytes().replace(b"sound", b"round")
    )
    stored, size = deflated_zeros(1)
    (files / "bomb").write_bytes(zip_claiming(*deflated_zeros(3000)))
    (files / "large").write_bytes(zip_claiming(*deflated_zeros(1500)))
    (files / "overlapping").write_bytes(zip_claiming(stored, size, copies=9))
    (files / "boasting").write_bytes(zip_claiming(stored, 1 << 30))
    (files / "short").write_bytes(zip_claiming(stored[:-30] + b"\xff" * 30, size))
    (files / "single").write_bytes(npy_bytes(np.arange(3)))
    with zipfile.ZipFile(files / "bzip2", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", npy_bytes(np.arange(3)))
    with zipfile.ZipFile(files / "document", "w") as archive:
        archive.writestr("word/document.xml", "")
    files.read("npz")
    assert not files.tensors
    files.assert_refused(
        {
            "flipped": "checksum of 'x.npy'",
            "bomb": "the limit for a file of its size is 2147483648",
            "large": "not enough memory",
            "overlapping": "claim more bytes than the file has",
            "boasting": "cannot hold",
            "short": "cannot be unpacked",
            "single": "read_npy",
            "bzip2": "compression method 12",
            "document": "'word/document.xml'",
        }
    )
