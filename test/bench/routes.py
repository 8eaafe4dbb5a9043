"""The ways from a client to the server that the scenarios compare."""
from dataclasses import dataclass, replace
from typing import Literal

Program = Literal["direct", "pgtally", "pgbouncer"]
POOL_SIZES = (4, 16)
USUAL_POOL_SIZE = 8


@dataclass(frozen=True)
class Route:
    """`copies` processes share one port. Each serves the database under `pools` names, and so has as many pools.
    A route whose clients hold locks needs its `own_tables`, which are pgbench's. A `distant` one has a millisecond
    between its pooler and the server. `commands` go to the console after the start."""

    label: str
    program: Program
    settings: tuple[tuple[str, str | int], ...] = ()
    copies: int = 1
    pools: int = 1
    tls: bool = False
    user: str = "app"
    own_tables: bool = False
    distant: bool = False
    commands: tuple[str, ...] = ()

    def but(self, label: str, **settings: str | int) -> "Route":
        return replace(self, label=label, settings=tuple({**dict(self.settings), **settings}.items()))

    def with_pool(self, size: int) -> "Route":
        return self.but(f"{self.label}, {size} servers", default_pool_size=size)

    def with_tls(self) -> "Route":
        return replace(self, tls=True)

    def far_away(self) -> "Route":
        return replace(self, distant=True)


DIRECT = Route("Direct", "direct")
PGBOUNCER = Route("PgBouncer", "pgbouncer", (("default_pool_size", 16),))
PGBOUNCERS = tuple(PGBOUNCER.with_pool(size) for size in POOL_SIZES)
TWO_PGBOUNCERS = replace(PGBOUNCER.but("Two PgBouncers, 4 servers each", default_pool_size=4, so_reuseport=1), copies=2)

PGTALLY = Route("pgtally", "pgtally", (("workers", 1), ("default_pool_size", 16)))
UNCOUNTED = PGTALLY.but("pgtally, statistics off", track_queries=0)
IGNORING = PGTALLY.but("pgtally, ignoring session state", session_state="ignore")
REWRITING = PGTALLY.but("pgtally, rewriting", auto_prepare="autocommit")
REWRITINGS = (REWRITING.with_pool(4), REWRITING)
BATCHING = REWRITING.but("pgtally, rewriting and batching", pipeline_depth=16, default_pool_size=4)
