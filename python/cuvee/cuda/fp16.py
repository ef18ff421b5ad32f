"""Numba's functions on float16, such as `hadd`, `hsqrt` and `hlt`."""

import functools

from ._builder import Builder, real
from ._builtins import applying, extreme
from ._calls import Intrinsic, Lowering, call
from ._maths import of_reals
from ._operators import binary, compare, unary
from ._types import Known, Value, scalar

_HALF = scalar("f2")
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FUNCTIONS = "ceil cos exp exp10 exp2 floor log log10 log2 rint rsqrt sin sqrt tanh trunc"
_LOWERINGS: dict[str, Lowering] = {
    **{name: applying(binary, symbol) for name, symbol in _ARITHMETIC.items()},
    **{name: applying(compare, symbol) for name, symbol in _COMPARISONS.items()},
    **{name: of_reals(name, 1) for name in _FUNCTIONS.split()},
    "abs": of_reals("fabs", 1),
    "fma": of_reals("fma", 3),
    "max": applying(extreme, True),
    "min": applying(extreme, False),
    "neg": applying(unary, "-"),
    "rcp": lambda b, x: binary(b, "/", real(1, _HALF), x),
}


@functools.cache
def __getattr__(name: str) -> Intrinsic:
    if name[0] != "h" or name[1:] not in _LOWERINGS:
        raise AttributeError(f"fp16 has no function '{name}'")

    def lower(b: Builder, *values: Value) -> Value:
        return call(b, Value(Known(plain)), [b.cast(value, _HALF) for value in values], {})

    plain = Intrinsic(_LOWERINGS[name[1:]], name)
    return Intrinsic(lower, f"fp16.{name}")
