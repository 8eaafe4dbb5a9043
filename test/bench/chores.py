"""What a reload, a scrape and a report cost as the pooler grows, and how long logins wait beside them."""
import contextlib
import multiprocessing
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from figures import Figure, figure
from findings import Cell, Findings
from routes import Route
from stage import Running, Stage
from support.system import free_port

LOGIN_PAUSE = 0.002
Chore = Callable[[Running], object]


@dataclass(frozen=True)
class Cost:
    """In ms."""

    elapsed: Figure
    cpu: Figure
    longest_login: Figure


def with_http(route: Route) -> Route:
    return route.but(route.label, http_listen=f"127.0.0.1:{free_port()}")


def scrape(running: Running) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{dict(running.route.settings)['http_listen']}/metrics") as response:
        response.read()


def on_console(command: str) -> Chore:
    return lambda running: running.poolers[0].console(command)


CHORES: dict[str, Chore] = {"Reload": on_console("RELOAD"), "Scrape": scrape,
                            "Top ten": on_console("SHOW QUERIES ORDER BY total_time LIMIT 10")}


@contextlib.contextmanager
def logins_beside(running: Running) -> Iterator[Callable[[], float]]:
    """Another process keeps logging in. The function returns its longest login since the last call, in ms."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def log_in() -> None:
        longest = 0.0
        while True:
            start = time.monotonic()
            running.endpoint.wire().close()
            longest = max(longest, time.monotonic() - start)
            if theirs.poll(LOGIN_PAUSE):
                theirs.recv()
                theirs.send(1e3 * longest)
                longest = 0

    def take() -> float:
        ours.send("?")
        return ours.recv()

    process = context.Process(target=log_in)
    process.start()
    theirs.close()
    try:
        yield take
    finally:
        process.kill()
        process.join()


def measure(stage: Stage, running: Running, chore: Chore, with_logins: bool = True) -> Cost:
    """The logins have rounds of their own, so that their CPU time is not counted."""
    rounds = range(min(3, stage.options.rounds))
    times, logins = [], []
    for _ in rounds:
        start, cpu = time.monotonic(), running.cpu_seconds()
        chore(running)
        times.append((time.monotonic() - start, running.cpu_seconds() - cpu))
    with logins_beside(running) as longest_login:
        for _ in rounds if with_logins else ():
            longest_login()
            chore(running)
            logins.append(longest_login())
    return Cost(figure(1e3 * elapsed for elapsed, _ in times), figure(1e3 * cpu for _, cpu in times), figure(logins))


def measure_all(stage: Stage, running: Running) -> dict[str, Cost]:
    return {name: measure(stage, running, chore) for name, chore in CHORES.items()}


def report(findings: Findings, unit: str, costs: Mapping[int, Mapping[str, Cost]]) -> None:
    """`costs` has those of each chore, at a small and then a large number of units."""
    (few, small), (many, large) = costs.items()
    rows: list[list[Cell]] = [
        [f"{name}, {count:,} {unit}s", cost[name].elapsed, cost[name].cpu, cost[name].longest_login]
        for name in small for count, cost in costs.items()]
    findings.table(["", "Time, ms", "CPU, ms", "Longest login beside it, ms"], rows)
    for name in small:
        findings.target(f"{name}: CPU per {unit} at {many:,} / at {few:,}",
                        large[name].cpu / small[name].cpu * (few / many), "at most", 1.2)
        findings.target(f"{name}, {many:,} {unit}s: longest login, ms", large[name].longest_login, "under", 20)
