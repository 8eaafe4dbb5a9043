"""Libraries that show what the pooler asks of the system, or make it fail.

    pooler = make_pooler(env=preload(workdir, "system_log"))      # builds system_log.c, which is beside this file
"""
from pathlib import Path

from .system import make_dir, run


def preload(parent, name):
    library = make_dir(parent) / f"{name}.so"
    run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name(f"{name}.c")], unprivileged=False)
    library.chmod(0o755)
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}
