"""Measures Cuvee beside its peers and prints Markdown tables."""

import argparse
import sys
import tempfile
from pathlib import Path

from runner import cells, checking, gradients, kernels, latency, launch, libraries, python, textures
from runner.commands import BenchmarkError, UnavailableError
from runner.host import Host, find_host
from runner.tables import print_heading, print_skipped

TITLES = {
    "cpu": "CPU kernels",
    "gpu": "GPU kernels",
    "gradients": "Gradients",
    "latency": "Edit to result",
    "launch": "GPU launch overhead",
    "arrays": "Arrays",
    "rasters": "Rasters",
    "textures": "Textures",
    "cells": "Cells of the interpreter",
    "python": "Python",
    "check": "Checking",
    "thrust": "Edit to result, with Thrust",
}


def parse_arguments() -> tuple[list[str], list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=TITLES, help="default: all that can run here")
    parser.add_argument(
        "workloads", nargs="*", help="for cpu, gpu, gradients, check and python; default: all"
    )
    arguments = parser.parse_args()
    if arguments.workloads and arguments.name not in ("cpu", "gpu", "gradients", "check", "python"):
        parser.error(f"{arguments.name} has no workloads to choose from")
    return [arguments.name] if arguments.name else list(TITLES), arguments.workloads


def run_benchmark(name: str, host: Host, workloads: list[str]) -> None:
    match name:
        case "cpu":
            kernels.run_cpu(host, workloads)
        case "gpu":
            kernels.run_gpu(host, workloads)
        case "gradients":
            gradients.run(host, workloads)
        case "latency":
            latency.run(host)
        case "thrust":
            latency.run(host, "thrust.cu")
        case "check":
            checking.run(host, workloads)
        case "launch":
            launch.run(host)
        case "arrays":
            libraries.run_arrays(host)
        case "rasters":
            libraries.run_rasters(host)
        case "textures":
            textures.run(host)
        case "cells":
            cells.run(host)
        case "python":
            python.run(host, workloads)


def main() -> int:
    """Fails if a benchmark fails, or if none could run."""
    names, workloads = parse_arguments()
    skipped, failed = 0, False
    with tempfile.TemporaryDirectory(prefix="cuvee-bench-") as folder:
        host = find_host(Path(folder))
        print(host.describe())
        for name in names:
            print_heading(TITLES[name])
            try:
                run_benchmark(name, host, workloads)
            except UnavailableError as reason:
                print_skipped(name, reason)
                skipped += 1
            except BenchmarkError as error:
                print(f"\nerror: {error}", file=sys.stderr)
                failed = True
    return int(failed or skipped == len(names))


if __name__ == "__main__":
    sys.exit(main())
