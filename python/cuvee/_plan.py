"""How arguments of given types reach a kernel's parameters."""

import contextlib
import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import _cuvee

from ._arguments import BFLOAT16, ON_GPU, WRITABLE, Data, DType, Number, Texel
from ._errors import ArgumentError
from ._memory import staged


class Operation(enum.IntEnum):
    """As in src/python/call.hpp."""

    ADDRESS = 0
    EXTENT = 1
    STRIDE = 2
    COUNT = 3
    EXPECT_EXTENT = 4
    INTEGER = 5
    NATURAL = 6
    REAL = 7
    IMAGINARY = 8
    BRAIN_FLOAT = 9
    CONSTANT = 10
    BYTES = 11


@dataclass(frozen=True)
class Place:
    """Somewhere in the parameters, and what messages call it."""

    parameter: int
    subject: str
    offset: int = 0

    def inside(self, offset: int, suffix: str = "") -> "Place":
        return Place(self.parameter, self.subject + suffix, self.offset + offset)


@dataclass(frozen=True)
class Memory:
    """An array or texture whose address the kernel gets."""

    data: Data
    place: Place
    is_const: bool
    is_parameter: bool  # Rather than a field of one.


@dataclass
class Binding:
    """A plan that has no code yet."""

    steps: list[tuple[int, int, int, int, int, int, str]] = field(default_factory=list)
    memory: dict[int, Memory] = field(default_factory=dict)
    reals: dict[int, DType] = field(default_factory=dict)  # Scalars that can have derivatives.
    conversions: int = 0  # Of overloads that fit, the one with the least is taken.

    def add(self, operation: Operation, leaf: int, at: Place, size: int, operand: int = 0) -> None:
        self.steps.append((operation, leaf, at.parameter, at.offset, size, operand, at.subject))

    def add_memory(self, memory: Memory, alignment: int) -> None:
        self.memory[memory.data.leaf] = memory
        self.add(Operation.ADDRESS, memory.data.leaf, memory.place, 8, alignment)

    def add_number(
        self, number: Number | Data, at: Place, dtype: DType, is_parameter: bool
    ) -> None:
        operation = {"i": Operation.INTEGER, "f": Operation.REAL}.get(dtype.kind, Operation.NATURAL)
        if dtype == BFLOAT16:
            operation = Operation.BRAIN_FLOAT
        self.add(operation, number.leaf, at, dtype.itemsize)
        if is_parameter and dtype in ("f4", "f8"):
            self.reals[number.leaf] = dtype

    def add_complex(self, number: Number | Data, real: Place, imaginary: Place, size: int) -> None:
        self.add(Operation.REAL, number.leaf, real, size)
        self.add(Operation.IMAGINARY, number.leaf, imaginary, size)

    def wants_gpu(self) -> bool:
        """The data decide."""
        places = [bool(memory.data.flags & ON_GPU) for memory in self.memory.values()]
        return any(places) if places else _cuvee.prefers_gpu()


class Plan(_cuvee.Plan):
    def __init__(self, program: _cuvee.Program, symbol: str, binding: Binding) -> None:
        self.program = program
        self.function = program.function(symbol)
        self.memory = binding.memory
        self.reals = binding.reals
        self.written = [leaf for leaf, memory in self.memory.items() if self._may_write(memory)]
        for leaf in self.written:
            if not self.memory[leaf].data.flags & WRITABLE:
                subject = self.memory[leaf].place.subject
                raise ArgumentError(f"{subject} is read-only, and the kernel may write to it")
        # What is on the host, when the kernel is not.
        self.strays = [
            leaf
            for leaf, memory in self.memory.items()
            if program.on_gpu and not memory.data.flags & ON_GPU
        ]
        self.kept: object = None  # What the code has the address of.
        self._before: Callable[[], None] | None = None
        self._after: Callable[[], None] | None = None
        super().__init__(program, self.function, binding.steps, list(self.memory), self.written)
        self.is_direct = not self.strays

    def _may_write(self, memory: Memory) -> bool:
        if memory.data.is_texture:
            return False
        if memory.is_parameter and self.function.parameters[memory.place.parameter][1]:
            return True
        return self.function.writes_elsewhere and not memory.is_const

    def refuse_stray_arrays(self) -> None:
        for leaf in self.strays:
            if not self.memory[leaf].data.is_texture:
                subject = self.memory[leaf].place.subject
                raise ArgumentError(f"{subject} is on the host, and other arguments are on the GPU")

    def surround(
        self, before: Callable[[], None] | None = None, after: Callable[[], None] | None = None
    ) -> None:
        self._before, self._after = before, after
        self.is_direct = False

    @contextlib.contextmanager
    def running(self, call: _cuvee.Call) -> Iterator[None]:
        if self._before:
            self._before()
        with staged(call, self.strays, self.written):
            yield
        if self._after:
            self._after()

    def run(self, call: _cuvee.Call) -> None:
        if self.is_direct:
            return call.run()
        with self.running(call):
            call.run()

    def differentiate(self, call: _cuvee.Call, twins: dict[int, object], is_tangent: bool) -> None:
        if self.is_direct:
            return call.differentiate(twins, self._real_sizes, is_tangent)
        with self.running(call):
            call.differentiate(twins, self._real_sizes, is_tangent)

    @functools.cached_property
    def uses(self) -> dict[int, tuple[bool, bool]]:
        """Whether the kernel reads each array, and whether it writes it."""
        uses = self.program.uses(self.function)
        return {
            leaf: uses.get((memory.place.parameter, memory.place.offset), (False, False))
            for leaf, memory in self.memory.items()
            if not memory.data.is_texture
        }

    @functools.cached_property
    def loaded(self) -> list[int]:
        return [leaf for leaf, (is_read, _) in self.uses.items() if is_read]

    @functools.cached_property
    def stored(self) -> list[int]:
        """More exact than `written`, and slower to find."""
        return [leaf for leaf, (_, is_written) in self.uses.items() if is_written]

    @functools.cached_property
    def _real_sizes(self) -> dict[int, int]:
        sizes = {"float32": 4, "complex64": 4, "float64": 8, "complex128": 8}
        elements = {leaf: memory.data.element for leaf, memory in self.memory.items()}
        return {
            leaf: 4 * each.channels if isinstance(each, Texel) else sizes.get(str(each), 0)
            for leaf, each in elements.items()
        }
