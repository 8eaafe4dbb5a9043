"""The relay of delay.c, which puts a millisecond between a pooler and the server, and counts round trips."""
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.system import free_port, release_port, run

MICROSECONDS = 1000


@dataclass(frozen=True)
class Totals:
    round_trips: int
    pieces: int
    nanoseconds_held: int


class Delay:
    """Listens on `port`."""

    def __init__(self, scratch: Path, target_port: int) -> None:
        program = scratch / "delay"
        if not program.exists():
            run(["cc", "-O2", "-D_GNU_SOURCE", "-o", program, Path(__file__).with_suffix(".c")], unprivileged=False)
        self.port = free_port()
        self.process = subprocess.Popen([program, *map(str, (self.port, target_port, MICROSECONDS))], bufsize=0,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.totals()  # is answered once it listens

    def totals(self) -> Totals:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"?")
        return Totals(*map(int, self.process.stdout.readline().split()))

    def close(self) -> None:
        self.process.communicate()
        release_port(self.port)
