"""Which files of a folder are its images, and which classes they get."""

import numpy as np
import pytest
from PIL import Image

from tests.images.files import saved

TREES = ["ash", "elm", "oak"]


def shade(value, kind="PNG"):
    return saved(Image.new("L", (2, 2), value), kind, lossless=True)


def write(root, files):
    """`files` is bytes by name, or the names of PNGs with spaces between them."""
    if isinstance(files, str):
        files = {name: shade(value) for value, name in enumerate(files.split())}
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def test_every_image_is_found_and_read_by_content(read, tmp_path):
    kinds = {"a.PNG": "PNG", "b.jfif": "JPEG", "c.JPEG": "JPEG", "d.webp": "WEBP", "e.jpg": "WEBP"}
    kinds |= {"f.bmp": "BMP", "g.tif": "TIFF", "h.TIFF": "TIFF", "i": "JPEG", "j.jpg_large": "PNG"}
    kinds |= {"k.heic": "JPEG", "l.png?w=200": "BMP"}
    files = {name: shade(10 * i, kind) for i, (name, kind) in enumerate(kinds.items())}
    files |= {".DS_Store": b"\0\0\0\1Bud1", "._a.jpg": b"\0\5\x16\7", "Thumbs.db": b"\xd0\xcf\x11"}
    files |= {
        "a.txt": b"BMW 0.5 0.5 0.25 0.25\n",
        "a.xml": b"<a/>",
        "LICENSE": b"",
        "b.txt": b"P5\n",
    }
    files |= {"@eaDir/a.PNG/thumb.jpg": shade(1), "__MACOSX/a.png": b""}
    write(tmp_path / "cat", files)
    write(tmp_path, {"labels.csv": b"a,b\n", ".git/x.png": shade(1)})
    folder = read.folder(tmp_path)
    assert (folder["classes"], folder["names"]) == (["cat"], list(kinds))
    assert folder["values"][:, 0, 0, 0].tolist() == list(range(0, 120, 10))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.gif", shade(0, "GIF"), "GIF"),
        ("b", shade(0, "GIF"), "GIF"),
        ("b.jpg", shade(0, "GIF"), "GIF"),
        ("b.HEIC", b"\0\0\0\x18ftypheic", "HEIC"),
        ("b.bin", b"\0\0\0\x1cftypavif", "AVIF"),
        ("b.pgm", shade(0, "PPM"), "Netpbm"),
        ("b.tga", shade(0, "TGA"), "TGA"),
        ("IM0001", bytes(128) + b"DICM", "DICOM"),
        ("b.png", b"not an image", "not a PNG"),
        ("b.webp", b"", "empty"),
    ],
)
def test_an_image_that_cannot_be_read_is_an_error(read, tmp_path, name, data, cause):
    write(tmp_path / "cat", {"a.png": shade(0), name: data})
    error = read.folder(tmp_path)["error"]
    assert f"cat/{name}: " in error and cause in error


def test_nested_linked_and_empty_folders(read, tmp_path):
    write(tmp_path, "pets/dog/b.png pets/cat/old/a.png pets/cat/z.png store/fox/c.png")
    (tmp_path / "pets/cow").mkdir()
    (tmp_path / "pets/fox").symlink_to("../store/fox")
    (tmp_path / "pets/dog/linked").symlink_to("../../store/fox/c.png")
    folder = read.folder(tmp_path / "pets")
    assert folder["classes"] == ["cat", "cow", "dog", "fox"]
    assert folder["labels"] == [0, 0, 2, 2, 3]
    assert folder["values"][:, 0, 0, 0].tolist() == [2, 1, 0, 3, 3]


def test_bad_folders(read, tmp_path):
    write(tmp_path, "mixed/a.png mixed/cat/a.png looped/cat/a.png dead/cat/a.png lost/cat/a.png")
    (tmp_path / "looped/cat/again").symlink_to(tmp_path / "looped")
    (tmp_path / "dead/st.bernard").symlink_to("unmounted")
    (tmp_path / "lost/cat/b.jpg").symlink_to("gone")
    (tmp_path / "empty/cat").mkdir(parents=True)
    causes = {"mixed": "beside the folders", "looped": "a folder that holds it", "empty": "no PNG"}
    causes |= {
        "dead": "st.bernard' is a link",
        "lost": "b.jpg' is a link",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        error = read.folder(tmp_path / name)["error"]
        assert name in error and cause in error


def test_8_and_16_bits_together_get_one_scale_or_an_error(read, tmp_path):
    deep = saved(Image.fromarray(np.full((2, 2), 51 * 257, np.uint16)), "PNG")
    write(tmp_path, {"a/8.png": shade(51), "a/16.png": deep})
    np.testing.assert_allclose(read.folder(tmp_path, resize=[3, 3], to_float=True)["values"], 0.2)
    assert "transforms::to_float" in read.folder(tmp_path)["other_error"]


@pytest.fixture
def trees(tmp_path):
    write(tmp_path / "train", "ash/a.png elm/a.png oak/a.png .ipynb_checkpoints/a.png")
    return tmp_path


@pytest.mark.parametrize("name", ["val", "valid", "validation", "test", "Val", "TEST"])
def test_held_out_images_take_the_classes_of_train(read, trees, name):
    root = trees / name
    write(root, "ash/a.png oak/a.png")
    places = [(root, "/"), (f"{root}//", "/"), (f"{root}/.", "/"), (name, trees), (".", root)]
    for path, cwd in [*places, ("..", root / "oak"), (f"../{name}/", trees / "train")]:
        folder = read.folder(path, cwd=str(cwd))
        assert (folder["classes"], folder["labels"]) == (TREES, [0, 2]), path


def test_links_to_and_from_held_out_images(read, trees):
    write(trees, "disk/2024/oak/a.png test/oak/a.png")
    (trees / "train").rename(trees / "Train")
    (trees / "val").symlink_to("disk/2024")
    (trees / "disk/latest").symlink_to("../test")
    for path in ("val", "val/", "disk/latest"):
        assert read.folder(f"{trees}/{path}")["labels"] == [2]


def test_a_class_that_train_lacks_is_an_error(read, trees):
    write(trees, "val/ash/a.png val/yew/a.png")
    error = read.folder(trees / "val")["error"]
    assert "'yew'" in error and "train' has only 'ash', 'elm', 'oak'" in error
    assert read.folder(trees / "val", classes=[*TREES, "yew"])["labels"] == [0, 3]


def test_other_roots_have_their_own_classes_or_those_given(read, trees):
    write(trees, "winter/ash/a.png winter/oak/a.png alone/val/oak/a.png test/unlabeled.png")
    assert read.folder(trees / "winter")["labels"] == [0, 1]
    assert read.folder(trees / "alone/val")["labels"] == [0]
    assert read.folder(trees / "test")["classes"] == ["test"]
    assert read.folder(trees / "winter", classes=TREES)["labels"] == [0, 2]
    assert read.folder(trees / "winter", classes=["oak", "ash"])["labels"] == [1, 0]
    assert read.folder(trees / "winter/oak", classes=TREES)["labels"] == [2]
    assert "the class 'oak'" in read.folder(trees / "winter", classes=["ash"])["error"]
    assert "'ash' twice" in read.folder(trees / "winter", classes=["ash", "ash"])["error"]
