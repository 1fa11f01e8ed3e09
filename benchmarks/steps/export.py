"""export.py FOLDER WORKLOAD...: writes each model as FOLDER/WORKLOAD.pt2, for any size of batch."""

import sys
from pathlib import Path

import torch
from workloads import make_workload

for name in sys.argv[2:]:
    torch.manual_seed(0)
    model, inputs, targets, loss = make_workload(name)
    example = (inputs, targets) if loss is None else (inputs,)
    shapes = [{0: torch.export.Dim.DYNAMIC} for _ in example]
    program = torch.export.export(model, example, dynamic_shapes=shapes)
    torch.export.save(program, Path(sys.argv[1], f"{name}.pt2"))
