"""Runs the test suites of psycopg2, asyncpg and Django directly, and then through a pooler in transaction mode.

A test must end the same way on each route. The one difference that counts as explained is that a test names a backend
by its process id: it must then fail at the same line on a direct connection that is told false ids.

The suites are downloaded from Debian, and run in a network namespace that has only loopback. PGTALLY names the program,
and PG_BINDIR the directory of PostgreSQL's.
"""
import argparse
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in ("integration", "regress")]

import recorder  # noqa: E402
import source  # noqa: E402
from false_pids import FalsePids  # noqa: E402
from suites import HERE, SUITES, Suite  # noqa: E402
from support.certs import Authority  # noqa: E402
from support.endpoint import default_bindir  # noqa: E402
from support.pooler import Pooler, copy_program  # noqa: E402
from support.postgres import Cluster  # noqa: E402
from support.system import IS_ROOT, environment, make_dir  # noqa: E402

TRUST = "host all,replication all 127.0.0.1/32 trust\n"
POOLERS: dict[str, dict[str, object]] = {
    "defaults": {},
    "features": {"workers": 2, "auto_prepare": "always", "auto_prepare_threshold": 0, "pipeline_depth": 8,
                 "queue_policy": "fair", "track_activity_query_size": 1024, "log_min_duration": 10},
}
Outcomes = dict[str, dict[str, str]]


def fetch(suites: list[Suite], release: str | None, into: Path) -> None:
    """Gets the sources that are not there yet. One that has left this release's archive comes from the stable one."""
    with contextlib.ExitStack() as stack:
        @functools.cache
        def archives(name: str | None) -> source.Archives:
            state = make_dir()
            stack.callback(shutil.rmtree, state)
            return source.Archives(state, name)

        for suite in suites:
            if (into / suite.name).exists():
                continue
            try:
                suite.prepare(archives(release), into / suite.name)
            except subprocess.CalledProcessError:
                print(f"{suite.name}: trying Debian's stable release")
                suite.prepare(archives("stable"), into / suite.name)


def isolate() -> None:
    """Starts this program again where there is only loopback, since some of the tests connect to other hosts."""
    own_user = [] if IS_ROOT else ["--user", "--map-current-user", "--keep-caps"]
    sys.stdout.flush()
    os.execvp("unshare", ["unshare", "--net", *own_user, "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"',
                          "sh", sys.executable, "-B", *sys.argv, "--isolated"])


@contextlib.contextmanager
def serve(route: str, scratch: Path, logs: Path) -> Iterator[int]:
    """Starts a new server, and whatever the route has before it. Yields the port to connect to."""
    with contextlib.ExitStack() as stack:
        cluster = Cluster(scratch, default_bindir(), Authority(make_dir(scratch)), hba=TRUST, ssl="off",
                          listen_addresses="127.0.0.1", lc_messages="C")
        stack.callback(cluster.destroy)
        stack.callback(shutil.copy, cluster.log_path, f"{logs}.server.log")
        for setup in ("create extension hstore", "create database django_default", "create database django_other"):
            cluster.admin(setup)
        if route in POOLERS:
            # The tests log in as roles that they make.
            pooler = Pooler(copy_program(scratch), scratch, cluster, databases={"*": {}}, auth_type="trust",
                            auth_user="postgres", **POOLERS[route]).start()
            stack.callback(shutil.copy, pooler.log_path, f"{logs}.pooler.log")
            stack.callback(pooler.stop)
            yield pooler.port
        elif route == "direct":
            yield cluster.port
        else:
            yield stack.enter_context(contextlib.closing(FalsePids(cluster))).port


def run_tests(suite: Suite, tests: list[str], route: str, scratch: Path, results: Path) -> Outcomes:
    tree, stem = results / "source" / suite.name, results / f"{suite.name}-{route}"
    path = stem.with_suffix(".jsonl")
    path.unlink(missing_ok=True)
    hung = 0
    with serve(route, scratch, stem) as port, stem.with_suffix(".log").open("w") as log:
        env = environment({"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "postgres", "PGDATABASE": "postgres",
                           "PSYCOPG2_TESTDB": "postgres", "PSYCOPG2_TEST_REPL_DSN": "", "OUTCOMES": path,
                           "PYTHONPATH": f"{tree}/built:{tree}:{HERE}", "PYTHONPYCACHEPREFIX": results / "bytecode"})
        while True:
            subprocess.run([sys.executable, *suite.command, *(tests or suite.everything)], cwd=tree, env=env,
                           stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            outcomes = recorder.read(path)
            hung_before, hung = hung, sum(record["outcome"] == "hung" for record in outcomes.values())
            if hung == hung_before:
                break
    if not outcomes:
        raise SystemExit(f"no test of {suite.name} ran: see {log.name}")
    return outcomes


def outcome(outcomes: Outcomes, test: str) -> str:
    return outcomes[test]["outcome"] if test in outcomes else "not run"


def failing_lines(outcomes: Outcomes, test: str) -> list[str]:
    """The lines of the suite that the test's traceback passes through."""
    return re.findall(r'^  File ".*/tests/(.*", line \d+)', outcomes.get(test, {}).get("detail", ""), re.MULTILINE)


def compare(suite: Suite, route: str, direct: Outcomes, pooled: Outcomes, scratch: Path, results: Path) -> int:
    """Prints the differences, and returns how many have no explanation."""
    different = [test for test in direct | pooled if outcome(direct, test) != outcome(pooled, test)]
    failed = [test for test in different if outcome(direct, test) == "passed" and outcome(pooled, test) == "failed"]
    control = run_tests(suite, failed, "false-pids", scratch, results) if failed else {}
    explained = [test for test in failed if failing_lines(pooled, test) == failing_lines(control, test) != []]
    for test in different:
        if test in explained:
            print(f"  {test}: names a backend by its process id, and fails at the same line without a pooler")
            continue
        print(f"  {test}: UNEXPLAINED: {outcome(direct, test)} directly, {outcome(pooled, test)} with {route}")
        for line in pooled.get(test, {}).get("detail", "").strip().splitlines()[-4:]:
            print(f"      {line[:200]}")
    passing = [test for test in direct if outcome(direct, test) == "passed"]
    unexplained = len(different) - len(explained)
    print(f"{suite.name} with {route}: {sum(outcome(pooled, test) == 'passed' for test in passing)} pass of the "
          f"{len(passing)} that pass directly; {len(explained)} differences explained, {unexplained} unexplained")
    return unexplained if passing else 1


def run_suite(suite: Suite, options: argparse.Namespace, scratch: Path) -> int:
    results = options.results.resolve()
    kept = results / f"{suite.name}-whole-direct.jsonl"
    if options.reuse_direct and kept.exists() and not options.tests:
        direct = recorder.read(kept)
    else:
        direct = run_tests(suite, options.tests, "direct", scratch, results)
        if not options.tests:
            shutil.copy(results / f"{suite.name}-direct.jsonl", kept)
    return sum(compare(suite, route, direct, run_tests(suite, options.tests, route, scratch, results), scratch, results)
               for route in options.pooler or POOLERS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", nargs="?", choices=SUITES, help="(default: all)")
    parser.add_argument("tests", nargs="*", metavar="test", help="a module, class or test, named as in the report")
    parser.add_argument("--pooler", action="append", choices=POOLERS, help="its configuration (default: both)")
    parser.add_argument("--reuse-direct", action="store_true", help="take a whole suite's last direct outcomes")
    parser.add_argument("--results", type=Path, default=Path("build/drivers"),
                        help="where to keep sources, outcomes and logs (default: %(default)s)")
    parser.add_argument("--release", metavar="NAME", help="the Debian release to fetch from (default: this system's)")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suites = [SUITES[options.suite]] if options.suite else list(SUITES.values())
    if not options.isolated:
        fetch(suites, options.release, options.results.resolve() / "source")
        isolate()
    scratch = make_dir()
    try:
        return 1 if sum(run_suite(suite, options, scratch) for suite in suites) else 0
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    sys.exit(main())
