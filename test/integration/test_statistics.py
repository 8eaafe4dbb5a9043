"""The statistics stay bounded, hold no secret, survive hostile SQL and outlast a restart."""
import concurrent.futures
import signal
from pathlib import Path

import pytest

from support import messages as m
from support.queries import activity, counted, queries, total
from support.system import wait_until
from support.web import Web

VERSION_1_FILE = Path(__file__).parent / "data" / "statistics-version-1"


def word(number):
    """Different numbers give names with different fingerprints."""
    return "f_" + "".join(chr(ord("a") + int(digit)) for digit in str(number))


def flood(client, numbers):
    """Sends a one-off statement for each number, and one hot statement for every hundred of them."""
    for start in range(0, len(numbers), 100):
        batch = [m.query(f"select {word(n)} from (select 1) t({word(n)})") for n in numbers[start:start + 100]]
        client.exchange(m.query("select now()"), *batch, count=len(batch) + 1)


def test_distinct_statements_stay_bounded(make_pooler, workers, sanitized):
    pooler = make_pooler(workers=workers, max_tracked_queries=50)
    with pooler.wire() as client:
        flood(client, range(10000))
        pooler.console("SHOW QUERIES")
        before = pooler.memory_kb()
        flood(client, range(10000, 40000))
    rows = queries(pooler)
    assert len(rows) <= 50 and sum(row["calls"] for row in rows.values()) == 40400
    assert rows["select now()"]["calls"] == 400
    assert rows["<other>"]["calls"] >= 40000 - 50 and 0 < rows["<other>"]["unanalysed_calls"] < 40000
    assert sanitized or pooler.memory_kb() - before < 4000


def test_a_report_gives_every_one_off_its_row(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as client:
        flood(client, range(3000))
    assert sorted(counted(pooler, "calls").values()) == [1] * 3000 + [30]


def test_savepoint_names_that_never_repeat_are_counted_exactly(make_pooler):
    pooler = make_pooler(max_tracked_queries=50)
    with pooler.wire() as client:
        client.query("begin")
        for start in range(0, 3000, 10):
            client.query(";".join(f"savepoint s{n}; release s{n}" for n in range(start, start + 10)))
            if start % 400 == 0:
                pooler.console("SHOW QUERIES")
        client.query("commit")
    assert counted(pooler, "calls") == {"begin": 1, "savepoint $1": 3000, "release $1": 3000, "commit": 1}


@pytest.mark.threaded
@pytest.mark.parametrize("resetting", [False, True])
def test_reading_and_resetting_under_load(make_pooler, workdir, resetting):
    pooler = make_pooler(workers=4, max_tracked_queries=20)
    script = workdir / "load.sql"
    script.write_text("\\set n random(1, 100000000)\nselect :n;\nselect 1 as a_:n from pg_am where false;\n")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        load = threads.submit(pooler.tool, "pgbench", "-n", "-c", 8, "-t", 500, "-f", script)
        seen = 0
        while not load.done():
            seen, before = total(pooler, "calls"), seen
            assert seen <= 8000 and (resetting or before <= seen)
            if resetting:
                pooler.console("RESET QUERIES")
        load.result()
    assert resetting or total(pooler, "calls") == 8000
    pooler.console("RESET QUERIES")
    assert queries(pooler) == {}
    pooler.sql("select 1")
    assert counted(pooler, "calls") == {"select $1": 1}


@pytest.mark.parametrize("link", ["+1", "::int", " union select 1"])
def test_very_deep_statements(db, make_pooler, link):
    pooler = make_pooler(auto_prepare="always", auto_prepare_threshold=1)
    sizes = [15000, 15000, 15000, 40000, 400000]
    with pooler.wire() as client, db.wire() as direct:
        for size in sizes:
            deep = "select 1" + link * (size // len(link))
            assert client.query(deep).comparable() == direct.query(deep).comparable()
            pooler.console("SHOW QUERIES")
    assert total(pooler, "calls") == len(sizes)


def test_statements_of_megabytes(db, make_pooler):
    db.sql("create table t (n int, a text)")
    pooler = make_pooler(default_pool_size=1)
    with pooler.wire() as client, pooler.wire() as other:
        for rows in (100000, 150000):
            client.send(m.query("insert into t values " + ",".join(f"({n}, 'secret')" for n in range(rows))))
            assert other.value("select 1") == "1"
            assert client.read_until("Z").tags == [f"INSERT 0 {rows}"]
        client.synced(m.extended(f"select length('{'secret' * 500000}')"))
    assert counted(pooler, "calls", "rows", "unparsed_calls") == {
        "insert into t values ($1, $2), ...": (2, 250000, 2), "select $1": (2, 2, 0), "select length($1)": (1, 1, 0)}


def test_the_server_decides_what_the_parser_rejects(db, make_pooler):
    pooler = make_pooler()
    texts = ["selec 1", "selec 2", b"select \xff\xfe from", "select 'open", "select (1", "select 1 is json", ""]
    with pooler.wire() as client, db.wire() as direct:
        for text in texts:
            assert client.query(text).comparable() == direct.query(text).comparable()
    rows = counted(pooler, "calls", "unparsed_calls")
    assert rows["selec $1"] == (2, 2) and rows["select \ufffd\ufffd from"] == rows["select ..."] == (1, 1)
    assert sum(calls for calls, _ in rows.values()) == len(texts)


@pytest.mark.parametrize("encoding, codec, character", [
    ("SJIS", "shift_jis", "\u8868"), ("BIG5", "big5", "\u529f"), ("GBK", "gbk", "\u4e57"),
    ("GB18030", "gb18030", "\u4e57")])
def test_a_trailing_byte_is_not_a_backslash(make_pooler, encoding, codec, character):
    assert character.encode(codec).endswith(b"\\")
    pooler = make_pooler(track_activity_query_size=12)
    with pooler.wire(client_encoding=encoding, application_name="far") as client:
        assert not client.query(f"select E'{character}', 'secret' as {character}".encode(codec)).errors
        assert activity(pooler, "far")["query"] == "select E'??'"
    assert counted(pooler, "unparsed_calls") == {"select $1, $2 as \ufffd": 0}


def test_strings_that_do_not_conform(make_pooler):
    pooler = make_pooler()
    with pooler.wire() as client:
        client.query("set standard_conforming_strings = off")
        assert client.query(r"select 'a\' secret \'', 1").rows == [("a' secret '", "1")]
    assert set(queries(pooler)) == {"set standard_conforming_strings = $1", "select $1, $2"}


def test_a_shared_fingerprint_shares_no_statement(db, make_pooler):
    db.sql("create table t_2023 as select 1 a, 2 b; create table t_2024 as select 3 a, 4 b")
    pooler = make_pooler(default_pool_size=1, auto_prepare="always", auto_prepare_threshold=1)
    answers = {"select a, b from t_2023": ("1", "2"), "select b, a from t_2023": ("2", "1"),
               "select a as b, b as a from t_2024": ("3", "4")}
    with pooler.wire() as client:
        for turn in range(10):
            for number, (text, answer) in enumerate(answers.items()):
                assert client.query(text).rows == [answer]
                assert client.synced(m.extended(text, name=f"s{turn}_{number}")).rows == [answer]
    assert list(counted(pooler, "calls").values()) == [60]


def test_no_secret_is_shown(make_pooler):
    web = Web(make_pooler, log_min_duration=0.000001, verbose=2, stats_file="statistics")
    pooler = web.pooler
    texts = [
        "call nowhere('hunter2', 424242424)", "set app.key = 'hunter2'", "set app.key = hunter2",
        'set app.key to "hunter2"', "alter role nobody_at_all password 'hunter2'", "do $$ begin -- hunter2\n end $$",
        "create subscription s connection 'password=hunter2' publication p", "select 1 /* hunter2 */ -- hunter2",
        "selec 'hunter2'", "select 'hunter2", "select 'it's hunter2'", "select /* hunter2", "notify c, 'hunter2'",
        "comment on table nowhere is 'hunter2'", "copy nowhere from program 'hunter2'",
        "select x'424242424', 424242424.5",
        "create temp table t (a text default E'hunter2')", "select U&'hunter2', $q$hunter2$q$, 'a'\n'hunter2'",
        "prepare p as select 'hunter2'", "execute p", "explain select 'hunter2'"]
    with pooler.wire() as client:
        for text in texts:
            client.query(text)
            client.synced(m.extended(text))
        shown = str([pooler.console(f"SHOW {what}") for what in ("QUERIES", "ACTIVITY", "REWRITES")])
        exported = str([(name, [sample[0] for sample in samples]) for name, samples in web.metrics("postgres").items()])
    assert "call nowhere" in shown and "call nowhere" in exported
    assert total(pooler, "calls") == 2 * len(texts)
    pooler.stop()
    assert pooler.log().count("slow statement") >= len(texts)
    for output in (shown, exported, pooler.log(), (pooler.dir / "statistics").read_text(errors="replace")):
        assert "hunter2" not in output and "424242424" not in output


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT], ids=lambda stop: stop.name)
def test_statistics_survive_a_restart(make_pooler, workers, stop):
    pooler = make_pooler(workers=workers, stats_file="statistics")
    with pooler.wire(application_name="web") as client:
        client.query("select 1/0")
        before = queries(pooler)["select $1/$2"]
        client.query("select 1")
    pooler.signal(stop)
    assert pooler.wait_for_exit() == 0
    pooler.start().sql("select 2")
    rows = queries(pooler)
    assert rows["select $1/$2"] == before and rows["select $1"]["calls"] == 2
    assert [path.name for path in pooler.dir.glob("statistics*")] == ["statistics"]


def test_the_file_is_written_each_period(make_pooler):
    pooler = make_pooler(stats_file="statistics", stats_period=1)
    path = pooler.dir / "statistics"
    pooler.sql("select 1")
    wait_until(lambda: path.exists() and b"select $1" in path.read_bytes(), "the statement is saved")
    with path.open("rb") as old:
        content = old.read()
        pooler.sql("select now()")
        wait_until(lambda: b"select now()" in path.read_bytes(), "the next one is saved")
        old.seek(0)
        assert old.read() == content and path.stat().st_mode & 0o777 == 0o600
    pooler.signal(signal.SIGKILL)
    pooler.wait_for_exit()
    assert counted(pooler.start(), "calls") == {"select $1": 1, "select now()": 1}


def test_a_file_of_version_1_is_read(make_pooler):
    pooler = make_pooler(stats_file="statistics", start=False)
    pooler.write("statistics", VERSION_1_FILE.read_bytes())
    assert counted(pooler.start(), "database", "user", "fingerprint", "calls", "errors", "rows", "min_time", "max_time",
                   "bytes_sent", "sqlstates", "applications") == {
        "select $1": ("shop", "app", "50fde20626009aba", 2, 1, 7, 120, 90000, 300, "23505:1", "web:1")}


@pytest.mark.parametrize("damage, cause", [
    (lambda good: good[:-20], "checksum"), (lambda good: b"", "not a statistics file"),
    (lambda good: good[:22] + b"\x07" + good[23:], "format version is 7")])
def test_a_damaged_file_is_set_aside(make_pooler, damage, cause):
    pooler = make_pooler(stats_file="statistics", start=False)
    content = damage(VERSION_1_FILE.read_bytes())
    pooler.write("statistics", content)
    pooler.start().wait_for_log(f"WARNING .*{cause}.*set aside")
    assert queries(pooler) == {}
    assert (pooler.dir / "statistics.damaged").read_bytes() == content


def test_a_file_that_cannot_be_written_is_only_a_warning(make_pooler):
    pooler = make_pooler(stats_file="missing/statistics", stats_period=1)
    pooler.wait_for_log('could not write statistics file ".*missing/statistics": No such file')
    assert pooler.value("select 1") == 1


def test_the_temporary_file_of_a_killed_process_is_removed(make_pooler):
    pooler = make_pooler(stats_file="statistics", start=False)
    pooler.write("statistics", VERSION_1_FILE.read_bytes())
    left = pooler.write("statistics.tmp", VERSION_1_FILE.read_bytes()[:100])
    assert counted(pooler.start(), "calls") == {"select $1": 2} and not left.exists()
    pooler.write(left.name, "left by another process with the same stats_file")
    pooler.stop()
    assert [path.name for path in pooler.dir.glob("statistics*")] == ["statistics"]
