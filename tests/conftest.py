"""Fixtures that run the `cuvee` on PATH as a user would, on each device in turn."""

import functools
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from array_cases import AS_IF_ON_GPU, Cases


@functools.cache
def has_gpu():
    command = ["cuvee", "info", "--device", "gpu"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not has_gpu():
        pytest.skip("there is no GPU")
    return request.param


class Cuvee:
    """Runs commands in a folder of the test's own."""

    def __init__(self, folder, cache):
        self.folder = folder
        self.environment = {**os.environ, "CUVEE_CACHE_DIR": str(cache), "CUVEE_DEVICE": "cpu"}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return name

    def start(self, *words, **settings):
        return subprocess.Popen(
            ["cuvee", *map(str, words)],
            cwd=self.folder,
            env={**self.environment, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def __call__(self, *words, stdin="", **settings):
        with self.start(*words, **settings) as process:
            try:
                output, errors = process.communicate(stdin, timeout=300)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def output(self, *words, **settings):
        """The standard output of a command that must succeed."""
        result = self(*words, **settings)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def error(self, *words, **settings):
        """The standard error of a command that must fail, but not crash."""
        result = self(*words, **settings)
        assert result.returncode > 0, result.stdout + result.stderr
        return result.stderr

    def run(self, source, *flags, **settings):
        return self.output("run", *flags, self.write("main.cu", source), **settings)


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture
def cuvee(tmp_path, shared_cache):
    """On the CPU device."""
    return Cuvee(tmp_path, shared_cache)


@pytest.fixture
def on_device(cuvee, device):
    cuvee.environment["CUVEE_DEVICE"] = device
    return cuvee


@pytest.fixture(params=["own", "gpu_kernels"])
def cases(request, on_device, device):
    """Array statements to check against NumPy."""
    if request.param == "gpu_kernels" and device == "gpu":
        pytest.skip("those are its own")
    return Cases(on_device, AS_IF_ON_GPU if request.param == "gpu_kernels" else "")


@pytest.fixture
def root():
    return Path(__file__).parent.parent
