/* The reports that mostly repeat the configuration. */
#include "admin/view.h"
#include "base/version.h"
#include "net/dns.h"
#include "pool/registry.h"
#include "pool/workers.h"

static const char *yes_or_no(bool value)
{
	return value ? "yes" : "no";
}

static const char *own_pool_mode(int64_t mode)
{
	return mode == CONFIG_UNSET ? NULL : pool_mode_name((enum pool_mode)mode);
}

void show_config(struct showing *showing)
{
	struct report *report = &showing->report;

	report_columns(report, COLUMN_TEXT, "key value default changeable");
	for (const struct setting *setting = setting_table; setting < setting_table + SETTING_COUNT; setting++) {
		const char *value = config_show(showing->config, setting);

		report_text(report, setting->name);
		report_text(report, value && (setting->flags & SETTING_SECRET) && !showing->admin ? "<hidden>" : value);
		report_text(report, setting->fallback);
		report_text(report, yes_or_no(!(setting->flags & SETTING_RESTART)));
	}
}

static void add_database(struct database *database, void *arg)
{
	struct report *report = &((struct showing *)arg)->report;
	const struct config *config = ((struct showing *)arg)->config;
	const struct config_database *entry = config_find_database(config, database->name);
	struct config_database console = {
		.port = config->settings.listen_port, .user = CONSOLE_DATABASE, .own.pool_mode = POOL_STATEMENT};
	struct pool_settings settings;

	config_resolve(config, database->name, NULL, &settings);
	if (database->is_console) {
		entry = &console;
		settings.pool_size = 2; /* what PgBouncer says; the console uses no server */
		settings.min_pool_size = settings.reserve_pool_size = 0;
	}
	if (!entry)
		return;
	report_text(report, database->name);
	report_text(report, entry->host);
	report_number(report, entry->port);
	report_text(report, entry->dbname ? entry->dbname : database->name);
	report_text(report, entry->user);
	report_number(report, settings.pool_size);
	report_number(report, settings.min_pool_size);
	report_number(report, settings.reserve_pool_size);
	report_number(report, settings.server_lifetime / USEC_PER_SEC);
	report_text(report, own_pool_mode(entry->own.pool_mode));
	report_text(report, entry->host_count > 1 ? load_balance_name(entry->load_balance_hosts) : NULL);
	report_number(report, settings.max_db_connections);
	report_number(report, database->quota.used);
	report_number(report, settings.max_db_client_connections);
	report_number(report, database->clients);
	report_number(report, database->paused);
	report_number(report, database->disabled);
}

void show_databases(struct showing *showing)
{
	struct report *report = &showing->report;

	report_columns(report, COLUMN_TEXT, "name host");
	report_columns(report, COLUMN_INT4, "port");
	report_columns(report, COLUMN_TEXT, "database force_user");
	report_columns(report, COLUMN_INT4, "pool_size min_pool_size reserve_pool_size server_lifetime");
	report_columns(report, COLUMN_TEXT, "pool_mode load_balance_hosts");
	report_columns(report, COLUMN_INT4,
	               "max_connections current_connections max_client_connections current_client_connections paused "
	               "disabled");
	registry_each_database(add_database, showing);
}

static void add_own_size(struct report *report, int64_t size)
{
	if (size == CONFIG_UNSET)
		report_text(report, "");
	else
		report_printf(report, "%9d", (int)size);
}

static void add_user(struct showing *showing, const char *name, int servers, int clients)
{
	struct report *report = &showing->report;
	const struct config_user *entry = config_find_user(showing->config, name);
	struct pool_settings settings;

	config_resolve(showing->config, NULL, name, &settings);
	report_text(report, name);
	add_own_size(report, entry ? entry->own.pool_size : CONFIG_UNSET);
	add_own_size(report, entry ? entry->own.reserve_pool_size : CONFIG_UNSET);
	report_text(report, own_pool_mode(entry ? entry->own.pool_mode : CONFIG_UNSET));
	report_number(report, settings.max_user_connections);
	report_number(report, servers);
	report_number(report, settings.max_user_client_connections);
	report_number(report, clients);
}

static void add_user_in_use(struct user *user, void *showing)
{
	add_user(showing, user->name, user->quota.used, user->clients);
}

void show_users(struct showing *showing)
{
	struct report *report = &showing->report;
	const struct config *config = showing->config;

	report_columns(report, COLUMN_TEXT, "name pool_size reserve_pool_size pool_mode");
	report_columns(
		report, COLUMN_INT4,
		"max_user_connections current_connections max_user_client_connections current_client_connections");
	registry_each_user(add_user_in_use, showing);
	add_user(showing, CONSOLE_DATABASE, 0, 0);
	for (const struct config_user *user = config->users; user; user = user->hh.next)
		add_user(showing, user->name, 0, 0);
	for (const struct config_secret *secret = config->secrets; secret; secret = secret->hh.next)
		add_user(showing, secret->name, 0, 0);
	for (const struct config_database *database = config->databases; database; database = database->hh.next) {
		if (database->user)
			add_user(showing, database->user, 0, 0);
	}
	report_distinct(report, 0);
}

void show_peers(struct showing *showing)
{
	struct report *report = &showing->report;
	const struct config *config = showing->config;

	report_columns(report, COLUMN_INT4, "peer_id");
	report_columns(report, COLUMN_TEXT, "host");
	report_columns(report, COLUMN_INT4, "port pool_size");
	for (const struct config_peer *peer = config->peers; peer; peer = peer->hh.next) {
		report_number(report, peer->id);
		report_text(report, peer->host);
		report_number(report, peer->port);
		report_number(report,
		              peer->pool_size == CONFIG_UNSET ? config->settings.default_pool_size : peer->pool_size);
	}
	report_sort(report, 0, false);
}

static void add_state(struct report *report, const char *key, bool value)
{
	report_text(report, key);
	report_text(report, yes_or_no(value));
}

void show_state(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "key value");
	add_state(&showing->report, "active", !proxy_state.paused && !proxy_state.suspended);
	add_state(&showing->report, "paused", proxy_state.paused);
	add_state(&showing->report, "suspended", proxy_state.suspended);
}

void show_version(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "version");
	report_text(&showing->report, VERSION_LINE);
}

static void add_host(void *report, const char *hostname, int64_t ttl, const char *addrs)
{
	report_text(report, hostname);
	report_number(report, ttl);
	report_text(report, addrs);
}

void show_dns_hosts(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "hostname");
	report_columns(&showing->report, COLUMN_INT8, "ttl");
	report_columns(&showing->report, COLUMN_TEXT, "addrs");
	dns_each_host(add_host, &showing->report);
}

static void add_zone(void *report, const char *zonename, int64_t serial, int count)
{
	report_text(report, zonename);
	report_number(report, serial);
	report_number(report, count);
}

void show_dns_zones(struct showing *showing)
{
	report_columns(&showing->report, COLUMN_TEXT, "zonename");
	report_columns(&showing->report, COLUMN_INT8, "serial");
	report_columns(&showing->report, COLUMN_INT4, "count");
	dns_each_zone(add_zone, &showing->report);
}
