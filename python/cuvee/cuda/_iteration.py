"""Iterators. A loop over a tuple is unrolled, so that each turn has its own types."""

from ._builder import Builder, boolean, integer
from ._indexing import get_item, shape_of
from ._operators import combine, compare
from ._types import (
    INT32,
    INT64,
    Array,
    Refusal,
    Scalar,
    Tuple,
    Type,
    Value,
    convert,
    is_sequence,
    pack,
    scalar,
)

MOST_BUILT = 1024  # The items of a tuple that is made from an iterator.
_MOST_UNROLLED = 16
_KINDS = COUNTING, UNROLLED, INDEXING, ZIPPED = (
    "range iterator",
    "tuple iterator",
    "array iterator",
    "zip",
)


def is_unrolled(kind: Type) -> bool:
    return isinstance(kind, Tuple) and (
        kind.kind == UNROLLED or (kind.kind == ZIPPED and any(map(is_unrolled, kind.items)))
    )


def _counter(b: Builder, start: Value, stop: Value, step: Value) -> Value:
    kinds = [b.number(each, "an argument of range", "biu")[1] for each in (start, stop, step)]
    first, last, stride = kinds
    named = kinds[:2] if step.constant == 1 else kinds
    named = named[1:] if start.constant == 0 else named
    is_unsigned = all(each.kind == "u" for each in named) and stride.low >= 0
    is_short = all(each.name in ("b1", "i1", "i2", "i4") for each in named)
    item = scalar("u8") if is_unsigned else INT32 if is_short else INT64
    low = first.low if stride.low >= 0 else min(first.low, last.low + 1)
    high = first.high if stride.high <= 0 else max(first.high, last.high - 1)
    item = item.within(max(low, item.low), min(high, item.high))
    reach = (item.low + min(stride.low, 0), item.high + max(stride.high, 0), last.low, last.high)
    counter = scalar("u8") if is_unsigned else INT64
    counter = counter.within(max(min(reach), counter.low), min(max(reach), counter.high))
    # The last item only gives the type of the loop's variable.
    return pack(
        [convert(start.present, counter), stop.present, step.present, Value(item, ("0",))], COUNTING
    )


def iterate(b: Builder, value: Value, unrolled: int = 0) -> Value:
    """A constant range is unrolled too, if it has at most `unrolled` items."""
    value = value.present
    kind = value.type
    if isinstance(kind, Tuple) and kind.kind in _KINDS:
        return value
    if isinstance(kind, Tuple) and kind.kind is range:
        ends = [end.constant for end in value]
        if ends[2] == 0:
            raise Refusal("range() arg 3 must not be zero")
        known = range(*ends) if None not in ends else None  # type: ignore[arg-type]
        if unrolled and known is not None and not known[unrolled:]:
            return pack([integer(number) for number in known], UNROLLED)
        return _counter(b, *value)
    if isinstance(kind, Array) and kind.rank > 0:
        return pack([value, _counter(b, integer(0), shape_of(value)[0], integer(1))], INDEXING)
    if not is_sequence(value):
        raise Refusal(f"{kind} is not iterable")
    items = [*value]
    names = {item.type.name if isinstance(item.type, Scalar) else None for item in items}
    if len(items) > max(_MOST_UNROLLED, unrolled) and len(names) == 1 and None not in names:
        return pack([value, _counter(b, integer(0), integer(len(items)), integer(1))], INDEXING)
    return pack(items, UNROLLED)


def advance(b: Builder, iterator: Value) -> tuple[Value, Value, Value]:
    """Whether there is another item, what `fetch` takes to give it, and the iterator after it."""
    assert isinstance(iterator.type, Tuple)
    kind, parts = iterator.type.kind, [*iterator]
    if kind == UNROLLED:
        return boolean(bool(parts)), pack(parts[:1], UNROLLED), pack(parts[1:], UNROLLED)
    if kind == INDEXING:
        goes_on, index, rest = advance(b, parts[1])
        return goes_on, pack([parts[0], index], INDEXING), pack([parts[0], rest], INDEXING)
    if kind == ZIPPED:
        steps = [advance(b, part) for part in parts]
        goes_on = combine("&&", [step[0] for step in steps] or [boolean(False)])
        return (
            goes_on,
            pack([step[1] for step in steps], ZIPPED),
            pack([step[2] for step in steps], ZIPPED),
        )
    current, stop, step, item = parts
    rises, falls = compare(b, ">", step, integer(0)), compare(b, "<", step, integer(0))
    ways = [
        combine("&&", [direction, compare(b, symbol, current, stop)])
        for direction, symbol in ((rises, "<"), (falls, ">"))
        if direction.constant != 0
    ]
    following = Value(current.type, (f"({current.code} + {convert(step, current.type).code})",))
    return (
        combine("||", ways),
        pack([convert(current, item.type)], UNROLLED),
        pack([following, stop, step, item], COUNTING),
    )


def fetch(b: Builder, promise: Value) -> Value:
    """Memory is read only once it is known that there is another item."""
    assert isinstance(promise.type, Tuple)
    parts = [*promise]
    if promise.type.kind == ZIPPED:
        return pack([fetch(b, part) for part in parts])
    if promise.type.kind == INDEXING:
        return get_item(b, parts[0], fetch(b, parts[1]))
    return promise.item(0)


def items_of(b: Builder, value: Value, count: int | None = None) -> list[Value]:
    """All of them, which must be a fixed number. An array is taken to have `count`."""
    value = value.present
    if is_sequence(value):
        return [*value]
    if isinstance(value.type, Array) and value.type.rank > 0:
        extent = shape_of(value)[0]
        if count is not None and extent.constant is None:
            b.fail(f"{extent.code} != {count}", ValueError, f"expected {count} values to unpack")
        count = count if extent.constant is None else extent.constant
        if count is not None:
            return [get_item(b, value, integer(index)) for index in range(count)]
    iterator = iterate(b, value, MOST_BUILT)
    items: list[Value] = []
    if not is_unrolled(iterator.type):
        raise Refusal(f"the length of this {value.type} is not a constant")
    while True:
        goes_on, promise, iterator = advance(b, iterator)
        if goes_on.constant == 0:
            return items
        if goes_on.constant is None:
            raise Refusal(f"the length of this {value.type} is not a constant")
        items.append(fetch(b, promise))
