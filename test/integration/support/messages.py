"""The wire protocol's messages. Builders return bytes, which may be joined with + and sent by client.Client.

    from support import messages as m
    m.parse("select $1", name="s") + m.bind("s", ["x"]) + m.execute() + m.sync()
"""
import struct
from collections import namedtuple

PROTOCOL_3_0 = 3 << 16
Column = namedtuple("Column", "name table attnum type size modifier format")


def raw(value):
    return value if isinstance(value, bytes) else str(value).encode()


def string(value):
    return raw(value) + b"\0"


def int32(value):
    return struct.pack("!I", value & 0xFFFFFFFF)


def _array(code, values):
    return struct.pack(f"!H{len(values)}{code}", len(values), *values)


def _values(values):
    cells = (int32(-1) if value is None else int32(len(raw(value))) + raw(value) for value in values)
    return struct.pack("!H", len(values)) + b"".join(cells)


def message(kind, body=b""):
    """Any message. Those of the startup phase have "" for a kind."""
    return raw(kind) + int32(len(body) + 4) + body


def startup(version=PROTOCOL_3_0, **parameters):
    return message("", int32(version) + b"".join(string(k) + string(v) for k, v in parameters.items()) + b"\0")


def ssl_request():
    return message("", int32(80877103))


def gssenc_request():
    return message("", int32(80877104))


def cancel_request(key):
    """`key` is the body of BackendKeyData."""
    return message("", int32(80877102) + key)


def password(text):
    return message("p", string(text))


def sasl_initial(mechanism, data):
    return message("p", string(mechanism) + int32(len(raw(data))) + raw(data))


def sasl_response(data):
    return message("p", raw(data))


def query(sql):
    return message("Q", string(sql))


def parse(sql, name="", types=()):
    return message("P", string(name) + string(sql) + _array("I", types))


def bind(name="", values=(), portal="", formats=(), result_formats=()):
    return message("B", string(portal) + string(name) + _array("H", formats) + _values(values)
                   + _array("H", result_formats))


def describe_statement(name=""):
    return message("D", b"S" + string(name))


def describe_portal(portal=""):
    return message("D", b"P" + string(portal))


def execute(portal="", rows=0):
    return message("E", string(portal) + int32(rows))


def close_statement(name=""):
    return message("C", b"S" + string(name))


def close_portal(portal=""):
    return message("C", b"P" + string(portal))


def sync():
    return message("S")


def flush():
    return message("H")


def terminate():
    return message("X")


def copy_data(data):
    return message("d", raw(data))


def copy_done():
    return message("c")


def copy_fail(reason="given up"):
    return message("f", string(reason))


def function_call(oid, values=(), formats=(), result_format=0):
    return message("F", int32(oid) + _array("H", formats) + _values(values) + struct.pack("!H", result_format))


def run_prepared(name="", values=()):
    """Bind and Execute, without Sync."""
    return bind(name, values) + execute()


def extended(sql, values=(), name=""):
    """Parse, Bind and Execute, without Sync."""
    return parse(sql, name) + run_prepared(name, values)


def extended_query(sql):
    """What `query` is in the simple protocol: a whole request, with its Sync."""
    return extended(sql) + sync()


# Messages from a server, for fake_server.py.

def authentication(code=0, data=b""):
    return message("R", int32(code) + data)


def parameter_status(name, value):
    return message("S", string(name) + string(value))


def ready(status="I"):
    return message("Z", raw(status))


def command_complete(tag):
    return message("C", string(tag))


def error(**fields):
    """m.error(S="FATAL", C="57P03", M="starting up")"""
    return message("E", b"".join(raw(code) + string(text) for code, text in fields.items()) + b"\0")


def _text(data):
    return data.decode(errors="surrogateescape")


class Message(namedtuple("Message", "kind body")):
    """A received message. `kind` is its type letter, and the properties decode the kinds that they name."""

    def __repr__(self):
        return f"{self.kind}:{self.body[:200]!r}" if self.body else self.kind

    @property
    def strings(self):
        """CommandComplete's [tag] or ParameterStatus's [name, value]."""
        return _text(self.body).split("\0")[:-1]

    @property
    def fields(self):
        """ErrorResponse and NoticeResponse, by field letter: S severity, C SQLSTATE, M message."""
        return {field[0]: field[1:] for field in self.strings if field}

    @property
    def notification(self):
        """NotificationResponse's (channel, payload)."""
        return tuple(_text(self.body[4:]).split("\0")[:2])

    @property
    def values(self):
        """DataRow, as a tuple of text and None."""
        values, at = [], 2
        while at < len(self.body):
            size, = struct.unpack_from("!i", self.body, at)
            values.append(None if size < 0 else _text(self.body[at + 4:at + 4 + size]))
            at += 4 + max(size, 0)
        return tuple(values)

    @property
    def columns(self):
        """RowDescription, as a list of Column."""
        columns, at = [], 2
        while at < len(self.body):
            end = self.body.index(0, at)
            columns.append(Column(_text(self.body[at:end]), *struct.unpack_from("!IhIhih", self.body, end + 1)))
            at = end + 19
        return columns

    def comparable(self):
        """The message without what differs between two correct servers: process ids and source locations."""
        if self.kind in "EN":
            return self.kind, {code: text for code, text in self.fields.items() if code not in "FLR"}
        return (self.kind, self.notification) if self.kind == "A" else self


class Replies(list):
    """A list of Message."""

    def __add__(self, other):
        return Replies([*self, *other])

    def of(self, kind):
        return [reply for reply in self if reply.kind == kind]

    @property
    def kinds(self):
        """The type letters as one string, such as "12DCZ"."""
        return "".join(reply.kind for reply in self)

    @property
    def rows(self):
        return [reply.values for reply in self.of("D")]

    @property
    def tags(self):
        return [reply.strings[0] for reply in self.of("C")]

    @property
    def errors(self):
        return [reply.fields for reply in self.of("E")]

    @property
    def sqlstates(self):
        return [fields.get("C") for fields in self.errors]

    @property
    def status(self):
        """The last ReadyForQuery's "I", "T" or "E"."""
        return self.of("Z")[-1].body.decode()

    def comparable(self):
        return [reply.comparable() for reply in self]
