"""What kernels print, and what happens when they go wrong."""

import pytest


def launching(body, launch="<<<2, 40>>>"):
    return f"""
        __global__ void culprit(int* data) {{ {body} }}
        int main() {{
          int* data;
          cudaMalloc(&data, 1024);
          cudaMemset(data, 0, 1024);
          culprit{launch}(data);
          printf("%s ", cudaGetErrorName(cudaDeviceSynchronize()));
          printf("%s", cudaGetErrorName(cudaMalloc(&data, 4)));
        }}
    """


def test_printf_formats(on_device):
    source = r"""
        __global__ void print() {
          printf("%d %5u %-4x| %lld %lu %c %s %%", -1, 2u, 255, -(1LL << 40), size_t{3}, 'c', "text");
          printf(" %.2f %8.1e %g %hd %03d\n", 1.5f, 1234.5, 0.25, short{-7}, 5);
        }
        int main() { print<<<1, 1>>>(); }
    """
    expected = "-1     2 ff  | -1099511627776 3 c text % 1.50  1.2e+03 0.25 -7 005\n"
    assert on_device.run(source) == expected


def test_printf_appears_when_the_host_synchronises(on_device):
    source = r"""
        __global__ void print() { if (threadIdx.x % 3 == 0) printf("%d.%d\n", blockIdx.x, threadIdx.x); }
        int main() {
          print<<<3, 70>>>();
          printf("launched\n");
          cudaDeviceSynchronize();
          printf("done\n");
        }
    """
    first, *middle, last = on_device.run(source).splitlines()
    assert (first, last) == ("launched", "done")
    assert sorted(middle) == sorted(f"{b}.{t}" for b in range(3) for t in range(0, 70, 3))


def test_assert(on_device):
    source = launching("assert(blockIdx.x == 0 || threadIdx.x != 35);")
    result = on_device("run", on_device.write("a.cu", source))
    assert result.stdout == "cudaErrorAssert cudaErrorAssert"
    assert result.stderr.count("Assertion") == 1
    assert (
        "a.cu:2: void culprit(int *): block: [1,0,0], thread: [35,0,0] Assertion" in result.stderr
    )


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("data[(1LL << 40) + threadIdx.x] = 1;", "cudaErrorIllegalAddress"),
        ("*data = *reinterpret_cast<int*>(size_t(data[threadIdx.x]));", "cudaErrorIllegalAddress"),
        ("while (atomicCAS(data + (1LL << 40), 0, 1)) {}", "cudaErrorIllegalAddress"),
        ("if (threadIdx.x == 39) __trap();", "cudaErrorLaunchFailure"),
    ],
)
def test_faults_become_lasting_errors(on_device, device, body, error):
    result = on_device("run", on_device.write("a.cu", launching(body)))
    assert (result.returncode, result.stdout) == (0, f"{error} {error}")
    if device == "cpu":
        assert result.stderr.count("the kernel 'culprit(int*)'") == 1


def test_endless_recursion_is_an_error(cuvee):
    source = "__device__ int dig(int* p) { int x = p[1]; return dig(p) * x + dig(p + x); }\n"
    assert cuvee.run(source + launching("*data = dig(data);")).startswith("cudaErrorIllegalAddress")


def test_the_hosts_own_crash_stays_a_crash(cuvee):
    source = """
        __global__ void nothing() {}
        int main() { nothing<<<1, 1>>>(); *static_cast<volatile int*>(nullptr) = 1; }
    """
    assert cuvee("run", cuvee.write("a.cu", source)).returncode < 0


def test_missing_runtime_function_is_named_only_if_called(cuvee):
    source = """
        int main(int count, char**) {
          cudaIpcMemHandle_t handle;
          if (count > 1) cudaIpcGetMemHandle(&handle, nullptr);
        }
    """
    name = cuvee.write("a.cu", source)
    assert cuvee("run", name).returncode == 0
    assert "cudaIpcGetMemHandle is not available on the CPU" in cuvee.error("run", name, "--", "x")


def test_unknown_ptx_is_named_with_its_line(cuvee):
    source = launching('\nasm volatile("setmaxnreg.inc.sync.aligned.u32 240;");')
    errors = cuvee.error("run", cuvee.write("a.cu", source))
    assert (
        "a.cu:3: the PTX instruction 'setmaxnreg.inc.sync.aligned.u32' is not supported" in errors
    )
