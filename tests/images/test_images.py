"""The readers of images, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.images.read_images import Files

RANDOM = np.random.default_rng(0)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def image_bytes(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def noise(height=13, width=19):
    return Image.fromarray(RANDOM.integers(0, 256, (height, width, 4), dtype=np.uint8))


def planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).astype(int)


def test_images_decode_as_in_pillow(files):
    images = {f"{mode}.png": (mode, "PNG", {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")}
    images |= {f"{mode}.jpg": (mode, "JPEG", {}) for mode in ("L", "RGB", "CMYK")}
    images["progressive.jpg"] = ("RGB", "JPEG", {"progressive": True, "subsampling": 0})
    images["transparent.png"] = ("P", "PNG", {"transparency": 3, "bits": 4})
    images["misnamed.jpg"] = ("RGB", "PNG", {})
    for name, (mode, kind, options) in images.items():
        source = noise() if "A" in mode else noise().convert("RGB")
        (files / name).write_bytes(image_bytes(source.convert(mode), kind, **options))
    deep = RANDOM.integers(0, 65536, (4, 5), dtype=np.uint16)
    Image.fromarray(deep).save(files / "deep.png")
    files.read("image")
    assert not files.errors
    np.testing.assert_array_equal(files.tensors["deep.png"]["L"][0].numpy(), deep >> 8)
    for name in images:
        rgba = Image.open(files / name).convert("RGBA")
        expected = {mode: rgba.convert(mode) for mode in ("L", "RGB", "RGBA")}
        expected["resized"] = expected["RGB"].resize((40, 7), Image.Resampling.BILINEAR)
        for mode, image in expected.items():
            slack = (mode == "resized") + (name == "CMYK.jpg")
            got = files.tensors[name][mode].numpy().astype(int)
            np.testing.assert_allclose(got, planes(image), atol=slack, err_msg=f"{name} {mode}")


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_every_cut_of_an_image_is_refused(files, kind):
    files.write_every_cut(image_bytes(noise(8, 8).convert("RGB"), kind))
    files.read("image")
    assert files.errors and not files.tensors


def test_images_that_claim_too_much_are_refused(files):
    png = image_bytes(noise(), "PNG")
    jpeg = image_bytes(noise().convert("RGB"), "JPEG")
    frame = jpeg.index(b"\xff\xc0") + 5
    for name, side in (("large", 9000), ("huge", 60000)):
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        checksum = struct.pack(">I", zlib.crc32(header))
        (files / f"{name}.png").write_bytes(png[:12] + header + checksum + png[33:])
        size = struct.pack(">HH", side, side)
        (files / f"{name}.jpg").write_bytes(jpeg[:frame] + size + jpeg[frame + 4 :])
    (files / "flipped.png").write_bytes(png[:100] + bytes([png[100] ^ 1]) + png[101:])
    (files / "other.gif").write_bytes(image_bytes(noise(), "GIF"))
    files.read("image")
    files.assert_refused(
        {
            "large.png": "too small for 9000 x 9000",
            "large.jpg": "too small for 9000 x 9000",
            "huge.png": "max_pixels",
            "huge.jpg": "max_pixels",
            "flipped.png": "broken PNG",
            "other.gif": "neither a PNG nor a JPEG",
        }
    )


def test_image_folders(files):
    names = "pets/dog/b.PNG pets/cat/old/a.png pets/cat/z.png pets/cat/._z.png pets/.git/x.png"
    names += " flat/a.png mixed/a.png mixed/cat/a.png looped/cat/a.png broken/cat/a.png"
    for shade, name in enumerate(names.split()):
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), shade).save(files / name, "PNG")
    (files / "pets/cat/notes.txt").write_text("not an image")
    (files / "looped/cat/again").symlink_to(files / "looped")
    (files / "broken/cat/b.png").write_text("not an image")
    (files / "empty").mkdir()
    files.read("image_folder")
    assert files.tensors["pets"]["labels"].tolist() == [0, 0, 1]
    assert files.tensors["pets"]["images"][:, 0, 0, 0].tolist() == [2, 1, 0]
    assert files.tensors["flat"]["labels"].tolist() == [0]
    files.assert_refused(
        {"mixed": "beside the folders", "looped": "a link", "broken": "b.png", "empty": "no .png"}
    )
