"""<cuvee/array.hpp> against NumPy, over seeded shapes, strides, types and axes."""

import itertools

import numpy as np
import pytest
from array_cases import (
    CPP_TYPES,
    PRELUDE,
    Cases,
    braces,
    random_axes,
    random_shape,
    random_values,
    random_view,
)


def views(cases, dtype, count, seed, most_elements=40_000):
    random = np.random.default_rng([seed, np.dtype(dtype).num])
    for _ in range(count):
        base, view = random_view(random, dtype, random_shape(random, most_elements))
        yield random, base, view, cases.declare_view("a", base, view)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_reverse_and_permute(cases, dtype):
    for random, base, view, declared in views(cases, dtype, 100, 1, 150_000):
        axes = random_axes(random, view.ndim)
        order = random.permutation(view.ndim)
        cases.expect(f"reverse(a, {braces(axes)})", np.flip(view, axes), declared)
        cases.expect(f"permute(a, {braces(order)})", view.transpose(order), declared)
        view[...] = np.flip(view, axes).copy()
        cases.expect("a_base", base, f"{declared} reverse_in_place(a, {braces(axes)});")
    cases.check()


def test_reverse_of_images_over_every_set_of_axes(cases):
    random = np.random.default_rng(2)
    for shape in [(3, 3, 3), (67, 131, 3), (9, 3001, 4), (3, 5, 16385), (33, 7, 64)]:
        values = random_values(random, "uint8", shape)
        declared = f"auto a = {cases.array(values)};"
        for axes in (c for n in range(4) for c in itertools.combinations(range(3), n)):
            listed = f"std::vector<int>{braces(axes)}"
            cases.expect(f"reverse(a, {listed})", np.flip(values, axes), declared)
            cases.expect("a", np.flip(values, axes), f"{declared} reverse_in_place(a, {listed});")
        cases.expect("a", np.flip(values), f"{declared} reverse_in_place(a);")
        cases.expect("permute(a, {2, 0, 1})", values.transpose(2, 0, 1), declared)
    cases.check()


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_expressions_broadcast_and_may_read_their_target(cases, dtype):
    for random, base, a, declared in views(cases, dtype, 40, 3):
        shape = [extent if random.random() < 0.6 else 1 for extent in a.shape]
        b_base, b = random_view(random, dtype, shape[random.integers(a.ndim) :])
        declared += cases.declare_view("b", b_base, b)
        axes = random_axes(random, a.ndim)
        expected = np.flip(a, axes) * 2 + b - a
        expression = f"reverse(a, {braces(axes)}) * 2 + b - a"
        cases.expect(expression, expected, declared)
        a[...] = expected
        cases.expect("a_base", base, f"{declared} a = {expression};")
    long = random_values(np.random.default_rng(4), dtype, 2**20 + 3)
    cases.expect(
        "reverse(a) * 2 + a - a", long[::-1] * 2 + long - long, f"auto a = {cases.array(long)};"
    )
    cases.expect("a * 2 + a - a", long * 2 + long - long, f"auto a = {cases.array(long)};")
    cases.check()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_reductions(cases, dtype):
    for random, _, a, declared in views(cases, dtype, 60, 5, 300_000):
        axes = random_axes(random, a.ndim)
        keep = bool(random.random() < 0.3)
        arguments = f"(a, {braces(axes)}, {str(keep).lower()})"
        total = a.astype("float64" if dtype == "float32" else "uint64").sum(axes, keepdims=keep)
        cases.expect("sum" + arguments, total.astype(a.sum().dtype), declared, 1e-6)
        cases.expect("max" + arguments, a.max(axes, keepdims=keep), declared)
        axis = int(random.integers(-a.ndim, a.ndim))
        cases.expect(f"argmin(a, {axis})", a.argmin(axis), declared)
        cases.expect("argmin(a)", a.argmin(), declared)
    cases.check()


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_cumsum_and_sort(cases, dtype):
    for random, _, a, declared in views(cases, dtype, 40, 6, 100_000):
        axis = int(random.integers(-a.ndim, a.ndim))
        exact = a.astype("float64" if dtype == "float32" else "int64")
        cases.expect(f"cumsum(a, {axis})", exact.cumsum(axis).astype(a.sum().dtype), declared, 1e-4)
        cases.expect(f"sort(a, {axis})", np.sort(a, axis), declared)
        cases.expect(f"argsort(a, {axis})", np.argsort(a, axis, kind="stable"), declared)
    cases.check()


def test_views_and_rearrangements(cases):
    for random, _, a, declared in views(cases, "int32", 30, 7, 3000):
        axis = int(random.integers(-a.ndim, a.ndim))
        extent = a.shape[axis]
        start, stop, shift = (int(end) for end in random.integers(-extent - 2, extent + 3, 3))
        step = int(random.choice([1, 2, -1, -3]))
        for ends in ((start, stop), (None, stop), (start, None)):
            chosen = np.take(a, np.arange(extent)[ends[0] : ends[1] : step], axis)
            written = braces([*("{}" if end is None else end for end in ends), step])
            cases.expect(f"a.slice({axis}, {written})", chosen, declared)
        shape = [-1, *random.permutation(a.shape)[1:]]
        cases.expect(f"a.reshape({braces(shape)})", a.reshape(shape), declared)
        cases.expect(f"roll(a, {shift}, {axis})", np.roll(a, shift, axis), declared)
        cases.expect(f"roll(a, {shift})", np.roll(a, shift), declared)
        cases.expect(f"concatenate({{a, a}}, {axis})", np.concatenate([a, a], axis), declared)
        picks = random.integers(-extent, extent, (2, 3) if a.ndim < 8 else 4)
        cases.expect(f"take(a, {cases.array(picks)}, {axis})", a.take(picks, axis), declared)
        along = random.integers(-extent, extent, a.shape)
        gathered = np.take_along_axis(a, along, axis)
        cases.expect(f"take_along_axis(a, {cases.array(along)}, {axis})", gathered, declared)
    cases.check()


def test_types_mix_as_in_numpy(cuvee):
    def result(*operands):
        return CPP_TYPES[np.result_type(*operands).name]

    lines = [
        "template <class E, class T> constexpr bool gives = std::is_same_v<typename E::Value, T>;"
    ]
    for name, cpp in CPP_TYPES.items():
        others = {f"Array<{CPP_TYPES[other]}>()": other for other in CPP_TYPES} | {
            "2": 2,
            "2.0": 2.0,
        }
        lines += [
            f"static_assert(gives<decltype(Array<{cpp}>() + {text}), {result(name, other)}>);"
            for text, other in others.items()
        ]
    cuvee.run(PRELUDE + "\n".join(lines) + "\nint main() {}")


def test_operations_on_special_values(cases):
    random = np.random.default_rng(8)
    x, h = random_values(random, "float64", (5, 40)), random_values(random, "float16", (5, 40))
    i = random_values(random, "int32", (5, 40)) | 1
    x[1, 3] = x[1, 30] = x[4, 0] = np.nan
    x[2, 2], x[3, 3] = np.inf, -np.inf
    declared = " ".join(
        f"auto {n} = {cases.array(v)};" for n, v in {"x": x, "h": h, "i": i}.items()
    )
    for cpp, expected in {
        "where(isnan(x) || x < -1, 0, clip(x, -0.5, 2))": np.where(
            np.isnan(x) | (x < -1), 0, x.clip(-0.5, 2)
        ),
        "pow(i % 7, 3) / i + (~i >> 2)": (i % 7) ** 3 / i + (~i >> 2),
        "sqrt(abs(i)) * tanh(x) - exp(h)": np.sqrt(abs(i)) * np.tanh(x) - np.exp(h),
        "astype<int>(h * 8.0)": (h * 8).astype("int32"),
        "map([k = 3](int a, double b) { return a * k + b; }, i, x[0])": i * 3 + x[0],
        "map([] __device__(int a) { return a > 5; }, i)": i > 5,
        "min(x, 1)": x.min(1),
        "argmax(x, 1)": x.argmax(1),
        "sort(x)": np.sort(x),
        "mean(h, 0)": h.astype("float64").mean(0).astype("float16"),
        "var(i, 1)": i.var(1),
        "prod(i.slice(0, 0, 3), 0)": i[:3].prod(0),
        "all(i > -900, 1)": (i > -900).all(1),
        "reduce(i, 0, [](int a, int b) { return a ^ b; }, {0})": np.bitwise_xor.reduce(i, 0),
        "cumsum(i > 0)": np.cumsum(i > 0),
        "arange(7, -5, -3)": np.arange(7, -5, -3, "int32"),
        "linspace<double>(1, 2, 7)": np.linspace(1, 2, 7),
        "i(Slice{1, 4}, -1)": i[1:4, -1],
        "sum(zeros({3, 0}), 1)": np.zeros(3, "float32"),
        "max(zeros({3, 0}), 0)": np.zeros(0, "float32"),
        "reverse(zeros({3, 0})) + cumsum(sort(zeros({3, 0})), 0)": np.zeros((3, 0), "float32"),
    }.items():
        cases.expect(cpp, expected, declared, 1e-3)
    cases.check()


def test_npy_files_in_other_layouts(on_device):
    cases = Cases(on_device)
    values = np.arange(24, dtype="int32").reshape(2, 3, 4)
    cases.expect(cases.array(np.asfortranarray(values)), values)
    cases.expect(cases.array(values.astype(">i4")), values)
    cases.expect(cases.array(np.array(2.5)), 2.5)
    cases.check()


def test_arrays_print_as_numpy_does(on_device):
    cases = Cases(on_device)
    random = np.random.default_rng(9)
    arrays = [
        np.arange(27, dtype="float32").reshape(3, 3, 3),
        np.array([0.1, -2.25, np.nan, -np.inf, 100]),
        np.array([1e-5, 1.5, 1e100]),
        np.array([1e7, 2e7], "float32"),
        np.array([True, True]),
        np.zeros((2, 0)),
        *(np.array(value) for value in (3, 2.0, np.float32(0.1), 1e20, np.float32(3e7), False)),
    ]
    for dtype in ("bool", "int8", "int64", "float16", "float32", "float64"):
        arrays += [random_values(random, dtype, shape) for shape in (40, (3, 2, 9), (8, 2, 300))]
    cases.lines = [f'std::cout << {cases.array(array)} << "\\n=\\n";' for array in arrays]
    assert cases.check().split("\n=\n")[:-1] == [str(array) for array in arrays]


def test_semantics_and_errors(on_device, root):
    assert "cases passed" in on_device.output("run", root / "tests/library/arrays.cu")


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_more_than_four_billion_elements(on_device, root):
    assert "cases passed" in on_device.output("run", root / "tests/library/huge_array.cu")
