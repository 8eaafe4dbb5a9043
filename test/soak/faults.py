"""What is done to the pooler and its server while the customers work. Each fault loops on a thread of its own."""
import collections
import contextlib
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from bank import Violation
from customer import Customer
from stage import Stage
from support.pooler import ReloadedMidway

UPGRADE_ATTEMPTS = 10


@dataclass
class Fault:
    name: str
    interval: float  # the mean number of seconds between two
    breaks_links: bool
    inject: Callable[[random.Random], None]


class Faults:
    def __init__(self, stage: Stage, customers: list[Customer]) -> None:
        self.stage = stage
        self.targets = [customer for customer in customers if customer.cancelable]
        self.counts: collections.Counter[str] = collections.Counter()
        self.server_is_up = threading.Lock()
        self.files_are_whole = threading.Lock()
        self.all = [
            Fault("cancel requests", 0.01, False, self.cancel), Fault("reloads", 0.3, False, self.reload),
            Fault("pauses", 1.0, False, self.pause), Fault("resets", 0.3, False, self.reset_queries),
            Fault("backends killed", 0.3, True, self.kill_backend), Fault("link drops", 0.5, True, self.drop_links),
            Fault("server restarts", 3.0, True, self.restart), Fault("upgrades", 1.5, False, self.upgrade)]

    def cancel(self, dice: random.Random) -> None:
        if client := dice.choice(self.targets).client:
            client.cancel()

    def reload(self, dice: random.Random) -> None:
        self.stage.pooler.settings.update(
            default_pool_size=self.stage.POOL_SIZE - dice.randrange(2), pipeline_depth=dice.choice([4, 16]),
            max_prepared_statements=dice.choice([4, 200]), auto_prepare=dice.choice(["autocommit", "always"]))
        with self.files_are_whole:
            self.stage.pooler.write_config()
        self.stage.command("RELOAD")

    def upgrade(self, _: random.Random) -> None:
        self.counts.update(self.stage.worker_counts())
        for _attempt in range(UPGRADE_ATTEMPTS):
            with self.files_are_whole, contextlib.suppress(ReloadedMidway):
                self.stage.pooler.take_over()
                return
        raise Violation(f"{UPGRADE_ATTEMPTS} takeovers in a row were refused for a reload")

    def pause(self, dice: random.Random) -> None:
        scope = dice.choice(["", self.stage.near.name])
        self.stage.command(f"PAUSE {scope}")
        with self.server_is_up:
            left = self.stage.near.server.backends()
        time.sleep(dice.uniform(0, 0.05))
        self.stage.command(f"RESUME {scope}")
        if left:
            raise Violation(f"PAUSE {scope} returned while the server still had the backends {left}")

    def reset_queries(self, _: random.Random) -> None:
        rows = self.stage.command("SHOW QUERIES")
        self.counts["queries rewritten"] += sum(int(row["prepared_calls"]) for row in rows)
        self.stage.command("RESET QUERIES")

    def kill_backend(self, dice: random.Random) -> None:
        server = dice.choice(self.stage.banks).server
        with self.server_is_up:
            if pids := server.backends():
                server.admin("select pg_terminate_backend(%s)", [dice.choice(pids)])

    def drop_links(self, _: random.Random) -> None:
        self.stage.relay.drop()

    def restart(self, dice: random.Random) -> None:
        with self.server_is_up:
            self.stage.cluster.restart(dice.choice(["fast", "immediate"]))
