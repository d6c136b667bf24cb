"""Tables for a terminal and for a notebook."""

import html
from collections.abc import Sequence

MOST_ROWS = 60
Row = dict[str, object]


def _cells(rows: Sequence[Row]) -> list[list[str]]:
    shown = rows[:MOST_ROWS]
    names = [name for name in (shown[0] if shown else ()) if any(row[name] not in (None, "") for row in shown)]
    return [names, *(["" if row[name] is None else str(row[name]) for name in names] for row in shown)]


def _rest(rows: Sequence[Row], total: int | None) -> list[str]:
    left_out = (len(rows) if total is None else total) - MOST_ROWS
    return [f"and {left_out} more"] if left_out > 0 else []


def as_text(title: Sequence[str], rows: Sequence[Row], total: int | None = None) -> str:
    cells = [[cell.replace("\n", "; ") for cell in line] for line in _cells(rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
    return "\n".join([*title, *lines, *_rest(rows, total)])


def as_html(title: Sequence[str], rows: Sequence[Row], total: int | None = None) -> str:
    def tags(name: str, texts: Sequence[str]) -> str:
        style = 'style="text-align: left; white-space: pre-wrap"'
        return "".join(f"<{name} {style}>{html.escape(text)}</{name}>" for text in texts)

    names, *lines = _cells(rows)
    table = f"<tr>{tags('th', names)}</tr>" + "".join(f"<tr>{tags('td', line)}</tr>" for line in lines)
    # The class keeps Jupyter from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore">{tags("p", title)}<table>{table}</table>{tags("p", _rest(rows, total))}</div>'
