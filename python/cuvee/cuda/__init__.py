"""Python kernels, written as for `numba.cuda`."""

import functools
import re
from types import SimpleNamespace
from typing import Any

from _cuvee import Error

from .._memory import DeviceArray
from . import _intrinsics, _signatures, _types, fp16, libdevice, random
from ._devices import (
    close,
    current_context,
    detect,
    get_current_device,
    gpus,
    is_available,
    list_devices,
    select_device,
)
from ._dispatcher import jit
from ._host import (
    as_cuda_array,
    default_stream,
    defer_cleanup,
    device_array,
    device_array_like,
    event,
    event_elapsed_time,
    external_stream,
    from_cuda_array_interface,
    is_cuda_array,
    legacy_default_stream,
    managed_array,
    mapped_array,
    mapped_array_like,
    per_thread_default_stream,
    pinned,
    pinned_array,
    pinned_array_like,
    stream,
    synchronize,
    to_device,
)
from ._intrinsics import (
    activemask,
    all_sync,
    any_sync,
    atomic,
    ballot_sync,
    blockDim,
    blockIdx,
    brev,
    cbrt,
    cg,
    clz,
    const,
    eq_sync,
    ffs,
    fma,
    grid,
    gridDim,
    gridsize,
    laneid,
    lanemask_lt,
    literal_unroll,
    local,
    match_all_sync,
    match_any_sync,
    nanosleep,
    popc,
    selp,
    shared,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    stop_gradient,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    syncwarp,
    threadfence,
    threadfence_block,
    threadfence_system,
    threadIdx,
    warpsize,
    with_derivative,
)
from ._reduction import Reduce
from ._signatures import void

reduce = Reduce
devicearray = SimpleNamespace(DeviceNDArray=DeviceArray)
CudaSupportError = Error
cudadrv = SimpleNamespace(devicearray=devicearray, error=SimpleNamespace(CudaSupportError=Error))


@functools.cache
def __getattr__(name: str) -> Any:
    """The types, such as `float32`, and the vectors, such as `float32x4`."""
    found = re.fullmatch(r"(\w+?)(?:x([1-4]))?", name)
    if not found or found[1] not in _signatures.TYPES:
        raise AttributeError(f"module 'cuvee.cuda' has no attribute '{name}'")
    kind = _signatures.TYPES[found[1]]
    return (
        _intrinsics.vector(name, _types.scalar_of(kind.dtype), int(found[2])) if found[2] else kind
    )
