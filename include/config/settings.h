/* settings.h: the one table of settings. Parsing, SHOW CONFIG, SET, the environment and doc/settings.md all walk it.
 * A text setting is never NULL: one that is unset reads as "". */
#pragma once

#include "base/clock.h"
#include "config/url_settings.h"

#include <stdbool.h>
#include <stddef.h>

enum pool_mode { POOL_SESSION, POOL_TRANSACTION, POOL_STATEMENT };
enum session_state { SESSION_STATE_IGNORE, SESSION_STATE_REPLAY, SESSION_STATE_PIN, SESSION_STATE_REJECT };
enum queue_policy { QUEUE_FIFO, QUEUE_FAIR };
enum auto_prepare { AUTO_PREPARE_OFF, AUTO_PREPARE_OBSERVE, AUTO_PREPARE_AUTOCOMMIT, AUTO_PREPARE_ALWAYS };
enum sslmode {
	SSLMODE_DISABLE,
	SSLMODE_ALLOW,
	SSLMODE_PREFER,
	SSLMODE_REQUIRE,
	SSLMODE_VERIFY_CA,
	SSLMODE_VERIFY_FULL
};
enum channel_binding { CHANNEL_BINDING_DISABLE, CHANNEL_BINDING_PREFER, CHANNEL_BINDING_REQUIRE };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };
enum sigterm_mode { SIGTERM_WAIT_FOR_CLIENTS, SIGTERM_DRAIN };
enum load_balance { LOAD_BALANCE_ROUND_ROBIN, LOAD_BALANCE_DISABLE };
enum session_attrs {
	SESSION_ATTRS_ANY,
	SESSION_ATTRS_READ_WRITE,
	SESSION_ATTRS_READ_ONLY,
	SESSION_ATTRS_PRIMARY,
	SESSION_ATTRS_STANDBY,
	SESSION_ATTRS_PREFER_STANDBY,
};
enum auth_type {
	AUTH_TYPE_ANY,
	AUTH_TYPE_TRUST,
	AUTH_TYPE_PLAIN,
	AUTH_TYPE_MD5,
	AUTH_TYPE_SCRAM,
	AUTH_TYPE_CERT,
	AUTH_TYPE_HBA,
	AUTH_TYPE_LDAP,
	AUTH_TYPE_PAM,
	AUTH_TYPE_PEER,   /* only in an HBA rule */
	AUTH_TYPE_REJECT, /* only in an HBA rule */
};

/* The C type of each kind of value. What each kind accepts is in src/config/value.c. */
typedef const char *setting_text, *setting_names, *setting_networks, *setting_fingerprints, *setting_endpoint;
typedef bool setting_flag;
typedef usec_t setting_seconds;
typedef int setting_count, setting_positive, setting_port, setting_peer_id, setting_file_mode, setting_workers,
	setting_depth, setting_buffer, setting_rows, setting_facility, setting_backlog;
typedef unsigned setting_size;
typedef enum pool_mode setting_pool_mode;
typedef enum session_state setting_session_state;
typedef enum auto_prepare setting_auto_prepare;
typedef enum queue_policy setting_queue_policy;
typedef enum sslmode setting_sslmode;
typedef enum channel_binding setting_channel_binding;
typedef enum log_format setting_log_format;
typedef enum sigterm_mode setting_sigterm_mode;
typedef enum auth_type setting_auth_type;

enum setting_flags {
	SETTING_RESTART = 1,   /* a reload keeps the running value, and SET refuses it */
	SETTING_NEW = 2,       /* PgBouncer does not have it */
	SETTING_SECRET = 4,    /* may hold a password, so messages do not repeat its value */
	SETTING_FREE_TEXT = 8, /* SQL or prose, in which ";" and "#" start no comment */
	SETTING_LIST = 16,     /* a text of which every word counts */
	SETTING_PROTECTS = 32, /* its default may protect less, so a value that would be lost is an error */
};

#define DEFAULT_AUTH_QUERY \
	"SELECT rolname, CASE WHEN rolvaliduntil < now() THEN NULL ELSE rolpassword END FROM pg_authid " \
	"WHERE rolname=$1 AND rolcanlogin"

/* X(name, kind, default or NULL for none, flags, help), in name order. */
/* clang-format off */
#define SETTINGS(X) \
	X(admin_users, names, "", 0, "Users who may run every console command.") \
	X(application_name_add_host, flag, "0", 0, "Appends the client's address and port to its `application_name`.") \
	X(auth_dbname, text, NULL, 0, "Database in which `auth_query` runs, instead of the one the client asked for.") \
	X(auth_file, text, NULL, 0, "File of user names and secrets.") \
	X(auth_hba_file, text, "", 0, "Rules that choose the method when `auth_type` is `hba`.") \
	X(auth_ident_file, text, NULL, 0, "User name maps for the `map=` option of HBA rules.") \
	X(auth_ldap_options, text, NULL, SETTING_SECRET, \
	  "LDAP options when `auth_type` is `ldap`, written as in an HBA rule.") \
	X(auth_query, text, DEFAULT_AUTH_QUERY, SETTING_FREE_TEXT | SETTING_PROTECTS, \
	  "Fetches the name and secret of a user who is not in `auth_file`.") \
	X(auth_type, auth_type, "md5", SETTING_PROTECTS, "How clients prove who they are.") \
	X(auth_user, text, NULL, 0, "User that runs `auth_query`. Without one, `auth_query` is not used.") \
	X(auto_prepare, auto_prepare, "off", SETTING_NEW, \
	  "Runs repeated simple queries as prepared statements, or only reports what it would do.") \
	X(auto_prepare_exclude, fingerprints, "", SETTING_NEW, "Queries that are never rewritten.") \
	X(auto_prepare_threshold, count, "5", SETTING_NEW, \
	  "Sightings of a query before a rewrite is tried. 0 forces it from the first.") \
	X(autodb_idle_timeout, seconds, "3600", 0, "How long an unused database made from the `*` entry is kept.") \
	X(cancel_wait_timeout, seconds, "10", 0, "How long a cancel request may take to be forwarded.") \
	X(client_idle_timeout, seconds, "0", 0, "Closes a client that has been idle this long.") \
	X(client_login_timeout, seconds, "60", 0, "Closes a client that has not logged in after this long.") \
	X(client_tls13_ciphers, text, NULL, 0, "TLS 1.3 cipher suites offered to clients.") \
	X(client_tls_ca_file, text, "", 0, "Authorities that client certificates are checked against.") \
	X(client_tls_cert_file, text, "", 0, "Certificate shown to clients.") \
	X(client_tls_ciphers, text, "default", 0, "Ciphers offered to clients up to TLS 1.2, in OpenSSL's syntax.") \
	X(client_tls_dheparams, text, "auto", 0, "DHE key exchange with clients: `auto` or `none`.") \
	X(client_tls_ecdhcurve, text, "auto", 0, "ECDH curve for clients: `auto`, `none` or a curve's name.") \
	X(client_tls_key_file, text, "", 0, "Private key of `client_tls_cert_file`.") \
	X(client_tls_protocols, text, "secure", SETTING_PROTECTS, \
	  "TLS versions for clients: `tlsv1.0` to `tlsv1.3`, `secure` or `all`.") \
	X(client_tls_sslmode, sslmode, "disable", SETTING_PROTECTS, "Whether clients may or must use TLS.") \
	X(conffile, text, NULL, 0, "File that the next reload reads. Starts as the command's argument.") \
	X(default_pool_size, count, "20", 0, "Server connections for each database and user. 0 is no limit.") \
	X(defer_begin, seconds, "0.005", SETTING_NEW, \
	  "How long a BEGIN may be held back to travel with its first statement. 0 is off.") \
	X(disable_pqexec, flag, "0", SETTING_RESTART, "Refuses the simple query protocol.") \
	X(dns_max_ttl, seconds, "15", 0, "How long a DNS answer is used.") \
	X(dns_nxdomain_ttl, seconds, "15", 0, "How long a failed DNS lookup is remembered.") \
	X(dns_zone_check_period, seconds, "0", 0, \
	  "How often zone serials are polled. A change looks the zone's hosts up again.") \
	X(drain_timeout, seconds, "30", SETTING_NEW, \
	  "How long a draining shutdown waits for transactions. 0 is no limit.") \
	X(http_listen, endpoint, "", SETTING_RESTART | SETTING_NEW, \
	  "Where metrics, health checks and the page are served.") \
	X(http_tls, flag, "0", SETTING_PROTECTS | SETTING_RESTART | SETTING_NEW, \
	  "Serves `http_listen` over TLS, with the `client_tls` certificate.") \
	X(idle_transaction_timeout, seconds, "0", 0, "Closes a client that has been idle in a transaction this long.") \
	X(ignore_startup_parameters, names, "", 0, "Startup parameters that are dropped instead of refused.") \
	X(job_name, text, "pgbouncer", SETTING_RESTART, "Has no meaning here: it names PgBouncer's Windows service.") \
	X(listen_addr, text, "", SETTING_RESTART | SETTING_LIST, \
	  "Addresses to listen on, with commas between, or `*`. Empty is the Unix socket only.") \
	X(listen_backlog, backlog, "128", SETTING_RESTART, \
	  "Connections that the kernel queues until they are accepted.") \
	X(listen_port, port, "6432", SETTING_RESTART, "TCP port, and the number in the Unix socket's name.") \
	X(log_connections, flag, "1", 0, "Logs each login.") \
	X(log_disconnections, flag, "1", 0, "Logs each closed connection, with the reason.") \
	X(log_format, log_format, "text", SETTING_NEW, "PgBouncer's log lines, or one JSON object a line.") \
	X(log_min_duration, seconds, "0", SETTING_NEW, \
	  "Logs queries that take at least this long, without their literals.") \
	X(log_pooler_errors, flag, "1", 0, "Logs the errors that the pooler sends to clients.") \
	X(log_stats, flag, "1", 0, "Logs a `stats:` line every `stats_period`.") \
	X(logfile, text, "", 0, "File that the log is appended to. A reload reopens it.") \
	X(login_notify_message, text, "", SETTING_FREE_TEXT, \
	  "A notice sent to each client after its login. Empty is none.") \
	X(max_client_conn, count, "100", 0, "Client connections in the process. Console logins are exempt.") \
	X(max_db_client_connections, count, "0", 0, "Client connections to one database. 0 is no limit.") \
	X(max_db_connections, count, "0", 0, "Server connections of one database. 0 is no limit.") \
	X(max_host_connections, count, "0", SETTING_NEW, \
	  "Server connections to one host and port, over all databases and users. 0 is no limit.") \
	X(max_packet_size, size, "2147483647", 0, "Largest protocol message, in bytes.") \
	X(max_prepared_statements, count, "200", 0, \
	  "Prepared statements kept on each server. 0 turns their tracking off.") \
	X(max_tracked_queries, rows, "5000", SETTING_NEW, "Rows kept for SHOW QUERIES.") \
	X(max_user_client_connections, count, "0", 0, "Client connections of one user. 0 is no limit.") \
	X(max_user_connections, count, "0", 0, "Server connections of one user. 0 is no limit.") \
	X(metrics_max_pools, count, "50", SETTING_NEW, "Pools that get their own histograms in `/metrics`.") \
	X(metrics_max_queries, count, "100", SETTING_NEW, "Fingerprints that get their own series in `/metrics`.") \
	X(min_pool_size, count, "0", 0, "Server connections kept open in a pool that has a client or a forced user.") \
	X(peer_id, peer_id, "0", 0, "This process's number in `[peers]`. 0 turns peering off.") \
	X(pidfile, text, "", SETTING_RESTART, "File that holds the process id. `--daemon` needs it.") \
	X(pipeline_depth, depth, "1", SETTING_NEW, "Queued queries written to one server at once.") \
	X(pkt_buf, buffer, "4096", SETTING_RESTART, "Has no meaning here: buffers grow and shrink by themselves.") \
	X(pool_idle_timeout, seconds, "0", 0, "Frees a pool that has had no client and no server this long. 0 is never.") \
	X(pool_mode, pool_mode, "session", 0, "When a server goes back to its pool.") \
	X(proxy_protocol_networks, networks, "", SETTING_NEW, \
	  "Clients from these networks must start with a PROXY protocol header.") \
	X(query_timeout, seconds, "0", 0, "Ends a query that has run this long.") \
	X(query_wait_notify, seconds, "5", 0, "Sends a notice to a client that has been queued this long.") \
	X(query_wait_timeout, seconds, "120", 0, "Closes a client that has been queued this long.") \
	X(queue_policy, queue_policy, "fifo", SETTING_NEW, \
	  "Serves queued clients in order of arrival, or shares server time between their queries.") \
	X(reserve_pool_size, count, "0", 0, "Extra server connections for a pool whose clients have waited.") \
	X(reserve_pool_timeout, seconds, "5", 0, "How long a client waits before the reserve is used.") \
	X(resolv_conf, text, "", SETTING_RESTART, "Resolver configuration to use instead of the system's.") \
	X(sbuf_loopcnt, count, "5", 0, "Has no meaning here: each socket gets one read of up to 256 kB a turn.") \
	X(scram_iterations, positive, "4096", 0, "Iterations for a SCRAM secret made from a plain password.") \
	X(server_check_delay, seconds, "30", 0, "A server idle for longer is checked before use. 0 always checks.") \
	X(server_check_query, text, "<empty>", SETTING_FREE_TEXT, \
	  "The check. `<empty>` sends an empty query; no value turns checks off.") \
	X(server_connect_timeout, seconds, "15", 0, "How long connecting and logging in to a server may take.") \
	X(server_fast_close, flag, "0", 0, "In session mode, closes a retired server as soon as it is idle.") \
	X(server_idle_timeout, seconds, "600", 0, "Closes a server that has been idle this long.") \
	X(server_lifetime, seconds, "3600", 0, "Closes an unused server of about this age. 0 uses each server once.") \
	X(server_login_retry, seconds, "15", 0, "Pause after a failed server login.") \
	X(server_reset_query, text, "DISCARD ALL", SETTING_FREE_TEXT, \
	  "Run on a server that a client releases in session mode.") \
	X(server_reset_query_always, flag, "0", 0, "Runs `server_reset_query` in every pool mode.") \
	X(server_round_robin, flag, "0", 0, "Uses the longest idle server, instead of the most recently released.") \
	X(server_tls13_ciphers, text, NULL, 0, "TLS 1.3 cipher suites offered to servers.") \
	X(server_tls_ca_file, text, "", 0, "Authorities that server certificates are checked against.") \
	X(server_tls_cert_file, text, "", 0, "Certificate shown to servers.") \
	X(server_tls_channel_binding, channel_binding, "prefer", SETTING_PROTECTS | SETTING_NEW, \
	  "SCRAM channel binding towards servers.") \
	X(server_tls_ciphers, text, "default", 0, "Ciphers offered to servers up to TLS 1.2, in OpenSSL's syntax.") \
	X(server_tls_key_file, text, "", 0, "Private key of `server_tls_cert_file`.") \
	X(server_tls_protocols, text, "secure", SETTING_PROTECTS, \
	  "TLS versions for servers: `tlsv1.0` to `tlsv1.3`, `secure` or `all`.") \
	X(server_tls_sslmode, sslmode, "prefer", SETTING_PROTECTS, "Whether server connections use TLS, and what is verified.") \
	X(session_functions, names, "", SETTING_NEW, \
	  "Functions that change the session in ways that the catalog cannot show.") \
	X(session_state, session_state, "pin", SETTING_NEW, \
	  "What happens to a client's session state in transaction pooling.") \
	X(sigterm_mode, sigterm_mode, "wait_for_clients", SETTING_NEW, "The kind of shutdown that SIGTERM starts.") \
	X(so_reuseport, flag, "0", SETTING_RESTART, "Lets several processes listen on one TCP port.") \
	X(stats_file, text, "", SETTING_RESTART | SETTING_NEW, "File that keeps query statistics across restarts.") \
	X(stats_period, positive, "60", 0, "Seconds over which averages are taken.") \
	X(stats_users, names, "", 0, "Users who may run the console's SHOW commands.") \
	X(suspend_timeout, seconds, "10", 0, "How long SUSPEND waits for a connection before it closes it.") \
	X(syslog, flag, "0", 0, "Also logs to syslog.") \
	X(syslog_facility, facility, "daemon", 0, "Facility of syslog messages.") \
	X(syslog_ident, text, "pgbouncer", 0, "Program name in syslog messages.") \
	X(tcp_defer_accept, flag, "1", 0, "Accepts a TCP connection only once it has sent something.") \
	X(tcp_keepalive, flag, "1", 0, "Turns TCP keepalive on.") \
	X(tcp_keepcnt, count, "0", 0, "Unanswered keepalive probes that end a connection. 0 is the system's value.") \
	X(tcp_keepidle, count, "0", 0, "Idle seconds before the first keepalive probe. 0 is the system's value.") \
	X(tcp_keepintvl, count, "0", 0, "Seconds between keepalive probes. 0 is the system's value.") \
	X(tcp_socket_buffer, count, "0", 0, "Size of the kernel's socket buffers, in bytes. 0 is the system's value.") \
	X(tcp_user_timeout, count, "0", 0, \
	  "Milliseconds that sent data may stay unacknowledged. 0 is the system's value.") \
	X(track_activity_query_size, rows, "0", SETTING_NEW, \
	  "Bytes of raw text kept per client for SHOW ACTIVITY. 0 shows normalised text.") \
	X(track_extra_parameters, names, "IntervalStyle", SETTING_RESTART, \
	  "Further server parameters that follow their client.") \
	X(track_queries, flag, "1", SETTING_NEW, "Keeps per-query statistics.") \
	X(transaction_timeout, seconds, "0", 0, "Closes a client whose transaction has lasted this long.") \
	X(unix_socket_dir, text, "/tmp", SETTING_RESTART, \
	  "Directory of the Unix socket. Empty is none; `@` first makes it abstract.") \
	X(unix_socket_group, text, "", SETTING_RESTART, "Group of the Unix socket.") \
	X(unix_socket_mode, file_mode, "0777", SETTING_PROTECTS | SETTING_RESTART, "Permissions of the Unix socket.") \
	X(user, text, NULL, SETTING_RESTART, "Unix user to switch to at start.") \
	X(verbose, count, NULL, 0, "1 logs the settings in force, and 2 also each accepted socket.") \
	X(workers, workers, "0", SETTING_RESTART | SETTING_NEW, \
	  "Worker threads. 0 is half the usable CPUs, from 1 to 8, or 1 with `so_reuseport`.")
/* clang-format on */

#define SETTING_AS_FIELD(name, kind, fallback, flags, help) setting_##kind name;
struct settings { /* NOLINT(clang-analyzer-optin.performance.Padding): in name order, and there is one per snapshot */
	SETTINGS(SETTING_AS_FIELD)
	struct url_settings url;
};

#define SETTING_AS_INDEX(name, kind, fallback, flags, help) SETTING_INDEX_##name,
enum { SETTINGS(SETTING_AS_INDEX) SETTING_COUNT };

struct value_kind;

struct setting {
	const char *name;
	const struct value_kind *kind;
	const char *fallback; /* the default as SHOW CONFIG prints it; NULL for none */
	unsigned flags;
	const char *help;
	size_t offset; /* in struct settings */
};

extern const struct setting setting_table[SETTING_COUNT]; /* in name order */

/* Any letter case. NULL if there is no such setting. */
const struct setting *setting_find(const char *name);

/* The words that the configuration and the console use for these values. */
const char *pool_mode_name(enum pool_mode mode);
const char *load_balance_name(enum load_balance balance);
const char *session_attrs_name(enum session_attrs attrs);
const char *auth_type_name(enum auth_type type);

/* Lists of names, separated by commas or blanks, as in admin_users. A name may be in double quotes.
 * Returns the next name and its length and moves the cursor past it, or returns NULL at the end. */
const char *name_list_next(const char **cursor, size_t *length);
bool name_list_has(const char *list, const char *name);
bool name_list_has_nocase(const char *list, const char *name);

/* Takes a "host:port" or "[host]:port" from the settings. Copies the host and returns the port. */
const char *endpoint_split(const char *endpoint, char *host, size_t size);
