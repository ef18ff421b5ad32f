"""Where translation writes C++: the file of one kernel, and one block of one function."""

import enum
import math
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arguments import ROW_MAJOR, SMALL, WRITABLE, DType
from .._memory import DeviceArray
from ._types import (
    BOOL,
    FLOAT64,
    INT64,
    MOST,
    Array,
    Conflict,
    Known,
    Optional,
    Refusal,
    Scalar,
    Tuple,
    Type,
    Value,
    convert,
    pack,
    scalar,
    scalar_of,
    stored_as,
)


@dataclass(frozen=True)
class Options:
    debug: bool = False  # Exceptions reach the host.
    boundscheck: bool = False
    fastmath: bool = False
    launch_bounds: int = 0


@dataclass
class Unit:
    options: Options
    is_grid_small: bool
    declarations: dict[str, None] = field(default_factory=dict)
    definitions: list[tuple[str, str]] = field(default_factory=list)  # Heads, and whole functions.
    headers: set[str] = field(default_factory=set)  # Any of these needs CUDA's prelude too.
    instances: dict[Any, Any] = field(default_factory=dict)
    # What a thread raises, and where. Its failure is a place in this list, from 1.
    failures: list[tuple[type[BaseException], tuple[Any, ...], str]] = field(default_factory=list)
    constants: dict[int, tuple[object, Value]] = field(default_factory=dict)
    shared: dict[object, str] = field(default_factory=dict)
    captured: list[DeviceArray] = field(default_factory=list)
    names: int = 0

    def new_name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}_{self.names}"


def integer(number: int, kind: Scalar = INT64) -> Value:
    if not -MOST - 1 <= number <= 2 * MOST + 1:
        raise Refusal(f"{number} does not fit in 64 bits")
    exact = (scalar("u8") if number > MOST else kind).within(number, number)
    return Value(
        exact,
        (
            f"({exact.c}){number % 2**64}UL"
            if exact.c != "int" or number == -(2**31)
            else f"({number})",
        ),
    )


def boolean(truth: bool) -> Value:
    return Value(BOOL.within(int(truth), int(truth)), ("true" if truth else "false",))


def real(number: float, kind: Scalar = FLOAT64) -> Value:
    if math.isfinite(number):
        text = f"({float(number)!r})"
    else:
        text = (
            '__builtin_nan("")'
            if math.isnan(number)
            else f"({number:+} ())".replace("inf ", "__builtin_inf")
        )
    return convert(Value(FLOAT64, (text,)), kind)


def literal_of(value: Value) -> float | None:
    """The number, if it is a real constant."""
    if len(value.parts) != 1:
        return None
    try:
        return float(value.code.strip("()")) if value.constant is None else value.constant
    except ValueError:
        return None


def packed_strides(shape: list[str], order: str = "C") -> list[str]:
    inner = [shape[axis + 1 :] if order == "C" else shape[:axis] for axis in range(len(shape))]
    return [f"({' * '.join(extents) or 1})" for extents in inner]


class Builder:
    """An operation's result is a new variable, declared at the top of its function."""

    def __init__(self, unit: Unit, file: str) -> None:
        self.unit = unit
        self.file = file
        self.statements: list[tuple[int, str]] = []
        self.variables: dict[str, str] = {}
        self.site: object = None  # The instruction, whatever the types that it is translated for.
        self.storage: dict[str, tuple[str, int, int]] = {}  # Local arrays: type, count, alignment.
        self.may_fail = False
        self.line = 0
        self._prefix = ""
        self._count = 0

    def start(self, prefix: str, line: int) -> None:
        """Names follow the instruction, so that they stay the same when it is translated again."""
        self._prefix, self._count, self.line = prefix, 0, line

    def name(self) -> str:
        self._count += 1
        return f"{self._prefix}_{self._count}"

    def emit(self, statement: str) -> None:
        self.statements.append((self.line, statement))

    def declare(self, c_type: str) -> str:
        name = self.name()
        self.variables[name] = c_type
        return name

    def let(self, kind: Type, *codes: str) -> Value:
        names = tuple(map(self.declare, kind.parts))
        for name, code in zip(names, codes, strict=True):
            self.emit(f"{name} = {code};")
        return Value(kind, names)

    def libdevice(self, name: str, result: str, parameters: list[str], codes: list[str]) -> str:
        """A call of libdevice."""
        declaration = f'extern "C" CUVEE_DEVICE {result} __nv_{name}({", ".join(parameters)});'
        self.unit.declarations[declaration] = None
        return f"__nv_{name}({', '.join(codes)})"

    def call_library(self, name: str, *arguments: Value) -> Value:
        """A function of `_library`, where operations are written in Python."""
        from . import _calls, _library  # Calls are translated with a builder.

        return _calls.call(self, Value(Known(getattr(_library, name))), list(arguments), {})

    def fail(self, condition: str, kind: type[BaseException], *arguments: Any) -> None:
        """Ends the thread with an exception."""
        entry = (kind, arguments, f"{self.file}:{self.line}")
        if entry not in self.unit.failures:
            self.unit.failures.append(entry)
        self.may_fail = True
        self.emit(
            f"if ({condition}) {{ failure = {self.unit.failures.index(entry) + 1}; return; }}"
        )

    def operand(self, value: Value) -> Value:
        """An array with no axes stands for its element."""
        value = value.present
        is_single = isinstance(value.type, Array) and value.type.rank == 0
        return self.call_library("element", value) if is_single else value

    def number(self, value: Value, use: str, kinds: str = "biufc") -> tuple[Value, Scalar]:
        value = self.operand(value)
        if not isinstance(value.type, Scalar) or value.type.kind not in kinds:
            wanted = (
                "a number" if "c" in kinds else "a real number" if "f" in kinds else "an integer"
            )
            raise Refusal(f"{use} must be {wanted}, not {value.type}")
        return value, value.type

    def cast(self, value: Value, target: Scalar, use: str = "a value to convert") -> Value:
        """Keeps the bounds, where the target holds them."""
        value, source = self.number(value, use)
        whole = scalar(target.name)
        if not (source.is_whole and whole.is_whole):
            return convert(value, whole)
        if (number := value.constant) is not None:
            wrapped = (number - whole.low) % (whole.high - whole.low + 1) + whole.low
            return boolean(bool(number)) if whole == BOOL else integer(wrapped, whole)
        return convert(value, whole.within(source.low, source.high))

    def whole(self, value: Value, use: str) -> Value:
        """Where Numba takes a real for an integer, as it must since `math.ceil` gives one."""
        value, kind = self.number(value, use, "biuf")
        return value if kind.is_whole else self.cast(value, INT64)

    def code(self, value: Value, target: Scalar, use: str, kinds: str = "biufc") -> str:
        """In the target's own C++ type, whatever the bounds."""
        return convert(self.number(value, use, kinds)[0], scalar(target.name)).code

    def truth(self, value: Value) -> Value:
        match kind := value.type:
            case Scalar():
                is_never_zero = kind.is_whole and (kind.low > 0 or kind.high < 0)
                return boolean(True) if is_never_zero else self.cast(value, BOOL)
            case Known():
                return boolean(bool(kind.value))
            case Tuple(is_sequence=True):
                return boolean(bool(kind.items))
            case Optional():
                return Value(BOOL, (f"({value.code} && {self.truth(value.present).code})",))
            case Conflict():
                raise Refusal(f"this value is {kind}")
        raise Refusal(f"a {kind} is neither true nor false")

    def constant(self, thing: Any) -> Value:
        """An object from outside the kernel, as it is now."""
        match thing:
            case enum.Enum():
                return self.constant(thing.value)
            case bool() | np.bool_():
                return boolean(bool(thing))
            case np.integer():
                return integer(int(thing), scalar_of(thing.dtype))
            case int():
                return integer(thing)
            case float() | np.floating():
                return real(float(thing), scalar_of(np.dtype(type(thing))))
            case complex() | np.complexfloating():
                parts = (real(complex(thing).real).code, real(complex(thing).imag).code)
                return convert(Value(scalar("c16"), parts), scalar_of(np.dtype(type(thing))))
            case tuple() | list() | frozenset():
                kind = type(thing) if hasattr(thing, "_fields") or type(thing) is list else tuple
                return pack([self.constant(item) for item in thing], kind)
            case slice() | range():
                ends = (thing.start, thing.stop, thing.step)
                return pack([self.constant(end) for end in ends], type(thing))
        if isinstance(thing, np.ndarray | DeviceArray) or hasattr(
            type(thing), "__cuda_array_interface__"
        ):
            if id(thing) not in self.unit.constants:
                self.unit.constants[id(thing)] = (thing, self._array(thing))
            return self.unit.constants[id(thing)][1]
        is_numbas = thing is sys.modules.get("numba.cuda", self)
        return Value(Known(sys.modules[__package__] if is_numbas else thing))

    def _array(self, thing: Any) -> Value:
        """A NumPy array is copied into the code. Any other is used where it is."""
        dtype: DType
        if isinstance(thing, np.ndarray):
            dtype, shape = thing.dtype, [str(extent) for extent in thing.shape]
            kind = Array(dtype, thing.ndim, is_writable=False)
            name = self.unit.new_name("constant")
            text = "\\x" + thing.tobytes().hex("x").replace("x", "\\x") if thing.size else ""
            self.unit.declarations[f'alignas(16) constexpr char {name}[] = "{text}";'] = None
            return Value(kind, (f"(({stored_as(dtype)}*){name})", *shape, *packed_strides(shape)))
        array = DeviceArray.wrap(thing)
        self.unit.captured.append(array)
        flags, dtype = array._flags, array.dtype
        kind = Array(
            dtype,
            array.ndim,
            bool(flags & SMALL),
            "C" if flags & ROW_MAJOR else "A",
            bool(flags & WRITABLE),
        )
        sizes = [*array.shape, *(stride // dtype.itemsize for stride in array.strides)]
        address = f"(({stored_as(dtype)}*){array.address}UL)"
        return Value(kind, (address, *(f"({kind.extent.c}){size}" for size in sizes)))
