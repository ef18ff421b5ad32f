"""CUDA C++ from Python: arguments, templates, variables and errors."""

import array
import collections
import copy
import dataclasses
import functools
import pickle
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuvee
from cuvee import cuda

SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda/std/array>
#include <cuda/std/tuple>
#define THREAD int i = blockIdx.x * blockDim.x + threadIdx.x

__global__ void saxpy(int n, float a, const float* x, float* y) { THREAD; if (i < n) y[i] += a * x[i]; }
__global__ void scalars(double* out, bool b, signed char c, unsigned short s, long long l,
                        unsigned long long u, __half h, double d) {
  out[0] = b, out[1] = c, out[2] = s, out[3] = l, out[4] = u, out[5] = __half2float(h), out[6] = d;
}
__global__ void optional(int* out, const float* maybe) { *out = maybe ? 1 : 2; }
__global__ void lengths(float* out, const float4* v) { THREAD; out[i] = v[i].x + v[i].w; }

struct Particle { float position[2]; int kind; double mass; };
__global__ void weigh(Particle* all) { THREAD; all[i].mass = all[i].position[1] * all[i].kind; }
struct Line { double slope; const float* xs; struct { int count; float2 shift; } more; };
__global__ void evaluate(float* out, Line line) {
  THREAD; if (i < line.more.count) out[i] = line.slope * line.xs[i] + line.more.shift.y;
}
__global__ void library_types(int* out, cuda::std::tuple<int, short> t, cuda::std::array<int, 2> a) {
  out[0] = cuda::std::get<0>(t), out[1] = cuda::std::get<1>(t), out[2] = a[1];
}

namespace space { __global__ void inner(int* out) { *out = 7; } }
extern "C" __global__ void plain(int* out) { *out = 8; }
static __global__ void hidden(int* out) { *out = 9; }
__global__ void overloaded(int* out, int) { *out = 1; }
__global__ void overloaded(int* out, double) { *out = 2; }
__global__ void overloaded(float* out) { *out = 3; }

template <class T> __global__ void scale(T* x, T factor, int n) { THREAD; if (i < n) x[i] *= factor; }
template <int Count, class T> __global__ void repeat(T* out) { *out = Count * sizeof(T); }
template <class... Columns> __global__ void add_all(double* out, Columns... columns) {
  THREAD; const auto at = [&](auto each) { if constexpr (requires { *each; }) return each[i]; else return each; };
  out[i] = (0. + ... + at(columns));
}
template <class Options> __global__ void apply(float* out, Options options) { *out = options.gain * options.xs[1]; }
template <class T> struct Span { T* data; int size; };
template <class T, class... Ts> __global__ void last(Span<T> span, size_t shift, cuda::std::tuple<Ts...> more) {
  span.data[span.size - 1] = shift + cuda::std::get<1>(more);
}
template <class T> __global__ void pair(T*, const T*) {}
template <class T> __global__ void size_of(int* out, T, T) { *out = sizeof(T); }
template <class T> __global__ void only_integers(T* x) { *x %= 2; }

__global__ void reverse(int* x) {
  extern __shared__ int tile[];
  const int last = blockDim.x - 1;
  tile[20000 + threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[20000 + last - threadIdx.x];
}
"""

VARIABLES = """
__device__ int counter = 5;
__constant__ float weights[2][2];
struct Settings { int steps; float rate; };
__device__ Settings settings = {1, 2};
__global__ void count(float* out) { *out = atomicAdd(&counter, 1) + weights[1][0] * settings.rate; }
template <class T> __global__ void peek(T* out) { *out = counter; }
"""


@functools.cache
def compiled():
    return cuvee.compile(SOURCE)


@pytest.fixture
def module():
    return compiled()


def test_saxpy(module, put, random):
    x, y = random.random((2, 1000), np.float32)
    result = put(y)
    module.saxpy[8, 128](1000, 2.0, put(x), result)
    assert_allclose(result, 2 * x + y, 1e-6)


def test_overlapping_arguments(module, put):
    x, y = put(np.ones(40000, "f4")), put(np.ones(40000, "f4"))
    module.saxpy.forall(40000)(40000, 2, x, y)
    module.saxpy.forall(40000)(40000, 2, y, y)
    assert_array_equal(y, 9)


def test_scalars(module, put):
    out = put(np.zeros(7))
    module.scalars[1, 1](out, True, -3, np.uint8(200), -(2**40), 2**63, 1.5, np.array(3, "i4"))
    assert_array_equal(out, [1, -3, 200, -(2**40), 2**63, 1.5, 3])


def test_none_is_a_null_pointer(module, put):
    out = put([0], "i4")
    module.optional[1, 1](out, None)
    assert out[0] == 2


def test_vectors_and_records(module, put):
    out = put(np.zeros(3, "f4"))
    module.lengths[1, 3](out, put(np.arange(12, dtype="f4").reshape(3, 4)))
    assert_array_equal(out, [3, 11, 19])
    particle = np.dtype([("position", "f4", 2), ("kind", "i4"), ("mass", "f8")], align=True)
    particles = put([((1, 2), 3, 0), ((4, 5), 6, 0)], particle)
    module.weigh[1, 2](particles)
    assert_array_equal(np.array(particles)["mass"], [6, 30])


@dataclasses.dataclass
class More:
    shift: tuple
    count: int


@pytest.mark.parametrize("form", ["tuple", "named", "dict"])
def test_structs(module, put, form):
    xs, out = put([1, 2], "f4"), put([0, 0], "f4")
    line = {
        "tuple": (2.0, xs, (2, (0, 10))),
        "named": collections.namedtuple("Line", "xs more slope")(xs, More((0, 10), 2), 2),
        "dict": {"slope": 2, "xs": xs, "more": {"count": 2, "shift": 10j}},
    }[form]
    module.evaluate[1, 32](out, line)
    assert_array_equal(out, [12, 14])


def test_tuples_expand(module, put):
    y, out = put([1, 1], "f4"), put([0] * 3, "i4")
    module.saxpy[1, 2]((2, ()), (3.0, (put([1, 2], "f4"), y)))
    assert_array_equal(y, [4, 7])
    module.library_types[1, 1](out, (1, 2), (3, 4))
    assert_array_equal(out, [1, 2, 4])


def test_names_and_overloads(module, put):
    out = put([0], "i4")
    kernels = [module.inner, module["space::inner"], module.plain, module.hidden]
    for kernel, expected in zip(kernels, [7, 7, 8, 9], strict=True):
        kernel[1, 1](out)
        assert out[0] == expected
    for value, expected in [(1, 1), (1.0, 2)]:
        module.overloaded[1, 1](out, value)
        assert out[0] == expected
    with pytest.raises(TypeError, match="no kernel overloaded"):
        module.overloaded[1, 1](out)
    with pytest.raises(AttributeError, match="saxpy"):
        _ = module.missing


@pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
def test_deduction(module, put, dtype):
    x = put([1, 2, 3], dtype)
    module.scale[1, 32](x, 2 if dtype == "i8" else 2.0, 2)
    assert_array_equal(x, [2, 4, 3])


def test_numbers_decide_last(module, put):
    x, out = put([1], "f4"), put([0], "i4")
    module.scale[1, 1](x, np.float64(3), 1)
    assert x[0] == 3
    for first, second, size in [(1, 2, 4), (1, 2.0, 8), (2.0, np.float32(1), 4), (1, 2**40, 8)]:
        module.size_of[1, 1](out, first, second)
        assert out[0] == size


def test_explicit_template_arguments(module, put):
    out = put([0], "i2")
    module.repeat.of(3)[1, 1](out)
    assert out[0] == 6
    module["repeat<4, short>"][1, 1](out)
    assert out[0] == 8


def test_packs(module, put):
    out, first, second = put([0.0, 0]), put([1, 2], "i4"), put([10, 20], "f4")
    module.add_all[1, 2](out, first, (second, 0.5), 100)
    assert_array_equal(out, [111.5, 122.5])
    module.add_all[1, 2](out, ())
    assert_array_equal(out, 0)
    single = put([0], "f4")
    module.apply[1, 1](single, {"gain": 3, "xs": second})
    assert single[0] == 60


def test_templates_of_structs(module, put):
    out = put([0, 0], "f4")
    module.last[1, 1]((out, 2), (10,), (out, 0.5))
    assert_array_equal(out, [0, 10.5])


def test_views(put, random):
    module = cuvee.compile("""#include <cuvee/array/view.hpp>
        template <class T> __global__ void mark(cuvee::View<T> v) { v(blockIdx.x, threadIdx.x) += v.shape(0) + 10 * blockIdx.x; }
        __global__ void flatten(float* out, cuvee::View<const float> v) { out[threadIdx.x] = v[threadIdx.x]; }""")
    expected = random.random((4, 6), np.float32)
    values, flat = put(expected), put(np.zeros(12, "f4"))
    module.mark[3, 4](values[:, ::2].T)
    expected[:, ::2] += 3 + 10 * np.arange(3, dtype="f4")
    assert_array_equal(values, expected)
    module.flatten[1, 12](flat, values[::-1, 3:])
    assert_array_equal(flat, expected[::-1, 3:].ravel())


def test_large_shared_memory(module, put):
    x = put(np.arange(64, dtype="i4"))
    module.reverse[1, 64, 0, 4 * 20064](x)
    assert_array_equal(x, np.arange(64)[::-1])


def test_grid_barrier(put):
    module = cuvee.compile("""#include <cooperative_groups.h>
        __global__ void swap(int* x) { int v = x[1 - blockIdx.x]; cooperative_groups::this_grid().sync(); x[blockIdx.x] = v; }""")
    x = put([1, 2], "i4")
    module.swap[2, 1](x)
    assert_array_equal(x, [2, 1])


def test_variables(put):
    module, out = cuvee.compile(VARIABLES), put([0], "f4")
    assert module.counter == 5
    module.weights = np.array([[1, 2], [3, 4]], "f4")
    module.settings = (1, 10)
    module.count[1, 1](out)
    assert (out[0], module.counter, module.settings["rate"]) == (35, 6, 10)
    on_host = np.zeros(1, "i8")
    module.peek[1, 1](on_host)
    assert on_host[0] == 6
    with pytest.raises(TypeError, match="holds float32"):
        module.weights = np.zeros((2, 2))
    with pytest.raises(ValueError, match="shape"):
        module.weights = [1, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        module.weights[0] = 1


def test_modules_are_apart(put):
    text = "inline __device__ int f() {{ return {}; }} template <class T> __global__ void k(T* x) {{ *x = f(); }}"
    out = put([0], "i4")
    for value in (1, 2):
        cuvee.compile(text.format(value)).k[1, 1](out)
        assert out[0] == value


def test_load(tmp_path, put):
    (tmp_path / "fill.cuh").write_text(
        "template <class T> __global__ void fill(T* x) { *x = A + B; }"
    )
    (tmp_path / "main.cu").write_text('#include "fill.cuh"\n')
    out = put([0], "i4")
    cuvee.load(tmp_path / "main.cu", "-DA=1", defines={"B": 2}).fill[1, 1](out)
    assert out[0] == 3


def test_pickling(module, put):
    x = put([1, 2], "f4")
    pickle.loads(pickle.dumps(module.scale.of(np.float32)))[1, 2](x, 3, 2)
    assert_array_equal(x, [3, 6])
    original = cuvee.compile(VARIABLES)
    original.counter = 11
    duplicate = copy.deepcopy(original)
    duplicate.count[1, 1](x)
    assert (original.counter, duplicate.counter) == (11, 12)


def frozen(values):
    values.flags.writeable = False
    return values


X = np.zeros(4, "f4")


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("saxpy", (4, 1, X), TypeError, "takes 4 arguments, not 3"),
        ("saxpy", (4, 1, np.zeros(4), X), TypeError, r"argument 3 \('x'\).*float32.*not.*float64"),
        ("saxpy", (4, 1, X.view("i4"), X), TypeError, "int32"),
        ("saxpy", (4, 1, X.astype(">f4"), X), TypeError, ">f4"),
        ("saxpy", (4.0, 1, X, X), TypeError, "int32, not a float"),
        ("saxpy", (4, X, X, X), TypeError, "must be a scalar"),
        ("saxpy", (4, 1, 0, X), TypeError, "must be an array"),
        ("saxpy", (4, 1, [1.0], X), TypeError, "list"),
        ("saxpy", (4, 1, np.ma.array(X), X), TypeError, "masked"),
        ("saxpy", (2**31, 1, X, X), OverflowError, "does not fit in int32"),
        ("saxpy", (2, 1, X[::2], X), ValueError, "contiguous"),
        ("saxpy", (4, 1, X, frozen(X.copy())), ValueError, "read-only"),
        ("lengths", (X, np.zeros((4, 3), "f4")), ValueError, "length 4, not 3"),
        ("lengths", (X, np.zeros(5, "f4")[1:]), ValueError, "aligned to 16"),
        ("weigh", (np.zeros(1, "f8,f8,f8"),), TypeError, "Particle"),
        ("evaluate", (X, {"slope": 1}), TypeError, "fields slope, xs, more"),
        ("scale", (X, 1), TypeError, "more than 2 arguments"),
        ("pair", (X, np.zeros(1)), TypeError, "conflicting types"),
        ("scale", (X.view("i4"), 1.5, 1), TypeError, "not a float"),
        ("only_integers", (X,), cuvee.CompileError, "invalid operands"),
    ],
)
def test_bad_arguments(module, name, arguments, error, message):
    with pytest.raises(error, match=message):
        module[name][1, 1](*arguments)


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ((0, 1), ValueError),
        ((1.5, 1), TypeError),
        (((1, 1, 1, 1), 1), ValueError),
        (1, ValueError),
        ((1, 2048), cuvee.Error),
    ],
)
def test_bad_shapes(module, put, shape, error):
    out = put([0], "i4")
    with pytest.raises(error):
        module.plain[shape](out)
    module.plain[1, 1](out)
    assert out[0] == 8


def test_diagnostics():
    with pytest.raises(cuvee.CompileError, match=r"<source>:2:\d+: error: .*undeclared"):
        cuvee.compile("\n__global__ void k() { x = 1; }")
    with pytest.warns(UserWarning, match="division by zero"):
        cuvee.compile("__global__ void k(int* x) { *x /= 0; }")
    with pytest.raises(cuvee.Error, match="unknown flag"):
        cuvee.compile("", "--nonsense")


def test_a_fault_on_the_cpu_ends_only_its_launch(module):
    with pytest.raises(cuvee.Error, match="illegal memory access"):
        module.saxpy[1, 1](1, 1, X, None)
    out = np.zeros(1, "i4")
    module.plain[1, 1](out)
    assert out[0] == 8


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_protocols(module, put, device):
    x, y = put([1, 2], "f4"), put([0, 0], "f4")
    module.saxpy[1, 2](2, 1, OnlyDlpack(x), OnlyDlpack(y))
    if device == "gpu":
        other = type("Other", (), {"__cuda_array_interface__": y.__cuda_array_interface__})
        module.saxpy[1, 2](2, 1, x, other())
        with pytest.raises(cuvee.ArgumentError, match="on the host"):
            module.saxpy[1, 2](2, 1, X, y)
    else:
        module.saxpy[1, 2](2, 1, array.array("f", [1, 2]), memoryview(y))
        with pytest.raises(cuvee.ArgumentError, match="read-only"):
            module.saxpy[1, 2](2, 1, x, OnlyDlpack(frozen(x.copy())))
    assert_array_equal(y, [2, 4])


def test_pandas(module):
    import pandas

    y = np.zeros(2, "f4")
    module.saxpy[1, 2](2, 2, pandas.DataFrame({"x": [1, 2]}, dtype="f4")["x"], y)
    assert_array_equal(y, [2, 4])


def test_pytorch(module, torch):
    x, y = torch.arange(8.0), torch.ones(8)
    module.saxpy[1, 4](4, torch.tensor(2.0), x[4:], y[:4])
    assert y.tolist() == [9, 11, 13, 15, 1, 1, 1, 1]
    brain = torch.ones(2, dtype=torch.bfloat16)
    module.scale[1, 2](brain, 1.5, 2)
    assert brain.tolist() == [1.5, 1.5]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_the_producers_stream(module, device, library):
    if device == "cpu":
        pytest.skip("only a GPU has streams")
    xp = pytest.importorskip(library)
    stream = xp.cuda.Stream() if library == "torch" else xp.cuda.Stream(non_blocking=True)
    place = {"device": "cuda"} if library == "torch" else {}
    with xp.cuda.stream(stream) if library == "torch" else stream:
        for _ in range(3):
            x, y = xp.zeros((2, 1 << 26), dtype=xp.float32, **place)
            for _ in range(20):
                x += 1
            module.saxpy.forall(1 << 26)(1 << 26, 1, x, y)
            assert float(y.min()) == float(y.max()) == 20


def test_jax(module, put, device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.array([1, 2], "f4"), jax.devices(device)[0])
    y = put([0, 0], "f4")
    module.saxpy[1, 2](2, 1, x, y)
    assert_array_equal(y, [1, 2])
    with pytest.raises(cuvee.ArgumentError, match="read-only"):
        module.saxpy[1, 2](2, 1, y, x)


def test_the_gil_is_released():
    wait = cuvee.compile("__global__ void wait(volatile int* x) { x[1] = 1; while (!x[0]); }").wait
    flags = np.zeros(2, "i4")
    thread = threading.Thread(target=wait[1, 1], args=(flags,))
    thread.start()
    while not flags[1]:
        time.sleep(0.01)
    flags[0] = 1
    thread.join()


def test_device_arrays(random):
    expected = random.random((4, 6))
    values = cuda.to_device(expected)
    values[1:, ::-2] = expected[1:, ::-2] = [1, 2, 3]
    values[0] = values[3]
    expected[0] = expected[3]
    assert_array_equal(values.copy_to_host(), expected)
    assert_array_equal(values.T[::2].copy_to_host(), expected.T[::2])
    assert_array_equal(pickle.loads(pickle.dumps(values.reshape(-1, 3))), expected.reshape(-1, 3))
    assert values[-1, 2] == expected[-1, 2]
    with pytest.raises(ValueError, match="shape"):
        values.copy_to_device(expected.T)
    with pytest.raises(IndexError):
        values[4]
    with pytest.raises(MemoryError):
        cuda.device_array(2**50)


@pytest.mark.parametrize("order", ["cuvee, numba, torch", "torch, numba, cuvee"])
def test_beside_other_compilers(order):
    script = f"""import {order}, numpy
from cuvee import cuda
def twice(x): x[0] *= 2
x = numpy.ones(1)
cuda.jit(twice)[1, 1](x); numba.njit(twice)(x); cuda.jit(twice)[1, 1](torch.from_numpy(x))
assert x[0] == 8"""
    subprocess.run([sys.executable, "-c", script], check=True)
