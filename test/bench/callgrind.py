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


def _instructions_in(profile: Path, sources: str) -> int:
    listing = run(["callgrind_annotate", "--threshold=100", "--auto=no", profile]).stdout
    counts = re.findall(rf"^ *([\d,]+) .*(?:{sources})[^:\s]*:", listing, re.MULTILINE)
    if not counts:
        raise RuntimeError(f"the profile has nothing from {sources}: was the program built with -g?")
    return sum(int(count.replace(",", "")) for count in counts)


def _profile(stage: Stage, route: Route, load: Load, name: str, transactions: int) -> tuple[Path, Path, int]:
    """After a warm-up, profiles a long run and a run of one transaction a client. In their difference the logins
    cancel. Also returns by how many transactions they differ."""
    home = make_dir(stage.scratch, "callgrind-")
    pipes = f"--vgdb-prefix={home}/vgdb"
    each = max(2, transactions // load.clients)
    wrapper = ["valgrind", "--quiet", "--tool=callgrind", "--fair-sched=yes", "--trace-children=yes", pipes,
               f"--callgrind-out-file={home}/out"]
    with stage.start(route, wrapper) as running:
        counts = []
        for length in (each, 1, each + 1):
            counts.append(run_counted(stage, running, load, length))
            run(["vgdb", pipes, "dump"])
    if stage.options.profiles:
        stage.options.profiles.mkdir(parents=True, exist_ok=True)
        shutil.copy(home / "out.3", stage.options.profiles / ("callgrind." + re.sub(r"\W+", "-", name)))
    return home / "out.3", home / "out.2", counts[2] - counts[1]


def instructions(stage: Stage, route: Route, load: Load, name: str, transactions: int = 6400) -> float:
    long, short, count = _profile(stage, route, load, name, transactions)
    return (_instructions(long) - _instructions(short)) / count


def share_of_instructions(stage: Stage, route: Route, load: Load, name: str, sources: str) -> float:
    """Of those in the source files whose paths the regular expression `sources` matches."""
    long, short, _ = _profile(stage, route, load, name, 6400)
    return ((_instructions_in(long, sources) - _instructions_in(short, sources)) /
            (_instructions(long) - _instructions(short)))
