"""`backward`, `tangent` and PyTorch's autograd."""

import functools
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuvee
from cuvee import cuda, wrt

SOURCE = r"""
#define I threadIdx.x
template <class T> __global__ void cube(T* y, const T* x) { y[I] = x[I] * x[I] * x[I]; }
__global__ void wave(double* y, const double* x, double rate) { y[I] = sin(rate * x[I]); }
__global__ void square(double* x) { x[I] *= x[I]; }
__global__ void multiply(double* out, const double* a, const double* b) { out[I] = a[I] * b[I]; }
__global__ void both(double* s, double* c, int* signs, const double* x) { s[I] = sin(x[I]), c[I] = cos(x[I]), signs[I] = x[I] > 0; }
__global__ void scatter(double* sums, const long* bins, const double* x) { atomicAdd(sums + bins[I], x[I] * x[I]); }
__global__ void recur(double* x, int n) { for (int i = 1; i < n; ++i) x[i] += sin(x[i - 1]); }
__global__ void mirror(double2* y, const double2* x) { y[I] = x[2 - I]; }
struct Pair { double* out; const double* in; };
__global__ void paired(Pair p) { p.out[I] = exp(p.in[I]); }
"""


@functools.cache
def compiled():
    return cuvee.compile(SOURCE)


@pytest.fixture
def module():
    return compiled()


@cuda.jit
def smooth(out, image, gain):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        total = 0
        for k in range(3):
            total += image[i, j + k] ** 2
        out[i, j] = gain * total


def test_backward(module, put, random):
    x, seed = random.random((2, 8))
    y, d_y, d_x, d_rate = put(np.ones(8)), put(seed), put(np.ones(8)), put([0.0])
    cuvee.backward(module.wave, (1, 8), wrt(y, d_y), wrt(put(x), d_x), wrt(2.0, d_rate))
    assert_allclose(d_x, 1 + seed * 2 * np.cos(2 * x))
    assert_allclose(d_rate, [seed @ (x * np.cos(2 * x))])
    assert_array_equal([np.array(y), np.array(d_y)], [[1] * 8, [0] * 8])


def test_tangent(module, put, random):
    x = random.random(8)
    y, t_y = put(np.zeros(8)), put(np.zeros(8))
    cuvee.tangent(module.wave[1, 8], wrt(y, t_y), wrt(put(x), put(np.ones(8))), wrt(2.0, 3.0))
    assert_allclose(y, np.sin(2 * x))
    assert_allclose(t_y, np.cos(2 * x) * (2 + 3 * x))


def test_backward_restores_what_the_kernel_reads_back(module, put):
    x, d_x = put([1.0, 2, 3]), put([0.0, 0, 1])
    cuvee.backward(module.recur[1, 1], wrt(x, d_x), 3)
    slope = np.cos(2 + np.sin(1))
    assert_allclose(d_x, [slope * np.cos(1), slope, 1])
    assert_array_equal(x, [1, 2, 3])


def test_twins_of_tuples(module, put):
    x, y = put([0.0, 1]), put([0.0, 0])
    for form in range(2):
        d_x, d_y = put([0.0, 0]), put([1.0, 1])
        pair = wrt((y, x), (d_y, d_x)) if form else {"in": wrt(x, d_x), "out": wrt(y, d_y)}
        cuvee.backward(module.paired[1, 2], pair)
        assert_allclose(d_x, np.exp([0, 1]))


def test_bad_shadows(module):
    x, y = np.ones((2, 4))
    for shadow, error in [
        (np.ones(4, "f4"), TypeError),
        (np.ones(3), ValueError),
        (np.ones(8)[::2], ValueError),
        (x, ValueError),
        (1.0, TypeError),
    ]:
        with pytest.raises(error, match="shadow"):
            cuvee.backward(module.cube[1, 4], y, wrt(x, shadow))
    with pytest.raises(TypeError, match="no derivative"):
        cuvee.backward(module.recur[1, 1], x, wrt(3, np.zeros(1)))


def check(torch, function, *shapes):
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-12)


def test_one_launch(module, torch):
    x = torch.rand(8, requires_grad=True)
    y = torch.empty(8)
    module.cube[1, 8](y, x)
    y.sum().backward()
    torch.testing.assert_close(x.grad, 3 * x.detach() ** 2)


def test_a_chain_that_reuses_its_buffers(module, torch):
    def chain(x, rate):
        a, b = x * 1, torch.empty_like(x)
        for _ in range(3):
            module.wave[1, 4](b, a, rate)
            module.square[1, 4](b)
            a, b = b, a
        return a

    check(torch, chain, 4, ())


def test_views(module, torch):
    def steps(x):
        states = torch.zeros(4, 3, dtype=x.dtype)
        states[0] = x[1:]
        for step in range(3):
            module.wave[1, 3](states[step + 1], states[step], 2.0)
        return states, states[2]

    def interleaved(x):
        out = torch.ones(2, 4, dtype=x.dtype)
        module.both[1, 4](out[0], out[1], torch.zeros(4, dtype=torch.int32), x)
        return out

    check(torch, steps, 4)
    check(torch, interleaved, 4)


def test_aliases(module, torch):
    def same(x):
        y = x.clone()
        module.multiply[1, 4](y, y, y)
        module.multiply[1, 4](y, x, y)
        out = torch.empty_like(x)
        module.multiply[1, 4](out, y, y)
        return out

    check(torch, same, 4)


def test_accumulation_and_recurrence(module, torch):
    def function(x, start):
        sums = start.clone()
        module.scatter[1, 5](sums, torch.tensor([0, 2, 2, 0, 2]), x)
        module.recur[1, 1](sums, 3)
        module.paired[1, 2]((sums[1:], x[:2]))
        return sums

    check(torch, function, 5, 3)


def test_python_kernels(torch):
    def function(image, gain):
        out = torch.zeros(4, 6, dtype=image.dtype)
        smooth[1, (4, 4)](out[:, ::2], image.T, gain)
        smooth[1, (4, 4)](out[:, 1::2], image[:, 0].expand(4, 5), 2.0)
        return out

    check(torch, function, (5, 4), ())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves(module, torch, dtype):
    @cuda.jit
    def move(y, x):
        y[cuda.grid(1)] = x[-1 - cuda.grid(1)]

    x = torch.tensor([1, 2], dtype=getattr(torch, dtype), requires_grad=True)
    y, z = torch.empty_like(x), torch.empty_like(x)
    module.cube[1, 2](y, x)
    move[1, 2](z, y)
    z[0].backward()
    assert x.grad.tolist() == [0, 12]


def test_vectors_and_complex_numbers(module, torch):
    @cuda.jit
    def spin(out, z):
        out[cuda.grid(1)] = z[cuda.grid(1)] ** 2 * 1j

    def function(x):
        y, z = torch.empty_like(x), torch.empty(3, dtype=torch.complex128)
        module.mirror[1, 3](y, x)
        spin[1, 3](z, torch.view_as_complex(y))
        return z

    check(torch, function, (3, 2))


def test_a_view_that_is_not_a_leaf_gets_its_gradient(module, torch):
    view = torch.ones(8, requires_grad=True)[2:6]
    y = torch.empty(4)
    module.cube[1, 4](y, view)
    assert torch.autograd.grad(y.sum(), view)[0].tolist() == [3] * 4


def test_what_autograd_forbids(module, torch):
    leaf = torch.ones(4, dtype=torch.float64, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        module.square[1, 2](leaf[:2])
    x, y = leaf * 2, torch.empty_like(leaf)
    module.cube[1, 4](y, x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
    constant = torch.ones_like(leaf)
    product = leaf * constant
    module.square[1, 4](constant)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.sum().backward()
    with torch.no_grad():
        module.wave[1, 4](leaf, leaf, 0)
    assert leaf.tolist() == [0] * 4


def test_the_graph_holds_no_cycle(module, torch):
    gc.disable()
    try:
        y = torch.ones(4, dtype=torch.float64, requires_grad=True) * 2
        module.square[1, 4](y)
        module.multiply[1, 4](y, y, y)
        storage = weakref.ref(y.untyped_storage())
        del y
        assert storage() is None
    finally:
        gc.enable()


def test_a_refusal_names_the_python_line(put):
    @cuda.jit
    def highest(out, x):
        cuda.atomic.max(out, 0, x[0])

    with pytest.raises(
        cuvee.Error, match=rf"test_derivatives.py:{highest.py_func.__code__.co_firstlineno + 2}"
    ):
        cuvee.backward(highest[1, 1], wrt(put([0.0]), put([1.0])), wrt(put([1.0]), put([0.0])))
