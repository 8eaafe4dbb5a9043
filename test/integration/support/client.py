"""A raw protocol client, for what drivers will not send or do not show.

    with pooler.wire() as client:                                   # logged in; db.wire() goes direct
        assert client.query("select 1").rows == [("1",)]
        replies = client.exchange(m.extended("select 1/0"), m.sync())      # or client.synced(m.extended(...))
        assert (replies.kinds, replies.sqlstates) == ("1EZ", ["22012"])
        client.send(m.query("select 2"), split=[1, 4])              # in three writes; split=1 is byte by byte
        client.read_until("Z")

    client = pooler.wire(login=False)
    client.send(m.startup(user="nobody"))
    assert client.read_to_close().sqlstates == ["08P01"]

    same_replies(db, pooler, lambda client: client.query("select 1"))
"""
import base64
import hashlib
import hmac
import os
import socket
import ssl
import struct
import time

from . import messages as m
from .system import DEADLINE

# Opens a transaction that has its server by the time it is answered, which a bare BEGIN does not.
HOLD = "begin; select 1"


class Closed(ConnectionError):
    """The peer closed the connection. `replies` came before that."""

    def __init__(self, replies=()):
        super().__init__(f"connection closed after {list(replies)[-10:]}")
        self.replies = m.Replies(replies)


class LoginRefused(Exception):
    """`fields` are those of the ErrorResponse."""

    def __init__(self, fields):
        super().__init__(f"{fields.get('C')}: {fields.get('M')}")
        self.fields = fields


class Stream:
    """Either end of a connection."""

    def __init__(self, sock):
        self.sock = sock
        self.pending = bytearray()
        sock.settimeout(DEADLINE)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Closes without sending Terminate."""
        self.sock.close()

    def reset(self):
        """Closes with a TCP reset."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, *messages, split=()):
        """Sends in one write, or cut at the offsets in `split`, or in pieces of `split` bytes if it is a number."""
        data = b"".join(messages)
        cuts = range(split, len(data), split) if isinstance(split, int) else sorted(split)
        start = 0
        for cut in cuts:
            self.sock.sendall(data[start:cut])
            start = cut
            time.sleep(0.0003)  # lets the peer read this piece alone
        self.sock.sendall(data[start:])

    def _receive(self):
        try:
            data = self.sock.recv(1 << 18)
        except (ConnectionError, ssl.SSLError):
            data = b""
        if not data:
            raise Closed()
        self.pending += data

    def read_bytes(self, count):
        while len(self.pending) < count:
            self._receive()
        data = bytes(self.pending[:count])
        del self.pending[:count]
        return data

    def read(self):
        kind, length = struct.unpack("!cI", self.read_bytes(5))
        return m.Message(kind.decode("latin-1"), self.read_bytes(length - 4))

    def read_until(self, kinds="Z", count=1):
        """Reads up to and including the `count`th message whose type letter is in `kinds`."""
        replies = m.Replies()
        try:
            while count:
                replies.append(self.read())
                count -= replies[-1].kind in kinds
        except Closed:
            raise Closed(replies) from None
        except TimeoutError:
            raise TimeoutError(f"still waiting for {count} of {kinds!r} after {replies[-20:]}") from None
        return replies

    def read_to_close(self):
        try:
            self.read_until("")
        except Closed as closed:
            return closed.replies

    def is_silent(self, seconds=0.1):
        """True if nothing arrives for so long and the connection stays open."""
        self.sock.settimeout(seconds)
        try:
            self._receive()
        except TimeoutError:
            return not self.pending
        except Closed:
            pass
        finally:
            self.sock.settimeout(DEADLINE)
        return False


def _dial(host, port):
    host = str(host)
    if host[0] not in "/@":
        return socket.create_connection((host, port), DEADLINE)
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(f"{host.replace('@', chr(0), host[0] == '@')}/.s.PGSQL.{port}")
    return sock


class Client(Stream):
    """After `login`, `greeting` has its messages, `parameters` the reported settings and `key` the cancel key."""

    def __init__(self, host, port):
        super().__init__(_dial(host, port))
        self.address = (host, port)
        self.greeting, self.parameters, self.key = m.Replies(), {}, None

    def start_tls(self, direct=False, alpn=None, pair=None):
        """Starts TLS without verifying the peer. `direct` skips SSLRequest, and `pair` is a client certificate."""
        if not direct:
            self.send(m.ssl_request())
            assert self.read_bytes(1) == b"S", "TLS was declined"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if alpn:
            context.set_alpn_protocols([alpn])
        if pair:
            context.load_cert_chain(pair.cert, pair.client_key)
        self.sock = context.wrap_socket(self.sock)

    def read(self):
        reply = super().read()
        if reply.kind == "S":
            name, value = reply.strings
            self.parameters[name] = value
        return reply

    def login(self, user, password=None, version=m.PROTOCOL_3_0, split=(), **parameters):
        """Logs in by trust, password, md5 or SCRAM, or raises LoginRefused."""
        self.send(m.startup(version, user=user, **parameters), split=split)
        while (reply := self._read_greeting("RZ")).kind == "R":
            code, data = reply.body[3], reply.body[4:]
            if code == 3:
                self.send(m.password(password), split=split)
            elif code == 5:
                inner = hashlib.md5(m.raw(password) + m.raw(user)).hexdigest().encode()
                self.send(m.password("md5" + hashlib.md5(inner + data).hexdigest()), split=split)
            elif code == 10:
                self._scram(m.raw(password), split)
            else:
                assert code == 0, f"unknown authentication request {code}"
        self.key = self.greeting.of("K")[0].body
        return self

    def _read_greeting(self, kinds):
        self.greeting += self.read_until(kinds + "E")
        if self.greeting.errors:
            raise LoginRefused(self.greeting.errors[0])
        return self.greeting[-1]

    def _scram(self, password, split):
        first = b"n=,r=" + base64.b64encode(os.urandom(18))
        self.send(m.sasl_initial("SCRAM-SHA-256", b"n,," + first), split=split)
        challenge = self._read_greeting("R").body[4:]
        offer = dict(part.split(b"=", 1) for part in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac("sha256", password, base64.b64decode(offer[b"s"]), int(offer[b"i"]))
        final = b"c=biws,r=" + offer[b"r"]
        transcript = b",".join([first, challenge, final])
        client_key = hmac.digest(salted, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(client_key).digest(), transcript, "sha256")
        proof = bytes(a ^ b for a, b in zip(client_key, signature))
        self.send(m.sasl_response(final + b",p=" + base64.b64encode(proof)), split=split)
        expected = hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), transcript, "sha256")
        assert self._read_greeting("R").body[4:] == b"v=" + base64.b64encode(expected), "wrong server signature"

    def exchange(self, *messages, until="Z", count=1, split=()):
        self.send(*messages, split=split)
        return self.read_until(until, count)

    def synced(self, *messages):
        """Sends the messages and a Sync, and reads to ReadyForQuery."""
        return self.exchange(*messages, m.sync())

    def query(self, sql):
        return self.exchange(m.query(sql))

    def run(self, *queries):
        """Runs simple queries one after another. Each must succeed."""
        for sql in queries:
            replies = self.query(sql)
            assert not replies.errors, replies

    def value(self, sql):
        """The only value that a simple query returns, as text."""
        replies = self.query(sql)
        assert not replies.errors and len(replies.rows) == 1, replies
        return replies.rows[0][0]

    def cancel(self, key=None):
        """Sends a cancel request, and returns when its connection has been closed without a reply."""
        with Client(*self.address) as other:
            other.send(m.cancel_request(key or self.key))
            assert other.read_to_close() == [] and not other.pending


def same_replies(server, pooler, script, **given):
    """Runs script(client) directly and then pooled, asserts that it returned equal Replies, and returns them."""
    with server.wire(**given) as client:
        direct = m.Replies(script(client))
    with pooler.wire(**given) as client:
        pooled = m.Replies(script(client))
    assert pooled.comparable() == direct.comparable()
    return pooled
