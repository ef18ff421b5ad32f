"""The disk cache and precompiled headers save time and never change a result."""

import os
import random
import shutil
import subprocess
import time

import pytest

PROGRAM = """
    #include <cstdio>
    #include "value.h"
    __global__ void print() { printf("%d", VALUE); }
    int main() { printf("%d ", VALUE); print<<<1, 1>>>(); }
"""


@pytest.fixture
def cache(cuvee):
    """A cache of the test's own, for tests that harm it."""
    folder = cuvee.folder / "cache"
    cuvee.environment["CUVEE_CACHE_DIR"] = str(folder)
    cuvee.write("value.h", "#define VALUE 1\n")
    cuvee.write("main.cu", PROGRAM)
    return folder


def steps(cuvee, *words):
    result = cuvee("run", *words, CUVEE_TRACE="1")
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_a_rerun_compiles_nothing_and_an_edit_only_what_changed(on_device):
    source = "#include <vector>\n__global__ void k(int* p) { *p = KERNEL; }\n"
    source += "int main() { int* p; cudaMalloc(&p, 4); k<<<1, 1>>>(p); return HOST * 0; }"
    first, second = random.Random(on_device.folder.name).sample(range(10**6), 2)
    name = on_device.write("a.cu", source.replace("KERNEL", str(first)).replace("HOST", "1"))
    assert "compile for" in steps(on_device, name)
    rerun = steps(on_device, name)
    assert "parse" not in rerun
    assert "compile for" not in rerun
    on_device.write(name, source.replace("KERNEL", str(first)).replace("HOST", "2"))
    assert "compile for" not in steps(on_device, name)
    on_device.write(name, source.replace("KERNEL", str(second)).replace("HOST", "2"))
    edited = steps(on_device, name)
    assert "compile for" in edited
    assert "precompile" not in edited


def test_a_header_changed_behind_its_time_stamp(cuvee):
    header = cuvee.folder / cuvee.write("value.h", "#define VALUE 1\n")
    before = header.stat()
    assert cuvee.run(PROGRAM) == "1 1"
    header.write_text("#define VALUE 2\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cuvee.run(PROGRAM) == "2 2"


def test_a_new_header_shadows_the_old(cuvee):
    cuvee.write("late/value.h", "#define VALUE 1\n")
    assert cuvee.run(PROGRAM, "-Iearly", "-Ilate") == "1 1"
    cuvee.write("early/value.h", "#define VALUE 2\n")
    assert cuvee.run(PROGRAM, "-Iearly", "-Ilate") == "2 2"
    cuvee.write("value.h", "#define VALUE 3\n")
    assert cuvee.run(PROGRAM, "-Iearly", "-Ilate") == "3 3"


def test_a_new_header_shadows_one_of_the_prelude(cuvee):
    source = '#ifndef MINE\n#define MINE 0\n#endif\nint main() { printf("%d", MINE); }'
    cuvee.write("mine/other.h", "")
    assert cuvee.run(source, "-Imine") == "0"
    cuvee.write("mine/assert.h", "#define MINE 1\n#include_next <assert.h>\n")
    assert cuvee.run(source, "-Imine") == "1"


def test_a_changed_flag(cuvee):
    cuvee.write("value.h", "")
    for value in (1, 2, 1):
        assert cuvee.run(PROGRAM, f"-DVALUE={value}") == f"{value} {value}"


def test_the_time_of_compiling_is_never_stale(cuvee):
    cuvee.write("value.h", "const char* when = __TIME__;\n")
    source = '#include "value.h"\nint main() { puts(when); }'
    first = cuvee.run(source)
    time.sleep(1.1)
    assert cuvee.run(source) != first


@pytest.mark.parametrize(
    ("header", "source", "expected"),
    [
        ("int x = SIZE;", '#define SIZE 3\n#include "h.h"\n#undef SIZE\nint y = x;', "3"),
        ("#undef FLAG\n#define FLAG 4", '#include "h.h"\nint y = FLAG;', "4"),
        ("int y[1] = {", '#include "h.h"\n5};\n#define y y[0]', "5"),
        ("#pragma once\nint y = 6;", '#include "h.h"\nint z;\n#include "h.h"', "6"),
        ("int x = __COUNTER__;", '#include "h.h"\nint y = __COUNTER__ - x;', "1"),
        (
            "",
            '/* a\ncomment */ #include "h.h" // more\n\n#define A \\\n1\n#include <map>\nint y = __LINE__;',
            "7",
        ),
        ("int y = 8;", '#if 0\n#include "gone.h"\n#else\n#include "h.h"\n#endif', "8"),
        (
            "using Later = Number;",
            """namespace s = std;\ntypedef\nchar Number; using namespace s;\n#include "h.h"
int y = is_same<Later, char>::value * __LINE__;""",
            "5",
        ),
        ("int y = 9;", '#ifndef GUARD\n#include "h.h"\nint z;\n#endif', "9"),
        (
            "#pragma pack(1)",
            '#include "h.h"\nstruct S { char c; int i; };\nint y = sizeof(S);',
            "5",
        ),
        (
            "struct Late;\ntemplate <class T> int size() { return sizeof(T); }\nint y = size<Late>();",
            '#include "h.h"\nstruct Late { char c[11]; };',
            "11",
        ),
    ],
)
def test_leading_includes_mean_what_they_would_in_place(cuvee, header, source, expected):
    cuvee.write("h.h", header + "\n")
    assert cuvee.run(source + '\nint main() { printf("%d", y); }', "-DFLAG=1") == expected


def test_kernels_and_variables_in_a_precompiled_header(on_device):
    on_device.write(
        "kernels.cuh",
        """
        static __device__ int hidden = 1;
        __constant__ int factor;
        template <class F> __global__ void call(F function) { printf("%d", function() * factor + hidden); }
        inline void launch() {
          const int two = 2;
          cudaMemcpyToSymbol(factor, &two, sizeof two);
          cudaMemcpyToSymbol(hidden, &two, sizeof two);
          call<<<1, 1>>>([] __device__() { return 20; });
        }
        """,
    )
    assert on_device.run('#include "kernels.cuh"\nint main() { launch(); }') == "42"


def test_damaged_entries_are_rebuilt(cuvee, cache):
    assert cuvee.output("run", "main.cu") == "1 1"
    generator = random.Random(1)
    entries = sorted(cache.glob("llvmcache-*"))
    assert len(entries) > 5
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + generator.randbytes(8) + data[108:],
        lambda data: entries[0].read_bytes(),
    ):
        for entry in sorted(cache.glob("llvmcache-*")):
            entry.write_bytes(damage(entry.read_bytes()))
        assert cuvee.output("run", "main.cu") == "1 1"
    assert "parse" not in steps(cuvee, "main.cu")


def test_concurrent_processes_of_which_some_are_killed(cuvee, cache):
    processes = [cuvee.start("run", "main.cu") for _ in range(6)]
    for victim in processes[:3]:
        time.sleep(0.6)
        victim.kill()
    outputs = [process.communicate()[0] for process in processes]
    assert outputs[3:] == ["1 1"] * 3
    assert cuvee.output("run", "main.cu") == "1 1"
    assert all(entry.stat().st_mode & 0o077 == 0 for entry in [cache, *cache.glob("llvmcache-*")])


def test_an_unusable_folder_only_costs_time(cuvee, cache):
    result = cuvee("run", "main.cu", CUVEE_CACHE_DIR=str(cuvee.folder / "main.cu" / "cache"))
    assert (result.returncode, result.stdout, result.stderr) == (0, "1 1", "")


def test_size_is_bounded(cuvee, cache):
    for standard in ("c++17", "c++20"):
        assert cuvee.output("run", f"-std={standard}", "main.cu", CUVEE_CACHE_MB="12") == "1 1"
    assert 0 < sum(entry.stat().st_size for entry in cache.iterdir()) <= 12 << 20


def test_a_varying_argument_causes_few_compiles(on_device):
    source = """
        __global__ void scale(int* out, int stride, int step) {
          out[(blockIdx.x * blockDim.x + threadIdx.x) * stride % 1000] = 1 << step;
        }
        int main() {
          int* out;
          cudaMalloc(&out, 8192);
          for (int i = 1; i <= 300; ++i) scale<<<600, 32 + i>>>(out + i % 4, i, i / 100);
          return cudaDeviceSynchronize();
        }
    """
    assert 1 < steps(on_device, on_device.write("a.cu", source)).count("compile for") <= 8


@pytest.mark.parametrize(
    "source",
    [
        'const char text[] = {\n#embed "text.txt"\n, 0};',
        'asm(".section .rodata; text: .incbin \\"text.txt\\"; .byte 0");\nextern const char text[];',
    ],
    ids=["embed", "incbin"],
)
def test_a_changed_file_of_data(cuvee, source):
    name = cuvee.write("a.c", f"int puts(const char*);\n{source}\nint main() {{ puts(text); }}")
    for text in ("one", "two"):
        cuvee.write("text.txt", text)
        assert cuvee.output("run", name) == text + "\n"


def test_a_changed_processor(cuvee):
    source = f"__global__ void k() {{ printf({str(cuvee.folder.name)!r}); }}".replace("'", '"')
    name = cuvee.write("a.cu", source + "int main() { k<<<1, 1>>>(); }")
    for processor, is_new in (("x86-64", True), ("x86-64-v2", True), ("x86-64", False)):
        result = cuvee("run", name, CUVEE_CPU=processor, CUVEE_TRACE="1")
        assert result.stdout == cuvee.folder.name
        assert ("compile for" in result.stderr) == is_new


SMALL = '#include "value.h"\nint printf(const char*, ...);\nint main() { printf("%d", VALUE); }'


def test_sixteen_processes_on_a_cache_that_comes_and_goes(cuvee, cache):
    name = cuvee.write("small.c", SMALL)
    processes = [
        cuvee.start("run", f"-DOTHER={n % 4}", name, CUVEE_CACHE_MB="1") for n in range(16)
    ]
    while any(process.poll() is None for process in processes):
        shutil.rmtree(cache, ignore_errors=True)
        time.sleep(0.01)
    assert [process.communicate() for process in processes] == [("1", "")] * 16


@pytest.mark.parametrize("kilobytes", [0, 4])
def test_no_room_only_costs_time(cuvee, cache, kilobytes):
    command = ["bash", "-c", f"ulimit -f {kilobytes}; cuvee run {cuvee.write('small.c', SMALL)}"]
    for _ in range(2):
        result = subprocess.run(
            command, cwd=cuvee.folder, env=cuvee.environment, capture_output=True, check=True
        )
        assert (result.stdout, result.stderr) == (b"1", b"")


def test_a_home_that_cannot_be_written(cuvee, cache):
    # Not even root can make a folder in /proc.
    settings = {"HOME": "/proc", "XDG_CACHE_HOME": "/proc/cache", "CUVEE_CACHE_DIR": ""}
    result = cuvee("run", cuvee.write("small.c", SMALL), **settings)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1", "")
    assert "(not writable)" in cuvee.output("info", **settings)


def test_entries_that_another_user_could_have_made_are_not_used(cuvee, cache):
    name = cuvee.write("small.c", SMALL)
    steps(cuvee, name)
    for harm in (
        lambda entry: entry.chmod(0o666),
        lambda entry: entry.symlink_to(entry.rename(cuvee.folder / entry.name)),
        lambda entry: (entry.unlink(), os.mkfifo(entry)),
    ):
        assert "parse" not in steps(cuvee, name)
        for entry in list(cache.glob("llvmcache-*")):
            harm(entry)
        assert "parse" in steps(cuvee, name)
