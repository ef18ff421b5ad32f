"""Textures, as `cuvee::Texture` makes them."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import _cuvee

from . import _runtime
from ._arguments import ON_HOST, ROW_MAJOR, Texel
from ._memory import DeviceArray, copy_to

_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
_FILTERS = ("point", "linear")
_FORMAT_KINDS = "iuf"


class _Extent(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("width", "height", "depth")]


def _structure(layout: str, *fields: object) -> ctypes.Array[ctypes.c_char]:
    """With zeros for all the fields that follow these."""
    return ctypes.create_string_buffer(struct.pack(layout, *fields), 256)


def _destroy(gpu: int, handle: int, array: int) -> None:
    _runtime.release(gpu, "cudaDeviceSynchronize", 0)  # A kernel may still be reading it.
    _runtime.release(gpu, "cudaDestroyTextureObject", handle)
    _runtime.release(gpu, "cudaFreeArray", array)


class Texture(_cuvee.Array):
    """A copy of an array of 1 to 3 axes, on that array's device, that kernels read through a filter.

    With `channels` of 2 or 4, those are along one more axis. A C++ kernel takes it as a
    `cudaTextureObject_t` or a `cuvee::Texture`, and a Python kernel calls it with (x, y, z)."""

    def __init__(
        self,
        texels: Any,
        *,
        channels: Literal[1, 2, 4] = 1,
        filter: Literal["linear", "point"] = "linear",
        address: Literal["clamp", "border", "wrap", "mirror"] = "clamp",
        normalised: bool = False,
        srgb: bool = False,
        border: Sequence[float] = (0, 0, 0, 0),
    ) -> None:
        source = DeviceArray.wrap(texels, "a texture's texels")
        dtype, gpu = source.dtype, source._gpu
        shape = source.shape[:-1] if channels > 1 else source.shape
        if dtype.kind not in _FORMAT_KINDS or dtype.itemsize > 4:
            raise TypeError(f"a texture holds integers or floats of 8 to 32 bits, not {dtype}")
        if channels not in (1, 2, 4) or (channels > 1 and source.shape[-1:] != (channels,)):
            raise ValueError(f"an array of shape {source.shape} does not have {channels} channels")
        if not 1 <= len(shape) <= 3 or 0 in shape:
            raise ValueError(f"a texture has 1 to 3 axes, none empty, not the shape {shape}")
        if filter not in _FILTERS or address not in _ADDRESS_MODES or len(border) != 4:
            raise ValueError(
                f"there is no filter {filter!r} with the address mode {address!r} and border {border}"
            )
        if address in ("wrap", "mirror") and not normalised:
            raise ValueError("only normalised coordinates wrap or mirror")

        bits = [8 * dtype.itemsize * (channel < channels) for channel in range(4)]
        description = _structure("5i", *bits, _FORMAT_KINDS.index(dtype.kind))
        self._array = _runtime.create(
            gpu, "cudaMalloc3DArray", description, _Extent(*shape[::-1]), 0
        )
        is_whole = dtype.kind != "f" and dtype.itemsize == 4
        sampler = _structure(
            "6i4fi",
            *[_ADDRESS_MODES.index(address)] * 3,
            0 if is_whole else _FILTERS.index(filter),
            dtype.kind != "f" and not is_whole,
            srgb,
            *border,
            normalised,
        )
        self.handle = _runtime.create(
            gpu, "cudaCreateTextureObject", _structure("iP", 0, self._array), sampler, 0
        )
        _runtime.on_release(self, _destroy, gpu, self.handle, self._array)
        super().__init__(
            self.handle, shape, [0] * len(shape), Texel(dtype, channels), gpu, False, 0
        )

        self.dtype = dtype
        self._version = 0
        self.source: Any = None  # The tensor that gets the gradient.
        self._full_shape = source.shape
        self._options: dict[str, Any] = {
            "channels": channels,
            "filter": filter,
            "address": address,
            "normalised": normalised,
            "srgb": srgb,
            "border": border,
        }
        self._elsewhere: dict[int, Texture] = {}
        self.update(texels)

    @property
    def requires_grad(self) -> bool:
        return self.source is not None

    def _transfer(self, memory: DeviceArray, to_texture: bool) -> None:
        width, height, depth = (*self.shape[::-1], 1, 1)[:3]
        row = memory.nbytes // (height * depth)
        array, linear = (self._array, *[0] * 7), (0, 0, 0, 0, memory.address, row, width, height)
        sides = (*linear, *array) if to_texture else (*array, *linear)
        copy = _structure("19Ni", *sides, width, height, depth, _runtime.COPY_ANY_WAY)
        _runtime.call(self._gpu, "cudaDeviceSynchronize")
        _runtime.call(self._gpu, "cudaMemcpy3D", copy)
        _runtime.call(self._gpu, "cudaDeviceSynchronize")

    def update(self, texels: Any) -> None:
        """Replaces the texels."""
        source = DeviceArray.wrap(texels, "a texture's texels")
        if source.dtype != self.dtype:
            raise TypeError(f"the texture holds {self.dtype}, not {source.dtype}")
        if source.shape != self._full_shape:
            raise ValueError(f"the texture has the shape {self._full_shape}, not {source.shape}")
        if not source._flags & ROW_MAJOR or source._gpu not in (self._gpu, ON_HOST):
            source = DeviceArray.wrap(np.ascontiguousarray(source.copy_to_host()))
        self._transfer(source, True)
        self.source = texels if getattr(texels, "requires_grad", False) else None
        self._version += 1
        self._elsewhere = {}

    def copy_to_host(self) -> Any:
        texels = np.empty(self._full_shape, self.dtype)
        self._transfer(DeviceArray.wrap(texels), False)
        return texels

    def on(self, gpu: int) -> "Texture":
        """A copy for launches on a GPU."""
        if gpu not in self._elsewhere:
            texels = copy_to(gpu, DeviceArray.wrap(self.copy_to_host()))
            self._elsewhere[gpu] = Texture(texels, **self._options)
        return self._elsewhere[gpu]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.copy_to_host(), self._options)


def _unpickle(texels: Any, options: dict[str, Any]) -> Texture:
    return Texture(texels, **options)
