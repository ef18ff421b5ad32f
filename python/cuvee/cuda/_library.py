"""Operations that are simplest to write in Python. They are translated like any device function."""

import math
from typing import Any

import numpy as np


def element(array: Any) -> Any:
    return array[()]


def fill(target: Any, value: Any) -> None:
    for index in range(len(target)):
        target[index] = value


def copy(target: Any, source: Any, backwards: int) -> None:
    count = len(target)
    if len(source) != count and len(source) != 1:
        raise ValueError("the shapes of the arrays differ")
    for step in range(count):
        index = count - 1 - step if backwards else step
        target[index] = source[index if len(source) > 1 else 0]


def _along(operand: Any, rank: int, index: int) -> Any:
    if isinstance(operand, np.ndarray) and operand.ndim == rank:
        return operand[index if len(operand) > 1 else 0]
    return operand


def apply(target: Any, function: Any, *operands: Any) -> None:
    """With broadcasting."""
    for index in range(len(target)):
        parts = [_along(operand, target.ndim, index) for operand in operands]
        if target.ndim == 1:
            target[index] = function(*parts)
        else:
            apply(target[index], function, *parts)


def contains(container: Any, item: Any) -> bool:
    for each in container:  # noqa: SIM110
        if each == item:
            return True
    return False


def fold(array: Any, operation: Any, total: Any) -> Any:
    for item in array:
        total = operation(total, item) if array.ndim == 1 else fold(item, operation, total)
    return total


def fold_items(items: Any, operation: Any, total: Any) -> Any:
    for item in items:
        total = operation(total, item)
    return total


def best_place(array: Any, is_better: Any) -> int:
    best = 0
    for index in range(1, len(array)):
        if array[best] == array[best] and (
            array[index] != array[index] or is_better(array[index], array[best])
        ):
            best = index
    return best


def complex_divide(a: Any, b: Any) -> complex:
    """Smith's method, as CPython has it."""
    if abs(b.real) >= abs(b.imag):
        ratio = b.imag / b.real
        scale = b.real + b.imag * ratio
        return complex((a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale)
    ratio = b.real / b.imag
    scale = b.real * ratio + b.imag
    return complex((a.real * ratio + a.imag) / scale, (a.imag * ratio - a.real) / scale)


def complex_power(a: Any, b: Any) -> complex:
    if a == 0:
        return complex(b == 0)
    return complex_exp(b * complex_log(a))


def complex_phase(z: Any) -> float:
    return math.atan2(z.imag, z.real)


def complex_polar(z: Any) -> tuple[float, float]:
    return abs(z), complex_phase(z)


def complex_rect(length: Any, angle: Any) -> complex:
    return complex(length * math.cos(angle), length * math.sin(angle))


def complex_exp(z: Any) -> complex:
    return complex_rect(math.exp(z.real), z.imag)


def complex_log(z: Any) -> complex:
    return complex(math.log(abs(z)), complex_phase(z))


def complex_log10(z: Any) -> complex:
    return complex_log(z) * (1 / math.log(10))


def complex_sqrt(z: Any) -> complex:
    larger = math.sqrt((abs(z) + abs(z.real)) / 2)
    smaller = abs(z.imag) / (2 * larger) if larger else larger
    if z.real >= 0:
        return complex(larger, math.copysign(smaller, z.imag))
    return complex(smaller, math.copysign(larger, z.imag))


def complex_sinh(z: Any) -> complex:
    return complex(math.sinh(z.real) * math.cos(z.imag), math.cosh(z.real) * math.sin(z.imag))


def complex_cosh(z: Any) -> complex:
    return complex(math.cosh(z.real) * math.cos(z.imag), math.sinh(z.real) * math.sin(z.imag))


def complex_tanh(z: Any) -> complex:
    x, y = math.tanh(z.real), math.tan(z.imag)
    return complex(x, y) / complex(1, x * y)


def complex_sin(z: Any) -> complex:
    return -1j * complex_sinh(1j * complex(z))


def complex_cos(z: Any) -> complex:
    return complex_cosh(1j * complex(z))


def complex_tan(z: Any) -> complex:
    return -1j * complex_tanh(1j * complex(z))


def complex_isnan(z: Any) -> bool:
    return math.isnan(z.real) or math.isnan(z.imag)


def complex_isinf(z: Any) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


def complex_isfinite(z: Any) -> bool:
    return math.isfinite(z.real) and math.isfinite(z.imag)


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def round_to(value: float, digits: int) -> float:
    scale = 10.0 ** abs(digits)
    scaled = value * scale if digits >= 0 else value / scale
    if not abs(scaled) < 2.0**52:
        return value
    return round(scaled) / scale if digits >= 0 else round(scaled) * scale
