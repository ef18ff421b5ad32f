"""Calls. A Python function becomes one C++ function for each set of argument types."""

import functools
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ._builder import Builder, Unit
from ._signatures import Declared, Signature, dtype_named
from ._types import (
    NONE,
    Array,
    Conflict,
    Known,
    NeedsConstant,
    Optional,
    Refusal,
    Scalar,
    Tuple,
    Type,
    Value,
    convert,
    generalise,
    pack,
    scalar_of,
    unify,
    widen,
)

type Lowering = Callable[..., Value]  # Takes a builder, and then values.

LOWERINGS: dict[Any, Lowering] = {}
_DEEPEST = 50
_MOST_UNROLLED = 64


def lowers(*functions: Any) -> Callable[[Lowering], Lowering]:
    """Says how calls of these functions are translated."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


class Intrinsic:
    """Something that has a meaning only inside a kernel."""

    def __init__(self, lowering: Lowering, name: str = "") -> None:
        self.lowering = lowering
        self.__name__ = name or lowering.__name__
        self.__doc__ = lowering.__doc__

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{self.__name__} can be called only in a kernel")

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_intrinsic, (self.__name__,)


def _find_intrinsic(name: str) -> Any:
    from .. import cuda

    return functools.reduce(getattr, name.split("."), cuda)


@dataclass(frozen=True)
class Method:
    """The kind of a tuple that holds only the object that the method is of."""

    lowering: Lowering
    __name__: str


@dataclass(frozen=True)
class Closure:
    """The kind of a tuple of the defaults, and then the variables that the function captures."""

    outermost: Any
    code: CodeType
    names: tuple[str, ...]
    __name__ = "function"


@dataclass(frozen=True)
class Raised:
    kind: type[BaseException]
    arguments: tuple[Any, ...]


@dataclass
class Instance:
    name: str
    result: Type | None = None  # Unknown while a recursion has not yet found a way out.
    is_open: bool = True
    is_recursive: bool = False
    may_fail: bool = False
    storage: list[tuple[str, int, int]] = field(default_factory=list)  # That its caller supplies.


def call(b: Builder, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    kind = callee.present.type
    if isinstance(kind, Tuple) and isinstance(kind.kind, Method):
        return _lower(b, kind.kind.__name__, kind.kind.lowering, [*callee, *arguments], keywords)
    if isinstance(kind, Tuple) and isinstance(closure := kind.kind, Closure):
        defaults, *captured = callee
        variables = _bind(closure.code, [*defaults], {}, arguments, keywords)
        variables |= zip(closure.names, captured, strict=True)
        return _call_code(b, closure.outermost, closure.code, variables)
    if not isinstance(kind, Known):
        if type(kind) in LOWERINGS:
            return _lower(b, str(kind), LOWERINGS[type(kind)], [callee, *arguments], keywords)
        raise Refusal(f"{kind} is not callable")
    target = kind.value
    lowering = target.lowering if isinstance(target, Intrinsic) else None
    if lowering or (isinstance(target, Hashable) and (lowering := LOWERINGS.get(target))):
        return _lower(b, target.__name__, lowering, arguments, keywords)
    if not isinstance(target, str) and (dtype := dtype_named(target)) is not None:
        return _lower(b, str(dtype), lambda b, x: b.cast(x, scalar_of(dtype)), arguments, keywords)
    if isinstance(target, type) and issubclass(target, BaseException):
        constants = (
            each.type.value if isinstance(each.type, Known) else each.constant for each in arguments
        )
        return Value(Known(Raised(target, tuple(each for each in constants if each is not None))))
    if isinstance(target, type) and hasattr(target, "_fields"):
        defaults_by_name = {
            name: b.constant(value)
            for name, value in vars(target).get("_field_defaults", {}).items()
        }
        unfilled = dict(
            list(defaults_by_name.items())[
                max(0, len(arguments) + len(defaults_by_name) - len(target._fields)) :
            ]
        )
        try:
            return pack(target(*arguments, **(unfilled | keywords)), target)
        except TypeError as error:
            raise Refusal(str(error)) from None
    if getattr(target, "__name__", "") in ("literal_unroll", "literally") and len(arguments) == 1:
        return arguments[0]
    if getattr(target, "__name__", "") == "prange":
        return _lower(b, "prange", LOWERINGS[range], arguments, keywords)
    function = getattr(target, "py_func", target)
    if not isinstance(function, FunctionType) or function.__module__ in ("numpy", "random"):
        hint = (
            "; use cuda.local.array or cuda.shared.array"
            if target in (np.zeros, np.empty, np.ones, np.array)
            else ""
        )
        raise Refusal(f"a kernel cannot call {kind}{hint}")
    return _call_function(b, function, getattr(target, "declared", ()), arguments, keywords)


def _lower(
    b: Builder, name: str, lowering: Lowering, arguments: list[Value], keywords: dict[str, Value]
) -> Value:
    try:
        return lowering(b, *arguments, **keywords)
    except TypeError:
        try:
            inspect.signature(lowering).bind(b, *arguments, **keywords)
        except TypeError as error:
            raise Refusal(f"{name}(): {error}") from None
        raise


def _bind(
    code: CodeType,
    defaults: list[Value],
    named_defaults: dict[str, Value],
    arguments: Sequence[Value],
    keywords: dict[str, Value],
) -> dict[str, Value]:
    count, names = code.co_argcount, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    variables = dict(zip(names[:count], arguments, strict=False))
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise Refusal(f"{code.co_name}() has **keywords, which kernels cannot use")
    if code.co_flags & inspect.CO_VARARGS:
        variables[code.co_varnames[len(names)]] = pack(arguments[count:])
    elif len(arguments) > count:
        raise Refusal(
            f"{code.co_name}() takes {count} positional arguments but {len(arguments)} were given"
        )
    for name, value in keywords.items():
        if name in variables or name not in names:
            problem = "multiple values for" if name in variables else "an unexpected keyword"
            raise Refusal(f"{code.co_name}() got {problem} argument '{name}'")
        variables[name] = value
    variables = (
        dict(zip(names[count - len(defaults) : count], defaults, strict=True))
        | named_defaults
        | variables
    )
    if missing := [f"'{name}'" for name in names if name not in variables]:
        raise Refusal(f"{code.co_name}() is missing the arguments {', '.join(missing)}")
    return {name: variables[name] for name in code.co_varnames if name in variables}


def _fits(value: Value, declared: Declared | None) -> bool:
    kind = value.present.type
    if declared is None:
        return True
    if declared.rank is None:
        return declared.dtype.names is not None or (
            isinstance(kind, Scalar) and (kind.kind != "c" or declared.dtype.kind == "c")
        )
    return isinstance(kind, Array) and (kind.dtype, kind.rank) == (declared.dtype, declared.rank)


def _conform(b: Builder, value: Value, declared: Declared | None) -> Value:
    is_number = declared and declared.rank is None and isinstance(value.present.type, Scalar)
    return b.cast(value, scalar_of(declared.dtype)) if declared and is_number else value


def _call_function(
    b: Builder,
    function: Any,
    declared: Sequence[Signature],
    arguments: list[Value],
    keywords: dict[str, Value],
) -> Value:
    code = function.__code__
    defaults = [b.constant(each) for each in function.__defaults__ or ()]
    named = {name: b.constant(each) for name, each in (function.__kwdefaults__ or {}).items()}
    variables = _bind(code, defaults, named, arguments, keywords)
    if not declared:
        return _call_code(b, function, code, variables)
    values = list(variables.values())
    fitting = [
        each
        for each in declared
        if len(each.parameters) == len(values) and all(map(_fits, values, each.parameters))
    ]
    if not fitting:
        given = ", ".join(str(value.type) for value in values)
        raise Refusal(f"no signature of {code.co_name}() takes ({given})")

    def casts(signature: Signature) -> int:
        pairs = zip(values, signature.parameters, strict=True)
        return sum(
            getattr(value.type, "dtype", None) != each.dtype for value, each in pairs if each
        )

    signature = min(fitting, key=casts)
    conformed = (_conform(b, *pair) for pair in zip(values, signature.parameters, strict=True))
    result = _call_code(b, function, code, dict(zip(variables, conformed, strict=True)))
    return _conform(b, result, signature.result)


def _call_code(b: Builder, function: Any, code: CodeType, variables: dict[str, Value]) -> Value:
    exact = {name: value.type for name, value in variables.items()}
    types = {name: generalise(kind) for name, kind in exact.items()}
    try:
        instance = _instantiate(b.unit, function, code, types)
    except Refusal:
        if types == exact:
            raise
        # It may need an argument to be a constant, such as an index of a tuple or a shape.
        instance = _instantiate(b.unit, function, code, types := exact)
    if instance.result is None:
        raise Refusal(f"the recursion of {code.co_name}() has no way out that gives its type")
    parts = [
        part for name, value in variables.items() for part in convert(value, types[name]).parts
    ]
    results = tuple(map(b.declare, instance.result.parts))
    storage = {b.name(): each for each in instance.storage}
    b.storage |= storage
    b.emit(f"{instance.name}({', '.join(['failure', *results, *storage, *parts])});")
    if instance.may_fail:
        b.may_fail = True
        b.emit("if (failure) return;")
    return Value(instance.result, results)


def _has_array(kind: Type) -> bool:
    inner = (
        kind.items
        if isinstance(kind, Tuple)
        else [kind.inner]
        if isinstance(kind, Optional)
        else []
    )
    return isinstance(kind, Array) or any(map(_has_array, inner))


def _instantiate(unit: Unit, function: Any, code: CodeType, types: dict[str, Type]) -> Instance:
    key = (function, code, *types.items())
    if key in unit.instances:
        known: Instance = unit.instances[key]
        known.is_recursive |= known.is_open
        return known
    if sum(each.is_open for each in unit.instances.values()) > _DEEPEST:
        if any(each.is_open and key[1] is code for key, each in unit.instances.items()):
            raise Refusal(f"the arguments of the recursive {code.co_name}() keep changing type")
        raise Refusal(f"calls are nested more than {_DEEPEST} deep")
    instance = Instance(unit.new_name(re.sub(r"\W", "_", f"f_{code.co_name}", flags=re.ASCII)))
    count, written = len(unit.instances), len(unit.definitions)

    def forget_callees(kept: int) -> None:
        for later in list(unit.instances)[kept:]:
            del unit.instances[later]
        del unit.definitions[written:]

    unit.instances[key] = instance
    try:
        while not _define(unit, instance, function, code, types):
            forget_callees(count + 1)
    except Refusal:
        forget_callees(count)
        raise
    instance.is_open = False
    return instance


def _define(
    unit: Unit, instance: Instance, function: Any, code: CodeType, types: dict[str, Type]
) -> bool:
    """Returns false if it must be done again, since recursive calls assumed too little."""
    from ._flow import Translation  # Which translates calls in its turn.

    variables = {
        name: Value(kind, tuple(f"p{place}_{index}" for index in range(len(kind.parts))))
        for place, (name, kind) in enumerate(types.items())
    }
    translation = Translation(unit, function, code, variables, 0)
    if isinstance(translation.refusal, NeedsConstant):
        translation = Translation(unit, function, code, variables, _MOST_UNROLLED)
    result = instance.result
    for value, line in translation.returned:
        result = value.type if result is None else unify(result, value.type)
        if isinstance(result, Conflict):
            refusal = Refusal(f"{code.co_name}() returns {result}")
            refusal.frames.append((code.co_filename, line, code.co_name))
            raise translation.refusal or refusal
    if instance.result and result:
        result = widen(instance.result, result)
    may_fail = any(b.may_fail for b in translation.builders)
    has_changed = (result, may_fail) != (instance.result, instance.may_fail)
    instance.result, instance.may_fail = result, may_fail
    if instance.is_recursive and has_changed:
        return False
    if translation.refusal:
        raise translation.refusal
    result = instance.result = result or NONE.type

    storage = {name: each for b in translation.builders for name, each in b.storage.items()}
    parameters = ["int& failure", *(f"{c}& result_{n}" for n, c in enumerate(result.parts))]
    declarations = []
    if _has_array(result) and not instance.is_recursive:  # A local array may be returned.
        instance.storage = list(storage.values())
        parameters += [f"{c}* {name}" for name, (c, _, _) in storage.items()]
    else:
        declarations = storage_declarations(storage)
    for value in variables.values():
        parameters += [f"{c} {name}" for c, name in zip(value.type.parts, value.parts, strict=True)]
    head = f"static CUVEE_DEVICE void {instance.name}({', '.join(parameters)})"
    definition = f"{head} {{ {' '.join(declarations)}{translation.body(result)}}}"
    unit.definitions.append((head, definition))
    return True


def storage_declarations(storage: dict[str, tuple[str, int, int]]) -> list[str]:
    return [
        f"alignas({alignment}) {c} {name}[{count}];"
        for name, (c, count, alignment) in storage.items()
    ]
