/* config.h: one whole configuration: settings, databases, users, peers, query rules, secrets and HBA rules.
 * Threads:   a snapshot never changes, so any thread that holds it may read it. A reload or a SET makes a new one.
 * Ownership: every pointer that comes out of a snapshot lives exactly as long as the snapshot is held.
 * Tables:    the entries are uthash tables; walk one in file order through `hh.next`, count it with HASH_COUNT. */
#pragma once

#include "base/error.h"
#include "base/hash.h"
#include "config/rules.h"
#include "config/settings.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>

#define CONFIG_DATABASE_NAME_MAX 63
#define CONFIG_USER_NAME_MAX 127
#define CONFIG_SECRET_MAX 65530
#define CONFIG_HOSTS_MAX 64 /* in one host list */
#define CONFIG_CONSOLE_DATABASE "pgbouncer"
#define CONFIG_UNSET (-1)

enum pool_scope { IN_DATABASE = 1, IN_USER = 2 };

/* What a database or user entry may override: X(key, kind, the global setting, where the key is allowed). */
#define POOL_SETTINGS(X) \
	X(pool_mode, pool_mode, pool_mode, IN_DATABASE | IN_USER) \
	X(pool_size, count, default_pool_size, IN_DATABASE | IN_USER) \
	X(min_pool_size, count, min_pool_size, IN_DATABASE) \
	X(reserve_pool_size, count, reserve_pool_size, IN_DATABASE | IN_USER) \
	X(max_db_connections, count, max_db_connections, IN_DATABASE) \
	X(max_db_client_connections, count, max_db_client_connections, IN_DATABASE) \
	X(max_user_connections, count, max_user_connections, IN_USER) \
	X(max_user_client_connections, count, max_user_client_connections, IN_USER) \
	X(server_lifetime, seconds, server_lifetime, IN_DATABASE) \
	X(query_timeout, seconds, query_timeout, IN_USER) \
	X(query_wait_timeout, seconds, query_wait_timeout, IN_DATABASE | IN_USER) \
	X(idle_transaction_timeout, seconds, idle_transaction_timeout, IN_USER) \
	X(transaction_timeout, seconds, transaction_timeout, IN_USER) \
	X(client_idle_timeout, seconds, client_idle_timeout, IN_USER) \
	X(track_queries, flag, track_queries, IN_DATABASE | IN_USER) \
	X(auto_prepare, auto_prepare, auto_prepare, IN_DATABASE | IN_USER) \
	X(session_state, session_state, session_state, IN_DATABASE | IN_USER) \
	X(defer_begin, seconds, defer_begin, IN_DATABASE | IN_USER) \
	X(queue_policy, queue_policy, queue_policy, IN_DATABASE | IN_USER) \
	X(pipeline_depth, depth, pipeline_depth, IN_DATABASE | IN_USER)

#define POOL_SETTING_AS_FIELD(key, kind, global, scope) setting_##kind key;
struct pool_settings {
	POOL_SETTINGS(POOL_SETTING_AS_FIELD)
};

/* What one entry says itself: the same values, or CONFIG_UNSET where it inherits. */
#define POOL_SETTING_AS_OVERRIDE(key, kind, global, scope) int64_t key;
struct pool_overrides {
	POOL_SETTINGS(POOL_SETTING_AS_OVERRIDE)
};

struct config_host {
	const char *name; /* a host name, an address, or a socket directory (starts with '/' or '@') */
	int port;
	/* Only a URL gives these. */
	const char *address;  /* hostaddr: where to connect, so that `name` serves only TLS. Or NULL. */
	const char *password; /* the URL user's, from libpq's password file: "" for none here. Or NULL. */
};

static inline bool config_host_is_socket(const struct config_host *host)
{
	return !host->address && (*host->name == '/' || *host->name == '@');
}

/* A [databases] entry. A text is NULL where the entry does not give it. */
struct config_database {
	const char *name;   /* "*" for the fallback entry */
	const char *dbname; /* NULL only in the fallback entry: use the name that the client asked for */
	const char *host;   /* as written, for display */
	int port;
	const struct config_host *hosts; /* at least one; without `host`, the default socket directory */
	size_t host_count;
	enum load_balance load_balance_hosts;
	enum session_attrs target_session_attrs;
	const char *user, *password;                  /* `user` forces one server user */
	const char *password_file, *password_command; /* at most one of these and `password` is given */
	const char *auth_user, *auth_query, *auth_dbname;
	const char *connect_query;
	const char *client_encoding, *datestyle, *timezone, *application_name;
	const char *options, *geqo; /* further startup parameters, which only a URL gives */
	struct pool_overrides own;
	UT_hash_handle hh;
};

struct config_user {
	const char *name;
	struct pool_overrides own;
	UT_hash_handle hh;
};

struct config_peer {
	int id;
	const char *host;
	int port;
	int pool_size; /* CONFIG_UNSET: default_pool_size */
	UT_hash_handle hh;
};

/* A line of auth_file. The secret may be empty, and then matches no password. */
struct config_secret {
	const char *name, *secret;
	UT_hash_handle hh;
};

struct config {
	struct settings settings;
	struct config_database *databases; /* with the fallback entry, without the console */
	struct config_user *users;
	struct config_peer *peers;
	struct config_rule *rules;
	struct config_secret *secrets;
	const struct hba *hba; /* see config/hba.h; NULL unless auth_type is hba */
	bool own_account_only; /* under `trust`, only the process's own system account and root may log in */
	uint64_t generation;   /* greater in every later snapshot */

	/* The rest belongs to src/config. */
	atomic_uint holders;
	struct config_store *store;
};

/* Where a configuration comes from. Later sources win: defaults, the file or URL, environment, flags. */
struct config_source {
	const char *path;         /* or NULL */
	const char *url;          /* used without `path`. With neither: PGTALLY_CONFFILE, else DATABASE_URL.  */
	char *const *environment; /* NAME=value strings that end with NULL, or NULL */
	const char *user;         /* from --user, or NULL */
	int verbose;              /* the number of --verbose flags */
	bool settings_only;       /* leaves a URL and the auth, HBA and ident files unread */
	/* Judges the LDAP options in the settings and in HBA rules. NULL accepts all. */
	bool (*check_ldap)(const char *options, struct error *error);
	/* Stands in for the file system: lends a file's bytes, or returns NULL if there is no such file. Optional. */
	const void *(*read_file)(const char *path, size_t *size);
};

/* Reads every file. `running` is NULL at start; on a reload its restart-only settings are kept.
 * Returns a snapshot that the caller holds, or NULL with "file:line: cause". */
const struct config *config_load(const struct config_source *source, const struct config *running, struct error *error);

struct config_change {
	const char *name, *value;
};

/* The console's SET: a new snapshot that the caller holds, or NULL. The changes are checked together. */
const struct config *config_set_all(const struct config *running, const struct config_change *changes, size_t count,
                                    struct error *error);
const struct config *config_set(const struct config *running, const char *name, const char *value, struct error *error);

/* Returns its argument. */
const struct config *config_hold(const struct config *config);
/* Accepts NULL. */
void config_drop(const struct config *config);

/* The value as SHOW CONFIG prints it, or NULL for a setting that has no default and is unset. */
const char *config_show(const struct config *config, const struct setting *setting);

/* The entry of that name, else the fallback entry, else NULL. Always NULL for the console's name, and never the
 * fallback entry for a name that is empty or too long. */
const struct config_database *config_find_database(const struct config *config, const char *name);
bool config_database_is_fallback(const struct config_database *database);
/* Whether a server connection made for one entry is as good as one made for the other: the same hosts, database,
 * user, startup parameters and connect_query. Passwords play no part. The entries may belong to different snapshots. */
bool config_same_destination(const struct config_database *a, const struct config_database *b);
/* A hash of the same, and of what decides how servers are encrypted, for another process. 0 for an unknown name. */
uint64_t config_destination_hash(const struct config *config, const char *database);

const struct config_user *config_find_user(const struct config *config, const char *name);
const struct config_peer *config_find_peer(const struct config *config, int id);
/* The user's secret in auth_file, or NULL. */
const char *config_find_secret(const struct config *config, const char *user);

/* User beats database beats global. Either name may be NULL or unknown. */
void config_resolve(const struct config *config, const char *database, const char *user, struct pool_settings *out);

/* Whether the address is in proxy_protocol_networks. */
bool config_expects_proxy_header(const struct config *config, const struct sockaddr *address);
/* Whether the fingerprint is in auto_prepare_exclude. */
bool config_excludes_fingerprint(const struct config *config, uint64_t fingerprint);
