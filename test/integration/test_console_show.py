"""The console's SHOW commands."""
import re

from support import messages as m
from support.console import begin, console, error, table
from support.system import wait_until

TYPES = {"": 25, "i": 23, "q": 20, "n": 1700}


def typed(mark, names):
    return " ".join(f"{name}:{mark}" for name in names.split()) + " "


PLAIN = "server_assignment_count xact_count query_count bytes_received bytes_sent xact_time query_time wait_time "
PARSES = "client_parse_count server_parse_count bind_count"
AVERAGE_PARSES = "avg_client_parse_count avg_server_parse_count avg_bind_count"
SOCKET = ("type user database replication state addr port:i local_addr local_port:i connect_time request_time wait:i "
          "wait_us:i close_needed:i ptr link remote_pid:i tls application_name prepared_statements:i id:i ")
BUFFERS = typed("i", "recv_pos pkt_pos pkt_remain send_pos send_remain pkt_avail send_avail")
COLUMNS = {
    "STATS": "database " + typed("n", """total_server_assignment_count total_xact_count total_query_count total_received
        total_sent total_xact_time total_query_time total_wait_time total_client_parse_count total_server_parse_count
        total_bind_count avg_server_assignment_count avg_xact_count avg_query_count avg_recv avg_sent avg_xact_time
        avg_query_time avg_wait_time """ + AVERAGE_PARSES),
    "STATS_TOTALS": "database " + typed("n", PLAIN + PARSES),
    "STATS_AVERAGES": "database " + typed("n", PLAIN + AVERAGE_PARSES),
    "TOTALS": "name value:n",
    "POOLS": "database user " + typed("i", """cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req sv_active
        sv_active_cancel sv_being_canceled sv_idle sv_used sv_tested sv_login maxwait maxwait_us""")
    + "pool_mode load_balance_hosts",
    "PEER_POOLS": typed("i", "peer_id cl_active_cancel_req cl_waiting_cancel_req sv_active_cancel sv_login"),
    "CLIENTS": SOCKET,
    "SERVERS": SOCKET,
    "SOCKETS": SOCKET + BUFFERS,
    "ACTIVE_SOCKETS": SOCKET + BUFFERS,
    "DATABASES": """name host port:i database force_user pool_size:i min_pool_size:i reserve_pool_size:i
        server_lifetime:i pool_mode load_balance_hosts max_connections:i current_connections:i max_client_connections:i
        current_client_connections:i paused:i disabled:i""",
    "USERS": """name pool_size reserve_pool_size pool_mode max_user_connections:i current_connections:i
        max_user_client_connections:i current_client_connections:i""",
    "PEERS": "peer_id:i host port:i pool_size:i",
    "LISTS": "list items:i",
    "CONFIG": "key value default changeable",
    "STATE": "key value",
    "VERSION": "version",
    "MEM": "name size:i used:i free:i memtotal:i",
    "DNS_HOSTS": "hostname ttl:q addrs",
    "DNS_ZONES": "zonename serial:q count:i",
}


def keyed(pooler, report, key):
    return {row[key]: row for row in pooler.console(f"SHOW {report}")}


def has(row, **expected):
    assert {name: row[name] for name in expected} == expected


def test_columns_and_types_are_pgbouncers(make_pooler):
    pooler = make_pooler(stats_users="app")
    pooler.sql("select 1")
    with console(pooler, "app") as reader:
        for report, columns in COLUMNS.items():
            replies = reader.query(f"SHOW {report}")
            expected = [(name, TYPES[mark]) for name, _, mark in (column.partition(":") for column in columns.split())]
            assert [(column.name, column.type) for column in replies[0].columns] == expected, report
            assert all(len(row) == len(expected) for row in replies.rows) and replies.tags == ["SHOW"], report


def test_every_report_in_the_help_can_be_shown(make_pooler):
    with console(make_pooler()) as admin:
        replies = admin.query("SHOW HELP")
        assert (replies.kinds, replies[0].fields["M"]) == ("NCZ", "Console usage")
        lines = re.findall(r"SHOW ([A-Z_|]+)( <fingerprint>)?", replies[0].fields["D"])
        commands = [f"SHOW {name} {'0' * 16 if needs else ''}" for names, needs in lines for name in names.split("|")]
        assert len(commands) > len(COLUMNS)
        for command in commands:
            assert admin.query(command).tags == ["SHOW"] * ("PLAN" not in command), command


def test_greeting_and_version(make_pooler):
    pooler = make_pooler()
    with console(pooler) as admin:
        assert "N" not in admin.greeting.kinds
        has(admin.parameters, server_version="1.25.2/bouncer", client_encoding="UTF8", server_encoding="UTF8",
            DateStyle="ISO", TimeZone="GMT", standard_conforming_strings="on", is_superuser="on")
        version = admin.value("select Version ;")
    assert re.match(r"PgBouncer 1\.25\.2\b.*pgtally \d", version)
    assert pooler.run("--version").stdout.splitlines()[0] == version


def test_connections_of_all_workers_are_shown_together(db, make_pooler, workers, tls, cleanup):
    pooler = make_pooler(workers=workers, tls=tls, default_pool_size=2)
    clients = [cleanup.enter_context(pooler.wire(application_name=f"client{n}")) for n in range(6)]
    pids = {begin(client) for client in clients[:2]}
    for client in clients[2:5]:
        client.send(m.query("select 1"))
    pooler.wait_for_pool(cl_active=3, cl_waiting=3, sv_active=2, sv_idle=0, pool_mode="transaction")
    pool = pooler.pool()
    assert pool["maxwait"] * 10**6 + pool["maxwait_us"] > 0 and pool["maxwait_us"] < 10**6

    shown = keyed(pooler, "CLIENTS", "application_name")
    assert [shown[f"client{n}"]["state"] for n in range(6)] == ["active"] * 2 + ["waiting"] * 3 + ["idle"]
    first = shown["client0"]
    has(first, type="C", user="app", database=db.dbname, replication="none", addr="127.0.0.1",
        port=clients[0].sock.getsockname()[1], local_port=pooler.port)
    assert first["tls"].startswith("TLSv1.") == tls and shown["client5"]["link"] == ""
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+", first["connect_time"])

    servers = keyed(pooler, "SERVERS", "ptr")
    assert {server["remote_pid"] for server in servers.values()} == pids
    has(servers[first["link"]], type="S", link=first["ptr"], port=db.port, state="active", application_name="client0")
    states = sorted(row["state"] for row in pooler.console("SHOW SOCKETS") if row["database"] == db.dbname)
    assert states == ["cl_active"] * 3 + ["cl_waiting"] * 3 + ["sv_active"] * 2
    assert sum(row["state"] == "cl_waiting" for row in pooler.console("SHOW ACTIVE_SOCKETS")) == 3
    has(keyed(pooler, "DATABASES", "name")[db.dbname], current_connections=2, current_client_connections=6)
    has(keyed(pooler, "USERS", "name")["app"], current_connections=2, current_client_connections=6)
    assert keyed(pooler, "LISTS", "list")["used_servers"]["items"] == 2
    assert keyed(pooler, "MEM", "name")["server_cache"]["used"] == 2

    threads = pooler.console("SHOW WORKERS")
    assert [row["worker"] for row in threads] == list(range(workers))
    assert sum(row["servers"] for row in threads) == 2 and all(row["clients"] and row["cpu_time"] for row in threads)


def test_a_client_that_is_logging_in_is_only_a_socket(make_pooler):
    pooler = make_pooler()
    with pooler.wire(login=False) as client:
        client.exchange(m.startup(user="app", database=pooler.dbname), until="R")
        assert [row["state"] for row in pooler.console("SHOW SOCKETS")].count("cl_login") == 1
        assert {row["database"] for row in pooler.console("SHOW CLIENTS")} == {"pgbouncer"}
        assert keyed(pooler, "LISTS", "list")["login_clients"]["items"] == 1


def test_stats_are_exact_over_all_workers(db, make_pooler, workers):
    pooler = make_pooler(workers=workers)
    query = m.query("select pg_sleep(0.01)")
    for _ in range(4):
        with pooler.wire() as client:
            client.exchange(m.query("begin"), query, query, m.query("commit"), count=4)
            client.exchange(m.parse("select 1", "one"), m.run_prepared("one"), m.sync())
    stats = keyed(pooler, "STATS", "database")[db.dbname]
    has(stats, total_xact_count=8, total_query_count=20, total_client_parse_count=4, total_bind_count=4)
    assert stats["total_query_time"] >= 80000 and stats["total_received"] > 8 * len(query)
    assert stats["avg_query_time"] == stats["total_query_time"] // 20
    has(keyed(pooler, "STATS_TOTALS", "database")[db.dbname], query_count=20, bytes_sent=stats["total_sent"])
    has(keyed(pooler, "STATS_AVERAGES", "database")[db.dbname], xact_time=stats["total_xact_time"] // 8)
    totals = keyed(pooler, "TOTALS", "name")
    assert (len(totals), totals["total_ps_bind_count"]["value"]) == (22, 4)


def test_averages_follow_the_period_and_are_logged(db, make_pooler):
    pooler = make_pooler()
    pooler.console("SET stats_period = 1")
    pooler.sql("select pg_sleep(0.1)")
    pooler.wait_for_log(r"LOG stats: \d+ xacts/s, \d+ queries/s, 0 client parses/s, 0 server parses/s, 0 binds/s, "
                        r"in \d+ B/s, out \d+ B/s, xact \d{5,} us, query \d{5,} us, wait \d+ us\n")
    wait_until(lambda: keyed(pooler, "STATS", "database")[db.dbname]["avg_query_time"] == 0, "the query has aged out")
    assert keyed(pooler, "STATS", "database")[db.dbname]["total_query_count"] == 1


def test_configuration_is_shown_with_nulls_where_inherited(db, make_pooler):
    pooler = make_pooler(
        databases={"plain": {}, "*": {}, "listed": {"host": "127.0.0.1,localhost", "user": "app", "pool_size": 3,
                                                    "pool_mode": "session", "server_lifetime": 7}},
        users={"md5_user": {"pool_size": 4, "pool_mode": "statement", "max_user_connections": 9}},
        peer_id=1, peers={2: "host=127.0.0.1 port=7", 1: "host=127.0.0.1 pool_size=2"})
    pooler.sql("select 1", dbname=db.dbname)
    databases = keyed(pooler, "DATABASES", "name")
    assert list(databases) == ["listed", "pgbouncer", "plain", db.dbname]
    has(databases["plain"], host="127.0.0.1", port=db.port, database=db.dbname, force_user=None, pool_size=20,
        pool_mode=None, load_balance_hosts=None, server_lifetime=3600)
    has(databases["listed"], force_user="app", pool_size=3, pool_mode="session", load_balance_hosts="round-robin",
        server_lifetime=7)
    has(databases["pgbouncer"], host=None, port=pooler.port, force_user="pgbouncer", pool_mode="statement")
    users = keyed(pooler, "USERS", "name")
    has(users["md5_user"], pool_size="        4", reserve_pool_size="", pool_mode="statement", max_user_connections=9)
    has(users["trust_user"], pool_size="", pool_mode=None)
    assert [tuple(row.values()) for row in pooler.console("SHOW PEERS")] == [(1, "127.0.0.1", 6432, 2),
                                                                             (2, "127.0.0.1", 7, 20)]
    config = keyed(pooler, "CONFIG", "key")
    assert list(config) == sorted(config)
    has(config["pool_mode"], value="transaction", default="session", changeable="yes")
    has(config["listen_port"], value=str(pooler.port), changeable="no")
    has(config["auth_user"], value=None, default=None)


def test_a_secret_setting_is_hidden_from_stats_users(make_pooler):
    options = "ldapserver=127.0.0.1 ldapbasedn=dc=x ldapbinddn=cn=y ldapbindpasswd=hush"
    pooler = make_pooler(stats_users="app", auth_ldap_options=options)
    assert "hush" in str(pooler.console("SHOW CONFIG")) and "hush" not in str(pooler.console("SHOW CONFIG", user="app"))


def test_show_queries_orders_and_limits(make_pooler, workers):
    pooler = make_pooler(workers=workers)
    for n in range(5):
        pooler.sql(f"select {n} + 1")
    pooler.sql("select pg_sleep(0.05)")
    with pooler.wire() as client:
        client.exchange(*[m.query("select 1 / 0")] * 2, count=2)

    def calls(clause):
        return [row["calls"] for row in pooler.console(f"SHOW QUERIES {clause}")]
    assert (calls("ORDER BY calls"), calls("order by CALLS asc limit 2"), calls("LIMIT 3")) == (
        [5, 2, 1], [1, 2], calls("ORDER BY total_time DESC"))
    assert (calls("ORDER BY errors DESC LIMIT 1"), calls("ORDER BY query"), calls("LIMIT 0")) == ([2], [5, 2, 1], [])
    failing, = pooler.console("SHOW QUERIES ORDER BY errors LIMIT 1")
    has(failing, query="select $1 / $2", recent_calls=2, recent_errors=2, sqlstates="22012:2")
    assert list(failing)[:18] == """database user fingerprint query calls errors rows total_time min_time mean_time
        p50_time p95_time p99_time max_time wait_time bytes_received bytes_sent prepared_calls""".split()

    one = failing["fingerprint"]
    assert calls(one) == [2]
    assert sum(row["calls"] for row in pooler.console(f"SHOW QUERY_LATENCY {one}")) == 2
    assert sum(row["errors"] for row in pooler.console(f"SHOW QUERY_TREND '{one}'")) == 2
    has(pooler.console(f"SHOW QUERY_BREAKDOWN {one}")[0], kind="sqlstates", name="22012", count=2)
    has(pooler.console("SHOW QUERY_TOTALS")[0], tracked=3, calls=8, errors=2, recent_calls=8)
    pooler.console("RESET QUERIES")
    assert calls("") == []


def test_show_activity_says_what_each_client_waits_for(db, make_pooler, workers, cleanup):
    db.sql("create table t (n int)")
    pooler = make_pooler(workers=workers, default_pool_size=5, databases={db.dbname: {}, "other": {}})
    names = "running", "open", "failed", "copying", "not_reading", "queued", "idle"
    clients = {name: cleanup.enter_context(pooler.wire(application_name=name)) for name in names}
    paused = cleanup.enter_context(pooler.wire(application_name="paused", dbname="other"))
    pid = begin(clients["open"])
    clients["failed"].query("begin; select 1 / 0")
    clients["copying"].exchange(m.query("copy t from stdin"), until="G")
    clients["running"].send(m.query("select pg_sleep(60)"))
    clients["not_reading"].send(m.query("select repeat('x', 10000), generate_series(1, 100000)"))
    pooler.wait_for_pool(sv_active=5)
    clients["queued"].send(m.query("select 'private'"))
    pooler.console("PAUSE other")
    paused.send(m.query("select 1"))
    expected = {
        "running": ("active", "server"), "open": ("idle in transaction", "client read"),
        "failed": ("idle in transaction (aborted)", "client read"), "copying": ("active", "client read"),
        "not_reading": ("active", "client write"), "queued": ("waiting", "pool"), "idle": ("idle", "client read"),
        "paused": ("waiting", "pause")}
    wait_until(lambda: {name: (row["state"], row["wait_event"])
                        for name, row in keyed(pooler, "ACTIVITY", "application_name").items()} == expected)
    shown = keyed(pooler, "ACTIVITY", "application_name")
    has(shown["running"], query="select pg_sleep($1)", subxacts=0, subxact_overflow=0, pinned=None)
    has(shown["open"], query_time=None, server_pid=pid)
    has(shown["idle"], query=None, fingerprint=None, xact_time=None, wait_time=None)
    assert shown["running"]["query_time"] > 0 and shown["open"]["xact_time"] > 0 and shown["queued"]["wait_time"] > 0


def test_raw_text_is_for_admins_only(make_pooler):
    pooler = make_pooler(track_activity_query_size=100, stats_users="app")
    with pooler.wire() as client:
        client.query("select 'private'")
        assert pooler.console("SHOW ACTIVITY")[0]["query"] == "select 'private'"
        assert pooler.console("SHOW ACTIVITY", user="app")[0]["query"] == "select $1"


def test_show_batches_agrees_with_the_workers(make_pooler, cleanup):
    pooler = make_pooler(pipeline_depth=8, default_pool_size=1)
    clients = [cleanup.enter_context(pooler.wire()) for _ in range(8)]

    def batched():
        for client in clients:
            client.send(m.query("select 1"))
        assert all(client.read_until().rows == [("1",)] for client in clients)
        return pooler.console("SHOW BATCHES")[0]["batches"]
    wait_until(batched)
    total, = pooler.console("SHOW BATCHES")
    has(pooler.console("SHOW WORKERS")[0], batches=total["batches"], batched_queries=total["batched_queries"])
    assert total["mean_batch_size"] >= 2 and 0 < total["batched_percent"] <= 100


def test_names_that_are_not_utf8_are_repaired(make_pooler):
    pooler = make_pooler(databases={"*": {}}, auth_type="trust", auth={"postgres": ""})
    with console(pooler) as admin:
        assert admin.query(b'DISABLE "caf\xe9"').tags == ["DISABLE"]
        assert "caf\ufffd" in [row["name"] for row in table(admin.query("SHOW DATABASES"))]
        assert error(admin.query(b"\xff")) == "invalid command '\ufffd', use SHOW HELP;"


def test_drivers_settings_are_ignored(make_pooler):
    with console(make_pooler(stats_users="app"), "app") as reader:
        for name, value in [("client_encoding", "UTF-8"), ("DateStyle", "ISO"), ("timezone", "GMT"),
                            ("default_transaction_isolation", "read committed"), ("standard_conforming_strings", "on")]:
            replies = reader.query(f"SET {name} TO 'x'")
            assert (replies[0].fields["M"], replies.tags) == ("SET ignored", ["SET"])
            assert reader.value(f"SHOW {name}") == value
