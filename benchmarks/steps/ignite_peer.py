"""ignite_peer.py SYSTEM WORKLOAD: as bench_steps, for PyTorch-Ignite."""

import sys
import time

import torch
from ignite.engine import create_supervised_trainer
from workloads import make_workload


def main() -> None:
    system, workload = sys.argv[1:]
    torch.set_num_threads(2)
    torch.manual_seed(0)
    model, inputs, targets = make_workload(workload)
    tuned = system == "ignite-tuned"
    if tuned and inputs.dim() == 4:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=tuned or None)
    trainer = create_supervised_trainer(model, optimizer, torch.nn.CrossEntropyLoss())
    for line in sys.stdin:
        data = [(inputs, targets)] * int(line)
        trainer.state.max_epochs = None  # Ignite's way to start a new run.
        start = time.perf_counter()
        trainer.run(data, max_epochs=1, epoch_length=len(data))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
