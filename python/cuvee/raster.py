"""The rasteriser of <cuvee/raster.hpp>, on arrays and on the columns of data frames."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ._arguments import ON_HOST
from ._headers import HeaderCall, Held, library_of, like

type Spread = Literal["equalise", "log", "linear"]
type ColourMap = Literal["grey", "viridis", "magma", "coolwarm"]

_HEADER = "cuvee/raster.hpp"
_SPREADS = ("equalise", "log", "linear")
_COLOUR_MAPS = ("grey", "viridis", "magma", "coolwarm")


def _column(column: Any, data: Any = None) -> Any:
    if isinstance(column, str):
        if data is None:
            raise TypeError(f"the column '{column}' needs a data frame, as data=")
        column = data[column]
    if str(getattr(column, "dtype", "")) == "category":
        return _column(column.cat.codes)
    is_foreign = hasattr(column, "__dlpack__") or hasattr(column, "__cuda_array_interface__")
    return column if is_foreign else np.asarray(column)


@dataclass(frozen=True)
class Axis:
    """The range of data that a side of a canvas shows. Both ends are inside it."""

    low: float
    high: float
    scale: Literal["linear", "log"] = "linear"

    @classmethod
    def around(cls, values: Any, scale: Literal["linear", "log"] = "linear") -> "Axis":
        """The least range that holds every finite value."""
        call = HeaderCall(_HEADER)
        found = (
            f"raster::Axis::around({call.array(_column(values))}, {cls(0, 1, scale)._scale(call)})"
        )
        ends = f"[](auto axis) {{ return Array<double>({{2}}, {{axis.low, axis.high}}); }}({found})"
        low, high = call.evaluate(ends).copy_to_host().tolist()
        return cls(low, high, scale)

    def _scale(self, call: HeaderCall) -> str:
        return f"raster::Scale({call.integer(_choose(self.scale, ('linear', 'log')))})"

    def _spell(self, call: HeaderCall) -> str:
        return f"{{{call.real(self.low)}, {call.real(self.high)}, {self._scale(call)}}}"


def _choose(name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise ValueError(f"{name!r} is not one of {', '.join(names)}")
    return names.index(name)


class Canvas:
    """A grid of pixels over a rectangle of data, with row 0 at the low end of y.

    Each call is one pass, and adds to its aggregates. A column may be a name in `data`."""

    def __init__(
        self, width: int, height: int, x: Axis | Sequence[float], y: Axis | Sequence[float]
    ) -> None:
        self.width, self.height = width, height
        self.x, self.y = (
            each if isinstance(each, Axis) else Axis(each[0], each[1]) for each in (x, y)
        )
        if not (0 < width < 2**31 and 0 < height < 2**31):
            raise ValueError(f"a canvas cannot be {width} x {height} pixels")

    def _spell(self, call: HeaderCall) -> str:
        sizes = f"{call.integer(self.width)}, {call.integer(self.height)}"
        return f"raster::Canvas({sizes}, {self.x._spell(call)}, {self.y._spell(call)})"

    def _draw(
        self,
        glyph: str,
        columns: Sequence[Any],
        style: tuple[float, bool] | None,
        feeds: Sequence["Aggregate | Feed"],
        data: Any,
    ) -> None:
        if not feeds:
            raise TypeError(f"{glyph} needs at least one aggregate")
        call = HeaderCall(_HEADER)
        columns = [_column(each, data) for each in columns]
        arguments = [call.array(each) for each in columns]
        if style:
            arguments.append(f"{{{call.real(style[0])}, bool({call.integer(style[1])})}}")
        for feed in feeds:
            if not isinstance(feed, Feed | Count):
                raise TypeError(f"{feed!r} is neither a Count nor aggregate.of(column)")
            aggregate = feed.aggregate if isinstance(feed, Feed) else feed
            aggregate._library = library_of(columns[0])
            values = (
                f".of({call.array(_column(feed.column, data))})" if isinstance(feed, Feed) else ""
            )
            arguments.append(aggregate._spell(call) + values)
        call.run(f"{self._spell(call)}.{glyph}({', '.join(arguments)})")

    def points(self, xs: Any, ys: Any, *aggregates: "Aggregate | Feed", data: Any = None) -> None:
        self._draw("points", (xs, ys), None, aggregates, data)

    def lines(
        self,
        xs: Any,
        ys: Any,
        *aggregates: "Aggregate | Feed",
        width: float = 0,
        continues: bool = False,
        data: Any = None,
    ) -> None:
        """With a width, they are antialiased. With `continues`, the first vertex ended a chunk."""
        self._draw("lines", (xs, ys), (width, continues), aggregates, data)

    def areas(
        self,
        xs: Any,
        ys: Any,
        *aggregates: "Aggregate | Feed",
        bases: Any = None,
        continues: bool = False,
        data: Any = None,
    ) -> None:
        """From each line to zero, or to `bases`."""
        glyph, columns = (
            ("areas", [xs, ys]) if bases is None else ("areas_between", [xs, ys, bases])
        )
        self._draw(glyph, columns, (0, continues), aggregates, data)


@dataclass(frozen=True)
class Feed:
    aggregate: "Aggregate"
    column: Any


class Aggregate:
    """What is kept for each pixel. It lives on the device of the first data that it is given."""

    _kind: ClassVar[str]

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self._held: Held | None = None
        self._library = "numpy"
        self._more: tuple[int, ...] = ()

    def of(self, column: Any) -> Feed:
        """Readies it for a pass, in which rows whose value is NaN are skipped."""
        return Feed(self, column)

    def clear(self) -> None:
        self._held = None

    def _spell(self, call: HeaderCall) -> str:
        if self._held is None:
            making = HeaderCall(_HEADER, ON_HOST if call.gpu is None else call.gpu)
            arguments = [self.canvas._spell(making), *map(making.axis, self._more)]
            self._held = making.make(f"raster::{self._kind}({', '.join(arguments)})")
        return call.held(f"raster::{self._kind}", self._held)

    def result(self) -> Any:
        """A float64 array of shape (height, width), of the library that the coordinates came from."""
        call = HeaderCall(_HEADER)
        return like(self._library, call.evaluate(f"{self._spell(call)}.result()"))


class Count(Aggregate):
    """Pass it as it is to count every row."""

    _kind = "Count"


class Sum(Aggregate):
    _kind = "Sum"


class Mean(Aggregate):
    _kind = "Mean"


class Min(Aggregate):
    _kind = "Min"


class Max(Aggregate):
    _kind = "Max"


class CountByCategory(Aggregate):
    """Its result has one more axis. Labels are integers from 0, or a categorical column."""

    _kind = "CountByCategory"

    def __init__(self, canvas: Canvas, categories: int) -> None:
        super().__init__(canvas)
        self._more = (categories,)


def shade(
    grid: Any,
    spread: Spread = "equalise",
    colours: ColourMap | Sequence[tuple[int, int, int]] | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
) -> NDArray[np.uint8]:
    """An aggregate or a 2-d array as RGBA pixels, top row first, and with `path` as a PNG file too.
    Empty pixels are transparent. Counts by category take a colour for each."""
    call = HeaderCall(_HEADER)
    source = grid._spell(call) if isinstance(grid, Aggregate) else call.array(grid)
    if isinstance(grid, CountByCategory):
        table = np.array(colours or [], np.uint8).reshape(-1, 3)
        start = f"reinterpret_cast<const uchar3*>({call.text(table.tobytes())})"
        palette = f"[](auto* start, Index count) {{ return std::vector(start, start + count); }}({start}, {call.integer(len(table))})"
    else:
        palette = f"ColourMap({call.integer(_choose(str(colours or 'viridis'), _COLOUR_MAPS))})"
    file = call.text(os.fsencode(path or ""))
    pixels = f"""[&](const Image& image) {{
        if (*{file}) image.save({file});
        const auto* bytes = reinterpret_cast<const unsigned char*>(image.pixels().data());
        return Array<unsigned char>::from_host(bytes, {{image.height(), image.width(), 4}});
    }}(raster::shade({source}, raster::Spread({call.integer(_choose(spread, _SPREADS))}), {palette}))"""
    return call.evaluate(pixels).copy_to_host()
