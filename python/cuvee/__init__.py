"""CUDA kernels, in C++ or Python, that run on a GPU or a CPU and have derivatives."""

import importlib
from typing import TYPE_CHECKING, Any

from _cuvee import CompileError, Error
from _cuvee import version as __version__

if TYPE_CHECKING:
    from . import array, cuda, raster
    from ._derivatives import backward, tangent, wrt
    from ._errors import ArgumentError, TypingError
    from ._kernel import Kernel
    from ._memory import DeviceArray
    from ._module import Module, compile, load
    from ._texture import Texture

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceArray",
    "Error",
    "Kernel",
    "Module",
    "Texture",
    "TypingError",
    "__version__",
    "array",
    "backward",
    "compile",
    "cuda",
    "load",
    "raster",
    "tangent",
    "wrt",
]

# Each is imported when it is first used, since NumPy takes longer to load than Cuvee does.
_HOMES = {
    "ArgumentError": "_errors",
    "DeviceArray": "_memory",
    "Kernel": "_kernel",
    "Module": "_module",
    "Texture": "_texture",
    "TypingError": "_errors",
    "backward": "_derivatives",
    "compile": "_module",
    "load": "_module",
    "tangent": "_derivatives",
    "wrt": "_derivatives",
}

Error.__module__ = CompileError.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cuvee' has no attribute '{name}'")
    module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return __all__
