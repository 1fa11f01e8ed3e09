"""Times the updates of three metrics in Firesteel and in Ignite, in alternating rounds."""

import argparse
import json
import statistics
import subprocess
import time

import ignite.metrics
import torch

BATCHES = 50


def time_ignite(batch_size: int, classes: int, updates: int) -> dict[str, float]:
    batches = [
        (torch.randn(batch_size, classes), torch.randint(classes, (batch_size,)))
        for _ in range(BATCHES)
    ]
    times = {}
    for metric in (
        ignite.metrics.Accuracy(),
        ignite.metrics.Precision(),
        ignite.metrics.ConfusionMatrix(classes),
    ):
        for count in (BATCHES, updates):
            start = time.perf_counter()
            for i in range(count):
                metric.update(batches[i % BATCHES])
            metric.compute()
            times[type(metric).__name__] = (time.perf_counter() - start) / count * 1e6
    return times


def time_firesteel(program: str, *sizes: int) -> dict[str, float]:
    done = subprocess.run([program, *map(str, sizes)], stdout=subprocess.PIPE, check=True)
    times: dict[str, float] = json.loads(done.stdout)
    return times


def summary(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="bench_metrics")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--classes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--updates", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print("| Metric | Classes | Firesteel, µs | Ignite, µs | Ratio |\n|---|---|---|---|---|")
    for classes in args.classes:
        sizes = (args.batch_size, classes, args.updates)
        rounds = [
            (time_firesteel(args.program, *sizes), time_ignite(*sizes)) for _ in range(args.rounds)
        ]
        for name in rounds[0][0]:
            ours = [pair[0][name] for pair in rounds]
            theirs = [pair[1][name] for pair in rounds]
            ratio = statistics.median(theirs) / statistics.median(ours)
            print(f"| {name} | {classes} | {summary(ours)} | {summary(theirs)} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
