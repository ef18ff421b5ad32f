"""What Numba's programs ask about the machine. Without a GPU there is one device, the CPU."""

import collections
import ctypes
from typing import Any, Self

import _cuvee

from .. import _runtime
from .._arguments import ON_HOST

# As cudaDeviceAttr numbers them.
_ATTRIBUTES = {
    "MAX_THREADS_PER_BLOCK": 1,
    "MAX_BLOCK_DIM_X": 2,
    "MAX_BLOCK_DIM_Y": 3,
    "MAX_BLOCK_DIM_Z": 4,
    "MAX_GRID_DIM_X": 5,
    "MAX_GRID_DIM_Y": 6,
    "MAX_GRID_DIM_Z": 7,
    "MAX_SHARED_MEMORY_PER_BLOCK": 8,
    "TOTAL_CONSTANT_MEMORY": 9,
    "WARP_SIZE": 10,
    "MAX_REGISTERS_PER_BLOCK": 12,
    "CLOCK_RATE": 13,
    "MULTIPROCESSOR_COUNT": 16,
    "L2_CACHE_SIZE": 38,
    "MAX_THREADS_PER_MULTI_PROCESSOR": 39,
    "MAX_THREADS_PER_MULTIPROCESSOR": 39,
    "COMPUTE_CAPABILITY_MAJOR": 75,
    "COMPUTE_CAPABILITY_MINOR": 76,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 81,
    "COOPERATIVE_LAUNCH": 95,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 97,
}
_PROPERTIES_SIZE = 4096  # More than a cudaDeviceProp takes. It starts with the name.

MemoryInfo = collections.namedtuple("MemoryInfo", "free total")


class _Name(str):
    """Numba used to give bytes."""

    def decode(self, *_: str) -> str:
        return str(self)


class Device:
    """It is its own context. In a `with`, it is the current device."""

    def __init__(self, number: int) -> None:
        self.id = number
        self._gpu = number if _cuvee.prefers_gpu() else ON_HOST
        self.deallocations: list[object] = []  # None is ever put off.
        self._previous: list[Device] = []

    def __getattr__(self, name: str) -> int:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"a device has no attribute '{name}'")
        return _runtime.create(self._gpu, "cudaDeviceGetAttribute", _ATTRIBUTES[name], self.id)

    @property
    def name(self) -> str:
        properties = ctypes.create_string_buffer(_PROPERTIES_SIZE)
        _runtime.call(self._gpu, "cudaGetDeviceProperties", properties, self.id)
        return _Name(properties.value.decode())

    @property
    def compute_capability(self) -> tuple[int, int]:
        return self.COMPUTE_CAPABILITY_MAJOR, self.COMPUTE_CAPABILITY_MINOR

    @property
    def device(self) -> "Device":
        return self

    def get_memory_info(self) -> MemoryInfo:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        _runtime.call(self._gpu, "cudaMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return MemoryInfo(free.value, total.value)

    def synchronize(self) -> None:
        _runtime.call(self._gpu, "cudaDeviceSynchronize")

    reset = synchronize  # Arrays free their own memory.

    def __enter__(self) -> Self:
        self._previous.append(get_current_device())
        select_device(self.id)
        return self

    def __exit__(self, *_: object) -> None:
        select_device(self._previous.pop().id)

    def __repr__(self) -> str:
        return f"<device {self.id}: {self.name}>"


class _Devices:
    def __len__(self) -> int:
        return _runtime.create(_runtime.default_device(), "cudaGetDeviceCount")

    def __getitem__(self, number: int) -> Device:
        return Device(range(len(self))[number])

    @property
    def current(self) -> Device:
        return get_current_device()


gpus: Any = _Devices()


def list_devices() -> Any:
    return gpus


def get_current_device() -> Device:
    return Device(max(_runtime.default_device(), 0))


current_context = get_current_device


def select_device(device_id: int) -> Device:
    device: Device = gpus[device_id]
    if _cuvee.prefers_gpu():
        _runtime.select_gpu(device.id)
    return device


def close() -> None:
    get_current_device().synchronize()


def is_available() -> bool:
    """Always, since kernels run on the CPU where there is no GPU."""
    return True


def detect() -> bool:
    for device in gpus:
        print(f"id {device.id}: {device.name}, compute capability {device.compute_capability}")
    return True
