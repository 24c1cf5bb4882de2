"""The race as an SVG bar chart."""

from html import escape

from .race import TARGETS, Figures
from .report import number

NAMES, PANEL, BAR, ROW, TOP = 150, 235, 170, 28, 48


def chart(results: dict[str, Figures]) -> str:
    width, height = NAMES + PANEL * len(TARGETS), TOP + ROW * len(results) + 10
    # With a background of its own, it reads on a dark page too.
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>']

    def text(x: float, y: float, words: str, *, bold: bool, anchor: str = "start") -> None:
        weight = "bold" if bold else "normal"
        parts.append(
            f'<text x="{x:.0f}" y="{y}" font-weight="{weight}" text-anchor="{anchor}">{escape(words)}</text>'
        )

    for row, name in enumerate(results):
        text(NAMES - 12, TOP + ROW * row + 14, name, bold=name == "reckon", anchor="end")
    for column, target in enumerate(TARGETS):
        left, most = NAMES + PANEL * column, max(map(target.of, results.values()))
        text(left, TOP - 18, f"{target.name}, {target.unit}", bold=True)
        for row, (name, figures) in enumerate(results.items()):
            top, length = TOP + ROW * row, max(1, BAR * target.of(figures) / most)
            colour = "#0969da" if name == "reckon" else "#afb8c1"
            parts.append(
                f'<rect x="{left}" y="{top}" width="{length:.1f}" height="18" fill="{colour}"/>'
            )
            text(left + length + 6, top + 14, number(target.of(figures)), bold=name == "reckon")
    style = 'font-family="sans-serif" font-size="13" fill="#1f2328"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>'
    return "\n".join([opening, *parts, "</svg>", ""])
