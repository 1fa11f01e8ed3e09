"""ignite_peer.py SYSTEM WORKLOAD DEVICE: as bench_steps, for PyTorch-Ignite."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from ignite.engine import Engine, Events, create_supervised_trainer
from serve import serve
from workloads import make_workload


def serve_engine(engine: Engine, batch: Any, wait: Callable[[], None] = lambda: None) -> None:
    def take_steps(steps: int) -> float:
        engine.state.max_epochs = None  # Ignite's way to start a new run.
        engine.run([batch] * steps, max_epochs=1, epoch_length=steps)
        wait()
        return float(engine.state.output)

    serve(take_steps)


def serve_trainer(system: str, workload: str, device: torch.device) -> None:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    if system == "torch-xla":
        import torch_xla

        device, wait = torch_xla.device(), torch_xla.core.xla_model.wait_device_ops
    *parts, loss = make_workload(workload)
    model, inputs, targets = (part.to(device) for part in parts)
    tuned = system in ("ignite-tuned", "ignite-compile")
    if tuned and inputs.dim() == 4:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    # With its step count on the host, AdamW would make XLA compile each step anew.
    capturable = system == "torch-xla"
    optimizer = torch.optim.AdamW(
        model.parameters(), 1e-3, fused=tuned or None, capturable=capturable
    )
    options: dict[str, Any] = {"device": device}
    if tuned and device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        # By default Ignite reads each loss, which waits for the GPU.
        options["output_transform"] = lambda x, y, y_pred, loss: loss.detach()
    if system == "ignite-compile":
        # That mode launches CUDA graphs.
        model = torch.compile(model, mode="reduce-overhead" if device.type == "cuda" else None)
    if loss is not None:
        trainer = create_supervised_trainer(model, optimizer, loss, **options)
        serve_engine(trainer, (inputs, targets), wait)
    else:
        trainer = create_supervised_trainer(
            model, optimizer, lambda own, _: own, model_fn=lambda model, x: model(*x), **options
        )
        serve_engine(trainer, ((inputs, targets), targets), wait)


def main() -> None:
    system, workload, device = sys.argv[1:]
    torch.set_num_threads(2)
    torch.manual_seed(0)
    if workload == "engine":
        engine = Engine(lambda _, batch: batch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda _: None)
        serve_engine(engine, 0)
    else:
        serve_trainer(system, workload, torch.device(device))


if __name__ == "__main__":
    main()
