"""Arrays in a device's memory."""

import contextlib
import math
import operator
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import _cuvee

from . import _runtime
from ._arguments import (
    BFLOAT16,
    COLUMN_MAJOR,
    DLPACK_BFLOAT,
    DLPACK_KINDS,
    ON_HOST,
    ROW_MAJOR,
    THINGS,
    WRITABLE,
    DType,
    read_array,
    stream_handle,
    view_of,
)

type Shape = int | Sequence[int]


class Allocation:
    def __init__(self, gpu: int, size: int, how: str = "cudaMalloc", *flags: int) -> None:
        self.address = _runtime.create(gpu, how, max(size, 1), *flags)
        free = "cudaFreeHost" if how == "cudaHostAlloc" else "cudaFree"
        _runtime.on_release(self, _runtime.release, gpu, free, self.address)


def lay_out(
    shape: Shape, dtype: DType, strides: Sequence[int] | None, order: str
) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """The shape, the strides and the size in bytes."""
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if order not in ("C", "F") or min(extents, default=0) < 0 or min(strides or [0]) < 0:
        raise ValueError(f"no array has the shape {shape}, strides {strides} and order {order!r}")
    if strides is None:
        strides = [
            dtype.itemsize * math.prod(extents[axis + 1 :] if order == "C" else extents[:axis])
            for axis in range(len(extents))
        ]
    last = sum((extent - 1) * stride for extent, stride in zip(extents, strides, strict=True))
    return extents, tuple(strides), 0 if 0 in extents else last + dtype.itemsize


def handle_of(stream: Any) -> int:
    return 0 if stream is None else stream if isinstance(stream, int) else stream_handle(stream)


class DeviceArray(_cuvee.Array):
    """An array on the GPU, or on the CPU device. Indexing gives views, or copies one element."""

    def __init__(
        self, layout: NDArray[Any], gpu: int, owner: object, stream: int = 0, writable: bool = True
    ) -> None:
        address = layout.__array_interface__["data"][0]
        super().__init__(address, layout.shape, layout.strides, layout.dtype, gpu, writable, stream)
        self._layout = layout
        self._owner = owner
        self.dtype: DType = layout.dtype
        self.ndim: int = layout.ndim
        self.size: int = layout.size
        self.nbytes: int = layout.nbytes

    @classmethod
    def empty(
        cls,
        gpu: int,
        shape: Shape,
        dtype: DType,
        strides: Sequence[int] | None = None,
        order: str = "C",
        stream: int = 0,
    ) -> "DeviceArray":
        shape, strides, size = lay_out(shape, dtype, strides, order)
        memory = Allocation(gpu, size)
        return cls(view_of(memory.address, shape, strides, dtype, None), gpu, memory, stream)

    @classmethod
    def wrap(cls, value: object, subject: str = "the argument") -> "DeviceArray":
        """Any array, on either device, without a copy."""
        if isinstance(value, cls):
            return value
        array, owner = read_array(value, subject)
        layout = view_of(array.address, array.shape, array.strides, THINGS[array._element], None)
        return cls(layout, array._gpu, owner, array._stream, bool(array._flags & WRITABLE))

    def _view(self, layout: NDArray[Any]) -> "DeviceArray":
        return DeviceArray(
            layout, self._gpu, self._owner, self._stream, bool(self._flags & WRITABLE)
        )

    def _copy(self, target: int, source: int, size: int, stream: Any, waits: bool) -> None:
        """Without a stream it always waits."""
        handle = handle_of(stream) or self._stream
        way = _runtime.COPY_ANY_WAY
        _runtime.call(self._gpu, "cudaMemcpyAsync", target, source, size, way, handle)
        if waits or not handle_of(stream):
            _runtime.call(self._gpu, "cudaStreamSynchronize", handle)

    def _is_laid_out_like(self, other: "DeviceArray") -> bool:
        same = self.shape == other.shape and self.dtype == other.dtype
        return same and bool(self._flags & other._flags & (ROW_MAJOR | COLUMN_MAJOR))

    def _mirror(self, stream: Any) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        """A copy on the host of all the memory that this spans, and this array within it."""
        start, end = self._span
        raw = np.empty(end - start, np.uint8)
        self._copy(raw.ctypes.data, start, raw.size, stream, True)
        address = raw.ctypes.data + self.address - start
        return raw, view_of(address, self.shape, self.strides, self.dtype, raw)

    def _match(self, other: Any) -> None:
        if self.dtype != other.dtype:
            raise TypeError(f"incompatible dtype: {self.dtype} and {other.dtype}")
        if [n for n in self.shape if n != 1] != [n for n in other.shape if n != 1]:
            raise ValueError(f"incompatible shape: {self.shape} and {other.shape}")

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> NDArray[Any]:
        if ary is None:
            ary = np.empty(self.shape, self.dtype, "F" if self._flags & COLUMN_MAJOR else "C")
        self._match(ary)
        if not ary.flags.writeable:
            raise ValueError("the array to copy into is read-only")
        if self._is_laid_out_like(DeviceArray.wrap(ary)):
            self._copy(ary.ctypes.data, self.address, self.nbytes, stream, False)
        else:
            ary[...] = self._mirror(stream)[1].reshape(ary.shape)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        source = DeviceArray.wrap(ary)
        self._match(source)
        self._assign(source.reshape(self.shape), stream)

    def _assign(self, source: "DeviceArray", stream: Any = 0) -> None:
        if not self._flags & WRITABLE:
            raise ValueError("the array to copy into is read-only")
        (start, end), (other_start, other_end) = self._span, source._span
        overlaps = start < other_end and other_start < end
        if self._is_laid_out_like(source) and not overlaps and self._gpu == ON_HOST:
            source.copy_to_host(self._layout)
        elif self._is_laid_out_like(source) and not overlaps:
            if source._stream not in (0, handle_of(stream) or self._stream):
                _runtime.call(source._gpu, "cudaStreamSynchronize", source._stream)
            self._copy(self.address, source.address, self.nbytes, stream, False)
        elif self._gpu == ON_HOST:
            self._layout[...] = source._layout if source._gpu == ON_HOST else source.copy_to_host()
        else:
            raw, mirror = self._mirror(stream)
            mirror[...] = source._layout if source._gpu == ON_HOST else source.copy_to_host()
            self._copy(start, raw.ctypes.data, raw.size, stream, True)

    def _indexed(self, index: Any) -> tuple["DeviceArray", bool]:
        """A view, and whether NumPy would give a scalar."""
        if isinstance(index, str):
            return self._view(self._layout[index]), False
        parts = index if isinstance(index, tuple) else (index,)
        basic = (slice, int, np.integer, types.NoneType, types.EllipsisType)
        if not all(isinstance(part, basic) and not isinstance(part, bool) for part in parts):
            raise IndexError("a device array takes only integers and slices as indices")
        view = self._view(self._layout[parts if ... in parts else (*parts, ...)])
        return view, view.ndim == 0 and ... not in parts

    def __getitem__(self, index: Any) -> Any:
        view, is_scalar = self._indexed(index)
        return view.copy_to_host()[()] if is_scalar else view

    def __setitem__(self, index: Any, value: Any) -> None:
        view = self._indexed(index)[0]
        if isinstance(value, DeviceArray) and value.shape == view.shape:
            view._assign(value)
        else:
            view._assign(DeviceArray.wrap(np.full(view.shape, np.asarray(value), view.dtype)))

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceArray":
        return self._view(self._layout.reshape(*shape, order=order, copy=False))

    def ravel(self, order: Any = "C") -> "DeviceArray":
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Any) -> "DeviceArray":
        return self._view(self._layout.transpose(*axes))

    def squeeze(self, axis: Any = None) -> "DeviceArray":
        return self._view(self._layout.squeeze(axis))

    def view(self, dtype: Any) -> "DeviceArray":
        return self._view(self._layout.view(dtype))

    def split(self, section: int, stream: Any = 0) -> Iterator["DeviceArray"]:
        return (self[start : start + section] for start in range(0, len(self), section))

    def is_c_contiguous(self) -> bool:
        return self._layout.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self._layout.flags.f_contiguous

    T = property(transpose)

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._gpu == ON_HOST:
            raise AttributeError("an array on the CPU device has no __cuda_array_interface__")
        return {
            **self._layout.__array_interface__,
            "data": (self.address if self.size else 0, not self._flags & WRITABLE),
            "stream": self._stream or 1,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._gpu == ON_HOST else (2, self._gpu)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        codes = {kind: code for code, kind in DLPACK_KINDS.items()}
        code = DLPACK_BFLOAT if self.dtype == BFLOAT16 else codes.get(self.dtype.kind)
        if code is None or any(step % self.dtype.itemsize for step in self.strides):
            raise BufferError(f"DLPack cannot describe this array of {self.dtype}")
        if stream != -1 and (stream or 1) != (self._stream or 1):
            _runtime.call(self._gpu, "cudaStreamSynchronize", self._stream)
        return _cuvee.export_array(self, code).__dlpack__(**options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot become a NumPy array without a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def __len__(self) -> int:
        return len(self._layout)

    def __reduce__(self) -> tuple[Any, ...]:
        return _to_default_device, (self.copy_to_host(),)

    def __repr__(self) -> str:
        place = "cpu" if self._gpu == ON_HOST else f"gpu {self._gpu}"
        return f"<DeviceArray of {self.dtype}, shape {self.shape}, on {place}>"


def copy_to(gpu: int, source: DeviceArray, stream: Any = 0) -> DeviceArray:
    order = "F" if source._flags & COLUMN_MAJOR else "C"
    copy = DeviceArray.empty(gpu, source.shape, source.dtype, order=order)
    if source._gpu == ON_HOST and not copy._is_laid_out_like(source):
        source = DeviceArray.wrap(np.ascontiguousarray(source._layout))
    copy._assign(source, stream)
    return copy


def _to_default_device(values: NDArray[Any]) -> DeviceArray:
    return copy_to(_runtime.default_device(), DeviceArray.wrap(values))


@contextlib.contextmanager
def staged(call: _cuvee.Call, strays: list[int], written: list[int]) -> Iterator[None]:
    """Gives a launch on the GPU copies of what is on the host, and brings back what it wrote."""
    copies: dict[object, DeviceArray] = {}
    returning = []
    objects = call.objects if strays else []
    gpu = max(call.array(leaf)._gpu for leaf in call.plan.memory) if strays else ON_HOST
    gpu = _runtime.current_gpu() if strays and gpu == ON_HOST else gpu
    for leaf in strays:
        if call.plan.memory[leaf].data.is_texture:
            call.replace(leaf, objects[leaf].on(gpu))
            continue
        source = DeviceArray.wrap(objects[leaf])
        identity = (source.address, source.shape, source.strides, source.dtype)
        if identity not in copies:
            copies[identity] = copy_to(gpu, source)
        call.replace(leaf, copies[identity])
        if leaf in written:
            returning.append((copies[identity], source))
    yield
    if copies:
        _runtime.call(gpu, "cudaStreamSynchronize", call.stream)
    for copy, source in returning:
        copy.copy_to_host(source._layout)
