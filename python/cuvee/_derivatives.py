"""`backward` and `tangent`, as <cuvee/grad.hpp> has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import _cuvee

from ._arguments import ON_HOST, ROW_MAJOR, THINGS, WRITABLE, adapt, name_of, read_array
from ._errors import ArgumentError
from ._kernel import Kernel
from ._plan import Plan


@dataclass(frozen=True)
class Paired:
    value: Any
    twin: Any


def wrt(value: Any, twin: Any) -> Paired:
    """Pairs an argument with where its derivative is: an array with its shadow, a tuple with a
    tuple of those, or a scalar with its tangent or with an array of one element for its adjoint."""
    return Paired(value, twin)


def backward(kernel: Kernel | _cuvee.Launcher, *arguments: Any) -> None:
    """The vector-Jacobian product at the present contents of the arrays, which stay as they are.

    Call it as `backward(kernel[grid, block], ...)` or `backward(kernel, (grid, block), ...)`."""
    _differentiate(kernel, arguments, False)


def tangent(kernel: Kernel | _cuvee.Launcher, *arguments: Any) -> None:
    """Runs the kernel, and carries tangents beside its values. It is called as `backward` is."""
    _differentiate(kernel, arguments, True)


def _as_tuple(value: Any) -> Any:
    is_group = isinstance(value, dict) or hasattr(value, "__dataclass_fields__")
    return adapt(value) if is_group and not isinstance(value, Paired) else value


def _values(argument: Any) -> Any:
    argument = _as_tuple(argument.value if isinstance(argument, Paired) else argument)
    if not isinstance(argument, tuple):
        return argument
    return getattr(argument, "_make", tuple)(map(_values, argument))


def _twins(argument: Any, twin: Any = None) -> Iterator[Any]:
    """One for each leaf."""
    if isinstance(argument, Paired):
        argument, twin = argument.value, argument.twin
    argument, twin = _as_tuple(argument), _as_tuple(twin)
    if not isinstance(argument, tuple):
        yield twin
        return
    if hasattr(argument, "_fields") and hasattr(twin, "_fields"):
        twin = tuple(getattr(twin, name, None) for name in argument._fields)
    if twin is not None and (not isinstance(twin, tuple) or len(twin) != len(argument)):
        raise TypeError(f"the twin of a tuple of {len(argument)} must be such a tuple too")
    for index, item in enumerate(argument):
        yield from _twins(item, twin and twin[index])


def _differentiate(
    kernel: Kernel | _cuvee.Launcher, given: tuple[Any, ...], is_tangent: bool
) -> None:
    if isinstance(kernel, Kernel):
        if not given or not isinstance(given[0], tuple):
            raise TypeError(
                "the kernel must be followed by (grid, block), or be kernel[grid, block]"
            )
        kernel, given = kernel[given[0]], given[1:]
    call = kernel.bind(*_values(given))
    plan: Plan = call.plan
    plan.refuse_stray_arrays()
    twins: dict[int, object] = {}
    owners = []
    for leaf, twin in enumerate(_twins(given)):
        if twin is None:
            continue
        if leaf not in plan.memory and leaf not in plan.reals:
            raise TypeError(
                f"{call.objects[leaf]!r} has no derivative: of scalars, only float32 and float64"
                " parameters that are not inside a struct have one"
            )
        if leaf in plan.reals and is_tangent:
            twins[leaf] = float(twin)
            continue
        shadow, owner = read_array(twin, "a shadow")
        _check_shadow(call, leaf, shadow, is_tangent)
        twins[leaf] = shadow.address
        owners.append(owner)
    plan.differentiate(call, twins, is_tangent)


def _check_shadow(call: _cuvee.Call, leaf: int, shadow: _cuvee.Array, is_tangent: bool) -> None:
    plan: Plan = call.plan
    if leaf in plan.reals:
        subject, dtype = "the adjoint of a scalar", plan.reals[leaf]
        fits, layout = set(shadow.shape) <= {1}, "one element"
    else:
        array, memory = call.array(leaf), plan.memory[leaf]
        subject, dtype = f"the shadow of {memory.place.subject}", memory.data.element
        shape = array.shape
        if memory.data.is_texture:
            shape, dtype = shape + (dtype.channels,) * (dtype.channels > 1), dtype.value
            fits, layout = bool(shadow._flags & ROW_MAJOR), f"the shape {shape}, contiguously"
        else:
            steps = zip(shape, array.strides, shadow.strides, strict=False)
            fits = 0 in shape or all(extent == 1 or own == its for extent, own, its in steps)
            layout = f"the shape {shape} and the strides {array.strides}"
            if shadow.address == array.address and 0 not in shape:
                raise ArgumentError(f"{subject} must not be the array itself")
        fits &= shadow.shape == shape
        if dtype.kind in "biu":
            raise TypeError(f"{memory.place.subject} holds integers, which have no derivative")
    if THINGS[shadow._element] != dtype:
        raise TypeError(
            f"{subject} must hold {name_of(dtype)}, not {name_of(THINGS[shadow._element])}"
        )
    if not fits:
        raise ArgumentError(f"{subject} must have {layout}")
    if (shadow._gpu != ON_HOST) != plan.program.on_gpu:
        raise ArgumentError(f"{subject} must be on the {'GPU' if plan.program.on_gpu else 'host'}")
    if not shadow._flags & WRITABLE and (not is_tangent or leaf in plan.written):
        raise ArgumentError(f"{subject} is read-only")
