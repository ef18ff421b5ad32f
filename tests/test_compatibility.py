"""NVIDIA's header libraries, nvcc's dialect, closed libraries and MPI."""

import re
import shutil
import subprocess

import numpy as np
import pytest


@pytest.mark.parametrize("name", ["nvidia_headers", "asynchronous_copies"])
def test_header_libraries(on_device, root, name):
    assert "cases passed" in on_device.output("run", root / "tests/library" / f"{name}.cu")


@pytest.mark.parametrize("name", ["nvidia_headers", "asynchronous_copies"])
def test_header_libraries_raise_no_alarm(cuvee, root, name):
    assert "cases passed" in cuvee.output("run", "--check", root / "tests/library" / f"{name}.cu")


def test_launch_brackets_may_have_spaces(on_device):
    on_device.write("launch.cuh", "inline void launch() { say<2> <<< 1, 1 >> > (); }\n")
    source = r"""
        #include <vector>
        template <int n> __global__ void say() { printf("%d ", n); }
        #include "launch.cuh"
        template <class T> int operator<<(std::vector<T>, int) { return 1; }
        int main() {
          const int one = operator<< <int>(std::vector<int>(), 0);
          say<1> << <one << 1 >> 1, 1 >> >();
          launch();
          say<3> < < <1, 1> > > ();
          cudaThreadSynchronize();
          puts("a << <b>> >(c)");
        }
    """
    assert on_device.run(source) == "1 2 3 a << <b>> >(c)\n"


def test_code_that_asks_for_nvcc_gets_cuda(on_device):
    header = """
        #ifdef __NVCC__
        #define BOTH __host__ __device__
        #else
        #define BOTH
        #endif
        BOTH inline int twice(int x) { return 2 * x; }
    """
    on_device.write("both.h", header)
    on_device.write("plain.cpp", '#include "both.h"\nint four() { return twice(2); }')
    source = """
        #include "both.h"
        int four();
        #if defined(__NVCC__)
        __global__ void say(int x) { printf("__NVCC__ %d", twice(x)); }
        #endif
        int main() { say<<<1, 1>>>(four()); }
    """
    assert on_device.run(source, "plain.cpp") == "__NVCC__ 8"


def test_pairs_of_halves_can_be_assigned_braces(on_device):
    source = """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        template <class Pair> __global__ void say(Pair pair) {
          printf("%g ", float(pair.y));
          pair = {};
          printf("%g ", float(pair.y));
          pair = {4, 5};
          printf("%g ", float(pair.y));
        }
        int main() {
          say<<<1, 1>>>(half2(1, 2));
          say<<<1, 1>>>(nv_bfloat162(1, 2));
          cudaDeviceSynchronize();
        }
    """
    assert on_device.run(source) == "2 0 5 " * 2


def test_whole_blocks_may_wait_for_blocks_that_have_not_begun(on_device):
    source = """
        __device__ volatile int arrived;
        __global__ void meet() {
          if (threadIdx.x == 0) atomicAdd((int*)&arrived, 1);
          while (arrived < gridDim.x) {}
          if (blockIdx.x == 0 && threadIdx.x == 0) printf("%d", arrived);
        }
        int main() { meet<<<6, 1024>>>(); cudaDeviceSynchronize(); }
    """
    assert on_device.run(source, CUVEE_THREADS="2") == "6"


def test_ptx_registers_need_only_one_percent_sign(on_device):
    source = """
        __global__ void say() {
          int lane;
          asm("{ .reg .u32 %r1; mov.u32 %r1, %laneid; add.u32 %0, %%r1, 40; }" : "=r"(lane));
          if (threadIdx.x == 37) printf("%d", lane);
        }
        int main() { say<<<1, 40>>>(); }
    """
    assert on_device.run(source) == "45"


def test_a_cast_promises_its_alignment(on_device):
    source = """
        template <class Vector> __global__ void reverse(float* data) {
          __shared__ char odd[3];
          __shared__ float tile[128], other[128];
          odd[threadIdx.x % 3] = 0;
          const int own = threadIdx.x * 4;
          *(Vector*)&tile[own] = reinterpret_cast<float4&>(data[own]);
          __syncthreads();
          reinterpret_cast<float4&>(other[own]) = reinterpret_cast<float4*>(tile + 124 - own)[0];
          __syncthreads();
          data[threadIdx.x] = other[threadIdx.x] + odd[own % 3];
        }
        int main() {
          float* data;
          cudaMallocManaged(&data, 512);
          for (int i = 0; i < 128; ++i) data[i] = i;
          reverse<float4><<<1, 32>>>(data);
          cudaDeviceSynchronize();
          printf("%g", data[5]);
        }
    """
    assert on_device.run(source) == "121"
    ptx = on_device.output("show", "ptx", "main.cu", "reverse")
    assert len(re.findall(r"(ld|st)\.(shared|global)\.(v4\.b32|v2\.b64)", ptx)) == 4


def test_an_atomic_keeps_the_systems_scope(cuvee):
    source = "__global__ void k(int* p) { atomicMin_system(p, 1); atomicMin(p + 1, 1); }"
    ptx = cuvee.output("show", "ptx", cuvee.write("a.cu", source), "k")
    assert [".sys." in line for line in re.findall(r"atom\S*min\.s32", ptx)] == [True, False]


def test_stub_libraries_are_passed_over(cuvee):
    cuvee.write("stubs/libanswer.so", "not a library")
    name = cuvee.write("a.cu", "int main() {}")
    assert "cannot find the library" in cuvee.error("run", "-L./stubs", "-lanswer", name)


def test_a_child_may_be_in_another_file(on_device):
    child = on_device.write("child.cu", '__global__ void child(int n) { printf("%d", n); }')
    source = """
        __global__ void child(int n);
        __global__ void parent() { child<<<1, 2>>>(7); }
        int main() { parent<<<1, 1>>>(); }
    """
    assert on_device.run(source, child) == "77"


def test_what_cuda_13_dropped(on_device):
    source = """
        int main() {
          cudaDeviceProp device;
          cudaGetDeviceProperties(&device, 0);
          int clockRate, *data;
          cudaDeviceGetAttribute(&clockRate, cudaDevAttrClockRate, 0);
          cudaMallocManaged(&data, 4);
          printf("%d %d ", device.clockRate == clockRate, device.deviceOverlap);
          printf("%d ", cudaMemAdvise(data, 4, cudaMemAdviseSetReadMostly, 0));
          printf("%d ", cudaMemPrefetchAsync(data, 4, cudaCpuDeviceId));
          printf("%d", cudaThreadExit());
        }
    """
    assert on_device.run(source) == "1 1 0 0 0"


def test_shared_objects_and_built_in_atomics(on_device):
    source = """
        struct Sum { int value; __device__ Sum() : value(99) {} };
        __global__ void add() {
          __shared__ Sum sums[2];
          if (threadIdx.x == 0) sums[0].value = 0;
          __syncthreads();
          __nv_atomic_add(&sums[0].value, 2, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_BLOCK);
          __syncthreads();
          if (threadIdx.x == 0) printf("%d", __nv_atomic_load_n(&sums[0].value, __NV_ATOMIC_ACQUIRE));
        }
        int main() { add<<<1, 50>>>(); }
    """
    assert on_device.run(source) == "100"


def test_a_shared_variable_still_takes_no_initial_value(cuvee):
    source = "struct A { __device__ A(int) {} };\n__global__ void k() { __shared__ A a(1); }"
    assert "initialization is not supported" in cuvee.error("run", cuvee.write("a.cu", source))


@pytest.mark.parametrize(
    ("call", "flags"), [("cuInit(0)", []), ("curandCreateGenerator(nullptr, {})", ["-lcurand"])]
)
def test_closed_library_is_named_with_its_line(cuvee, call, flags):
    source = f'#include <curand.h>\nint main() {{\nputs("before");\nreturn {call};\n}}'
    result = cuvee("run", *flags, cuvee.write("a.cu", source))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "before\n", 1)
    assert f"a.cu:4: {call.split('(')[0]} is not available on the CPU device" in result.stderr


def test_missing_closed_header_is_explained(cuvee):
    name = cuvee.write("a.cu", "#include <cublas_absent.h>")
    assert cuvee.error("run", name).count("closed libraries, which need a GPU") == 1


@pytest.mark.skipif(not shutil.which("mpicc"), reason="there is no MPI")
def test_halo_exchange(on_device, root):
    plate = np.zeros((258, 256))
    plate[65:193, 64:192] = 1
    for _ in range(200):
        plate[1:-1, 1:-1] = (
            plate[1:-1, :-2] + plate[1:-1, 2:] + plate[:-2, 1:-1] + plate[2:, 1:-1]
        ) / 4
    # Ranks talk through shared memory alone.
    launcher = "mpirun -n 4 --oversubscribe --allow-run-as-root --mca pml ob1 --mca btl self,vader"
    result = subprocess.run(
        [*launcher.split(), "cuvee", "run", root / "examples/halo_exchange.cu", "-lmpi"],
        env={**on_device.environment, "CUVEE_TRACE": "1"},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.stdout.startswith("4 ranks"), result.stderr
    assert float(result.stdout.split()[-1]) == pytest.approx((plate**2).sum(), rel=1e-5)
    assert result.stderr.count("parse device side") == 1
