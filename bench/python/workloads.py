"""Kernels for Cuvee and numba-cuda alike, and the same work as Numba's parallel loops.

`PEER` in the environment says whose `cuda` this imports."""

import importlib
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

type Array = Any

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs what NumPy 2.5 removed.
cuda: Any = importlib.import_module(
    "numba.cuda" if os.environ.get("PEER") == "numba-cuda" else "cuvee.cuda"
)
prange: Any = importlib.import_module("numba").prange
f32 = np.float32
TILE, BLOCK, BINS = 16, 256, 256


def saxpy(y: Array, x: Array, a: float) -> None:
    i = cuda.grid(1)
    if i < x.size:
        y[i] = a * x[i] + y[i]


def saxpy_loops(y: Array, x: Array, a: float) -> None:
    for i in prange(x.size):
        y[i] = a * x[i] + y[i]


def matmul(c: Array, a: Array, b: Array) -> None:
    tile_a = cuda.shared.array((TILE, TILE), f32)
    tile_b = cuda.shared.array((TILE, TILE), f32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = f32(0)
    for start in range(0, a.shape[1], TILE):
        tile_a[ty, tx] = a[y, start + tx]
        tile_b[ty, tx] = b[start + ty, x]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    c[y, x] = total


def matmul_loops(c: Array, a: Array, b: Array) -> None:
    for y in prange(a.shape[0]):
        c[y] = 0
        for k in range(a.shape[1]):
            factor = a[y, k]
            for x in range(b.shape[1]):
                c[y, x] += factor * b[k, x]


def stencil(out: Array, u: Array) -> None:
    x, y = cuda.grid(2)
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        out[y, x] = f32(0.25) * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


def stencil_loops(out: Array, u: Array) -> None:
    for y in prange(1, u.shape[0] - 1):
        for x in range(1, u.shape[1] - 1):
            out[y, x] = f32(0.25) * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


def escape_time(x: int, y: int, side: int) -> int:
    c, z = complex(3 * x / side - 2, 3 * y / side - 1.5), 0j
    for step in range(200):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return step
    return 200


def mandelbrot(out: Array) -> None:
    x, y = cuda.grid(2)
    out[y, x] = escape_time(x, y, len(out))


def mandelbrot_loops(out: Array) -> None:
    for y in prange(len(out)):
        for x in range(len(out)):
            out[y, x] = escape_time(x, y, len(out))


def price(spot: Any, years: Any) -> Any:
    spread = f32(0.3) * math.sqrt(years)
    d = (math.log(spot) + f32(0.065) * years) / spread
    above, below = math.erfc(f32(-0.7071068) * d), math.erfc(f32(-0.7071068) * (d - spread))
    return f32(0.5) * (spot * above - math.exp(f32(-0.02) * years) * below)


def black_scholes(out: Array, spot: Array, years: Array) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = price(spot[i], years[i])


def black_scholes_loops(out: Array, spot: Array, years: Array) -> None:
    for i in prange(out.size):
        out[i] = price(spot[i], years[i])


def attract(out: Array, bodies: Array, i: int) -> None:
    x = y = z = f32(0)
    for j in range(len(bodies)):
        dx, dy = bodies[j, 0] - bodies[i, 0], bodies[j, 1] - bodies[i, 1]
        dz = bodies[j, 2] - bodies[i, 2]
        square = dx * dx + dy * dy + dz * dz + f32(0.01)
        pull = bodies[j, 3] / (square * math.sqrt(square))
        x, y, z = x + pull * dx, y + pull * dy, z + pull * dz
    out[i, 0], out[i, 1], out[i, 2] = x, y, z


def nbody(out: Array, bodies: Array) -> None:
    attract(out, bodies, cuda.grid(1))


def nbody_loops(out: Array, bodies: Array) -> None:
    for i in prange(len(bodies)):
        attract(out, bodies, i)


def row_sums(out: Array, a: Array) -> None:
    partial = cuda.shared.array(BLOCK, f32)
    t, row, total = cuda.threadIdx.x, cuda.blockIdx.x, f32(0)
    for column in range(t, a.shape[1], BLOCK):
        total += a[row, column]
    partial[t] = total
    half = BLOCK // 2
    while half > 0:
        cuda.syncthreads()
        if t < half:
            partial[t] += partial[t + half]
        half //= 2
    if t == 0:
        out[row] = partial[0]


def row_sums_loops(out: Array, a: Array) -> None:
    for row in prange(len(a)):
        total = f32(0)
        for column in range(a.shape[1]):
            total += a[row, column]
        out[row] = total


def histogram(out: Array, values: Array) -> None:
    bins = cuda.shared.array(BINS, np.int32)
    bins[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, values.shape[1], BLOCK):
        cuda.atomic.add(bins, int(values[cuda.blockIdx.x, i] * f32(BINS)) % BINS, 1)
    cuda.syncthreads()
    out[cuda.blockIdx.x, cuda.threadIdx.x] = bins[cuda.threadIdx.x]


def histogram_loops(out: Array, values: Array) -> None:
    for row in prange(len(values)):
        out[row] = 0
        for i in range(values.shape[1]):
            out[row, int(values[row, i] * f32(BINS)) % BINS] += 1


def transpose(out: Array, a: Array, rows: int, columns: int) -> None:
    i = cuda.grid(1)
    if i < rows * columns:
        out[i] = a[i % rows * columns + i // rows]


def transpose_loops(out: Array, a: Array, rows: int, columns: int) -> None:
    for column in prange(columns):
        for row in range(rows):
            out[column * rows + row] = a[row * columns + column]


DEVICE_FUNCTIONS = ("escape_time", "price", "attract")


@dataclass
class Workload:
    kernel: Callable[..., None]
    grid: Any
    block: Any
    arguments: tuple[Any, ...]  # The first is the result.


def workloads(is_large: bool) -> Iterator[Workload]:
    generator = np.random.default_rng(0)

    def random(*shape: int) -> Array:
        return generator.random(shape, f32) + f32(0.5)

    def zeros(*shape: int, dtype: Any = f32) -> Array:
        return np.zeros(shape, dtype)

    side, small, bodies = (8192, 2048, 65536) if is_large else (2048, 512, 4096)
    count, square, rows = side * side, (TILE, TILE), (32, 8)
    image = random(side, side)
    flat = image.ravel()
    yield Workload(saxpy, count // BLOCK, BLOCK, (zeros(count), flat, f32(2)))
    tiles = (small // TILE,) * 2
    yield Workload(
        matmul, tiles, square, (zeros(small, small), random(small, small), random(small, small))
    )
    yield Workload(stencil, (side // 32, side // 8), rows, (zeros(side, side), image))
    yield Workload(mandelbrot, (small // 32, small // 8), rows, (zeros(small, small, dtype="i4"),))
    yield Workload(black_scholes, side, BLOCK, (zeros(count), flat, flat[::-1].copy()))
    yield Workload(nbody, bodies // BLOCK, BLOCK, (zeros(bodies, 3), random(bodies, 4)))
    yield Workload(row_sums, side, BLOCK, (zeros(side), image))
    yield Workload(histogram, side, BLOCK, (zeros(side, BINS, dtype="i4"), image))
    yield Workload(transpose, count // BLOCK, BLOCK, (zeros(count), flat, side // 2, side * 2))
