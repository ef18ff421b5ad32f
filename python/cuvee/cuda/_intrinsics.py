"""CUDA's own functions: threads, memory, barriers, warps, atomics and textures."""

import collections
import math
from types import SimpleNamespace
from typing import Any

from ._attributes import Register, dtype_of
from ._builder import Builder, integer, packed_strides
from ._calls import Intrinsic, Lowering, lowers
from ._indexing import axes_of, locate
from ._maths import of_reals, real_type
from ._operators import binary
from ._types import (
    BOOL,
    FLOAT32,
    INT32,
    MOST_SMALL,
    NONE,
    SMALL,
    UINT32,
    Array,
    Conflict,
    Known,
    Refusal,
    Scalar,
    Texture,
    Value,
    convert,
    is_record,
    is_sequence,
    pack,
    scalar,
    scalar_of,
    stored_as,
    unify,
)


def _registers(name: str, low: int, *limits: int) -> SimpleNamespace:
    pairs = zip("xyz", limits, strict=True)
    return SimpleNamespace(
        **{axis: Register(f"{name}_{axis}", low, most - 1 + low) for axis, most in pairs}
    )


threadIdx: Any = _registers("tid", 0, 1024, 1024, 64)
blockDim: Any = _registers("ntid", 1, 1024, 1024, 64)
blockIdx: Any = _registers("ctaid", 0, 2**31 - 1, 65535, 65535)
gridDim: Any = _registers("nctaid", 1, 2**31 - 1, 65535, 65535)
laneid: Any = Register("laneid", 0, 31)
warpsize = 32


def _along_axes(b: Builder, ndim: Value, blocks: Any, threads: Any) -> Value:
    if ndim.constant not in (1, 2, 3):
        raise Refusal("the number of axes must be the constant 1, 2 or 3")
    values = []
    for axis in "xyz"[: ndim.constant]:
        factors = [getattr(each, axis).read(b) for each in (blocks, blockDim)]
        rest = getattr(threads, axis).read(b) if threads else integer(0)
        if b.unit.is_grid_small:
            kind = SMALL.within(0 if threads else 1, MOST_SMALL)
            values.append(b.let(kind, f"{factors[0].code} * {factors[1].code} + {rest.code}"))
        else:
            values.append(binary(b, "+", binary(b, "*", *factors), rest))
    return values[0] if len(values) == 1 else pack(values)


@Intrinsic
def grid(b: Builder, ndim: Value) -> Value:
    """The thread's position in the whole grid."""
    return _along_axes(b, ndim, blockIdx, threadIdx)


@Intrinsic
def gridsize(b: Builder, ndim: Value) -> Value:
    """The number of threads along each axis of the grid."""
    return _along_axes(b, ndim, gridDim, None)


def _allocate(b: Builder, is_shared: bool, shape: Value, dtype: Value, alignment: Value) -> Value:
    given = [each.constant for each in (shape if is_sequence(shape) else [shape])]
    extents = [each for each in given if each is not None and each >= 0]
    if len(extents) != len(given):
        raise Refusal(
            "the shape of a shared or local array must be a constant that is not negative"
        )
    element = dtype_of(dtype)
    wanted = 1 if alignment == NONE else alignment.constant
    if not wanted or wanted & (wanted - 1):
        raise Refusal("an alignment must be a constant power of two")
    c, name, count = stored_as(element), b.name(), math.prod(extents)
    aligned = max(wanted, 16 if is_shared or is_record(element) else element.alignment)
    kind, sizes = Array(element, len(extents)), [str(each) for each in extents]
    if is_shared and extents == [0]:
        b.unit.declarations[
            "extern __attribute__((shared, aligned(128))) char dynamic_shared[];"
        ] = None
        size = b.declare("unsigned")
        b.emit(f'asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"({size}));')
        return b.let(kind, f"({c}*)dynamic_shared", f"{size} / {element.itemsize}", "1")
    if is_shared:
        name = b.unit.shared.setdefault((b.site, c, count), b.unit.new_name("shared"))
        declaration = f"__attribute__((shared, aligned({aligned}))) {c} {name}[{max(count, 1)}];"
        b.unit.declarations[declaration] = None
    else:
        b.storage[name] = (c, max(count, 1), aligned)
    return Value(kind, (name, *sizes, *packed_strides(sizes)))


def _space(name: str) -> SimpleNamespace:
    def array(b: Builder, shape: Value, dtype: Value, alignment: Value = NONE) -> Value:
        return _allocate(b, name == "shared", shape, dtype, alignment)

    return SimpleNamespace(array=Intrinsic(array, f"{name}.array"))


def _array_like(b: Builder, ary: Value) -> Value:
    if not isinstance(ary.type, Array) or ary.type.is_writable:
        raise Refusal("const.array_like takes a NumPy array from outside the kernel")
    return ary


shared, local = _space("shared"), _space("local")
const = SimpleNamespace(array_like=Intrinsic(_array_like, "const.array_like"))


def _built_in(name: str, result: Scalar | None, code: str, *parameters: Scalar) -> Intrinsic:
    def lower(b: Builder, *values: Value) -> Value:
        if name == "syncwarp" and not values:
            values = (integer(0xFFFFFFFF),)
        if len(values) != len(parameters):
            raise Refusal(f"{name}() takes {len(parameters)} arguments, not {len(values)}")
        pairs = zip(values, parameters, strict=True)
        text = code.format(
            *(b.code(value, kind, f"an argument of {name}", "biu") for value, kind in pairs)
        )
        if result:
            return b.let(result, text)
        b.emit(f"{text};")
        return NONE

    return Intrinsic(lower, name)


_FLAG = INT32.within(0, 1)
syncthreads = _built_in("syncthreads", None, "__syncthreads()")
syncthreads_count = _built_in(
    "syncthreads_count", INT32.within(0, 1024), "__nvvm_bar0_popc({})", BOOL
)
syncthreads_and = _built_in("syncthreads_and", _FLAG, "__nvvm_bar0_and({})", BOOL)
syncthreads_or = _built_in("syncthreads_or", _FLAG, "__nvvm_bar0_or({})", BOOL)
syncwarp = _built_in("syncwarp", None, "__nvvm_bar_warp_sync({})", UINT32)
threadfence = _built_in("threadfence", None, "__nvvm_membar_gl()")
threadfence_block = _built_in("threadfence_block", None, "__nvvm_membar_cta()")
threadfence_system = _built_in("threadfence_system", None, "__nvvm_membar_sys()")
all_sync = _built_in("all_sync", BOOL, "__nvvm_vote_all_sync({}, {})", UINT32, BOOL)
any_sync = _built_in("any_sync", BOOL, "__nvvm_vote_any_sync({}, {})", UINT32, BOOL)
eq_sync = _built_in("eq_sync", BOOL, "__nvvm_vote_uni_sync({}, {})", UINT32, BOOL)
ballot_sync = _built_in("ballot_sync", UINT32, "__nvvm_vote_ballot_sync({}, {})", UINT32, BOOL)
activemask = _built_in("activemask", UINT32, "__nvvm_activemask()")
lanemask_lt = _built_in("lanemask_lt", UINT32, "__nvvm_read_ptx_sreg_lanemask_lt()")
nanosleep = _built_in("nanosleep", None, 'asm volatile("nanosleep.u32 %0;" : : "r"({}))', UINT32)


def _shuffle(name: str, mode: str) -> Intrinsic:
    def lower(b: Builder, mask: Value, value: Value, lane: Value) -> Value:
        value, kind = b.number(value, f"the value of {name}", "biuf")
        kind = scalar(kind.name)
        lanes, source = b.code(mask, UINT32, "a mask", "iu"), b.code(lane, INT32, "a lane", "iu")
        is_single = kind.kind == "f" and kind.name != "f8"
        move = f"__nvvm_shfl_sync_{mode}_{'f32' if is_single else 'i32'}({lanes}, word, {source}, {0 if mode == 'up' else 31})"
        given = convert(value, kind).code
        if is_single:
            return b.let(kind, move.replace("word", given))
        return b.let(kind, f"py::shuffle({given}, [=](int word) {{ return {move}; }})")

    return Intrinsic(lower, name)


shfl_sync, shfl_xor_sync = _shuffle("shfl_sync", "idx"), _shuffle("shfl_xor_sync", "bfly")
shfl_up_sync, shfl_down_sync = _shuffle("shfl_up_sync", "up"), _shuffle("shfl_down_sync", "down")


def _matching(b: Builder, mask: Value, value: Value) -> str:
    value, kind = b.number(value, "the value to match", "biuf")
    wide = scalar("f8" if kind.kind == "f" else "i8")
    bits = f"__builtin_bit_cast(long, {convert(value, wide).code})"
    return f"{b.code(mask, UINT32, 'a mask', 'iu')}, {bits}"


@Intrinsic
def match_any_sync(b: Builder, mask: Value, value: Value) -> Value:
    return b.let(UINT32, f"__nvvm_match_any_sync_i64({_matching(b, mask, value)})")


@Intrinsic
def match_all_sync(b: Builder, mask: Value, value: Value) -> Value:
    flag = b.declare("int")
    lanes = b.let(UINT32, f"__nvvm_match_all_sync_i64p({_matching(b, mask, value)}, &{flag})")
    return pack([lanes, b.let(BOOL, flag)])


def _of_bits(name: str, code: str) -> Intrinsic:
    def lower(b: Builder, x: Value) -> Value:
        x, kind = b.number(x, f"the argument of {name}", "iu")
        bits = 8 * kind.dtype.itemsize
        text = code.format(x=convert(x, scalar(f"u{bits // 8}")).code, bits=bits)
        return b.let(scalar(kind.name) if name == "brev" else kind.within(0, 64), text)

    return Intrinsic(lower, name)


popc = _of_bits("popc", "__builtin_popcountg({x})")
clz = _of_bits("clz", "__builtin_clzg({x}, {bits})")
ffs = _of_bits("ffs", "__builtin_ctzg({x}, -1) + 1")
brev = _of_bits("brev", "__builtin_bitreverse{bits}({x})")
fma, cbrt = Intrinsic(of_reals("fma", 3), "fma"), Intrinsic(of_reals("cbrt", 1), "cbrt")


@Intrinsic
def selp(b: Builder, test: Value, first: Value, second: Value) -> Value:
    kind = unify(first.type, second.type)
    if isinstance(kind, Conflict):
        raise Refusal(f"the result of selp is {kind}")
    pairs = zip(convert(first, kind).parts, convert(second, kind).parts, strict=True)
    return b.let(kind, *(f"{b.truth(test).code} ? {x} : {y}" for x, y in pairs))


@Intrinsic
def literal_unroll(b: Builder, items: Value) -> Value:
    """Every loop over a tuple is unrolled anyway."""
    return items


_WORDS, _REALS = ("i4", "u4", "i8", "u8"), ("f4", "f8")
_ATOMICS = {
    **dict.fromkeys(("add", "sub"), (*_WORDS, *_REALS, "f2")),
    **dict.fromkeys(("max", "min", "nanmax", "nanmin", "exch"), (*_WORDS, *_REALS)),
    **dict.fromkeys(("and_", "or_", "xor", "cas"), _WORDS),
    **dict.fromkeys(("inc", "dec"), ("u4", "u8")),
}


def _update(b: Builder, name: str, ary: Value, idx: Value, *values: Value) -> Value:
    ary = ary.present
    if not isinstance(ary.type, Array) or not ary.type.is_writable:
        raise Refusal(f"atomic.{name} takes a writable array and an index, not {ary.type}")
    kind = scalar_of(ary.type.dtype)
    if kind.name not in _ATOMICS[name]:
        allowed = ", ".join(str(scalar(each)) for each in _ATOMICS[name])
        raise Refusal(f"atomic.{name} takes an array of {allowed}, not of {kind}")
    element = locate(b, ary, idx if is_sequence(idx) else b.whole(idx, "an index"))
    if axes_of(element)[0].rank:
        raise Refusal(f"atomic.{name} needs an index for each axis of a {ary.type}")
    codes = [b.code(value, kind, f"the value of atomic.{name}", "biuf") for value in values]
    operation, sign = ("add", "-") if name == "sub" else (name, "")
    return b.let(
        kind, f"__pythonAtomic_{operation}<{kind.c}>({element.code}, {sign}{', '.join(codes)})"
    )


def _atomic(name: str) -> Lowering:
    return lambda b, ary, idx, val: _update(b, name, ary, idx, val)


_LOWERED: dict[str, Lowering] = {
    **{name: _atomic(name) for name in _ATOMICS},
    "cas": lambda b, ary, idx, old, val: _update(b, "cas", ary, idx, old, val),
    "compare_and_swap": lambda b, ary, old, val: _update(b, "cas", ary, integer(0), old, val),
}
atomic = SimpleNamespace(
    **{name: Intrinsic(each, f"atomic.{name}") for name, each in _LOWERED.items()}
)


def _sync_grid(b: Builder) -> Value:
    b.unit.headers.add("cooperative_groups.h")
    b.emit("cooperative_groups::this_grid().sync();")
    return NONE


_GRID_GROUP = SimpleNamespace(sync=Intrinsic(_sync_grid, "cg.sync"))
cg = SimpleNamespace(
    this_grid=Intrinsic(lambda b: Value(Known(_GRID_GROUP)), "cg.this_grid"), sync=_GRID_GROUP.sync
)

_VECTORS: Any = {
    count: collections.namedtuple(f"vector{count}", ["x", "y", "z", "w"][:count])
    for count in (1, 2, 3, 4)
}


def vector(name: str, element: Scalar, count: int) -> Intrinsic:
    """Such as float32x3. It is a named tuple."""

    def lower(b: Builder, *values: Value) -> Value:
        items = [item for value in values for item in (value if is_sequence(value) else [value])]
        if len(items) != count:
            raise Refusal(f"{name} takes {count} numbers, not {len(items)}")
        return pack([b.cast(item, element) for item in items], _VECTORS[count])

    return Intrinsic(lower, name)


@lowers(Texture)
def _look_up(b: Builder, texture: Value, *coordinates: Value) -> Value:
    kind = texture.type
    assert isinstance(kind, Texture)
    if len(coordinates) != kind.rank:
        raise Refusal(f"a {kind} takes {kind.rank} coordinates, not {len(coordinates)}")
    b.unit.headers.add("vector_types.h")
    channel, count = scalar_of(kind.texel.value), kind.texel.channels
    c = (
        channel.c
        if count == 1
        else {"f": "float", "i": "int", "u": "uint"}[channel.kind] + str(count)
    )
    codes = ", ".join(b.code(each, FLOAT32, "a coordinate", "biuf") for each in coordinates)
    texel = b.declare(c)
    b.emit(f"{texel} = tex{kind.rank}D<{c}>({texture.code}, {codes});")
    if count == 1:
        return Value(channel, (texel,))
    return pack([b.let(channel, f"{texel}.{name}") for name in "xyzw"[:count]], _VECTORS[count])


def _marked(name: str, wanted: str) -> Intrinsic:
    def lower(b: Builder, value: Value, *pairs: Value) -> Value:
        kind = real_type(b, name, value)
        if kind.name not in _REALS or len(pairs) % 2 or (pairs and name == "stop_gradient"):
            raise Refusal(f"{name} takes {wanted}")
        b.unit.headers.add("cuvee/grad.hpp")
        codes = ", ".join(
            b.code(each, kind, f"an argument of {name}", "biuf") for each in (value, *pairs)
        )
        return b.let(kind, f"cuvee::{name}({codes})")

    return Intrinsic(lower, name)


stop_gradient = _marked("stop_gradient", "a float32 or float64")
with_derivative = _marked("with_derivative", "a real value, and pairs of an input and a slope")
