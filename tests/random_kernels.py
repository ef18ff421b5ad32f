"""Random, race-free integer kernels for differential testing: `random_kernels.py SEED COUNT`.

Each kernel is written twice from the same statements. The host's copy runs phase by phase: control
flow that a whole block shares appears once, and between two barriers or warp operations every
thread takes a turn. All arithmetic goes through unsigned or guarded helpers, so none is undefined.
"""

import argparse
import random
from dataclasses import dataclass, replace

PRELUDE = r"""#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <type_traits>
#include <vector>

#define BOTH __host__ __device__ inline

using u8 = uint8_t;
using i8 = int8_t;
using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = unsigned long long;
using i64 = long long;

// The sizes of the inputs, a thread's output slots and local array, and a row of atomic cells.
constexpr u32 input_size = 1 << 16, slots = 4, local_size = 6, cells = 8;

// Arithmetic in this type wraps, even after integer promotion.
template <typename T> using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
template <typename T> constexpr u32 width = 8 * sizeof(T);

template <typename T> BOTH T add(T a, T b) { return Bits<T>(a) + Bits<T>(b); }
template <typename T> BOTH T subtract(T a, T b) { return Bits<T>(a) - Bits<T>(b); }
template <typename T> BOTH T multiply(T a, T b) { return Bits<T>(a) * Bits<T>(b); }
template <typename T> BOTH T divide(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
template <typename T> BOTH T modulo(T a, T b) { return b == 0 || b == T(-1) ? a : T(a % b); }
template <typename T> BOTH T shift_left(T a, T b) { return Bits<T>(a) << u32(b) % width<T>; }
template <typename T> BOTH T shift_right(T a, T b) { return a >> u32(b) % width<T>; }
template <typename T> BOTH T both(T a, T b) { return a & b; }
template <typename T> BOTH T either(T a, T b) { return a | b; }
template <typename T> BOTH T differ(T a, T b) { return a ^ b; }
template <typename T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <typename T> BOTH T most(T a, T b) { return a < b ? b : a; }

// Hides a literal from the warnings about narrowing it.
BOTH u64 constant(u64 value) { return value; }

BOTH u64 mix(u64 hash, u64 value) { return (hash ^ hash >> 29) * 0x9e3779b97f4a7c15ull + value; }

// The lanes that exist in a thread's warp.
BOTH u32 lanes_in_warp(u32 rank, u32 size) { return least<u32>(32, size - rank / 32 * 32); }
BOTH u32 warp_mask(u32 rank, u32 size) { return ~0u >> (32 - lanes_in_warp(rank, size)); }

#define PARAMETERS                                                                            \
  const u8 *bytes, const i16 *shorts, const u32 *words, const i64 *longs, u64 *results,       \
      u32 *stored, u8 *marks, u32 *counters, u32 first, i32 second

struct Thread {
  uint3 index;
  u32 rank;
  bool returned;
  u64 hash;
  u8 v0; i8 v1; u16 v2; i16 v3; u32 v4; i32 v5; u64 v6; i64 v7;
  u32 local[local_size];
};

#define RESULT mix(mix(mix(mix(mix(mix(mix(mix(mix(hash, v0), v1), v2), v3), v4), v5), v6), v7), \
                   local[hash % local_size])

// One phase of the host's copy: each thread that has not returned runs the body.
#define EACH_THREAD(...)                                                                        \
  for (Thread& thread : threads) {                                                              \
    if (thread.returned) continue;                                                              \
    [&](uint3 threadIdx, u32 rank, u32 id, bool& returned, u64& hash, u8& v0, i8& v1, u16& v2,  \
        i16& v3, u32& v4, i32& v5, u64& v6, i64& v7, u32* local) { __VA_ARGS__ }(               \
        thread.index, thread.rank, block * size + thread.rank, thread.returned, thread.hash,    \
        thread.v0, thread.v1, thread.v2, thread.v3, thread.v4, thread.v5, thread.v6, thread.v7, \
        thread.local);                                                                          \
  }

void host_atomicAdd(u32* cell, u32 value) { *cell += value; }
void host_atomicXor(u32* cell, u32 value) { *cell ^= value; }
void host_atomicOr(u32* cell, u32 value) { *cell |= value; }
void host_atomicMax(u32* cell, u32 value) { *cell = most(*cell, value); }

u32 count_votes(const u64* votes, u32 size) {
  u32 count = 0;
  for (u32 rank = 0; rank < size; ++rank) count += votes[rank];
  return count;
}

u32 gather_votes(const u64* votes, u32 rank, u32 size) {
  u32 bits = 0;
  for (u32 lane = 0; lane < lanes_in_warp(rank, size); ++lane) {
    bits |= votes[rank / 32 * 32 + lane] << lane;
  }
  return bits;
}

void require(cudaError_t error, const char* kernel) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", kernel, cudaGetErrorName(error));
  std::exit(1);
}

// The same random values on the host and on the device.
template <typename T>
struct Array {
  std::vector<T> host;
  T* device = nullptr;

  Array(size_t size, u64 seed) : host(size) {
    for (size_t i = 0; i < size; ++i) {
      seed = mix(seed, i);
      // Small values make comparisons for equality succeed now and then.
      host[i] = seed >> 62 == 0 ? (seed >> 40) % 8 : mix(seed, 1) ^ seed >> 32;
    }
    require(cudaMalloc(&device, size * sizeof(T)), "set-up");
    require(cudaMemcpy(device, host.data(), size * sizeof(T), cudaMemcpyDefault), "set-up");
  }
  ~Array() { cudaFree(device); }

  bool agrees(const char* kernel, const char* name) const {
    std::vector<T> actual(host.size());
    require(cudaMemcpy(actual.data(), device, host.size() * sizeof(T), cudaMemcpyDefault), kernel);
    for (size_t i = 0; i < host.size(); ++i) {
      if (actual[i] == host[i]) continue;
      std::fprintf(stderr, "%s: %s[%zu] is %llx, expected %llx\n", kernel, name, i, u64(actual[i]),
                   u64(host[i]));
      return false;
    }
    return true;
  }
};

struct Launch {
  const char* name;
  void (*kernel)(PARAMETERS);
  void (*reference)(PARAMETERS, std::vector<Thread>& threads, dim3 blockDim, u32 block, u32 total);
  u32 grid;
  dim3 block;
  u32 first;
  i32 second;
};

int run(const std::vector<Launch>& launches) {
  const Array<u8> bytes(input_size, 1);
  const Array<i16> shorts(input_size, 2);
  const Array<u32> words(input_size, 3);
  const Array<i64> longs(input_size, 4);
  size_t passed = 0;
  for (const Launch& launch : launches) {
    const dim3 shape = launch.block;
    const u32 size = shape.x * shape.y * shape.z, total = launch.grid * size;
    // The spare elements catch lanes that run past the end.
    Array<u64> results(total + 32, 5);
    Array<u32> stored(slots * total + 32, 6), counters(4 * cells, 7);
    Array<u8> marks(total + 32, 8);
    launch.kernel<<<launch.grid, shape>>>(bytes.device, shorts.device, words.device, longs.device,
                                          results.device, stored.device, marks.device,
                                          counters.device, launch.first, launch.second);
    require(cudaGetLastError(), launch.name);
    for (u32 block = 0; block < launch.grid; ++block) {
      std::vector<Thread> threads;
      for (u32 rank = 0; rank < size; ++rank) {
        threads.push_back(
            {{rank % shape.x, rank / shape.x % shape.y, rank / shape.x / shape.y}, rank});
      }
      launch.reference(bytes.host.data(), shorts.host.data(), words.host.data(), longs.host.data(),
                       results.host.data(), stored.host.data(), marks.host.data(),
                       counters.host.data(), launch.first, launch.second, threads, shape, block,
                       total);
    }
    if (results.agrees(launch.name, "results") && stored.agrees(launch.name, "stored") &&
        marks.agrees(launch.name, "marks") && counters.agrees(launch.name, "counters")) {
      ++passed;
    } else {
      std::fprintf(stderr, "FAILED %s<<<%u, dim3(%u, %u, %u)>>>\n", launch.name, launch.grid,
                   shape.x, shape.y, shape.z);
    }
  }
  std::printf("%zu of %zu launches passed\n", passed, launches.size());
  return passed == launches.size() ? 0 : 1;
}
"""

DEVICE_OPENING = """\
[[maybe_unused]] __shared__ u64 exchange[256];
[[maybe_unused]] const u32 size = blockDim.x * blockDim.y * blockDim.z, total = size * gridDim.x;
const u32 block = blockIdx.x;
const u32 rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
const u32 id = block * size + rank;
u64 hash = 0;
u8 v0 = 0; i8 v1 = 0; u16 v2 = 0; i16 v3 = 0; u32 v4 = 0; i32 v5 = 0; u64 v6 = 0; i64 v7 = 0;
u32 local[local_size] = {};"""

HOST_OPENING = """\
[[maybe_unused]] u64 exchange[256];
const u32 size = threads.size();"""

# Variable `vN` has the Nth type.
TYPES = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"]
INPUTS = ["bytes", "shorts", "words", "longs"]
OPERATIONS = [
    *["add", "subtract", "multiply", "differ"] * 2,
    *["divide", "modulo", "shift_left", "shift_right", "both", "either", "least", "most"],
]
# Each has its own row of cells, since they commute only with themselves.
ATOMICS = ["atomicAdd", "atomicXor", "atomicOr", "atomicMax"]
CONSTANTS = [0, 1, 2, 3, 5, 7, 8, 31, 32, 127, 255, 0x8000, 2**31 - 1, 2**31, 2**32 - 1, 2**63]
# None has more threads than `exchange` has elements.
SHAPES = [
    *[(size, 1, 1) for size in (1, 7, 32, 33, 64, 100, 128, 256)],
    *[(16, 16, 1), (8, 4, 3), (5, 7, 1), (32, 3, 1), (48, 2, 1), (2, 3, 11)],
]
# More threads than this make a launch worth specialising.
LARGE_LAUNCH = 16384


@dataclass
class Code:
    """The same statements for the device and for the host."""

    device: list[str]
    host: list[str]

    def __add__(self, other: "Code") -> "Code":
        return Code(self.device + other.device, self.host + other.host)


@dataclass(frozen=True)
class Scope:
    """What a statement may refer to, and where it may jump."""

    uniform_counters: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    in_loop: bool = False
    may_return: bool = False


def indent(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]


def braced(head: str, body: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indent(body), "}"]


def for_block(head: str, body: Code) -> Code:
    """Control flow that all threads of a block take together."""
    return Code(braced(head, body.device), braced(head, body.host))


def host_phase(lines: list[str]) -> list[str]:
    """A thread's statements as the host runs them."""
    lines = [line.replace("atomic", "host_atomic") for line in lines]
    lines = [line.replace("return;", "returned = true; return;") for line in lines]
    return ["EACH_THREAD(", *indent(lines), ")"]


def for_threads(*lines: str) -> Code:
    return Code(list(lines), host_phase(list(lines)))


BARRIER = Code(["__syncthreads();"], [])
FINISH = "results[id] = RESULT;"


class Generator:
    """Writes the body of one kernel."""

    def __init__(self, source: random.Random) -> None:
        self.random = source
        self.names = 0

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def variable(self) -> str:
        return f"v{self.random.randrange(len(TYPES))}"

    def constant(self) -> str:
        return f"constant({self.random.choice(CONSTANTS)}u)"

    def uniform(self, scope: Scope) -> str:
        """A u32 that is the same in all threads of a block."""
        terms = ["first", "u32(second)", "block", "blockDim.x", *scope.uniform_counters * 2]
        term, other = self.random.choice(terms), self.random.choice(terms)
        return self.random.choice(
            [term, f"({term} + {other})", f"words[({term} * 3 + block) % input_size]"]
        )

    def load(self, scope: Scope, depth: int) -> str:
        array = self.random.choice(INPUTS)
        base = self.random.choice(["id", "id", "rank", "threadIdx.x"])
        offset = self.random.choice([str(self.random.randrange(40)), f"{self.uniform(scope)} % 64"])
        if self.chance(0.1):
            # The index of the lanes that skip the load has wrapped.
            return f"({base} - {offset} < total ? {array}[{base} - {offset}] : 1)"
        index = self.random.choice(
            [
                base,
                f"{base} + {offset}",
                f"{base} * {self.random.choice([2, 3])} + {offset}",
                f"total - 1 - {base}",
                f"most<i32>(0, least<i32>(i32({base}) - i32({offset}), i32(size) - 3))",
                f"({base} + {offset}) % {self.random.choice(['16', '37', '64', 'size'])}",
                f"u8({base} + {offset})",
                f"{base} / {self.random.choice([2, 5, 32])}",
                f"{base} ^ {self.random.choice([1, 7, 32])}",
                f"threadIdx.y * 100 + threadIdx.x + {offset}",
                f"u16({self.expression(scope, depth - 1)})",
            ]
        )
        return f"{array}[{index}]"

    def expression(self, scope: Scope, depth: int = 2) -> str:
        if depth <= 0 or self.chance(0.15):
            index = self.random.choice(["id", "rank", "threadIdx.x", "threadIdx.y", "threadIdx.z"])
            leaves = [self.variable(), self.variable(), self.variable(), index, *scope.counters]
            return self.random.choice([*leaves, self.constant(), self.uniform(scope)])
        kind = self.random.random()
        if kind < 0.2:
            return self.load(scope, depth)
        left = self.expression(scope, depth - 1)
        if kind < 0.27:
            return f"local[u32({left}) % local_size]"
        right = self.expression(scope, depth - 1)
        type_name = self.random.choice([*TYPES, "u32", "i32"])
        if kind < 0.37:
            condition = self.condition(scope, depth - 1)
            return f"({condition} ? {type_name}({left}) : {type_name}({right}))"
        return f"{self.random.choice(OPERATIONS)}<{type_name}>({left}, {right})"

    def uniform_condition(self, scope: Scope) -> str:
        return f"{self.uniform(scope)} % 3 {self.random.choice(['==', '!='])} 1"

    def condition(self, scope: Scope, depth: int = 1) -> str:
        kind = self.random.random()
        if kind < 0.2:
            return self.uniform_condition(scope)
        if kind < 0.35:
            limit = self.random.randrange(1, 70)
            return self.random.choice(
                [f"rank < {limit}", f"rank % 32 == {limit % 32}", "rank / 32 % 2", "id % 2"]
            )
        if kind < 0.5 and depth > 0:
            left, right = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
            return f"({left} {self.random.choice(['&&', '||'])} {right})"
        left = self.expression(scope, depth)
        if kind < 0.75:
            return f"u32({left}) % {self.random.choice([2, 3, 4, 7])} == 1"
        type_name = self.random.choice(TYPES)
        comparison = self.random.choice(["<", "<=", ">", ">=", "!="])
        return f"{type_name}({left}) {comparison} {type_name}({self.expression(scope, depth)})"

    def effect(self, scope: Scope) -> str:
        value, place = self.expression(scope), f"u32({self.expression(scope, 1)})"
        row, slot = self.random.randrange(len(ATOMICS)), self.random.randrange(4)
        cell = self.random.choice(["0", "rank % cells", f"{place} % cells"])
        # A thread owns one column of `stored`, and one element of `marks` counted from the end.
        own = self.random.choice([f"{slot} * total + id", f"{place} % slots * total + id"])
        return self.random.choice(
            [
                *[f"{self.variable()} = {value};"] * 4,
                *[f"{self.variable()} ^= {value};"] * 2,
                *[f"hash = mix(hash, {value});"] * 3,
                f"local[{place} % local_size] += u32({value});",
                f"local[{slot}] = {value};",
                f"stored[{own}] = {value};",
                f"hash = mix(hash, stored[{own}]++);",
                f"marks[total - 1 - id] = {value};",
                f"{ATOMICS[row]}(counters + {row} * cells + {cell}, u32({value}));",
            ]
        )

    def jump(self, scope: Scope) -> list[str]:
        jumps = [f"goto {label};" for label in scope.labels]
        jumps += ["break;", "continue;"] * 2 if scope.in_loop else []
        jumps += [f"{FINISH} return;"] if scope.may_return else []
        if not jumps:
            return [self.effect(scope)]
        return braced(f"if ({self.condition(scope)})", [self.random.choice(jumps)])

    def loop(self, scope: Scope, depth: int) -> list[str]:
        counter, limit = self.name("k"), self.name("limit")
        bound = self.random.choice(
            ["3", f"{self.uniform(scope)} % 5", *[f"u32({self.expression(scope, 1)}) % 6"] * 2]
        )
        inner = replace(scope, counters=(*scope.counters, counter), in_loop=True)
        body = self.statements(inner, depth - 1)
        if self.chance(0.1 if scope.in_loop else 0.3):  # A long walk down a column.
            bound = f"({bound}) * 7"
            body.insert(0, f"hash = mix(hash, words[{counter} * 1031 + id]);")
        kind = self.random.randrange(3)
        if kind == 0:
            loop = braced(f"for (; {counter} < {limit}; ++{counter})", body)
        elif kind == 1:
            loop = braced(f"while ({counter}++ <= {limit} && {self.condition(inner)})", body)
        else:
            loop = ["do {", *indent(body), f"}} while (++{counter} < {limit});"]
        # Lanes leave at different times, so the counter differs between them afterwards.
        opening = f"u32 {counter} = 0, {limit} = {bound};"
        return braced("", [opening, *loop, f"hash = mix(hash, {counter});"])

    def switch(self, scope: Scope, depth: int) -> list[str]:
        value = self.uniform(scope) if self.chance(0.25) else self.expression(scope, 1)
        labels = [f"case {case}:" for case in self.random.sample(range(6), 3)]
        if self.chance(0.6):
            labels.insert(self.random.randrange(4), "default:")
        body = []
        for label in labels:
            body += braced(label, self.statements(scope, depth - 2))
            body += ["break;"] if self.chance(0.7) else []
        return braced(f"switch (u32({value}) % 6)", body)

    def statement(self, scope: Scope, depth: int) -> list[str]:
        kind = self.random.random()
        if kind < 0.2:
            return self.jump(scope)
        if depth <= 0 or kind < 0.42:
            return [self.effect(scope)]
        if kind < 0.65:
            lines = braced(f"if ({self.condition(scope)})", self.statements(scope, depth - 1))
            if self.chance(0.5):
                lines += braced("else", self.statements(scope, depth - 1))
            return lines
        if kind < 0.85:
            return self.loop(scope, depth)
        if kind < 0.92:
            return self.switch(scope, depth)
        label = self.name("skip")
        inner = replace(scope, labels=(*scope.labels, label))
        body = self.statements(inner, depth - 1)
        body += braced(f"if ({self.condition(scope)})", [f"goto {label};"])
        return [*braced("", [*body, self.effect(scope)]), f"{label}:;"]

    def statements(self, scope: Scope, depth: int) -> list[str]:
        """A thread's own work, with no barrier or warp operation."""
        count = self.random.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(scope, depth)]

    def shared_exchange(self, scope: Scope) -> Code:
        other = self.random.choice(
            ["size - 1 - rank", "(rank + 1) % size", "0", f"u32({self.expression(scope)}) % size"]
        )
        read = f"{self.variable()} ^= exchange[{other}];"
        if self.chance(0.3):
            read = f"if ({self.condition(scope)}) {read}"
        write = for_threads(f"exchange[rank] = {self.expression(scope)};")
        return write + BARRIER + for_threads(read) + BARRIER

    def collective(self, value: str, device: str, host: str) -> Code:
        """An operation across threads. The host's copy finds every `value` in `exchange`."""
        target = self.variable()
        return Code(
            [f"{target} ^= {device};"],
            host_phase([f"exchange[rank] = {value};"]) + host_phase([f"{target} ^= {host};"]),
        )

    def shuffle(self, scope: Scope) -> Code:
        value = f"{self.random.choice(['u32', 'i32', 'u64'])}({self.expression(scope)})"
        mask, lanes = "warp_mask(rank, size)", "lanes_in_warp(rank, size)"
        step = self.random.choice([1, 2, 5, 16])
        kind = self.random.choice(["index", "up", "down", "xor"])
        if kind == "index":
            lane = f"words[id + {step}] % {lanes}"
            call = f"__shfl_sync({mask}, {value}, {lane})"
            return self.collective(value, call, f"exchange[rank / 32 * 32 + {lane}]")
        source = {
            "up": f"(rank % 32 >= {step} ? rank - {step} : rank)",
            "down": f"(rank % 32 + {step} < 32 ? rank + {step} : rank)",
            "xor": f"(rank ^ {step})",
        }[kind]
        # What comes from a lane that does not exist is undefined, so it is discarded.
        call = f"(__shfl_{kind}_sync({mask}, {value}, {step}) & -u64({source} < size))"
        return self.collective(value, call, f"({source} < size ? exchange[{source}] : 0)")

    def vote(self, scope: Scope) -> Code:
        value = f"bool({self.condition(scope)})"
        if self.chance(0.3):
            host = "count_votes(exchange, size)"
            return self.collective(value, f"__syncthreads_count({value})", host)
        device = f"__ballot_sync(warp_mask(rank, size), {value})"
        return self.collective(value, device, "gather_votes(exchange, rank, size)")

    def phases(self, scope: Scope, depth: int, count: int) -> Code:
        """Statements that all threads of a block reach together."""
        code = Code([], [])
        for _ in range(count):
            kind = self.random.random()
            if kind < 0.3:
                code += for_threads(*self.statements(scope, 2))
            elif kind < 0.45:
                code += self.shared_exchange(scope)
            elif kind < 0.6:
                code += self.shuffle(scope)
            elif kind < 0.7 or depth == 0:
                code += self.vote(scope)
            elif kind < 0.82:
                condition = self.uniform_condition(scope)
                code += for_block(f"if ({condition})", self.phases(scope, depth - 1, 2))
                code += for_block("else", self.phases(scope, depth - 1, 1))
            elif kind < 0.96:
                code += self.block_loop(scope, depth)
            else:
                leave = for_threads(FINISH) + Code(["return;"], ["return;"])
                code += for_block(f"if ({self.uniform(scope)} % 5 == 4)", leave)
        return code

    def block_loop(self, scope: Scope, depth: int) -> Code:
        counter = self.name("round")
        inner = replace(scope, uniform_counters=(*scope.uniform_counters, counter))
        body = self.phases(inner, depth - 1, 1)
        if self.chance(0.5):
            keyword = self.random.choice(["break", "continue"])
            jump = f"if ({self.uniform_condition(inner)}) {keyword};"
            body += Code([jump], [jump])
        body += self.phases(inner, depth - 1, 1)
        bound = f"{self.uniform(scope)} % 4 + 1"
        return for_block(f"for (u32 {counter} = 0; {counter} < {bound}; ++{counter})", body)

    def kernel(self) -> Code:
        scope = Scope()
        starts = [self.load(scope, 1), self.load(scope, 1), "id", self.uniform(scope)]
        code = for_threads(*[f"v{n} = {self.random.choice(starts)};" for n in range(len(TYPES))])
        if self.chance(0.6):
            code += self.phases(scope, 2, self.random.randint(2, 4))
        # Threads return on their own only once nothing waits for them.
        last = Scope(may_return=True)
        return code + for_threads(*self.statements(last, 3), *self.statements(last, 3), FINISH)


def launches(name: str, source: random.Random, shapes: int) -> list[str]:
    """A kernel's rows in the table of launches."""
    rows = []
    for x, y, z in source.sample(SHAPES, shapes):
        size = x * y * z
        large = size >= 32 and source.random() < 0.15
        grid = LARGE_LAUNCH // size + 2 if large else source.randint(1, 5)
        arguments = f"{source.randrange(12)}, {source.randint(-5, 100)}"
        rows.append(f'{{"{name}", {name}, host_{name}, {grid}, dim3({x}, {y}, {z}), {arguments}}},')
    return rows


def program(seed: int, kernels: int, shapes: int = 1) -> str:
    """A self-checking CUDA program. A seed's first kernels do not depend on how many follow."""
    lines = [f"// Written by random_kernels.py {seed} {kernels} --shapes {shapes}.", PRELUDE]
    table = []
    for number in range(kernels):
        source = random.Random(f"{seed}/{number}")
        name = f"kernel_{seed}_{number}".replace("-", "minus_")
        code = Generator(source).kernel()
        lines += braced(
            f"__global__ void {name}(PARAMETERS)", DEVICE_OPENING.splitlines() + code.device
        )
        lines += braced(
            f"\nvoid host_{name}(PARAMETERS, std::vector<Thread>& threads, dim3 blockDim, "
            "u32 block, u32 total)",
            HOST_OPENING.splitlines() + code.host,
        )
        lines.append("")
        table += launches(name, source, shapes)
    lines += braced("int main()", ["return run({", *indent(table), "});"])
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--shapes", type=int, default=1, help="of blocks, for each kernel")
    options = parser.parse_args()
    print(program(options.seed, options.count, options.shapes), end="")
