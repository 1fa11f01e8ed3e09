"""peer.py BATCHES trains in Transformers for compare.py, and peer.py --export FILE exports."""

import itertools
import sys
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file
from serve import serve


def make_model() -> Any:
    torch.manual_seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32", use_cache=False
    )
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=8, target_modules=["q_proj", "v_proj"])
    return peft.get_peft_model(base, config).train()


def batch_of(ids: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.clone()}


def export(path: str) -> None:
    example = batch_of(torch.ones(2, 8, dtype=torch.long))
    sizes = {name: [torch.export.Dim.DYNAMIC] * 2 for name in example}
    torch.export.save(torch.export.export(make_model(), (), example, dynamic_shapes=sizes), path)


def train(path: str) -> None:
    model = make_model()
    # The fused optimizer is the default of Transformers' Trainer.
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)
    batches = itertools.cycle([batch_of(ids) for _, ids in sorted(load_file(path).items())])

    def take_steps(steps: int) -> float:
        for batch in itertools.islice(batches, steps):
            optimizer.zero_grad()
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
        return float(loss.item())

    serve(take_steps)


if __name__ == "__main__":
    if sys.argv[1] == "--export":
        export(sys.argv[2])
    else:
        train(sys.argv[1])
