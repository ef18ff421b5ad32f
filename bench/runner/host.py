"""What this machine has, and the commands that build and run CUDA programs on it."""

import ctypes
import os
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .commands import Command, UnavailableError, execute, find_program

BENCH = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Host:
    cpu: str
    threads: int
    gpu: str | None
    folder: Path  # temporary, for builds and caches

    def describe(self) -> str:
        return f"CPU: {self.cpu}, {self.threads} threads. GPU: {self.gpu or 'none'}."

    def environment(self) -> dict[str, str]:
        """Gives every implementation the same threads, and caches that start empty."""
        return {
            "CUVEE_THREADS": str(self.threads),
            "OMP_NUM_THREADS": str(self.threads),
            "POCL_CPU_MAX_CU_COUNT": str(self.threads),
            "CUVEE_CACHE_DIR": str(self.folder / "cuvee-cache"),
            "POCL_CACHE_DIR": str(self.folder / "pocl-cache"),
        }

    def require_gpu(self) -> None:
        if self.gpu is None:
            raise UnavailableError("there is no NVIDIA GPU")

    def build_with_nvcc(self, source: Path) -> Command:
        program = self.folder / source.stem
        execute([find_program("nvcc"), "-O3", "-arch=native", source, "-o", program])
        return [program]


def cuvee_run(device: str, source: Path, *flags: str) -> Command:
    return [find_program("cuvee"), "run", "--device", device, *flags, source]


def find_host(folder: Path) -> Host:
    chosen = os.environ.get("CUVEE_THREADS", "")
    threads = int(chosen) if chosen.isdecimal() else 0
    # In another process, because a driver held open here would shorten the programs' start-up.
    with ProcessPoolExecutor(max_workers=1) as pool:
        gpu = pool.submit(gpu_name).result()
    return Host(cpu_name(), threads or len(os.sched_getaffinity(0)), gpu, folder)


def cpu_name() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def gpu_name() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
    )
    return None if failed else name.value.decode()
