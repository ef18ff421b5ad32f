"""What the peers' programs share. Each prints lines of a workload, a peer and milliseconds."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any


def optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def report(name: str, peer: str, call: Callable[[], Any], wait: Callable[[], Any]) -> None:
    """The median of warm batches, as in common/timing.h."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return (time.perf_counter() - start) * 1e3 / calls

    batch(2)
    once = batch(1)
    samples = [batch(int(5 / once) + 1) for _ in range(min(max(int(200 / once), 3), 9))]
    print(name, peer, statistics.median(samples), sep="\t", flush=True)
