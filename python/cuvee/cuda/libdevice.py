"""Every function of NVIDIA's libdevice, without its `__nv_`, with the types that Clang declares.
What a function gives through pointers follows its own result in a tuple."""

import functools
import re
from pathlib import Path

import _cuvee

from ._builder import Builder
from ._calls import Intrinsic
from ._types import Refusal, Value, pack, scalar

_HEADER = "include/clang/__clang_cuda_libdevice_declares.h"
_TYPES = {
    "float": "f4",
    "double": "f8",
    "int": "i4",
    "unsigned int": "u4",
    "long long": "i8",
    "unsigned long long": "u8",
    "short": "i2",
    "unsigned short": "u2",
}


@functools.cache
def _declarations() -> dict[str, tuple[str, list[str]]]:
    text = " ".join(Path(_cuvee.resource_path(_HEADER)).read_text().split())
    found = re.findall(r"__DEVICE__ ([\w ]+) __nv_(\w+)\(([^)]*)\);", text)
    return {
        name: (result, [each.partition("__")[0].strip() for each in given.split(",")])
        for result, name, given in found
    }


@functools.cache
def __getattr__(name: str) -> Intrinsic:
    result, parameters = _declarations().get(name, ("", []))
    if not result or any(
        each.rstrip(" *") not in (*_TYPES, "void") for each in (result, *parameters)
    ):
        raise AttributeError(f"libdevice has no function '{name}'")
    inputs = [scalar(_TYPES[each]) for each in parameters if "*" not in each]
    outputs = [scalar(_TYPES[each.rstrip(" *")]) for each in parameters if "*" in each]

    def lower(b: Builder, *values: Value) -> Value:
        if len(values) != len(inputs):
            raise Refusal(f"{name}() takes {len(inputs)} arguments, not {len(values)}")
        codes = [
            b.code(*pair, f"an argument of {name}") for pair in zip(values, inputs, strict=True)
        ]
        results = [Value(kind, (b.declare(kind.c),)) for kind in outputs]
        call = b.libdevice(
            name, result, parameters, [*codes, *(f"&{each.code}" for each in results)]
        )
        if result == "void":
            b.emit(f"{call};")
        else:
            results.insert(0, b.let(scalar(_TYPES[result]), call))
        return pack(results) if outputs else results[0]

    return Intrinsic(lower, f"libdevice.{name}")
