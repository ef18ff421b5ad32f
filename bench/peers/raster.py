"""Times the workloads of raster.cu in Datashader on the CPU, or in numba-cuda on the GPU."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from timing import optional, report

WIDTH, HEIGHT = 900, 600
SPREADS = {"uniform": None, "clustered": 0.1, "tightly clustered": 0.01}


def coordinates(random: Any, count: int, spread: float | None) -> Any:
    if spread is None:
        return random.random((2, count), dtype="float32") * 2 - 1
    return random.standard_normal((2, count), dtype="float32") * spread


def time_datashader(ds: Any, points: int) -> None:
    """Each thread draws its share of the rows, as under Dask but without its overhead."""
    pandas, random = optional("pandas"), np.random.default_rng(0)
    canvas = ds.Canvas(WIDTH, HEIGHT, (-1.0, 1.0), (-1.0, 1.0))
    threads = int(os.environ["CUVEE_THREADS"])
    pool = ThreadPoolExecutor(threads)

    def measure(name: str, frame: Any, glyph: Any, **options: Any) -> None:
        each = -(-len(frame) // threads)
        parts = [frame[start : start + each] for start in range(0, len(frame), each)]
        draw = functools.partial(glyph, **options)
        draw(parts[0])
        report(name, "Datashader", lambda: sum(pool.map(draw, parts)), lambda: None)

    both = ds.summary(count=ds.count(), total=ds.sum("v"))
    for name, spread in SPREADS.items():
        x, y = coordinates(random, points, spread)
        frame = pandas.DataFrame({"x": x, "y": y, "v": random.random(points, dtype="float32")})
        measure(f"points, {name}, count and sum", frame, canvas.points, x="x", y="y", agg=both)
        measure(f"points, {name}, count", frame, canvas.points, x="x", y="y")

    # Datashader is fastest on many lines when they are one, broken by NaN.
    y = random.standard_normal((points // 100_000, 10_001), dtype="float32").cumsum(1)
    y *= 0.999 / np.abs(y).max()
    y[:, -1] = np.nan
    x = np.resize(np.linspace(-0.999, 0.999, y.shape[1], dtype="float32"), y.size)
    frame = pandas.DataFrame({"x": x, "y": y.ravel()})
    line = functools.partial(canvas.line, x="x", y="y", agg=ds.count())
    measure("lines, random walks", frame, line)
    measure("lines, random walks, antialiased", frame, line, line_width=1)
    x, y = coordinates(random, points // 200, None)
    measure("lines, long segments", pandas.DataFrame({"x": x, "y": y}), line)


def time_numba(cuda: Any, cupy: Any, points: int) -> None:
    """A thread for each point and global atomics, as in Datashader's own GPU code."""

    def draw_points(xs: Any, ys: Any, values: Any, count: Any, total: Any) -> None:
        i = cuda.grid(1)
        if i < xs.size and -1 <= xs[i] < 1 and -1 <= ys[i] < 1:
            pixel = int(ys[i] * (HEIGHT / 2) + HEIGHT / 2), int(xs[i] * (WIDTH / 2) + WIDTH / 2)
            cuda.atomic.add(count, pixel, 1)
            cuda.atomic.add(total, pixel, values[i])

    launch = cuda.jit(draw_points)[-(-points // 256), 256]
    random = cupy.random.default_rng(0)
    grids = [cupy.empty((HEIGHT, WIDTH), dtype) for dtype in ("int32", "float64")]

    def draw(*arguments: Any) -> None:
        for grid in grids:
            grid.fill(0)
        launch(*arguments)

    for name, spread in SPREADS.items():
        columns = [*coordinates(random, points, spread), random.random(points, dtype="float32")]
        arguments = [cuda.as_cuda_array(array, sync=False) for array in (*columns, *grids)]
        call = functools.partial(draw, *arguments)
        report(f"points, {name}, count and sum", "numba-cuda", call, cuda.synchronize)


def main(device: str, points: str) -> None:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs what NumPy 2.5 removed.
    if device == "cpu" and (ds := optional("datashader")):
        time_datashader(ds, int(points))
    if device == "gpu" and (cuda := optional("numba.cuda")) and (cupy := optional("cupy")):
        time_numba(cuda, cupy, int(points))


if __name__ == "__main__":
    main(*sys.argv[1:])
