"""What numba-cuda's programs use."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuvee
from cuvee import cuda
from cuvee.cuda.random import create_xoroshiro128p_states, xoroshiro128p_normal_float32

TILE = 8


@cuda.jit
def matmul(a, b, c):
    tile_a = cuda.shared.array((TILE, TILE), cuda.float32)
    tile_b = cuda.shared.array(shape=(TILE, TILE + 1), dtype=np.float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = cuda.float32(0)
    for start in range(0, a.shape[1], TILE):
        tile_a[ty, tx] = a[y, start + tx] if y < a.shape[0] and start + tx < a.shape[1] else 0
        tile_b[ty, tx] = b[start + ty, x] if x < b.shape[1] and start + ty < b.shape[0] else 0
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    if y < c.shape[0] and x < c.shape[1]:
        c[y, x] = total


def test_matmul_in_any_layout(put, random):
    a, b = random.random((13, 21), np.float32), random.random((11, 42), np.float32)
    c = put(np.zeros((11, 13), "f4"))
    matmul[(2, 2), (TILE, TILE)](put(a), put(b)[::-1, ::2].T, c.T)
    assert_allclose(c, (a @ b[::-1, ::2].T).T, 1e-5)


def test_host_and_device_arrays_mix(random):
    a, c = random.random((8, 8), np.float32), np.zeros((8, 16), "f4")
    stream = cuda.stream()
    start, end = cuda.event(), cuda.event()
    start.record(stream)
    matmul[1, (TILE, TILE), stream](a, cuda.to_device(a, stream), c[:, ::2])
    end.record(stream)
    end.synchronize()
    assert_allclose(c[:, ::2], a @ a, 1e-5)
    assert start.elapsed_time(end) > 0


@pytest.mark.parametrize("make", [cuda.pinned_array, cuda.mapped_array, cuda.managed_array])
def test_special_memory(make):
    a, c = make((8, 8), "f4"), cuda.device_array((8, 8), cuda.float32)
    a[:] = 2
    matmul[1, (TILE, TILE)](a, a.copy(), c)
    cuda.synchronize()
    assert_array_equal(c.copy_to_host(), 32)


@cuda.jit(device=True)
def append(i, x, y, *aggregates):
    for canvas, column in aggregates:
        cuda.atomic.add(canvas, (y, x), 1 if column is None else column[i])


@cuda.jit
def draw(glyph, xs, *rest):
    for i in range(cuda.grid(1), xs.size, cuda.gridsize(1)):
        glyph(i, xs[i] % 3, xs[i] // 3, *rest)


def test_argument_packs(put, random):
    xs, values = random.integers(0, 6, 500), random.random(500)
    count, total = put(np.zeros((2, 3), "u4")), put(np.zeros((2, 3)))
    draw[2, 64](append, put(xs), (count, None), (total, put(values)))
    draw[2, 64](append, put(xs))
    assert_array_equal(np.ravel(count), np.bincount(xs))
    assert_allclose(np.ravel(total), np.bincount(xs, values))


def test_packs_cost_nothing(put):
    @cuda.jit
    def packed(xs, *rest):
        append(0, xs[0], xs[1], rest[:2], rest[2:])

    @cuda.jit
    def by_hand(xs, first, a, second, b):
        x, y = xs[0], xs[1]
        cuda.atomic.add(first, (y, x), a[0])
        cuda.atomic.add(second, (y, x), b[0])

    arguments = [put([0, 0]), *[put(np.zeros((1, 1))), put([0.0])] * 2]
    lengths = [len(kernel.show("ir", *arguments).splitlines()) for kernel in (packed, by_hand)]
    assert lengths[0] == lengths[1]


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4", "f8"])
def test_atomics(put, random, dtype):
    @cuda.jit
    def update(out, values):
        value = values[cuda.grid(1)]
        cuda.atomic.add(out, 0, value)
        cuda.atomic.sub(out, 1, value)
        cuda.atomic.max(out, 2, value)
        cuda.atomic.min(out, 3, value)
        cuda.atomic.add(out, -1, cuda.atomic.exch(out, 4, 1))

    values = random.integers(5, 99, 128).astype(dtype)
    out = put([0, 10000, 0, 100, 0, 0], dtype)
    update[4, 32](out, put(values))
    assert_array_equal(
        out, [values.sum(), 10000 - values.sum(), values.max(), values.min(), 1, 127]
    )


def test_a_lock_and_counters(put):
    @cuda.jit
    def count(lock, out):
        while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
            pass
        cuda.threadfence()
        out[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)
        cuda.atomic.inc(out, 1, 9)
        cuda.atomic.or_(out, 2, 1 << cuda.threadIdx.x)

    out = put([0, 0, 0], "u4")
    count[3, 8](put([0], "i4"), out)
    assert_array_equal(out, [24, 4, 255])


@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
def test_warps_and_blocks(put, dtype):
    @cuda.jit
    def cooperate(out, x):
        i = cuda.threadIdx.x
        value, offset = x[i], 16
        while offset:
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, offset)
            offset //= 2
        tile = cuda.shared.array(0, x.dtype)
        tile[i] = x[i]
        odd = cuda.syncthreads_count(i % 2)
        votes = cuda.popc(cuda.ballot_sync(-1, cuda.laneid < 5))
        out[i] = (
            value,
            tile[-1 - i],
            odd,
            votes,
            cuda.shfl_up_sync(-1, x[i], 1),
            cuda.match_any_sync(-1, i // 16),
        )

    x, out = np.arange(64), put(np.zeros((64, 6)))
    cooperate[1, 64, 0, 64 * np.dtype(dtype).itemsize](out, put(x, dtype))
    sums, halves = x.reshape(2, 32).sum(1).repeat(32), 0xFFFF << x // 16 % 2 * 16
    assert_array_equal(
        np.array(out).T, [sums, x[::-1], [32] * 64, [5] * 64, x - (x % 32 > 0), halves]
    )


def test_reals_where_numba_takes_them_for_integers(put):
    @cuda.jit
    def count(bins, xs):
        for i in range(math.ceil(len(xs) / 2)):
            cuda.atomic.add(bins, xs[i] // 2, 1)

    bins = put([0, 0])
    count[1, 1](bins, put([0.5, 3.5, 2.0, 0.0, 0.0]))
    assert_array_equal(bins, [1, 2])


def test_a_device_function_has_one_shared_array(put):
    def remember(value):
        slot = cuda.shared.array(5000, np.float64)
        old, slot[0] = slot[0], value
        return old

    @cuda.jit
    def kernel(out):
        remember(7)
        out[0] = remember(-1)

    out = put([0])
    kernel[1, 1](out)
    assert out[0] == 7


def test_local_and_constant_arrays(put):
    weights = np.array([1, 10, 100], "i2")

    def digits(number):
        found = cuda.local.array(3, np.int32)
        for place in range(len(found)):
            number, found[place] = divmod(number, 10)
        return found

    @cuda.jit
    def mirror(out):
        own, other = digits(123 + cuda.grid(1)), digits(999)
        for digit, weight in zip(own[::-1], cuda.const.array_like(weights), strict=True):
            out[cuda.grid(1)] += digit * weight + other[0] - 9

    out = put([0, 0])
    mirror[1, 2](out)
    assert_array_equal(out, [321, 421])


def test_records_halves_and_complex_numbers(put):
    @cuda.jit
    def step(bodies, halves, waves, turn):
        body = bodies[cuda.grid(1)]
        body.place[1] += body["speed"] * halves[0]
        bodies.speed[0] = cuda.fp16.hfma(halves[0], halves[1], 1)
        halves[1] *= halves[1]
        waves[0] *= turn

    body = np.dtype([("place", "f4", 2), ("speed", "f8")], align=True)
    bodies, halves, waves = put([((1, 2), 3)], body), put([0.5, 3], "f2"), put([1 + 2j], "c8")
    step[1, 1](bodies, halves, waves, 1j)
    assert (*bodies[0]["place"], bodies[0]["speed"], halves[1], waves[0]) == (
        1,
        3.5,
        2.5,
        9,
        -2 + 1j,
    )


def test_signatures(put):
    import numba

    @cuda.jit(numba.int8(numba.float32), device=True)
    def narrow(x):
        return x

    @numba.njit
    def third(x):
        return x / numba.float32(3)

    @cuda.jit("void(float64[:], float32)", fastmath=False, cache=True)
    def kernel(out, x):
        out[0], out[1] = third(x), narrow(x)

    out = put([0.0, 0])
    kernel[1, 1](out, 7.1)
    assert_array_equal(out, [np.float32(7.1) / np.float32(3), 7])
    with pytest.raises(TypeError, match="no signature"):
        kernel[1, 1](put([0, 0]), 1)


def test_large_integers_and_arrays():
    @cuda.jit
    def poke(a, i):
        a[i] = a.size >> 31

    a = np.zeros(2**32 + 8, "u1")  # Its pages are never touched.
    for index in (2**32 + 1, -2, 5):
        poke[1, 1](a, index)
        assert a[index] == 2


def test_grid_barrier_and_libdevice(put):
    @cuda.jit(fastmath=True)
    def swap(x):
        value = x[1 - cuda.blockIdx.x]
        cuda.cg.this_grid().sync()
        x[cuda.blockIdx.x] = sum(cuda.libdevice.sincosf(value)) + math.exp(value)

    x = put([1, 2], "f4")
    swap[2, 1](x)
    assert_allclose(x, [math.sin(v) + math.cos(v) + math.exp(v) for v in (2, 1)], 1e-5)


def test_random_numbers():
    from numba.cuda import random as numbas

    @cuda.jit
    def sample(states, out):
        for index in range(out.shape[1]):
            out[cuda.grid(1), index] = xoroshiro128p_normal_float32(states, cuda.grid(1))

    expected = np.zeros(37, numbas.xoroshiro128p_dtype)
    numbas.init_xoroshiro128p_states_cpu(expected, 7, 5)
    states, out = create_xoroshiro128p_states(37, seed=7, subsequence_start=5), np.zeros((37, 3))
    assert_array_equal(states.copy_to_host(), expected)
    sample[1, 37](states, out)
    normals = [
        [numbas.xoroshiro128p_normal_float32(expected, i) for _ in range(3)] for i in range(37)
    ]
    assert_allclose(out, normals, atol=1e-5)


def test_reduce(random):
    values = random.integers(0, 1000, 5000)
    assert cuda.reduce(lambda a, b: a + b)(values, init=3) == values.sum() + 3
    assert cuda.reduce(lambda a, b: max(a, b))(cuda.to_device(values), size=9) == values[:9].max()


def test_devices():
    device = cuda.get_current_device()
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK, cuda.gpus[0].name) == (
        32,
        1024,
        device.name,
    )
    assert cuda.current_context().get_memory_info().free > 0


def test_pickling(put):
    offset = 2

    @cuda.jit(device=True)
    def count_down(n):
        return count_down(n - 1) + 1 if n else offset

    @cuda.jit
    def kernel(out):
        out[cuda.threadIdx.x] = count_down(3)

    assert pickle.loads(pickle.dumps(matmul)) is matmul
    out = put([0])
    pickle.loads(pickle.dumps(kernel))[1, 1](out)
    assert out[0] == 5


def test_a_script_on_standard_input_prints():
    script = """from cuvee import cuda
@cuda.jit
def hello(x): print("thread", cuda.grid(1), x, x > 1, (1, 2), "100%")
hello[1, 1](1.5); cuda.synchronize()"""
    result = subprocess.run(
        [sys.executable], input=script, text=True, capture_output=True, check=True
    )
    assert result.stdout == "thread 0 1.500000 True (1, 2) 100%\n"


def test_misuse():
    with pytest.raises(ValueError, match="launch configuration"):
        matmul(1, 2, 3)
    with pytest.raises(TypeError, match="device function"):
        append[1, 1](0, 0, 0)
    with pytest.raises(NotImplementedError, match="only in a kernel"):
        cuda.grid(1)
    with pytest.raises(TypeError, match="no option"):
        cuda.jit(nopython=True)
    with pytest.raises(cuvee.TypingError, match="read-only"):
        matmul[1, 1](*[np.broadcast_to(np.float32(1), (8, 8))] * 3)
