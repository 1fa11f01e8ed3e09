"""The types and layouts of TIFF."""

import numpy as np
import pytest
from PIL import Image

from tests.images.files import assert_as_pillow, assert_same, noise, numbers, pillow, saved, tiff

SUBFILE_TYPE, PHOTOMETRIC, ORIENTATION, COLOR_MAP, EXTRA_SAMPLES = 254, 262, 274, 320, 338
RGB = {PHOTOMETRIC: [2]}


@pytest.mark.parametrize(
    "dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
)
def test_every_type_in_every_layout(read, dtype):
    values = numbers(21, 37, 3 * int(dtype[1])).view(dtype)
    if dtype[0] == "f":
        values = np.nan_to_num(values)
    for order, tile, planar, deflate in np.ndindex(2, 2, 2, 2):
        layout = {"order": "<>"[order], "tile": tile and (16, 16), "planar": planar}
        assert_same(read(tiff((values, RGB), deflate=deflate, **layout)), values)
        gray = tiff((values[..., :1], {}), deflate=deflate, **layout)
        assert_same(read(gray, "L"), values[..., :1])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_depth_maps_that_pillow_writes(read, compression):
    for values in (np.float32([[0.25, -3e9], [np.nan, 80.5]]), np.int32([[-7, 2**24 + 1]])):
        data = saved(Image.fromarray(values), "TIFF", compression=compression)
        assert_same(read(data, "unchanged"), values)
        assert_same(read(data), np.dstack([values] * 3))


def test_gray_and_alpha_of_floats(read):
    values = numbers(4, 6, 3, dtype=np.float32) / 255
    data = tiff((values, RGB))
    np.testing.assert_allclose(read(data, "L")[..., 0], values @ [0.299, 0.587, 0.114], atol=1e-4)
    assert (read(data, "RGBA")[..., 3] == 1).all()


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_few_bits_either_way_up_and_as_a_palette(read, bits):
    values = numbers(21, 37, 1, below=2**bits)
    palette = {PHOTOMETRIC: [3], COLOR_MAP: (numbers(3 * 2**bits, dtype=int) * 257).tolist()}
    for tags in ({}, {PHOTOMETRIC: [0]}, palette):
        for tile in (None, (16, 16)):
            assert_as_pillow(read, tiff((values, tags), bits=bits, tile=tile, deflate=True))
    assert_same(read(tiff((values, palette), bits=bits), "unchanged"), values)


def test_12_bits_keep_their_values(read):
    values = numbers(7, 9, 1, below=4096, dtype=np.uint16)
    data = tiff((values, {}), bits=12)
    assert_same(pillow(data), values)
    assert_same(read(data, "L"), values)
    assert_same(read(tiff((values, {PHOTOMETRIC: [0]}), bits=12), "L"), 4095 - values)


def test_a_fourth_channel_is_what_its_tag_says(read):
    values = numbers(7, 9, 4)
    values[..., 3] |= 1
    values[..., :3] = np.minimum(values[..., :3], values[..., 3:])
    for premultiplied_or_not in (1, 2):
        assert_as_pillow(read, tiff((values, RGB | {EXTRA_SAMPLES: [premultiplied_or_not]})))
    assert_as_pillow(read, tiff((values, RGB)))
    infrared = tiff((values, RGB | {EXTRA_SAMPLES: [0]}))
    assert_same(read(infrared, "unchanged"), values)
    assert_same(read(infrared, "RGBA"), pillow(infrared, "RGBA"))


@pytest.mark.parametrize("bands", [2, 3, 13])
def test_bands_are_not_taken_for_colors(read, bands):
    values = numbers(7, 9, bands, below=65536, dtype=np.uint16)
    for tags in ({}, {EXTRA_SAMPLES: [0] * (bands - 1)}):
        data = tiff((values, tags), planar=True)
        assert_same(read(data, "unchanged"), values)
        assert f"{bands} channels" in read.error(data)
        assert "ImageMode::unchanged" in read.error(data, "L")


def test_previews_are_no_pages(read):
    full, preview = (numbers(8, 8, 1), {}), (numbers(4, 4, 1), {SUBFILE_TYPE: [1]})
    for pages in ((full, preview, preview), (preview, full)):
        assert_same(read(tiff(*pages), "L"), full[0])
    assert "only a preview" in read.error(tiff(preview))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_becomes_rgb(read, orientation):
    tags = {"compression": "tiff_lzw", "tiffinfo": {ORIENTATION: orientation}}
    assert_as_pillow(read, saved(noise("YCbCr"), "TIFF", **tags))


def test_unknown_tags_do_no_harm_and_unknown_pixels_are_refused(read):
    values = numbers(4, 4, 1)
    assert_same(read(tiff((values, {65000: [1]})), "L"), values)
    assert "convert it to RGB" in read.error(saved(Image.new("LAB", (4, 4)), "TIFF"))
    assert "compression 34712" in read.error(tiff((values, {259: [34712]})))
    assert "24-bit samples" in read.error(tiff((values, {}), bits=24))
