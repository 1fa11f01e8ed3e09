"""What each format holds, against Pillow or the numbers that went into the file."""

import struct

import numpy as np
import pytest
from PIL import Image

from tests.images.files import (
    assert_as_pillow,
    assert_same,
    bmp,
    chunk,
    noise,
    numbers,
    packed,
    pillow,
    png,
    saved,
)

KINDS = [("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
KINDS += [("PNG", "P", {"transparency": 3, "bits": 4}), ("PNG", "L", {"transparency": 99})]
KINDS += [("PNG", "P", {"transparency": bytes(range(200))})]
KINDS += [("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")]
KINDS += [("JPEG", "RGB", {"progressive": True, "subsampling": 0})]
KINDS += [("MPO", "RGB", {"save_all": True, "append_images": [noise("RGB", 4, 4)]})]
KINDS += [("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (0, 1)]
KINDS += [("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK")]
KINDS += [("TIFF", "RGB", {"compression": c}) for c in ("tiff_lzw", "packbits", "jpeg", "zstd")]
KINDS += [("TIFF", "RGB", {"compression": "tiff_adobe_deflate", "tiffinfo": {317: 2}})]
KINDS += [("TIFF", "1", {"compression": "group4"}), ("TIFF", "L", {"big_tiff": True})]
KINDS += [("TIFF", "YCbCr", {"compression": "jpeg"})]
KINDS += [("BMP", mode, {}) for mode in ("L", "P", "RGB", "RGBA")]


@pytest.mark.parametrize(("kind", "mode", "options"), KINDS)
def test_every_mode_is_as_in_pillow(read, kind, mode, options):
    image = noise("P").convert("PA") if mode == "PA" else noise(mode)
    assert_as_pillow(read, saved(image, kind, **options))


def test_resize_is_as_in_pillow(read):
    expected = noise().resize((40, 7), Image.Resampling.BILINEAR)
    got = read(saved(noise(), "PNG"), resize=[7, 40])
    np.testing.assert_allclose(got.astype(int), np.asarray(expected), atol=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_depth_map_keeps_its_16_bits(read, kind):
    depths = np.array([[[40], [250]], [[1000], [4095]]], np.uint16)
    data = saved(Image.fromarray(depths[..., 0]), kind)
    assert_same(read(data), depths.repeat(3, 2))
    assert_same(read(data, "L"), depths)
    assert_same(read(data, "unchanged"), depths)
    assert_same(read(data, "RGBA"), np.dstack([depths] * 3 + [np.full_like(depths, 65535)]))
    np.testing.assert_allclose(read(data, "L", to_float=True), depths / 65535, rtol=1e-6)


@pytest.mark.parametrize("interlaced", [False, True])
def test_16_bit_colors_and_alpha(read, interlaced):
    values = numbers(9, 11, 4, below=65536, dtype=np.uint16)
    rgba = png(values, 16, 6, interlaced=interlaced)
    assert_same(read(rgba, "unchanged"), values)
    assert_same(read(rgba), values[..., :3])
    gray = read(png(values[..., :3], 16, 2, interlaced=interlaced), "L")
    np.testing.assert_allclose(gray[..., 0], values[..., :3] @ [0.299, 0.587, 0.114], atol=1.5)
    gray_and_alpha = png(values[..., :2], 16, 4, interlaced=interlaced)
    assert_same(read(gray_and_alpha, "unchanged"), values[..., :2])
    assert_same(read(gray_and_alpha, "RGBA"), values[..., [0, 0, 0, 1]])


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_palette_gives_its_indices_and_gray_fills_a_byte(read, bits, interlaced):
    values = numbers(9, 11, below=2**bits)
    palette = chunk(b"PLTE", numbers(2**bits, 3).tobytes())
    for before in (palette, palette + chunk(b"tRNS", b"\x07")):
        mask = png(values, bits, 3, before, interlaced=interlaced)
        assert_same(read(mask, "unchanged"), values)
        assert_as_pillow(read, mask)
    assert_as_pillow(read, png(values, bits, 0, interlaced=interlaced))


def exif_of(orientation, order="<"):
    exif = Image.Exif()
    exif.endian = order
    exif.update({271: "a phone", 274: orientation})
    return exif


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_images_are_upright(read, kind, orientation):
    for order in "<>":
        data = saved(noise(), kind, exif=exif_of(orientation, order))
        assert read(data).shape == ((19, 13, 3) if orientation > 4 else (13, 19, 3))
        assert_as_pillow(read, data)
        assert_same(read(data, upright=False), pillow(saved(noise(), kind)))


def test_exif_is_found_after_other_data(read):
    exif = exif_of(6).tobytes()
    values = numbers(3, 5, below=65536, dtype=np.uint16)
    assert_same(read(png(values, 16, 0, after=chunk(b"eXIf", exif[6:])), "L"), np.rot90(values, -1))
    jpeg = saved(noise(), "JPEG")
    segments = [b"http://ns.adobe.com/xap/1.0/\0<x/>", exif]
    app1 = b"".join(b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data for data in segments)
    assert_same(read(jpeg[:2] + app1 + jpeg[2:]), np.rot90(pillow(jpeg), -1))


def test_broken_exif_leaves_the_image_as_it_is(read):
    stored = pillow(saved(noise(), "JPEG"))
    broken = [exif_of(0).tobytes(), exif_of(9).tobytes(), b"Exif\0\0II*\0\xff\xff\xff\xff"]
    for exif in broken + [exif_of(6).tobytes()[:size] for size in range(1, 37)]:
        assert_same(read(saved(noise(), "JPEG", exif=exif)), stored)


@pytest.mark.parametrize("kind", ["TIFF", "WEBP"])
def test_one_of_several_frames_must_be_chosen(read, kind):
    frames = [noise("RGBA") for _ in range(3)]
    frames[1].paste((9, 9, 9, 255), (2, 2, 6, 6))
    frames[2].paste((200, 9, 9, 99), (8, 4, 12, 8))
    data = saved(frames[0], kind, save_all=True, append_images=frames[1:], lossless=True)
    assert "3 pages or frames; choose one with .frame" in read.error(data)
    for frame in range(3):
        assert_same(read(data, "RGBA", frame=frame), pillow(data, "RGBA", frame))
    for frame in (-1, 3):
        assert f"from 0 to 2, got {frame}" in read.error(data, frame=frame)


def test_an_animated_png_gives_its_still_image(read):
    data = saved(noise(), "PNG", save_all=True, append_images=[noise().rotate(180)])
    assert_same(read(data), np.asarray(noise()))
    assert ".frame" in read.error(data, frame=1)


@pytest.mark.parametrize("header", [12, 40, 108, 124])
@pytest.mark.parametrize("bits", [1, 4, 8])
def test_bmp_palettes(read, bits, header):
    indices, palette = numbers(5, 11, below=2**bits), numbers(2**bits, 3)
    rows = [packed(row, bits) for row in indices]
    data = bmp((11, 5), bits, rows[::-1], header, palette=palette)
    assert_same(read(data, "unchanged"), indices)
    assert_as_pillow(read, data)
    if header > 12:
        top_down = bmp((11, -5), bits, rows, header, palette=palette, gap=6)
        assert_same(read(top_down), palette[indices])


@pytest.mark.parametrize(
    ("bits", "header", "masks"),
    [
        (16, 40, ()),
        (24, 12, ()),
        (24, 124, ()),
        (32, 108, ()),
        (16, 40, (0xF800, 0x7E0, 0x1F)),
        (16, 56, (0xF800, 0x7E0, 0x1F, 0)),
        (32, 52, (0xFF000000, 0xFF0000, 0xFF00)),
        (32, 56, (0xFF000000, 0xFF0000, 0xFF00, 0xFF)),
        (32, 124, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
    ],
)
def test_bmp_colors(read, bits, header, masks):
    rows = [row.tobytes() for row in numbers(5, 7 * bits // 8)]
    for height in (5, -5) if header > 12 else (5,):
        assert_as_pillow(read, bmp((7, height), bits, rows, header, 3 * bool(masks), masks, gap=2))


def test_bmp_run_lengths(read):
    palette = numbers(16, 3)
    # A run and three single pixels; the row's end; a move; a run; the image's end.
    for bits, runs, rows in (
        (8, "0207 0003010203 00 0000 00020101 0309 0001", ([7, 7, 1, 2, 3], [0, 9, 9, 9, 0])),
        (4, "0278 00031230 0000 00020101 039a 0001", ([7, 8, 1, 2, 3], [0, 9, 10, 9, 0])),
    ):
        data = bmp((5, 3), bits, bytes.fromhex(runs), compression=8 // bits, palette=palette)
        indices = np.array([rows[1], [0] * 5, rows[0]], np.uint8)
        assert_same(read(data, "unchanged"), indices)
        assert_same(read(data), palette[indices])
