"""Subscripts of arrays, records and tuples."""

import enum
import functools
from dataclasses import replace
from typing import Any

from .._arguments import DType
from ._builder import Builder, integer, packed_strides
from ._types import (
    INT64,
    NONE,
    Array,
    Conflict,
    Known,
    NeedsConstant,
    Record,
    Refusal,
    Tuple,
    Value,
    convert,
    is_record,
    is_sequence,
    pack,
    scalar_of,
    stored_as,
    unify,
)


def axes_of(array: Value) -> tuple[Array, list[str], list[str]]:
    kind = array.type
    assert isinstance(kind, Array)
    return kind, list(array.parts[1 : 1 + kind.rank]), list(array.parts[1 + kind.rank :])


def shape_of(array: Value) -> list[Value]:
    kind, shape, _ = axes_of(array)
    return [integer(int(code)) if code.isdigit() else Value(kind.extent, (code,)) for code in shape]


def _is_slice(value: Value) -> bool:
    return isinstance(value.type, Tuple) and value.type.kind is slice


def _position(b: Builder, index: Value, extent: str, array: Array) -> str:
    """In 32 bits where that loses nothing: an index that is in range is as small as its array."""
    index, kind = b.number(index, "an array's index", "biu")
    if b.unit.options.boundscheck:
        wide = f"py::wrap<long>({index.code}, {extent})" if kind.low < 0 else index.code
        b.fail(f"(unsigned long){wide} >= {extent}", IndexError, "index is out of bounds")
    if kind.low < 0:
        return f"py::wrap<{array.extent.c}>({index.code}, {extent})"
    return index.code if kind.c == "int" else f"(long){index.code}"


def _slice(b: Builder, given: Value, extent: str, array: Array) -> tuple[str, str, str]:
    """The start, the length and the step."""
    start, stop, step = given
    step = integer(1) if step == NONE else b.number(step, "a slice's step", "biu")[0]
    if step.constant == 0:
        raise Refusal("slice step cannot be zero")
    c, backwards = array.extent.c, f"({step.code} < 0)"
    defaults = (f"{backwards} ? {extent} - 1 : 0", f"{backwards} ? -1 : {extent}")
    first, last = (
        b.let(
            array.extent,
            default
            if end == NONE
            else f"py::slice_end<{c}>({b.code(end, INT64, 'a slice', 'biu')}, {extent}, {backwards})",
        ).code
        for end, default in zip((start, stop), defaults, strict=True)
    )
    return first, f"py::slice_length<long>({first}, {last}, {step.code})", f"({c}){step.code}"


def locate(b: Builder, array: Value, index: Value) -> Value:
    """The view that an index selects. It has no axes if that is one element."""
    kind, shape, strides = axes_of(array)
    indices = [each.present for each in index] if is_sequence(index.present) else [index.present]
    if any(isinstance(each.type, Array) for each in indices):
        raise Refusal("a kernel cannot index an array with an array")
    dots = Value(Known(...))
    spare = kind.rank - sum(each not in (NONE, dots) for each in indices)
    if spare < 0:
        raise Refusal(f"too many indices for a {kind}: {kind.rank - spare}")
    whole = pack([NONE] * 3, slice)
    place = indices.index(dots) if dots in indices else len(indices)
    indices[place : place + 1] = [whole] * spare

    terms, kept, order = [], [], kind.order
    axes = iter(zip(shape, strides, strict=True))
    for each in indices:
        extent, stride = ("1", "0") if each == NONE else next(axes)
        if each in (whole, NONE):
            kept.append((extent, stride))
            continue
        if _is_slice(each):
            start, length, step = _slice(b, each, extent, kind)
            order = order if not kept and each.item(2) == NONE else "A"
            kept.append((length, f"{stride} * {step}"))
        else:
            start = _position(b, each, extent, kind)
            order = "A" if kept else order
        terms.append(f"{start} * {stride}")
    order = "A" if terms and order == "F" else order
    address = f"{array.code} + ({' + '.join(terms) or 0})"
    sizes = [extent for extent, _ in kept] + [stride for _, stride in kept]
    return b.let(replace(kind, rank=len(kept), order=order), address, *sizes)


def load(b: Builder, address: str, dtype: DType, is_writable: bool) -> Value:
    if is_record(dtype):
        return b.let(Record(dtype, is_writable), f"(char*){address}")
    kind = scalar_of(dtype)
    if kind.kind == "c":
        return b.let(kind, f"{address}->real", f"{address}->imag")
    return b.let(kind, f"*{address}")


def _store(b: Builder, address: str, dtype: DType, value: Value) -> None:
    value = value.present
    if is_record(dtype):
        if isinstance(value.type, Record) and value.type.dtype == dtype:
            value = pack([get_item(b, value, Value(Known(name))) for name in dtype.names or ()])
        if not is_sequence(value) or len([*value]) != len(dtype.names or ()):
            raise Refusal(f"cannot store {value.type} in a {Record(dtype)}")
        record = b.let(Record(dtype), f"(char*){address}")
        for name, item in zip(dtype.names or (), value, strict=True):
            set_item(b, record, Value(Known(name)), item)
        return
    kind = scalar_of(dtype)
    parts = convert(b.number(value, f"an element of an array of {kind}")[0], kind).parts
    targets = [f"{address}->real", f"{address}->imag"] if kind.kind == "c" else [f"*{address}"]
    for target, part in zip(targets, parts, strict=True):
        b.emit(f"{target} = {part};")


def _field(b: Builder, owner: Value, name: str) -> Value:
    """A view of one field of a record, or of every record of an array."""
    kind = owner.type
    assert isinstance(kind, Array | Record)
    fields: Any = kind.dtype.fields or {}
    if name not in fields:
        raise Refusal(f"a {kind} has no field '{name}'")
    dtype, offset = fields[name][:2]
    base: DType = dtype.base
    if (offset | kind.dtype.itemsize) % (1 if is_record(base) else base.alignment):
        raise Refusal(f"the field '{name}' is not aligned; make its dtype with align=True")
    inner = [str(extent) for extent in dtype.shape]
    shape, strides, is_small = inner, packed_strides(inner), True
    if isinstance(kind, Array):
        if kind.dtype.itemsize % base.itemsize:
            raise Refusal(f"the field '{name}' must be taken from one record at a time")
        _, outer, steps = axes_of(owner)
        ratio = kind.dtype.itemsize // base.itemsize
        shape, strides = outer + inner, [f"(long){step} * {ratio}" for step in steps] + strides
        is_small = False
    view = Array(base, len(shape), is_small, "C" if is_small else "A", kind.is_writable)
    return b.let(view, f"({stored_as(base)}*)((char*){owner.code} + {offset})", *shape, *strides)


def _select(b: Builder, owner: Value, index: Value) -> Value:
    if isinstance(index.type, Known) and isinstance(index.type.value, str):
        return _field(b, owner, index.type.value)
    if isinstance(owner.type, Record):
        names = owner.type.dtype.names or ()
        if index.constant is None or not -len(names) <= index.constant < len(names):
            raise Refusal(f"a {owner.type} is indexed by a field's name or constant number")
        return _field(b, owner, names[index.constant])
    return locate(b, owner, index)


def _tuple_item(b: Builder, owner: Value, index: Value) -> Value:
    assert isinstance(owner.type, Tuple)
    items: list[Value] = [*owner]
    if isinstance(index.type, Known) and index.type.value in getattr(
        owner.type.kind, "_fields", ()
    ):
        return owner.item(owner.type.kind._fields.index(index.type.value))
    if _is_slice(index):
        if any(end != NONE and end.constant is None for end in index):
            raise NeedsConstant("a tuple can be sliced only by constants")
        if index.item(2).constant == 0:
            raise Refusal("slice step cannot be zero")
        return pack(items[slice(*(end.constant for end in index))])
    index, _ = b.number(index, "a tuple's index", "biu")
    if not items or (index.constant is not None and not -len(items) <= index.constant < len(items)):
        raise Refusal(f"tuple index out of range: there are {len(items)} items")
    if index.constant is not None:
        return items[index.constant]
    names = {getattr(item.type, "name", None) for item in items}
    kind = functools.reduce(unify, owner.type.items)
    if isinstance(kind, Conflict) or len({name and name[0] in "iu" or name for name in names}) > 1:
        raise NeedsConstant(
            f"the items of {owner.type} differ in type, so its index must be a constant"
        )
    place = b.let(INT64, f"py::wrap<long>({index.code}, {len(items)})").code
    if b.unit.options.debug:
        b.fail(f"(unsigned long){place} >= {len(items)}", IndexError, "tuple index out of range")
    choices = zip(*(convert(item, kind).parts for item in items), strict=True)
    codes = [
        "".join(f"{place} == {n} ? {code} : " for n, code in enumerate(column[:-1])) + column[-1]
        for column in choices
    ]
    return b.let(kind, *codes)


def get_item(b: Builder, owner: Value, index: Value) -> Value:
    owner = owner.present
    if is_sequence(owner):
        return _tuple_item(b, owner, index.present)
    if isinstance(owner.type, Known) and isinstance(owner.type.value, dict | enum.EnumType):
        key: Any = index.type.value if isinstance(index.type, Known) else index.constant
        if key not in getattr(owner.type.value, "__members__", owner.type.value):
            raise Refusal("a dict from outside the kernel needs a constant key that it has")
        return b.constant(owner.type.value[key])
    if not isinstance(owner.type, Array | Record):
        raise Refusal(f"{owner.type} is not subscriptable")
    view = _select(b, owner, index)
    kind, _, _ = axes_of(view)
    return view if kind.rank else load(b, view.code, kind.dtype, kind.is_writable)


def set_item(b: Builder, owner: Value, index: Value, value: Value) -> None:
    owner, value = owner.present, value.present
    if not isinstance(owner.type, Array | Record):
        hint = "; use cuda.local.array" if is_sequence(owner) else ""
        raise Refusal(f"{owner.type} does not support item assignment{hint}")
    if not owner.type.is_writable:
        raise Refusal(f"this {owner.type} is read-only")
    view = _select(b, owner, index)
    kind, shape, _ = axes_of(view)
    rank = value.type.rank if isinstance(value.type, Array) else 0
    if rank > kind.rank:
        raise Refusal(f"cannot store a {value.type} in {kind if kind.rank else 'one element'}")
    if kind.rank == 0:
        _store(b, view.code, kind.dtype, value)
    elif is_sequence(value) and kind.rank == 1:
        b.fail(f"{shape[0]} != {len([*value])}", ValueError, "the tuple has another length")
        for place, item in enumerate(value):
            set_item(b, view, integer(place), item)
    elif rank == kind.rank:
        backwards = b.let(INT64, f"(char*){view.code} > (char*){value.code}")
        b.call_library("copy", view, value, backwards)
    else:
        b.call_library("fill", view, value)
