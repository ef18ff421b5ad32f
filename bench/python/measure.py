"""One benchmark of the Python package, for the peer that `PEER` names.

A line of output is a workload, a time, and perhaps a digest of the result."""

import functools
import importlib
import inspect
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import workloads
from workloads import cuda

PEER = os.environ["PEER"]
SAXPY = """extern "C" __global__ void saxpy(float* y, const float* x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}"""


def seconds_each(call: Callable[[], object], calls: int, wait: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    wait()
    return (time.perf_counter() - start) / calls


def microseconds(name: str, call: Callable[[], object]) -> None:
    """The host's time, in batches too short to fill the driver's queue."""
    times = []
    for _ in range(41):
        times.append(seconds_each(call, 200, lambda: None))
        cuda.synchronize()
    print(name, 1e6 * statistics.median(times), sep="\t")


def kernels(device: str) -> None:
    numba = importlib.import_module("numba")
    for name in workloads.DEVICE_FUNCTIONS:
        compile = numba.njit if PEER == "Numba" else cuda.jit(device=True)
        setattr(workloads, name, compile(getattr(workloads, name)))
    for work in workloads.workloads(device == "gpu"):
        name, arguments = work.kernel.__name__, work.arguments
        if PEER == "Numba":
            launch = numba.njit(parallel=True)(getattr(workloads, f"{name}_loops"))
        else:
            launch = cuda.jit(work.kernel)[work.grid, work.block]
        if device == "gpu":
            arguments = tuple(cuda.to_device(each) if np.ndim(each) else each for each in arguments)
        call = functools.partial(launch, *arguments)
        call()
        result = arguments[0].copy_to_host() if device == "gpu" else arguments[0]
        digest = np.abs(result).ravel() @ np.linspace(1, 2, result.size)
        calls = int(0.005 / seconds_each(call, 3, cuda.synchronize)) + 1
        times = [seconds_each(call, calls, cuda.synchronize) for _ in range(9)]
        print(name, 1e3 * statistics.median(times), digest, sep="\t")


def latency(device: str) -> None:
    """Each round's kernel has a new constant in it, so that no cache has seen it."""
    vector, matrix = (cuda.to_device(np.ones(shape, "f4")) for shape in (256, (64, 64)))
    launches = {
        workloads.saxpy: ((1, 256), (vector, cuda.to_device(np.ones(256, "f4")), np.float32(2))),
        workloads.matmul: (((4, 4), (16, 16)), (cuda.device_array_like(matrix), matrix, matrix)),
    }
    for function, (shape, arguments) in launches.items():
        times = []
        for round in range(8):
            scope = dict(vars(workloads))
            exec(f"{inspect.getsource(function).rstrip()} + f32({round + 1})", scope)  # noqa: S102
            start = time.perf_counter()
            cuda.jit(scope[function.__name__])[shape](*arguments)
            arguments[0].copy_to_host()
            times.append(time.perf_counter() - start)
        print(function.__name__, 1e3 * statistics.median(times[1:]), sep="\t")


def launches(device: str) -> None:
    a, n = np.float32(2), np.int32(32)
    if PEER != "CuPy":
        x, y = (cuda.to_device(np.ones(n, "f4")) for _ in range(2))
        kernel = cuda.jit(workloads.saxpy)
        microseconds("Python kernel, device arrays", lambda: kernel[1, 32](y, x, a))

    def launch_cuda(title: str, y: Any, x: Any) -> None:
        name = f"C++ kernel, {title} arrays"
        if PEER == "Cuvee":
            saxpy = importlib.import_module("cuvee").compile(SAXPY).saxpy
            microseconds(name, lambda: saxpy[1, 32](y, x, a, n))
        elif title == PEER:
            saxpy = importlib.import_module("cupy").RawKernel(SAXPY, "saxpy")
            microseconds(name, lambda: saxpy((1,), (32,), (y, x, a, n)))

    if device == "cpu":
        launch_cuda("NumPy", *np.ones((2, 32), "f4"))
    elif PEER != "numba-cuda":
        launch_cuda("CuPy", *importlib.import_module("cupy").ones((2, 32), "f4"))
        launch_cuda("PyTorch", *importlib.import_module("torch").ones(2, 32, device="cuda"))


def autograd(device: str) -> None:
    """As autograd.cu does it from C++. PyTorch's own operation shows what its engine costs."""
    torch = importlib.import_module("torch")
    place = "cuda" if device == "gpu" else "cpu"
    x, seed = torch.ones(256, device=place, requires_grad=True), torch.ones(256, device=place)
    source = "__global__ void cube(float* y, const float* x) { int i = threadIdx.x; y[i] = x[i] * x[i] * x[i]; }"
    cube = importlib.import_module("cuvee").compile(source).cube

    def forward() -> Any:
        y = torch.empty_like(seed)
        cube[1, 256](y, x)
        return y

    operation = forward if PEER == "Cuvee" else lambda: x.pow(3)
    microseconds("forward and backward", lambda: torch.autograd.grad(operation(), x, seed))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
