"""Time from editing a small program to its result, beside nvcc."""

import random
from pathlib import Path
from statistics import median

from .commands import BenchmarkError, Command, Finished, UnavailableError, execute, find_program
from .host import BENCH, Host, cuvee_run
from .tables import print_paragraph, print_skipped, print_table, ratio

EDITS = 7
SCALE_IN_SOURCE = "12345.0f"
SCALES = range(100_000, 1_000_000)  # small enough for the result to be exact in a float


def run(host: Host, name: str = "saxpy.cu") -> None:
    find_program("cuvee")
    print_paragraph(f"bench/{name}, with a new constant each time. Medians of {EDITS} edits.")
    compare(host, name, "cpu")
    try:
        host.require_gpu()
    except UnavailableError as reason:
        print_skipped("the GPU device", reason)
    else:
        compare(host, name, "gpu")


def compare(host: Host, name: str, device: str) -> None:
    source = host.folder / name
    cuvee = cuvee_run(device, source)
    environment = host.environment() | {"CUVEE_CACHE_DIR": str(host.folder / f"{name}-{device}")}
    try:
        nvcc = find_program("nvcc")
    except UnavailableError as reason:
        print_skipped("nvcc", reason)
        nvcc = None

    edited, unchanged, built = [], [], []
    for scale in random.sample(SCALES, 1 + EDITS):
        text = (BENCH / name).read_text()
        source.write_text(text.replace(SCALE_IN_SOURCE, f"{scale}.0f"))
        edited.append(run_checked(cuvee, scale, environment))
        unchanged.append(run_checked(cuvee, scale, environment))
        if nvcc:
            built.append(run_nvcc(nvcc, source, device, scale))

    # The first edit fills Cuvee's header cache and brings both compilers into memory.
    cases = {
        "Cuvee, edited": edited[1:],
        "Cuvee, unchanged": unchanged[1:],
        "Cuvee, empty cache (one run)": edited[:1],
    }
    if nvcc:
        cases["`nvcc && ./a.out`" if device == "gpu" else "nvcc, compile only"] = built[1:]
    rows = []
    for label, runs in cases.items():
        memory = max(finished.peak_megabytes for finished in runs)
        speedup = ratio(median_seconds(built[1:]) / median_seconds(runs)) if nvcc else "-"
        rows.append([label, f"{1000 * median_seconds(runs):.0f}", speedup, f"{memory:.0f}"])
    print_table([f"{device.upper()} device", "Wall ms", "vs nvcc", "Peak resident MB"], rows)


def run_nvcc(nvcc: str, source: Path, device: str, scale: int) -> Finished:
    """Compiles, and on the GPU also runs: nvcc has no way to run a kernel on the CPU."""
    program = source.with_name("a.out")
    if device == "cpu":
        return execute([nvcc, source, "-o", program])
    build = execute([nvcc, "-arch=native", source, "-o", program])
    result = run_checked([program], scale, {})
    memory = max(build.peak_megabytes, result.peak_megabytes)
    return Finished(result.output, build.seconds + result.seconds, memory)


def run_checked(command: Command, scale: int, environment: dict[str, str]) -> Finished:
    """A stale program passes its own check, so its output is compared with this edit's."""
    finished = execute(command, environment)
    expected = str(2 * scale + 1)
    if finished.output.strip() != expected:
        raise BenchmarkError(f"`{command[0]}` printed {finished.output!r}, not {expected}")
    return finished


def median_seconds(runs: list[Finished]) -> float:
    return median(finished.seconds for finished in runs)
