"""What lookups.cu reads and writes."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

ARRAY, MIPMAP, LINEAR, PITCHED = range(4)
WRAP, CLAMP, MIRROR, BORDER = range(4)
LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES = range(7)
SAMPLE, AT_LEVEL, WITH_GRADIENTS, FETCH, GATHER, SURFACE_READ, SURFACE_WRITE = range(7)
LAYERED, SURFACE, CUBEMAP, GATHERED = 1, 2, 4, 8


@dataclass
class Case:
    """A texture and some lookups in it. The fields are those of CUDA's descriptors."""

    name: str
    extent: tuple[int, int, int]
    shape: int = LINE
    action: int = SAMPLE
    dtype: str = "f4"
    channels: int = 4
    bits: tuple[int, ...] = ()  # In place of what dtype and channels imply.
    kind: int | None = None
    resource: int = ARRAY
    flags: int = 0
    levels: int = 1
    offset: int = 0
    pitch: int = 0
    address: tuple[int, ...] = (CLAMP,) * 3
    linear: int = 0
    as_unit: int = 0
    srgb: int = 0
    border: tuple[float, ...] = (0,) * 4
    normalised: int = 0
    anisotropy: int = 0
    level_linear: int = 0
    bias: float = 0
    level_range: tuple[float, float] = (0, 0)
    exact_trilinear: int = 0
    seamless: int = 0
    option: int = 0
    texels: Array = field(default_factory=lambda: np.zeros(0, "u1"))
    queries: Array = field(default_factory=lambda: np.zeros((0, 11), "f4"))

    def level_extents(self) -> Iterator[tuple[int, int, int]]:
        width, height, depth = self.extent
        for level in range(self.levels):
            slices = depth if self.flags & (LAYERED | CUBEMAP) else depth >> level
            yield max(width >> level, 1), max(height >> level, 1), max(slices, 1)

    def pack(self) -> bytes:
        size = np.dtype(self.dtype).itemsize * 8
        bits = self.bits or [size * (channel < self.channels) for channel in range(4)]
        kind = "iuf".index(self.dtype[0]) if self.kind is None else self.kind
        header = struct.pack(
            "19i4f3i3f7i",
            *(self.resource, *self.extent, self.flags, self.levels, self.offset, self.pitch),
            *(*bits, kind, *self.address, self.linear, self.as_unit, self.srgb, *self.border),
            *(self.normalised, self.anisotropy, self.level_linear, self.bias, *self.level_range),
            *(self.exact_trilinear, self.seamless, self.shape, self.action, self.option),
            *(self.texels.nbytes, len(self.queries)),
        )
        return header + self.texels.tobytes() + self.queries.tobytes()


def make_queries(points: Array, layer: Any = 0, level: Any = 0, dx: Any = 0, dy: Any = 0) -> Array:
    queries = np.zeros((len(points), 11), "f4")
    points = np.reshape(points, (len(points), -1))
    queries[:, : points.shape[1]] = points
    queries.view("i4")[:, 3] = layer
    queries[:, 4], queries[:, 5:8], queries[:, 8:] = level, dx, dy
    return queries


def split_answers(cases: Iterable[Case], output: bytes) -> Iterator[tuple[Case, Array, Array]]:
    """Each case with its statuses (allocation, creation, launch) and four words an answer."""
    rows = np.frombuffer(output, "u4").reshape(-1, 4)
    for case in cases:
        written = case.action == SURFACE_WRITE
        count = (case.texels.nbytes + 15) // 16 if written else len(case.queries)
        yield case, rows[0, :3], rows[1 : count + 1]
        rows = rows[count + 1 :]
