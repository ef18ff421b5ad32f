"""Checks arguments against a C++ kernel's parameters, as Clang described them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arguments import (
    BFLOAT16,
    ON_GPU,
    ROW_MAJOR,
    Argument,
    Data,
    DType,
    Fixed,
    Group,
    Number,
    name_of,
)
from ._errors import ArgumentError
from ._plan import Binding, Memory, Operation, Place

type Description = dict[str, Any]  # See src/frontend/reflection.hpp.

_HALVES: dict[str, DType] = {"__half": np.dtype(np.float16), "__nv_bfloat16": BFLOAT16}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "V": 2, "c": 3}


def scalar_dtype(kind: Description) -> DType | None:
    if kind["name"] in _HALVES or kind["kind"] == "E":
        return _HALVES.get(kind["name"], BFLOAT16)
    if kind["kind"] in ("b", "i", "u", "f") and kind["size"] <= 8:
        return np.dtype(f"{kind['kind']}{kind['size']}")
    return None


def dtype_of(kind: Description) -> DType:
    """The NumPy type with the same layout. Pointers are integers."""
    if (scalar := scalar_dtype(kind)) is not None:
        return scalar
    if kind["kind"] == "array":
        element = dtype_of(kind["element"])
        return np.dtype((element.base, (kind["count"], *element.shape)))
    if kind["kind"] != "struct":
        return np.dtype("u8" if kind["kind"] == "pointer" else f"V{kind['size']}")
    names = [field["name"] for field in kind["fields"]]
    unique = [name if names.count(name) == 1 else f"f{index}" for index, name in enumerate(names)]
    layout: Any = {
        "names": unique,
        "formats": [dtype_of(field["type"]) for field in kind["fields"]],
        "offsets": [field["offset"] for field in kind["fields"]],
        "itemsize": kind["size"],
    }
    return np.dtype(layout)  # type: ignore[no-any-return]


def _scalars(dtype: DType, start: int = 0) -> list[tuple[int, DType]]:
    """Every number in it, with its offset."""
    if dtype.shape or dtype.kind == "c":
        part = dtype.base if dtype.shape else np.dtype(f"f{dtype.itemsize // 2}")
        offsets = range(start, start + dtype.itemsize, part.itemsize)
        return [each for offset in offsets for each in _scalars(part, offset)]
    if dtype.fields is None or dtype == BFLOAT16:
        return [(start, dtype)]
    return [
        each for field in dtype.fields.values() for each in _scalars(field[0], start + field[1])
    ]


def _inner_shape(kind: Description, given: DType) -> tuple[int, ...] | None:
    """The last axes with which an array of `given` is one of `kind`; None if it never is."""
    wanted = dtype_of(kind)
    if kind["name"] == "void" or wanted == given:
        return ()
    if kind["name"] == "char" and given.kind in "uS" and given.itemsize == 1:
        return ()
    if kind["kind"] == "pointer":
        return () if given == np.int64 else None
    if scalar_dtype(kind) is not None:
        return None
    if wanted.shape:
        inner = _inner_shape(kind["element"], given)
        return None if inner is None else (kind["count"], *inner)
    parts = _scalars(wanted)
    if wanted.itemsize == given.itemsize and parts == _scalars(given):
        return ()
    is_packed = wanted.itemsize == len(parts) * given.itemsize
    return (len(parts),) if is_packed and all(part == given for _, part in parts) else None


def _mismatch(argument: Argument, at: Place, wanted: str) -> TypeError:
    return TypeError(f"{at.subject} must be {wanted}, not {argument}")


class _Binder:
    def __init__(self) -> None:
        self.binding = Binding()

    def bind(self, argument: Argument, kind: Description, at: Place, is_parameter: bool) -> None:
        if (dtype := scalar_dtype(kind)) is not None:
            self._scalar(argument, dtype, at, is_parameter)
        elif kind["kind"] == "pointer":
            self._pointer(argument, kind, at, is_parameter)
        elif kind["name"].startswith("cuvee::View<"):
            self._view(argument, kind, at)
        elif kind["name"].startswith("cuvee::Texture<"):
            self._texture(argument, kind, at)
        elif kind["kind"] == "array":
            size = kind["element"]["size"]
            fields = [(f"[{n}]", n * size, kind["element"]) for n in range(kind["count"])]
            self._items(argument, kind, fields, at)
        elif kind["kind"] == "struct":
            self._struct(argument, kind, at)
        else:
            raise TypeError(f"{at.subject} has the type {kind['name']}, which Python cannot fill")

    def _scalar(self, argument: Argument, dtype: DType, at: Place, is_parameter: bool) -> None:
        if isinstance(argument, Data) and argument.is_texture and dtype == np.uint64:
            return self.binding.add_memory(Memory(argument, at, True, is_parameter), 1)
        given = None
        if isinstance(argument, Number):
            given = argument.dtype
        elif isinstance(argument, Data) and argument.rank == 0:
            given = argument.element
        if given is None or _RANKS.get(given.kind, 4) > _RANKS[dtype.kind]:
            raise _mismatch(argument, at, f"a scalar of {name_of(dtype)}")
        assert isinstance(argument, Number | Data)
        self.binding.conversions += (given != dtype) + 2 * (given.kind != dtype.kind)
        self.binding.add_number(argument, at, dtype, is_parameter)

    def _elements(self, argument: Argument, pointer: Description, at: Place) -> tuple[int, ...]:
        """Checks an array's type, and returns the axes that are inside one element."""
        element = pointer["element"]
        if isinstance(argument, Data) and not argument.is_texture:
            inner = _inner_shape(element, argument.element)
            if inner is not None and len(inner) <= argument.rank:
                return inner
        dtype = scalar_dtype(element)
        name = element["name"] if dtype is None else f"{name_of(dtype)} ({element['name']})"
        raise _mismatch(argument, at, f"an array of {name}")

    def _pointer(
        self, argument: Argument, kind: Description, at: Place, is_parameter: bool
    ) -> None:
        if isinstance(argument, Fixed) and argument.value is None:
            return
        inner = self._elements(argument, kind, at)
        assert isinstance(argument, Data)
        if not argument.flags & ROW_MAJOR:
            raise ArgumentError(
                f"{at.subject} must be contiguous in row-major order; a cuvee::View takes any strides"
            )
        for axis, extent in enumerate(inner, argument.rank - len(inner)):
            expected = Place(0, at.subject, extent)
            self.binding.add(Operation.EXPECT_EXTENT, argument.leaf, expected, 0, axis)
        memory = Memory(argument, at, kind["const"], is_parameter)
        self.binding.add_memory(memory, kind["element"].get("alignment", 1))

    def _view(self, argument: Argument, kind: Description, at: Place) -> None:
        fields = {field["name"]: field for field in kind["fields"]}
        places = {name: at.inside(field["offset"]) for name, field in fields.items()}
        pointer = fields["data_"]["type"]
        most_axes = fields["shape_"]["type"]["count"]
        inner = self._elements(argument, pointer, at)
        assert isinstance(argument, Data)
        if inner or argument.rank > most_axes:
            wanted = f"an array of {pointer['element']['name']} with up to {most_axes} axes"
            raise _mismatch(argument, at, wanted)
        add, leaf = self.binding.add, argument.leaf
        memory = Memory(argument, places["data_"], pointer["const"], False)
        self.binding.add_memory(memory, pointer["element"]["alignment"])
        for axis in range(argument.rank):
            add(Operation.EXTENT, leaf, places["shape_"].inside(8 * axis), 8, axis)
            add(Operation.STRIDE, leaf, places["strides_"].inside(8 * axis), 8, axis)
        add(Operation.COUNT, leaf, places["size_"], 8)
        add(Operation.CONSTANT, leaf, places["rank_"], 4, argument.rank)
        add(
            Operation.CONSTANT,
            leaf,
            places["is_contiguous_"],
            1,
            int(bool(argument.flags & ROW_MAJOR)),
        )

    def _texture(self, argument: Argument, kind: Description, at: Place) -> None:
        is_texture = isinstance(argument, Data) and argument.is_texture
        if not is_texture or spell(argument) != kind["name"]:
            raise _mismatch(argument, at, f"a {kind['name']}")
        assert isinstance(argument, Data)
        places = {field["name"]: at.inside(field["offset"]) for field in kind["fields"]}
        self.binding.add_memory(Memory(argument, places["handle_"], True, False), 1)
        for index in range(3):
            place, axis = places["extent_"].inside(4 * index), argument.rank - 1 - index
            step = (Operation.EXTENT, axis) if axis >= 0 else (Operation.CONSTANT, 1)
            self.binding.add(step[0], argument.leaf, place, 4, step[1])

    def _struct(self, argument: Argument, kind: Description, at: Place) -> None:
        fields = [(f".{each['name']}", each["offset"], each["type"]) for each in kind["fields"]]
        if kind["name"].startswith("std::tuple<"):
            fields.reverse()
        if isinstance(argument, Data) and argument.rank == 0 and not argument.flags & ON_GPU:
            if _inner_shape(kind, argument.element) != ():
                raise _mismatch(argument, at, f"a record that is laid out like {kind['name']}")
            return self.binding.add(Operation.BYTES, argument.leaf, at, kind["size"])
        parts = [part for _, part in _scalars(dtype_of(kind))]
        if isinstance(argument, Number) and argument.dtype.kind == "c":
            if len(parts) != 2 or parts[0] != parts[1] or parts[0].kind != "f":
                raise _mismatch(argument, at, f"a tuple for the fields of {kind['name']}")
            size = parts[0].itemsize
            return self.binding.add_complex(argument, at, at.inside(size), size)
        wraps_one = len(fields) == 1 and fields[0][2]["kind"] in ("array", "struct")
        is_wrapper = re.match(r"(cuda::)?std::", kind["name"])
        if wraps_one and (
            is_wrapper or not isinstance(argument, Group) or len(argument.items) != 1
        ):
            return self.bind(argument, fields[0][2], at.inside(fields[0][1]), False)
        if isinstance(argument, Group) and argument.names and not is_wrapper:
            by_name = dict(
                zip((f".{name}" for name in argument.names), argument.items, strict=True)
            )
            if by_name.keys() != {name for name, _, _ in fields}:
                names = ", ".join(name[1:] for name, _, _ in fields)
                raise TypeError(
                    f"{at.subject} must have the fields {names}, not {', '.join(argument.names)}"
                )
            argument = Group(tuple(by_name[name] for name, _, _ in fields), tuple)
        self._items(argument, kind, fields, at)

    def _items(
        self, argument: Argument, kind: Description, fields: list[tuple[str, int, Any]], at: Place
    ) -> None:
        if not isinstance(argument, Group) or len(argument.items) != len(fields):
            raise _mismatch(argument, at, f"a tuple of {len(fields)} for {kind['name']}")
        for item, (name, offset, part) in zip(argument.items, fields, strict=True):
            self.bind(item, part, at.inside(offset, name), False)


def _takes_tuple(kind: Description) -> bool:
    is_ours = kind["name"].startswith(("cuvee::View<", "cuvee::Texture<"))
    return kind["kind"] == "struct" and scalar_dtype(kind) is None and not is_ours


def bind(kernel: Description, arguments: Sequence[Argument]) -> Binding:
    """A tuple fills a struct, and anywhere else stands for its items."""
    parameters = kernel["parameters"]
    spread: list[Argument] = []
    pending = list(reversed(arguments))
    while pending:
        argument, index = pending.pop(), len(spread)
        fills = index < len(parameters) and _takes_tuple(parameters[index]["type"])
        if isinstance(argument, Group) and not fills:
            pending.extend(reversed(argument.items))
        else:
            spread.append(argument)
    if len(spread) != len(parameters):
        raise TypeError(f"{signature(kernel)} takes {len(parameters)} arguments, not {len(spread)}")
    binder = _Binder()
    for index, (argument, parameter) in enumerate(zip(spread, parameters, strict=True)):
        name = f" ('{parameter['name']}')" if parameter["name"] else ""
        place = Place(index, f"argument {index + 1}{name} of {kernel['name']}")
        binder.bind(argument, parameter["type"], place, True)
    return binder.binding


def signature(kernel: Description) -> str:
    types = (each.get("pattern") or each["type"]["name"] for each in kernel["parameters"])
    return f"{kernel['name']}({', '.join(types)})"


_SPELLINGS = {
    "b1": "bool",
    "i1": "signed char",
    "u1": "unsigned char",
    "i2": "short",
    "u2": "unsigned short",
    "i4": "int",
    "u4": "unsigned int",
    "i8": "long",
    "u8": "unsigned long",
    "f2": "__half",
    "f4": "float",
    "f8": "double",
    "c8": "float2",
    "c16": "double2",
}


def spell_dtype(dtype: DType) -> str:
    if dtype == BFLOAT16:
        return "__nv_bfloat16"
    if dtype.str[1:] not in _SPELLINGS:
        raise TypeError(f"no C++ type can be deduced from {dtype}; name it, as in kernel.of('T')")
    return _SPELLINGS[dtype.str[1:]]


def spell(argument: Argument) -> str:
    """The C++ type of anything but a tuple."""
    match argument:
        case Data(element=texel, is_texture=True):
            name = spell_dtype(texel.dtype)
            if texel.channels > 1:
                name = name.replace("unsigned ", "u").replace("signed ", "") + str(texel.channels)
            return f"cuvee::Texture<{name}, {argument.rank}>"
        case Data():
            return f"{spell_dtype(argument.element)}*"
        case Number():
            return spell_dtype(argument.dtype)
        case Fixed(value=None):
            return "void*"
    raise TypeError(f"a C++ kernel cannot take {argument}")
