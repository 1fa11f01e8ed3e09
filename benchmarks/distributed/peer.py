"""peer.py SYSTEM WORKLOAD: as bench_distributed, for PyTorch-Ignite with PyTorch's DDP."""

import sys
import time

import torch
import torch.distributed as dist
from ignite.engine import create_supervised_trainer
from workloads import make_workload


def next_count() -> int:
    steps = torch.tensor(int(sys.stdin.readline() or 0) if dist.get_rank() == 0 else 0)
    dist.all_reduce(steps)
    return int(steps)


def main() -> None:
    system, workload = sys.argv[1:]
    tuned = system == "ignite-tuned"
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, *whole, _ = make_workload(workload)
    inputs, targets = (part.chunk(dist.get_world_size())[dist.get_rank()] for part in whole)
    if tuned and inputs.dim() == 4:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    model = torch.nn.parallel.DistributedDataParallel(
        model, forward_sync_buffers=not tuned, gradient_as_bucket_view=tuned, static_graph=tuned
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=tuned or None)
    trainer = create_supervised_trainer(model, optimizer, torch.nn.CrossEntropyLoss())
    while steps := next_count():
        start = time.perf_counter()
        trainer.state.max_epochs = None  # Ignite's way to start a new run.
        trainer.run([(inputs, targets)] * steps, max_epochs=1, epoch_length=steps)
        if dist.get_rank() == 0:
            print(time.perf_counter() - start, trainer.state.output, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
