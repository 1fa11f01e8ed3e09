"""oracle.py FILE: writes where Python's optimizers take the problems of this folder's tests."""

import json
import sys

import torch

torch.sparse.check_sparse_tensor_invariants.enable()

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


def complex_term(weight, x):
    return (weight.conj() * (1 + 2j) - x).abs().square().mean()


def sparse_term(weight, x):
    rows = torch.tensor([x, 2 * x, x]) % 5
    return (torch.nn.functional.embedding(rows, weight, sparse=True) - x).square().mean()


def train(term, kind, options):
    """As in gradient_kinds_test.cpp. A loss scale that is a power of 2 changes no result."""
    reals = [(torch.arange(10.0) + shift).cos().reshape(5, 2) for shift in (0, 0.5)]
    weights = [torch.view_as_complex(x) if term is complex_term else x for x in reals]
    optimizer = kind([weights[0].requires_grad_()], lr=0.1, foreach=False, **options)
    for window in range(6):
        if window == 2:
            optimizer.add_param_group({"params": [weights[1].requires_grad_()], "lr": 0.02})
        trained = [weight for weight in weights if weight.requires_grad]
        optimizer.zero_grad()
        for x in (2 * window, 2 * window + 1):
            (sum(term(weight, x + i) for i, weight in enumerate(trained)) / 2).backward()
        norm = torch.cat([weight.grad.to_dense() for weight in trained]).norm()
        for weight in trained:
            weight.grad = weight.grad.resolve_conj() * min(1, 4 / (norm.item() + 1e-6))
        optimizer.step()
    return torch.cat(reals).flatten().tolist()


results = {name: solve(*setting) for name, setting in SETTINGS.items()}
for name in ("sgd nesterov", "adam", "adamw amsgrad", "adagrad decay"):
    results[f"complex {name}"] = train(complex_term, *SETTINGS[name])
for name in ("sgd", "sgd nesterov", "adagrad"):
    results[f"sparse {name}"] = train(sparse_term, *SETTINGS[name])
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
