"""The machine, the programs and the options of a run, as they are stated beside its figures."""
import os
import platform
import re
from pathlib import Path

from findings import table
from stage import Stage
from support.system import run


def version(program: Path) -> str:
    return run([program, "--version"]).stdout.splitlines()[0]


def processor_ticks() -> list[int]:
    """Of all cores since boot, by use. The last are those that a virtual machine's host took."""
    return [int(ticks) for ticks in Path("/proc/stat").read_text().split()[1:9]]


def describe(stage: Stage, ticks_at_start: list[int]) -> str:
    ticks = [now - then for now, then in zip(processor_ticks(), ticks_at_start)]
    options = stage.options
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    kernel = ".".join(platform.release().split(".")[:2])
    rows = [["Machine", f"{len(stage.cores)} cores ({models[0] if models else platform.machine()}), {memory:.0f} GB"],
            ["System", f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {kernel}"],
            ["Server", "PostgreSQL " + stage.database.value("show server_version").split()[0]],
            ["pgtally", version(stage.programs["pgtally"])],
            ["PgBouncer", version(stage.programs["pgbouncer"])],
            ["Time taken by the host", f"{ticks[-1] / sum(ticks):.1%}"],
            ["Rounds", f"{options.rounds} of {options.seconds:g} s"],
            *([f"`{name}`", value] for name, value in options.set)]
    return table(["Conditions", ""], rows)
