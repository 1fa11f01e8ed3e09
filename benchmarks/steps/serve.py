"""What a peer does for compare.py."""

import sys
import time
from collections.abc import Callable


def serve(take_steps: Callable[[int], float]) -> None:
    """For each count on stdin, takes that many steps and prints their seconds and the last loss."""
    for line in sys.stdin:
        start = time.perf_counter()
        loss = take_steps(int(line))
        print(time.perf_counter() - start, loss, flush=True)
