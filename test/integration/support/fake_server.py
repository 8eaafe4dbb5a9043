"""A scripted server, only for faults that a real PostgreSQL cannot produce.

    def script(peer):                   # runs for each connection, which closes when it returns
        peer.greet()                    # or peer.read_startup() and a login of your own
        peer.read_until("Q")
        peer.send(m.message("Z", b"?"))
        peer.read_to_close()

    pooler = make_pooler(databases={"fake": make_fake_server(script).entry})
"""
from . import messages as m
from .client import Stream
from .listener import Listener

PARAMETERS = {"server_version": "15.0", "server_encoding": "UTF8", "client_encoding": "UTF8", "DateStyle": "ISO, MDY",
              "TimeZone": "UTC", "IntervalStyle": "postgres", "standard_conforming_strings": "on",
              "integer_datetimes": "on", "application_name": ""}


class Peer(Stream):
    def read_packet(self):
        """A message of the startup phase, whole."""
        length = self.read_bytes(4)
        return length + self.read_bytes(int.from_bytes(length, "big") - 4)

    def read_startup(self):
        """Declines encryption, and returns the StartupMessage or CancelRequest."""
        while (packet := self.read_packet()) in (m.ssl_request(), m.gssenc_request()):
            self.send(b"N")
        return packet

    def welcome(self, key=b"\0\0\0\1\0\0\0\2"):
        """Sends everything from AuthenticationOk to ReadyForQuery."""
        self.send(m.authentication(), *(m.parameter_status(k, v) for k, v in PARAMETERS.items()),
                  m.message("K", key), m.ready())

    def greet(self):
        self.read_startup()
        self.welcome()


class FakeServer(Listener):
    def __init__(self, script, **address):
        self.script = script
        super().__init__(**address)

    def serve(self, sock):
        self.script(Peer(sock))
