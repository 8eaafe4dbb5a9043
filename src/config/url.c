/* A whole configuration from one URL, which means what it means to libpq: one database entry, one account, and the
 * settings for reaching the server. */
#include "base/list.h"
#include "base/log.h"
#include "config/conninfo.h"
#include "config/file.h"

#include <limits.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define URL_CONTEXT "invalid database URL"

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

static const struct value_kind kind_integer = {.form = FORM_INTEGER, .min = INT_MIN, .max = INT_MAX, .base = 10};
static const struct value_kind kind_decimal_port = {.form = FORM_INTEGER, .min = 1, .max = UINT16_MAX, .base = 10};
static const struct value_kind kind_order =
	VALUE_WORDS({"disable", LOAD_BALANCE_DISABLE}, {"random", LOAD_BALANCE_ROUND_ROBIN});
static const struct value_kind kind_protocol = VALUE_WORDS({"3.0", 0}, {"3.2", 2}, {"latest", 2});
static const struct value_kind kind_gss_required =
	VALUE_WORDS({"disable", false}, {"prefer", false}, {"require", true});
/* The pooler can answer none of the methods that are 0. */
static const struct value_kind kind_method =
	VALUE_WORDS({"password", SERVER_AUTH_PASSWORD}, {"md5", SERVER_AUTH_MD5}, {"scram-sha-256", SERVER_AUTH_SCRAM},
                    {"none", SERVER_AUTH_NONE}, {"gss", 0}, {"sspi", 0}, {"oauth", 0});

/* Cuts a value at its commas. A value that is missing has no items. */
struct items {
	const char *texts[CONFIG_HOSTS_MAX];
	size_t count;
};

static bool split_items(const struct conninfo *info, enum conninfo_keyword keyword, struct items *items)
{
	const char *text = conninfo_text(info, keyword);
	char *list = text ? arena_copy(info->draft->store->entries, text) : NULL;

	items->count = 0;
	if (text && !list)
		return draft_out_of_memory(info->draft);
	while (list && items->count < lengthof(items->texts))
		items->texts[items->count++] = trim_blanks(strsep(&list, ","));
	return !list || error_set(info->draft->error, "a list has more than %d items", CONFIG_HOSTS_MAX);
}

/* NULL for an item that is empty or missing. */
static const char *item_at(const struct items *items, size_t index)
{
	return index < items->count && *items->texts[index] ? items->texts[index] : NULL;
}

static bool check_address(struct draft *draft, const char *address)
{
	struct addrinfo *found;

	if (getaddrinfo(address, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
		return error_set(draft->error, "hostaddr \"%.100s\" is not an IP address", address);
	freeaddrinfo(found);
	return true;
}

static bool fill_host(struct draft *draft, struct config_host *host, const char *name, const char *port)
{
	int64_t number = POSTGRES_PORT;

	host->name = name ? name : host->address ? host->address : POSTGRES_SOCKET_DIR;
	if (port && !value_parse(&kind_decimal_port, "port", port, &number, draft->error))
		return false;
	host->port = (int)number;
	return entry_check_host(draft, host->name) && (!host->address || check_address(draft, host->address));
}

static bool add_hosts(const struct conninfo *info, struct config_database *database)
{
	struct draft *draft = info->draft;
	struct items names, addresses, ports;

	if (!split_items(info, PQ_host, &names) || !split_items(info, PQ_hostaddr, &addresses) ||
	    !split_items(info, PQ_port, &ports))
		return false;

	size_t count = addresses.count ? addresses.count : names.count ? names.count : 1;
	if (names.count && names.count != count)
		return error_set(draft->error, "%zu hostaddr values do not match %zu hosts", count, names.count);
	if (ports.count > 1 && ports.count != count)
		return error_set(draft->error, "%zu ports do not match %zu hosts", ports.count, count);

	struct config_host *hosts = arena_alloc(draft->store->entries, count * sizeof(*hosts));
	if (!hosts)
		return draft_out_of_memory(draft);
	for (size_t i = 0; i < count; i++) {
		hosts[i].address = item_at(&addresses, i);
		if (!fill_host(draft, &hosts[i], item_at(&names, i), item_at(&ports, ports.count > 1 ? i : 0)))
			return false;
	}
	database->hosts = hosts;
	database->host_count = count;
	database->port = hosts[0].port;
	database->host = names.count       ? info->values[PQ_host]
	                 : addresses.count ? info->values[PQ_hostaddr]
	                                   : hosts->name;
	return true;
}

/* One of libpq's variables that set a parameter of the session. */
static bool session_variable(struct draft *draft, const char *name, const char **value)
{
	const char *text = environment_variable(draft, name);

	if (!text || strcasecmp(text, "default") == 0)
		return true;
	*value = arena_copy(draft->store->entries, text);
	return *value || draft_out_of_memory(draft);
}

static bool add_database(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	const char *dbname = conninfo_text(info, PQ_dbname), *encoding = conninfo_text(info, PQ_client_encoding);
	int64_t order = LOAD_BALANCE_DISABLE, role = SESSION_ATTRS_ANY;

	if (!conninfo_number(info, PQ_load_balance_hosts, &kind_order, &order) ||
	    !conninfo_number(info, PQ_target_session_attrs, &kind_session_attrs, &role) ||
	    !entry_add_database(draft, dbname ? dbname : "*", (char[]){""}))
		return false;

	struct config_database *database = draft->config->databases;
	database->load_balance_hosts = (enum load_balance)order;
	database->target_session_attrs = (enum session_attrs)role;
	database->options = conninfo_text(info, PQ_options);
	database->application_name = conninfo_text(
		info, info->values[PQ_application_name] ? PQ_application_name : PQ_fallback_application_name);
	/* "auto" is the encoding of the program that shows the text, and each client names its own. */
	database->client_encoding = encoding && strcmp(encoding, "auto") != 0 ? encoding : NULL;
	return session_variable(draft, "PGDATESTYLE", &database->datestyle) &&
	       session_variable(draft, "PGTZ", &database->timezone) &&
	       session_variable(draft, "PGGEQO", &database->geqo) && add_hosts(info, database);
}

static bool add_account(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	const struct config_database *database = draft->config->databases;
	const char *user = conninfo_text(info, PQ_user), *password = conninfo_text(info, PQ_password);
	struct passwd entry, *self = NULL;
	char room[PASSWD_ROOM];

	if (!user) {
		if (getpwuid_r(geteuid(), &entry, room, sizeof(room), &self) != 0 || !self)
			return error_set(draft->error, "there is no user name");
		user = arena_copy(draft->store->entries, self->pw_name);
	}

	const char *admin = user;
	if (user && !name_is_bare(user))
		admin = arena_printf(draft->store->entries, "\"%s\"", user);
	if (!admin)
		return draft_out_of_memory(draft);
	if (!password && !passfile_read(info, database, user))
		return false;
	/* Where the password file has several, clients give the first. */
	for (size_t i = 0; i < database->host_count && (!password || !*password); i++)
		password = database->hosts[i].password;
	draft->config->settings.url.user = user;
	draft->store->url_password = password ? password : "";
	return draft_set(draft, "admin_users", admin);
}

static bool apply_require_auth(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	struct items methods;
	unsigned named = 0;

	if (!split_items(info, PQ_require_auth, &methods))
		return false;

	bool negated = methods.count == 0 || *methods.texts[0] == '!';
	for (size_t i = 0; i < methods.count; i++) {
		int64_t method;

		if ((*methods.texts[i] == '!') != negated)
			return error_set(draft->error, "require_auth cannot mix methods with and without \"!\"");
		if (!value_parse(&kind_method, "require_auth", methods.texts[i] + negated, &method, draft->error))
			return false;
		named |= (unsigned)method;
	}
	draft->config->settings.url.refused_auth = negated ? named : SERVER_AUTH_ALL & ~named;
	return draft->config->settings.url.refused_auth != SERVER_AUTH_ALL ||
	       error_set(draft->error, "require_auth allows no method that pgtally supports");
}

static bool apply_requirepeer(const struct conninfo *info)
{
	const struct config_database *database = info->draft->config->databases;
	struct url_settings *url = &info->draft->config->settings.url;
	const char *name = conninfo_text(info, PQ_requirepeer);
	struct passwd entry, *found = NULL;
	char room[PASSWD_ROOM];

	for (size_t i = 0; name && i < database->host_count; i++)
		url->checks_peer |= config_host_is_socket(&database->hosts[i]);
	if (!name || !url->checks_peer)
		return true;
	if (getpwnam_r(name, &entry, room, sizeof(room), &found) != 0 || !found)
		return error_set(info->draft->error, "requirepeer names \"%.100s\", which is not a system user", name);
	url->peer_uid = found->pw_uid;
	return true;
}

static bool apply_protocol(const struct conninfo *info)
{
	struct draft *draft = info->draft;
	int64_t min = 0, max = 2, gss_required = false;

	if (!conninfo_number(info, PQ_min_protocol_version, &kind_protocol, &min) ||
	    !conninfo_number(info, PQ_max_protocol_version, &kind_protocol, &max) ||
	    !conninfo_number(info, PQ_gssencmode, &kind_gss_required, &gss_required))
		return false;
	if (min > max)
		return error_set(draft->error, "max_protocol_version is below min_protocol_version");
	if (gss_required)
		return error_set(draft->error, "gssencmode=require cannot be met: pgtally has no GSSAPI encryption");
	if (conninfo_text(info, PQ_scram_client_key) || conninfo_text(info, PQ_scram_server_key))
		return error_set(draft->error,
		                 "scram_client_key and scram_server_key are not supported: give a password");
	draft->config->settings.url.needs_3_2 = min == 2;
	draft->config->settings.url.only_3_0 = max == 0;
	return true;
}

/* To libpq, a negative number is 0. */
static bool read_count(const struct conninfo *info, enum conninfo_keyword keyword, int *count)
{
	int64_t number = 0;
	bool ok = conninfo_number(info, keyword, &kind_integer, &number);

	*count = number > 0 ? (int)number : 0;
	return ok;
}

static bool apply_timeouts(const struct conninfo *info)
{
	struct url_settings *url = &info->draft->config->settings.url;
	const char *timeout = conninfo_text(info, PQ_connect_timeout);
	int64_t keepalives = 1, number;

	if (timeout &&
	    !(conninfo_number(info, PQ_connect_timeout, *timeout == '-' ? &kind_integer : &kind_seconds, &number) &&
	      draft_set(info->draft, "server_connect_timeout", number > 0 ? timeout : "0")))
		return false;
	if (!conninfo_number(info, PQ_keepalives, &kind_integer, &keepalives))
		return false;
	url->no_keepalive = keepalives == 0;
	return read_count(info, PQ_keepalives_idle, &url->keepidle) &&
	       read_count(info, PQ_keepalives_interval, &url->keepintvl) &&
	       read_count(info, PQ_keepalives_count, &url->keepcnt) &&
	       read_count(info, PQ_tcp_user_timeout, &url->user_timeout);
}

bool url_read(struct draft *draft, const char *text)
{
	struct conninfo *info = arena_alloc(draft->store->entries, sizeof(*info));
	char *copy = arena_copy(draft->store->entries, text);

	if (!info || !copy)
		return draft_out_of_memory(draft);
	for (const struct preset *preset = presets; preset < presets + lengthof(presets); preset++) {
		if (!draft_assign(draft, &setting_table[preset->index], preset->value))
			return false;
	}
	if (draft->store->source.settings_only)
		return true;
	info->draft = draft;
	draft->conninfo = info;
	return (url_split(info, copy) && conninfo_complete(info) && add_database(info) && add_account(info) &&
	        apply_require_auth(info) && apply_requirepeer(info) && apply_protocol(info) && apply_timeouts(info)) ||
	       draft_fail_in(draft, URL_CONTEXT);
}

/* Without a password, the server knows the pooler by its certificate or its system account. Only those who could use
 * these themselves may log in. */
static bool admit_own_account(struct draft *draft)
{
	const struct settings *settings = &draft->config->settings;

	if (*settings->listen_addr && strcmp(settings->listen_addr, "127.0.0.1") != 0)
		return error_set(
			draft->error,
			"the database URL has no password, so anyone who reaches %s could log in: give one, or "
			"set PGTALLY_AUTH_TYPE",
			settings->listen_addr);
	log_warning("the database URL has no password, so only the system account that runs pgtally, and root, can "
	            "log in as \"%s\"",
	            settings->url.user);
	draft->config->own_account_only = true;
	return draft_set(draft, "auth_type", "trust");
}

bool url_settle_tls(struct draft *draft)
{
	return url_apply_tls(draft->conninfo) || draft_fail_in(draft, URL_CONTEXT);
}

bool url_finish(struct draft *draft)
{
	const struct settings *settings = &draft->config->settings;
	const char *password = draft->store->url_password;

	if (settings->auth_type == AUTH_TYPE_ANY) {
		draft->config->databases->user = settings->url.user;
		draft->config->databases->password = *password ? password : NULL;
	}
	return *password || draft->given[SETTING_INDEX_auth_type] || *settings->auth_file || admit_own_account(draft);
}
