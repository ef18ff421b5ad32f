"""Rasterises a partitioned data frame on a local Dask cluster, with a kernel that is sent to the
workers, and compares the result with that of one process.

./dev exec python examples/rasterise_with_dask.py
"""

from typing import Any

import distributed
import numpy as np
import pandas

from cuvee import cuda, raster

WIDTH, HEIGHT = 300, 200


@cuda.jit(device=True)
def count_and_sum(i: int, x: int, y: int, grids: Any, values: Any) -> None:
    cuda.atomic.add(grids, (0, y, x), 1)
    cuda.atomic.add(grids, (1, y, x), values[i])


@cuda.jit
def points(append: Any, xs: Any, ys: Any, *rest: Any) -> None:
    """It does not know which aggregates it feeds."""
    i = cuda.grid(1)
    if i < xs.size and -1 <= xs[i] < 1 and -1 <= ys[i] < 1:
        append(i, int((xs[i] + 1) * (WIDTH / 2)), int((ys[i] + 1) * (HEIGHT / 2)), *rest)


def rasterise(frame: Any) -> Any:
    grids = np.zeros((2, HEIGHT, WIDTH))
    points.forall(len(frame))(count_and_sum, frame["x"], frame["y"], grids, frame["fare"])
    return grids


def main() -> None:
    generator = np.random.default_rng(0)
    xs, ys = generator.normal(0, 0.3, (2, 400_000))
    frame = pandas.DataFrame({"x": xs, "y": ys * np.cos(3 * xs), "fare": generator.random(len(xs))})
    parts = [frame[start : start + 50_000] for start in range(0, len(frame), 50_000)]
    with distributed.Client(n_workers=2, threads_per_worker=2, dashboard_address=None) as client:
        grids = client.map(rasterise, client.scatter(parts))
        counts, fares = client.submit(sum, grids).result()

    alone = rasterise(frame)
    print(f"{counts.sum():.0f} points in {np.count_nonzero(counts)} pixels")
    print("counts equal:", np.array_equal(counts, alone[0]))
    print("sums equal:", np.allclose(fares, alone[1], rtol=1e-12))
    raster.shade(np.where(counts > 0, counts, np.nan), path="points.png")


if __name__ == "__main__":
    main()
