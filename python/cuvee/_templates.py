"""Writes a launch of a kernel template, from which Clang deduces the instance."""

import re
from collections.abc import Sequence

import numpy as np

from ._arguments import Argument, Data, Group, Number, leaves_of
from ._binding import Description, signature, spell, spell_dtype

_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "cuvee::Texture": "cuvee/texture.hpp",
}


def spell_explicit(argument: object) -> str:
    """A template argument: C++ text, an integer, a bool or a dtype."""
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, str | int | np.integer):
        return str(argument)
    if isinstance(argument, type | np.dtype):
        return spell_dtype(np.dtype(argument))
    if str(argument).startswith("torch."):
        name = str(argument).removeprefix("torch.")
        return "__nv_bfloat16" if name == "bfloat16" else spell_dtype(np.dtype(name))
    raise TypeError(f"{argument!r} cannot be a template argument")


def _words(parameter: Description) -> set[str]:
    return set(re.findall(r"\w+", parameter["pattern"]))


def _priority(number: Number) -> tuple[bool, int, bool]:
    """Of the numbers that are given for one template parameter, the greatest decides it."""
    return not number.is_weak, "biufc".find(number.dtype.kind), not number.is_small


class Instantiation:
    """`source` goes after the module's own. `arguments` are to be bound to the instance."""

    def __init__(
        self, pattern: Description, explicit: Sequence[str], arguments: Sequence[Argument]
    ) -> None:
        self._structs: list[str] = []
        pairs = self._pair(pattern, arguments)
        self.arguments = [argument for _, argument in pairs]
        # Arrays decide template parameters first, then the tuples for structs, and then numbers.
        names = set(pattern["names"])
        after_arrays = set(pattern["names"][len(explicit) :]).difference(
            *(_words(parameter) for parameter, each in pairs if isinstance(each, Data))
        )
        after_tuples = after_arrays.difference(
            *(_words(parameter) for parameter, each in pairs if isinstance(each, Group))
        )

        types: list[str] = []
        passed = []
        for parameter, argument in pairs:
            text = parameter["pattern"]
            is_own = parameter["is_pack"] or text.endswith("auto")
            kind, code = "", "{}"  # From which nothing is deduced.
            if not parameter["is_dependent"]:
                code = "cuvee_any()"
            elif isinstance(argument, Data) and argument.rank == 0 and text in names:
                kind = spell_dtype(argument.element)
            elif is_own or isinstance(argument, Data):
                kind = self._spell(argument, text)
            elif isinstance(argument, Number) and text in after_tuples:
                rivals = [each for other, each in pairs if other["pattern"] == text]
                kind = self._spell(max((n for n in rivals if isinstance(n, Number)), key=_priority))
            elif text in after_arrays and not isinstance(argument, Number):
                kind = self._spell(argument)
            elif isinstance(argument, Group) and _words(parameter) & after_arrays:
                items = ", ".join(f"cuvee_type<{self._spell(item)}>()" for item in argument.items)
                code = f"{text.removeprefix('struct ').partition('<')[0]}{{{items}}}"
            if kind:
                code = f"cuvee_{len(types)}"
                types.append(f"{kind} {code}")
            passed.append(code)

        chosen = f"{pattern['name']}<{', '.join(explicit)}>"
        text = "\n".join(
            [
                "struct cuvee_any { template <class T> operator T() const; };",
                "template <class T> using cuvee_type = T;",
                *self._structs,
                f"void cuvee_choose({', '.join(types)}) {{",
                f"  {chosen}<<<1, 1>>>({', '.join(passed)});",
                "}",
            ]
        )
        self.headers = [header for name, header in _HEADERS.items() if name in text]
        self.source = f'\n#line 1 "(the launch from Python)"\n{text}\n'

    @staticmethod
    def _pair(
        pattern: Description, arguments: Sequence[Argument]
    ) -> list[tuple[Description, Argument]]:
        parameters = pattern["parameters"]
        pairs: list[tuple[Description, Argument]] = []
        pending = list(reversed(arguments))
        for parameter in parameters:
            if parameter["is_pack"]:
                pairs += [(parameter, leaf) for leaf in leaves_of(pending[::-1])]
                pending = []
                continue
            while parameter["is_scalar"] and pending and isinstance(group := pending[-1], Group):
                pending[-1:] = reversed(group.items)
            if not pending:
                raise TypeError(f"{signature(pattern)} needs more than {len(pairs)} arguments")
            pairs.append((parameter, pending.pop()))
        if extra := len(list(leaves_of(pending))):
            raise TypeError(
                f"{signature(pattern)} takes {len(pairs)} arguments, not {len(pairs) + extra}"
            )
        return pairs

    def _spell(self, argument: Argument, pattern: str = "") -> str:
        if isinstance(argument, Group):
            names = argument.names or [f"_{index}" for index in range(len(argument.items))]
            kinds = [self._spell(item) for item in argument.items]
            fields = "".join(f" {kind} {name};" for kind, name in zip(kinds, names, strict=True))
            self._structs.append(f"struct cuvee_tuple_{len(self._structs)} {{{fields} }};")
            return f"cuvee_tuple_{len(self._structs) - 1}"
        if isinstance(argument, Data) and (view := re.search(r"\bView<(const )?", pattern)):
            return f"cuvee::View<{view[1] or ''}{spell_dtype(argument.element)}>"
        if isinstance(argument, Number) and argument.is_small:
            return "int"
        return spell(argument)
