"""What a scenario found: tables, and targets beside their measured values. It is printed as Markdown."""
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Union

from figures import Figure
from measure import Standings
from routes import Route

Relation = Literal["at most", "at least", "under"]
RELATIONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
Cell = Union[str, float, Figure]


def show(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    value = cell.median if isinstance(cell, Figure) else cell
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 2 else 3
    return f"{value:,.{decimals}f}"


def spread(value: Figure) -> str:
    return f"{show(min(value.rounds))} to {show(max(value.rounds))}" if len(value.rounds) > 1 else ""


def table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """The first column is aligned to the left and the others to the right, also in a terminal."""
    lines = [list(header), *([show(cell) for cell in row] for row in rows)]
    widths = [max(2, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


@dataclass(frozen=True)
class Target:
    what: str
    measured: Figure
    relation: Relation
    bound: float

    @property
    def met(self) -> bool:
        return bool(RELATIONS[self.relation](self.measured.median, self.bound))


def target_table(targets: Sequence[Target]) -> str:
    return table(["Target", "Bound", "Measured", "Range of rounds", "Result"],
                 [[t.what, f"{t.relation} {t.bound:g}", t.measured, spread(t.measured),
                   "met" if t.met else "**missed**"] for t in targets])


@dataclass
class Findings:
    """doc/performance.md gets only two things: the races in `charted`, by title, and the rows in `compared`."""

    blocks: list[str] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    charted: dict[str, Standings] = field(default_factory=dict)
    compared: list[list[Cell]] = field(default_factory=list)

    def compare(self, what: str, ours: Figure, theirs: Figure) -> None:
        """A figure of pgtally's beside PgBouncer's, for someone who is choosing between them."""
        ratio = (ours / theirs).median
        self.compared.append([what, ours, theirs, f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:.2g}"])

    def note(self, text: str) -> None:
        self.blocks.append(text)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        self.blocks.append(table(header, rows))

    def standings(self, title: str, standings: Standings) -> None:
        rows: list[list[Cell]] = []
        for route, result in standings.items():
            pooler: list[Cell] = ["", ""] if route.program == "direct" else [result.cpu, result.memory]
            rows.append([route.label, result.tps, result.p50, result.p99, *pooler])
        self.table([title, "tps", "p50, ms", "p99, ms", "CPU, µs", "Memory, MB"], rows)

    def duels(self, ours: str, theirs: str, duels: dict[str, tuple[Figure, Figure]]) -> list[Figure]:
        """Adds a table of CPU costs, and returns their ratios."""
        self.table(["CPU on a shared core, µs", ours, theirs, "Ratio"],
                   [[name, a, b, a / b] for name, (a, b) in duels.items()])
        return [a / b for a, b in duels.values()]

    def round_trips(self, title: str, trips: dict[Route, tuple[float, float]]) -> None:
        self.table([title, "Round trips", "Delay as measured, ms"],
                   [[route.label, *pair] for route, pair in trips.items()])

    def target(self, what: str, measured: Figure, relation: Relation, bound: float) -> None:
        self.targets.append(Target(what, measured, relation, bound))

    def markdown(self) -> str:
        return "\n\n".join([*self.blocks, *([target_table(self.targets)] if self.targets else [])])
