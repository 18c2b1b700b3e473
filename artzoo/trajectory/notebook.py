"""HTML representations for notebooks, generated without matplotlib."""

import html
from collections.abc import Mapping

import numpy as np

WIDTH, HEIGHT = 480, 24  # sparkline size in pixels


def _format_sparkline(values: np.ndarray) -> tuple[str, str]:
    """Return an SVG line and the value range. Long channels are reduced to a minimum and maximum per pixel."""
    values = np.where(np.isfinite(values), values, np.nan)
    if np.isnan(values).all():
        return "", "no values"
    if len(values) > 2 * WIDTH:
        starts = np.arange(WIDTH) * len(values) // WIDTH
        values = np.column_stack([ufunc.reduceat(values, starts) for ufunc in (np.fmin, np.fmax)]).ravel()
    low, high = np.nanmin(values), np.nanmax(values)
    xs, ys = np.linspace(0, WIDTH, len(values)), 1 + (HEIGHT - 2) * (high - values) / (high - low or 1)
    commands = "".join(
        f"{'M' if np.isnan(previous_y) else 'L'}{x:.1f} {y:.1f}"
        for x, y, previous_y in zip(xs, ys, [np.nan, *ys], strict=False)
        if not np.isnan(y)
    )
    path = f'<path d="{commands}" fill="none" stroke="currentColor"/>'
    return f'<svg width="{WIDTH}" height="{HEIGHT}">{path}</svg>', f"{low:.1f} to {high:.1f}"


def format_table_html(caption: str, rows: Mapping[str, str | np.ndarray]) -> str:
    """Return a table with one row per key. Strings are escaped; arrays, shaped (frames,), become sparklines."""
    body = ""
    for name, value in rows.items():
        contents = [html.escape(value)] if isinstance(value, str) else _format_sparkline(value)
        cells = "".join(f'<td style="text-align:left">{content}</td>' for content in contents)
        body += f"<tr><th>{html.escape(name)}</th>{cells}</tr>"
    return f"<p>{html.escape(caption)}</p><table>{body}</table>"
