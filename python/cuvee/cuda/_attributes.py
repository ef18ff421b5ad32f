"""Attributes and methods."""

import functools
import operator
from dataclasses import dataclass, replace

import numpy as np

from .._arguments import DType
from ._builder import Builder, integer, packed_strides
from ._calls import Lowering, Method
from ._indexing import axes_of, get_item, load, set_item, shape_of
from ._operators import binary, part_type
from ._signatures import dtype_named
from ._types import (
    FLOAT64,
    INT32,
    INT64,
    MOST_SMALL,
    NONE,
    SMALL,
    Array,
    Known,
    Record,
    Refusal,
    Scalar,
    Texture,
    Tuple,
    Value,
    convert,
    is_sequence,
    pack,
    scalar,
    scalar_of,
    stored_as,
)


@dataclass(frozen=True)
class Register:
    """A number that each thread reads from the hardware."""

    name: str
    low: int
    high: int

    def read(self, b: Builder) -> Value:
        is_unbounded = self.high > MOST_SMALL
        high = MOST_SMALL if is_unbounded and b.unit.is_grid_small else self.high
        return b.let(INT32.within(self.low, high), f"__nvvm_read_ptx_sreg_{self.name}()")


def constant_of(b: Builder, thing: object) -> Value:
    return thing.read(b) if isinstance(thing, Register) else b.constant(thing)


def size_of(b: Builder, array: Value) -> Value:
    kind, shape, _ = axes_of(array)
    if all(extent.isdigit() for extent in shape):
        return integer(functools.reduce(operator.mul, map(int, shape), 1))
    return b.let(kind.extent, " * ".join(shape))


def dtype_of(value: Value) -> DType:
    dtype = dtype_named(value.type.value) if isinstance(value.type, Known) else None
    if dtype is None:
        raise Refusal(f"{value.type} is not a dtype")
    return dtype


def _view(b: Builder, value: Value, dtype: Value) -> Value:
    source, target = value.type, dtype_of(dtype)
    assert isinstance(source, Scalar | Array)
    old, new = source.dtype.itemsize, target.itemsize
    if isinstance(source, Scalar):
        if old != new or "c" in (source.kind, target.kind):
            raise Refusal(f"cannot view {source} as {target}")
        exact = f"({scalar(source.name).c}){value.code}"
        return b.let(scalar_of(target), f"__builtin_bit_cast({stored_as(target)}, {exact})")
    _, shape, strides = axes_of(value)
    if old != new:
        if source.order != "C" or source.rank == 0:
            raise Refusal("only a contiguous array can be viewed as a type of another size")
        shape[-1] = f"((long){shape[-1]} * {old} / {new})"
        strides = packed_strides(shape)
    kind = replace(source, dtype=target, is_small=source.is_small and old <= new)
    return b.let(kind, f"({stored_as(target)}*){value.code}", *shape, *strides)


def _reshape(b: Builder, array: Value, *extents: Value) -> Value:
    kind, _, _ = axes_of(array)
    if kind.order != "C":
        raise Refusal("only a contiguous array can be reshaped")
    given = [*extents[0]] if len(extents) == 1 and is_sequence(extents[0]) else extents
    shape = [f"({kind.extent.c}){b.code(each, INT64, 'a shape', 'iu')}" for each in given]
    size = size_of(b, array).code
    if any(getattr(each.type, "low", 0) < 0 for each in given):
        others = " * ".join(f"({each} < 0 ? 1L : {each})" for each in shape)
        rest = b.let(kind.extent, f"py::floor_divide<long>({size}, {others})").code
        shape = [b.let(kind.extent, f"{each} < 0 ? {rest} : {each}").code for each in shape]
    b.fail(f"{' * '.join(['1L', *shape])} != {size}", ValueError, "the new shape has another size")
    return b.let(replace(kind, rank=len(shape)), array.code, *shape, *packed_strides(shape))


def _transpose(b: Builder, array: Value) -> Value:
    kind, shape, strides = axes_of(array)
    order = {"C": "F", "F": "C"}.get(kind.order, "A") if kind.rank > 1 else kind.order
    return Value(replace(kind, order=order), (array.code, *shape[::-1], *strides[::-1]))


def _ravel(b: Builder, array: Value) -> Value:
    return _reshape(b, array, size_of(b, array))


def _fill(b: Builder, array: Value, value: Value) -> Value:
    set_item(b, array, Value(Known(...)), value)
    return NONE


def _first(b: Builder, array: Value) -> Value:
    kind, _, _ = axes_of(array)
    return load(b, array.code, kind.dtype, kind.is_writable)


def _folding(operation: object, start: int | None) -> Lowering:
    def fold(b: Builder, array: Value) -> Value:
        element = scalar_of(axes_of(array)[0].dtype)
        kind = scalar("u8" if element.kind == "u" else "i8") if element.is_whole else element
        first = _first(b, array) if start is None else b.constant(start)
        first = b.cast(first, kind) if type(start) is int else first
        return b.call_library("fold", array, Value(Known(operation)), first)

    return fold


def _mean(b: Builder, array: Value) -> Value:
    total = ARRAY_METHODS["sum"](b, array)
    assert isinstance(total.type, Scalar)
    mean = binary(b, "/", total, size_of(b, array))
    return convert(mean, FLOAT64 if total.type.is_whole else total.type)


def _best_place(is_better: object) -> Lowering:
    def find(b: Builder, array: Value) -> Value:
        flat = array if axes_of(array)[0].rank == 1 else _ravel(b, array)
        return b.call_library("best_place", flat, Value(Known(is_better)))

    return find


ARRAY_METHODS: dict[str, Lowering] = {
    "all": _folding(np.logical_and, True),
    "any": _folding(np.logical_or, False),
    "argmax": _best_place(operator.gt),
    "argmin": _best_place(operator.lt),
    "fill": _fill,
    "item": _first,
    "max": _folding(np.maximum, None),
    "mean": _mean,
    "min": _folding(np.minimum, None),
    "prod": _folding(operator.mul, 1),
    "ravel": _ravel,
    "reshape": _reshape,
    "sum": _folding(operator.add, 0),
    "transpose": _transpose,
    "view": _view,
}


def conjugate(b: Builder, number: Value) -> Value:
    number, kind = b.number(number, "the argument")
    return Value(kind, (number.code, f"(-{number.parts[1]})")) if kind.kind == "c" else number


def _bit_count(b: Builder, number: Value) -> Value:
    code = b.code(number, INT64, "what bit_count is called on", "iu")
    is_signed = getattr(number.type, "low", 0) < 0
    magnitude = f"{code} < 0 ? 0UL - {code} : {code}" if is_signed else code
    return b.let(INT64.within(0, 64), f"__builtin_popcountl({magnitude})")


_SCALAR_METHODS: dict[str, Lowering] = {
    "bit_count": _bit_count,
    "conjugate": conjugate,
    "view": _view,
    "item": lambda b, x: x,
}


def _of_array(b: Builder, array: Value, name: str) -> Value | None:
    kind, _, strides = axes_of(array)
    match name:
        case "shape":
            return pack(shape_of(array))
        case "strides":
            return pack([b.let(INT64, f"(long){each} * {kind.dtype.itemsize}") for each in strides])
        case "size":
            return size_of(b, array)
        case "nbytes":
            return binary(b, "*", size_of(b, array), integer(kind.dtype.itemsize))
        case "ndim" | "itemsize" | "dtype":
            return b.constant(
                {"ndim": kind.rank, "itemsize": kind.dtype.itemsize}.get(name, kind.dtype)
            )
        case "T":
            return _transpose(b, array)
        case "flat":
            return array if kind.rank == 1 else _ravel(b, array)
        case "real" | "imag" if kind.dtype.kind == "c":
            part = part_type(scalar_of(kind.dtype)).dtype
            pairs = replace(kind, dtype=np.dtype([("real", part), ("imag", part)]))
            return get_item(b, Value(pairs, array.parts), Value(Known(name)))
    return pack([array], Method(ARRAY_METHODS[name], name)) if name in ARRAY_METHODS else None


def _of_scalar(b: Builder, number: Value, kind: Scalar, name: str) -> Value | None:
    if name in ("real", "imag") and kind.kind == "c":
        return Value(part_type(kind), (number.parts[name == "imag"],))
    if name in ("real", "value"):  # A member of an enumeration is its value.
        return number
    if name == "imag":
        return b.cast(integer(0), kind)
    if name == "dtype":
        return b.constant(kind.dtype)
    return pack([number], Method(_SCALAR_METHODS[name], name)) if name in _SCALAR_METHODS else None


def _field_names(value: Value) -> tuple[str, ...]:
    kind = value.type
    if isinstance(kind, Tuple):
        return getattr(kind.kind, "_fields", ())
    return (kind.dtype.names or ()) if isinstance(kind, Array | Record) else ()


def get_attribute(b: Builder, owner: Value, name: str) -> Value:
    owner = owner.present
    found = None
    match kind := owner.type:
        case Known() if hasattr(kind.value, name):
            found = constant_of(b, getattr(kind.value, name))
        case Array():
            found = _of_array(b, owner, name)
        case Scalar():
            found = _of_scalar(b, owner, kind, name)
        case Texture() if name == "shape":
            found = pack([Value(SMALL, (part,)) for part in owner.parts[1:]])
        case Tuple() if kind.kind in (range, slice) and name in ("start", "stop", "step"):
            found = [*owner][("start", "stop", "step").index(name)]
    if found is None and name in _field_names(owner):
        found = get_item(b, owner, Value(Known(name)))
    if found is None:
        raise Refusal(f"{kind} has no attribute '{name}' in a kernel")
    return found


def set_attribute(b: Builder, owner: Value, name: str, value: Value) -> None:
    if not isinstance(owner.present.type, Record):
        raise Refusal(f"cannot set the attribute '{name}' of {owner.type}")
    set_item(b, owner, Value(Known(name)), value)
