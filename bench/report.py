"""Figures as Markdown tables."""

import sys
from collections.abc import Sequence


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


def table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in [head, *rows]]
    lines.insert(1, "|" + "---|" * len(head))
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def share(part: float) -> str:
    """Rounded down, so that 100% is all."""
    return f"{int(part * 1000) / 10}%"
