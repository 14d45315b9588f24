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
        f"| {' | '.join([title.ljust(first), *map(str.rjust, cells, widths, strict=True)])} |"
        for title, *cells in lines
    )


def as_json(rows):
    machine = {"platform": platform.platform(), "python": platform.python_version(), "cores": os.cpu_count()}
    results = [{**asdict(row), "best_peer": row.best_peer, "ratio": row.ratio} for row in rows]
    return json.dumps({"machine": machine, "rows": results}, indent=2) + "\n"


def chart(rows):
    """A bar for each ratio that has a goal. The card behind it makes it legible on a dark page too."""
    rows = [row for row in rows if row.goal and row.ratio]
    left, right, height = 300, 640, 76 + 30 * len(rows)
    scale = (right - left) / max([1, *(max(row.ratio, row.goal) for row in rows)])
    shapes = [
        text(
            16,
            28,
            "How many times as fast toolkit is as the fastest peer",
            'font-size="15" font-weight="bold"',
        ),
        text(
            16,
            48,
            "The black mark is the goal; the dashed line is the peer named on the right, at 1x.",
            'fill="#59636e"',
        ),
    ]
    for row, top in zip(rows, range(68, height, 30), strict=False):
        is_met = row.ratio >= row.goal
        shapes += [
            text(left - 10, top + 14, row.title, 'text-anchor="end"'),
            f'<rect x="{left}" y="{top}" width="{row.ratio * scale:.0f}" height="18" '
            f'fill="{"#5b9bd5" if is_met else "#f0a04b"}"/>',
            f'<path d="M{left + row.goal * scale:.0f} {top - 3}v24" stroke="#1f2328" stroke-width="2"/>',
            text(right + 54, top + 14, f"{row.ratio:.2f}x", 'text-anchor="end" font-weight="bold"'),
            text(right + 66, top + 14, f"{'meets' if is_met else 'misses'} {row.goal}x"),
            text(right + 148, top + 14, label(row.best_peer), 'fill="#59636e"'),
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="900" viewBox="0 0 900 {height}" role="img" '
            'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
            "<title>The speed of toolkit at each job, against its goal</title>",
            f'<rect x="0.5" y="0.5" width="899" height="{height - 1}" rx="6" fill="white" stroke="#d1d9e0"/>',
            *shapes,
            f'<path d="M{left + scale:.0f} 60V{height - 12}" stroke="#59636e" stroke-dasharray="3"/>',
            "</svg>\n",
        ]
    )


def text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
