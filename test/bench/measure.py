"""The two ways to compare routes: taking turns on the whole machine, and at once on one core."""
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from figures import Figure, figure
from pgbench import Load, Traffic, steady
from routes import Route
from stage import Running, Stage


@dataclass(frozen=True)
class Reading:
    time: float
    cpu: float
    memory: int


@dataclass(frozen=True)
class Window:
    traffic: Traffic
    start: Reading
    end: Reading


class Result:
    """What a route did in each window. Latencies are in ms, `cpu` in µs per transaction and `memory` in MB."""

    def __init__(self, windows: Sequence[Window]) -> None:
        rounds = [(w.traffic.latencies(w.start.time, w.end.time), w.start, w.end) for w in windows]
        self.tps = figure(len(latencies) / (end.time - start.time) for latencies, start, end in rounds)
        self.cpu = figure((end.cpu - start.cpu) * 1e6 / len(latencies) for latencies, start, end in rounds)
        self.memory = figure(end.memory / 1e6 for _, _, end in rounds)
        self.p50, self.p99 = (figure(latencies[len(latencies) * percent // 100] * 1e3 for latencies, _, _ in rounds)
                              for percent in (50, 99))


Standings = dict[Route, Result]
_races: list[tuple[Load, Standings]] = []


def read(running: Running) -> Reading:
    return Reading(time.time(), running.cpu_seconds(), running.memory_bytes())


def take_turn(stage: Stage, running: Running, load: Load, seconds: float) -> Window:
    with steady(stage, running, load) as traffic:
        start = read(running)
        time.sleep(seconds)
        return Window(traffic, start, read(running))


def race(stage: Stage, load: Load, routes: Sequence[Route], rounds: int = 0, seconds: float = 0) -> Standings:
    """The routes take turns, round after round. An earlier race that had them all is not repeated."""
    for earlier, standings in _races:
        if earlier == load and set(routes) <= set(standings):
            return {route: standings[route] for route in routes}
    windows: dict[Route, list[Window]] = {route: [] for route in routes}
    with contextlib.ExitStack() as stack:
        order = [stack.enter_context(stage.start(route)) for route in routes]
        for _ in range(rounds or stage.options.rounds):
            for running in order:
                windows[running.route].append(take_turn(stage, running, load, seconds or stage.options.seconds))
            order.reverse()
    _races.append((load, {route: Result(windows[route]) for route in routes}))
    return _races[-1][1]


def duel(stage: Stage, load: Load, ours: Route, theirs: Route, their_load: Load | None = None) -> tuple[Figure, Figure]:
    """CPU per transaction, in µs, of two poolers that run at once on one core, each with a pgbench of its own."""
    with stage.on_one_core([ours, theirs]) as pair, contextlib.ExitStack() as stack:
        loads = (load, their_load or load)
        traffic = [stack.enter_context(steady(stage, *side)) for side in zip(pair, loads)]
        readings = [[read(running) for running in pair]]
        for _ in range(stage.options.rounds):
            time.sleep(stage.options.seconds)
            readings.append([read(running) for running in pair])
    first, second = (Result([Window(traffic[side], start[side], end[side]) for start, end in pairwise(readings)])
                     for side in (0, 1))
    return first.cpu, second.cpu
