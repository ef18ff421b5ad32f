"""Self-checking CUDA programs. Those that use no Cuvee header also pass under nvcc on a GPU."""

from pathlib import Path

import pytest
import random_kernels

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.cu"))
WITH_VECTOR_CODE = [path for path in PROGRAMS if not path.stem.startswith("runtime")]


def name_of(path):
    return path.stem


@pytest.mark.parametrize("program", PROGRAMS, ids=name_of)
def test_program(on_device, program):
    assert "cases passed" in on_device.output("run", program)


@pytest.mark.parametrize("program", WITH_VECTOR_CODE, ids=name_of)
def test_program_with_avx2(cuvee, program):
    if "avx512vl" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has nothing wider, so test_program covers it")
    assert "cases passed" in cuvee.output("run", program, CUVEE_CPU="x86-64-v3")


@pytest.mark.parametrize("seed", range(10))
def test_random_kernels_agree_with_host_code(on_device, seed):
    assert "launches passed" in on_device.run(random_kernels.program(seed, 20))


@pytest.mark.parametrize("processor", ["x86-64", "x86-64-v2"])
def test_random_kernels_on_older_processors(cuvee, processor):
    assert "launches passed" in cuvee.run(
        random_kernels.program(100, 4, shapes=2), CUVEE_CPU=processor
    )
