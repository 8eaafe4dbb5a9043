"""/metrics, and the alert rules and the dashboard that read it."""
import json
import re
from pathlib import Path

import psycopg
import pytest

from support import messages as m
from support.console import begin
from support.prometheus import Prometheus
from support.system import run, wait_until
from support.web import Web

TOP = Path(__file__).resolve().parents[2]
RULES, DASHBOARD = TOP / "etc/prometheus-alerts.yml", TOP / "etc/grafana-dashboard.json"

# What prometheus-community's pgbouncer_exporter 0.10.2 serves: labels, then names without "pgbouncer_".
EXPORTER = {
    "": """up databases users pools free_clients used_clients login_clients free_servers used_servers cached_dns_names
        cached_dns_zones in_flight_dns_queries config_max_client_connections config_max_user_connections""",
    "version": "version_info",
    "name host port database force_user pool_mode": """databases_current_connections databases_disabled
        databases_max_connections databases_paused databases_pool_size""",
    "database user": """pools_client_active_connections pools_client_waiting_connections pools_client_maxwait_seconds
        pools_client_active_cancel_connections pools_client_waiting_cancel_connections pools_server_active_connections
        pools_server_active_cancel_connections pools_server_being_canceled_connections pools_server_idle_connections
        pools_server_login_connections pools_server_testing_connections pools_server_used_connections""",
    "database": """stats_client_wait_seconds_total stats_queries_duration_seconds_total stats_queries_pooled_total
        stats_received_bytes_total stats_sent_bytes_total stats_server_in_transaction_seconds_total
        stats_sql_transactions_pooled_total""",
}


def promtool(*args, **options):
    return run(["promtool", *args], unprivileged=False, **options)


def test_the_exporters_metrics_agree_with_the_console(make_pooler, pg, workers, cleanup):
    web = Web(make_pooler, server=pg, workers=workers, default_pool_size=2, max_client_conn=77)
    clients = [cleanup.enter_context(web.pooler.wire()) for _ in range(5)]
    clients[0].query("select pg_sleep(0.02)")
    for client in clients[:2]:
        begin(client)
    clients[2].send(m.query("select 1"))
    web.pooler.wait_for_pool(cl_waiting=1)
    metrics = web.metrics()
    for labels, names in EXPORTER.items():
        for name in names.split():
            assert {tuple(found) for found, _ in metrics[f"pgbouncer_{name}"]} == {tuple(labels.split())}, name

    def value(name):
        return metrics[f"pgbouncer_{name}"].value(database="postgres")
    assert [value(f"pools_{name}_connections") for name in ("client_active", "client_waiting", "server_active")] == [
        4, 1, 2]
    assert 0 < value("pools_client_maxwait_seconds") < 600 and value("databases_pool_size") == 2
    assert metrics["pgbouncer_config_max_client_connections"].value() == 77
    stats, = [row for row in web.pooler.console("SHOW STATS") if row["database"] == "postgres"]
    assert value("stats_queries_pooled_total") == value("stats_totals_queries_pooled_total") == 3
    assert value("stats_queries_duration_seconds_total") == int(stats["total_query_time"]) / 10**6 >= 0.02
    assert value("stats_sent_bytes_total") == stats["total_sent"]
    assert metrics["pgtally_pool_wait_seconds_count"].value() == stats["total_server_assignment_count"]
    assert len(metrics["pgtally_worker_cpu_seconds_total"]) == workers


def test_series_for_queries_are_capped_and_the_pools_totals_are_not(make_pooler, pg):
    web = Web(make_pooler, server=pg, metrics_max_queries=2)
    with web.pooler.wire() as client:
        for sql in ["select pg_sleep(2)", "select generate_series(1, 7)", "select 1/0", "select 2/0", "select 1"]:
            client.query(sql)
    metrics, rows = web.metrics(), web.report("queries")
    series = {labels["fingerprint"]: calls for labels, calls in metrics["pgtally_query_calls_total"]}
    assert len(series) == 2 and series[rows[0]["fingerprint"]] == 1
    assert [metrics[f"pgtally_statement_{name}"].value() for name in (
        "calls_total", "errors_total", "rows_total", "duration_seconds_count")] == [5, 2, 9, 5]
    assert metrics["pgtally_statement_duration_seconds_sum"].value() == sum(row["total_time"] for row in rows) / 10**6
    buckets = metrics["pgtally_statement_duration_seconds_bucket"]
    counts = [count for _, count in buckets]
    assert counts == sorted(counts) and buckets.value(le="0.025") <= 4 and buckets.value(le="+Inf") == 5
    web.pooler.reload(metrics_max_queries=0)
    assert not web.metrics()["pgtally_query_calls_total"]


def test_session_state_is_counted(make_pooler, pg):
    web = Web(make_pooler, server=pg, session_state="reject")
    with web.pooler.wire() as client:
        assert client.query("listen a").errors and client.query("listen b").errors
    totals, = web.pooler.console("SHOW SESSION_TOTALS")
    metrics = web.metrics()
    assert (totals["rejected"], totals["pins"]) == (2, 0)
    assert {name: metrics[f"pgtally_session_{name}_total"].value() for name in totals} == totals


def test_text_needs_a_password_and_stays_inside_its_label(make_pooler, pg):
    web = Web(make_pooler, server=pg, databases={"postgres": {}, "*": {}})
    name = '"a\\""} 1\npgbouncer_up 0 é"'
    with web.pooler.wire() as client:
        client.query(f"select 'private' as {name}")
        client.query("select " + ", ".join(f'relname as "{"é" * 20}"' for _ in range(40)) + " from pg_class limit 1")
    web.pooler.console(f"DISABLE {name}")
    assert "select" not in web.get("/metrics").text
    text = web.get("/metrics", "app").text
    promtool("check", "metrics", input=text)
    metrics = web.metrics("app")
    short, long = sorted((labels["query"] for labels, _ in metrics["pgtally_query_info"]), key=len)
    assert short == f"select $1 as {name}".replace("\n", "\ufffd")
    assert 500 < len(long.encode()) <= 512 and "\ufffd" not in long
    assert metrics["pgbouncer_databases_disabled"].value(name=name[1:-1].replace('""', '"')) == 1
    assert metrics["pgbouncer_up"].value() == 1 and "private" not in text


def test_rules_dashboard_and_manual_name_only_metrics_that_exist(make_pooler, pg, wire):
    web = Web(make_pooler, server=pg, rules={"r": "user=nobody action=block"})
    wire(web.pooler).run("select 1")
    served = set(web.metrics("app"))
    served |= {name.removesuffix("_bucket") for name in served}
    for path in (RULES, DASHBOARD, TOP / "doc/monitoring.md"):
        named = set(re.findall(r"\bpg(?:tally|bouncer)_\w*[a-z](?![\w*])", path.read_text())) - {"pgbouncer_exporter"}
        assert named and not named - served, (path, named - served)


def test_prometheus_sums_two_poolers_and_answers_the_dashboard(make_pooler, pg, workdir, cleanup):
    webs = [Web(make_pooler, server=pg, workers=workers) for workers in (1, 2)]
    prometheus = cleanup.enter_context(Prometheus(workdir, [web.address for web in webs], RULES))
    for web, sql, calls in zip(webs, ["select {} + 1", "SELECT 7 +  {} -- the same query"], [3, 4]):
        for n in range(calls):
            web.pooler.sql(sql.format(n))
    fingerprint = webs[0].report("queries")[0]["fingerprint"]
    wait_until(lambda: prometheus.query("sum by (fingerprint) (pgtally_query_calls_total)") == [
        ({"fingerprint": fingerprint}, 7)], "both poolers have been scraped")
    assert {count for _, count in prometheus.query("count by (le) (pgtally_query_duration_seconds_bucket)")} == {2}
    assert prometheus.query('sum(pgtally_query_duration_seconds_bucket{le="+Inf"})').value() == 7

    variables = {"$instance": ".*", "$database": "postgres", "$__rate_interval": "5m", "$__range": "1h"}
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel["targets"]:
            expression = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
            answer = wait_until(lambda: prometheus.query(expression), f"{panel['title']} has data")
            if "pgtally_query_info" in expression:
                assert [labels["query"].lower() for labels, _ in answer] == ["select $1 + $2"]


POOL = {"database": "shop", "user": "app"}
QUERY = {"database": "shop", "fingerprint": "f"}


def series(name, values, **labels):
    return {"series": name + "{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + "}", "values": values}


def incident(bad):
    """Input for each alert over 150 minutes, as promtool writes it: while something is wrong, or while all is well."""
    def level(wrong, well):
        return f"{wrong if bad else well}+0x150"

    def growth(wrong, well):
        return f"0+{wrong if bad else well}x150"
    return [
        series("up", level(0, 1), job="pgtally"),
        series("pgtally_paused", level(1, 0)),
        series("pgbouncer_pools_client_waiting_connections", level(3, 3), **POOL),
        series("pgbouncer_pools_server_active_connections", level(0, 9), **POOL),
        series("pgtally_pool_wait_seconds_bucket", growth(10, 99), le="0.05", **POOL),
        series("pgtally_pool_wait_seconds_bucket", growth(100, 100), le="1", **POOL),
        series("pgtally_pool_wait_seconds_bucket", growth(100, 100), le="+Inf", **POOL),
        series("pgtally_pool_failed_waits_total", growth(5, 0), **POOL),
        series("pgtally_pool_pinned_servers", level(2, 0), **POOL),
        series("pgtally_host_login_failures_total", growth(4, 0), host="db1", port=5432),
        series("pgbouncer_used_clients", level(95, 85)),
        series("pgbouncer_config_max_client_connections", level(100, 100)),
        series("pgtally_worker_cpu_seconds_total", growth(57, 45), worker=0),
        series("pgtally_statement_calls_total", growth(600, 600), **POOL),
        series("pgtally_statement_errors_total", growth(400, 6), **POOL),
        series("pgtally_statement_subxact_overflows_total", growth(1, 0), **POOL),
        series("pgtally_query_duration_seconds_count", growth(600, 600), **QUERY),
        series("pgtally_query_duration_seconds_sum", f"0+6x99 600+{30 if bad else 12}x50", **QUERY),
    ]


@pytest.mark.parametrize("bad", [True, False], ids=["incident", "calm"])
def test_each_alert_fires_only_when_it_should(workdir, bad):
    names = re.findall(r"alert: (\w+)", RULES.read_text())
    firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names if bad]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "140m", "exp_samples": firing}
    path = workdir / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [
        {"interval": "1m", "input_series": incident(bad), "promql_expr_test": [check]}]}))
    promtool("test", "rules", path)


def test_alerts_fire_on_a_real_outage(make_pooler, db, workdir, cleanup, wire):
    """The shipped rules, with their minutes shortened to seconds."""
    rules = workdir / "quick.yml"
    rules.write_text(re.sub(r"for: \d+m", "for: 1s", re.sub(r"\[\d+m\]", "[5s]", RULES.read_text())))
    web = Web(make_pooler, default_pool_size=1, query_wait_timeout=0.2, server_login_retry=0.2,
              databases={db.dbname: {}, "locked": {"user": "md5_user", "password": "wrong"}})
    prometheus = cleanup.enter_context(Prometheus(workdir, [web.address], rules))
    wire(web.pooler).run("begin; select 1")

    def firing():
        for name in db.dbname, "locked":
            with pytest.raises(psycopg.Error):
                web.pooler.sql("select 1", dbname=name)
        return {labels["alertname"] for labels, _ in prometheus.query('ALERTS{alertstate="firing"}')}

    wait_until(lambda: {"PgtallyOutage", "PgtallyServerLoginsFailing"} <= firing(), timeout=60)
