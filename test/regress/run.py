"""Runs PostgreSQL's regression tests directly, and then through a pooler that rewrites from the first sight of a shape.

The two outputs must be equal, except where a test lists the server's prepared statements or expects a notice at login.
The tests are downloaded from Debian on each run. PGTALLY names the program, and PG_BINDIR the directory of
PostgreSQL's.
"""
import argparse
import contextlib
import difflib
import re
import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "integration"))

import source  # noqa: E402
from support.certs import Authority  # noqa: E402
from support.endpoint import default_bindir  # noqa: E402
from support.pooler import Pooler, copy_program  # noqa: E402
from support.postgres import Cluster  # noqa: E402
from support.system import make_dir, run  # noqa: E402

TRUST = "local all all trust\nhost all all 127.0.0.1/32 trust\n"
LISTING = re.compile(r"select .* from pg_prepared_statements", re.IGNORECASE)


def run_suite(suite: Path, scratch: Path, pooled: bool, keep: Path) -> None:
    """Runs the tests on a new server, one at a time: DDL in one would suspend rewriting in the others."""
    bindir, out = default_bindir(), scratch / "out"
    with contextlib.ExitStack() as stack:
        cluster = Cluster(scratch, bindir, Authority(make_dir(scratch)), hba=TRUST, wal_level="replica",
                          synchronous_commit="on", shared_buffers="128MB")
        stack.callback(cluster.destroy)
        port = cluster.port
        if pooled:
            # The tests expect a new backend whenever they connect.
            pooler = Pooler(copy_program(scratch), scratch, cluster, databases={"*": {}}, pool_mode="session",
                            workers=1, server_lifetime=0, auto_prepare="always", auto_prepare_threshold=0).start()
            stack.callback(pooler.stop)
            port = pooler.port
        done = run([bindir.parent / "lib/pgxs/src/test/regress/pg_regress", f"--bindir={bindir}", "--host=127.0.0.1",
                    f"--port={port}", "--user=postgres", f"--inputdir={suite}", f"--dlpath={suite}",
                    f"--outputdir={out}", f"--schedule={suite}/parallel_schedule", "--max-connections=1"],
                   env={"PGPASSWORD": cluster.passwords["postgres"]}, cwd=scratch, check=False, timeout=3600)
        if done.returncode not in (0, 1):
            raise SystemExit(f"pg_regress could not run:\n{done.stdout}{done.stderr}")
        if pooled:
            report_share(pooler)
    shutil.copytree(out / "results", keep)
    shutil.rmtree(out)


def report_share(pooler: Pooler) -> None:
    rows = pooler.console("SHOW QUERIES")
    prepared, calls = (sum(row[column] for row in rows) for column in ("prepared_calls", "calls"))
    print(f"{prepared} of {calls} statements of all kinds were rewritten")
    if not prepared:
        raise SystemExit("nothing was rewritten, so nothing was tested")


def lists_statements(lines: list[str], at: int) -> bool:
    """Whether the line is in the result of a query on pg_prepared_statements, which shows the rewriter's own."""
    start = next((n for n in range(min(at, len(lines)) - 1, 0, -1) if lines[n].endswith(";")), 0)
    return any(LISTING.match(line) for line in lines[max(start - 1, 0):start + 1])


def greets(lines: list[str], start: int, end: int) -> bool:
    """Whether the lines are notices from a login trigger. They go to the pooler, which is who logs in to the server."""
    return lines[start - 1] == "\\c" and all(line.startswith("NOTICE: ") for line in lines[start:end])


def compare(direct: Path, pooled: Path) -> int:
    """Prints the differences, and returns how many have no explanation."""
    tests = sorted(direct.glob("*.out"))
    equal = unexplained = 0
    for test in tests:
        before, after = (path.read_text(errors="replace").splitlines() for path in (test, pooled / test.name))
        if before == after:
            equal += 1
            continue
        for change, start, end, other_start, other_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if change == "equal":
                continue
            if lists_statements(before, start) and lists_statements(before, end):
                print(f"{test.name}:{start + 1}: pg_prepared_statements lists the rewriter's statements")
                continue
            if change == "delete" and greets(before, start, end):
                print(f"{test.name}:{start + 1}: a login trigger's notice is not relayed")
                continue
            unexplained += 1
            print(f"{test.name}:{start + 1}: unexplained", *(f"-{line}" for line in before[start:end]),
                  *(f"+{line}" for line in after[other_start:other_end]), sep="\n")
    print(f"{equal} of {len(tests)} tests gave equal output; {unexplained} differences are unexplained")
    return unexplained if tests else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("build/regress"),
                        help="where to leave both outputs (default: %(default)s)")
    parser.add_argument("--release", metavar="NAME",
                        help="the Debian release that has the server's version, if it is not this system's")
    options = parser.parse_args()
    results = options.results
    scratch = make_dir()
    try:
        bindir = default_bindir()
        version = int(source.output(bindir / "postgres", "--version").split()[2].split(".")[0])
        suite = source.fetch(version, options.release, bindir, make_dir(scratch))
        for name in ("direct", "pooled"):
            shutil.rmtree(results / name, ignore_errors=True)
            run_suite(suite, scratch, name == "pooled", results / name)
    finally:
        shutil.rmtree(scratch)
    return 1 if compare(results / "direct", results / "pooled") else 0


if __name__ == "__main__":
    sys.exit(main())
