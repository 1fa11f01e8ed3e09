"""Makes image files: with Pillow, and from the formats' specifications where it cannot."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps


def numbers(*shape, below=256, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, below, shape).astype(dtype)


def noise(mode="RGB", height=13, width=19):
    image = Image.fromarray(numbers(height, width, 4))
    return (image if "A" in mode else image.convert("RGB")).convert(mode)


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def pillow(data, mode="unchanged", frame=0):
    """What Pillow reads, as [height, width, channels]."""
    image = Image.open(io.BytesIO(data))
    image.seek(frame)
    image = ImageOps.exif_transpose(image)
    if mode != "unchanged":
        image = image.convert("RGBA").convert(mode)
    return np.atleast_3d(np.asarray(image.convert("L") if image.mode == "1" else image))


def assert_same(got, expected):
    np.testing.assert_array_equal(got, np.atleast_3d(expected), strict=True)


def assert_as_pillow(read, data, slack=0):
    for mode in ("unchanged", "L", "RGB", "RGBA"):
        got, expected = read(data, mode), pillow(data, mode)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), mode
        np.testing.assert_allclose(got.astype(int), expected, atol=slack, err_msg=mode)


def packed(row, bits):
    """Numbers of `bits` bits each, from the highest bit down."""
    return np.packbits(row.reshape(-1, 1).astype(int) >> np.arange(bits)[::-1] & 1).tobytes()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(values, bits, color_type, before=b"", after=b"", interlaced=False, size=None):
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]
    rows = [row for y, x, down, right in passes for row in values[y::down, x::right] if row.size]
    pixels = zlib.compress(b"".join(b"\0" + packed(row, bits) for row in rows))
    header = struct.pack(">IIBBxxB", *(size or values.shape[1::-1]), bits, color_type, interlaced)
    chunks = [chunk(b"IHDR", header), before, chunk(b"IDAT", pixels), after, chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def tiff(*pages, order="<", bits=None, tile=None, planar=False, deflate=False):
    """Each page is an array of [height, width, channels], and the tags to add or replace."""
    data = bytearray(struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, 0))
    link = 4
    for values, more in pages:
        height, width, channels = values.shape
        down, right = tile or (5, width)
        if tile:
            values = np.pad(values, [(0, -height % down), (0, -width % right), (0, 0)])
        offsets, counts = [], []
        for plane in np.split(values, channels if planar else 1, axis=2):
            for y, x in np.ndindex(-(-height // down), -(-width // right)):
                part = plane[y * down : (y + 1) * down, x * right : (x + 1) * right]
                block = part.astype(part.dtype.newbyteorder(order)).tobytes()
                block = b"".join(packed(row, bits) for row in part) if bits else block
                offsets.append(len(data))
                data += zlib.compress(block) if deflate else block
                counts.append(len(data) - offsets[-1])
        tags = {256: [width], 257: [height], 258: [bits or values.itemsize * 8] * channels}
        tags |= {259: [8 if deflate else 1], 262: [1], 277: [channels], 284: [1 + planar]}
        tags[339] = ["uif".index(values.dtype.kind) + 1] * channels
        if tile:
            tags |= {322: [right], 323: [down], 324: offsets, 325: counts}
        else:
            tags |= {273: offsets, 278: [down], 279: counts}
        entries = []
        for tag, items in sorted((tags | more).items()):
            kind, code = (4, "I") if tag in (254, 256, 257, 273, 278, 322, 323, 324) else (3, "H")
            field = struct.pack(f"{order}{len(items)}{code}", *items)
            if len(field) > 4:
                data, field = data + field, struct.pack(order + "I", len(data))
            entries.append(struct.pack(order + "HHI4s", tag, kind, len(items), field))
        struct.pack_into(order + "I", data, link, len(data))
        data += struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4)
        link = len(data) - 4
    return bytes(data)


def bmp(size, bits, pixels, header=40, compression=0, masks=(), palette=(), gap=0):
    """`pixels` is bytes, or the bytes of each row in the file's order."""
    if not isinstance(pixels, bytes):
        pixels = b"".join(row + bytes(-len(row) % 4) for row in pixels)
    if header == 12:
        info = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        info = struct.pack("<IiiHHI12xI4x", header, *size, 1, bits, compression, len(palette))
        info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    info += b"".join(bytes(color[::-1]) + bytes(header != 12) for color in palette) + bytes(gap)
    start = 14 + len(info)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + info + pixels
