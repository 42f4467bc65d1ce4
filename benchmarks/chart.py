"""Every case's ratio as a dot, in a row for its suite, as SVG."""

import math
from collections.abc import Mapping
from html import escape
from typing import Any

_LEFT, _WIDTH, _ROW = 90, 640, 34
_TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)


def _x(ratio: float) -> float:
    inside = min(max(ratio, _TICKS[0]), _TICKS[-1])
    return round(_LEFT + _WIDTH * math.log2(inside / _TICKS[0]) / (len(_TICKS) - 1), 1)


def svg(suites: Mapping[str, Any]) -> str:
    rated = {name: suite for name, suite in suites.items() if suite.get("geometric_mean")}
    bottom = _ROW * len(rated) + 10
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for tick in _TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        parts += [
            f'<path d="M{_x(tick)} 5V{bottom}" stroke="{colour}"/>',
            f'<text x="{_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}x</text>',
        ]
    for row, (name, suite) in enumerate(rated.items()):
        y = _ROW * row + 25
        parts.append(f'<text x="5" y="{y + 4}">{escape(name)}</text>')
        for number, case in enumerate(case for case in suite["cases"] if case["ratio"]):
            colour = "#c22" if case["ratio"] < 0.9 else "#27b"
            place = f'cx="{_x(case["ratio"])}" cy="{y + number * 7 % 17 - 8}"'
            title = f"<title>{escape(case['case'])}</title>"
            parts.append(f'<circle {place} r="3" fill="{colour}" opacity=".7">{title}</circle>')
        mean = f"M{_x(suite['geometric_mean'])} {y - 13}v26"
        parts.append(f'<path d="{mean}" stroke="black" stroke-width="3"/>')
    legend = "The fastest peer's time over opsmith's. A bar is a geometric mean; red is below 0.9x."
    parts.append(f'<text x="{_LEFT}" y="{bottom + 38}">{escape(legend)}</text>')
    size = f'width="{_LEFT + _WIDTH + 25}" height="{bottom + 48}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
