"""Generated gradients beside hand-written ones, on each device."""

from .commands import execute
from .host import BENCH, Host, cuvee_run
from .libraries import devices


def run(host: Host, workloads: list[str]) -> None:
    for device in devices(host):
        command = [*cuvee_run(device, BENCH / "gradients.cu", "-O3"), "--", *workloads]
        print(f"\n{execute(command, host.environment()).output.rstrip()}")
