"""Calls of Cuvee's C++ headers. Each is one statement, compiled once for its types and device."""

import ctypes
import functools
import operator
import struct
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import _cuvee

from . import _runtime
from ._arguments import BFLOAT16, ON_HOST, WRITABLE, view_of
from ._binding import spell_dtype
from ._errors import ArgumentError
from ._kernel import COMPILING
from ._memory import DeviceArray

# As in include/cuvee/detail/python_call.hpp.
_STREAM, _OBJECT, _DESTROY, _KIND, _SIZE, _RESULT = range(6)
_MOST_AXES = 8
_FIRST_ARGUMENT = _RESULT + 2 + 2 * _MOST_AXES


@functools.cache
def _compile(header: str, statement: str, on_gpu: bool) -> tuple[_cuvee.Program, int]:
    halves = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h"}
    headers = [*(file for name, file in halves.items() if name in statement), header]
    source = "".join(f"#include <{file}>\n" for file in (*headers, "cuvee/detail/python_call.hpp"))
    source += f"""using namespace cuvee;
extern "C" const char* cuvee_run(Index* words) {{
  return python::Call::run(words, [](const python::Call& call) {{ {statement}; }});
}}"""
    program = _cuvee.Program(on_gpu, ["-w"])
    return program, program.add_with_host("(python).cu", source, "cuvee_run")


def _destroy(program: _cuvee.Program, gpu: int, stream: int, address: int, procedure: int) -> None:
    if stream:  # It may be gone, so the memory is freed in the default one.
        _runtime.release(gpu, "cudaDeviceSynchronize", 0)
    words = (ctypes.c_int64 * _FIRST_ARGUMENT)(0, address)
    program.call_host(procedure, ctypes.addressof(words), [])


class Held:
    """A C++ object that a call made."""

    def __init__(self, program: _cuvee.Program, gpu: int, words: Sequence[int]) -> None:
        self.address, self.gpu = words[_OBJECT], gpu
        _runtime.on_release(self, _destroy, program, gpu, *words[_STREAM:_KIND])


class HeaderCall:
    """Each method takes an argument, and returns the C++ that stands for it."""

    def __init__(self, header: str, gpu: int | None = None) -> None:
        self.gpu = gpu
        self._header = header
        self._words = [0] * _FIRST_ARGUMENT
        self._arrays: list[DeviceArray] = []
        self._kept: list[object] = []

    def _add(self, method: str, *words: int) -> str:
        self._words += words
        return f"call.{method}({len(self._words) - len(words)})"

    def integer(self, number: int) -> str:
        if not -(2**63) <= operator.index(number) < 2**63:
            raise OverflowError(f"{number} does not fit in int64")
        return self._add("integer", operator.index(number))

    def axis(self, number: int) -> str:
        return self.integer(max(-(2**31), min(operator.index(number), 2**31 - 1)))

    def real(self, number: float) -> str:
        return self._add("real", *struct.unpack("q", struct.pack("d", number)))

    def text(self, characters: bytes) -> str:
        self._kept.append(buffer := ctypes.create_string_buffer(characters))
        return self._add("text", ctypes.addressof(buffer))

    def axes(self, axes: int | Sequence[int] | None) -> str:
        listed = [] if axes is None else axes if isinstance(axes, Sequence) else [axes]
        if len(listed) > _MOST_AXES:
            raise ValueError(f"an array has at most {_MOST_AXES} axes, not {len(listed)}")
        padded = [*map(operator.index, listed), *[0] * _MOST_AXES][:_MOST_AXES]
        return self._add("axes", -1 if axes is None else len(listed), *padded)

    def held(self, kind: str, held: Held) -> str:
        self._place(held.gpu)
        return self._add(f"held<{kind}>", held.address)

    def array(self, value: Any, is_written: bool = False) -> str:
        if getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
            raise TypeError("only kernels join autograd; detach() the tensor first")
        array = DeviceArray.wrap(value)
        size, padding = array.dtype.itemsize, [0] * (_MOST_AXES - array.ndim)
        if (array.dtype.kind not in "biuf" and array.dtype != BFLOAT16) or size > 8:
            raise TypeError(f"arrays hold bools, integers and reals, not {array.dtype}")
        if array.ndim > _MOST_AXES or any(step % size for step in (array.address, *array.strides)):
            raise ArgumentError(f"an array must be aligned, and have at most {_MOST_AXES} axes")
        if is_written and not array._flags & WRITABLE:
            raise ArgumentError("the array is read-only")
        self._place(array._gpu)
        if self._arrays and array._stream != self._words[_STREAM]:
            _runtime.call(array._gpu, "cudaStreamSynchronize", array._stream)
        self._arrays.append(array)
        self._words[_STREAM] = self._arrays[0]._stream
        sizes = [*array.shape, *padding, *(step // size for step in array.strides), *padding]
        return self._add(f"array<{spell_dtype(array.dtype)}>", array.address, array.ndim, *sizes)

    def _place(self, gpu: int) -> None:
        if self.gpu not in (None, gpu):
            raise ArgumentError("the arguments are on different devices")
        self.gpu = gpu

    def run(self, statement: str) -> list[int]:
        assert self.gpu is not None
        with COMPILING:
            self._program, function = _compile(self._header, statement, self.gpu != ON_HOST)
        words = (ctypes.c_int64 * len(self._words))(*self._words)
        self._program.call_host(function, ctypes.addressof(words), self._arrays)
        return list(words)

    def make(self, expression: str) -> Held:
        words = self.run(f"call.keep(new {expression})")
        assert self.gpu is not None
        return Held(self._program, self.gpu, words)

    def evaluate(self, expression: str) -> DeviceArray:
        words = self.run(f"call.give({expression})")
        assert self.gpu is not None
        held = Held(self._program, self.gpu, words)
        dtype = np.dtype(f"{chr(words[_KIND])}{words[_SIZE]}")
        if dtype == np.float16 and all(array.dtype != dtype for array in self._arrays):
            dtype = BFLOAT16
        address, rank, *sizes = words[_RESULT:_FIRST_ARGUMENT]
        strides = [step * dtype.itemsize for step in sizes[_MOST_AXES:][:rank]]
        layout = view_of(address, sizes[:rank], strides, dtype, held)
        return DeviceArray(layout, self.gpu, held, words[_STREAM])


def library_of(array: object) -> str:
    return type(array).__module__.partition(".")[0]


def like(library: str, result: DeviceArray) -> Any:
    """The result as an array of that library, where that can be done without a copy."""
    if library in ("torch", "cupy"):
        return sys.modules[library].from_dlpack(result)
    return result._layout[()] if result._gpu == ON_HOST and library != "cuvee" else result
