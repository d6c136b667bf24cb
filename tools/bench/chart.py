"""Draws times as bars on a logarithmic scale, in SVG."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 170, 80, 40, 28


def time_text(microseconds: float) -> str:
    unit, scale = ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("µs", 1.0)
    return f"{microseconds / scale:.3g} {unit}"


def bar_chart(title: str, microseconds: dict[str, float], highlight: str) -> str:
    least = math.ceil(math.log10(min(microseconds.values()))) - 1
    most = math.ceil(math.log10(max(microseconds.values())))
    bottom = TOP + ROW * len(microseconds)

    def x_of(value: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log10(value) - least) / (most - least)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = ['<rect width="100%" height="100%" fill="white"/>', text(12, 24, title)]
    for tick in (10.0**power for power in range(least, most + 1)):
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x_of(tick), bottom + 18, time_text(tick), "middle"))
    for row, (name, value) in enumerate(microseconds.items()):
        y = TOP + ROW * row + 5
        colour = "#0b6bcb" if name == highlight else "#9aa4af"
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{x_of(value) - LEFT:.0f}" height="18" fill="{colour}"/>')
        parts += [text(LEFT - 8, y + 14, name, "end"), text(x_of(value) + 6, y + 14, time_text(value))]
    head = f'width="{WIDTH}" height="{bottom + 30}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>\n"])
