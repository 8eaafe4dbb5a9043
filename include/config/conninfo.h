/* conninfo.h: the connection parameters of libpq 18, collected as libpq collects them: from the URL, then from a
 * service file, then from the environment. Private to src/config. The values live as long as the draft's entries. */
#pragma once

#include "config/draft.h"
#include "config/value.h"

/* X(keyword, its environment variable or NULL, whether the empty text is a value that hides later sources) */
#define CONNINFO_KEYWORDS(X) \
	X(application_name, "PGAPPNAME", true) \
	X(channel_binding, "PGCHANNELBINDING", false) \
	X(client_encoding, "PGCLIENTENCODING", true) \
	X(connect_timeout, "PGCONNECT_TIMEOUT", false) \
	X(dbname, "PGDATABASE", true) \
	X(fallback_application_name, NULL, true) \
	X(gssdelegation, "PGGSSDELEGATION", true) \
	X(gssencmode, "PGGSSENCMODE", false) \
	X(gsslib, "PGGSSLIB", true) \
	X(host, "PGHOST", true) \
	X(hostaddr, "PGHOSTADDR", true) \
	X(keepalives, NULL, false) \
	X(keepalives_count, NULL, false) \
	X(keepalives_idle, NULL, false) \
	X(keepalives_interval, NULL, false) \
	X(krbsrvname, "PGKRBSRVNAME", true) \
	X(load_balance_hosts, "PGLOADBALANCEHOSTS", false) \
	X(max_protocol_version, "PGMAXPROTOCOLVERSION", false) \
	X(min_protocol_version, "PGMINPROTOCOLVERSION", false) \
	X(oauth_client_id, NULL, true) \
	X(oauth_client_secret, NULL, true) \
	X(oauth_issuer, NULL, true) \
	X(oauth_scope, NULL, true) \
	X(options, "PGOPTIONS", true) \
	X(passfile, "PGPASSFILE", true) \
	X(password, "PGPASSWORD", true) \
	X(port, "PGPORT", true) \
	X(replication, NULL, true) \
	X(require_auth, "PGREQUIREAUTH", true) \
	X(requirepeer, "PGREQUIREPEER", true) \
	X(scram_client_key, NULL, true) \
	X(scram_server_key, NULL, true) \
	X(service, "PGSERVICE", false) \
	X(ssl_max_protocol_version, "PGSSLMAXPROTOCOLVERSION", true) \
	X(ssl_min_protocol_version, "PGSSLMINPROTOCOLVERSION", true) \
	X(sslcert, "PGSSLCERT", true) \
	X(sslcertmode, "PGSSLCERTMODE", false) \
	X(sslcompression, "PGSSLCOMPRESSION", true) \
	X(sslcrl, "PGSSLCRL", true) \
	X(sslcrldir, "PGSSLCRLDIR", true) \
	X(sslkey, "PGSSLKEY", true) \
	X(sslkeylogfile, NULL, true) \
	X(sslmode, "PGSSLMODE", false) \
	X(sslnegotiation, "PGSSLNEGOTIATION", false) \
	X(sslpassword, NULL, true) \
	X(sslrootcert, "PGSSLROOTCERT", true) \
	X(sslsni, "PGSSLSNI", false) \
	X(target_session_attrs, "PGTARGETSESSIONATTRS", false) \
	X(tcp_user_timeout, NULL, false) \
	X(user, "PGUSER", true)

#define CONNINFO_AS_INDEX(keyword, variable, may_be_empty) PQ_##keyword,
enum conninfo_keyword { CONNINFO_KEYWORDS(CONNINFO_AS_INDEX) CONNINFO_COUNT };

struct conninfo {
	struct draft *draft;
	const char *values[CONNINFO_COUNT];    /* NULL where nothing gives one */
	const char *variables[CONNINFO_COUNT]; /* the environment variable that gave the value, or NULL */
};

/* conninfo.c */
/* Whether these bytes are a keyword, or one of its older spellings. */
bool conninfo_knows(const char *keyword, size_t length);
/* Replaces an earlier value. The value is not copied. */
bool conninfo_set(struct conninfo *info, const char *keyword, const char *value);
/* Fills in what the URL left out. */
bool conninfo_complete(struct conninfo *info);
/* NULL if the value is missing or empty. */
const char *conninfo_text(const struct conninfo *info, enum conninfo_keyword keyword);
/* Leaves *number alone if there is no value. */
bool conninfo_number(const struct conninfo *info, enum conninfo_keyword keyword, const struct value_kind *kind,
                     int64_t *number);
/* The path of a file in the home directory, or "" if there is no such directory. NULL without memory. */
const char *conninfo_home_file(const struct conninfo *info, const char *name);

/* url_syntax.c. Overwrites the text. */
bool url_split(struct conninfo *info, char *text);

/* passfile.c. Sets each host's `password` from libpq's password file, if that has one for any of them. */
bool passfile_read(const struct conninfo *info, const struct config_database *database, const char *user);

/* url_tls.c */
bool url_apply_tls(const struct conninfo *info);
