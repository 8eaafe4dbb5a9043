/* A whole configuration from one libpq-style URL: postgres://user:password@host:port,host/database?key=value.
 * No error repeats the URL's first part, since a password with a stray '/' or '?' may have spilled into it. */
#include "base/buf.h"
#include "base/list.h"
#include "base/log.h"
#include "config/draft.h"
#include "config/suggest.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define ENCODING_HINT "; write @ : / ? % in a name or password as %40 %3A %2F %3F %25"

static const struct preset {
	int index;
	const char *value;
} presets[] = {
	{SETTING_INDEX_listen_addr, "127.0.0.1"},
	{SETTING_INDEX_unix_socket_dir, ""},
	{SETTING_INDEX_pool_mode, "transaction"},
	{SETTING_INDEX_auth_type, "scram-sha-256"},
	{SETTING_INDEX_ignore_startup_parameters, "extra_float_digits"},
};

enum part { HOST, PORT, DBNAME, APPLICATION_NAME, CLIENT_ENCODING, SESSION_ATTRS, USER, PASSWORD, PART_COUNT };

/* The parts before USER become keys of the database entry; the parameters after PASSWORD become settings. */
static const struct parameter {
	const char *name, *setting;
} parameters[] = {
	[HOST] = {"host", NULL},
	[PORT] = {"port", NULL},
	[DBNAME] = {"dbname", NULL},
	[APPLICATION_NAME] = {"application_name", NULL},
	[CLIENT_ENCODING] = {"client_encoding", NULL},
	[SESSION_ATTRS] = {"target_session_attrs", NULL},
	[USER] = {"user", NULL},
	[PASSWORD] = {"password", NULL},
	{"sslmode", "server_tls_sslmode"},
	{"sslrootcert", "server_tls_ca_file"},
	{"sslcert", "server_tls_cert_file"},
	{"sslkey", "server_tls_key_file"},
	{"channel_binding", "server_tls_channel_binding"},
	{"connect_timeout", "server_connect_timeout"},
};

struct url {
	struct draft *draft;
	const char *parts[PART_COUNT]; /* NULL where not given */
};

static bool decode(struct url *url, char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++, out++) {
		*out = *in;
		if (*in != '%')
			continue;
		bool complete = isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
		*out = (char)(complete ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : 0);
		if (!*out)
			return error_set(url->draft->error, "invalid %%-escape%s", ENCODING_HINT);
		in += 2;
	}
	*out = '\0';
	return true;
}

static bool set_part(struct url *url, enum part part, char *text)
{
	if (!text || !*text)
		return true;
	url->parts[part] = text;
	return decode(url, text);
}

/* Splits "a:1,[::1],b:2" into the lists "a,::1,b" and "1,5432,2". */
static bool read_hosts(struct url *url, char *list)
{
	size_t size = (strlen(list) + 1) * sizeof(",5432");
	char *hosts = arena_alloc(url->draft->store->entries, size);
	char *ports = arena_alloc(url->draft->store->entries, size);
	char *hosts_end = hosts, *ports_end = ports;

	if (!hosts || !ports)
		return draft_out_of_memory(url->draft);
	for (char *item; (item = strsep(&list, ","));) {
		bool bracketed = *item == '[';
		item += bracketed;
		const char *host = strsep(&item, bracketed ? "]" : ":");
		if (bracketed && (!item || (*item && *item++ != ':')))
			return error_set(url->draft->error, "invalid IPv6 address: expected [address]:port");
		if (item && item[strspn(item, "0123456789")])
			return error_set(url->draft->error, "the port is not a number%s", ENCODING_HINT);
		hosts_end = stpcpy(stpcpy(hosts_end, host), list ? "," : "");
		ports_end = stpcpy(stpcpy(ports_end, item && *item ? item : "5432"), list ? "," : "");
	}
	return set_part(url, HOST, hosts) && set_part(url, PORT, ports);
}

static bool read_parameter(struct url *url, char *value)
{
	struct suggestion suggestion = {.word = strsep(&value, "=")};

	if (!value)
		return error_set(url->draft->error, "expected key=value after \"?\"%s", ENCODING_HINT);
	for (size_t i = 0; i < lengthof(parameters); i++) {
		suggestion_offer(&suggestion, parameters[i].name);
		if (strcasecmp(parameters[i].name, suggestion.word) != 0)
			continue;
		if (i < PART_COUNT)
			return set_part(url, (enum part)i, value);
		return decode(url, value) && draft_set(url->draft, parameters[i].setting, value);
	}
	return suggestion_fail(&suggestion, "parameter", url->draft->error);
}

static bool split(struct url *url, char *text)
{
	const char *scheme = strsep(&text, ":");

	if (!text || strncmp(text, "//", 2) != 0 ||
	    (strcasecmp(scheme, "postgres") != 0 && strcasecmp(scheme, "postgresql") != 0))
		return error_set(url->draft->error, "expected postgres://user:password@host/database");

	char *query = text + 2;
	char *path = strsep(&query, "?");
	char *hosts = strsep(&path, "/");
	char *at = strrchr(hosts, '@');
	if (at) {
		char *password = hosts;

		*at = '\0';
		hosts = at + 1;
		char *user = strsep(&password, ":");
		if (!set_part(url, USER, user) || !set_part(url, PASSWORD, password))
			return false;
	} else if (path && strchr(path, '@')) {
		return error_set(url->draft->error, "\"@\" comes after \"/\"%s", ENCODING_HINT);
	}
	if (!read_hosts(url, hosts) || !set_part(url, DBNAME, path))
		return false;
	for (char *parameter; (parameter = strsep(&query, "&"));) {
		if (*parameter && !read_parameter(url, parameter))
			return false;
	}
	return true;
}

static bool add_database(struct url *url)
{
	struct buf pairs = {0};

	for (int part = 0; part < USER; part++) {
		if (!url->parts[part])
			continue;
		buf_printf(&pairs, "%s='", parameters[part].name);
		for (const char *c = url->parts[part]; *c; c++)
			buf_add(&pairs, *c == '\'' ? "''" : c, *c == '\'' ? 2 : 1);
		buf_add_text(&pairs, "' ");
	}
	const char *name = url->parts[DBNAME] ? url->parts[DBNAME] : "*";
	bool ok = buf_string(&pairs) ? entry_add_database(url->draft, name, (char *)buf_bytes(&pairs))
	                             : draft_out_of_memory(url->draft);
	buf_free(&pairs);
	return ok;
}

/* What the URL leaves out comes from where libpq would take it. */
static bool add_account(struct url *url)
{
	struct draft *draft = url->draft;
	const char *user = url->parts[USER], *password = url->parts[PASSWORD];
	struct passwd entry, *self = NULL;
	char room[4096];

	if ((!user && !environment_get(draft, "PGUSER", &user)) ||
	    (!password && !environment_get(draft, "PGPASSWORD", &password)))
		return false;
	if (!user || !*user) {
		if (getpwuid_r(geteuid(), &entry, room, sizeof(room), &self) != 0 || !self)
			return error_set(draft->error, "there is no user name");
		user = self->pw_name;
	}
	draft->store->url_user = arena_copy(draft->store->entries, user);
	draft->store->url_password = arena_copy(draft->store->entries, password ? password : "");

	struct buf admin = {0};
	buf_printf(&admin, strpbrk(user, ", \t") ? "\"%s\"" : "%s", user);
	const char *list = buf_string(&admin);
	bool ok = list && draft->store->url_user && draft->store->url_password ? draft_set(draft, "admin_users", list)
	                                                                       : draft_out_of_memory(draft);
	buf_free(&admin);
	return ok;
}

bool url_read(struct draft *draft, const char *text)
{
	struct url url = {.draft = draft};
	char *copy = arena_copy(draft->store->entries, text);

	if (!copy)
		return draft_out_of_memory(draft);
	for (const struct preset *preset = presets; preset < presets + lengthof(presets); preset++) {
		if (!draft_assign(draft, &setting_table[preset->index], preset->value))
			return false;
	}
	return (split(&url, copy) && add_database(&url) && add_account(&url)) ||
	       draft_fail_in(draft, "invalid database URL");
}

bool url_finish(struct draft *draft)
{
	const struct settings *settings = &draft->config->settings;
	const struct config_store *store = draft->store;

	if (settings->auth_type == AUTH_TYPE_ANY) {
		draft->config->databases->user = store->url_user;
		draft->config->databases->password = *store->url_password ? store->url_password : NULL;
	}
	if (*store->url_password || draft->given[SETTING_INDEX_auth_type] || *settings->auth_file)
		return true;
	if (*settings->listen_addr && strcmp(settings->listen_addr, "127.0.0.1") != 0)
		return error_set(
			draft->error,
			"the database URL has no password, so anyone who reaches %s could log in: give one, or "
			"set PGTALLY_AUTH_TYPE",
			settings->listen_addr);
	log_warning("the database URL has no password, so anyone on this machine can log in as \"%s\"",
	            store->url_user);
	return draft_set(draft, "auth_type", "trust");
}
