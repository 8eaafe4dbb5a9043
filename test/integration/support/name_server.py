"""A dnsmasq on a loopback port that is the authority for the zone `pool.test`, and knows nothing else.

    names = NameServer(workdir, db=["127.0.0.2"])           # db.pool.test
    pooler = make_pooler(resolv_conf=names.resolv_conf, databases={"db": {"host": "db.pool.test"}})
    names.publish(db=["127.0.0.3"], serial=2)
"""
import os
import re
import shutil
import signal
import subprocess

from .system import free_port, make_dir, release_port, spawn, wait_until, write_file

ZONE = "pool.test"


class NameServer:
    def __init__(self, parent, **hosts):
        self.program = shutil.which("dnsmasq", path=os.environ["PATH"] + ":/usr/sbin")
        assert self.program, "the package dnsmasq-base is not installed"
        self.dir, self.port, self.process, self.serial = make_dir(parent, "dns-"), free_port(), None, None
        self.log_path = write_file(self.dir / "log", "")
        self.resolv_conf = write_file(self.dir / "resolv.conf", f"search {ZONE}\nnameserver 127.0.0.1:{self.port}\n")
        self.publish(**hosts)

    def publish(self, serial=1, **hosts):
        """Replaces the zone's content."""
        lines = (f"{address} {name}.{ZONE}\n" for name, addresses in hosts.items() for address in addresses)
        write_file(self.dir / "hosts", "".join(lines))
        loads = self._loads()
        if self.process and serial == self.serial:
            self.process.send_signal(signal.SIGHUP)
        else:
            self.stop()
            self.serial = serial
            with self.log_path.open("ab") as log:
                self.process = spawn(self._command(), stdout=log, stderr=subprocess.STDOUT)
        wait_until(lambda: self._loads() > loads, "dnsmasq has read its hosts")

    def _command(self):
        return [self.program, "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--log-queries",
                "--log-facility=-", "--bind-interfaces", "--listen-address=127.0.0.1", f"--port={self.port}",
                f"--addn-hosts={self.dir}/hosts", f"--auth-zone={ZONE}", f"--auth-server=ns.{ZONE}",
                f"--auth-soa={self.serial}", "--auth-ttl=3600", "--local=/#/"]

    def _loads(self):
        assert not self.process or self.process.poll() is None, self.log_path.read_text()
        return len(re.findall(r"read \S+/hosts", self.log_path.read_text()))

    def queries(self, name):
        """How often the name's IPv4 addresses have been asked for."""
        return self.log_path.read_text().count(f"[A] {name}.{ZONE} ")

    def hang(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def close(self):
        self.stop()
        release_port(self.port)
