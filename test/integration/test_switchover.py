"""A planned change of host under load, with a pgbouncer.ini as it is written for production."""
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.endpoint import PASSWORDS
from support.system import wait_until

INI = """\
;; Every database of the cluster.
[databases]
* = host={server.host} port={server.port} auth_user=scram_user

[users]
app = pool_mode=transaction max_user_connections=20

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {pooler.port}
unix_socket_dir = {pooler.dir}
pidfile = {pooler.dir}/pgbouncer.pid

auth_type = hba
auth_hba_file = {pooler.dir}/pg_hba.conf
auth_file = {pooler.auth_path}
auth_query = SELECT * FROM public.pooler_lookup($1)
admin_users = pgbouncer
stats_users = monitor, datadog

client_tls_sslmode = require
client_tls_cert_file = {ca.server.cert}
client_tls_key_file = {ca.server.key}
client_tls_ciphers = fast
server_tls_sslmode = verify-ca
server_tls_ca_file = {ca.cert}

pool_mode = session
max_client_conn = 500
default_pool_size = 4
min_pool_size = 2
reserve_pool_size = 2
reserve_pool_timeout = 3
max_prepared_statements = 100
server_reset_query = DISCARD ALL
server_lifetime = 1800
ignore_startup_parameters = extra_float_digits,options
tcp_keepidle = 30
log_connections = 0
"""
HBA = """\
local    pgbouncer  pgbouncer               peer
hostssl  all        all        127.0.0.0/8  md5
"""
LOOKUP = """
create function public.pooler_lookup(name) returns table (username name, secret text)
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select rolname, case when rolvaliduntil < now() then null else rolpassword end
    from pg_authid where rolname = $1 and rolcanlogin
$$;
revoke all on function public.pooler_lookup from public;
grant execute on function public.pooler_lookup to scram_user;
"""


@pytest.mark.threaded
def test_pgbench_runs_through_pause_a_change_of_host_reload_and_resume(db, ca, make_pooler, make_relay):
    db.tool("pgbench", "-iq")
    db.sql(LOOKUP, user="postgres")
    old, new = make_relay(db), make_relay(db, host="127.0.0.2")
    pooler = make_pooler(start=False, tls=True, auth={"scram_user": PASSWORDS["scram_user"]},
                         env={"PGTALLY_WORKERS": 4})
    pooler.write("pg_hba.conf", HBA)
    pooler.write(pooler.ini_path.name, INI.format(server=old, pooler=pooler, ca=ca))
    assert len(pooler.start().console("SHOW WORKERS")) == 4
    enough = threading.Event()

    def load(option, count):
        """Each client has a thread, because pgbench connects and prepares without serving its other clients."""
        sent = 0
        while not enough.is_set():
            pooler.tool("pgbench", "-nc3", "-j3", option, "-t", count)
            sent += 3 * count
        return sent

    def written():
        return db.value("select count(*) from pgbench_history")

    def run_on():
        start = written()
        wait_until(lambda: written() >= start + 100 or any(run.done() for run in runs))

    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(load, *how) for how in (("-Msimple", 50), ("-Mprepared", 50), ("--connect", 3))]
        try:
            run_on()
            pooler.console("PAUSE")
            assert not pooler.console("SHOW SERVERS")
            old.close()
            pooler.write(pooler.ini_path.name, INI.format(server=new, pooler=pooler, ca=ca))
            pooler.console("RELOAD")
            wait_until(lambda: any(row["cl_waiting"] for row in pooler.console("SHOW POOLS")))
            pooler.console("RESUME")
            run_on()
        finally:
            enough.set()
    assert sum(run.result() for run in runs) == written()
    assert {row["addr"] for row in pooler.console("SHOW SERVERS")} == {new.host}
