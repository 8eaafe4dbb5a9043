"""Instructions per transaction, counted by callgrind. They leave out the kernel, and other work hardly changes them."""
import re
import shutil
from pathlib import Path

from pgbench import Load, run_counted
from routes import Route
from stage import Stage
from support.system import make_dir, run


def _instructions(profile: Path) -> int:
    return int(re.findall(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)[0])


def instructions(stage: Stage, route: Route, load: Load, name: str, transactions: int = 6400) -> float:
    """After a warm-up, a long run less a run of one transaction a client, so that logins cancel."""
    home = make_dir(stage.scratch, "callgrind-")
    pipes = f"--vgdb-prefix={home}/vgdb"
    each = max(2, transactions // load.clients)
    wrapper = ["valgrind", "--quiet", "--tool=callgrind", "--fair-sched=yes", pipes, f"--callgrind-out-file={home}/out"]
    with stage.start(route, wrapper) as running:
        counts = []
        for length in (each, 1, each + 1):
            counts.append(run_counted(stage, running, load, length))
            run(["vgdb", pipes, "dump"])
    if stage.options.profiles:
        stage.options.profiles.mkdir(parents=True, exist_ok=True)
        shutil.copy(home / "out.3", stage.options.profiles / ("callgrind." + re.sub(r"\W+", "-", name)))
    return (_instructions(home / "out.3") - _instructions(home / "out.2")) / (counts[2] - counts[1])
