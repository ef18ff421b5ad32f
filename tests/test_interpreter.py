"""Cells piped into `cuvee`.

A transcript is piped in as it stands. Its `//=` comments are the whole of the expected output, and
its `//!` comments are what standard error must say, in order.
"""

import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

TRANSCRIPTS = sorted((Path(__file__).parent / "transcripts").glob("*.txt"))


def check_transcript(cuvee, text, *flags):
    result = cuvee("repl", *flags, stdin=text)
    assert result.stdout.splitlines() == re.findall(r"^ *//= (.*)", text, re.MULTILINE), (
        result.stderr
    )
    messages = re.findall(r"^ *//! (.*)", text, re.MULTILINE)
    rest = result.stderr
    for message in messages:
        assert message in rest
        rest = rest.split(message, 1)[1]
    assert messages or not result.stderr
    assert result.returncode == 0


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(on_device, path):
    libraries = Path(os.environ.get("CUVEE_TEST_HEADERS", Path(sys.prefix) / "include"))
    if path.stem == "headers" and not (libraries / "xproperty").exists():
        pytest.skip("xproperty is not installed")
    check_transcript(on_device, path.read_text(), "-isystem", libraries)


def test_no_command_means_the_interpreter(cuvee):
    result = cuvee(stdin="oops\n6 * 7")
    assert (result.stdout, result.returncode) == ("42\n", 0)
    assert "undeclared identifier 'oops'" in result.stderr and "\033" not in result.stderr


def test_a_faulting_kernel(on_device, device):
    after = {
        "cpu": "*out\n//= 5\n",
        "gpu": "//! lost for good\n//! %restart\nstore<<<1, 1>>>(out, 1);\n//! %restart\n",
    }
    text = f"""
        __global__ void store(int* out, int value) {{ *out = value; }}
        int* out; cudaMallocManaged(&out, 4); store<<<1, 1>>>(out, 5);
        store<<<1, 1>>>((int*)16, 6);
        //! the kernel 'store(int*, int)' failed: an illegal memory access
        {after[device]}
        %restart
        cudaMallocManaged(&out, 4); store<<<1, 1>>>(out, 7);
        *out
        //= 7
        """
    check_transcript(on_device, text)


def test_files_folders_and_libraries(cuvee):
    cuvee.write("headers/two.h", "#pragma once\ninline int two() { return 2; }\n")
    cuvee.write("code/beside.h", "#pragma once\nconstexpr int three = 3;\n")
    cuvee.write("code/main.cu", '#include "beside.h"\nint main() { return three; }\n')
    for name, value in [("shared", 4), ("archived", 5)]:
        cuvee.write(f"{name}.c", f"int {name}(void) {{ return {value}; }}")
    build = "cc -shared -fPIC shared.c -o libshared.so && cc -c -fPIC archived.c && ar rc a.a *.o"
    subprocess.run(build, shell=True, cwd=cuvee.folder, check=True)
    text = """
        #include <two.h>
        //! 'two.h' file not found
        %include headers
        #include <two.h>
        %load code/main.cu
        %link ./libshared.so
        %link a.a
        extern "C" int shared(), archived();
        %restart
        std::tuple(ONE, two(), main(), shared(), archived())
        //= (1, 2, 3, 4, 5)
        """
    check_transcript(cuvee, text, "-DONE=1", "code/main.cu")


def test_help_show_device_and_timeit(on_device, device):
    text = """
        %help
        %device
        __global__ void kernel(int* out) { *out = 1234; }
        __global__ void kernel(int* out) { *out = 5678; }
        %show ptx kernel
        #include <unistd.h>
        %timeit usleep(3000)
        %device cpu
        %device
        """
    output = on_device.output(stdin=text)
    assert "%undo" in output and f"\n{device}: " in output
    assert ".entry" in output and "5678" in output and "1234" not in output
    *_, timing, last = output.splitlines()
    assert float(timing.split(" ms per loop")[0]) >= 3
    assert last.startswith("cpu: ")


@pytest.mark.parametrize(
    "cell",
    [
        "for (;;) counter += 1;",
        "for (;;) std::vector<std::string>(9, std::string(99, 'x'));",
        "std::this_thread::sleep_for(std::chrono::hours(1));",
        "spin<<<64, 64>>>(1);",
        "spin<<<64, 64>>>(1); cudaDeviceSynchronize(); for (;;) spin<<<1, 1>>>(0);",
    ],
)
def test_ctrl_c_stops_a_cell(cuvee, cell):
    text = f"""#include <thread>
        int counter = 0, kept = 7;
        __device__ float sink;
        __global__ void spin(int n) {{ while (n) atomicAdd(&sink, 0); sink = 1; }}
        spin<<<64, 64>>>(0); spin<<<1, 1>>>(0);
        puts("running"); {cell}
        sink = 0; spin<<<1, 1>>>(0);
        kept + sink
        """
    with cuvee.start() as process:
        try:
            process.stdin.write(text)
            process.stdin.flush()
            assert process.stdout.readline() == "running\n"
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert output == "8\n" and "interrupted" in errors


def test_random_definitions_failures_and_undos_match_a_model(on_device):
    generator = random.Random(4)
    forms = {
        "f": "__host__ __device__ int f() {{ return {}; }}",
        "t": "template <class T> __host__ __device__ T t() {{ return {}; }}",
        "d": "__device__ int d = {};",
        "h": "int h = {};",
    }
    lines = [form.format(0) for form in forms.values()] + [
        "int* out; cudaMallocManaged(&out, 4);",
        "__global__ void kernel(int* out) { *out = f() + t<int>() + d; }",
        "int all() { kernel<<<1, 1>>>(out); cudaDeviceSynchronize();",
        "  return *out + f() + t<int>() + h; }",
    ]
    states = [dict.fromkeys(forms, 0)]
    for _ in range(40):
        name, value = generator.choice(list(forms)), generator.randrange(1000)
        action = generator.choice(["define", "define", "fail", "undo"])
        if action == "undo" and len(states) > 1:
            states.pop()
            lines.append("%undo")
        elif action == "fail":
            lines += [forms[name].format(value) + " wrong;", "//! 'wrong'"]
        else:
            states.append({**states[-1], name: value})
            lines.append(forms[name].format(value))
        now = states[-1]
        lines += ["all()", f"//= {2 * now['f'] + 2 * now['t'] + now['d'] + now['h']}"]
    check_transcript(on_device, "\n".join(lines))
