"""`cuda.jit`."""

import ctypes
import functools
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, overload

import _cuvee

from .._arguments import ON_HOST, Argument, Number, decode, leaves_of
from .._kernel import Kernel
from .._plan import Plan
from ._builder import Options
from ._entry import FAILURE, Entry
from ._signatures import Signature, parse

# These steer only Numba's own compiler.
_IGNORED = {
    "cache",
    "forceinline",
    "inline",
    "lineinfo",
    "lto",
    "max_registers",
    "opt",
    "nrt",
    "shared_memory_carveout",
}


class Function(Kernel):
    """A Python function that can be launched as a kernel, or called by one."""

    py_func: Any
    __qualname__: str

    def __init__(
        self, function: Any, options: Options, declared: tuple[Signature, ...], is_device: bool
    ) -> None:
        super().__init__()
        self._versions: dict[str, Plan] = {}
        self.__setstate__((function, options, declared, is_device))

    def _entry(self, arguments: Sequence[Argument], is_grid_small: bool) -> Entry:
        if self._is_device:
            raise TypeError(f"{self.__name__} is a device function, and cannot be launched")
        # If one integer is negative or large, all are taken to be, so there are only two versions.
        numbers = [each for each in leaves_of(arguments) if isinstance(each, Number)]
        is_wide = any(
            each.is_weak and each.dtype.kind in "iu" and not each.is_small for each in numbers
        )
        return Entry(self, self._options, arguments, is_grid_small, is_wide)

    def _make_plan(self, arguments: Sequence[Argument], is_grid_small: bool) -> Plan:
        entry = self._entry(arguments, is_grid_small)
        unit, binding = entry.unit, entry.binding
        captured = {array._gpu != ON_HOST for array in unit.captured}
        on_gpu = True in captured or (
            binding.wants_gpu() if binding.memory or not captured else False
        )
        if on_gpu and False in captured:
            raise TypeError(f"{self.__name__} uses a global array that is not on the GPU")
        program = _compile(entry.source, on_gpu, bool(unit.headers), self._options.fastmath)
        plan = Plan(program, entry.symbol, binding)
        plan.kept = unit.captured
        self._versions[", ".join(map(str, arguments))] = plan
        if entry.reports:
            plan.surround(after=functools.partial(_report, program, unit.failures))
        return plan

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._is_device:
            raise TypeError(f"{self.__name__} is a device function, which only kernels can call")
        return super().__call__()

    def translate(self, *arguments: object) -> str:
        """The C++ that it becomes for such arguments."""
        return self._entry(decode(_cuvee.key_of(*arguments)), True).source

    def inspect_asm(self) -> dict[str, str]:
        """The assembly of each version that has been launched, by its arguments' types."""
        return {
            key: plan.program.show(plan.function, "asm") for key, plan in self._versions.items()
        }

    def specialize(self, *arguments: object) -> "Function":
        self[1, 1].bind(*arguments)
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By name if it can be imported. Otherwise by value, which takes cloudpickle."""
        module = sys.modules.get(self.__module__)
        if self.__module__ != "__main__" and getattr(module, self.__qualname__, None) is self:
            return self.__qualname__
        if _pickling.is_active:  # The state comes later, since a function may refer to itself.
            return _blank, (), (self.py_func, self._options, self.declared, self._is_device)
        import cloudpickle

        _pickling.is_active = True
        try:
            return _unpickle, (cloudpickle.dumps(self),)
        finally:
            _pickling.is_active = False

    def __setstate__(self, state: Any) -> None:
        self.py_func, self._options, self.declared, self._is_device = state
        functools.update_wrapper(self, self.py_func, updated=())

    def __repr__(self) -> str:
        return f"<cuda.jit function {self.__qualname__}>"


class _Pickling(threading.local):
    is_active = False


_pickling = _Pickling()


def _blank() -> Function:
    return Function(_blank, Options(), (), False)


@functools.lru_cache(256)
def _unpickle(pickled: bytes) -> Any:
    """A worker may get the same kernel with every task, and translates it once."""
    return pickle.loads(pickled)


@functools.cache
def _compile(source: str, on_gpu: bool, with_prelude: bool, is_fast: bool) -> _cuvee.Program:
    program = _cuvee.Program(on_gpu, ["-w", *["--use_fast_math"] * is_fast])
    program.add(b"(python kernel)", source.encode(errors="surrogateescape"), with_prelude)
    return program


def _report(program: _cuvee.Program, failures: list[Any]) -> None:
    number, zero = ctypes.c_int(), ctypes.c_int()
    program.copy_variable(FAILURE, ctypes.addressof(number), 4, False)
    if number.value:
        program.copy_variable(FAILURE, ctypes.addressof(zero), 4, True)
        kind, arguments, place = failures[number.value - 1]
        error = kind(*arguments)
        error.add_note(f"raised in a kernel, at {place}")
        raise error


@overload
def jit(func_or_sig: Callable[..., Any], device: bool = False, **options: Any) -> Function: ...
@overload
def jit(
    func_or_sig: object = None, device: bool = False, **options: Any
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Makes a kernel or a device function, as `numba.cuda.jit` does. It is compiled at its first
    launch with each set of argument types, and its globals are fixed then."""
    given = {name: value for name, value in options.items() if name not in _IGNORED and value}
    if unknown := given.keys() - Options.__dataclass_fields__:
        raise TypeError(f"cuda.jit has no option '{unknown.pop()}'")
    if isinstance(given.get("launch_bounds"), tuple):
        given["launch_bounds"] = given["launch_bounds"][0]
    chosen = Options(**given)
    chosen = replace(
        chosen, debug=chosen.debug or chosen.boundscheck, fastmath=bool(chosen.fastmath)
    )
    is_function = isinstance(getattr(func_or_sig, "py_func", func_or_sig), FunctionType)
    signatures = [] if is_function or func_or_sig is None else func_or_sig
    declared = tuple(map(parse, signatures if isinstance(signatures, list) else [signatures]))

    def decorate(function: Any) -> Function:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise TypeError(f"cuda.jit takes a Python function, not {function!r}")
        return Function(function, chosen, declared, device)

    return decorate(func_or_sig) if is_function else decorate
