"""Blackman and Vigna's xoroshiro128+, with the same streams as `numba.cuda.random`."""

import math
from typing import Any

import numpy as np

from .._memory import DeviceArray
from ._dispatcher import jit
from ._host import device_array
from ._intrinsics import grid

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)

_JUMP = 0xD86B048B86AA9922_BEAC0467EBA5FACB  # The polynomial that makes 2^64 steps.
_WORD = 2**64 - 1


def _step(first: Any, second: Any) -> tuple[Any, Any]:
    """For Python's integers and for a kernel's."""
    second ^= first
    rotated = (first << 55 | first >> 9) & _WORD
    return rotated ^ second ^ (second << 14 & _WORD), (second << 36 | second >> 28) & _WORD


@jit(device=True)
def xoroshiro128p_next(states: Any, index: int) -> Any:
    state = states[index]
    result = state.s0 + state.s1
    state.s0, state.s1 = _step(state.s0, state.s1)
    return result


@jit(device=True)
def xoroshiro128p_uniform_float64(states: Any, index: int) -> Any:
    return (xoroshiro128p_next(states, index) >> 11) * 2.0**-53


@jit(device=True)
def xoroshiro128p_uniform_float32(states: Any, index: int) -> Any:
    return np.float32(xoroshiro128p_uniform_float64(states, index))


@jit(device=True)
def xoroshiro128p_normal_float32(states: Any, index: int) -> Any:
    length = math.sqrt(np.float32(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return length * math.cos(np.float32(2 * math.pi) * xoroshiro128p_uniform_float32(states, index))


@jit(device=True)
def xoroshiro128p_normal_float64(states: Any, index: int) -> Any:
    length = math.sqrt(-2 * math.log(np.float64(xoroshiro128p_uniform_float32(states, index))))
    return length * math.cos(2 * math.pi * xoroshiro128p_uniform_float32(states, index))


def _jump(state: int) -> int:
    first, second, total = state & _WORD, state >> 64, 0
    for bit in range(128):
        total ^= (_JUMP >> bit & 1) * (second << 64 | first)
        first, second = _step(first, second)
    return total


def _apply(images: list[int], state: int) -> int:
    total = 0
    for bit, image in enumerate(images):
        total ^= (state >> bit & 1) * image
    return total


@jit
def _leap(states: Any, seed: Any, start: int, powers: Any) -> None:
    """A jump is linear in the state's bits. `powers[k]` has each bit's image after 2^k jumps."""
    index = grid(1)
    if index >= len(states):
        return
    first = second = seed
    for power in range(len(powers)):
        if (start + index) >> power & 1:
            low = high = np.uint64(0)
            for bit in range(128):
                if (first if bit < 64 else second) >> (bit & 63) & 1:
                    low, high = low ^ powers[power, bit, 0], high ^ powers[power, bit, 1]
            first, second = low, high
    states[index] = first, second


def init_xoroshiro128p_states(
    states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> None:
    """Each state is 2^64 steps after the one before."""
    mixed = int(seed) + 0x9E3779B97F4A7C15 & _WORD  # SplitMix64.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> shift) * factor & _WORD
    powers = [[_jump(1 << bit) for bit in range(128)]]
    while 1 << len(powers) < subsequence_start + len(states):
        powers.append([_apply(powers[-1], image) for image in powers[-1]])
    table = np.array([[(image & _WORD, image >> 64) for image in row] for row in powers], np.uint64)
    _leap.forall(len(states), stream=stream)(states, np.uint64(mixed), subsequence_start, table)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> DeviceArray:
    states = device_array(n, xoroshiro128p_dtype)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states
