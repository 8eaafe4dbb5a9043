"""Ports, directories, processes and polling.

PostgreSQL and the pooler refuse to run as root, so under root `spawn` and `run` drop to `nobody`, and `make_dir` and
`write_file` give their results to that account.
"""
import contextlib
import ctypes
import errno
import os
import pwd
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DEADLINE = float(os.environ.get("TEST_DEADLINE", 30))
IS_ROOT = os.geteuid() == 0
ACCOUNT = pwd.getpwnam("nobody") if IS_ROOT else pwd.getpwuid(os.geteuid())
UNPRIVILEGED = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if IS_ROOT else {}

# Below the kernel's ephemeral range, so that no outgoing connection takes a port between choosing and binding it.
PORTS = range(20000, 32000)
_claims = {}
# A child gets its parent-death signal when the thread that started it ends, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(1)


def hand_over(path):
    """Makes `path` belong to the account that servers run as."""
    if IS_ROOT:
        os.chown(path, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    return path


@contextlib.contextmanager
def as_server_account():
    """Unix sockets that this thread connects meanwhile show the servers' account as their peer."""
    def become(uid):
        # The C library's wrapper would change every thread, so this is the bare system call, setresuid.
        number = {"x86_64": 117, "aarch64": 147}[os.uname().machine]
        assert ctypes.CDLL(None).syscall(number, -1, uid, -1) == 0

    if not IS_ROOT:
        yield
        return
    become(ACCOUNT.pw_uid)
    try:
        yield
    finally:
        become(0)


def make_dir(parent=None, prefix="pgtally-"):
    """A new directory that servers may write in."""
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    path.chmod(0o755)
    return hand_over(path)


def write_file(path, content, mode=0o600):
    """Writes text or bytes to a file that servers may read, and returns its path."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
    return hand_over(path)


def environment(extra=None):
    """This process's environment without the user's libpq settings, plus `extra`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return {**kept, **{name: str(value) for name, value in (extra or {}).items()}}


def spawn(argv, env=None, cwd="/", **options):
    """subprocess.Popen as the unprivileged account. The child is killed if this process dies first."""
    argv = ["setpriv", "--pdeathsig", "QUIT", *map(str, argv)]
    return _starter.submit(subprocess.Popen, argv, env=environment(env), cwd=cwd, **UNPRIVILEGED, **options).result()


def run(argv, env=None, check=True, unprivileged=True, cwd="/", timeout=4 * DEADLINE, **options):
    """Runs a program to its end and returns the CompletedProcess, with its output as text."""
    done = subprocess.run([str(word) for word in argv], env=environment(env), cwd=cwd, capture_output=True, text=True,
                          errors="replace", timeout=timeout, **(UNPRIVILEGED if unprivileged else {}), **options)
    assert not check or done.returncode == 0, f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def free_port():
    """A TCP port that nothing listens on and that no parallel test run will choose until `release_port`.

    The claim is an abstract Unix socket named after the port, so it ends with this process.
    """
    start = int.from_bytes(os.urandom(2), "big")
    for offset in range(len(PORTS)):
        port = PORTS[(start + offset) % len(PORTS)]
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0pgtally-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims[port] = claim
        return port
    raise RuntimeError("no free port")


def release_port(port):
    if port in _claims:
        _claims.pop(port).close()


def is_listened_on(host, port):
    """Between sockets that have SO_REUSEADDR, only one that listens is in another's way."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return True
    return False


def listening_unix_sockets():
    """Their names, where @ starts an abstract one. Some may be missed while others close, so poll it."""
    accepts_connections = "00010000"
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_text(errors="replace").split("\n"))
    return [row[7] for row in rows if len(row) == 8 and row[3] == accepts_connections]


def wait_until(condition, what=None, timeout=DEADLINE):
    """Polls `condition` until it returns something true, and returns that.

        wait_until(lambda: pooler.pool()["cl_waiting"] == 1, "the client is queued")
    """
    end = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > end:
            raise AssertionError(f"not true within {timeout} s: {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def is_thread_busy(pid, name):
    """Whether a thread of that name is running, or waits for a core or the disk."""
    for path in Path(f"/proc/{pid}/task").glob("*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if path.read_text().split()[1:3] in ([f"({name})", "R"], [f"({name})", "D"]):
                return True
    return False


def memory_kb(pid, field="VmRSS"):
    """A figure from the process's status file: VmRSS now, or VmHWM at its highest."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))
