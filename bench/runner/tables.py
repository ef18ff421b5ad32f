"""Markdown output."""

from collections.abc import Sequence


def print_heading(title: str) -> None:
    print(f"\n## {title}", flush=True)


def print_paragraph(text: str) -> None:
    print(f"\n{text}", flush=True)


def print_skipped(what: str, reason: Exception) -> None:
    print_paragraph(f"Skipped {what}: {reason}.")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is a label; the others are figures."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for label, *figures in (header, rule, *rows):
        cells = [label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]
        lines.append(f"| {' | '.join(cells)} |")
    print_paragraph("\n".join(lines))


def ratio(value: float) -> str:
    return f"{value:.2f}x"
