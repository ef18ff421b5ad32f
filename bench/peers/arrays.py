"""Times the workloads of arrays.cu, named in the arguments, in NumPy, PyTorch and CuPy."""

import ast
import itertools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import optional, report


def operation(name: str, library: Any, inputs: list[Any]) -> Callable[[Any], Any]:
    """Every result is written out in row-major order."""
    is_torch = library.__name__ == "torch"
    verb, _, argument = re.split(r"( (?=[(\d])|$)", name, maxsplit=1)
    axes = ast.literal_eval(argument or "None")

    def dense(array: Any) -> Any:
        return array.contiguous() if is_torch else library.ascontiguousarray(array)

    def reverse_in_place(array: Any) -> None:
        array[...] = dense(library.flip(array, axes))

    operations: dict[str, Callable[[Any], Any]] = {
        "copy": lambda a: a.clone() if is_torch else a.copy(),
        "reverse": lambda a: dense(library.flip(a, axes)),
        "reverse in place": reverse_in_place,
        "permute": lambda a: dense(a.permute(axes) if is_torch else a.transpose(axes)),
        "a*b+sin(c)": lambda a: a * inputs[-1] + library.sin(inputs[-2]),
        "sum": lambda a: a.sum(axes),
        "cumsum": lambda a: a.cumsum(axes),
    }
    return operations[verb]


def measure(workload: str, peer: str, library: Any, adopt: Any, wait: Callable[[], Any]) -> None:
    name, dtype, extents = re.split(r", (\w+\d) ", workload)
    shape = ast.literal_eval(extents)
    values = np.resize(np.random.default_rng(0).integers(0, 256, 9973).astype(dtype), shape)
    inputs = [adopt(values) for _ in range(8 if values.nbytes < 200e6 else 3)]
    call, turns = operation(name, library, inputs), itertools.cycle(inputs)
    report(workload, peer, lambda: call(next(turns)), wait)


def main(device: str, *workloads: str) -> None:
    torch, cupy = optional("torch"), optional("cupy")
    peers: list[tuple[str, Any, Any, Callable[[], Any]]] = []
    if device == "cpu":
        peers.append(("NumPy", np, np.array, lambda: None))
        if torch:
            peers.append(("PyTorch", torch, torch.tensor, lambda: None))
    else:
        if cupy:
            peers.append(("CuPy", cupy, cupy.array, cupy.cuda.runtime.deviceSynchronize))
        if torch and torch.cuda.is_available():
            on_gpu = lambda values: torch.from_numpy(values).cuda()
            peers.append(("PyTorch", torch, on_gpu, torch.cuda.synchronize))
    for workload, peer in itertools.product(workloads, peers):
        measure(workload, *peer)


if __name__ == "__main__":
    main(*sys.argv[1:])
