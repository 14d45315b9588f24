"""The rows as a Markdown table, as JSON and as a chart."""

import json
import os
import platform
from dataclasses import asdict
from html import escape

from tests.benchmarks.harness import LIBRARIES


def amount(figure, unit):
    steps = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")]}[unit]
    size, name = next((step for step in steps if abs(figure) >= step[0]), steps[-1])
    return f"{float(f'{figure / size:.3g}'):g} {name}"


def label(name):
    return name.replace("_", "-")


def table(rows):
    """The ratio is the best peer's figure over toolkit's: above 1, toolkit wins."""
    names = [name for name in LIBRARIES if any(name in row.figures for row in rows)]
    lines = [["job", *map(label, names), "ratio", "goal"]]
    for row in rows:
        figures = [amount(row.figures[name], row.unit) if name in row.figures else "" for name in names]
        lines.append(
            [
                row.title,
                *figures,
                f"{row.ratio:.2f}x" if row.ratio else "",
                f"{row.goal}x" if row.goal else "",
            ]
        )
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(
        f"| {' | '.join([title.ljust(first), *map(str.rjust, cells, widths)])} |" for title, *cells in lines
    )


def as_json(rows):
    machine = {"platform": platform.platform(), "python": platform.python_version(), "cores": os.cpu_count()}
    results = [{**asdict(row), "best_peer": row.best_peer, "ratio": row.ratio} for row in rows]
    return json.dumps({"machine": machine, "rows": results}, indent=2) + "\n"


def chart(rows):
    """A bar for each ratio that has a goal. The line marks the fastest peer."""
    rows = [row for row in rows if row.goal and row.ratio]
    left, height = 240, 50 + 28 * len(rows)
    scale = 320 / max([1, *(row.ratio for row in rows)])
    bars = "".join(
        f'<text x="{left - 10}" y="{top + 14}" text-anchor="end">{escape(row.title)}</text>\n'
        f'<rect x="{left}" y="{top}" width="{row.ratio * scale:.0f}" height="20" fill="#4a86c5"/>\n'
        f'<text x="{left + max(row.ratio, 1) * scale + 8:.0f}" y="{top + 14}">'
        f"{row.ratio:.1f}x {label(row.best_peer)}</text>\n"
        for row, top in zip(rows, range(42, height, 28), strict=False)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" role="img" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="12" y="24" font-weight="bold">Speed of toolkit; the fastest peer is 1x, dashed</text>\n'
        f'{bars}<path d="M{left + scale:.0f} 36V{height - 8}" stroke="black" stroke-dasharray="3"/>\n</svg>\n'
    )
