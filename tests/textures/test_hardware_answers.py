"""Both devices against what an NVIDIA H200 answered to the same program, built by nvcc."""

import lzma

import numpy as np
import protocol
from cases import all_cases
from record import ANSWERS, PROGRAM, answers_of


def tolerance(case):
    if case.action == protocol.WITH_GRADIENTS:
        return 2 / 256  # Of a level.
    filters = (case.linear or case.level_linear) and case.action < protocol.FETCH
    texel_range = 1 if case.dtype[0] == "u" else 2
    return 1e-4 * texel_range if filters else None


def agrees(case, actual, expected):
    if tolerance(case) is None:
        return np.array_equal(actual, expected)
    return np.allclose(actual.view("f4"), expected.view("f4"), 0, tolerance(case), equal_nan=True)


def test_answers_are_the_hardwares(on_device):
    cases = all_cases()
    output = answers_of(["cuvee", "run", PROGRAM], cases, env=on_device.environment)
    recorded = lzma.decompress(ANSWERS.read_bytes())
    assert len(output) == len(recorded)
    pairs = zip(*(protocol.split_answers(cases, side) for side in (output, recorded)), strict=True)
    wrong = [
        case.name
        for (case, status, actual), (_, wanted_status, expected) in pairs
        if not np.array_equal(status, wanted_status) or not agrees(case, actual, expected)
    ]
    assert not wrong
