import functools
import importlib
import sys
import threading
from collections.abc import Sequence
from types import ModuleType
from typing import Literal

import _cuvee

from ._arguments import Argument, decode
from ._plan import Plan

COMPILING = threading.RLock()


@functools.cache
def _autograd() -> ModuleType:
    return importlib.import_module("._autograd", __package__)


class Kernel(_cuvee.Dispatcher):
    """Launch it as `kernel[grid, block, stream, shared_bytes](arguments...)`."""

    __name__: str

    def _make_plan(self, arguments: Sequence[Argument], is_grid_small: bool) -> Plan:
        raise NotImplementedError

    def _plan(self, key: list[int]) -> Plan:
        with COMPILING:
            return self._make_plan(decode(key[1:]), bool(key[0]))

    def _run(self, call: _cuvee.Call) -> None:
        if call.requires_grad and sys.modules["torch"].is_grad_enabled():
            _autograd().launch(call)
        else:
            call.plan.run(call)

    def __call__(self, *arguments: object) -> object:
        raise ValueError(
            f"a kernel needs a launch configuration: {self.__name__}[grid, block](arguments...)"
        )

    def forall(
        self, threads: int, tpb: int = 0, stream: object = 0, sharedmem: int = 0
    ) -> "_cuvee.Launcher | _Nothing":
        """A launch in one dimension with at least this many threads, `tpb` to a block."""
        if threads < 0:
            raise ValueError(f"cannot launch {threads} threads")
        block = tpb or 256
        return self[-(-threads // block), block, stream, sharedmem] if threads else _Nothing()

    def show(self, what: Literal["ir", "asm", "gradient"], *arguments: object) -> str:
        """What the compiler makes of the kernel for such arguments, on their device."""
        plan: Plan = self[1, 1].bind(*arguments).plan
        return plan.program.show(plan.function, what)


class _Nothing:
    def __call__(self, *arguments: object) -> None:
        pass
