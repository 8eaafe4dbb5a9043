"""A gigabyte of rows in each direction."""
from concurrent.futures import ThreadPoolExecutor

from figures import figure
from findings import Findings
from routes import PGBOUNCER, PGTALLY
from stage import Running, Stage
from support import messages as m
from support.client import Client

ROW_BYTES = 256
COPY_MESSAGE_BYTES = 8192


def fetch(client: Client, size: int) -> None:
    """The rows are not decoded, which would make this process the slowest part."""
    rows = size // ROW_BYTES
    client.send(m.query(f"select '{'x' * (ROW_BYTES - 11)}' from (select generate_series(1, {rows})) s"))
    space, tail = bytearray(1 << 18), b""
    while not tail.endswith(m.ready()):
        count = client.sock.recv_into(space)
        if not count:
            raise ConnectionError(f"the connection closed after {tail!r}")
        tail = (tail + space[max(0, count - 200):count])[-200:]
    if not tail.endswith(m.command_complete(f"SELECT {rows}") + m.ready()):
        raise RuntimeError(f"the result ended in {tail!r}")


def copy_in(client: Client, size: int) -> None:
    row = b"1\t" + b"x" * (ROW_BYTES - 3) + b"\n"
    messages = m.copy_data(row * (COPY_MESSAGE_BYTES // ROW_BYTES)) * 8
    client.exchange(m.query("copy sink from stdin where false"), until="G")
    for _ in range(size // (8 * COPY_MESSAGE_BYTES)):
        client.send(messages)
    if errors := client.exchange(m.copy_done()).errors:
        raise RuntimeError(f"COPY failed: {errors}")


def run(stage: Stage, findings: Findings) -> None:
    size = stage.scaled(10 ** 9)
    rows = []
    for name, transfer in (("result", fetch), ("COPY IN", copy_in)):
        def cost(running: Running) -> tuple[float, float]:
            with running.endpoint.wire() as client:
                before = running.cpu_seconds()
                transfer(client, size)
                return running.cpu_seconds() - before, running.poolers[0].memory_kb("VmHWM") * 1024 / 1e6

        with stage.on_one_core([PGTALLY, PGBOUNCER]) as pair, ThreadPoolExecutor(len(pair)) as threads:
            rounds = [list(threads.map(cost, pair)) for _ in range(min(3, stage.options.rounds))]
        our_cpu, their_cpu, our_memory, their_memory = (figure(costs[side][quantity] for costs in rounds)
                                                        for quantity in (0, 1) for side in (0, 1))
        title = f"{size / 1e9:g} GB {name}"
        rows.append((title, our_cpu, their_cpu, our_memory, their_memory))
        findings.compare(f"{title}: CPU, s", our_cpu, their_cpu)
        findings.target(f"{title}: CPU / PgBouncer's", our_cpu / their_cpu, "at most", 0.5)
    findings.table(["On a shared core", "pgtally's CPU, s", "PgBouncer's", "pgtally's peak memory, MB", "PgBouncer's"],
                   rows)
