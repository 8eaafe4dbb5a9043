"""Compares pgtally with PgBouncer and a direct connection. doc/performance.md describes the method.

    make bench
    make bench ARGS='point statistics --seconds 2 --rounds 9'
    make bench ARGS=--write

A missed target is a result like any other. The exit status is 1 only if something could not be measured.
"""
import argparse
import contextlib
import importlib
import os
import resource
import shutil
import sys
import time
import traceback
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
sys.path.insert(1, str(TOP / "test" / "integration"))

import conditions  # noqa: E402
import page  # noqa: E402
from findings import Findings, target_table  # noqa: E402
from stage import Stage  # noqa: E402
from support import pgbouncers  # noqa: E402
from support.system import make_dir  # noqa: E402

# Modules in scenarios/. The races of `batching` include those of the next two, which then need not repeat them.
SCENARIOS = ("noise", "batching", "point", "rewriting", "hazards", "transactions", "tenants", "distinct", "catalog",
             "statistics", "utility", "isolation", "session", "latency", "tpcb", "bulk", "logins", "crowd", "idle",
             "sidecar", "workers", "fairness", "rules", "growth", "pools", "fingerprints", "memory", "upgrade")


def program(name: str) -> Path:
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        raise argparse.ArgumentTypeError(f'there is no program "{name}"')
    return Path(found).absolute()


def positive(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:14}{importlib.import_module('scenarios.' + name).__doc__}" for name in SCENARIOS)
    parser = argparse.ArgumentParser(description=__doc__, epilog="scenarios:\n" + listing,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="by default all")
    add("--seconds", type=positive, default=0.48, help="length of one measurement (%(default)s)")
    add("--rounds", type=int, choices=range(1, 100), metavar="N", default=5,
        help="measurements that a median is taken of (%(default)s)")
    add("--fraction", type=positive, default=1, help="shrinks the gigabytes and the thousands of clients, for a trial")
    add("--pgtally", type=program, metavar="PROGRAM", default=os.environ.get("PGTALLY", str(TOP / "pgtally")),
        help="by default $PGTALLY, or the one at the top of the tree")
    add("--pgbouncer", type=program, metavar="PROGRAM", default=pgbouncers.newest() or "pgbouncer",
        help="by default the one that scripts/newest-pgbouncer has unpacked, or else the installed one")
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="a setting for every pgtally")
    add("--profiles", type=Path, metavar="DIRECTORY", help="keeps callgrind's profiles there")
    add("--write", action="store_true", help="puts the comparison with PgBouncer into doc/performance.md")
    options = parser.parse_intermixed_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f'there is no scenario "{min(unknown)}". The scenarios are: {" ".join(SCENARIOS)}')
    if options.write and options.scenarios:
        parser.error("--write takes no scenarios, since the page's figures are to come from one run")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two cores are needed")
    return options


def run_scenario(stage: Stage, name: str) -> Findings | None:
    scenario = importlib.import_module("scenarios." + name)
    print(f"\n## {name}: {scenario.__doc__}\n", flush=True)
    findings, started = Findings(), time.monotonic()
    try:
        scenario.run(stage, findings)
    except Exception:
        traceback.print_exc()
        return None
    print(f"{findings.markdown()}\n\nThat took {time.monotonic() - started:.0f} s.", flush=True)
    return findings


def main() -> int:
    options = parse_options()
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    names = [name for name in SCENARIOS if name in (options.scenarios or SCENARIOS)]
    with contextlib.ExitStack() as cleanup:
        scratch = make_dir()
        cleanup.callback(shutil.rmtree, scratch)
        ticks = conditions.processor_ticks()
        stage = Stage(options, scratch, cleanup)
        found = {name: findings for name in names if (findings := run_scenario(stage, name))}
        described = conditions.describe(stage, ticks)
    print(f"\n{described}")
    targets = [target for findings in found.values() for target in findings.targets]
    missed = [target for target in targets if not target.met]
    print(f"\n## {len(targets) - len(missed)} of {len(targets)} targets met\n")
    if missed:
        print(target_table(missed))
    if any(findings.compared for findings in found.values()):
        print(f"\n## Beside PgBouncer\n\n{page.comparison(found.values())}")
    if options.write:
        page.write(described, found.values())
    if failed := [name for name in names if name not in found]:
        print(f"These scenarios failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
