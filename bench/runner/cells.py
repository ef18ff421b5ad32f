"""Time from sending a cell to the interpreter until its result, and how that lasts."""

import os
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from .commands import BenchmarkError, UnavailableError, find_program
from .host import Host
from .tables import print_paragraph, print_skipped, print_table

REPEATS = 9
REDEFINITIONS = 2000
SET_UP = """
  const int n = 512; float *a, *b, *out;
  for (float** array : {&a, &b, &out}) cudaMalloc(array, n * n * sizeof(float));
  std::vector<float> ones(n * n, 1);
  for (float* array : {a, b}) cudaMemcpy(array, ones.data(), 4 * n * n, cudaMemcpyDefault);
  int result() { float last; cudaMemcpy(&last, out + n * n - 1, 4, cudaMemcpyDefault);
                 return last; }
  result() * 0"""
SAXPY = """
  __global__ void saxpy(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = SCALE * a[i] + b[i];
  }
  saxpy<<<n * n / 256, 256>>>(a, b, out, n * n);
  result() - 1"""
MATMUL = """
  __global__ void matmul(const float* a, const float* b, float* out, int n) {
    __shared__ float a_tile[64][16], b_tile[16][64];
    const int tx = threadIdx.x, ty = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float sum[4][4] = {};
    for (int base = 0; base < n; base += 16) {
      for (int i = 0; i < 4; ++i) {
        a_tile[ty + 16 * i][tx] = a[(top + ty + 16 * i) * n + base + tx];
        b_tile[ty][tx + 16 * i] = b[(base + ty) * n + left + tx + 16 * i];
      }
      __syncthreads();
      for (int k = 0; k < 16; ++k)
        for (int i = 0; i < 4; ++i)
          for (int j = 0; j < 4; ++j) sum[i][j] += a_tile[ty + 16 * i][k] * b_tile[k][tx + 16 * j];
      __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 4; ++j)
        out[(top + ty + 16 * i) * n + left + tx + 16 * j] = SCALE * sum[i][j];
  }
  matmul<<<dim3(n / 64, n / 64), dim3(16, 16)>>>(a, b, out, n);
  result() / n"""

type Process = subprocess.Popen[str]


@contextmanager
def interpreter(host: Host, device: str) -> Iterator[Process]:
    settings = os.environ | host.environment() | {"CUDA_CACHE_DISABLE": "1"}
    with subprocess.Popen(
        [find_program("cuvee"), "--device", device],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=settings,
    ) as process:
        yield process


def milliseconds(process: Process, cell: str, scale: int) -> float:
    """Each cell's value is its scale, which shows that its own kernel ran."""
    assert process.stdin and process.stdout
    start = time.perf_counter()
    print(cell.replace("\n", " ").replace("SCALE", str(scale)), file=process.stdin, flush=True)
    answer = process.stdout.readline().strip()
    if answer != str(scale):
        raise BenchmarkError(f"a cell gave {answer!r}, not {scale}")
    return 1000 * (time.perf_counter() - start)


def megabytes(process: Process) -> float:
    """The proportional set size of the interpreter and its compilers."""
    total, family = 0, [str(process.pid)]
    for member in family:
        try:
            folder = Path("/proc", member)
            family += (folder / "task" / member / "children").read_text().split()
            lines = (folder / "smaps").read_text().splitlines()
        except OSError:
            continue
        total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total / 1000


def time_to_start(host: Host, device: str) -> float:
    start = time.perf_counter()
    with interpreter(host, device) as process:
        milliseconds(process, "SCALE + 0", 1)
        return 1000 * (time.perf_counter() - start)


def measure(host: Host, device: str) -> None:
    starts = [time_to_start(host, device) for _ in range(1 + REPEATS)][1:]
    scales = iter(random.sample(range(2, 30_000), 2 * REPEATS + REDEFINITIONS))
    with interpreter(host, device) as process:
        milliseconds(process, SET_UP, 0)
        matmuls = [milliseconds(process, MATMUL, next(scales)) for _ in range(REPEATS)]
        early = [milliseconds(process, SAXPY, next(scales)) for _ in range(REPEATS + 11)]
        before = megabytes(process)
        late = [milliseconds(process, SAXPY, scale) for scale in scales]
        added = megabytes(process) - before
    figures = {
        "Start to first result, ms": median(starts),
        "New tiled matmul, ms": median(matmuls),
        "New saxpy near cell 20, ms": median(early),
        f"New saxpy near cell {REDEFINITIONS}, ms": median(late[-len(early) :]),
        "Memory added in between, MB": added,
    }
    rows = [[label, f"{figure:.1f}"] for label, figure in figures.items()]
    print_table([f"{device.upper()} device", "Median"], rows)


def run(host: Host) -> None:
    print_paragraph("Each kernel has a constant never seen before, and is defined, run and read.")
    try:
        host.require_gpu()
    except UnavailableError as reason:
        print_skipped("the GPU device", reason)
    else:
        measure(host, "gpu")
    measure(host, "cpu")
