"""Kernel speed: Cuvee beside PoCL and OpenMP on the CPU, and beside nvcc on the GPU."""

from collections import defaultdict
from statistics import geometric_mean

from .commands import BenchmarkError, Command, UnavailableError, execute
from .host import BENCH, Host, cuvee_run
from .peers import build_openmp, build_pocl
from .results import Result, parse_results
from .tables import print_paragraph, print_skipped, print_table, ratio

ROUNDS = {"cpu": 3, "gpu": 2}  # a GPU is steadier, and its inputs take seconds to make
SOURCE = BENCH / "kernels.cu"
CUVEE = "Cuvee"

type Drivers = dict[str, Command]
type Results = dict[str, dict[str, list[Result]]]  # by workload, then implementation


def run_cpu(host: Host, chosen: list[str]) -> None:
    drivers: Drivers = {CUVEE: [*cuvee_run("cpu", SOURCE, "-O3"), "--"]}
    workloads = select_workloads(host, drivers[CUVEE], chosen)
    for name, build in (("PoCL", build_pocl), ("OpenMP", build_openmp)):
        try:
            drivers[name] = build(host)
        except UnavailableError as reason:
            print_skipped(name, reason)
    # A process for each workload keeps the rivals close in time, under the same outside load.
    report(measure(host, drivers, "cpu", [[workload] for workload in workloads]), list(drivers))


def run_gpu(host: Host, chosen: list[str]) -> None:
    host.require_gpu()
    drivers: Drivers = {CUVEE: [*cuvee_run("gpu", SOURCE, "-O3"), "--"]}
    workloads = select_workloads(host, drivers[CUVEE], chosen)
    try:
        drivers["nvcc"] = host.build_with_nvcc(SOURCE)
    except UnavailableError as reason:
        print_skipped("nvcc", reason)
    # One process for all the workloads, because opening a GPU takes longer than timing one.
    report(measure(host, drivers, "gpu", [workloads]), list(drivers))


def select_workloads(host: Host, driver: Command, chosen: list[str]) -> list[str]:
    known = execute([*driver, "list"], host.environment()).output.split()
    for name in chosen:
        if name not in known:
            raise BenchmarkError(f"no workload is named '{name}'; choose from {', '.join(known)}")
    return chosen or known


def measure(host: Host, drivers: Drivers, size_class: str, batches: list[list[str]]) -> Results:
    print_paragraph(
        f"The best median of {ROUNDS[size_class]} interleaved rounds. Above 1x, Cuvee is faster."
    )
    results: Results = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS[size_class]):
        for batch in batches:
            for name, driver in drivers.items():
                output = execute([*driver, size_class, *batch], host.environment()).output
                for result in parse_results(output, batch):
                    results[result.workload][name].append(result)
    return results


def report(results: Results, names: list[str]) -> None:
    peers = names[1:]
    rows = []
    speedups: dict[str, dict[str, float]] = {peer: {} for peer in peers}
    for workload, runs in results.items():
        best = {name: min(result.milliseconds for result in runs[name]) for name in names}
        for peer in peers:
            speedups[peer][workload] = best[peer] / best[CUVEE]
        times = [f"{best[name]:.3f}" for name in names]
        rows.append([workload, *times, *(ratio(speedups[peer][workload]) for peer in peers)])
    header = ["Workload", *(f"{name} ms" for name in names), *(f"vs {peer}" for peer in peers)]
    print_table(header, rows)

    if peers:
        summary = []
        for peer, ratios in speedups.items():
            worst = min(ratios, key=ratios.__getitem__)
            mean = geometric_mean(ratios.values())
            summary.append([peer, ratio(mean), f"{ratio(ratios[worst])} ({worst})"])
        print_table(["Cuvee against", "Geometric mean", "Worst"], summary)

    check_digests(results, reference=names[-1])
    print_paragraph("All results agree." if peers else "There was no peer to compare results with.")


def check_digests(results: Results, reference: str) -> None:
    problems = []
    for workload, runs in results.items():
        expected = runs[reference][0]
        for name, rounds in runs.items():
            wrong = next((result for result in rounds if not expected.agrees_with(result)), None)
            if wrong:
                problems.append(
                    f"{workload}: {name} gave {wrong.digest()}; "
                    f"{reference} first gave {expected.digest()}"
                )
    if problems:
        raise BenchmarkError("results disagree\n" + "\n".join(problems))
