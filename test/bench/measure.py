"""The ways to compare routes: taking turns on the whole machine, at once on one core, and by round trips."""
import contextlib
import math
import random
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from figures import Figure, figure
from pgbench import Load, Traffic, run_counted, steady
from routes import Route
from stage import Running, Stage

TURN_SECONDS = 0.16
SETTLING_SECONDS = 0.06  # is not measured: the queries that were caught by a stop end in it


@dataclass(frozen=True)
class Reading:
    time: float
    cpu: float
    server_cpu: float
    memory: int


@dataclass(frozen=True)
class Window:
    traffic: Traffic
    start: Reading
    end: Reading


class Result:
    """What a route did in each round, which is some windows. Latencies are in ms, `cpu` and `server_cpu` in µs per
    transaction and `memory` in MB."""

    def __init__(self, rounds: Sequence[Sequence[Window]]) -> None:
        done = [sorted(latency for w in windows for latency in w.traffic.latencies(w.start.time, w.end.time))
                for windows in rounds]
        if not all(done):
            raise RuntimeError("no transaction ended within a round")
        counts = figure(len(latencies) for latencies in done)
        self.tps = counts / figure(sum(w.end.time - w.start.time for w in windows) for windows in rounds)
        self.cpu = figure(sum(w.end.cpu - w.start.cpu for w in windows) for windows in rounds) / counts * 1e6
        self.server_cpu = figure(sum(w.end.server_cpu - w.start.server_cpu for w in windows)
                                 for windows in rounds) / counts * 1e6
        self.memory = figure(windows[-1].end.memory / 1e6 for windows in rounds)
        self.p50, self.p99 = (figure(latencies[len(latencies) * percent // 100] * 1e3 for latencies in done)
                              for percent in (50, 99))


Standings = dict[Route, Result]
_races: list[tuple[dict[Route, Load], Standings]] = []


def read(running: Running) -> Reading:
    return Reading(time.time(), running.cpu_seconds(), running.server_cpu_seconds(), running.memory_bytes())


def observe(running: Running, traffic: Traffic, seconds: float) -> Window:
    start = read(running)
    time.sleep(seconds)
    return Window(traffic, start, read(running))


def take_turn(stage: Stage, running: Running, load: Load, seconds: float) -> Window:
    with steady(stage, running, load) as traffic:
        return observe(running, traffic, seconds)


def race_in_turns(stage: Stage, load: Load, routes: Sequence[Route], rounds: int, seconds: float) -> Standings:
    """Each route has a round at a time, with new clients. It is for loads whose queries wait for seconds."""
    taken: dict[Route, list[list[Window]]] = {route: [] for route in routes}
    with contextlib.ExitStack() as stack:
        order = [stack.enter_context(stage.start(route)) for route in routes]
        for _ in range(rounds):
            for running in order:
                taken[running.route].append([take_turn(stage, running, load, seconds)])
            order.reverse()
    return {route: Result(taken[route]) for route in routes}


def race(stage: Stage, load: Load, routes: Sequence[Route], rounds: int = 0,
         own_loads: Mapping[Route, Load] | None = None) -> Standings:
    """Every route keeps its clients, and all but one's are stopped. The turns are so short that the machine's changes
    of speed meet all alike. An earlier race that had all the routes is not repeated."""
    loads = {route: (own_loads or {}).get(route, load) for route in routes}
    for earlier, standings in _races:
        if loads.items() <= earlier.items():
            return {route: standings[route] for route in routes}
    turns = math.ceil(stage.options.seconds / (TURN_SECONDS * load.sluggishness))
    taken: dict[Route, list[Window]] = {route: [] for route in routes}
    shuffle = random.Random(1).shuffle
    with contextlib.ExitStack() as stack:
        order = []
        for running in [stack.enter_context(stage.start(route)) for route in routes]:
            traffic = stack.enter_context(steady(stage, running, loads[running.route]))
            traffic.send(signal.SIGSTOP)
            order.append((running, traffic))
        for _ in range((rounds or stage.options.rounds) * turns):
            for running, traffic in order:
                traffic.send(signal.SIGCONT)
                time.sleep(SETTLING_SECONDS * load.sluggishness)
                taken[running.route].append(observe(running, traffic, stage.options.seconds / turns))
                traffic.send(signal.SIGSTOP)
            shuffle(order)
    _races.append((loads, {route: Result([windows[at:at + turns] for at in range(0, len(windows), turns)])
                           for route, windows in taken.items()}))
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
    first, second = (Result([[Window(traffic[side], start[side], end[side])] for start, end in pairwise(readings)])
                     for side in (0, 1))
    return first.cpu, second.cpu


def close_duel(stage: Stage, load: Load, ours: Route, theirs: Route) -> tuple[Figure, Figure]:
    """For bounds of a few per cent. One pair of processes can differ by as much, so there are four, in both orders."""
    pairs = [duel(stage, load, *(ours, theirs)[::order])[::order] for order in (1, -1, -1, 1)]
    first, second = (figure(value for pair in pairs for value in pair[side].rounds) for side in (0, 1))
    return first, second


def round_trips(stage: Stage, load: Load, route: Route) -> tuple[float, float]:
    """Round trips to the server for each transaction, and the time in ms for which the relay really held each request.
    After a warm-up, a long run less a short one, so that logins cancel. The count is rounded to a hundredth."""
    with stage.start(route.far_away()) as running:
        assert running.delay
        runs = [(run_counted(stage, running, load, each), running.delay.totals())
                for each in (10, 5, 55)]
    (_, warm), (few, short), (many, long) = runs
    trips = (long.round_trips - short.round_trips) - (short.round_trips - warm.round_trips)
    return round(trips / (many - few), 2), long.nanoseconds_held / long.pieces / 1e6
