"""Puts the figures for choosing a pooler into doc/performance.md, between <!-- bench NAME --> and <!-- end -->."""
import re
from collections.abc import Collection
from pathlib import Path

import chart
from findings import Findings, table

PAGE = Path(__file__).resolve().parents[2] / "doc" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def comparison(found: Collection[Findings]) -> str:
    return table(["", "pgtally", "PgBouncer", "Ratio"], [row for findings in found for row in findings.compared])


def _fill(page: str, name: str, text: str) -> str:
    place = re.search(f"<!-- bench {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not place:
        raise ValueError(f'{PAGE} has no "<!-- bench {name} -->"')
    return f"{page[:place.start(1)]}\n{text}\n\n{page[place.end(1):]}"


def write(conditions: str, found: Collection[Findings]) -> None:
    races = {title: standings for findings in found for title, standings in findings.charted.items()}
    page = _fill(PAGE.read_text(), "conditions", conditions)
    page = _fill(page, "comparison", comparison(found))
    if races:
        CHART.write_text(chart.draw(races))
        page = _fill(page, "chart", f"![Transactions per second of each route]({CHART.name})")
    PAGE.write_text(page)
