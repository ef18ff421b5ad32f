"""`math`, `cmath`, and NumPy's functions on scalars."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from ._attributes import ARRAY_METHODS, conjugate, dtype_of, get_attribute
from ._builder import Builder, real
from ._builtins import extreme
from ._calls import LOWERINGS, Lowering, lowers
from ._operators import binary, combine, compare, maths
from ._types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    Array,
    Refusal,
    Scalar,
    Value,
    convert,
    pack,
    promoted,
    scalar,
)

_OF_ONE = "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor gamma lgamma log10 log1p log2 sin sinh sqrt tan tanh trunc"
_OF_TWO = "atan2 copysign fmod nextafter remainder"
_OF_COMPLEX = "cos cosh exp isfinite isinf isnan log log10 phase polar sin sinh sqrt tan tanh"


def real_type(b: Builder, name: str, *values: Value) -> Scalar:
    kinds = [b.number(each, f"an argument of {name}", "biuf")[1] for each in values]
    kind = kinds[0]
    for other in kinds[1:]:
        kind = promoted(kind.name, other.name)
    return FLOAT64 if kind.is_whole else kind


def of_reals(name: str, count: int) -> Lowering:
    def lower(b: Builder, *values: Value) -> Value:
        if len(values) != count:
            raise Refusal(f"{name}() takes {count} argument{'s' * (count > 1)}, not {len(values)}")
        kind = real_type(b, name, *values)
        return maths(
            b, "tgamma" if name == "gamma" else name, kind, *(each.present for each in values)
        )

    return lower


for _count, _names in ((1, _OF_ONE), (2, _OF_TWO)):
    LOWERINGS |= {getattr(math, name): of_reals(name, _count) for name in _names.split()}


@lowers(math.log)
def _log(b: Builder, x: Value, base: Value | None = None) -> Value:
    natural = of_reals("log", 1)
    return natural(b, x) if base is None else binary(b, "/", natural(b, x), natural(b, base))


@lowers(math.hypot)
def _hypot(b: Builder, x: Value, y: Value, *more: Value) -> Value:
    length = of_reals("hypot", 2)(b, x, y)
    return _hypot(b, length, *more) if more else length


@lowers(math.pow)
def _pow(b: Builder, x: Value, y: Value) -> Value:
    is_count = isinstance(y.type, Scalar) and y.type.name in ("i1", "i2", "i4")
    return binary(b, "**", b.cast(x, real_type(b, "pow", x, x if is_count else y)), y)


def _scaled(name: str, factor: float) -> Lowering:
    return lambda b, x: binary(b, "*", x, real(factor, real_type(b, name, x)))


lowers(math.degrees)(_scaled("degrees", 180 / math.pi))
lowers(math.radians)(_scaled("radians", math.pi / 180))


def _test(name: str) -> Lowering:
    return lambda b, x: b.let(
        BOOL, f"__builtin_{name}({b.cast(x, promoted(real_type(b, name, x).name, 'f4')).code})"
    )


LOWERINGS |= {getattr(math, name): _test(name) for name in ("isnan", "isinf", "isfinite")}


@lowers(math.modf)
def _modf(b: Builder, x: Value) -> Value:
    whole = of_reals("trunc", 1)(b, x)
    kind = real_type(b, "modf", x)
    rest = b.let(kind, f"__builtin_isinf({whole.code}) ? 0 : {b.cast(x, kind).code} - {whole.code}")
    return pack([maths(b, "copysign", kind, rest, x.present), whole])


def _with_exponent(b: Builder, name: str, x: Value, c_type: str, exponent: str) -> Value:
    kind = promoted(real_type(b, name, x).name, "f4")
    codes = [b.cast(x, kind).code, exponent]
    return b.let(kind, b.libdevice(name + "f" * (kind == FLOAT32), kind.c, [kind.c, c_type], codes))


@lowers(math.frexp)
def _frexp(b: Builder, x: Value) -> Value:
    exponent = b.declare("int")
    return pack([_with_exponent(b, "frexp", x, "int*", f"&{exponent}"), Value(INT32, (exponent,))])


@lowers(math.ldexp)
def _ldexp(b: Builder, x: Value, i: Value) -> Value:
    return _with_exponent(b, "ldexp", x, "int", b.code(i, INT32, "an exponent", "biu"))


@lowers(math.gcd)
def _gcd(b: Builder, x: Value, y: Value) -> Value:
    return b.call_library(
        "gcd", *(b.number(each, "an argument of gcd", "biu")[0] for each in (x, y))
    )


def _of_complex(name: str) -> Lowering:
    def lower(b: Builder, z: Value) -> Value:
        kind = scalar(
            "c8" if b.number(z, f"the argument of {name}")[1].name in ("f4", "c8") else "c16"
        )
        result = b.call_library(f"complex_{name}", b.cast(z, kind))
        return b.cast(result, kind) if getattr(result.type, "kind", "") == "c" else result

    return lower


LOWERINGS |= {getattr(cmath, name): _of_complex(name) for name in _OF_COMPLEX.split()}
lowers(cmath.rect)(lambda b, length, angle: b.call_library("complex_rect", length, angle))


def _ufunc(name: str, lowering: Lowering) -> Lowering:
    function = getattr(np, name)

    def lower(b: Builder, *values: Value) -> Value:
        if len(values) == function.nin + 1 and isinstance(values[-1].type, Array):
            b.call_library("apply", values[-1], b.constant(function), *values[:-1])
            return values[-1]
        if len(values) != function.nin or any(getattr(each.type, "rank", 0) for each in values):
            raise Refusal(
                f"in a kernel, np.{name} takes {function.nin} numbers, or arrays and one more for the result"
            )
        if getattr(values[0].type, "kind", "") == "c" and name in _OF_COMPLEX.split():
            return _of_complex(name)(b, *values)
        return lowering(b, *values)

    return lower


def _spreading_nan(is_max: bool) -> Lowering:
    def lower(b: Builder, x: Value, y: Value) -> Value:
        result = extreme(b, is_max, x, y)
        if getattr(result.type, "is_whole", True):
            return result
        p, q = (convert(each.present, result.type).code for each in (x, y))
        return b.let(result.type, f"{p} != {p} ? {p} : {q} != {q} ? {q} : {result.code}")

    return lower


def _sign(b: Builder, x: Value) -> Value:
    x, kind = b.number(x, "the argument of sign", "iuf")
    return b.let(scalar(kind.name), f"{x.code} > 0 ? 1 : {x.code} < 0 ? -1 : {x.code}")


_MATHS_NAMES = {"deg2rad": "radians", "rad2deg": "degrees"}
_OPERATOR_NAMES = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "power": "pow",
    "negative": "neg",
    "invert": "invert",
    "logical_not": "not_",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "bitwise_xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}
_UFUNCS: dict[str, Lowering] = {
    **{
        name: LOWERINGS[getattr(math, _MATHS_NAMES.get(name, name))]
        for name in (*_MATHS_NAMES, *vars(math))
        if isinstance(getattr(np, name, None), np.ufunc)
        and getattr(math, _MATHS_NAMES.get(name, name)) in LOWERINGS
        and name != "pow"
    },
    **{name: LOWERINGS[getattr(operator, other)] for name, other in _OPERATOR_NAMES.items()},
    "conjugate": conjugate,
    "fmax": lambda b, x, y: extreme(b, True, x, y),
    "fmin": lambda b, x, y: extreme(b, False, x, y),
    "logical_and": lambda b, x, y: combine("&&", [b.truth(x), b.truth(y)]),
    "logical_or": lambda b, x, y: combine("||", [b.truth(x), b.truth(y)]),
    "logical_xor": lambda b, x, y: compare(b, "!=", b.truth(x), b.truth(y)),
    "maximum": _spreading_nan(True),
    "minimum": _spreading_nan(False),
    "rint": of_reals("rint", 1),
    "sign": _sign,
    "square": lambda b, x: binary(b, "*", x, x),
}
LOWERINGS |= {getattr(np, name): _ufunc(name, lowering) for name, lowering in _UFUNCS.items()}
lowers(np.round)(of_reals("rint", 1))
lowers(np.real)(lambda b, z: get_attribute(b, z, "real"))
lowers(np.imag)(lambda b, z: get_attribute(b, z, "imag"))
lowers(np.clip)(lambda b, x, low, high: _UFUNCS["minimum"](b, _UFUNCS["maximum"](b, x, low), high))


def _reduction(name: str) -> Lowering:
    def lower(b: Builder, array: Value) -> Value:
        if not isinstance(array.type, Array):
            raise Refusal(f"in a kernel, np.{name} takes an array, not {array.type}")
        return ARRAY_METHODS[name](b, array)

    return lower


_REDUCTIONS = ("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum")
LOWERINGS |= {getattr(np, name): _reduction(name) for name in _REDUCTIONS}


def _limits(function: Any) -> Lowering:
    return lambda b, dtype: b.constant(function(dtype_of(dtype)))


LOWERINGS |= {np.finfo: _limits(np.finfo), np.iinfo: _limits(np.iinfo)}
