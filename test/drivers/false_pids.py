"""A relay to PostgreSQL whose only effect is that a client cannot learn its backend's process id.

A pooled client has no backend of its own, so the id that it is told names none, or another client's. A test that fails
at the same line through this relay, with no pooler anywhere, is thereby shown to fail for that reason.
"""
import contextlib
import socket
import struct
import threading

from support.listener import Listener, shut
from support.postgres import Cluster

# No process has this bit in its id.
MARK = 1 << 30
CANCEL_REQUEST = struct.pack("!I", 80877102)
KEY_DATA = b"K" + struct.pack("!I", 12)
CALL = b"pg_backend_pid()"
# Through a pooler, the backend that an idle client last used is the likeliest to run the statement that signals it.
MISDIRECT_SIGNALS = """
create function public.pg_terminate_backend(int) returns bool language sql
as 'select pg_catalog.pg_terminate_backend(pg_backend_pid())';
alter role postgres set search_path = "$user", public, pg_catalog"""


def flip_pid(data: bytes, at: int) -> bytes:
    return data[:at] + struct.pack("!I", struct.unpack_from("!I", data, at)[0] ^ MARK) + data[at + 4:]


def falsify_request(data: bytes) -> bytes:
    """A cancel request gets the true id back, since it works through a pooler. No message changes its length."""
    return flip_pid(data, 8) if data[4:8] == CANCEL_REQUEST else data.replace(CALL, str(MARK).encode().ljust(len(CALL)))


class FalsePids(Listener):
    def __init__(self, cluster: Cluster) -> None:
        cluster.admin(MISDIRECT_SIGNALS)
        self.server_port = cluster.port
        super().__init__()

    def serve(self, client: socket.socket) -> None:
        with socket.create_connection((self.host, self.server_port)) as server:
            replies = threading.Thread(target=self.relay_replies, args=[server, client], daemon=True)
            replies.start()
            while data := client.recv(1 << 20):
                server.sendall(falsify_request(data))
            shut(server)
            replies.join()

    @staticmethod
    def relay_replies(server: socket.socket, client: socket.socket) -> None:
        told = False
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 20):
                if not told and KEY_DATA in data:
                    data, told = flip_pid(data, data.index(KEY_DATA) + len(KEY_DATA)), True
                client.sendall(data)
        shut(client)
