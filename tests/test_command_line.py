"""`cuvee run`, `show` and `info`: files, flags, streams, statuses and messages."""

import shutil
import subprocess

import pytest

FILL = """
    #include <cstdio>
    __global__ void fill(int* out) { out[threadIdx.x] = VALUE + threadIdx.x; }
    int main() {
      int* out;
      cudaMallocManaged(&out, 32 * sizeof(int));
      fill<<<1, 32>>>(out);
      cudaDeviceSynchronize();
      printf("%d %d\\n", out[1], VALUE);
    }
"""


def test_example(on_device, root):
    assert "energy" in on_device.output("run", root / "examples/nbody.cu", "--", 1000, 5)


def test_streams_arguments_and_status_are_the_programs(on_device):
    source = """
        #include <iostream>
        #include <string>
        int main(int count, char** words) {
          std::string line;
          std::getline(std::cin, line);
          std::cout << line;
          for (int i = 1; i < count; ++i) std::cout << '|' << words[i];
          std::cerr << "to standard error";
          return 7;
        }
    """
    result = on_device(
        "run", on_device.write("a.cu", source), "--", "-x", "a b", "--", stdin="in\n"
    )
    assert (result.returncode, result.stdout) == (7, "in|-x|a b|--")
    assert result.stderr == "to standard error"


def test_device_code_is_linked_across_files(on_device):
    on_device.write(
        "shared.cuh",
        """
        struct Pair { float first; int second; };
        extern __device__ int counter;
        extern __constant__ float weights[];
        __device__ Pair make_pair(int value);
        __constant__ int own_copy;
        extern "C" int from_c(int value);
        int from_cpp();
        int launch_other();
        """,
    )
    on_device.write(
        "main.cu",
        """
        #include "shared.cuh"
        static __device__ int helper() { return 1; }
        static __global__ void kernel(int* out) {
          const Pair pair = make_pair(helper());
          *out = pair.first * weights[1] + pair.second + counter + own_copy;
        }
        int main() {
          int* out;
          int thousand = 1000, one = 1;
          cudaMallocManaged(&out, sizeof *out);
          cudaMemcpyToSymbol(counter, &thousand, sizeof(int));
          cudaMemcpyToSymbol(own_copy, &one, sizeof(int));
          kernel<<<1, 1>>>(out);
          cudaDeviceSynchronize();
          printf("%d %d %d %d\\n", *out, launch_other(), from_c(4), from_cpp());
        }
        """,
    )
    on_device.write(
        "other.cu",
        """
        #include "shared.cuh"
        __device__ int counter;
        __constant__ float weights[] = {0, 100};
        __managed__ int result;
        static __device__ int helper() { return 20; }
        __device__ Pair make_pair(int value) { return {float(value), helper()}; }
        static __global__ void kernel(int*) { result = counter + own_copy; }
        int launch_other() {
          kernel<<<1, 1>>>(nullptr);
          cudaDeviceSynchronize();
          return result;
        }
        """,
    )
    on_device.write("plain.c", "int from_c(int class) { return class * class; }")
    on_device.write(
        "plain.cpp",
        "#include <cuda_runtime.h>\nint from_cpp() { int n; cudaGetDeviceCount(&n); return n > 0; }",
    )
    files = ["main.cu", "other.cu", "plain.c", "plain.cpp"]
    assert on_device.output("run", *files) == "1121 1000 16 1\n"


@pytest.mark.parametrize(
    "flags",
    [
        ["-DVALUE=5"],
        ["-D", "VALUE=5", "-O0", "-std=c++17"],
        ["-DVALUE=4", "-UVALUE", "--define-macro=OTHER,VALUE=max(2,5)"],
        ["-Iinclude", "-include", "value.h"],
        ["-Xcompiler", "-DVALUE=5,-Wall,-O3", "-Xcompiler=-fPIC,-ffp-contract=off"],
        [
            "-DVALUE=5",
            "-arch=sm_75",
            "-rdc=true",
            "--use_fast_math",
            "-lineinfo",
            "-lm",
            "-lcudart",
        ],
        ["-DVALUE=5", "-gencode", "arch=compute_80,code=sm_80", "--extended-lambda", "-g", "-G"],
        ["-DVALUE=5", "--default-stream", "per-thread", "-ftz=true", "-res-usage"],
    ],
    ids=" ".join,
)
def test_flags(on_device, flags):
    on_device.write("include/value.h", "#define VALUE 5\n")
    assert on_device.run(FILL, *flags) == "6 5\n"


def test_flags_reach_the_macros_that_programs_test(cuvee):
    source = """
        __global__ void report() {
        #ifdef __CUDA_ARCH__
          printf("%d\\n", __CUDA_ARCH__);
        #endif
          assert(false);
        }
        int main() { printf("%ld ", __cplusplus); report<<<1, 1>>>(); }
    """
    assert cuvee.run(source, "-DNDEBUG") == "202002 800\n"
    assert cuvee.run(source, "-DNDEBUG", "-std=c++14", "-arch", "sm_90") == "201402 900\n"


@pytest.mark.parametrize(("flag", "expected"), [("--fmad=true", "1"), ("--fmad=false", "0")])
def test_fused_multiply_add_can_be_turned_off(on_device, flag, expected):
    source = """
        __global__ void error(float a, float b) { printf("%d", a * a - b != 0); }
        int main() { float a = 1.0001f; error<<<1, 1>>>(a, a * a); }
    """
    assert on_device.run(source, flag) == expected


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_libraries(cuvee, kind):
    compiler = shutil.which("x86_64-conda-linux-gnu-g++") or "g++"
    cuvee.write("lib/answer.cpp", '#include <cstdlib>\nint ready = std::atoi("42");\n')
    commands = {
        "shared": [[compiler, "-shared", "-fPIC", "answer.cpp", "-o", "libanswer.so"]],
        "static": [
            [compiler, "-c", "-fPIC", "answer.cpp"],
            ["llvm-ar" if shutil.which("llvm-ar") else "ar", "rc", "libanswer.a", "answer.o"],
        ],
    }
    for command in commands[kind]:
        subprocess.run(command, cwd=cuvee.folder / "lib", check=True)
    source = 'extern int ready; int main() { printf("%d", ready); }'
    assert cuvee.run(source, "-Llib", "-lanswer") == "42"


def test_host_code_is_ordinary_cxx(on_device):
    source = """
        #include <sys/stat.h>
        #include <filesystem>
        #include <mutex>
        #include <stdexcept>
        #include <thread>
        __global__ void say(char letter) { printf("%c", letter); }
        struct Bookend {
          Bookend() { say<<<1, 1>>>('<'); cudaDeviceSynchronize(); }
          ~Bookend() { say<<<1, 1>>>('>'); cudaDeviceSynchronize(); }
        } bookend;
        struct Counter { int value = 1; ~Counter() { printf("t%d", value); } };
        thread_local Counter counter;
        int main() {
          std::once_flag once;
          std::thread([&] { counter.value = 2; std::call_once(once, [] { printf("once"); }); }).join();
          try {
            std::filesystem::file_size("/no/such/file");
          } catch (const std::runtime_error&) {
            struct stat status;
            printf("caught%d", stat(".", &status));
          }
          atexit([] { printf("exit"); });
          exit(counter.value - 1);
        }
    """
    assert on_device.run(source) == "<oncet2caught0t1exit>"


def test_openmp_in_host_code(on_device):
    source = """
        #include <omp.h>
        int main() {
          int sum = 0;
        #pragma omp parallel num_threads(3) reduction(+ : sum)
          sum += omp_get_thread_num() + 1;
          printf("%d", sum);
        }
    """
    assert on_device.run(source, "-Xcompiler", "-fopenmp") == "6"


def test_diagnostics_are_shown_once(cuvee):
    source = """
        #include <cstdio>
        __global__ void kernel() {
        #ifdef __CUDA_ARCH__
          only_on_the_device();
        #endif
        }
        int main() { return on_both_sides; }
    """
    errors = cuvee.error("run", cuvee.write("bad.cu", source))
    assert errors.count("bad.cu:8:21: error: use of undeclared identifier 'on_both_sides'") == 1
    assert errors.count("bad.cu:5:3: error: use of undeclared identifier") == 1


def test_warnings_are_shown_on_every_run(cuvee):
    name = cuvee.write("warn.cu", "int main() { 1 == 2; }")
    for _ in range(2):
        assert cuvee("run", name).stderr.count("warn.cu:1:16: warning") == 1


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        ("", ["missing.cu"], "cannot read 'missing.cu': No such file"),
        ("", [], "no source file"),
        ("", ["a.cu", "--frobnicate"], "unknown flag '--frobnicate'"),
        ("", ["a.cu", "-Xcompiler", "-frobnicate"], "unknown flag '-frobnicate'"),
        ("", ["a.cu", "-I"], "'-I' needs a value"),
        ("", ["a.cu", "-arch=hopper"], "unknown architecture 'hopper'"),
        ("", ["a.cu", "-std=c++99"], "c++99"),
        ("", ["a.cu", "--device", "tpu"], "unknown device 'tpu'"),
        ("", ["a.cu"], "undefined symbol 'main'"),
        ("int main() {}", ["a.cu", "-lnowhere"], "cannot find the library -lnowhere"),
        ("int main() {}", ["a.cu", "-DX", "./a.cu"], "'main' is already defined"),
        ('#include "gone.h"', ["a.cu"], "a.cu:1:10: fatal error: 'gone.h' file not found"),
        ("int f(int); int main() { return f(1); }", ["a.cu"], "undefined symbol 'f(int)'"),
        (
            "__device__ int f(int); __global__ void k() { f(1); } int main() {}",
            ["a.cu"],
            "undefined symbol 'f(int)' in device code, used by the kernel 'k()'",
        ),
        (
            """__global__ void k(int* p) { __shared__ int s[20000]; s[*p] = 1; *p = s[p[1]]; }
            int main() { k<<<1, 1>>>(nullptr); }""",
            ["a.cu"],
            "80000 bytes of static shared memory",
        ),
    ],
)
def test_bad_input(on_device, source, words, message):
    on_device.write("a.cu", source)
    assert message in on_device.error("run", *words)


def test_host_function_in_a_header_called_from_a_kernel(cuvee):
    cuvee.write("helper.h", "void host();\ninline __host__ __device__ void both() { host(); }\n")
    source = '#include "helper.h"\n__global__ void k() { both(); }\nint main() {}'
    assert "'host" in cuvee.error("run", cuvee.write("a.cu", source))


@pytest.mark.parametrize("name", ["CUVEE_THREADS", "CUVEE_CACHE_MB", "CUVEE_CPU"])
def test_bad_settings(cuvee, name):
    assert name in cuvee.error("run", cuvee.write("a.cu", "int main() {}"), **{name: "lots"})


def test_gpu_asked_for_where_there_is_none(cuvee):
    name = cuvee.write("a.cu", "int main() {}")
    assert "there is no GPU" in cuvee.error("run", "--device", "gpu", name, CUDA_VISIBLE_DEVICES="")
    assert cuvee("run", "--device=auto", name, CUDA_VISIBLE_DEVICES="").returncode == 0


def test_driver_too_old(cuvee):
    cuvee.write(
        "driver/old.c",
        "int cuInit() { return 0; } int cuDriverGetVersion(int* v) { *v = 12040; return 0; }",
    )
    compiler = shutil.which("x86_64-conda-linux-gnu-gcc") or "gcc"
    folder = cuvee.folder / "driver"
    subprocess.run(
        [compiler, "-shared", "-fPIC", "old.c", "-o", "libcuda.so.1"], cwd=folder, check=True
    )
    name = cuvee.write("a.cu", "int main() {}")
    errors = cuvee.error("run", "--device", "gpu", name, LD_LIBRARY_PATH=str(folder))
    assert "driver is too old: it supports CUDA 12.4" in errors
    result = cuvee("run", "--device", "auto", name, LD_LIBRARY_PATH=str(folder))
    assert result.returncode == 0
    assert "running on the CPU" in result.stderr


def test_show(cuvee):
    name = cuvee.write("a.cu", FILL)
    assert ".entry _Z4fillPi" in cuvee.output("show", "ptx", "-DVALUE=5", name, "fill")
    assert "cuvee.run:" in cuvee.output("show", "asm", "-DVALUE=5", name, "fill")
    assert "32 lanes in lockstep" in cuvee.output("show", "ir", "-DVALUE=5", name, "fill")
    assert "fill(int*)" in cuvee.error("show", "ir", "-DVALUE=5", name, "fil")


def test_help_and_version(cuvee):
    usage = cuvee.output("--help")
    assert all(command in usage for command in ("run", "repl", "show", "jupyter", "info"))
    assert cuvee.output("run", "-O2", "-h") == usage
    assert cuvee.output("--version").lower() in cuvee.output("info").lower()
    name = cuvee.write("echo.cu", "int main(int, char** words) { puts(words[1]); }")
    assert cuvee.output("run", name, "--", "--help") == "--help\n"
    assert "cuvee run echo.cu" in cuvee.error(name)
    assert "--help" in cuvee.error("walk")


def test_info(cuvee):
    text = cuvee.output("info", CUVEE_THREADS="3")
    assert "3 threads" in text
    assert cuvee.environment["CUVEE_CACHE_DIR"] in text
