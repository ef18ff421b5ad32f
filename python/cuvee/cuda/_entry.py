"""The C++ file for one kernel and one set of argument types."""

import linecache
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._arguments import (
    COLUMN_MAJOR,
    ROW_MAJOR,
    WRITABLE,
    Argument,
    Data,
    Fixed,
    Group,
    Number,
    leaves_of,
)
from .._arguments import SMALL as IS_SMALL
from .._errors import TypingError
from .._plan import Binding, Memory, Operation, Place
from . import _maths  # noqa: F401 (it registers its functions)
from ._builder import Builder, Options, Unit, packed_strides
from ._calls import call, storage_declarations
from ._operators import part_type
from ._types import (
    NONE,
    SMALL,
    Array,
    Known,
    Refusal,
    Texture,
    TooLarge,
    Value,
    is_record,
    pack,
    scalar_of,
)

FAILURE = "cuvee_failure"
_PACKAGE = str(Path(__file__).parent.parent)


def _explain(refusal: Refusal, kernel: Any) -> Exception:
    code = kernel.py_func.__code__
    frames = [frame for frame in refusal.frames if not frame[0].startswith(_PACKAGE)]
    if not refusal.frames and re.match(
        rf"(no signature of )?{re.escape(code.co_name)}\(\)", str(refusal)
    ):
        return TypeError(str(refusal))
    lines: list[str] = []
    for file, line, name in frames or [(code.co_filename, code.co_firstlineno, code.co_name)]:
        lines.append(
            f"{file}:{line}: " + (f"called from {name}" if lines else f"in {name}: {refusal}")
        )
        if text := linecache.getline(file, line).strip():
            lines.append(f"    {text}")
    return TypingError("\n".join(lines))


class Entry:
    """Each array is an address and then integers, so that the runtime can specialise on them. It does
    so for the first parameters alone, and the addresses come first."""

    def __init__(
        self,
        kernel: Any,
        options: Options,
        arguments: Sequence[Argument],
        is_grid_small: bool,
        keeps_wide: bool,
    ) -> None:
        """`keeps_wide` leaves all integers in 64 bits."""
        self.unit = Unit(options, is_grid_small)
        self.binding = Binding()
        code = kernel.py_func.__code__
        self.symbol = re.sub(r"\W", "_", f"py_{code.co_name}", flags=re.ASCII)
        self._b = b = Builder(self.unit, code.co_filename)
        b.start("entry", code.co_firstlineno)
        self._keeps_wide = keeps_wide
        self._addresses = [each.leaf for each in leaves_of(arguments) if isinstance(each, Data)]
        self._parameters = [""] * len(self._addresses)
        names = code.co_varnames[: code.co_argcount]
        try:
            values = [
                self._value(
                    argument,
                    f"argument {index + 1}{f' ({names[index]!r})' if index < len(names) else ''} of {code.co_name}",
                )
                for index, argument in enumerate(arguments)
            ]
            result = call(b, Value(Known(kernel)), values, {})
            if result != NONE:
                raise Refusal(f"a kernel cannot return a value, and this one returns {result.type}")
        except Refusal as refusal:
            raise _explain(refusal, kernel) from None
        except (TooLarge, RecursionError) as problem:
            raise _explain(Refusal(f"the kernel is too large: {problem}"), kernel) from None
        self.reports = options.debug and b.may_fail
        self.source = self._write(options)

    def _add(self, c_type: str, subject: str) -> tuple[str, Place]:
        self._parameters.append(c_type)
        return f"a{len(self._parameters) - 1}", Place(len(self._parameters) - 1, subject)

    def _value(self, argument: Argument, subject: str) -> Value:
        match argument:
            case Group():
                items = enumerate(argument.items)
                return pack(
                    [self._value(item, f"{subject}[{n}]") for n, item in items], argument.kind
                )
            case Fixed():
                return self._b.constant(argument.value)
            case Number():
                return self._number(argument, subject)
        return self._array(argument, subject)

    def _number(self, number: Number, subject: str) -> Value:
        if number.is_small and not self._keeps_wide:
            name, place = self._add("int", subject)
            self.binding.add(Operation.INTEGER, number.leaf, place, 4)
            return Value(SMALL, (name,))
        kind = scalar_of(number.dtype)
        names, places = zip(*(self._add(c, subject) for c in kind.parts), strict=True)
        if kind.kind == "c":
            self.binding.add_complex(number, places[0], places[1], part_type(kind).dtype.itemsize)
        else:
            self.binding.add_number(number, places[0], number.dtype, True)
        return Value(kind, names)

    def _array(self, data: Data, subject: str) -> Value:
        order = "C" if data.flags & ROW_MAJOR else "F" if data.flags & COLUMN_MAJOR else "A"
        kind: Array | Texture = Texture(data.element, data.rank)
        alignment, c = 1, "int"
        if not data.is_texture:
            kind = Array(
                data.element,
                data.rank,
                bool(data.flags & IS_SMALL),
                order,
                bool(data.flags & WRITABLE),
            )
            c = kind.extent.c
            alignment = (
                data.element.alignment
                if is_record(data.element)
                else data.element.itemsize // len(scalar_of(data.element).parts)
            )
        index = self._addresses.index(data.leaf)
        self._parameters[index] = kind.parts[0]
        self.binding.add_memory(
            Memory(data, Place(index, subject), not data.flags & WRITABLE, True), alignment
        )

        def sizes(operation: Operation) -> list[str]:
            added = [self._add(c, subject) for _ in range(data.rank)]
            for axis, (_, place) in enumerate(added):
                self.binding.add(operation, data.leaf, place, 4 if c == "int" else 8, axis)
            return [name for name, _ in added]

        shape = sizes(Operation.EXTENT)
        strides = (
            []
            if data.is_texture
            else sizes(Operation.STRIDE)
            if order == "A"
            else packed_strides(shape, order)
        )
        value = Value(kind, (f"a{index}", *shape, *strides))
        return self._b.operand(value) if data.rank == 0 and is_record(data.element) else value

    def _write(self, options: Options) -> str:
        unit, b = self.unit, self._b
        parameters = ", ".join(f"{c} a{index}" for index, c in enumerate(self._parameters))
        bounds = f", launch_bounds({options.launch_bounds})" if options.launch_bounds else ""
        return "\n".join(
            [
                *(f"#include <{header}>" for header in sorted(unit.headers)),
                "#include <cuvee/detail/python_kernel.hpp>",
                *([f"CUVEE_DEVICE int {FAILURE};"] if self.reports else []),
                *unit.declarations,
                *(f"{head};" for head, _ in unit.definitions),
                *(definition for _, definition in unit.definitions),
                f'extern "C" __attribute__((global{bounds})) void {self.symbol}({parameters}) {{',
                "int failure = 0;",
                *storage_declarations(b.storage),
                *(f"{c} {name};" for name, c in b.variables.items()),
                *(statement for _, statement in b.statements if "(failure)" not in statement),
                *([f"if (failure) {FAILURE} = failure;"] if self.reports else []),
                "}\n",
            ]
        )
