"""Speaks version 1 of the hand-over, as doc/handover.md gives it, to play either process."""
import socket
import struct

from .system import DEADLINE, as_server_account

MAGIC = b"pgtally hand-over\0"


def string(text):
    return text.encode() + b"\0"


def counted(data=b""):
    return struct.pack("!I", len(data)) + data


def settings(**values):
    return counted(b"".join(string(name) + string(values[name]) for name in sorted(values, key=str.lower)))


class Peer:
    def __init__(self, sock):
        self.sock = sock
        sock.settimeout(DEADLINE)

    @classmethod
    def call(cls, pooler, lowest=1, highest=1):
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with as_server_account():
            sock.connect(pooler.rendezvous)
        peer = cls(sock)
        peer.send("h", MAGIC + struct.pack("!III", lowest, highest, 4242))
        return peer

    def send(self, kind, body=b"", fds=()):
        socket.send_fds(self.sock, [kind.encode() + b"\0" + body], fds)

    def read(self):
        """Returns the type and the body. Any descriptors are closed."""
        data = self.sock.recv(1 << 16)
        return data[:1].decode(), data[2:]

    def read_until(self, kind):
        while (record := self.read())[0] != kind:
            assert record[0] not in ("", "E"), record
        return record[1]

    def close(self):
        self.sock.close()
