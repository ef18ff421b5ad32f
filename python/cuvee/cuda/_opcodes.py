"""What each instruction of CPython 3.12 does to a stack of typed values."""

import builtins
import dis
import importlib
import inspect
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from . import _calls
from ._attributes import constant_of, get_attribute, set_attribute
from ._builder import Builder
from ._indexing import get_item, set_item
from ._iteration import MOST_BUILT, advance, fetch, is_unrolled, items_of, iterate
from ._operators import binary, combine, compare, is_same, unary
from ._types import NONE, Conflict, Known, NeedsConstant, Refusal, Tuple, Value, is_sequence, pack

YIELDED = "(yielded)"  # A generator is run to its end, and gives a tuple.

_NULL = Value(Known(object()))
_PROMISE = "the next item"
_IGNORED = ("RESUME", "NOP", "EXTENDED_ARG", "MAKE_CELL", "COPY_FREE_VARS")
_FEATURES = {
    "BUILD_SET": "sets",
    "MAP_ADD": "dicts",
    "FORMAT_VALUE": "f-strings; give print its values one by one",
    "STORE_GLOBAL": "assignment to a global; write to an array instead",
    "DELETE_SUBSCR": "'del' on an item",
    "LOAD_BUILD_CLASS": "class definitions",
    "MATCH_SEQUENCE": "patterns other than constants",
    "MATCH_CLASS": "patterns other than constants",
    "MATCH_MAPPING": "patterns other than constants",
}


class Turn(NamedTuple):
    """Of a loop that is being unrolled."""

    depth: int  # Of the stack, with its iterator.
    offset: int
    number: int


@dataclass
class State:
    variables: dict[str, Value]
    stack: tuple[Value, ...] = ()
    turns: tuple[Turn, ...] = ()

    def slots(self) -> dict[Any, Value]:
        return {**self.variables, **dict(enumerate(self.stack))}

    @staticmethod
    def of_slots(slots: dict[Any, Value], turns: tuple[Turn, ...]) -> "State":
        variables = {slot: value for slot, value in slots.items() if isinstance(slot, str)}
        return State(variables, tuple(slots[n] for n in range(len(slots) - len(variables))), turns)


@dataclass(frozen=True)
class _Keywords:
    names: tuple[str, ...]
    __name__ = "dict"


def _known(value: Value) -> Any:
    assert isinstance(value.type, Known)
    return value.type.value


class Frame:
    """Runs one block. The method for an instruction has its name, in lower case."""

    def __init__(
        self, b: Builder, function: Any, code: CodeType, offset: int, entry: State
    ) -> None:
        self.b, self.function, self.code, self.offset = b, function, code, offset
        self.variables = dict(entry.variables)
        self.stack = list(entry.stack)
        self.turns = entry.turns
        self.jumps: list[tuple[str, int, State]] = []
        self.returned: Value | None = None
        self.has_ended = False
        self.unrolled = 0  # Loops over constant ranges are, up to this length.
        self._keywords: tuple[str, ...] = ()

    def state(self) -> State:
        return State(dict(self.variables), tuple(self.stack), self.turns)

    def execute(self, instruction: dis.Instruction) -> None:
        name = instruction.opname
        if self.stack and getattr(self.stack[-1].type, "kind", None) == _PROMISE:
            self.stack.append(fetch(self.b, *self.stack.pop()))
        if name in _IGNORED:
            return
        if not hasattr(self, name.lower()):
            raise Refusal(f"kernels cannot use {_FEATURES.get(name, 'this part of Python')}")
        result = getattr(self, name.lower())(instruction)
        if result is not None:
            self.stack.append(result)

    def _pop(self, count: int) -> list[Value]:
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        for value in taken:
            if isinstance(value.type, Conflict):
                raise Refusal(f"this expression is {value.type}")
        return taken

    def _top(self) -> Value:
        return self._pop(1)[0]

    def pop_top(self, _: Any) -> None:
        self.stack.pop()

    def end_for(self, _: Any) -> None:
        del self.stack[-2:]

    def push_null(self, _: Any) -> Value:
        return _NULL

    def copy(self, op: Any) -> Value:
        return self.stack[-int(op.arg)]

    def swap(self, op: Any) -> None:
        self.stack[-1], self.stack[-op.arg] = self.stack[-op.arg], self.stack[-1]

    # Names.

    def load_const(self, op: Any) -> Value:
        return self.b.constant(op.argval)

    def load_fast(self, op: Any) -> Value:
        value = self.variables.get(op.argval)
        if value is None:
            raise Refusal(f"the variable '{op.argval}' is used before it has a value")
        if isinstance(value.type, Conflict):
            raise NeedsConstant(f"the variable '{op.argval}' is {value.type}")
        closure = value.type.kind if isinstance(value.type, Tuple) else None
        if isinstance(closure, _calls.Closure) and closure.code in self.code.co_consts:
            return self._close(
                closure.code, value.item(0)
            )  # It sees its variables as they are now.
        return value

    load_fast_check = load_fast

    def load_deref(self, op: Any) -> Value:
        cells = dict(
            zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True)
        )
        if (
            op.argval in self.variables
            or op.argval not in cells
            or op.argval in self.code.co_cellvars
        ):
            return self.load_fast(op)
        try:
            return self.b.constant(cells[op.argval].cell_contents)
        except ValueError:
            raise Refusal(f"name '{op.argval}' is not defined yet") from None

    def load_fast_and_clear(self, op: Any) -> Value:
        return self.variables.pop(op.argval, _NULL)

    def store_fast(self, op: Any) -> None:
        self.variables[op.argval] = self.stack.pop()
        if self.variables[op.argval] == _NULL:
            del self.variables[op.argval]

    def store_deref(self, op: Any) -> None:
        if op.argval in self.code.co_freevars:
            raise Refusal("kernels cannot assign to a nonlocal variable")
        self.store_fast(op)

    def delete_fast(self, op: Any) -> None:
        self.variables.pop(op.argval, None)

    def load_global(self, op: Any) -> Value:
        if op.arg & 1:
            self.stack.append(_NULL)
        for scope in (self.function.__globals__, vars(builtins)):
            if op.argval in scope:
                return constant_of(self.b, scope[op.argval])
        raise Refusal(f"name '{op.argval}' is not defined")

    def load_attr(self, op: Any) -> Value:
        owner = self._top()
        if op.arg & 1:
            self.stack.append(_NULL)
        return get_attribute(self.b, owner, op.argval)

    def store_attr(self, op: Any) -> None:
        value, owner = self._pop(2)
        set_attribute(self.b, owner, op.argval, value)

    def import_name(self, op: Any) -> Value:
        name = op.argval if self._pop(2)[1] != NONE else op.argval.partition(".")[0]
        try:
            return self.b.constant(importlib.import_module(name))
        except (ImportError, ValueError) as error:
            raise Refusal(str(error)) from None

    def import_from(self, op: Any) -> Value:
        return get_attribute(self.b, self.stack[-1], op.argval)

    # Operators.

    def binary_op(self, op: Any) -> Value:
        return binary(self.b, op.argrepr.removesuffix("="), *self._pop(2))

    def unary_negative(self, _: Any) -> Value:
        return unary(self.b, "-", self._top())

    def unary_not(self, _: Any) -> Value:
        return unary(self.b, "not", self._top())

    def unary_invert(self, _: Any) -> Value:
        return unary(self.b, "~", self._top())

    def call_intrinsic_1(self, op: Any) -> Value:
        if op.argrepr == "INTRINSIC_UNARY_POSITIVE":
            return unary(self.b, "+", self._top())
        if op.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return pack([*self._top()])
        raise Refusal("kernels cannot use this part of Python")

    def compare_op(self, op: Any) -> Value:
        return compare(self.b, op.argval, *self._pop(2))

    def is_op(self, op: Any) -> Value:
        same = is_same(self.b, *self._pop(2))
        return unary(self.b, "not", same) if op.arg else same

    def contains_op(self, op: Any) -> Value:
        item, container = self._pop(2)
        if is_sequence(container):
            found = combine("||", [compare(self.b, "==", item, each) for each in container])
        else:
            found = self.b.call_library("contains", container, item)
        return unary(self.b, "not", found) if op.arg else found

    def binary_subscr(self, _: Any) -> Value:
        return get_item(self.b, *self._pop(2))

    def store_subscr(self, _: Any) -> None:
        value, owner, index = self._pop(3)
        set_item(self.b, owner, index, value)

    def binary_slice(self, _: Any) -> Value:
        owner, *ends = self._pop(3)
        return get_item(self.b, owner, pack([*ends, NONE], slice))

    def store_slice(self, _: Any) -> None:
        value, owner, *ends = self._pop(4)
        set_item(self.b, owner, pack([*ends, NONE], slice), value)

    # Tuples. A list is one too, which cannot be changed once it is built.

    def build_slice(self, op: Any) -> Value:
        return pack([*self._pop(op.arg), NONE][:3], slice)

    def build_tuple(self, op: Any) -> Value:
        return pack(self._pop(op.arg))

    def build_list(self, op: Any) -> Value:
        return pack(self._pop(op.arg), list)

    def _extend(self, depth: int, items: list[Value]) -> None:
        if not is_sequence(self.stack[-depth]):
            raise Refusal("a list's length must be a constant; use cuda.local.array")
        self.stack[-depth] = pack([*self.stack[-depth], *items], list)

    def list_append(self, op: Any) -> None:
        self._extend(op.arg, [self._top()])

    def list_extend(self, op: Any) -> None:
        self._extend(op.arg, items_of(self.b, self._top()))

    def _unpack(self, before: int, after: int | None) -> None:
        least = before + (after or 0)
        items = items_of(self.b, self._top(), before if after is None else None)
        if len(items) < least or (after is None and len(items) > least):
            wanted = least if after is None else f"at least {least}"
            raise Refusal(f"expected {wanted} values to unpack, but there are {len(items)}")
        if after is not None:
            middle = slice(before, len(items) - after)
            items[middle] = [pack(items[middle])]
        self.stack += reversed(items)

    def unpack_sequence(self, op: Any) -> None:
        self._unpack(op.arg, None)

    def unpack_ex(self, op: Any) -> None:
        self._unpack(op.arg & 255, op.arg >> 8)

    # Calls. A dict can only hold the keywords of a call that also has a star.

    def _dict(self, keys: list[Value], values: list[Value]) -> Value:
        if not keys or not all(isinstance(key.type, Known) for key in keys):
            raise Refusal("kernels cannot use dicts")
        return pack(values, _Keywords(tuple(map(_known, keys))))

    def build_map(self, op: Any) -> Value:
        items = self._pop(2 * op.arg)
        return self._dict(items[::2], items[1::2])

    def build_const_key_map(self, op: Any) -> Value:
        *values, keys = self._pop(op.arg + 1)
        return self._dict([*keys], values)

    def kw_names(self, op: Any) -> None:
        self._keywords = self.code.co_consts[op.arg]

    def call(self, op: Any) -> Value:
        callee, *arguments = (value for value in self._pop(op.arg + 2) if value != _NULL)
        names, self._keywords = self._keywords, ()
        count = len(arguments) - len(names)
        keywords = dict(zip(names, arguments[count:], strict=True))
        return _calls.call(self.b, callee, arguments[:count], keywords)

    def call_function_ex(self, op: Any) -> Value:
        keywords = {}
        if op.arg & 1:
            given: Any = self._top()
            keywords = dict(zip(given.type.kind.names, given, strict=True))
        _, callee, arguments = self._pop(3)
        return _calls.call(self.b, callee, items_of(self.b, arguments), keywords)

    def load_closure(self, _: Any) -> Value:
        return NONE

    def _close(self, code: CodeType, defaults: Value) -> Value:
        names = tuple(name for name in code.co_freevars if name in self.variables)
        captured = [self.variables[name] for name in names]
        return pack([defaults, *captured], _calls.Closure(self.function, code, names))

    def make_function(self, op: Any) -> Value:
        if op.arg & 2:
            raise Refusal("a function inside a kernel cannot have keyword-only defaults")
        *extras, code = self._pop(op.arg.bit_count() + 1)
        return self._close(_known(code), extras[0] if op.arg & 1 else pack([]))

    def return_generator(self, _: Any) -> Value:
        self.variables[YIELDED] = pack([])
        return NONE

    def yield_value(self, _: Any) -> Value:
        if not is_sequence(self.variables[YIELDED]):
            raise Refusal("a generator must give a constant number of items; write a loop instead")
        self.variables[YIELDED] = pack([*self.variables[YIELDED], self._top()])
        return NONE

    # Control.

    def _end(self, value: Value) -> None:
        is_generator = self.code.co_flags & inspect.CO_GENERATOR
        self.returned = self.variables[YIELDED] if is_generator else value
        if isinstance(self.returned.type, Conflict):
            raise Refusal("a generator must give a constant number of items; write a loop instead")
        self.has_ended = True

    def return_value(self, _: Any) -> None:
        self._end(self._top())

    def return_const(self, op: Any) -> None:
        self._end(self.b.constant(op.argval))

    def _branch(self, truth: Value, target: int) -> None:
        if truth.constant != 0:
            self.jumps.append(("" if truth.constant else truth.code, target, self.state()))
            self.has_ended = truth.constant is not None

    def jump_forward(self, op: Any) -> None:
        self._branch(self.b.constant(True), op.argval)

    jump_backward = jump_forward

    def pop_jump_if_true(self, op: Any) -> None:
        self._branch(self.b.truth(self._top()), op.argval)

    def pop_jump_if_false(self, op: Any) -> None:
        self._branch(unary(self.b, "not", self._top()), op.argval)

    def pop_jump_if_none(self, op: Any) -> None:
        self._branch(is_same(self.b, self._top(), NONE), op.argval)

    def pop_jump_if_not_none(self, op: Any) -> None:
        self._branch(unary(self.b, "not", is_same(self.b, self._top(), NONE)), op.argval)

    def get_iter(self, op: Any) -> Value:
        # A comprehension's length must be fixed, and it is followed by these.
        following = dis.opname[self.code.co_code[op.offset + 2]]
        builds = following in ("CALL", "LOAD_FAST_AND_CLEAR") or YIELDED in self.variables
        return iterate(self.b, self._top(), MOST_BUILT if builds else self.unrolled)

    def for_iter(self, op: Any) -> None:
        iterator = self._top()
        is_new = all(turn.offset != self.offset for turn in self.turns)
        goes_on, promise, following = advance(self.b, iterator)
        outer = self.turns
        self.turns = tuple(turn for turn in outer if turn.offset != self.offset)
        self.stack += [NONE, NONE]
        self._branch(unary(self.b, "not", goes_on), op.argval)
        if self.has_ended:
            return
        self.stack[-2:] = [following, pack([promise], _PROMISE)]
        is_first = is_new and is_unrolled(iterator.type)
        self.turns = (*outer, Turn(len(self.stack) - 1, self.offset, 0)) if is_first else outer

    def load_assertion_error(self, _: Any) -> Value:
        return Value(Known(AssertionError))

    def raise_varargs(self, op: Any) -> None:
        raised = self._pop(op.arg)[0] if op.arg else NONE
        error = raised.type.value if isinstance(raised.type, Known) else None
        if isinstance(error, type) and issubclass(error, BaseException):
            error = _calls.Raised(error, ())
        if not isinstance(error, _calls.Raised):
            raise Refusal("only an exception can be raised")
        self.b.fail("true", error.kind, *error.arguments)
        self.has_ended = True
