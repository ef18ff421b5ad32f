from _cuvee import CompileError


class ArgumentError(TypeError, ValueError):
    """An array has the right type, but not the layout, device or writability that is needed."""

    __module__ = "cuvee"


class TypingError(CompileError, TypeError):
    """A Python kernel has a type error, or uses what kernels cannot."""

    __module__ = "cuvee"
