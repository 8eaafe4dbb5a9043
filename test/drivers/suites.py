"""The drivers whose tests are run, and how each is fetched, built and started."""
import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import source

HERE = Path(__file__).resolve().parent
# Those of Django's test applications whose subject is the connection, or SQL of a kind that the others do not send.
DJANGO_MODULES = """backends transactions transaction_hooks select_for_update schema migrations.test_operations
    migrations.test_executor postgres_tests introspection inspectdb indexes constraints queries raw_query bulk_create
    get_or_create delete_regress aggregation expressions expressions_window db_functions model_fields timezones
    multiple_database db_utils""".split()


@dataclasses.dataclass(frozen=True)
class Suite:
    """`command` runs in the top directory of the source. The names of tests follow it, or else `everything`."""

    name: str
    command: list[str | Path]
    everything: list[str]
    compiled: bool = True

    def prepare(self, archives: source.Archives, into: Path) -> None:
        """Leaves the source in `into`, with the driver built in `built`, so that its tests are of its own version."""
        downloads = into.with_suffix(".downloads")
        shutil.rmtree(downloads, ignore_errors=True)
        downloads.mkdir(parents=True)
        archives.download_source(f"python3-{self.name}", downloads)
        source.unpack(downloads, lambda name: True)
        tree = next(path for path in downloads.iterdir() if path.is_dir())
        if self.compiled:
            built = subprocess.run(["env", "CFLAGS=-O0 -g0", sys.executable, "setup.py", "build", "--build-lib=built"],
                                   cwd=tree, capture_output=True, text=True)
            if built.returncode:
                raise SystemExit(f"{self.name} could not be built:\n{built.stdout}{built.stderr}")
        print(f"fetched {tree.name}")
        tree.rename(into)
        shutil.rmtree(downloads)


SUITES = {suite.name: suite for suite in [
    Suite("psycopg2", [HERE / "recorder.py"], ["tests.test_suite"]),
    Suite("asyncpg", [HERE / "recorder.py"], ["tests.suite"]),
    Suite("django", ["tests/runtests.py", "--settings=django_settings", "--parallel=1", "--noinput"], DJANGO_MODULES,
          compiled=False),
]}
