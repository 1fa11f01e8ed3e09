"""oracle.py FILE: writes where Python's optimizers take the problem of fused_test.cpp."""

import json
import sys

import torch

SETTINGS = {
    "sgd": (torch.optim.SGD, {}),
    "sgd momentum": (torch.optim.SGD, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    "sgd nesterov": (torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
    "adam": (torch.optim.Adam, {}),
    "adam amsgrad": (torch.optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "betas": (0.8, 0.5)}),
    "adamw": (torch.optim.AdamW, {}),
    "adamw amsgrad": (torch.optim.AdamW, {"amsgrad": True, "weight_decay": 0.3, "eps": 0.01}),
    "adagrad": (torch.optim.Adagrad, {}),
    "adagrad decay": (
        torch.optim.Adagrad,
        {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5},
    ),
}


def solve(kind, options):
    matrix = torch.arange(6.0).cos().reshape(2, 3).t().requires_grad_()
    vector = torch.arange(3.0).sin().requires_grad_()
    late = torch.ones(1, requires_grad=True)
    groups = [{"params": [matrix, late]}, {"params": [vector], "lr": 0.02}]
    optimizer = kind(groups, lr=0.1, foreach=False, **options)
    for step in range(8):
        optimizer.zero_grad()
        loss = (vector @ matrix - step).square().sum() / 10
        (loss + late.square().sum() if step >= 3 else loss).backward()
        optimizer.step()
    return torch.cat([matrix.flatten(), vector, late]).tolist()


with open(sys.argv[1], "w") as file:
    json.dump({name: solve(*setting) for name, setting in SETTINGS.items()}, file)
