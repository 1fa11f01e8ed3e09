"""CSV files and folders of images as data."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from torch import nn
from torch.nn import functional as F

from tests.command.support import (
    PLAIN,
    assert_same_weights,
    export,
    loaded,
    plain_loop,
    refusal,
    train,
)

CLASSES = "--loss cross_entropy"
TREES = "height,soil,age,kind\n" + "".join(
    f"{i / 4},{['sand', 'clay'][i % 2]},{i % 5},{['oak', 'ash', 'elm'][i % 3]}\n" for i in range(12)
)


def written(path, text):
    path.write_text(text)
    return path


def test_a_table_and_one_with_other_columns_and_fewer_labels(points, out, tmp_path):
    """The model takes 4 numbers, so the soil is one-hot. The first column is pandas' index."""
    other = written(tmp_path / "b.CSV", "\ufeffkind;id;age;soil;height\r\noak;x;2;sand;1,5\r\n")
    flags = f"{CLASSES} {PLAIN} --validation {other} --keep last"
    indexed = "".join(f"{i or ''},{line}\n" for i, line in enumerate(TREES.splitlines()))
    result = train(points.file, written(tmp_path / "a.csv", indexed), out, flags)
    batch = {
        "input": torch.tensor([[i / 4, i % 2, 1 - i % 2, i % 5] for i in range(12)]),
        "target": torch.tensor([2, 0, 1] * 4),
    }
    model = plain_loop(points.model(), [batch], points.loss, 3)
    assert_same_weights(loaded(points.model(), out), model)
    held_out = {"input": torch.tensor([[1.5, 0, 1, 2]]), "target": torch.tensor([2])}
    assert result["loss"] == approx(points.loss(model, held_out).item(), rel=1e-5)
    assert json.loads((out / "data.json").read_text()) == {
        "columns": ["height", "soil", "age"],
        "target": ["kind"],
        "categories": {"soil": ["clay", "sand"]},
        "one_hot": True,
        "classes": ["ash", "elm", "oak"],
    }


def test_chosen_columns_with_a_gap_predict_a_number(out, tmp_path):
    def line():
        torch.manual_seed(0)
        return nn.Linear(2, 1)

    file = export(line(), tmp_path / "line.pt2", {"input": torch.ones(2, 2)})
    data = written(tmp_path / "a.csv", "y,a,id,b\n1,2,7,3\n2,,8,1\n0,1,9,1\n")
    flags = f"{PLAIN} --loss mse --target y --columns b,a"
    assert "--missing" in refusal(file, data, out, flags)
    train(file, data, out, f"{flags} --missing -1")
    x, y = torch.tensor([[3.0, 2], [1, -1], [1, 1]]), torch.tensor([[1.0], [2], [0]])
    model = plain_loop(line(), [x], lambda model, x: F.mse_loss(model(x), y), 3)
    assert_same_weights(loaded(line(), out), model)
    flags = "--loss mse --target a --columns b,y --missing 0"
    assert "sample 2 of" in refusal(file, data, tmp_path / "other", flags)


@pytest.mark.parametrize(
    "text, flags, expected",
    [
        (TREES + "1,clay,2,yew\n", CLASSES, "has 4 classes, 'ash', 'elm', 'oak', 'yew'"),
        ("a,b,c,d,e\n1,2,3,4,1\n2,3,4,5,3\n", CLASSES, "give --categorical e"),
        (TREES, "--loss mse", "the column 'kind'"),
        ("a,b,target\n1,2,0\n3,4,1\n", CLASSES, "has 2 columns for it, 'a', 'b'"),
    ],
    ids=["classes", "numbers", "labels", "width"],
)
def test_a_table_that_does_not_fit(points, out, tmp_path, text, flags, expected):
    assert expected in refusal(points.file, written(tmp_path / "a.csv", text), out, flags)


def seer():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(2 * 4 * 6, 3))


@pytest.fixture(scope="module")
def seer_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("seer") / "seer.pt2"
    return export(seer(), path, {"input": torch.ones(2, 3, 6, 8)})


def write_images(root, labels):
    """Of the model's height and 2 pixels wider. Returns the batch that it should get."""
    pixels = torch.randint(256, (len(labels), 6, 10, 3), dtype=torch.uint8)
    for i, label in enumerate(labels):
        folder = root / ["ant", "bee", "cat", "dog"][label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[i].numpy()).save(folder / f"{i}.png")
    x = (pixels[:, :, 1:9] / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    return {"input": x.permute(0, 3, 1, 2), "target": torch.tensor(labels)}


def test_images_with_a_validation_folder_that_lacks_classes(points, seer_file, out, tmp_path):
    batch = write_images(tmp_path / "pets/train", [0, 0, 1, 1, 2, 2])
    held_out = write_images(tmp_path / "pets/val", [2, 2])
    result = train(seer_file, tmp_path / "pets", out, f"{CLASSES} {PLAIN} --keep last")
    model = plain_loop(seer(), [batch], points.loss, 3)
    assert_same_weights(loaded(seer(), out), model)
    assert result["loss"] == approx(points.loss(model, held_out).item(), rel=1e-4)
    described = json.loads((out / "data.json").read_text())
    assert (described["classes"], described["width"]) == (["ant", "bee", "cat"], 8)

    write_images(tmp_path / "pets/train", [0])
    assert "other data" in refusal(seer_file, tmp_path / "pets", out, CLASSES)


def test_only_training_images_are_augmented(points, seer_file, out, tmp_path):
    batch = write_images(tmp_path / "pets", [0] * 4 + [1] * 4)
    flags = f"{CLASSES} --lr 0 --augment flip,crop --validation {tmp_path}/pets --epochs 1"
    loss = points.loss(seer(), batch).item()
    assert train(seer_file, tmp_path / "pets", out, flags)["loss"] == approx(loss, rel=1e-5)
    [row] = [row for row in (out / "metrics.csv").read_text().split() if "epoch_loss" in row]
    assert float(row.split(",")[-1]) != approx(loss, rel=1e-3)


def test_images_of_any_size_and_depth(seer_file, out, tmp_path):
    write_images(tmp_path / "pets", [0, 1])
    Image.new("L", (3000, 1)).save(tmp_path / "pets/ant/strip.png")
    Image.new("RGB", (31, 57)).save(tmp_path / "pets/ant/tall.jpg")
    Image.fromarray(np.full((3, 3), 60000, np.uint16)).save(tmp_path / "pets/bee/deep.png")
    assert train(seer_file, tmp_path / "pets", out, CLASSES)["training_samples"] == 5


def test_images_that_do_not_fit(points, seer_file, out, tmp_path):
    write_images(tmp_path / "pets", [0, 1, 2, 3])
    assert "with a head for 4" in refusal(seer_file, tmp_path / "pets", out, CLASSES)
    assert "takes 'input' [any, 4]" in refusal(points.file, tmp_path / "pets", out, CLASSES)
    flags = f"{CLASSES} --image-size 32"
    assert "[any, 3, 6, 8]" in refusal(seer_file, tmp_path / "pets", out, flags)
