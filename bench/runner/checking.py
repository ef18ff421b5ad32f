"""How much slower kernels run under --check."""

from .commands import execute
from .host import BENCH, Host, cuvee_run
from .tables import print_paragraph, print_table, ratio


def run(host: Host, workloads: list[str]) -> None:
    print_paragraph("The kernels of bench/kernels.cu on the CPU device, in milliseconds.")
    plain = measure(host, [], workloads)
    checked = measure(host, ["--check"], workloads)
    rows = [
        [name, f"{time:.2f}", f"{checked[name]:.1f}", ratio(checked[name] / time)]
        for name, time in plain.items()
    ]
    print_table(["Workload", "Normal", "Checked", "Slowdown"], rows)


def measure(host: Host, flags: list[str], workloads: list[str]) -> dict[str, float]:
    command = [*cuvee_run("cpu", BENCH / "kernels.cu"), *flags, "--", "cpu", *workloads]
    lines = execute(command, host.environment()).output.splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines}
