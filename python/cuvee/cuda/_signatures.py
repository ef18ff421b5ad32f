"""Types as Numba's programs name them: `float32`, `int32[:, ::1]`, `"void(float32[:], int64)"`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arguments import BFLOAT16, DType


@dataclass(frozen=True)
class Declared:
    """A scalar's type, or with a rank an array's. Call it for a cast, or to make a signature."""

    dtype: DType
    rank: int | None = None

    def __getitem__(self, axes: Any) -> "Declared":
        return replace(self, rank=len(axes) if isinstance(axes, tuple) else 1)

    def __call__(self, *arguments: Any) -> Any:
        if all(isinstance(each, Declared) for each in arguments):
            return Signature(arguments, self)
        return self.dtype.type(*arguments)

    def __repr__(self) -> str:
        return f"{self.dtype}" + ("" if self.rank is None else f"[{', '.join(':' * self.rank)}]")


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Declared | None, ...]  # None takes whatever it is given.
    result: Declared | None = None


def void(*parameters: Declared) -> Signature:
    return Signature(parameters)


_NAMES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 intc intp uintc uintp float16 float32 float64 complex64 complex128 double bool_"
TYPES = {name: Declared(np.dtype(getattr(np, name))) for name in _NAMES.split()}
TYPES |= {"boolean": TYPES["bool_"], "int_": TYPES["int64"], "bfloat16": Declared(BFLOAT16)}
_SHORT = {each.dtype.str[1:]: each for each in TYPES.values()}


def dtype_named(thing: Any) -> DType | None:
    """For anything that a program may give as a dtype."""
    if isinstance(thing, Declared):
        return thing.dtype if thing.rank is None else None
    if type(thing).__module__.startswith("numba."):
        if hasattr(thing, "fields") and hasattr(thing, "aligned"):
            return np.dtype(thing.dtype)  # type: ignore[no-any-return]
        name = {"bool": "boolean"}.get(str(thing), str(thing))
        return TYPES[name].dtype if name in TYPES else None
    is_class = isinstance(thing, type) and (
        issubclass(thing, np.generic) or thing in (bool, int, float, complex)
    )
    try:
        return np.dtype(thing) if is_class or isinstance(thing, str | np.dtype) else None
    except TypeError:
        return None


def _declared(thing: Any) -> Declared | None:
    if isinstance(thing, Declared):
        return thing
    if hasattr(thing, "layout") and (element := dtype_named(thing.dtype)) is not None:
        return Declared(element, thing.ndim)
    dtype = dtype_named(thing)
    return None if dtype is None else Declared(dtype)


def parse(signature: Any) -> Signature:
    if isinstance(signature, str):
        loose = dict.fromkeys(("UniTuple", "Tuple"), lambda *_: lambda *given: Signature(given))
        names = {**_SHORT, **TYPES, **loose, "void": void, "none": void, "bool": TYPES["boolean"]}
        try:
            signature = eval(signature, {"__builtins__": {}}, names)
        except (NameError, SyntaxError, TypeError) as error:
            raise TypeError(f"cannot read the signature {signature!r}: {error}") from None
    if isinstance(signature, Signature):
        return signature
    if hasattr(signature, "return_type"):
        return Signature(tuple(map(_declared, signature.args)), _declared(signature.return_type))
    return Signature(
        tuple(map(_declared, signature if isinstance(signature, tuple) else [signature]))
    )
