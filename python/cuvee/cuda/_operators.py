"""Operators, with Python's meaning and Numba's types."""

import operator
from collections.abc import Callable

from ._builder import Builder, boolean, integer, literal_of, real
from ._types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    NONE,
    Array,
    Known,
    Optional,
    Refusal,
    Scalar,
    Value,
    convert,
    is_sequence,
    pack,
    promoted,
    scalar,
)

BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
COMPARISONS: dict[str, Callable[[object, object], bool]] = {
    "<": operator.lt,  # type: ignore[dict-item]
    "<=": operator.le,  # type: ignore[dict-item]
    ">": operator.gt,  # type: ignore[dict-item]
    ">=": operator.ge,  # type: ignore[dict-item]
    "==": operator.eq,
    "!=": operator.ne,
}
_UINT64 = scalar("u8")
_LONGEST_PRODUCT = 64


def arithmetic_type(left: Scalar, right: Scalar) -> Scalar:
    """Integers widen to 64 bits, and are unsigned only if both are."""
    if left.is_whole and right.is_whole:
        return _UINT64 if left.kind == right.kind == "u" else INT64
    return promoted(*("i4" if each.name == "u2" else each.name for each in (left, right)))


def _refuse(symbol: str, left: Value, right: Value) -> Refusal:
    has_array = isinstance(left.type, Array) or isinstance(right.type, Array)
    hint = "; a kernel computes on an array's elements" if has_array else ""
    return Refusal(f"unsupported operand types for {symbol}: {left.type} and {right.type}{hint}")


def binary(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    left, right = b.operand(left), b.operand(right)
    if symbol == "+" and is_sequence(left) and is_sequence(right):
        return pack([*left, *right])
    for items, times in ((left, right), (right, left)):
        if symbol == "*" and is_sequence(items) and times.constant is not None:
            return pack([*items] * times.constant)
    first, second = left.type, right.type
    if not isinstance(first, Scalar) or not isinstance(second, Scalar) or symbol == "@":
        raise _refuse(symbol, left, right)
    kind = arithmetic_type(first, second)
    is_bitwise = symbol in ("&", "|", "^", "<<", ">>")
    if (is_bitwise and not kind.is_whole) or (symbol in ("//", "%") and kind.kind == "c"):
        raise _refuse(symbol, left, right)
    if symbol in ("/", "//", "%") and b.unit.options.debug:
        b.fail(f"!{b.truth(right).code}", ZeroDivisionError, "division by zero")
    if symbol in ("&", "|", "^") and first.kind == second.kind == "b":
        return b.cast(_integers(b, symbol, left, right, INT64), BOOL)
    if symbol in ("<<", ">>"):
        kind = _UINT64 if first.kind == "u" else INT64
    if kind.is_whole and symbol != "/":
        return _integers(b, symbol, left, right, kind)
    if symbol == "**" and second.is_whole and first.kind == "f":
        return _whole_power(b, left, right)
    kind = FLOAT64 if kind.is_whole else kind
    if kind.kind == "c":
        return _complex(b, symbol, left, right, kind)
    return _reals(b, symbol, left, right, kind)


def _bounds(symbol: str, left: Scalar, right: Scalar) -> tuple[int, int] | None:
    """Of the exact result."""
    is_shift = symbol in ("<<", ">>") and 0 <= right.low <= right.high < 64
    if symbol in ("+", "-", "*") or is_shift or (symbol == "//" and right.low > 0):
        ends = [
            BINARY[symbol](x, y) for x in (left.low, left.high) for y in (right.low, right.high)
        ]
        return min(ends), max(ends)
    if symbol in ("//", ">>") and right.low >= 0:
        return min(left.low, 0), max(left.high, 0)
    if symbol == "%" and right.low >= 0:
        most = max(right.high - 1, 0)
        return 0, min(most, left.high) if left.low >= 0 else most
    if symbol == "%":
        return right.low, max(right.high, 0)
    if symbol == "&" and max(left.low, right.low) >= 0:
        return 0, min(each.high for each in (left, right) if each.low >= 0)
    if symbol in ("&", "|", "^"):
        top = 1 << max(max(each.high, ~each.low).bit_length() for each in (left, right))
        return (0 if min(left.low, right.low) >= 0 else -top), top - 1
    return None


def _integers(b: Builder, symbol: str, left: Value, right: Value, kind: Scalar) -> Value:
    left, right = b.cast(left, kind), b.cast(right, kind)
    first, second = left.type, right.type
    assert isinstance(first, Scalar) and isinstance(second, Scalar)
    x, y = left.constant, right.constant
    if x is not None and y is not None:
        is_safe = (
            0 <= y < 64 if symbol in ("**", "<<", ">>") else y != 0 or symbol not in ("//", "%")
        )
        if is_safe:
            return b.cast(integer(BINARY[symbol](x, y) % 2**64), kind)
    if symbol == "**":
        if y is not None and 0 <= y <= _LONGEST_PRODUCT:
            return _product(b, left, y, integer(1, kind))
        codes = ", ".join(convert(each, INT64).code for each in (left, right))
        return b.let(kind, f"py::integer_power({codes})")
    if y is not None and y > 0 and y & (y - 1) == 0 and symbol in ("//", "%"):
        shortcut = (">>", y.bit_length() - 1) if symbol == "//" else ("&", y - 1)
        return _integers(b, shortcut[0], left, integer(shortcut[1]), kind)

    bounds = _bounds(symbol, first, second)
    # As in Numba, a signed sum is taken not to overflow. All else wraps.
    if bounds and symbol in ("+", "-") and kind == INT64:
        bounds = max(bounds[0], kind.low), min(bounds[1], kind.high)
    fits = bounds is not None and kind.low <= bounds[0] <= bounds[1] <= kind.high
    result = kind.within(*bounds) if bounds else kind
    is_narrow = first.c == second.c == result.c == "int"
    c = "int" if is_narrow and not (symbol in ("<<", ">>") and second.high > 31) else kind.c
    if not fits and symbol in ("+", "-", "*", "<<"):
        c = _UINT64.c
    p, q = (each.code if each.type.parts[0] == c else f"({c}){each.code}" for each in (left, right))
    if symbol not in ("//", "%"):
        return b.let(result, f"{p} {symbol} {q}")
    if first.low < 0 or second.low < 0:
        return b.let(result, f"py::{'modulo' if symbol == '%' else 'floor_divide'}<{c}>({p}, {q})")
    unsigned = "unsigned" if c == "int" else _UINT64.c
    plain = f"({unsigned}){p} {symbol[0]} ({unsigned}){q}"
    return b.let(result, plain if second.low > 0 else f"{q} == 0 ? 0 : {plain}")


def _product(b: Builder, base: Value, exponent: int, one: Value) -> Value:
    if exponent < 2:
        return base if exponent else one
    half = _product(b, base, exponent // 2, one)
    square = binary(b, "*", half, half)
    return binary(b, "*", square, base) if exponent % 2 else square


def _whole_power(b: Builder, base: Value, exponent: Value) -> Value:
    kind = base.type
    assert isinstance(kind, Scalar)
    count = exponent.constant
    if count is None or abs(count) > _LONGEST_PRODUCT:
        return b.cast(_reals(b, "**", base, exponent, promoted(kind.name, "f4")), kind)
    power = _product(b, base, abs(count), real(1, kind))
    return power if count >= 0 else b.let(kind, f"({kind.c})1 / {power.code}")


def maths(b: Builder, name: str, kind: Scalar, *arguments: Value) -> Value:
    """A function of libdevice, from reals to a real. Halves are computed as float32."""
    wide = FLOAT64 if kind == FLOAT64 else FLOAT32
    is_fast = name in ("sin", "cos", "tan", "exp", "log", "log2", "log10", "pow")
    prefix = "fast_" if is_fast and wide == FLOAT32 and b.unit.options.fastmath else ""
    codes = [convert(each, wide).code for each in arguments]
    full_name = prefix + name + ("f" if wide == FLOAT32 else "")
    return b.let(kind, b.libdevice(full_name, wide.c, [wide.c] * len(codes), codes))


def _reals(b: Builder, symbol: str, left: Value, right: Value, kind: Scalar) -> Value:
    if symbol == "**":
        exponent = literal_of(right)
        if exponent == 0.5:
            return maths(b, "sqrt", kind, left)
        if exponent in (-2, -1, 0, 1, 2, 3, 4):
            return _whole_power(b, convert(left, kind), integer(int(exponent)))
        return maths(b, "pow", kind, left, right)
    wide = promoted(kind.name, "f4")
    x, y = convert(left, wide).code, convert(right, wide).code
    if symbol in ("//", "%"):
        return b.let(kind, f"py::real_{'modulo' if symbol == '%' else 'floor_divide'}({x}, {y})")
    return b.let(kind, f"{x} {symbol} {y}")


def part_type(kind: Scalar) -> Scalar:
    return FLOAT32 if kind.name == "c8" else FLOAT64


def _complex(b: Builder, symbol: str, left: Value, right: Value, kind: Scalar) -> Value:
    left, exponent, right = convert(left, kind), literal_of(right), convert(right, kind)
    (p, q), (r, s) = left.parts, right.parts
    if symbol in ("+", "-"):
        return b.let(kind, f"{p} {symbol} {r}", f"{q} {symbol} {s}")
    if symbol == "*":
        return b.let(kind, f"{p} * {r} - {q} * {s}", f"{p} * {s} + {q} * {r}")
    if symbol == "**" and exponent is not None and exponent in range(_LONGEST_PRODUCT):
        return _product(b, left, int(exponent), convert(integer(1), kind))
    name = "complex_divide" if symbol == "/" else "complex_power"
    return convert(b.call_library(name, left, right), kind)


def unary(b: Builder, symbol: str, operand: Value) -> Value:
    if symbol == "not":
        truth = b.truth(operand)
        return (
            Value(BOOL, (f"(!{truth.code})",))
            if truth.constant is None
            else boolean(not truth.constant)
        )
    operand, kind = b.number(
        operand, f"the operand of {symbol}", "biu" if symbol == "~" else "biufc"
    )
    if symbol == "~" and kind.kind == "b":
        return unary(b, "not", operand)
    if not kind.is_whole:
        return b.let(kind, *(f"{symbol}{part}" for part in operand.parts))
    wide = arithmetic_type(kind, kind)
    start = b.cast(integer(-1 if symbol == "~" else 0), wide)
    return _integers(b, "^" if symbol == "~" else symbol, start, operand, wide)


def combine(symbol: str, truths: list[Value]) -> Value:
    """`&&` or `||` of conditions that have already been computed."""
    decisive = symbol == "||"
    if any(truth.constant == decisive for truth in truths):
        return boolean(decisive)
    open_ones = [truth.code for truth in truths if truth.constant is None]
    return (
        Value(BOOL, (f"({f' {symbol[0]} '.join(open_ones)})",))
        if open_ones
        else boolean(not decisive)
    )


def is_same(b: Builder, left: Value, right: Value) -> Value:
    """`is`."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one.type, Optional) and other == NONE:
            return Value(BOOL, (f"(!{one.code})",))
    if isinstance(left.type, Known) or isinstance(right.type, Known):
        return boolean(left.type == right.type)
    if isinstance(left.type, Array) and left.type == right.type:
        pairs = zip(left.parts, right.parts, strict=True)
        return b.let(BOOL, " && ".join(f"{x} == {y}" for x, y in pairs))
    if not isinstance(left.type, Scalar) or not isinstance(right.type, Scalar):
        return boolean(False)
    if (left.type.kind == "b") != (right.type.kind == "b"):
        return boolean(False)
    return compare(b, "==", left, right)


def compare(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    is_equality = symbol in ("==", "!=")
    if symbol == "!=":
        return unary(b, "not", compare(b, "==", left, right))
    if is_equality and NONE in (left, right):
        return is_same(b, left, right)
    left, right = b.operand(left), b.operand(right)
    first, second = left.type, right.type
    if isinstance(first, Known) and isinstance(second, Known) and is_equality:
        return boolean(bool(first.value == second.value))
    if is_sequence(left) and is_sequence(right):
        return _compare_sequences(b, symbol, list(left), list(right))
    if not isinstance(first, Scalar) or not isinstance(second, Scalar):
        raise _refuse(symbol, left, right)
    if first.is_whole and second.is_whole:
        return _compare_integers(b, symbol, left, right)
    kind = arithmetic_type(first, second)
    if kind.kind == "c" and not is_equality:
        raise _refuse(symbol, left, right)
    # A float32 that is compared with a constant need not be widened, if the constant is one too.
    for one, other in ((left, right), (right, left)):
        number = literal_of(other) if kind == FLOAT64 else None
        if (
            one.type == FLOAT32
            and number is not None
            and abs(number) < 2**20
            and number * 16 % 1 == 0
        ):
            kind = FLOAT32
    pairs = zip(convert(left, kind).parts, convert(right, kind).parts, strict=True)
    return b.let(BOOL, " && ".join(f"{x} {symbol} {y}" for x, y in pairs))


def _compare_integers(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    first, second = left.type, right.type
    assert isinstance(first, Scalar) and isinstance(second, Scalar)
    ends = [(x, y) for x in (first.low, first.high) for y in (second.low, second.high)]
    outcomes = {COMPARISONS[symbol](x, y) for x, y in ends}
    are_apart = first.high < second.low or second.high < first.low
    if len(outcomes) == 1 and (symbol != "==" or are_apart or True in outcomes):
        return boolean(outcomes.pop())
    low, high = min(first.low, second.low), max(first.high, second.high)
    if low < 0 and high > INT64.high:
        signed, is_less = (left, "<" in symbol) if first.low < 0 else (right, ">" in symbol)
        x, y = convert(left, _UINT64).code, convert(right, _UINT64).code
        return b.let(BOOL, f"{signed.code} < 0 ? {int(is_less)} : {x} {symbol} {y}")
    kind = (_UINT64 if high > INT64.high else INT64).within(low, high)
    return b.let(BOOL, f"{convert(left, kind).code} {symbol} {convert(right, kind).code}")


def _compare_sequences(b: Builder, symbol: str, left: list[Value], right: list[Value]) -> Value:
    result = boolean(COMPARISONS[symbol](len(left), len(right)))
    for x, y in reversed(list(zip(left, right, strict=False))):
        result = combine("&&", [compare(b, "==", x, y), result])
        if symbol != "==":
            result = combine("||", [compare(b, symbol[0], x, y), result])
    return result
