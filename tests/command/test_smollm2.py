"""Fine-tunes pretrained SmolLM2 with LoRA, across a SIGTERM."""

import signal

import peft
import torch
import transformers
from pytest import approx

from tests.command.support import command, export, loaded, stop, train, write_records

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def base():
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32", use_cache=False)


def chat(n):
    question = {"role": "user", "content": f"Which room is number {n}?"}
    return [question, {"role": "assistant", "content": f"ROOM[{n}]"}]


def test_peft_loads_the_adapter_and_agrees(tmp_path, out):
    config = peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.05)
    model = peft.get_peft_model(base(), config).train()
    ids = torch.ones(2, 8, dtype=torch.long)
    example = dict.fromkeys(["input_ids", "attention_mask", "labels"], ids)
    file = export(model, tmp_path / "model.pt2", example, (0, 1))
    data = write_records(tmp_path / "a.jsonl", [{"messages": chat(n)} for n in range(10, 58)])
    held_out = write_records(tmp_path / "b.jsonl", [{"messages": chat(77)}])
    flags = f"--tokenizer {NAME} --validation {held_out} --lr 3e-3 --batch-size 2 --epochs 1"

    whole = train(file, data, tmp_path / "whole", flags)
    flags += " --checkpoint-every 5"
    assert stop(command(file, data, out, flags), out, signal.SIGTERM) == 128 + signal.SIGTERM
    result = train(file, data, out, flags)
    assert 5 <= result["resumed_from_iteration"] < result["iterations"] == 24
    assert result | {"resumed_from_iteration": 0} == whole
    adapters = [run / "adapter_model.safetensors" for run in (out, tmp_path / "whole")]
    assert adapters[0].read_bytes() == adapters[1].read_bytes()
    sizes = [path.stat().st_size for path in out.glob("*/*.safetensors")]
    assert len(sizes) == 3 and max(sizes) < 10e6

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer.apply_chat_template(chat(77)[:1], add_generation_prompt=True)["input_ids"]
    answer = tokenizer("ROOM[77]<|im_end|>").input_ids
    batch = {
        "input_ids": torch.tensor([prompt + answer]),
        "labels": torch.tensor([[-100] * len(prompt) + answer]),
    }
    tuned = peft.PeftModel.from_pretrained(base(), out)
    outputs = tuned(**batch)
    assert torch.equal(outputs.logits, loaded(model, out)(**batch).logits)
    assert result["loss"] == approx(outputs.loss.item(), rel=1e-3, abs=1e-5)
    with tuned.disable_adapter():
        before = tuned(**batch).loss.item()
    print(f"checkpoints of {sizes} bytes; loss {before} before; {result}; {outputs.loss}")
    assert result["loss"] < before / 4
