"""Builds one C++ program from many array statements, and checks its results against NumPy's."""

import numpy as np

CPP_TYPES = {
    "bool": "bool",
    "int8": "int8_t",
    "uint8": "uint8_t",
    "int16": "int16_t",
    "uint16": "uint16_t",
    "int32": "int32_t",
    "uint32": "uint32_t",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "float16": "__half",
    "float32": "float",
    "float64": "double",
}

PRELUDE = """
#include <cuda_fp16.h>
#include <cuvee/array.hpp>
#include <iostream>
using namespace cuvee;

// A view of a file's elements, as `declare_view` describes it.
template <class T>
Array<T> strided(const Array<T>& base, Index offset, Shape shape, Shape strides) {
  return Array<T>::wrap(base.data() + offset, shape, strides);
}
"""


# Lets a machine without a GPU test the kernels that were shaped for one.
AS_IF_ON_GPU = "cuvee::detail::hardware().is_cpu = false;"


def braces(values):
    return "{" + ", ".join(map(str, values)) + "}"


def random_values(random, dtype, shape):
    if np.dtype(dtype).kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return random.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -1000), min(limits.max, 1000), shape).astype(dtype)


def random_shape(random, most_elements=40_000):
    """Mixes extents that are 1, odd, whole packs, or longer than a tile."""
    extents = [1, 2, 3, 4, 5, 7, 8, 16, 17, 32, 33, 48, 64, 100, 129, 256, 1031, 4099, 9000, 20001]
    shape = []
    for _ in range(random.choice([1, 2, 2, 3, 3, 3, 4, 5, 8])):
        room = most_elements // np.prod(shape, dtype=int)
        shape.append(int(random.choice([extent for extent in extents if extent <= room])))
    random.shuffle(shape)
    return tuple(shape)


def random_axes(random, rank):
    axes = random.permutation(rank)[: random.integers(0 if random.random() < 0.1 else 1, rank + 1)]
    return tuple(int(axis) - rank * int(random.random() < 0.3) for axis in axes)


def random_view(random, dtype, shape):
    """A flat buffer and a view of it: dense, misaligned, or sliced, stepped and transposed."""
    kind = random.choice(["dense", "dense", "misaligned", "strided"])
    size = int(np.prod(shape))
    if kind != "strided":
        skipped = 0 if kind == "dense" else int(random.integers(1, 16))
        base = random_values(random, dtype, size + skipped + 16)
        return base, base[skipped : skipped + size].reshape(shape)
    order = random.permutation(len(shape))
    steps = [int(random.choice([1, 1, 1, -1, 2, -3])) if axis < 3 else 1 for axis in order]
    spans = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    padded = [*spans[:-1], spans[-1] + int(random.choice([0, 1, 16]))]
    base = random_values(random, dtype, int(np.prod(padded)))
    view = base.reshape(padded)[..., : spans[-1]][tuple(slice(None, None, step) for step in steps)]
    return base, view.transpose(np.argsort(order))


class Cases:
    def __init__(self, cuvee, setup=""):
        self.cuvee = cuvee
        self.setup = setup
        self.lines = []
        self.expected = []

    def array(self, values):
        """C++ for an array with these values."""
        name = f"in{len(list(self.cuvee.folder.glob('in*.npy')))}.npy"
        np.save(self.cuvee.folder / name, values)
        return f'load<{CPP_TYPES[values.dtype.name]}>("{name}")'

    def declare_view(self, name, base, view):
        """Declares `name`, and its buffer as `name_base`."""
        offset = (view.ctypes.data - base.ctypes.data) // base.itemsize
        strides = [stride // base.itemsize for stride in view.strides]
        return (
            f"auto {name}_base = {self.array(base)}; auto {name} = "
            f"strided({name}_base, {offset}, {braces(view.shape)}, {braces(strides)});"
        )

    def expect(self, result, expected, before="", tolerance=0.0):
        """After the statements `before`, the C++ `result` has the type and values expected."""
        line = f'{{ {before} save("out{len(self.expected)}.npy", {result}); }}'
        self.lines.append(line)
        self.expected.append((line, np.array(expected), tolerance))

    def check(self, prelude=PRELUDE):
        body = "\n".join([self.setup, *self.lines])
        output = self.cuvee.run(f"{prelude}\nint main() {{\n{body}\n}}\n", "-O0")
        for number, (line, expected, tolerance) in enumerate(self.expected):
            got = np.load(self.cuvee.folder / f"out{number}.npy")
            if tolerance:
                np.testing.assert_allclose(
                    got, expected, tolerance, tolerance, err_msg=line, strict=True
                )
            else:
                np.testing.assert_array_equal(got, expected, err_msg=line, strict=True)
        return output
