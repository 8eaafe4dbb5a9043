"""Puts findings into doc/performance.md, each between the markers <!-- bench NAME --> and <!-- end -->."""
import re
from pathlib import Path

import chart
from findings import Findings

PAGE = Path(__file__).resolve().parents[2] / "doc" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def _fill(page: str, name: str, text: str) -> str:
    place = re.search(f"<!-- bench {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    return f"{page[:place.start(1)]}\n{text}\n\n{page[place.end(1):]}" if place else page


def write(conditions: str, found: dict[str, Findings]) -> None:
    """Scenarios that the page has no markers for are left out. Figures of those that did not run stay as they are."""
    page = _fill(PAGE.read_text(), "conditions", conditions)
    for name, findings in found.items():
        page = _fill(page, name, findings.markdown())
        if findings.charted:
            CHART.write_text(chart.draw(findings.charted))
            page = _fill(page, "chart", f"![Transactions per second of each route]({CHART.name})")
    PAGE.write_text(page)
