"""Each device's CUDA runtime, for memory, streams and events. ctypes releases the GIL."""

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import _cuvee

from ._arguments import ON_HOST

COPY_ANY_WAY = 4
_OUT_OF_MEMORY, _NOT_READY = 2, 600


@functools.cache
def _function(on_gpu: bool, name: str, result: Any = ctypes.c_int) -> Any:
    return ctypes.CFUNCTYPE(result)(_cuvee.runtime_function(on_gpu, name))


def call(gpu: int, name: str, *arguments: Any) -> bool:
    """Calls a function for the numbered GPU, or the CPU. Returns false for "not ready"."""
    on_gpu = gpu != ON_HOST
    words = [ctypes.c_size_t(each) if isinstance(each, int) else each for each in arguments]
    with _using(gpu):
        status = _function(on_gpu, name)(*words)
    if status in (0, _NOT_READY):
        return bool(status == 0)
    _function(on_gpu, "cudaGetLastError")()
    text = _function(on_gpu, "cudaGetErrorString", ctypes.c_char_p)(status).decode()
    raise (MemoryError if status == _OUT_OF_MEMORY else _cuvee.Error)(f"{name} failed: {text}")


def create(gpu: int, name: str, *arguments: Any) -> int:
    """For a function that gives a handle or a number through its first parameter."""
    result = ctypes.c_size_t()
    call(gpu, name, ctypes.byref(result), *arguments)
    return result.value


def release(gpu: int, name: str, handle: int) -> None:
    """For finalisers. After a kernel's fault every call fails, which is reported elsewhere."""
    with contextlib.suppress(_cuvee.Error):
        call(gpu, name, handle)


def on_release(owner: object, function: Callable[..., None], *arguments: object) -> None:
    """Not at exit, when the device may already be gone."""
    finaliser: Any = weakref.finalize(owner, function, *arguments)
    finaliser.atexit = False


def current_gpu() -> int:
    number = ctypes.c_int()
    _function(True, "cudaGetDevice")(ctypes.byref(number))
    return number.value


def select_gpu(number: int) -> None:
    if _function(True, "cudaSetDevice")(number) != 0:
        _function(True, "cudaGetLastError")()
        raise _cuvee.Error(f"there is no GPU {number}")


def default_device() -> int:
    """The current GPU's number, or ON_HOST."""
    return current_gpu() if _cuvee.prefers_gpu() else ON_HOST


@contextlib.contextmanager
def _using(gpu: int) -> Iterator[None]:
    previous = gpu if gpu == ON_HOST else current_gpu()
    if previous != gpu:
        select_gpu(gpu)
    try:
        yield
    finally:
        if previous != gpu:
            select_gpu(previous)
