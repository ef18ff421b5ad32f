"""What `cmake --install` lays out. tools/check-install tries the real packages."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def prefix(cuvee):
    """An environment with the build installed in it, and links for the other packages."""
    build = Path(shutil.which("cuvee")).parent.parent
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("this cuvee has no build tree")
    folder = cuvee.folder / "an environment"
    subprocess.run(
        ["cmake", "--install", build, "--prefix", folder], check=True, capture_output=True
    )
    for path in (folder / "share/cuvee/borrowed.txt").read_text().split()[1::2]:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(Path(sys.prefix) / path)
    cuvee.environment["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
    yield folder
    shutil.rmtree(folder)


def test_programs_and_python_find_the_borrowed_files(cuvee, prefix):
    source = """
        __global__ void add(float* p) {
          atomicAdd(p + 1, sinf(*p));
        }
        int main() { float* p; cudaMallocManaged(&p, 4); add<<<1, 1>>>(p); }
    """
    assert "a.cu:3: error" in cuvee.error("run", "--check", cuvee.write("a.cu", source))
    (packages,) = prefix.glob("lib/python*/site-packages")
    script = "import _cuvee, cuvee.cuda; cuvee.cuda.libdevice.sinf; print(_cuvee.resource_path(''))"
    settings = {**cuvee.environment, "PYTHONPATH": str(packages)}
    found = subprocess.check_output([sys.executable, "-c", script], env=settings, text=True)
    assert found == f"{prefix}/share/cuvee/\n"

    (prefix / "nvvm/libdevice/libdevice.10.bc").unlink()
    assert "libdevice.10.bc is missing" in cuvee.error("run", "a.cu")


def test_the_cache_knows_a_build_by_its_contents_and_not_its_times(cuvee, prefix):
    def compiles():
        for file in (library, builtins):
            os.utime(file, (0, 0))  # As a package manager may leave them.
        result = cuvee("run", "a.c", CUVEE_TRACE="1")
        assert result.returncode == 0, result.stderr
        return "parse" in result.stderr

    def flip_a_bit(file, offset):
        with file.open("r+b") as stream:
            os.pwrite(stream.fileno(), bytes([file.read_bytes()[offset] ^ 1]), offset)

    library, builtins = prefix / "lib/libcuvee.so", prefix / "share/cuvee/lib/cpu_builtins.bc"
    cuvee.output("run", cuvee.write("a.c", "int main() {}"))
    assert not compiles()
    build_id_note = b"\3\0\0\0GNU\0"
    flip_a_bit(library, library.read_bytes().index(build_id_note) + len(build_id_note))
    assert compiles()
    flip_a_bit(builtins, 100)
    assert compiles()
    assert not compiles()


def test_the_packages_have_the_programs_version(cuvee):
    version = cuvee.output("--version").split()[1]
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == version
    assert re.findall(r" version: (.*)", (ROOT / "recipe/recipe.yaml").read_text()) == [version]
