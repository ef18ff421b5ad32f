"""The types of a kernel's values. Every value is a flat list of C++ scalars, its parts, so tuples
and arrays leave no trace in the C++.

An integer's type has bounds. They keep in 32 bits what Numba would compute in 64, show that an
index is not negative, and make constants: one whose bounds meet can index a tuple or prune a branch.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arguments import BFLOAT16, DType, Texel, name_of

MOST_SMALL = 2**30 - 1
MOST = 2**63 - 1
_LARGEST_TUPLE = 65536
_DEEPEST_TUPLE = 64

_C_NAMES = {
    "b1": "bool",
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned",
    "u8": "unsigned long",
    "f2": "_Float16",
    "e2": "__bf16",
    "f4": "float",
    "f8": "double",
    "c8": "float",
    "c16": "double",
}


class Refusal(Exception):
    """What is wrong with a kernel, and the Python lines that led there, innermost first."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.frames: list[tuple[str, int, str]] = []


class NeedsConstant(Refusal):
    """It may pass if loops over constant ranges are unrolled."""


class TooLarge(Exception):
    """A kernel is past a limit. Unlike a refusal, this ends the translation at once."""


class Type:
    weight = 1  # It, and all that is inside it.
    depth = 0

    @property
    def parts(self) -> tuple[str, ...]:
        """The C++ type of each part."""
        return ()


@dataclass(frozen=True)
class Scalar(Type):
    name: str  # NumPy's, such as "f4"; "e2" is bfloat16.
    low: int = 0
    high: int = 0

    @property
    def kind(self) -> str:
        return "f" if self.name == "e2" else self.name[0]

    @property
    def is_whole(self) -> bool:
        return self.name[0] in "biu"

    @property
    def dtype(self) -> DType:
        return BFLOAT16 if self.name == "e2" else np.dtype(self.name)

    @property
    def c(self) -> str:
        is_narrow = self.name in ("i8", "u8", "u4") and self.low >= -(2**31) and self.high < 2**31
        return "int" if is_narrow else _C_NAMES[self.name]

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.c, self.c) if self.name[0] == "c" else (self.c,)

    def within(self, low: int, high: int) -> "Scalar":
        """With these bounds, or with none if the type cannot hold them."""
        whole = scalar(self.name)
        return Scalar(self.name, low, high) if whole.low <= low <= high <= whole.high else whole

    def __str__(self) -> str:
        return name_of(self.dtype)


@functools.cache
def scalar(name: str) -> Scalar:
    bits = 8 * int(name[1:])
    bounds = {"b": (0, 1), "i": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), "u": (0, 2**bits - 1)}
    return Scalar(name, *bounds.get(name[0], (0, 0)))


def scalar_of(dtype: DType) -> Scalar:
    name = "e2" if dtype == BFLOAT16 else dtype.str[1:]
    if name not in _C_NAMES:
        raise Refusal(f"kernels have no type {dtype}")
    return scalar(name)


BOOL, INT32, INT64, UINT32 = scalar("b1"), scalar("i4"), scalar("i8"), scalar("u4")
FLOAT32, FLOAT64 = scalar("f4"), scalar("f8")
SMALL = INT64.within(0, MOST_SMALL)


@dataclass(frozen=True, eq=False)
class Known(Type):
    """Something that is fixed when the kernel is compiled: a function, module, type or string."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Known) or type(self.value) is not type(other.value):
            return False
        is_plain = isinstance(self.value, str | np.dtype | tuple)
        return self.value is other.value or (is_plain and self.value == other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __str__(self) -> str:
        name = getattr(self.value, "__name__", None)
        return f"'{name}'" if name else repr(self.value)


@dataclass(frozen=True)
class Tuple(Type):
    """Also whatever else is a few values together, such as a slice or an iterator."""

    items: tuple[Type, ...]
    kind: Any = tuple

    def __post_init__(self) -> None:
        weight = 1 + sum(item.weight for item in self.items)
        depth = 1 + max((item.depth for item in self.items), default=0)
        if weight > _LARGEST_TUPLE:
            raise TooLarge(f"a tuple holds more than {_LARGEST_TUPLE} values")
        if depth > _DEEPEST_TUPLE:
            raise TooLarge(f"tuples are nested more than {_DEEPEST_TUPLE} deep")
        vars(self).update(weight=weight, depth=depth)

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for item in self.items for part in item.parts)

    @property
    def is_sequence(self) -> bool:
        return isinstance(self.kind, type) and issubclass(self.kind, tuple | list)

    def __str__(self) -> str:
        if self.is_sequence:
            return f"{self.kind.__name__}({', '.join(map(str, self.items))})"
        return str(getattr(self.kind, "__name__", self.kind))


def is_record(dtype: DType) -> bool:
    return dtype.names is not None and dtype != BFLOAT16


def stored_as(dtype: DType) -> str:
    if is_record(dtype):
        return f"py::Record<{dtype.itemsize}>"
    element = scalar_of(dtype)
    return f"py::Complex<{element.c}>" if element.kind == "c" else element.c


@dataclass(frozen=True)
class Array(Type):
    """An address, the extents, and the strides in elements."""

    dtype: DType
    rank: int
    is_small: bool = True
    order: str = "C"  # Or "F", or "A" for any strides.
    is_writable: bool = True

    @property
    def extent(self) -> Scalar:
        return SMALL if self.is_small else INT64.within(0, MOST)

    @functools.cached_property
    def parts(self) -> tuple[str, ...]:
        return (f"{stored_as(self.dtype)}*", *[self.extent.c] * (2 * self.rank))

    def __str__(self) -> str:
        return f"{self.rank}-d array of {name_of(self.dtype)}"


@dataclass(frozen=True)
class Record(Type):
    """An element of a structured array, by its address."""

    dtype: DType
    is_writable: bool = True

    @property
    def parts(self) -> tuple[str, ...]:
        return ("char*",)

    def __str__(self) -> str:
        return f"record({', '.join(self.dtype.names or ())})"


@dataclass(frozen=True)
class Texture(Type):
    texel: Texel
    rank: int

    @property
    def parts(self) -> tuple[str, ...]:
        return ("unsigned long long", *["int"] * self.rank)

    def __str__(self) -> str:
        return f"{self.rank}-d texture"


@dataclass(frozen=True)
class Optional(Type):
    """None on some paths. The first part tells."""

    inner: Type

    @property
    def parts(self) -> tuple[str, ...]:
        return ("bool", *self.inner.parts)

    def __str__(self) -> str:
        return f"{self.inner} or None"


@dataclass(frozen=True)
class Conflict(Type):
    """Two types that nothing holds both of. It is an error only to use such a value."""

    first: Type
    second: Type

    def __str__(self) -> str:
        return f"{self.first} on one path and {self.second} on another"


@dataclass(frozen=True)
class Value:
    type: Type
    parts: tuple[str, ...] = ()

    @property
    def code(self) -> str:
        return self.parts[0]

    @property
    def constant(self) -> int | None:
        kind = self.type
        is_fixed = isinstance(kind, Scalar) and kind.is_whole and kind.low == kind.high
        return kind.low if isinstance(kind, Scalar) and is_fixed else None

    @property
    def present(self) -> "Value":
        """Without the possibility of None."""
        return Value(self.type.inner, self.parts[1:]) if isinstance(self.type, Optional) else self

    def item(self, index: int) -> "Value":
        return list(self)[index]

    def __iter__(self) -> Iterator["Value"]:
        """A tuple's items."""
        assert isinstance(self.type, Tuple)
        start = 0
        for item in self.type.items:
            yield Value(item, self.parts[start : start + len(item.parts)])
            start += len(item.parts)


NONE = Value(Known(None))


def pack(items: Sequence[Value], kind: Any = tuple) -> Value:
    parts = tuple(part for item in items for part in item.parts)
    return Value(Tuple(tuple(item.type for item in items), kind), parts)


def is_sequence(value: Value) -> bool:
    return isinstance(value.type, Tuple) and value.type.is_sequence


@functools.cache
def promoted(first: str, second: str) -> Scalar:
    if "e2" in (first, second):
        other = second if first == "e2" else first
        return scalar("e2") if other == "e2" else promoted("f4", other)
    return scalar_of(np.promote_types(first, second))


def unify(first: Type, second: Type) -> Type:
    """The type of a variable that has each of these on some path."""
    if first == second or isinstance(first, Conflict):
        return first
    match first, second:
        case _, Conflict():
            return second
        case Scalar(), Scalar():
            joint = promoted(first.name, second.name)
            low, high = min(first.low, second.low), max(first.high, second.high)
            return joint.within(low, high) if joint.is_whole else joint
        case Tuple(), Tuple() if first.kind == second.kind and len(first.items) == len(
            second.items
        ):
            items = tuple(map(unify, first.items, second.items))
            if not any(isinstance(item, Conflict) for item in items):
                return Tuple(items, first.kind)
        case Array(), Array() if (first.dtype, first.rank) == (second.dtype, second.rank):
            order = first.order if first.order == second.order else "A"
            is_small, is_writable = (
                first.is_small & second.is_small,
                first.is_writable & second.is_writable,
            )
            return Array(first.dtype, first.rank, is_small, order, is_writable)
        case Record(), Record() if first.dtype == second.dtype:
            return Record(first.dtype, False)
        case (Known(None) | Optional(), _) | (_, Known(None) | Optional()):
            present = [
                getattr(each, "inner", each) for each in (first, second) if each != NONE.type
            ]
            inner = functools.reduce(unify, present)
            return inner if isinstance(inner, Conflict) else Optional(inner)
    return Conflict(first, second)


def widen(old: Type, new: Type) -> Type:
    """At the head of a loop: a bound that has moved is given up, so that the types settle."""
    match old, unify(old, new):
        case Scalar(), Scalar() as joint if joint.is_whole and old.is_whole:
            whole = scalar(joint.name)
            low = joint.low if joint.low == old.low else 0 if joint.low >= 0 else whole.low
            highs = [joint.high] if joint.high == old.high else [MOST_SMALL, whole.high]
            return joint.within(low, min(high for high in highs if high >= joint.high))
        case Tuple(), Tuple(items, kind):
            return Tuple(tuple(map(widen, old.items, items)), kind)
        case Optional(), Optional(inner):
            return Optional(widen(old.inner, inner))
    return unify(old, new)


def generalise(kind: Type) -> Type:
    """For a parameter, so that calls with different constants share one function."""
    if isinstance(kind, Tuple) and kind.is_sequence:
        return replace(kind, items=tuple(map(generalise, kind.items)))
    if isinstance(kind, Optional):
        return Optional(generalise(kind.inner))
    if not isinstance(kind, Scalar) or not kind.is_whole:
        return kind
    whole = scalar(kind.name)
    if max(-kind.low, kind.high) <= MOST_SMALL < whole.high:
        return kind.within(0 if kind.low >= 0 else -MOST_SMALL, MOST_SMALL)
    return kind.within(0 if kind.low >= 0 else whole.low, whole.high)


def convert(value: Value, target: Type) -> Value:
    """A cast between scalars, or to what `unify` gave. It needs no statement."""
    source = value.type
    if source == target:
        return value
    if isinstance(target, Optional):
        if value == NONE:
            return Value(target, ("false", *(f"({part}){{}}" for part in target.inner.parts)))
        flag = value.code if isinstance(source, Optional) else "true"
        return Value(target, (flag, *convert(value.present, target.inner).parts))
    if isinstance(target, Tuple):
        return pack(list(map(convert, value, target.items)), target.kind)
    if isinstance(source, Scalar) and isinstance(target, Scalar):
        if target.kind == "c" and source.kind != "c":
            return Value(target, (f"({target.c}){value.code}", f"({target.c})0"))
        if source.kind == "c" and target.kind == "b":
            return Value(target, (f"({value.parts[0]} != 0 || {value.parts[1]} != 0)",))
        if source.kind == "c" and target.kind != "c":
            raise Refusal(f"cannot convert {source} to {target}; take its .real")
    casts = zip(value.parts, source.parts, target.parts, strict=False)
    return Value(
        target, tuple(code if old == new else f"({new}){code}" for code, old, new in casts)
    )
