"""Fine-tunes timm's pretrained ResNet-18 from a folder of images."""

import json
import random

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw
from pytest import approx

from tests.command.support import export, loaded, train

SHAPES = ["ellipse", "rectangle", "triangle"]


def draw(root, count, pick):
    for shape in SHAPES:
        (root / shape).mkdir(parents=True)
        for i in range(count):
            image = Image.new("RGB", (96, 96), tuple(pick(0, 100) for _ in range(3)))
            left, top, right, bottom = pick(4, 30), pick(4, 30), pick(62, 92), pick(62, 92)
            pen, color = ImageDraw.Draw(image), tuple(pick(130, 255) for _ in range(3))
            if shape == "triangle":
                pen.polygon([left, bottom, right, bottom, pick(left, right), top], color)
            else:
                getattr(pen, shape)([left, top, right, bottom], color)
            image.save(root / shape / f"{i}.png")


def test_it_learns_and_python_agrees(tmp_path, out):
    pick = random.Random(0).randint
    draw(tmp_path / "shapes/train", 40, pick)
    draw(tmp_path / "shapes/val", 10, pick)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=3).train()
    file = export(model, tmp_path / "model.pt2", {"x": torch.ones(2, 3, 96, 96)})
    flags = "--loss cross_entropy --batch-size 16 --epochs 4 --augment flip,crop"
    result = train(file, tmp_path / "shapes", out, flags)
    print(result)
    assert result["accuracy"] > 0.9

    recipe = json.loads((out / "data.json").read_text())
    paths = sorted(tmp_path.glob("shapes/val/*/*.png"))
    pixels = np.stack([Image.open(path) for path in paths]) / 255
    x = torch.tensor((pixels - recipe["mean"]) / recipe["std"]).float().permute(0, 3, 1, 2)
    y = torch.tensor([recipe["classes"].index(path.parent.name) for path in paths])
    loss = torch.nn.functional.cross_entropy(loaded(model, out)(x), y)
    assert result["loss"] == approx(loss.item(), rel=1e-3, abs=1e-5)
