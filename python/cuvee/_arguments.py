"""The types of a launch's arguments. The native module asks how to read each Python type, and
spells the arguments' types as a key, which `decode` turns into a tree."""

import dataclasses
import enum
import functools
import sys
import threading
import types
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import _cuvee
from _cuvee import Reader

type DType = np.dtype[Any]

ON_HOST = -1
WRITABLE, ROW_MAJOR, COLUMN_MAJOR, SMALL, ON_GPU = 1, 2, 4, 8, 16
BFLOAT16: DType = np.dtype([("bfloat16", "u2")])  # NumPy has none.
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
DLPACK_BFLOAT = 4


@dataclass(frozen=True)
class Texel:
    """Stands in for the dtype of a texture."""

    dtype: DType
    channels: int
    itemsize = 0

    @property
    def value(self) -> DType:
        """What a lookup gives for each channel."""
        return self.dtype if self.dtype.itemsize == 4 else np.dtype(np.float32)


@dataclass(frozen=True)
class Number:
    leaf: int
    dtype: DType
    is_weak: bool  # Python's own numbers take the type that is asked of them.
    is_small: bool = False

    def __str__(self) -> str:
        weak = {"b": "a bool", "i": "an int", "u": "an int", "f": "a float", "c": "a complex"}
        return weak[self.dtype.kind] if self.is_weak else f"a scalar of {self.dtype}"


@dataclass(frozen=True)
class Fixed:
    leaf: int
    value: Any

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Group:
    items: tuple["Argument", ...]
    kind: Any  # tuple, or a named tuple's class

    @property
    def names(self) -> tuple[str, ...]:
        return getattr(self.kind, "_fields", ())

    def __str__(self) -> str:
        return f"a tuple of {len(self.items)}"


@dataclass(frozen=True)
class Data:
    leaf: int
    element: Any  # A dtype, or a Texel.
    rank: int
    flags: int

    @property
    def is_texture(self) -> bool:
        return isinstance(self.element, Texel)

    def __str__(self) -> str:
        if self.is_texture:
            return f"a {self.rank}-d texture of {self.element.channels} x {self.element.dtype}"
        return f"an array of {name_of(self.element)}"


type Argument = Number | Fixed | Group | Data


def name_of(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else str(dtype)


THINGS: list[Any] = []
_numbers: dict[Hashable, int] = {}
_numbering = threading.Lock()


def number_of(thing: Hashable) -> int:
    """Its place in THINGS."""
    key = (type(thing), thing)
    with _numbering:
        if key not in _numbers:
            _numbers[key] = len(THINGS)
            THINGS.append(thing)
        return _numbers[key]


class _Elements(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        element = key if isinstance(key, Texel) else _dtype_for(key)
        return self.setdefault(key, number_of(element) << 32 | element.itemsize)


def _dtype_for(key: Any) -> DType:
    if isinstance(key, int):
        lanes, code, bits = key >> 16, key >> 8 & 255, key & 255
        if lanes != 1 or bits % 8 or code not in (*DLPACK_KINDS, DLPACK_BFLOAT):
            raise TypeError(f"a kernel cannot take DLPack's type {code} with {lanes} x {bits} bits")
        return BFLOAT16 if code == DLPACK_BFLOAT else np.dtype(f"{DLPACK_KINDS[code]}{bits // 8}")
    dtype: DType = np.dtype(key)
    if dtype.name == "bfloat16":
        return BFLOAT16
    if dtype.hasobject or not dtype.isnative or dtype.itemsize == 0:
        raise TypeError(f"a kernel cannot take an array of {dtype}")
    return dtype if dtype.names or dtype.kind not in "iu" else np.dtype(dtype.str)


ELEMENTS = _Elements()
number_of(np.dtype(np.complex64))  # The native module counts on these coming first.
number_of(np.dtype(np.complex128))


def dtype_of_fields(description: list[Any]) -> DType:
    """An array interface lists padding as fields with no name."""
    return np.lib.format.descr_to_dtype(description)


def view_of(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, dtype: DType, owner: object
) -> NDArray[Any]:
    """A NumPy array at any address. Of a GPU's memory, it serves only to work out views."""
    interface = {
        "data": (address or 1, False),
        "shape": tuple(shape),
        "strides": None if strides is None else tuple(strides),
        "typestr": f"|V{dtype.itemsize}",
        "version": 3,
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def _is_from(kind: type, library: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(library), name, ()))


def classify(kind: type) -> tuple[Reader, int, bool, object]:
    """The reader, the type's number, whether it may require a gradient, and the reader's helper."""
    if issubclass(kind, _cuvee.Array):
        return Reader.OWN, 0, hasattr(kind, "requires_grad"), None
    if issubclass(kind, tuple):
        return Reader.TUPLE, number_of(kind if hasattr(kind, "_fields") else tuple), False, None
    if issubclass(kind, np.number | np.bool_) and not issubclass(kind, np.timedelta64):
        return Reader.SCALAR, number_of((np.dtype(np.dtype(kind).str), False)), False, None
    if issubclass(kind, enum.Enum | np.ma.MaskedArray if "numpy.ma" in sys.modules else enum.Enum):
        return Reader.ADAPTED, 0, False, None
    if issubclass(kind, int) and kind is not bool:
        return Reader.INTEGER, 0, False, None
    for weak in (bool, float, complex):
        if issubclass(kind, weak):
            return Reader.SCALAR, number_of((np.dtype(weak), True)), False, None
    if issubclass(kind, types.NoneType | str | np.dtype) or "__call__" in dir(kind):
        return Reader.CONSTANT, 0, False, None
    if issubclass(kind, np.ndarray) and not hasattr(kind, "__cuda_array_interface__"):
        return Reader.NUMPY, 0, False, None
    if _is_from(kind, "cupy", "ndarray"):
        return Reader.CUPY, 0, False, sys.modules["cupy"].cuda.get_current_stream
    is_tensor = _is_from(kind, "torch", "Tensor")
    if is_tensor and (table := getattr(kind, "__dlpack_c_exchange_api__", None)):
        return Reader.EXCHANGE, 0, True, table
    if is_tensor:
        raise TypeError("Cuvee needs PyTorch 2.11 or later")
    return Reader.ADAPTED if _is_from(kind, "jax", "Array") else Reader.PROTOCOL, 0, False, None


class _Immutable(_cuvee.Array):
    """JAX's arrays do not say that they are."""

    def __init__(self, source: Any) -> None:
        exported = types.SimpleNamespace(
            __dlpack__=source.__dlpack__, __dlpack_device__=source.__dlpack_device__
        )
        array, self.owner = read_array(exported, "a JAX array")
        element = THINGS[array._element]
        super().__init__(array.address, array.shape, array.strides, element, array._gpu, False, 0)


@functools.cache
def _named_tuple(names: tuple[str, ...]) -> Any:
    """Unlike `namedtuple`, it takes names that are Python's keywords."""
    members = {"_fields": names, "_make": classmethod(tuple.__new__)}
    return type("fields", (tuple,), members)


def adapt(value: Any) -> object:
    """Something that the native module can read."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, dict):
        return _named_tuple(tuple(value))(value.values())
    if dataclasses.is_dataclass(value):
        return adapt({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    if isinstance(value, np.void) and value.dtype.names:
        record = view_of(np.frombuffer(value, np.uint8).ctypes.data, (), (), value.dtype, value)
        record.flags.writeable = value.flags.writeable
        return record
    if _is_from(type(value), "jax", "Array"):
        return _Immutable(value)
    if _is_from(type(value), "numpy.ma", "MaskedArray"):
        raise TypeError("a kernel cannot take a masked array")
    if hasattr(value, "__buffer__") and not isinstance(value, np.generic):
        return np.asarray(memoryview(value))
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return np.asarray(value, copy=False)
    raise TypeError(
        f"a kernel cannot take a {type(value).__name__}: pass arrays, numbers and tuples of them"
    )


def export_capsule(value: Any) -> object:
    is_on_gpu = value.__dlpack_device__()[0] in (2, 13)
    order = {"stream": 1} if is_on_gpu else {}  # CUDA's default stream.
    try:
        return value.__dlpack__(max_version=(1, 0), **order)
    except TypeError:  # As the protocol prescribes for producers from before version 1.
        return value.__dlpack__(**order)


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr"):  # PyTorch's and CuPy's.
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"{stream!r} is not a stream")


def read_array(value: object, subject: str) -> tuple[_cuvee.Array, object]:
    """Where an array is, and what keeps it there."""
    found = _cuvee.read_array(value)
    if found is None or isinstance(THINGS[found[0]._element], Texel):
        raise TypeError(f"{subject} must be an array, not {type(value).__name__}")
    return found[0], found[1:]


def decode(words: Sequence[int]) -> tuple[Argument, ...]:
    remaining = iter(words)
    leaves = iter(range(len(words)))

    def read(word: int) -> Argument:
        node, flags, count, number = word & 15, word >> 4 & 255, word >> 12 & 0xFFFFF, word >> 32
        match node:
            case 0:
                return Number(next(leaves), np.dtype("u8" if flags & 2 else "i8"), True, flags == 1)
            case 1:
                return Number(next(leaves), *THINGS[number])
            case 2:
                return Fixed(next(leaves), THINGS[number])
            case 3:
                return Group(tuple(read(next(remaining)) for _ in range(count)), THINGS[number])
            case _:
                return Data(next(leaves), THINGS[number], count, flags)

    return tuple(read(word) for word in remaining)


def leaves_of(arguments: Sequence[Argument]) -> Iterator[Number | Fixed | Data]:
    for argument in arguments:
        if isinstance(argument, Group):
            yield from leaves_of(argument.items)
        else:
            yield argument
