"""The CPU that rules cost when none matches, and when there are none."""
from dataclasses import replace
from pathlib import Path

from callgrind import share_of_instructions
from figures import once
from findings import Findings
from measure import close_duel, take_turn
from pgbench import POINT
from routes import PGTALLY, USUAL_POOL_SIZE, Route
from stage import Stage

DEFINITIONS = ("fingerprint={0:016x} max_active=1", "application=job_{0} max_rate=10", "tag=controller:c{0} timeout=1",
               "user=user_{0} action=block")
SOURCES = r"src/rules/|include/rules/|src/pool/queue"


def user_share(stage: Stage, route: Route) -> float:
    """The part of the pooler's CPU time that is not spent in the kernel."""
    with stage.start(route) as running:
        take_turn(stage, running, POINT, stage.options.seconds * stage.options.rounds)
        user, system = Path(f"/proc/{running.poolers[0].pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) / (int(user) + int(system))


def run(stage: Stage, findings: Findings) -> None:
    plain = PGTALLY.with_pool(USUAL_POOL_SIZE)
    rules = tuple(f"SET RULE rule_{n} = '{DEFINITIONS[n % len(DEFINITIONS)].format(n + 1)}'" for n in range(100))
    ratio, = findings.duels("100 rules", "None",
                            {"point.sql": close_duel(stage, POINT, replace(plain, commands=rules), plain)})
    findings.target("point.sql: CPU per query with 100 rules / with none", ratio, "under", 1.03)

    # No setting takes this code out, so there is nothing to run beside it. Its cost is estimated from a profile.
    of_own, own = share_of_instructions(stage, plain, POINT, "no rules", SOURCES), user_share(stage, plain)
    findings.table(["With no rules and `fifo`", "%"],
                   [["Rules and the queue, of the pooler's instructions", 100 * of_own],
                    ["The pooler's CPU time outside the kernel", 100 * own]])
    findings.target("point.sql: estimated CPU in rules and the queue, %", once(100 * of_own * own), "under", 1)
