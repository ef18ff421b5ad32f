"""Writes a launch of a kernel template, from which Clang deduces the instance."""

import re
from collections.abc import Sequence

import numpy as np

from ._arguments import Argument, Data, Fixed, Group, Number, leaves_of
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


def _is_weak(argument: Argument) -> bool:
    return isinstance(argument, Number) and argument.is_weak


class Instantiation:
    """`source` goes after the module's own. `arguments` are to be bound to the instance."""

    def __init__(
        self, pattern: Description, explicit: Sequence[str], arguments: Sequence[Argument]
    ) -> None:
        self._structs: list[str] = []
        pairs = self._pair(pattern, arguments)
        self.arguments = [argument for _, argument in pairs]
        # Python's numbers decide a template parameter only where nothing else does.
        decided = set(pattern["names"][: len(explicit)])
        for parameter, argument in pairs:
            if not _is_weak(argument) and not isinstance(argument, Fixed | Group):
                decided.update(re.findall(r"\w+", parameter["pattern"]))
        widest: dict[str, str] = {}
        for parameter, argument in sorted(pairs, key=lambda pair: self._width(pair[1])):
            if _is_weak(argument):
                widest[parameter["pattern"]] = self._spell(argument)

        types: list[str] = []
        passed = []
        for parameter, argument in pairs:
            text, is_pack = parameter["pattern"], parameter["is_pack"]
            is_plain = text in pattern["names"] or text.endswith("auto")
            if not parameter["is_dependent"]:
                passed.append("cuvee_any()")
                continue
            if is_pack or text.endswith("auto"):
                kind = self._spell(argument, text)
            elif isinstance(argument, Data):
                kind = self._spell(argument, text)
                if argument.rank == 0 and is_plain:
                    kind = spell_dtype(argument.element)
            elif not is_plain or text in decided and not self._is_typed(argument):
                passed.append("{}")
                continue
            else:
                kind = widest[text] if _is_weak(argument) else self._spell(argument)
            passed.append(f"cuvee_{len(types)}")
            types.append(f"{kind} {passed[-1]}")

        chosen = f"{pattern['name']}<{', '.join(explicit)}>"
        text = "\n".join(
            [
                "struct cuvee_any { template <class T> operator T() const; };",
                *self._structs,
                f"void cuvee_choose({', '.join(types)}) {{",
                f"  {chosen}<<<1, 1>>>({', '.join(passed)});",
                "}",
            ]
        )
        self.headers = [header for name, header in _HEADERS.items() if name in text]
        self.source = f'\n#line 1 "(the launch from Python)"\n{text}\n'

    @staticmethod
    def _is_typed(argument: Argument) -> bool:
        return isinstance(argument, Number) and not argument.is_weak

    @staticmethod
    def _width(argument: Argument) -> tuple[int, bool]:
        if not isinstance(argument, Number):
            return 0, False
        return "biufc".find(argument.dtype.kind), not argument.is_small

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
            is_simple = re.search(
                r"\*|^(unsigned |long )*(int|long|float|double|size_t)$", parameter["pattern"]
            )
            while is_simple and pending and isinstance(group := pending[-1], Group):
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
