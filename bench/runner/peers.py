"""Builds the CPU peers' drivers: OpenCL on PoCL, and hand-written OpenMP."""

import os
import platform
import shutil
import sys
from pathlib import Path

from .commands import Command, UnavailableError, execute, find_program
from .host import BENCH, Host


def compiler() -> Command:
    return [find_program(os.environ.get("CXX") or "g++"), "-std=c++20", "-O3"]


def build_openmp(host: Host) -> Command:
    flags = ["-march=native", "-ffast-math", "-fopenmp"]
    if platform.machine() == "x86_64":
        flags.append("-mprefer-vector-width=512")  # GCC holds Intel's AVX-512 to 256 bits
    program = host.folder / "openmp"
    execute([*compiler(), *flags, BENCH / "openmp" / "driver.cpp", "-o", program])
    return [program]


def build_pocl(host: Host, source: str = "driver.cpp") -> Command:
    command = compiler()
    prefix = pocl_environment()
    library = prefix / "lib"
    flags = [f"-I{prefix / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lOpenCL"]
    program = host.folder / "opencl"
    execute([*command, BENCH / "opencl" / source, *flags, "-o", program])
    # Named outright, so that another PoCL on this machine is never the one measured.
    return ["env", f"OCL_ICD_VENDORS={prefix / 'etc' / 'OpenCL' / 'vendors'}", program]


def pocl_environment() -> Path:
    """Creates the environment if it is missing, unfinished or made from another file."""
    prefix = Path(os.environ.get("CUVEE_ROOT") or BENCH.parent).resolve() / ".env-pocl"
    recipe = BENCH / "pocl-environment.yml"
    stamp = prefix / recipe.name
    if stamp.exists() and stamp.read_text() == recipe.read_text():
        return prefix
    conda = os.environ.get("CUVEE_CONDA")
    if not conda:
        raise UnavailableError("CUVEE_CONDA names no micromamba, mamba or conda to install it with")
    conda = find_program(conda)
    print(f"Installing PoCL in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    execute([conda, "env", "create", "-y", "-q", "-p", prefix, "-f", recipe])
    shutil.copyfile(recipe, stamp)
    return prefix
