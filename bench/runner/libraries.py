"""Arrays and rasters on each device, beside whichever of their peers this Python has."""

import sys
from collections import defaultdict
from statistics import geometric_mean

from .commands import execute
from .host import BENCH, Host, cuvee_run
from .tables import print_paragraph, print_table, ratio


def devices(host: Host) -> list[str]:
    return ["cpu", "gpu"] if host.gpu else ["cpu"]


def time_cuvee(host: Host, device: str, source: str, argument: str) -> list[list[str]]:
    command = [*cuvee_run(device, BENCH / source), "--", argument]
    return [line.split("\t") for line in execute(command, host.environment()).output.splitlines()]


def compare(host: Host, device: str, ours: list[list[str]], script: str, *arguments: str) -> None:
    """A line of `ours` is a workload, its milliseconds, and perhaps its bytes, with a copy first."""
    command = [sys.executable, str(BENCH / "peers" / script), device, *arguments]
    theirs: dict[str, dict[str, float]] = defaultdict(dict)
    for line in execute(command, host.environment()).output.splitlines():
        workload, peer, milliseconds = line.split("\t")
        theirs[peer][workload] = float(milliseconds)

    rates = [float(moved[0]) / float(time) for _, time, *moved in ours if moved]
    rows, gains = [], []
    for index, (workload, time, *_) in enumerate(ours):
        times = [peer.get(workload) for peer in theirs.values()]
        gain = min(filter(None, times), default=0) / float(time)
        gains += [gain] if gain else []
        share = [f"{rates[index] / rates[0]:.2f}"] if rates else []
        figures = [f"{figure:.4g}" if figure else "" for figure in (float(time), *times)]
        rows.append([workload, *share, *figures, ratio(gain) if gain else ""])
    columns = [f"{name} ms" for name in ("Cuvee", *theirs)]
    shares = ["Share of a copy"] if rates else []
    print_table([f"On the {device.upper()}", *shares, *columns, "Against the best"], rows)
    if gains:
        print_paragraph(f"Geometric mean: {ratio(geometric_mean(gains))}.")


def run_arrays(host: Host) -> None:
    for device in devices(host):
        ours = time_cuvee(host, device, "arrays.cu", "large" if device == "gpu" else "small")
        compare(host, device, ours, "arrays.py", *(workload for workload, *_ in ours))


def run_rasters(host: Host) -> None:
    for device in devices(host):
        points = "100000000" if device == "gpu" else "20000000"
        compare(host, device, time_cuvee(host, device, "raster.cu", points), "raster.py", points)
