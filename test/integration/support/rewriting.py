"""Compares a pooler that rewrites with a direct connection.

    pair = Pair(db, pooler, "create table t (n int)")      # the schema is made twice, once for each side
    pair.same("select n from t where n = 1", rewritten=1)  # equal replies, and how many of the queries ran prepared
    pair.same(m.extended("select 1") + m.sync())           # bytes are sent as they are
    pair.same_tables()

The sides use two databases, so object ids differ; a column's table is compared by name, and its type too.
"""
from . import messages as m
from .statements import backend_statements
from .system import wait_until

OBJECTS = """select oid::int8, relname::text from pg_class where oid >= 16384
             union all select oid::int8, typname::text from pg_type where oid >= 16384"""
TABLES = """select oid::regclass::text from pg_class
            where relkind = 'r' and relpersistence <> 't' and oid >= 16384 order by 1"""


def rewritten(pooler):
    """How many statements have run in prepared form."""
    return sum(row["prepared_calls"] for row in pooler.console("SHOW REWRITES"))


def rewrite_row(pooler, text):
    """The row of SHOW REWRITES whose query contains the text, or an empty dict."""
    return next((row for row in pooler.console("SHOW REWRITES") if text in row["query"]), {})


def prepared_texts(client):
    """The texts that the client's server has prepared, without the guards and the query that writes them."""
    return [text for text in backend_statements(client) if "pgtally: " not in text]


def warm(pooler, client, sql):
    """Repeats the query until it runs in prepared form."""
    def runs_prepared():
        before = rewritten(pooler)
        for _ in range(3):
            client.query(sql)
        return rewritten(pooler) > before
    wait_until(runs_prepared, f"{sql} is rewritten")


class Side:
    def __init__(self, server, endpoint, given):
        self.server, self.client, self.names = server, endpoint.wire(**given), {}

    def name(self, oid):
        if oid >= 16384 and oid not in self.names:
            self.names.update(self.server.sql(OBJECTS))
        return self.names.get(oid, "uncommitted") if oid >= 16384 else oid

    def comparable(self, reply):
        if reply.kind == "T":
            return [column._replace(table=self.name(column.table), type=self.name(column.type))
                    for column in reply.columns]
        return reply

    def run(self, request):
        replies = self.client.exchange(request if isinstance(request, bytes) else m.query(request))
        return replies, [self.comparable(reply) for reply in replies]

    def tables(self):
        return {table: self.server.sql(f"select t::text from {table} t order by 1")
                for table, in self.server.sql(TABLES)}


class Pair:
    """`direct` is the second database. Keywords are startup parameters."""

    def __init__(self, db, pooler, schema="", **given):
        self.db, self.pooler, self.direct = db, pooler, db.create_database()
        self.around(schema or "select")
        self.sides = Side(self.direct, self.direct, given), Side(db, pooler, given)
        self.console = pooler.connect_console()

    def close(self):
        for connection in (self.console, *(side.client for side in self.sides)):
            connection.close()
        self.direct.drop_database()

    def around(self, sql):
        """Runs SQL in both databases without the pooler."""
        for server in (self.db, self.direct):
            server.sql(sql)

    def rewritten(self):
        return sum(row["prepared_calls"] for row in self.console.execute("SHOW REWRITES"))

    def same(self, *requests, rewritten=None):
        """Returns the replies to the last request."""
        before = self.rewritten() if rewritten is not None else 0
        for request in requests:
            (_, direct), (replies, pooled) = (side.run(request) for side in self.sides)
            assert pooled == direct, request
        if rewritten is not None:
            assert self.rewritten() - before == rewritten, (requests, self.pooler.console("SHOW REWRITES")[-3:])
        return replies

    def same_tables(self):
        direct, pooled = (side.tables() for side in self.sides)
        assert pooled == direct
