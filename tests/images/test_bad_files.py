"""Files that are cut short, corrupt, past a limit, or no image that can be read."""

import os
import struct

import pytest
from PIL import Image

from tests.images.files import bmp, noise, numbers, png, saved, tiff

MEMORY = 64 << 20
SMALL = noise("RGB", 8, 8)
WHOLE = {kind: saved(SMALL, kind) for kind in ("PNG", "JPEG", "WEBP", "TIFF", "BMP")}
WHOLE["lossless"] = saved(SMALL, "WEBP", lossless=True)
WHOLE["animated"] = saved(SMALL, "WEBP", save_all=True, append_images=[SMALL.rotate(90)])
WHOLE["palette"] = saved(SMALL.convert("P"), "TIFF", compression="tiff_lzw")
WHOLE["tiles"] = tiff((numbers(20, 8, 1, below=2), {}), tile=(16, 16), deflate=True)
WHOLE["runs"] = bmp((4, 2), 8, b"\4\1\0\0\4\0\0\1", compression=1, palette=numbers(2, 3))


@pytest.mark.parametrize("kind", WHOLE)
def test_every_cut_is_refused(read, kind):
    read(WHOLE[kind], frame=0)
    for size in range(len(WHOLE[kind])):
        read.error(WHOLE[kind][:size], frame=0)


def claiming(side):
    jpeg = WHOLE["JPEG"]
    frame = jpeg.index(b"\xff\xc0") + 5
    size = {256: [side], 257: [side], 278: [side]}
    return [
        png(numbers(2, 2), 8, 0, size=(side, side)),
        jpeg[:frame] + struct.pack(">HH", side, side) + jpeg[frame + 4 :],
        tiff((numbers(2, 2, 1), size), deflate=True),
        bmp((side, side), 24, bytes(64)),
    ]


def test_sizes_are_checked_before_memory_is_taken(read):
    for data in claiming(9000):
        assert "too small for 9000 x 9000" in read.error(data, memory=MEMORY)
    lossless = WHOLE["lossless"]
    webp = lossless[:21] + struct.pack("<I", 2**28 - 1) + lossless[25:]
    runs = bmp((60000, 60000), 8, b"\0\1", compression=1, palette=numbers(2, 3))
    for data in [*claiming(60000), webp, runs]:
        assert "max_pixels, is 134217728" in read.error(data, memory=MEMORY)


@pytest.mark.parametrize("kind", WHOLE)
def test_the_limit_is_exact(read, kind):
    height, width, _ = read(WHOLE[kind], frame=0).shape
    read(WHOLE[kind], frame=0, max_pixels=height * width)
    assert "max_pixels" in read.error(WHOLE[kind], frame=0, max_pixels=height * width - 1)


def test_a_small_tiff_cannot_claim_huge_tiles(read):
    data = tiff((numbers(2, 2, 1), {322: [1 << 16], 323: [1 << 16]}), tile=(16, 16), deflate=True)
    assert "16 for each of max_pixels" in read.error(data, memory=MEMORY)


def test_strips_that_all_point_at_the_same_bytes_are_refused(read):
    strips = 4000
    tags = {256: [1], 257: [strips], 259: [32773], 273: [8] * strips, 278: [1]}
    tags[279] = [60000] * strips
    assert "overlap" in read.error(tiff((numbers(250, 250, 1, below=1), tags)))


@pytest.mark.skipif("FIRESTEEL_TEST_PRELOAD" in os.environ, reason="ASan aborts with no memory")
def test_an_image_larger_than_memory_is_an_error_with_its_name(read):
    runs = bmp((11000, 11000), 8, b"\0\1", compression=1, palette=numbers(2, 3))
    assert "not enough memory" in read.error(runs, memory=MEMORY)


def test_damaged_pixels_are_refused(read):
    def damaged(data, start, filler):
        return data[:start] + filler + data[start + len(filler) :]

    assert "broken PNG" in read.error(damaged(WHOLE["PNG"], 100, b"oops"))
    assert "broken WebP" in read.error(damaged(WHOLE["lossless"], 25, b"\xff" * 20))
    for mode, compression, filler in (
        ("RGB", "tiff_adobe_deflate", b"oops"),
        ("RGB", "tiff_lzw", b"\xff" * 8),
        ("RGB", "jpeg", b"\xff\xd9"),
        ("1", "group4", bytes(20)),
    ):
        data = saved(noise(mode, 40, 40), "TIFF", compression=compression)
        assert "broken TIFF" in read.error(damaged(data, 100, filler)), compression
    too_long = bmp((4, 2), 8, b"\x09\1\0\1", compression=1, palette=numbers(2, 3))
    assert "passes the end of row 0" in read.error(too_long)


def test_other_files_are_named_for_what_they_are(read):
    assert "it is empty" in read.error(b"")
    assert "starts with '<!DOCTYPE html>" in read.error(b"<!DOCTYPE html><title>404</title>")
    assert "the GIF format; convert it" in read.error(saved(Image.new("P", (2, 2)), "GIF"))
    assert "the HEIC format" in read.error(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
