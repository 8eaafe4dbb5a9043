#!/usr/bin/python3
"""Checks the rules of doc/architecture.md on references between source files, by reading the objects' symbols.

Usage: scripts/layers.py BUILD_DIRECTORY, where the program has been built.
"""
import subprocess
import sys
from pathlib import Path

# Lowest first. A file may refer to its own folder and to those of lower layers. Within a layer, folders may refer to
# one another only in one direction, which the check for cycles sees to.
LAYERS = ["base", "config wire sql stats auth net", "query", "pool", "link",
          "begin cancel catalog console dial login prepared rewrite rules sequences session tally",
          "relay", "admin", "handover", "app", "main.c"]
LARGEST_CYCLE = 10

Graph = dict[str, set[str]]


def folder(file: str) -> str:
    return file.split("/")[0]


def read_references(build: Path) -> dict[tuple[str, str], str]:
    """For each pair of files of which the first uses the second, one of the symbols that it uses."""
    source = Path(__file__).resolve().parents[1] / "src"
    defined, used = {}, []
    for file in sorted(str(path.relative_to(source)) for path in source.rglob("*.c")):
        listing = subprocess.check_output(["nm", "--portability", "--extern-only", build / "src" / (file[:-1] + "o")])
        for symbol, kind, *_ in map(str.split, listing.decode().splitlines()):
            if kind == "U":
                used.append((file, symbol))
            else:
                defined[symbol] = file
    return {(file, defined[symbol]): symbol for file, symbol in used if symbol in defined}


def reachable(graph: Graph, start: str) -> set[str]:
    seen, due = {start}, [start]
    while due:
        fresh = graph.get(due.pop(), set()) - seen
        seen |= fresh
        due += fresh
    return seen


def cycles(pairs: list[tuple[str, str]]) -> list[list[str]]:
    """The groups of two or more in which each reaches all the others, largest first."""
    graph: Graph = {}
    for user, provider in pairs:
        graph.setdefault(user, set()).add(provider)
    reach = {node: reachable(graph, node) for node in graph}
    groups = {frozenset(other for other in reach[node] if node in reach.get(other, ())) for node in graph}
    return sorted((sorted(group) for group in groups if len(group) > 1), key=len, reverse=True)


def main(build: Path) -> int:
    level = {name: index for index, layer in enumerate(LAYERS) for name in layer.split()}
    references = read_references(build)
    file_cycles = cycles(list(references))
    folders = {folder(file) for pair in references for file in pair}
    faults = [f"src/{name} is in no layer" for name in folders - level.keys()]
    faults = faults or [f"{user} refers up to {symbol} in {provider}" for (user, provider), symbol in references.items()
                        if level[folder(user)] < level[folder(provider)]]
    for group in cycles([(folder(user), folder(provider)) for user, provider in references]):
        faults.append(f"these folders refer to one another: {' '.join(group)}")
    faults += [f"a cycle has {len(cycle)} files: {' '.join(cycle)}" for cycle in file_cycles
               if len(cycle) > LARGEST_CYCLE]
    print(*faults or [f"The largest cycle has {max(map(len, file_cycles), default=0)} files."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
