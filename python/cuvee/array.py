"""The operations of <cuvee/array.hpp>, on the arrays of NumPy, PyTorch, CuPy and others.

They run where the data are, follow NumPy's rules, and give an array of the argument's library."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ._headers import HeaderCall, library_of, like

type Axes = int | Sequence[int] | None


def _apply(example: Any, write: Callable[[HeaderCall], str]) -> Any:
    call = HeaderCall("cuvee/array.hpp")
    return like(library_of(example), call.evaluate(write(call)))


def reverse(a: Any, axes: Axes = None) -> Any:
    return _apply(a, lambda call: f"reverse({call.array(a)}, {call.axes(axes)})")


def reverse_in_place(a: Any, axes: Axes = None) -> None:
    call = HeaderCall("cuvee/array.hpp")
    call.run(f"auto a = {call.array(a, True)}; reverse_in_place(a, {call.axes(axes)})")
    if hasattr(a, "requires_grad"):
        sys.modules["torch"].autograd.graph.increment_version(a)


def permute(a: Any, order: Sequence[int]) -> Any:
    """A contiguous copy, whose axis i is axis `order[i]`."""
    return _apply(a, lambda call: f"permute({call.array(a)}, {call.axes(order)})")


class Reduction(Protocol):
    def __call__(self, a: Any, axis: Axes = None, keepdims: bool = False) -> Any: ...


def _reduction(name: str) -> Reduction:
    def reduce(a: Any, axis: Axes = None, keepdims: bool = False) -> Any:
        def write(call: HeaderCall) -> str:
            return f"cuvee::{name}({call.array(a)}, {call.axes(axis)}, {call.integer(keepdims)})"

        return _apply(a, write)

    reduce.__name__ = reduce.__qualname__ = name
    return reduce


sum, prod, mean, var = map(_reduction, ("sum", "prod", "mean", "var"))
min, max, argmin, argmax = map(_reduction, ("min", "max", "argmin", "argmax"))
any, all = map(_reduction, ("any", "all"))


def _along(call: HeaderCall, axis: int | None) -> str:
    return "" if axis is None else f", {call.axis(axis)}"


def cumsum(a: Any, axis: int | None = None) -> Any:
    return _apply(a, lambda call: f"cumsum({call.array(a)}{_along(call, axis)})")


def sort(a: Any, axis: int = -1) -> Any:
    return _apply(a, lambda call: f"cuvee::sort({call.array(a)}, {call.axis(axis)})")


def argsort(a: Any, axis: int = -1) -> Any:
    return _apply(a, lambda call: f"argsort({call.array(a)}, {call.axis(axis)})")


def roll(a: Any, shift: int, axis: int | None = None) -> Any:
    return _apply(
        a, lambda call: f"roll({call.array(a)}, {call.integer(shift)}{_along(call, axis)})"
    )


def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    return _apply(
        a, lambda call: f"take({call.array(a)}, {call.array(indices)}{_along(call, axis)})"
    )


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    def write(call: HeaderCall) -> str:
        parts = [call.array(each) for each in arrays]
        if len({part.partition("(")[0] for part in parts}) != 1:
            raise TypeError("concatenate takes arrays of one type")
        return f"concatenate({{{', '.join(parts)}}}, {call.axis(axis)})"

    if not arrays:
        raise ValueError("concatenate needs at least one array")
    return _apply(arrays[0], write)


def evaluate(expression: str, /, **operands: Any) -> Any:
    """A C++ expression of arrays and numbers, in one pass: `evaluate("a * b + sin(c)", a=...)`."""
    arrays = [each for each in operands.values() if not isinstance(each, int | float)]
    if not arrays:
        raise TypeError("evaluate needs at least one array")

    def write(call: HeaderCall) -> str:
        readers: dict[bool, Any] = {True: call.integer, False: call.real}
        passed = [
            readers[isinstance(each, int)](each)
            if isinstance(each, int | float)
            else call.array(each)
            for each in operands.values()
        ]
        names = ", ".join(f"const auto& {name}" for name in operands)
        return f"[]({names}) {{ return ({expression}); }}({', '.join(passed)})"

    return _apply(arrays[0], write)
