"""Throughput as a bar chart in SVG."""
from html import escape

from findings import show
from measure import Standings

WIDTH, LABELS, BARS, LINE = 760, 250, 430, 24
COLOURS = {"direct": "#8c959f", "pgbouncer": "#d4a72c", "pgtally": "#0969da"}


def draw(races: dict[str, Standings]) -> str:
    """One group of bars for each race, all on one scale."""
    most = max(result.tps.median for standings in races.values() for result in standings.values())
    parts = []
    y = 0
    for title, standings in races.items():
        y += LINE + 8
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{escape(title)}: transactions per second</text>')
        for route, result in standings.items():
            y += LINE
            length = round(BARS * result.tps.median / most)
            parts += [f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(route.label)}</text>',
                      f'<rect x="{LABELS}" y="{y - 14}" width="{length}" height="18" fill="{COLOURS[route.program]}"/>',
                      f'<text x="{LABELS + length + 6}" y="{y}">{show(result.tps)}</text>']
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}" '
                      f'viewBox="0 0 {WIDTH} {y + LINE}" font-family="sans-serif" font-size="13" fill="#1f2328">',
                      '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
