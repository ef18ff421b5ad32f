"""Files as people save them, inputs past the limits, and running out of memory."""

import os
import time

import numpy as np
import pytest

import cuvee
from cuvee import cuda

SOURCE = """#include "a value.h"
template <class T> __global__ void fill(T* out) { *out = VALUE + sizeof("\xe9"); }
"""


@pytest.mark.filterwarnings("ignore:\\s.*illegal character encoding")
@pytest.mark.parametrize(
    ("encoding", "newline", "expected"), [("utf-8-sig", "\n", 8), ("latin-1", "\r\n", 7)]
)
def test_sources_as_people_save_them(tmp_path, encoding, newline, expected):
    folder = tmp_path / os.fsdecode("my r\xe9sum\xe9".encode(encoding.removesuffix("-sig")))
    folder.mkdir()
    (folder / "a value.h").write_text("#define VALUE 5\n", encoding, newline=newline)
    (folder / "a b.cu").write_text(SOURCE, encoding, newline=newline)
    out = np.zeros(1, np.int32)
    cuvee.load(folder / "a b.cu").fill[1, 1](out)
    assert out[0] == expected
    (folder / "a b.cu").write_text("#error d\xe9j\xe0 vu\n", encoding, newline=newline)
    with pytest.raises(cuvee.CompileError, match="a b.cu:1:.* vu"):
        cuvee.load(folder / "a b.cu")


def test_utf_16_is_named(tmp_path):
    (tmp_path / "wide.cu").write_text(SOURCE, "utf-16")
    with pytest.raises(cuvee.Error, match="is in UTF-16"):
        cuvee.load(tmp_path / "wide.cu")


def test_the_time_of_compiling_is_never_stale():
    source = "__device__ char when[] = __TIME__;"
    first = cuvee.compile(source).when.tobytes()
    time.sleep(1.1)
    assert cuvee.compile(source).when.tobytes() != first


def test_deep_nesting_is_a_compile_error():
    with pytest.raises(cuvee.CompileError, match="more than 20000 operators"):
        cuvee.compile("__global__ void k(int* p) { *p = " + "!" * 10**5 + "*p; }")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (" t = (t,)\n" * 1000, "nested more than 64 deep"),
        (" t = (t, t)\n" * 60, "more than 65536 values"),
        (" t = t + t\n" * 60, "more than 65536 values"),
        (
            "".join(" " * n + "for _ in (1, 2.0) * 8:\n" for n in range(1, 9)) + " " * 9 + "pass",
            "20000",
        ),
        (
            " def f0(): pass\n"
            + "".join(f" def f{n + 1}(): f{n}()\n" for n in range(60))
            + " f60()",
            "deep",
        ),
    ],
    ids=["deep tuple", "tree of tuples", "long tuple", "unrolling", "calls"],
)
def test_python_kernels_past_the_limits(body, message):
    names = {}
    exec(f"def kernel(a):\n t = (a[0],)\n{body}", names)
    with pytest.raises(cuvee.TypingError, match=message):
        cuda.jit(names["kernel"])[1, 1](np.zeros(1))


def test_out_of_memory():
    small = np.arange(3.0)
    with pytest.raises(cuvee.Error, match="out of device memory"):
        cuvee.array.reverse(np.broadcast_to(small, (2**48, 3)))
    assert cuvee.array.reverse(small).tolist() == [2, 1, 0]
