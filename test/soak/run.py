"""A soak with faults: bank transfers and tagged reads on 4 workers, with rewriting and batching.

Each round has two phases. In the first, clients vanish, cancels fly, and RELOAD, PAUSE and RESET QUERIES run in a loop;
nobody may lose a connection. In the second, backends are also killed, links drop and the server restarts. After each
phase every count must return to zero. After each round the ledger is audited, and descriptors and memory are read.
In the first third of the rounds, a new process also takes over every second or two; the rest show its memory.
PGTALLY names the program, and PG_BINDIR the directory of PostgreSQL's.
"""
import argparse
import collections
import contextlib
import itertools
import random
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))

from bank import Violation  # noqa: E402
from customer import Customer  # noqa: E402
from faults import Fault, Faults  # noqa: E402
from stage import Stage  # noqa: E402
from support.pooler import is_sanitized  # noqa: E402
from support.system import wait_until  # noqa: E402

CUSTOMERS = 48
# A run that has not seen each of these, and each fault, has shown too little. It gets some more rounds to do so.
EVENTS = ["commits", "queries rewritten", "queries batched", "servers moved", "queries canceled", "clients vanished",
          "connections lost", "pins"]
SPARE_ROUNDS = 40
# What memory may gain over the second half of the run. The allocator's arenas take a while to reach their size.
MEMORY_SLACK_KB = 2048


class Soak:
    def __init__(self, stage: Stage, seed: int) -> None:
        self.stage = stage
        self.random = random.Random(seed)
        places = [(stage.near, stage.NEAR_USERS[0])] * 7 + [(stage.near, stage.NEAR_USERS[1])]
        places += [(stage.far, stage.FAR_USER)] * 3
        self.customers = [Customer(owner, stage.pooler, *places[owner % len(places)], seed)
                          for owner in range(CUSTOMERS)]
        self.faults = Faults(stage, self.customers)
        self.descriptors = stage.descriptors()
        self.memory_kb: list[int] = []

    def phase(self, seconds: float, links_fail: bool, upgrades: bool) -> None:
        over = threading.Event()

        def work(customer: Customer) -> None:
            with contextlib.ExitStack() as stack:
                stack.callback(customer.leave)
                while not over.is_set():
                    customer.act(links_fail)

        def disturb(fault: Fault, dice: random.Random) -> None:
            while not over.wait(dice.uniform(0, min(2 * fault.interval, seconds))):
                fault.inject(dice)
                self.faults.counts[fault.name] += 1

        jobs: list[tuple[Callable[..., None], tuple[object, ...]]] = [(work, (each,)) for each in self.customers]
        jobs += [(disturb, (fault, random.Random(self.random.random())))
                 for fault in self.faults.all
                 if (links_fail or not fault.breaks_links) and (upgrades or fault.name != "upgrades")]
        with ThreadPoolExecutor(len(jobs)) as threads:
            futures = [threads.submit(job, *arguments) for job, arguments in jobs]
            try:
                failed, _ = wait(futures, seconds, FIRST_EXCEPTION)
            finally:
                over.set()
        for future in [*failed, *futures]:
            future.result()
        self.stage.come_to_rest()

    def round(self, seconds: float, upgrades: bool) -> None:
        self.phase(seconds / 2, links_fail=False, upgrades=upgrades)
        self.phase(seconds / 2, links_fail=True, upgrades=upgrades)
        for bank in self.stage.banks:
            bank.audit()
        wait_until(lambda: self.stage.descriptors() <= self.descriptors, f"{self.descriptors} descriptors are open")
        self.memory_kb.append(self.stage.pooler.memory_kb("RssAnon"))

    def counts(self) -> collections.Counter[str]:
        counts = sum((customer.counts for customer in self.customers), self.faults.counts.copy())
        counts.update(self.stage.worker_counts())
        return counts

    def run(self, rounds: int, seconds: float) -> None:
        for number in itertools.count(1):
            self.round(seconds, upgrades=3 * number <= rounds + 2 or not self.faults.counts["upgrades"])
            counts = self.counts()
            print(f"round {number}: {counts['requests']} requests, {counts['commits']} commits, "
                  f"{self.descriptors} descriptors, {self.memory_kb[-1]} kB", flush=True)
            unseen = [name for name in EVENTS + [fault.name for fault in self.faults.all] if not counts[name]]
            if number >= rounds and not unseen:
                break
            if number >= rounds + SPARE_ROUNDS:
                raise Violation(f"the run had no {', no '.join(unseen)}")
        print("".join(f"{count:>10} {name}\n" for name, count in sorted(counts.items())), end="")
        halfway = max(self.memory_kb[:number // 2 + 1])
        if self.memory_kb[-1] > halfway + MEMORY_SLACK_KB and not is_sanitized(self.stage.pooler.binary):
            raise Violation(f"memory grew from {halfway} kB to {self.memory_kb[-1]} kB in the second half")
        self.stage.pooler.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=30, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=20, help="the length of a round (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="for each thread's choices; their timing still varies")
    parser.add_argument("--logs", type=Path, default=Path("build/soak"),
                        help="where the logs of a failed run go (default: %(default)s)")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        stage = Stage(stack)
        try:
            Soak(stage, options.seed).run(options.rounds, options.seconds)
        except Exception:
            traceback.print_exc()
            stage.keep_logs(options.logs)
            print(f"{stage.pooler.sanitizer_report()}The soak FAILED. Its logs are in {options.logs}", file=sys.stderr)
            return 1
    print("The soak passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
