# Alert rules for pgtally. They expect a scrape job named pgtally; tuning.md in the manual says what to do about each.
groups:
  - name: pgtally
    rules:
      - alert: PgtallyDown
        expr: up{job="pgtally"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: PgtallyPaused
        expr: pgtally_paused == 1 or pgbouncer_databases_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ or $labels.name \"every database\" }} paused; RESUME lets its clients go on"

      - alert: PgtallyNoServer
        expr: >-
          pgbouncer_pools_client_waiting_connections > 0
          and pgbouncer_pools_server_active_connections == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.user }}@{{ $labels.database }} on {{ $labels.instance }} has waiting clients and no server"

      # These two need no traffic to get through, so they fire when nothing does.
      - alert: PgtallyOutage
        expr: >-
          increase(pgtally_pool_failed_waits_total[2m]) > 0
          and increase(pgtally_statement_errors_total[2m]) >= 0.5 * increase(pgtally_statement_calls_total[2m])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Most clients of {{ $labels.user }}@{{ $labels.database }} on {{ $labels.instance }} get no server"

      - alert: PgtallyServerLoginsFailing
        expr: increase(pgtally_host_login_failures_total[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to log in to {{ $labels.host }}:{{ $labels.port }}; SHOW HOSTS has the error"

      - alert: PgtallyPoolPinned
        expr: pgtally_pool_pinned_servers > 0 and pgbouncer_pools_client_waiting_connections > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.user }}@{{ $labels.database }} wait while {{ $value }} servers are pinned"

      - alert: PgtallyClientsWaiting
        expr: >-
          histogram_quantile(0.95, rate(pgtally_pool_wait_seconds_bucket[5m])) > 0.1
          or pgbouncer_pools_client_maxwait_seconds > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.user }}@{{ $labels.database }} on {{ $labels.instance }} queue for a server"

      - alert: PgtallyNearClientLimit
        expr: pgbouncer_used_clients / pgbouncer_config_max_client_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of max_client_conn"

      - alert: PgtallyWorkerSaturated
        expr: rate(pgtally_worker_cpu_seconds_total[5m]) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} uses nearly a whole CPU"

      - alert: PgtallyErrorRate
        expr: >-
          sum by (database, user) (rate(pgtally_statement_errors_total[5m]))
          / (sum by (database, user) (rate(pgtally_statement_calls_total[5m])) > 1) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the statements of {{ $labels.user }}@{{ $labels.database }} fail"

      # Three times its mean of an hour ago, for a query that keeps at least a tenth of a server busy.
      - alert: PgtallyQuerySlower
        expr: >-
          (sum by (database, fingerprint) (rate(pgtally_query_duration_seconds_sum[10m])) > 0.1)
          / sum by (database, fingerprint) (rate(pgtally_query_duration_seconds_count[10m]))
          > 3 * sum by (database, fingerprint) (rate(pgtally_query_duration_seconds_sum[1h] offset 1h))
          / sum by (database, fingerprint) (rate(pgtally_query_duration_seconds_count[1h] offset 1h))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Query {{ $labels.fingerprint }} in {{ $labels.database }} has become slower"

      - alert: PgtallySubtransactionOverflow
        expr: sum by (database, user) (increase(pgtally_statement_subxact_overflows_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A transaction of {{ $labels.user }}@{{ $labels.database }} has had more than 64 subtransactions"
