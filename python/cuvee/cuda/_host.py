"""Numba's calls for memory, streams, events and devices. They work on the default device."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import _cuvee

from .. import _runtime
from .._arguments import ON_HOST, WRITABLE, view_of
from .._memory import Allocation, DeviceArray, Shape, copy_to, handle_of, lay_out
from ._signatures import dtype_named

_LEGACY, _PER_THREAD = 1, 2
_ATTACH_GLOBAL = 1
_NO_TIMING = _MAPPED = 2


class Stream:
    """On the CPU device all work is done by the time its call returns, and every stream is one."""

    def __init__(self, handle: int | None = None) -> None:
        self._gpu = _runtime.default_device()
        self.handle = 0 if self._gpu == ON_HOST else handle or 0
        if handle is None and self._gpu != ON_HOST:
            self.handle = _runtime.create(self._gpu, "cudaStreamCreate")
            _runtime.on_release(self, _runtime.release, self._gpu, "cudaStreamDestroy", self.handle)

    def synchronize(self) -> None:
        _runtime.call(self._gpu, "cudaStreamSynchronize", self.handle)

    @contextlib.contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        yield self
        self.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __int__(self) -> int:
        return self.handle


def stream() -> Stream:
    return Stream()


def default_stream() -> Stream:
    return Stream(0)


def legacy_default_stream() -> Stream:
    return Stream(_LEGACY)


def per_thread_default_stream() -> Stream:
    return Stream(_PER_THREAD)


def external_stream(ptr: int) -> Stream:
    return Stream(ptr)


class Event:
    def __init__(self, timing: bool = True) -> None:
        self._gpu = _runtime.default_device()
        self.handle = _runtime.create(
            self._gpu, "cudaEventCreateWithFlags", 0 if timing else _NO_TIMING
        )
        _runtime.on_release(self, _runtime.release, self._gpu, "cudaEventDestroy", self.handle)

    def record(self, stream: Any = 0) -> None:
        _runtime.call(self._gpu, "cudaEventRecord", self.handle, handle_of(stream))

    def wait(self, stream: Any = 0) -> None:
        _runtime.call(self._gpu, "cudaStreamWaitEvent", handle_of(stream), self.handle, 0)

    def query(self) -> bool:
        return _runtime.call(self._gpu, "cudaEventQuery", self.handle)

    def synchronize(self) -> None:
        _runtime.call(self._gpu, "cudaEventSynchronize", self.handle)

    def elapsed_time(self, evtend: "Event") -> float:
        """In milliseconds."""
        time = ctypes.c_float()
        if not _runtime.call(
            self._gpu, "cudaEventElapsedTime", ctypes.byref(time), self.handle, evtend.handle
        ):
            raise _cuvee.Error("the events have not both happened yet")
        return time.value


event = Event
event_elapsed_time = Event.elapsed_time


def synchronize() -> None:
    _runtime.call(_runtime.default_device(), "cudaDeviceSynchronize")
    ctypes.CDLL(None).fflush(None)  # What kernels printed.


def _dtype(dtype: Any) -> np.dtype[Any]:
    named = dtype_named(dtype)
    return np.dtype(dtype) if named is None else named


def device_array(
    shape: Shape,
    dtype: Any = np.float64,
    strides: Sequence[int] | None = None,
    order: str = "C",
    stream: Any = 0,
) -> DeviceArray:
    return DeviceArray.empty(_runtime.default_device(), shape, _dtype(dtype), strides, order)


def _like(ary: Any) -> tuple[Any, ...]:
    source = DeviceArray.wrap(ary)
    is_transposed = not source.is_c_contiguous() and source.strides[0] < source.strides[-1]
    return source.shape, source.dtype, None, "F" if is_transposed else "C"


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    return device_array(*_like(ary))


def to_device(
    obj: Any, stream: Any = 0, copy: bool = True, to: DeviceArray | None = None
) -> DeviceArray:
    source = DeviceArray.wrap(
        np.asarray(obj) if np.isscalar(obj) or isinstance(obj, list | tuple | range) else obj
    )
    if to is not None:
        if copy:
            to.copy_to_device(source, stream)
        return to
    if isinstance(obj, DeviceArray) or source._gpu != ON_HOST:
        return source
    return copy_to(_runtime.default_device(), source, stream) if copy else device_array_like(source)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceArray:
    """A view of another library's array, on whichever device it is."""
    array = DeviceArray.wrap(obj)
    if sync and array._stream:
        _runtime.call(array._gpu, "cudaStreamSynchronize", array._stream)
    return DeviceArray(array._layout, array._gpu, array, 0, bool(array._flags & WRITABLE))


class _Described:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__cuda_array_interface__, self.owner = interface, owner


def from_cuda_array_interface(
    desc: dict[str, Any], owner: object = None, sync: bool = True
) -> DeviceArray:
    return as_cuda_array(_Described(desc, owner), sync)


def is_cuda_array(obj: object) -> bool:
    return isinstance(obj, DeviceArray) or hasattr(obj, "__cuda_array_interface__")


class _SharedWithGpu(np.ndarray[Any, Any]):
    """Host memory that a kernel on the GPU uses where it is."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        owner = self.base
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if type(getattr(owner, "owner", None)) is not Allocation:
            raise AttributeError("a copy of a mapped or managed array is in ordinary memory")
        return dict(self.__array_interface__)


def _on_host(
    how: str, flags: int, shape: Shape, dtype: Any, strides: Any, order: str
) -> NDArray[Any]:
    gpu, dtype = _runtime.default_device(), _dtype(dtype)
    shape, strides, size = lay_out(shape, dtype, strides, order)
    memory = Allocation(gpu, size, how, flags)
    array = view_of(memory.address, shape, strides, dtype, memory)
    return array.view(_SharedWithGpu) if flags and gpu != ON_HOST else array


def pinned_array(
    shape: Shape, dtype: Any = np.float64, strides: Any = None, order: str = "C"
) -> NDArray[Any]:
    return _on_host("cudaHostAlloc", 0, shape, dtype, strides, order)


def mapped_array(
    shape: Shape, dtype: Any = np.float64, strides: Any = None, order: str = "C", **_: Any
) -> NDArray[Any]:
    return _on_host("cudaHostAlloc", _MAPPED, shape, dtype, strides, order)


def managed_array(
    shape: Shape, dtype: Any = np.float64, strides: Any = None, order: str = "C", **_: Any
) -> NDArray[Any]:
    return _on_host("cudaMallocManaged", _ATTACH_GLOBAL, shape, dtype, strides, order)


def pinned_array_like(ary: Any) -> NDArray[Any]:
    return pinned_array(*_like(ary))


def mapped_array_like(ary: Any, **_: Any) -> NDArray[Any]:
    return mapped_array(*_like(ary))


@contextlib.contextmanager
def pinned(*arylist: NDArray[Any]) -> Iterator[None]:
    gpu = _runtime.default_device()
    with contextlib.ExitStack() as stack:
        for start, end in {DeviceArray.wrap(each)._span for each in arylist if each.size}:
            _runtime.call(gpu, "cudaHostRegister", start, end - start, 0)
            stack.callback(_runtime.call, gpu, "cudaHostUnregister", start)
        yield


@contextlib.contextmanager
def defer_cleanup() -> Iterator[None]:
    yield
