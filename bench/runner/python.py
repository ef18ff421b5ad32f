"""The Python package on each device, beside numba-cuda, CuPy and Numba's parallel loops."""

import math
import sys
from statistics import geometric_mean, median

from .commands import BenchmarkError, Command, execute
from .host import BENCH, Host, cuvee_run
from .libraries import devices
from .tables import print_paragraph, print_table, ratio

type Results = dict[str, list[float]]  # A time, and perhaps a digest, by workload.

PARTS = ("kernels", "latency", "launches", "autograd")
UNITS = {"kernels": "ms", "latency": "ms", "launches": "µs", "autograd": "µs"}
TITLES = {
    "kernels": "Kernels",
    "latency": "New kernel to result",
    "launches": "Launches",
    "autograd": "Autograd",
}
PEERS = {
    "cpu": {"kernels": ["Numba"], "autograd": ["C++", "PyTorch's own"]},
    "gpu": {
        "kernels": ["numba-cuda"],
        "latency": ["numba-cuda"],
        "launches": ["CuPy", "numba-cuda"],
        "autograd": ["C++", "PyTorch's own"],
    },
}


def measure(host: Host, part: str, device: str, peer: str) -> Results:
    command: Command = [sys.executable, BENCH / "python" / "measure.py", part, device]
    if peer == "C++":
        command = cuvee_run(device, BENCH / "python" / "autograd.cu")
    settings = {"PEER": peer, "CUVEE_DEVICE": device, "CUDA_CACHE_DISABLE": "1"}
    settings["NUMBA_NUM_THREADS"] = str(host.threads)
    lines = execute(command, host.environment() | settings).output.splitlines()
    return {name: list(map(float, rest)) for name, *rest in (line.split("\t") for line in lines)}


def compare(host: Host, part: str, device: str) -> None:
    peers = ["Cuvee", *PEERS[device].get(part, [])]
    ours, *theirs = results = [measure(host, part, device, peer) for peer in peers]
    rows, gains = [], []
    for name, (time, *digest) in ours.items():
        others = [each[name] for each in theirs if name in each]
        if digest and not all(math.isclose(digest[0], each[1], rel_tol=1e-3) for each in others):
            raise BenchmarkError(f"the results of {name} differ")
        gains += [min(each[0] for each in others) / time] if others else []
        times = [f"{each[name][0]:.4g}" if name in each else "" for each in results]
        rows.append([name, *times, ratio(gains[-1]) if others else ""])
    columns = [f"{peer} {UNITS[part]}" for peer in peers]
    print_table([f"{TITLES[part]}, {device.upper()}", *columns, "Against the best"], rows)
    if part == "kernels":
        print_paragraph(f"Geometric mean: {ratio(geometric_mean(gains))}.")


def run(host: Host, parts: list[str]) -> None:
    if unknown := set(parts) - {*PARTS, "cpu", "gpu"}:
        raise BenchmarkError(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    for device in [each for each in devices(host) if each in parts] or devices(host):
        for part in [each for each in PARTS if each in parts] or PARTS:
            compare(host, part, device)
    script = "import time; t = time.perf_counter(); import cuvee; print(time.perf_counter() - t)"
    seconds = median(float(execute([sys.executable, "-c", script]).output) for _ in range(5))
    print_paragraph(f"`import cuvee` takes {1e3 * seconds:.0f} ms.")
