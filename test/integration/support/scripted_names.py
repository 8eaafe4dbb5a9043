"""A name server on a loopback port, for answers that dnsmasq cannot be made to give.

    server = ScriptedNames(workdir, "test", {("db.test", "A"): ["127.0.0.1"], ("db.test", "AAAA"): SERVFAIL})
    pooler = make_pooler(resolv_conf=server.resolv_conf)        # `records` may be changed at any time

Addresses keep their order, other names do not exist, and an answer about IPv6 comes after those about IPv4.
"""
import contextlib
import ipaddress
import socket
import struct
import threading

from .system import make_dir, write_file

SERVFAIL, NXDOMAIN = 2, 3
TYPES = {1: "A", 28: "AAAA"}


class ScriptedNames:
    def __init__(self, parent, search, records):
        self.records = records
        self.sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.sock.bind(("127.0.0.1", 0))
        self.resolv_conf = write_file(make_dir(parent) / "resolv.conf",
                                      f"search {search}\nnameserver 127.0.0.1:{self.sock.getsockname()[1]}\n")
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while (received := self.sock.recvfrom(512))[0]:
                query, sender = received
                labels, at = [], 12
                while query[at]:
                    labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
                    at += 1 + query[at]
                kind = int.from_bytes(query[at + 1:at + 3], "big")
                found = self.records.get((".".join(labels), TYPES.get(kind)), NXDOMAIN)
                reply = self._reply(query[:at + 5], kind, found)
                threading.Timer(0.05 if kind == 28 else 0, self._send, [reply, sender]).start()

    def _send(self, reply, address):
        with contextlib.suppress(OSError):
            self.sock.sendto(reply, address)

    @staticmethod
    def _reply(query, kind, found):
        code, addresses = (found, []) if isinstance(found, int) else (0, found)
        packed = (ipaddress.ip_address(address).packed for address in addresses)
        answers = (struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(each)) + each for each in packed)
        return query[:2] + struct.pack("!5H", 0x8580 | code, 1, len(addresses), 0, 0) + query[12:] + b"".join(answers)

    def close(self):
        with contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)
        self.sock.close()
