"""Reads the kernel drivers' output (common/driver.h) and compares digests (common/digest.h)."""

import math
from dataclasses import dataclass

from .commands import BenchmarkError

# The norm is a rounded sum, printed to nine digits, even when the result is exact.
NORM_ROUNDING = 1e-7


@dataclass(frozen=True)
class Result:
    workload: str
    milliseconds: float
    tolerance: float
    norm: float
    sums: tuple[float, ...]

    def agrees_with(self, other: "Result") -> bool:
        """Never true of a result that is all zeros or not finite, even against itself."""
        if not 0 < self.norm < math.inf:
            return False
        allowed = self.tolerance * self.norm
        return abs(self.norm - other.norm) <= allowed + NORM_ROUNDING * self.norm and all(
            abs(ours - theirs) <= allowed
            for ours, theirs in zip(self.sums, other.sums, strict=True)
        )

    def digest(self) -> str:
        return f"norm {self.norm:.9g}, sums {', '.join(f'{value:.12g}' for value in self.sums)}"


def parse_results(output: str, workloads: list[str]) -> list[Result]:
    results = []
    for line in output.splitlines():
        try:
            workload, *numbers = line.split()
            milliseconds, tolerance, norm, *sums = map(float, numbers)
        except ValueError as error:
            raise BenchmarkError(f"a driver printed {line!r}, which is not a result") from error
        results.append(Result(workload, milliseconds, tolerance, norm, tuple(sums)))
    if [result.workload for result in results] != workloads:
        raise BenchmarkError(
            f"a driver was asked for {', '.join(workloads)} and printed {output!r}"
        )
    return results
