"""Python kernels mean what Python means. Each case also runs as plain Python."""

import cmath
import collections
import contextlib
import enum
import itertools
import math
import operator
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuvee
from cuvee import cuda

Point = collections.namedtuple("Point", "x y", defaults=[9])
Mode = enum.IntEnum("Mode", "ADD SCALE")
TABLE = np.arange(6, dtype="f4").reshape(2, 3) ** 2
WEIGHTS = tuple(0.5 * n for n in range(40))
CASES = []


def case(function):
    """It takes two integers, a float and a matrix, and returns a tuple of numbers."""
    CASES.append(function)
    return function


@case
def division(i, j, x, a):
    return (
        i // j,
        i % j,
        -i // 4,
        -i % 4,
        i // -3,
        i % -3,
        i / j,
        x // j,
        x % j,
        -x % 0.75,
        *divmod(i, 5),
    )


@case
def powers_and_bits(i, j, x, a):
    return (
        i**3,
        2 ** abs(j),
        x**-2,
        abs(x) ** 0.5,
        1.5**x,
        i << 35,
        i >> 1,
        ~i,
        i & j,
        i | j,
        i ^ 5,
        i.bit_count(),
    )


@case
def logic(i, j, x, a):
    return (
        i < j < 5,
        i and j,
        j > 0 or x,
        not i,
        i in (7, 2),
        j not in range(3),
        (i, j) < (i, 0),
        x if i > j else j,
    )


@case
def conversions(i, j, x, a):
    return (
        int(x),
        round(x),
        round(x, 1),
        round(2.5),
        bool(x),
        float(i),
        abs(i),
        min(i, j, x),
        max((i, j)),
        int(i > j),
    )


@case
def maths(i, j, x, a):
    return (
        math.floor(x),
        math.hypot(i, j),
        math.atan2(x, j),
        *math.modf(x),
        *math.frexp(x),
        math.gcd(i, 21),
        math.log(8, 3),
        math.isnan(x),
        np.sign(x),
        np.maximum(i, x),
        math.pi,
    )


@case
def complex_numbers(i, j, x, a):
    z = complex(i, x)
    w = cmath.exp(z / 9) * z.conjugate() / (j + 2j) + z**2 + cmath.sqrt(z) + z**1.5
    return w.real, w.imag, abs(z), z == z + 0


@case
def unification(i, j, x, a):
    total, other = 0, 1
    if i > 0:
        other = x
    for k in range(4):
        if k > 0:
            total += previous  # noqa: F821
        previous = a[k, 0]  # noqa: F841
    name = i
    name = name / 2
    return total, other, name


@case
def loops(i, j, x, a):
    total = 0
    for k in range(i, 2 * j, j):
        total = total * 3 + k
    for k in reversed(range(2, 11, 3)):
        for m in range(k):
            if m == 1:
                continue
            if m > 5:
                break
            total += m * k
        else:
            total -= 100
    n, steps = abs(i) + 20, 0
    while (n := n // 2 if n % 2 == 0 else 3 * n + 1) != 1:
        steps += 1
    first, second = 0, 1
    for _ in range(60):
        first, second = second, first + second
    return total, k, steps, first


@case
def matching(i, j, x, a):
    match j:
        case 3 | 4:
            return 1, Mode.SCALE
        case -2 if i > 0:
            return 2, Mode.ADD
    return 3, 0


@case
def indexing(i, j, x, a):
    row, column = a[j], a[:, -2]
    part = a[::j, i % 3 : -1]
    return (
        a[-1, j],
        a[j][-1],
        row[-2],
        column[j],
        *part.shape,
        part[-1, 0],
        a.T[4, 1],
        a[..., None][1, 2, 0],
        len(a[i:]),
        a[(1, j)],
        a.size,
        a.ndim,
    )


@case
def array_methods(i, j, x, a):
    total = 0
    for n, (p, q) in enumerate(zip(a[0], a[:, 1], strict=False), 2):
        total += n * p * q
    u, v = a[1, :2]
    return (
        total,
        u,
        v,
        a.sum(),
        a[1:, ::2].max(),
        a[j].argmin(),
        a.mean(),
        a.reshape(-1, 2)[7, 1],
        sum(a[2]),
        (a[0]).any(),
    )


@case
def assignment_to_slices(i, j, x, a):
    a[0] = x
    a[1, 1:] = a[1, :-1]
    a[2, :3] = i, j, x
    a[3, ::-1] = a[2]
    a[-1, -1] += 1
    np.hypot(a[:2], a[3], a[:2])
    return a[0, 3], a[1, 4], a[2, 1], a[3, 4], a[3, 2]


@case
def constants(i, j, x, a):
    total = 0.0
    for weight in WEIGHTS:
        total += weight
    return TABLE[j % 2, -1], TABLE.shape[1], WEIGHTS[i], total, (1, 20, 300)[j % 3]


def collect(*items, scale=1):
    return len(items) * scale, items


def add_up(first, *rest):
    if not rest:
        return first
    return first + add_up(*rest)


@case
def stars(i, j, x, a):
    empty, pair = (), (j, x)
    count, items = collect(i, *pair, 5, *empty, *(a, (i,)), scale=2)
    head, *middle, array, (last,) = items
    return (
        count,
        head,
        *middle,
        array[1, 1],
        last,
        len(items[1::2]),
        items[-3],
        add_up(*items[:4]),
        collect()[0],
    )


@case
def mixed_loops(i, j, x, a):
    total = 0
    for n, item in enumerate((i, a, x, (j, j), a[0])):
        if isinstance(item, tuple):
            for part in item:
                total += part
            continue
        if isinstance(item, np.ndarray):
            total += item.ndim * n
        elif item > 6:
            break
        else:
            total += item
    squares = [each * each for each in (i, x)]
    return (
        total,
        *squares,
        sum(each + 1 for each in (i, j, x)),
        *((1,) + (i,) * 2),
        any(n > i for n in range(3)),
    )


@case
def counted_loops_over_mixed_tuples(i, j, x, a):
    items, pairs = (a, a[0], a.T[None]), ()
    for index in range(len(items)):
        pairs += (items[index].ndim, (i, x, j)[index])
    return pairs


def twice(function, value):
    return function(function(value))


def factorial(n):
    return n * factorial(n - 1) if n > 1 else 1


def positive(value):
    if value > 0:
        return value


@case
def functions(i, j, x, a):
    shift = 1

    def shifted(value, times=2):
        return value + shift * times

    shift = j
    point = Point(x=i)
    found = positive(j)
    return (
        twice(shifted, i),
        twice(lambda v: v * x, 2),
        twice(abs, j),
        factorial(abs(i)),
        point.x + point[1],
        -1 if found is None else found + 1,
    )


@cuda.jit
def evaluate(function, out, i, j, x, a):
    for place, value in enumerate(function(i, j, x, a)):
        out[place] = value


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function, put):
    matrix = np.random.default_rng(0).random((4, 5))
    for i, j, x in [(7, -2, -2.625), (-7, 3, 3.5), (-1, -1, 0.25)]:
        expected = function(i, j, x, matrix.copy())
        out = put(np.zeros(len(expected)))
        evaluate[1, 1](function, out, i, j, x, put(matrix))
        assert_allclose(out, np.array(expected, float), 1e-13)


def test_types_are_numbas():
    from numba import TypingError, from_dtype
    from numba.core.registry import cpu_target
    from numba.np.numpy_support import as_dtype

    context = cpu_target.typing_context
    context.refresh()

    @cuda.jit
    def ask(function, x, y):
        print(str, function(x[0], y[0]).dtype)

    dtypes = map(np.dtype, ["i1", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8"])
    names = ["add", "truediv", "floordiv", "pow", "and_", "rshift"]
    for pair, name in itertools.product(list(itertools.product(dtypes, repeat=2)), names):
        function = getattr(operator, name)
        found = None
        with contextlib.suppress(TypingError):
            found = context.resolve_function_type(
                context.resolve_value_type(function), tuple(map(from_dtype, pair)), {}
            )
        arguments = (function, *(np.zeros(1, dtype) for dtype in pair))
        if found is None:
            with pytest.raises(cuvee.TypingError, match="unsupported operand"):
                ask.translate(*arguments)
        else:
            assert (
                re.search(r"'> (\w+)", ask.translate(*arguments))[1]
                == as_dtype(found.return_type).name
            ), (name, pair)


def random_program(chooser):
    """Integers of mixed widths through branches and loops. None of them can pass 63 bits."""
    names = ["a", "b", "c", "t", "n"]

    def expression(depth):
        if depth == 0:
            return chooser.choice([*names, *names, "3", "-5", "64", "2147483647", "-2147483648"])
        x, y = expression(depth - 1), expression(chooser.randrange(depth))
        forms = [
            f"({x} + {y})", f"({x} - {y})", f"({x} % 65536 * ({y} % 1000003))", f"({x} // ({y} | 1))",
            f"({x} % ({y} | 1))", f"({x} // 8)", f"({x} % 7)", f"({x} & {y})", f"({x} ^ {y})", f"(~{x})",
            f"({x} >> ({y} & 63))", f"(({x} & 255) << ({y} & 31))", f"min({x}, {y})", f"max({x}, {y})",
            f"abs({x} + 0)", f"(-{x})", f"({x} if {y} > {chooser.choice(names)} else {y})", f"int({x} <= {y})",
            f"int({x} == {y})",
        ]  # fmt: skip
        return chooser.choice(forms)

    def statements(depth):
        for _ in range(3):
            head = chooser.choice([
                f"if {expression(1)} < {expression(1)}:",
                f"for n in range({expression(1)} % 4, {expression(1)} % 9 - 3, {chooser.choice([1, 2, -1])}):",
            ])  # fmt: skip
            if depth and chooser.random() < 0.6:
                yield head
                yield from (f"  {line}" for line in statements(depth - 1))
            else:
                yield f"{chooser.choice(names[:4])} = {expression(2)} % 2**34 - {chooser.choice([0, 2**33])}"
                yield f"total += {expression(3)}"

    lines = ["total = n = 0", *statements(2), "return total + a + b + c"]
    return "def function(a, b, c, t):\n" + "\n".join(f"  {line}" for line in lines)


@pytest.mark.parametrize("seed", range(12))
def test_random_integer_programs(seed, put):
    source, scope = random_program(random.Random(seed)), {}
    exec(source, scope)
    function = scope["function"]

    @cuda.jit
    def run(out, a, b, c):
        t = cuda.grid(1)
        out[t] = function(a[t], b[t], c[t], t)

    generator = np.random.default_rng(seed)
    columns = [
        generator.integers(np.iinfo(each).min, np.iinfo(each).max, 64, each, True)
        for each in ("i4", "i1", "i2")
    ]
    columns[0][:3] = -(2**31), 2**31 - 1, 0
    out = put(np.zeros(64, "i8"))
    run[2, 32](out, *map(put, columns))
    assert_array_equal(
        out,
        [function(*map(int, row), t) for t, row in enumerate(zip(*columns, strict=True))],
        source,
    )


def test_hashes_wrap(put):
    @cuda.jit
    def mix(out, seed):
        state = np.uint32(seed)
        for _ in range(5):
            state = np.uint32(state * 747796405 + 2891336453)
        out[0] = state
        out[1] = (seed * 6364136223846793005 + 1) % 1000
        out[2] = np.uint64(seed) - np.uint64(seed + 1) > 0

    out, state = put([0, 0, 0]), 77
    mix[1, 1](out, 77)
    for _ in range(5):
        state = (state * 747796405 + 2891336453) % 2**32
    assert_array_equal(
        out, [state, ((77 * 6364136223846793005 + 1 + 2**63) % 2**64 - 2**63) % 1000, 1]
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a[0] = missing", "name 'missing' is not defined"),
        ("a[0] = a + 1", r"for \+: 1-d array of float32 and int64"),
        ("a[0.5] = 1", "index must be an integer, not float64"),
        ("a[0, 1] = 1", "too many indices"),
        ("a[0] = (1, 2)[2]", "tuple index out of range"),
        ("a[0] = (a, 2)[n]", "must be a constant"),
        ("x, y = 1, 2, n", "expected 2 values"),
        ("x = a if n else 1", None),
        ("a[0] = a.nope", "no attribute 'nope'"),
        ("a[0] = 1j", "cannot convert complex128 to float32"),
        ("x = {n: 2}", "dicts"),
        ("x = [1]; x[0] = 2", "cuda.local.array"),
        ("x = np.zeros(3)", "cuda.local.array"),
        ("x = cuda.shared.array(n, np.float32)", "must be a constant"),
        ("print(f'{n}')", "f-strings"),
        ("a[0] = math.sin(1, 2)", "takes 1 argument"),
        ("a[0] = len(n)", "has no len"),
        ("a[0] = twice(1)", "missing the arguments 'value'"),
        ("cuda.atomic.and_(a, 0, 1)", "not of float32"),
        ("cuda.grid()", "missing a required argument"),
        ("for x in n: pass", "not iterable"),
        ("TABLE[0, 0] = 1", "read-only"),
        ("open('x')", "cannot call 'open'"),
        ("try: a[0] = 1\n  except Exception: pass", "cannot use 'try'"),
    ],
)
def test_errors_point_at_the_line(line, message, tmp_path):
    path = tmp_path / "faulty.py"
    path.write_text(
        f"def kernel(a, n):\n  a[1] = 2\n  {line}\n  a[2] = x if 'x' == {line[:3] == 'x =' and 'x'!r} else 0\n"
    )
    scope = dict(globals())
    exec(compile(path.read_text(), str(path), "exec"), scope)
    with pytest.raises(cuvee.TypingError, match=message or "on one path and") as caught:
        cuda.jit(scope["kernel"])[1, 1](np.zeros(3, "f4"), 1)
    assert f"faulty.py:{3 if message else 4}: in kernel" in str(caught.value)
    assert len(str(caught.value).splitlines()) == 2


def test_an_error_names_its_callers():
    @cuda.jit
    def kernel(a):
        a[0] = twice(len, a)

    with pytest.raises(
        cuvee.TypingError,
        match=r"(?s)in twice: int64 has no len.*called from kernel\n +a\[0\] = twice",
    ):
        kernel[1, 1](np.zeros(1))
    with pytest.raises(TypeError, match="takes 1 positional arguments but 2"):
        kernel[1, 1](np.zeros(1), 2)
    with pytest.raises(cuvee.TypingError, match="cannot return a value"):
        cuda.jit(lambda: 1)[1, 1]()


def test_exceptions(put):
    def checked(a, i):
        if i == 1:
            raise KeyError("one")
        return a[i] // i

    def kernel(a, i):
        a[0] = checked(a, i)

    a = put([5, 6, 7])
    for i, error in [(1, KeyError), (0, ZeroDivisionError), (3, IndexError), (-4, IndexError)]:
        with pytest.raises(error):
            cuda.jit(boundscheck=True)(kernel)[1, 1](a, i)
    cuda.jit(kernel)[1, 1](a, 1)
    assert a[0] == 5
    cuda.jit(boundscheck=True)(kernel)[1, 1](a, -1)
    assert a[0] == -7


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_int_of_an_unsigned_number_is_signed(dtype, put):
    @cuda.jit
    def difference(out, pixels):
        out[0] = int(pixels[0]) - int(pixels[1])

    out = put(np.zeros(1))
    difference[1, 1](out, put(np.array([200, 250], dtype)))
    assert_array_equal(out, [-50])
