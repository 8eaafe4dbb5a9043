"""The memory of a pooler with one worker, when it is idle."""
import time
from dataclasses import replace

from figures import once
from findings import Findings
from pgbench import POINT, run_counted
from routes import PGBOUNCER, PGTALLY, Route
from stage import Stage
from support.system import free_port


def resident(stage: Stage, route: Route) -> tuple[float, float]:
    """In MB, after starting and after clients have come and gone."""
    with stage.start(route.but(route.label, auth_type="scram-sha-256", max_client_conn=100)) as running:
        time.sleep(0.2)
        fresh = running.memory_bytes()
        run_counted(stage, running, replace(POINT, clients=10), 200)
        time.sleep(stage.options.seconds)
        return fresh / 1e6, running.memory_bytes() / 1e6


def run(stage: Stage, findings: Findings) -> None:
    sidecar = PGTALLY.but("pgtally", http_listen=f"127.0.0.1:{free_port()}")
    routes = [PGBOUNCER, PGBOUNCER.but("PgBouncer, TLS").with_tls(), sidecar, sidecar.but("pgtally, TLS").with_tls()]
    sizes = {route: resident(stage, route) for route in routes}
    findings.table(["Resident memory, MB", "After starting", "After traffic"],
                   [[route.label, *pair] for route, pair in sizes.items()])
    findings.compare("An idle pooler: memory, MB", once(max(sizes[sidecar])), once(max(sizes[PGBOUNCER])))
    for route in routes[2:]:
        findings.target(f"{route.label}: idle resident memory, MB", once(max(sizes[route])), "under", 12)
