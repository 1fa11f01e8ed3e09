"""Times Firesteel's tokenizer beside the `tokenizers` package, and on long runs of one thing."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
]
RUNS = ["a", " ", "7", "\u0301\u0323", "<|endoftext|></s>[SEP]"]
MEGABYTE = 1_000_000


def repeated(text: str, megabytes: int) -> str:
    data = text.encode()
    size = megabytes * MEGABYTE
    return (data * (size // len(data) + 1))[:size].decode(errors="ignore")


def time_firesteel(program: str, path: str, texts: list[str]) -> list[float]:
    """The processor's seconds to load, and to encode each text."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(index)) for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text.encode())
        output = subprocess.check_output([program, path, *files], text=True)
    return [float(line.split()[0]) for line in output.splitlines()]


def time_package(path: str, text: str) -> list[float]:
    start = time.process_time()
    tokenizer = Tokenizer.from_file(path)
    loaded = time.process_time()
    # Its quickest call, which keeps no offsets.
    encodings = tokenizer.encode_batch_fast([text])
    seconds = time.process_time() - loaded
    assert len(encodings[0]) > 0
    return [loaded - start, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="bench_tokenizer")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    manual = repeated("".join(page.read_text() for page in pages), 1)

    print("| Tokenizer | Load, s | Package's | 1 MB, s | Package's ", end="")
    print("| Slowest run of 1 MB, s | Of 10 MB |\n|---|---|---|---|---|---|---|")
    for name in args.models:
        path = hf_hub_download(name, "tokenizer.json")
        rounds = [
            (time_firesteel(args.program, path, [manual]), time_package(path, manual))
            for _ in range(args.rounds)
        ]
        cells = [statistics.median(r[who][job] for r in rounds) for job in (0, 1) for who in (0, 1)]
        for megabytes in 1, 10:
            runs = [repeated(unit, megabytes) for unit in RUNS]
            cells.append(max(time_firesteel(args.program, path, runs)[1:]))
        print("|", " | ".join([name.split("/")[-1], *(f"{cell:.2f}" for cell in cells)]), "|")


if __name__ == "__main__":
    main()
