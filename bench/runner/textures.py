"""Texture lookups beside PoCL on the CPU and nvcc on a GPU, and their gradients."""

from .commands import Command, execute
from .host import BENCH, Host, cuvee_run
from .peers import build_pocl
from .tables import print_table, ratio

SOURCE = BENCH / "textures.cu"


def times(host: Host, command: Command) -> dict[str, float]:
    lines = execute(command, host.environment()).output.splitlines()
    return {name: float(time) for name, time in (line.split("\t") for line in lines)}


def compare(host: Host, ours: Command, peer: str, theirs: Command) -> None:
    other = times(host, theirs)
    rows = [
        [name, f"{time:.4g}", f"{other[name]:.4g}", ratio(other[name] / time)]
        for name, time in times(host, ours).items()
    ]
    print_table(["Lookups", "Cuvee ms", f"{peer} ms", "Speed-up"], rows)


def run(host: Host) -> None:
    if not host.gpu:
        compare(host, cuvee_run("cpu", SOURCE), "PoCL", build_pocl(host, "textures.cpp"))
        return
    nvcc = [*host.build_with_nvcc(SOURCE), "large"]
    compare(host, [*cuvee_run("gpu", SOURCE), "--", "large"], "nvcc", nvcc)
    gradients = times(host, [*cuvee_run("gpu", SOURCE, "-DGRADIENTS"), "--", "large"])
    rows = [[name, f"{time:.4g}"] for name, time in gradients.items()]
    print_table(["Forward and backward", "Cuvee ms"], rows)
