"""`cuda.reduce`."""

from collections.abc import Callable
from typing import Any

from ._dispatcher import jit
from ._host import device_array, to_device
from ._intrinsics import grid

_RUN = 32


@jit
def _reduce_runs(values: Any, totals: Any, operation: Any) -> None:
    index = grid(1)
    if index < len(totals):
        total = values[index]
        for other in range(index + len(totals), len(values), len(totals)):
            total = operation(total, values[other])
        totals[index] = total


@jit
def _finish(totals: Any, result: Any, start: Any, operation: Any) -> None:
    result[0] = operation(totals[0], start)


class Reduce:
    """Makes a reduction of 1-d arrays from an associative and commutative function of two values."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._operation = jit(functor, device=True)

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0
    ) -> Any:
        """Returns the result, unless it goes to the first element of `res`."""
        values = to_device(arr, stream)
        if values.ndim != 1:
            raise TypeError("a reduction takes a 1-d array")
        values, start = values[:size], values.dtype.type(init)
        if values.size == 0:
            return start
        while values.size > 1:
            totals = device_array(-(-values.size // _RUN), values.dtype)
            _reduce_runs.forall(totals.size, stream=stream)(values, totals, self._operation)
            values = totals
        result = device_array(1, values.dtype) if res is None else res
        _finish[1, 1, stream](values, result, start, self._operation)
        return result[0] if res is None else None
