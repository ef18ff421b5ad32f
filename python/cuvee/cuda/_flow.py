"""Translates one function, for one set of argument types, from its bytecode. So it needs no source,
and a kernel may come from `exec`, a prompt or a pickle.

Blocks are translated with the types that reach them, and again whenever those change. Where paths
meet, a variable takes the unified type, and each edge converts to it. A loop over a tuple gets a
copy of its blocks for every turn."""

import dis
import functools
import heapq
import json
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from ._builder import Builder, Unit
from ._opcodes import YIELDED, Frame, State, Turn
from ._types import Conflict, Refusal, TooLarge, Type, Value, convert, unify, widen

type Key = tuple[int, ...]  # Each unrolled loop's offset and turn, then the block's offset.
type Edge = tuple[Key, bool]  # Where it comes from, and whether it falls through.

_ENDS = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
)
_READS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_AND_CLEAR")
_START: Key = (-1,)
_MOST_VISITS = 200
_MOST_BLOCKS = 20000


@dataclass
class _Graph:
    blocks: dict[int, list[dis.Instruction]]
    following: dict[int, int]
    live: dict[int, frozenset[str]]


@functools.lru_cache(256)
def _graph_of(code: CodeType) -> _Graph:
    blocks: dict[int, list[dis.Instruction]] = {}
    is_start = True
    for instruction in dis.get_instructions(code):
        if is_start or instruction.is_jump_target:
            block = blocks[instruction.offset] = []
        block.append(instruction)
        is_start = instruction.opcode in dis.hasjrel or instruction.opname in _ENDS
    following = dict(zip(blocks, list(blocks)[1:], strict=False))

    always = frozenset((*code.co_cellvars, *code.co_freevars, YIELDED))
    live = dict.fromkeys(blocks, always)
    while True:
        before = dict(live)
        for offset, block in reversed(blocks.items()):
            last = block[-1]
            names = set(live[last.argval] if last.opcode in dis.hasjrel else always)
            if last.opname not in _ENDS:
                names |= live.get(following.get(offset, -1), always)
            for instruction in reversed(block):
                if instruction.opname == "STORE_FAST":
                    names.discard(instruction.argval)
                elif instruction.opname in _READS:
                    names.add(instruction.argval)
            live[offset] = always | names
        if live == before:
            return _Graph(blocks, following, live)


@dataclass
class _Block:
    number: int
    arrivals: dict[Edge, State] = field(default_factory=dict)
    entry: State | None = None
    builder: Builder | None = None
    exits: list[tuple[str, Key, State]] = field(default_factory=list)
    returned: Value | None = None
    refusal: Refusal | None = None
    visits: int = 0


class Translation:
    def __init__(
        self, unit: Unit, function: Any, code: CodeType, parameters: dict[str, Value], unrolled: int
    ) -> None:
        self._unit, self._function, self._code = unit, function, code
        self._unrolled = unrolled
        self._graph = _graph_of(code)
        self._blocks: dict[Key, _Block] = {}
        self._pending: list[Key] = []
        self._refuse_handlers()
        self._arrive((_START, True), (0,), State(parameters))
        while self._pending:
            self._visit(heapq.heappop(self._pending))
        self._reached = self._find_reached()
        blocks = self._reached.values()
        self.refusal = next((block.refusal for block in blocks if block.refusal), None)
        self.returned = [
            (block.returned, block.builder.line)
            for block in blocks
            if block.returned and block.builder
        ]
        self.builders = [block.builder for block in blocks if block.builder]

    def _refuse_handlers(self) -> None:
        """No jump leads to them, so they would otherwise be left out."""
        by_offset = {each.offset: each for block in self._graph.blocks.values() for each in block}
        for entry in dis.Bytecode(self._code).exception_entries:  # type: ignore[attr-defined]
            if by_offset[entry.target].opname == "PUSH_EXC_INFO":
                where: Any = by_offset[entry.start].positions
                refusal = Refusal("kernels cannot use 'try' or 'with'")
                refusal.frames.append((self._code.co_filename, where.lineno, self._code.co_name))
                raise refusal

    def _arrive(self, source: Edge, key: Key, state: State) -> None:
        block = self._blocks.setdefault(key, _Block(len(self._blocks)))
        if len(self._blocks) > _MOST_BLOCKS:
            name = self._code.co_name
            raise TooLarge(f"{name}() has more than {_MOST_BLOCKS} branches, once unrolled")
        if block.arrivals.get(source) != state:
            block.arrivals[source] = state
            if key not in self._pending:
                heapq.heappush(self._pending, key)

    def _join(self, key: Key, block: _Block) -> State:
        states = list(block.arrivals.values())
        if len(states) == 1:
            return states[0]
        is_loop = any(source >= key for source, _ in block.arrivals)
        old = block.entry.slots() if is_loop and block.entry else {}
        arriving = [state.slots() for state in states]
        merged: dict[Any, Value] = {}
        for slot in dict.fromkeys(slot for slots in arriving for slot in slots):
            values = [slots[slot] for slots in arriving if slot in slots]
            kind: Type = functools.reduce(unify, (value.type for value in values))
            kind = widen(old[slot].type, kind) if slot in old else kind
            is_everywhere = len(values) == len(states) and all(
                each.type.parts == kind.parts for each in values
            )
            label = slot if isinstance(slot, int) else f"v{self._slot_number(slot)}"
            parts = [
                values[0].parts[index]
                if is_everywhere
                and all(each.parts[index] == values[0].parts[index] for each in values)
                else f"j{block.number}_{label}_{index}"
                for index in range(len(kind.parts))
            ]
            merged[slot] = Value(kind, tuple(parts))
        return State.of_slots(merged, states[0].turns)

    def _slot_number(self, name: str) -> int:
        code = self._code
        return (*code.co_varnames, *code.co_cellvars, *code.co_freevars, YIELDED).index(name)

    def _visit(self, key: Key) -> None:
        block = self._blocks[key]
        entry = self._join(key, block)
        if entry == block.entry:
            return
        block.entry, block.exits, block.returned, block.refusal = entry, [], None, None
        block.visits += 1
        b = block.builder = Builder(self._unit, self._code.co_filename)
        frame = Frame(b, self._function, self._code, key[-1], entry)
        frame.unrolled = self._unrolled
        try:
            for instruction in self._graph.blocks[key[-1]]:
                line = instruction.positions and instruction.positions.lineno
                b.start(
                    f"t{block.number}_{instruction.offset}",
                    line or b.line or self._code.co_firstlineno,
                )
                b.site = (self._function, self._code, instruction.offset)
                if block.visits > _MOST_VISITS:
                    raise Refusal("the types of this loop's variables never settle")
                frame.execute(instruction)
        except Refusal as refusal:
            # It may pass: a variable can be undefined until the end of a loop has been seen.
            refusal.frames.append((self._code.co_filename, b.line, self._code.co_name))
            block.refusal = refusal
            return
        block.returned = frame.returned
        jumps = frame.jumps + (
            [] if frame.has_ended else [("", self._graph.following[key[-1]], frame.state())]
        )
        for place, (condition, offset, state) in enumerate(jumps):
            live = self._graph.live[offset]
            turns = tuple(
                Turn(turn.depth, turn.offset, turn.number + (turn.offset == offset))
                for turn in state.turns
                if turn.depth <= len(state.stack)
            )
            state = State(
                {name: value for name, value in state.variables.items() if name in live},
                state.stack,
                turns,
            )
            target = (*(part for turn in turns for part in (turn.offset, turn.number)), offset)
            block.exits.append((condition, target, state))
            self._arrive((key, place >= len(frame.jumps)), target, state)

    def _find_reached(self) -> dict[Key, _Block]:
        reached: set[Key] = set()
        pending: list[Key] = [(0,)]
        while pending:
            if (key := pending.pop()) not in reached:
                reached.add(key)
                pending += [target for _, target, _ in self._blocks[key].exits]
        return {key: self._blocks[key] for key in sorted(reached)}

    def body(self, result: Type) -> str:
        """The statements, which give the result's parts to `result_0` and so on."""
        variables: dict[str, str] = {}
        lines: list[tuple[int, str]] = []
        for block in self._reached.values():
            b = block.builder
            assert b
            variables |= b.variables
            lines += [
                (b.statements[0][0] if b.statements else b.line, f"block_{block.number}:;"),
                *b.statements,
            ]
            if block.returned:
                parts = enumerate(convert(block.returned, result).parts)
                lines.append(
                    (b.line, "".join(f"result_{n} = {code}; " for n, code in parts) + "return;")
                )
            for condition, target, state in block.exits:
                jump = self._jump(self._blocks[target], state, variables)
                lines.append((b.line, f"if ({condition}) {jump}" if condition else jump))

        text = [
            f"{c_type} {name}{{}};" if name[0] == "j" else f"{c_type} {name};"
            for name, c_type in variables.items()
        ]
        last = 0
        for line, statement in lines:
            text.append(f"\n#line {line}\n{statement}" if line != last else statement)
            last = line
        file = json.dumps(self._code.co_filename, ensure_ascii=False)
        return f"\n#line {self._code.co_firstlineno} {file}\n{' '.join(text)}\n"

    @staticmethod
    def _jump(target: _Block, state: State, variables: dict[str, str]) -> str:
        """The copies on an edge happen all at once."""
        assert target.entry
        given, reads, writes = state.slots(), "", ""
        for slot, wanted in target.entry.slots().items():
            own = [name.startswith(f"j{target.number}_") for name in wanted.parts]
            if not any(own) or isinstance(wanted.type, Conflict):
                continue
            codes = convert(given[slot], wanted.type).parts if slot in given else wanted.parts
            for is_own, name, c_type, code in zip(
                own, wanted.parts, wanted.type.parts, codes, strict=True
            ):
                if is_own:
                    variables[name] = c_type
                if is_own and name != code:
                    reads += f"{c_type} new_{name} = {code}; "
                    writes += f"{name} = new_{name}; "
        return f"{{ {reads}{writes}goto block_{target.number}; }}"
