"""Clients that change their sessions in every way, often without waiting for answers, get what direct ones get.

CONVERSATION_SEEDS=500 runs more conversations, and 7,8 only the seventh. A failure prints what was sent.
"""
import os
import random

import pytest

from support import messages as m

SEEDS = range(*map(int, os.environ.get("CONVERSATION_SEEDS", "6").split(",")))
CONFIGURATIONS = {
    "defaults": {},
    "features-on": {"workers": 2, "auto_prepare": "always", "auto_prepare_threshold": 0, "pipeline_depth": 4,
                    "queue_policy": "fair", "rules": {"r": "user=app max_active=2 timeout=60"}},
}
SCHEMA = """
create table t (id serial, n int); create table logged (id int generated always as identity, n int);
create function put(v text) returns text language sql as $$ select set_config('app.t', v, false) $$;
create function run(q text) returns int language plpgsql as $$ begin execute q; return 1; end $$;
create function mark() returns trigger language plpgsql as $$ begin perform put(new.n::text); return new; end $$;
create trigger g before insert on logged for each row execute function mark();
create function changing() returns int language sql as 'select 0'"""
LOOK = """select nullif(current_setting('app.t', true), ''), current_setting('work_mem'),
    current_setting('search_path'), current_setting('timezone'), current_setting('role'),
    to_regclass('pg_temp.scratch') is not null, array(select pg_listening_channels() order by 1),
    array(select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid() order by 1),
    array(select name from pg_cursors where is_holdable)"""
CHANGES = ["set app.t = '{n}'", "set work_mem = '{n}MB'", "set search_path = public, s{n}", "reset all", "listen c{n}",
           "unlisten *", "select pg_advisory_lock_shared({n})", "select pg_advisory_unlock_all()",
           "create temp table if not exists scratch ()", "drop table if exists pg_temp.scratch",
           "prepare q as select {n}", "deallocate q", "select set_config('app.' || 't', '{n}', false)",
           "deallocate all", "set timezone = 'Etc/GMT+{n}'", "set role app", "reset role"]
STATEMENTS = [
    "select put('{n}')", "insert into logged (n) values ({n})", "insert into t (n) values ({n}) returning id",
    "select count(*) from t where n < {n}", "select 1 / ({n} - 3)", "execute q", "set local app.t = 'l{n}'",
    "declare c cursor with hold for select {n}", "close all", "discard temp", "discard all", "select changing()",
    "create or replace function changing() returns int language sql as $$ select length(put('x{n}')) $$",
    "create or replace function changing() returns int language sql as 'select {n}'",
    "create table if not exists extra (n int default length(put('d{n}')))", "insert into extra default values",
    "drop table if exists extra", "select query_to_xml('select put(''{n}'')', true, true, '')",
    "select name from pg_prepared_statements order by 1", LOOK, LOOK]
LATEST = ["select lastval()", "select currval('t_id_seq')"]


def change(chance):
    sql = chance.choice(CHANGES).format(n=chance.randrange(2, 6))
    step = "perform" + sql[6:] if sql.startswith("select") else sql
    return chance.choice([sql, sql, f"select run($q${sql}$q$)", f"do $do$ begin {step}; end $do$"])


def statement(chance):
    return change(chance) if chance.random() < 0.4 else chance.choice(STATEMENTS).format(n=chance.randrange(2, 6))


def turn(chance, pick):
    """Requests that each earn one ReadyForQuery, and that leave no transaction open."""
    def messages(sql):
        name = chance.choice("ab")
        if sql == "begin" or chance.random() < 0.6:
            return m.extended(sql)
        return chance.choice([m.close_statement(name) + m.extended(sql, name=name), m.run_prepared(name)])

    def request(*texts):
        return m.query(";".join(texts)) if chance.random() < 0.5 else b"".join(map(messages, texts)) + m.sync()

    requests = [request(*(pick(chance) for _ in range(chance.choice([1, 1, 1, 2]))))
                for _ in range(chance.randint(1, 4))]
    if chance.random() < 0.3:
        if chance.random() < 0.3:
            requests = [m.query("savepoint s"), *requests, m.query("rollback to s"), request(pick(chance))]
        requests = [request("begin"), *requests, m.query(chance.choice(["commit", "commit", "rollback"]))]
    return [*requests, m.query("rollback")] if chance.random() < 0.1 else requests


def outcome(client, requests, at_once):
    if at_once:
        replies = client.exchange(*requests, count=len(requests))
    else:
        replies = m.Replies(reply for request in requests for reply in client.exchange(request))
    return [reply.fields["C"] if reply.kind == "E" else reply for reply in replies if reply.kind in "DCEZ"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("settings", [
    pytest.param(settings, id=name, marks=[pytest.mark.threaded] * ("workers" in settings))
    for name, settings in CONFIGURATIONS.items()])
def test_random_conversations(db, make_pooler, wire, cleanup, settings, seed):
    chance, twin = random.Random(seed), db.create_database()
    cleanup.callback(twin.drop_database)
    for database in db, twin:
        database.sql(SCHEMA)
    pooler = make_pooler(default_pool_size=3, server_round_robin=seed % 2, **settings)
    pairs = [(wire(twin), wire(pooler)) for _ in range(3)]
    for _ in range(40):
        number, requests, at_once = chance.randrange(len(pairs)), turn(chance, statement), chance.random() < 0.5
        direct, pooled = pairs[number]
        print(number, at_once, requests)
        assert outcome(pooled, requests, at_once) == outcome(direct, requests, at_once)
        if chance.random() < 0.3:
            question = chance.choice(LATEST)
            print(number, question)
            answer = pooled.query(question)
            assert answer.rows == direct.query(question).rows or answer.sqlstates == ["55000"]
        if chance.random() < 0.1:
            last_words = b"".join(turn(chance, change))
            print(number, "leaves after", last_words)
            pooled.send(last_words[:chance.choice([0, len(last_words), chance.randrange(len(last_words))])])
            for client in pairs[number]:
                client.close()
            pairs[number] = wire(twin), wire(pooler)
        if chance.random() < 0.03:
            print("upgrade")
            pooler.take_over()
    for direct, pooled in pairs:
        assert pooled.query(LOOK).rows == direct.query(LOOK).rows
