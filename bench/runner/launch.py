"""Host time to launch a kernel on the GPU: the same source under Cuvee and nvcc."""

from collections import defaultdict

from .commands import execute
from .host import BENCH, Host, cuvee_run
from .tables import print_paragraph, print_table

ROUNDS = 3
SOURCE = BENCH / "launch.cu"


def run(host: Host) -> None:
    host.require_gpu()
    programs = {"Cuvee": cuvee_run("gpu", SOURCE, "-O3"), "nvcc": host.build_with_nvcc(SOURCE)}
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for name, program in programs.items():
            for line in execute(program, host.environment()).output.splitlines():
                case, microseconds = line.split("\t")
                times[case][name].append(float(microseconds))

    rows = []
    for case, runs in times.items():
        cuvee, nvcc = min(runs["Cuvee"]), min(runs["nvcc"])
        rows.append([case, f"{cuvee:.2f}", f"{nvcc:.2f}", f"{cuvee - nvcc:+.2f}"])
    print_paragraph(f"The best median of {ROUNDS} interleaved rounds.")
    print_table(["Launch", "Cuvee µs", "nvcc µs", "Extra µs"], rows)
