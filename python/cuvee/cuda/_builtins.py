"""Python's built-in functions, and the `operator` module."""

import functools
import json
import operator
from typing import Any

import numpy as np

from ._attributes import ARRAY_METHODS
from ._builder import Builder, boolean, integer
from ._calls import LOWERINGS, Lowering, call, lowers
from ._indexing import get_item, shape_of
from ._iteration import ZIPPED, is_unrolled, items_of, iterate
from ._operators import BINARY, COMPARISONS, binary, compare, maths, part_type, unary
from ._signatures import dtype_named
from ._types import (
    FLOAT64,
    INT64,
    MOST,
    NONE,
    Array,
    Known,
    Refusal,
    Scalar,
    Tuple,
    Value,
    convert,
    is_sequence,
    pack,
    promoted,
    scalar,
    unify,
)

_ZERO, _ONE = integer(0), integer(1)


def applying(lowering: Lowering, choice: object) -> Lowering:
    """Fixes the argument that follows the builder."""
    if lowering is unary:
        return lambda b, x: lowering(b, choice, x)
    return lambda b, x, y: lowering(b, choice, x, y)


for _symbol, _function in [*BINARY.items(), ("/", operator.truediv)]:
    _in_place = getattr(operator, f"i{_function.__name__.rstrip('_')}")
    lowers(_function, _in_place)(applying(binary, _symbol))
LOWERINGS |= {function: applying(compare, symbol) for symbol, function in COMPARISONS.items()}
_UNARY = {operator.neg: "-", operator.pos: "+", operator.invert: "~", operator.not_: "not"}
LOWERINGS |= {function: applying(unary, symbol) for function, symbol in _UNARY.items()}
lowers(operator.getitem)(get_item)
lowers(pow)(applying(binary, "**"))


@lowers(bool, operator.truth)
def _bool(b: Builder, value: Value) -> Value:
    return b.truth(value)


@lowers(int)
def _int(b: Builder, value: Value) -> Value:
    value, kind = b.number(value, "the argument of int", "biuf")
    return value if kind.kind == "i" or kind.name == "u8" else b.cast(value, INT64)


@lowers(float)
def _float(b: Builder, value: Value) -> Value:
    if isinstance(value.type, Known) and value.type.value in ("inf", "-inf", "+inf", "nan"):
        return b.constant(float(value.type.value))
    value, kind = b.number(value, "the argument of float", "biuf")
    return value if kind.kind == "f" else b.cast(value, FLOAT64)


@lowers(complex)
def _complex(b: Builder, real: Value, imag: Value | None = None) -> Value:
    parts = [real] if imag is None else [real, imag]
    names = {
        b.number(each, "an argument of complex", "biuf" if imag else "biufc")[1].name
        for each in parts
    }
    kind = scalar("c8" if names <= {"f4", "c8"} else "c16")
    if imag is None:
        return b.cast(real, kind)
    return Value(kind, tuple(b.cast(each, part_type(kind)).code for each in parts))


@lowers(len)
def _len(b: Builder, value: Value) -> Value:
    value = value.present
    if isinstance(value.type, Array) and value.type.rank > 0:
        return shape_of(value)[0]
    if isinstance(value.type, Tuple) and value.type.kind is range:
        ends = ", ".join(convert(end, INT64).code for end in value)
        return b.let(INT64.within(0, MOST), f"py::slice_length<long>({ends})")
    if not is_sequence(value):
        raise Refusal(f"{value.type} has no len()")
    return integer(len([*value]))


@lowers(range)
def _range(b: Builder, first: Value, stop: Value | None = None, step: Value = _ONE) -> Value:
    ends = [_ZERO, first, step] if stop is None else [first, stop, step]
    return pack([b.whole(end, "an argument of range") for end in ends], range)


@lowers(slice)
def _slice(b: Builder, first: Value, stop: Value | None = None, step: Value = NONE) -> Value:
    return pack([NONE, first, step] if stop is None else [first, stop, step], slice)


@lowers(tuple, list)
def _tuple(b: Builder, items: Value | None = None) -> Value:
    return pack([] if items is None else items_of(b, items))


@lowers(zip)
def _zip(b: Builder, *iterables: Value, strict: Value = NONE) -> Value:
    if b.truth(strict).constant != 0:
        for other in iterables[1:]:
            differs = compare(b, "!=", _len(b, iterables[0]), _len(b, other))
            if differs.constant == 1:
                raise Refusal("the arguments of zip differ in length")
            b.fail(differs.code, ValueError, "the arguments of zip differ in length")
    return pack([iterate(b, each) for each in iterables], ZIPPED)


@lowers(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value = _ZERO) -> Value:
    items = iterate(b, iterable)
    start = b.cast(b.number(start, "the start of enumerate", "biu")[0], INT64)
    if is_sequence(iterable) and is_unrolled(items.type):
        counts = pack([binary(b, "+", start, integer(n)) for n in range(len([*iterable]))])
        return pack([iterate(b, counts, len([*counts])), items], ZIPPED)
    return pack([iterate(b, _range(b, start, integer(MOST))), items], ZIPPED)


@lowers(reversed)
def _reversed(b: Builder, value: Value) -> Value:
    if not isinstance(value.type, Tuple) or value.type.kind is not range:
        return get_item(b, value, _slice(b, NONE, NONE, integer(-1)))
    start, stop, step = value
    if step.constant == 1:
        return _range(b, binary(b, "-", stop, _ONE), binary(b, "-", start, _ONE), integer(-1))
    last = binary(b, "+", start, binary(b, "*", binary(b, "-", _len(b, value), _ONE), step))
    return _range(b, last, binary(b, "-", start, step), unary(b, "-", b.cast(step, INT64)))


@lowers(abs, operator.abs, np.absolute)
def _abs(b: Builder, value: Value) -> Value:
    value, kind = b.number(value, "the argument of abs")
    if kind.kind == "c":
        part = part_type(kind)
        return maths(b, "hypot", part, *(Value(part, (each,)) for each in value.parts))
    if not kind.is_whole:
        return maths(b, "fabs", kind, value)
    if kind.low >= 0:
        return value
    is_safe = kind.low > scalar(kind.name).low or kind.name == "i8"
    result = kind.within(0, min(max(-kind.low, kind.high), MOST)) if is_safe else kind
    code = convert(value, unify(kind, result)).code
    return b.let(result, f"{code} < 0 ? -{code} : {code}")


def extreme(b: Builder, is_max: bool, left: Value, right: Value) -> Value:
    """Of two numbers. As in numba-cuda, a NaN loses."""
    left, first = b.number(left, "an argument of min or max", "biuf")
    right, second = b.number(right, "an argument of min or max", "biuf")
    kind = promoted(first.name, second.name)
    if not kind.is_whole:
        return maths(b, "fmax" if is_max else "fmin", kind, left, right)
    pick, both = max if is_max else min, unify(first, second)
    result = kind.within(pick(first.low, second.low), pick(first.high, second.high))
    x, y = convert(left, both).code, convert(right, both).code
    return b.let(result, f"{y} {'>' if is_max else '<'} {x} ? {y} : {x}")


def _extremes(is_max: bool) -> Any:
    def lower(b: Builder, *values: Value) -> Value:
        if len(values) == 1 and isinstance(values[0].type, Array):
            return ARRAY_METHODS["max" if is_max else "min"](b, values[0])
        items = items_of(b, values[0]) if len(values) == 1 else values
        if not items:
            raise Refusal("min and max need at least one value")
        return functools.reduce(lambda x, y: extreme(b, is_max, x, y), items)

    return lower


LOWERINGS |= {max: _extremes(True), min: _extremes(False)}


def _fold(b: Builder, items: Value, operation: Any, total: Value) -> Value:
    if not is_sequence(items):
        return b.call_library("fold_items", items, Value(Known(operation)), total)
    for item in items:
        total = call(b, Value(Known(operation)), [total, item], {})
    return total


lowers(sum)(lambda b, items, start=_ZERO: _fold(b, items, operator.add, start))
lowers(any)(lambda b, items: _fold(b, items, np.logical_or, boolean(False)))
lowers(all)(lambda b, items: _fold(b, items, np.logical_and, boolean(True)))


@lowers(divmod)
def _divmod(b: Builder, left: Value, right: Value) -> Value:
    return pack([binary(b, "//", left, right), binary(b, "%", left, right)])


@lowers(round)
def _round(b: Builder, number: Value, ndigits: Value = NONE) -> Value:
    number, kind = b.number(number, "the argument of round", "biuf")
    if ndigits != NONE:
        return b.cast(b.call_library("round_to", b.cast(number, FLOAT64), ndigits), kind)
    return b.cast(number if kind.is_whole else maths(b, "rint", kind, number), INT64)


@lowers(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value) -> Value:
    def fits(wanted: Value) -> bool:
        if is_sequence(wanted):
            return any(map(fits, wanted))
        if not isinstance(wanted.type, Known):
            raise Refusal(f"{wanted.type} is not a class")
        given, kind = wanted.type.value, value.type
        if isinstance(kind, Scalar):
            python = {"b": bool, "i": int, "u": int, "f": float, "c": complex}[kind.kind]
            if not isinstance(given, type):
                return dtype_named(given) == kind.dtype
            return issubclass(python, given) or issubclass(kind.dtype.type, given)
        own = (
            np.ndarray
            if isinstance(kind, Array)
            else kind.kind
            if isinstance(kind, Tuple)
            else None
        )
        own = type(kind.value) if isinstance(kind, Known) else own
        return isinstance(own, type) and isinstance(given, type) and issubclass(own, given)

    return boolean(fits(classes))


@lowers(type)
def _type(b: Builder, value: Value) -> Value:
    return b.constant(b.number(value, "the argument of type")[1].dtype.type)


def _format(b: Builder, value: Value) -> tuple[str, list[str]]:
    value = value.present
    match kind := value.type:
        case Known():
            return str(kind.value).replace("%", "%%"), []
        case Tuple(is_sequence=True):
            items = [_format(b, item) for item in value]
            text = ", ".join(text for text, _ in items) + "," * (len(items) == 1)
            return f"({text})", [code for _, codes in items for code in codes]
        case Scalar(kind="b"):
            return "%s", [f'{value.code} ? "True" : "False"']
        case Scalar(kind="i" | "u"):
            return f"%ll{kind.kind}", [f"(long long){value.code}"]
        case Scalar():
            return "(%f%+fj)" if kind.kind == "c" else "%f", [
                f"(double){part}" for part in value.parts
            ]
    raise Refusal(f"a kernel cannot print a {kind}")


@lowers(print)
def _print(b: Builder, *values: Value, sep: Value | None = None, end: Value | None = None) -> Value:
    between = " " if sep is None else _format(b, sep)[0]
    items = [_format(b, value) for value in values]
    text = between.join(text for text, _ in items) + ("\n" if end is None else _format(b, end)[0])
    codes = [json.dumps(text, ensure_ascii=False), *(code for _, codes in items for code in codes)]
    b.unit.declarations['extern "C" CUVEE_DEVICE int printf(const char*, ...);'] = None
    b.emit(f"printf({', '.join(codes)});")
    return NONE
