"""Where the PgBouncers are that pgtally is compared with. Each function returns None if there is no such program."""
import os
import shutil
from pathlib import Path


def installed():
    found = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    return Path(found) if found else None


def newest():
    """The one that scripts/newest-pgbouncer has unpacked."""
    program = Path(os.environ.get("TMPDIR") or "/tmp", f"pgtally-ci-{os.geteuid()}", "pgbouncer", "pgbouncer")
    return program if program.exists() and program.stat().st_uid == os.geteuid() else None
