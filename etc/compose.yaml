# PostgreSQL behind pgtally. Build the image first (see containers.md), then:
#   DB_PASSWORD=... docker compose -f compose.yaml up
# Other services reach the database at pgtally:6432. The page is at http://127.0.0.1:9127/, for the user app.
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${DB_PASSWORD:?choose a password}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

  pgtally:
    image: pgtally
    pull_policy: never
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      DATABASE_URL: postgres://app@postgres/app
      PGPASSWORD: ${DB_PASSWORD}
      PGTALLY_MAX_CLIENT_CONN: "1000"
      PGTALLY_HTTP_LISTEN: 0.0.0.0:9127
    ports:
      - 127.0.0.1:6432:6432
      - 127.0.0.1:9127:9127
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 35s # longer than drain_timeout

volumes:
  data:
