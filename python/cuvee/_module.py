"""CUDA C++ from Python."""

import json
import os
import shlex
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import _cuvee

from ._arguments import Argument
from ._binding import Description, bind, dtype_of
from ._kernel import COMPILING, Kernel
from ._memory import DeviceArray
from ._plan import Binding, Plan
from ._templates import Instantiation, spell_explicit


@dataclass(frozen=True)
class _Source:
    text: str
    file: str
    flags: tuple[str, ...]


class _Build:
    """A module on one device."""

    def __init__(self, source: _Source, on_gpu: bool) -> None:
        self.program = _cuvee.Program(on_gpu, source.flags)
        description, self.warnings = self._add(source.file, source.text)
        self.description: Description = json.loads(description)
        self._source = source
        self._instances: dict[str, Description] = {}

    def _add(self, file: str, text: str) -> tuple[str, str]:
        return self.program.add(os.fsencode(file), text.encode(errors="surrogateescape"), True)

    def instantiate(self, launch: Instantiation) -> Description:
        if launch.source not in self._instances:
            headers = "".join(f"#include <{name}>\n" for name in launch.headers)
            lacks_header = any(name not in self._source.text for name in launch.headers)
            text = f"{headers}#line 1\n{self._source.text}" if lacks_header else self._source.text
            description, _ = self._add(self._source.file, text + launch.source)
            self._instances[launch.source] = json.loads(description)["chosen"]
        return self._instances[launch.source]


class _State:
    """What a module's kernels share. Its variables follow the launches from device to device."""

    def __init__(self, source: _Source) -> None:
        self.source = source
        self._builds: dict[bool, _Build] = {}
        self.home = self.build(_cuvee.prefers_gpu())
        self.description = self.home.description
        self.variables = {each["name"]: each for each in self.description["variables"]}
        self._changed = False

    def build(self, on_gpu: bool) -> _Build:
        if on_gpu not in self._builds:
            self._builds[on_gpu] = _Build(self.source, on_gpu)
        return self._builds[on_gpu]

    def read(self, name: str) -> Any:
        values = np.empty((), dtype_of(self.variables[name]["type"]))
        self._copy(name, values, False)
        values.flags.writeable = False
        return values[()]

    def write(self, name: str, value: Any) -> None:
        values = np.empty((), dtype_of(self.variables[name]["type"]))
        if not isinstance(value, int | float | list | tuple | np.generic | np.ndarray):
            value = DeviceArray.wrap(value, name).copy_to_host()
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        if (is_array and value.dtype != values.dtype) or (
            not values.dtype.names
            and values.dtype.kind in "biu"
            and np.asarray(value).dtype.kind in "fc"
        ):
            raise TypeError(f"{name} holds {values.dtype}, not {np.asarray(value).dtype}")
        if not values.dtype.names and np.shape(value) not in ((), values.shape):
            raise ValueError(f"{name} has the shape {values.shape}, not {np.shape(value)}")
        values[...] = value
        self._copy(name, values, True)
        self._changed = True

    def _copy(self, name: str, values: Any, to_device: bool) -> None:
        symbol = self.variables[name]["symbol"]
        self.home.program.copy_variable(symbol, values.ctypes.data, values.nbytes, to_device)

    def values(self) -> dict[str, Any]:
        """Of those that mean the same anywhere, unless all are as they began."""
        portable = (
            name for name, each in self.variables.items() if "pointer" not in str(each["type"])
        )
        return {name: self.read(name) for name in portable} if self._changed else {}

    def move_to(self, build: _Build) -> None:
        if build is not self.home:
            with COMPILING:
                values, self.home = self.values(), build
                for name, value in values.items():
                    self.write(name, value)
        self._changed = True


class CudaKernel(Kernel):
    """Every `__global__` function with one name, overloads and templates included."""

    def __init__(self, module: "Module", name: str, explicit: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.__name__ = name
        self._module = module
        self._explicit = explicit

    def of(self, *arguments: object) -> "CudaKernel":
        """Gives the first template arguments: C++ text, integers, bools or dtypes."""
        return self._module._kernel(self.__name__, tuple(map(spell_explicit, arguments)))

    def _make_plan(self, arguments: Sequence[Argument], is_grid_small: bool) -> Plan:
        state = self._module._state
        problems: list[Exception] = []
        candidates = [
            *(
                each
                for each in state.description["kernels"]
                if not each["is_instance"] and not self._explicit
            ),
            *state.description["templates"],
        ]
        fitting: list[tuple[Any, Binding]] = []
        for candidate in (each for each in candidates if each["name"] == self.__name__):
            if fitting and "symbol" not in candidate:
                break
            try:
                fitting.append(self._bind(candidate, arguments))
            except (TypeError, _cuvee.CompileError) as problem:
                problems.append(problem)
        if not fitting and len(problems) == 1:
            raise problems[0]
        if not fitting:
            reasons = "".join(f"\n  {problem}" for problem in problems) or " it is not a template"
            raise TypeError(f"no kernel {self.__name__} takes these arguments:{reasons}")
        symbol, binding = min(fitting, key=lambda each: each[1].conversions)
        build = state.build(binding.wants_gpu())
        plan = Plan(build.program, symbol(build), binding)
        plan.refuse_stray_arrays()
        if state.variables:
            plan.surround(before=lambda: state.move_to(build))
        return plan

    def _bind(self, kernel: Description, arguments: Sequence[Argument]) -> tuple[Any, Binding]:
        """What gives the kernel's symbol in a build, and the binding."""
        if "symbol" in kernel:
            return lambda _: kernel["symbol"], bind(kernel, arguments)
        launch = Instantiation(kernel, self._explicit, arguments)
        try:
            instance = self._module._state.home.instantiate(launch)
        except _cuvee.CompileError as error:
            if not str(error).lstrip().startswith("(the launch from Python)"):
                raise
            given = ", ".join(map(str, launch.arguments))
            notes = [line.partition("note: ")[2] for line in str(error).splitlines()]
            reasons = "; ".join(filter(None, notes))
            raise TypeError(f"{self.__name__} cannot take ({given}): {reasons}") from None
        return lambda build: build.instantiate(launch)["symbol"], bind(instance, launch.arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Module._kernel, (self._module, self.__name__, self._explicit)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__} of {self._module._state.source.file}>"


class Module:
    """Compiled CUDA C++. Its kernels and device variables are its attributes, and its items by
    their full names, such as `module["space::kernel<float, 4>"]`."""

    _state: _State
    _kernels: dict[tuple[str, tuple[str, ...]], CudaKernel]

    def __init__(self, source: _Source) -> None:
        vars(self).update(_state=_State(source), _kernels={})

    def _kernel(self, name: str, explicit: tuple[str, ...]) -> CudaKernel:
        if (name, explicit) not in self._kernels:
            self._kernels[name, explicit] = CudaKernel(self, name, explicit)
        return self._kernels[name, explicit]

    def __dir__(self) -> list[str]:
        described = self._state.description
        return sorted(
            {
                each["name"]
                for kind in ("kernels", "templates", "variables")
                for each in described[kind]
            }
        )

    def _full_name(self, name: str) -> str:
        names = dir(self)
        found = [name] if name in names else [each for each in names if each.endswith(f"::{name}")]
        if len(found) != 1:
            problem = "is ambiguous" if found else "is no kernel or device variable"
            raise KeyError(f"'{name}' {problem}; there are: {', '.join(found or names) or 'none'}")
        return found[0]

    def __getitem__(self, name: str) -> Any:
        stem, bracket, rest = name.partition("<")
        stem = self._full_name(stem.strip())
        if stem in self._state.variables:
            return self._state.read(stem)
        return self._kernel(stem, _split_arguments(rest.rpartition(">")[0]) if bracket else ())

    def __setitem__(self, name: str, value: Any) -> None:
        name = self._full_name(name)
        if name not in self._state.variables:
            raise KeyError(f"'{name}' is a kernel, not a device variable")
        self._state.write(name, value)

    def __getattr__(self, name: str) -> Any:
        try:
            found = self[name]
        except KeyError as error:
            raise AttributeError(error.args[0]) from None
        if isinstance(found, CudaKernel):
            vars(self)[name] = found
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        try:
            self[name] = value
        except KeyError as error:
            raise AttributeError(error.args[0]) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._state.source, self._state.values())

    def __repr__(self) -> str:
        return f"<module of {self._state.source.file}: {', '.join(dir(self))}>"


def _split_arguments(text: str) -> tuple[str, ...]:
    arguments, depth = [""], 0
    for character in text:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return tuple(filter(None, map(str.strip, arguments)))


_unpickled: dict[_Source, Module] = {}


def _unpickle(source: _Source, values: dict[str, Any]) -> Module:
    """A worker may get the same module with every task. Only one with variables is built anew."""
    with COMPILING:
        module = _unpickled.get(source) or Module(source)
        if not module._state.variables:
            _unpickled[source] = module
        for name, value in values.items():
            module[name] = value
        return module


def compile(
    source: str,
    flags: str | Sequence[str] = (),
    *,
    defines: Mapping[str, object] | None = None,
    file: str = "<source>",
) -> Module:
    """Compiles CUDA C++. `flags` are nvcc's, and `file` is the name that messages use."""
    words = shlex.split(flags) if isinstance(flags, str) else list(flags)
    words += [
        f"-D{name}={spell_explicit(value) if isinstance(value, bool | type) else value}"
        for name, value in (defines or {}).items()
    ]
    module = Module(_Source(source.removeprefix("\ufeff"), file, tuple(words)))
    if module._state.home.warnings:
        warnings.warn(f"\n{module._state.home.warnings}", stacklevel=2)
    return module


def load(
    path: str | os.PathLike[str],
    flags: str | Sequence[str] = (),
    *,
    defines: Mapping[str, object] | None = None,
) -> Module:
    """Compiles a file of CUDA C++."""
    file = Path(path).absolute()
    # Bytes that are not UTF-8 reach the compiler as they are.
    text = file.read_bytes().decode(errors="surrogateescape")
    return compile(text, flags, defines=defines, file=str(file))
