"""The native half of the package, from src/python."""

import enum
from collections.abc import Sequence
from typing import Any

version: str

class Error(RuntimeError): ...
class CompileError(Error): ...

class Reader(enum.Enum):
    INTEGER = 0
    SCALAR = 1
    CONSTANT = 2
    TUPLE = 3
    OWN = 4
    NUMPY = 5
    CUPY = 6
    EXCHANGE = 7
    PROTOCOL = 8
    ADAPTED = 9

class Array:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    _element: int
    _flags: int
    _stream: int
    _span: tuple[int, int]
    _gpu: int
    def __init__(
        self,
        address: int,
        shape: Sequence[int],
        strides: Sequence[int],
        element: object,
        gpu: int,
        is_writable: bool,
        stream: int,
        /,
    ) -> None: ...

class Function:
    writes_elsewhere: bool
    parameters: list[tuple[int, bool]]

class Program:
    on_gpu: bool
    def __init__(self, on_gpu: bool, flags: Sequence[str], /) -> None: ...
    def add(self, file: bytes, source: bytes, with_prelude: bool, /) -> tuple[str, str]: ...
    def add_with_host(self, file: str, source: str, function: str, /) -> int: ...
    def call_host(self, function: int, argument: int, arrays: Sequence[Array], /) -> None: ...
    def function(self, symbol: str, /) -> Function: ...
    def show(self, function: Function, what: str, /) -> str: ...
    def uses(self, function: Function, /) -> dict[tuple[int, int], tuple[bool, bool]]: ...
    def copy_variable(self, symbol: str, host: int, size: int, to_device: bool, /) -> None: ...

class Plan:
    is_direct: bool
    def __init__(
        self,
        program: Program,
        function: Function,
        steps: Sequence[tuple[int, int, int, int, int, int, str]],
        arrays: Sequence[int],
        written: Sequence[int],
        /,
    ) -> None: ...

class Call:
    plan: Any
    requires_grad: bool
    stream: int
    objects: list[Any]
    def array(self, leaf: int, /) -> Array: ...
    def replace(self, leaf: int, value: object, /) -> None: ...
    def move(self, leaf: int, distance: int, /) -> None: ...
    def let_go(self) -> None: ...
    def keep_order(self) -> None: ...
    def run(self) -> None: ...
    def differentiate(
        self, twins: dict[int, Any], real_sizes: dict[int, int], is_tangent: bool, /
    ) -> None: ...

class Launcher:
    kernel: Any
    def bind(self, *arguments: object) -> Call: ...
    def __call__(self, *arguments: object) -> None: ...

class Dispatcher:
    def __getitem__(self, configuration: tuple[Any, ...], /) -> Launcher: ...

def resource_path(name: str) -> str: ...
def prefers_gpu() -> bool: ...
def runtime_function(on_gpu: bool, name: str, /) -> int: ...
def key_of(*arguments: object) -> list[int]: ...
def read_array(value: object, /) -> tuple[Array, object, object] | None: ...
def export_array(array: Array, code: int, /) -> Any: ...
