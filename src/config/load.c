/* Makes snapshots: the order in which the sources are read, and the checks that span several settings. */
#include "base/log.h"
#include "config/draft.h"
#include "config/value.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static bool assign_defaults(struct draft *draft)
{
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (!draft_assign(draft, &setting_table[i], setting_table[i].fallback))
			return false;
	}
	return true;
}

static bool read_file_or_url(struct draft *draft)
{
	const struct config *running = draft->running;
	const struct config_source *source = &draft->store->source;
	const char *path = source->path;
	const char *url = source->url;

	if (!path && !url && !environment_get(draft, "PGTALLY_CONFFILE", &path))
		return false;
	if (path && running && *running->settings.conffile)
		path = running->settings.conffile;
	draft->given[SETTING_INDEX_conffile] = path && *path;
	if (path && *path)
		return draft_assign(draft, &setting_table[SETTING_INDEX_conffile], path) && ini_read(draft, path);
	if (!url && !environment_get(draft, "DATABASE_URL", &url))
		return false;
	if (!url || !*url)
		return error_set(draft->error,
		                 "no configuration: give a file or a postgres:// URL, or set DATABASE_URL");
	return url_read(draft, url);
}

static bool apply_flags(struct draft *draft)
{
	const struct config_source *source = &draft->store->source;
	char verbose[VALUE_TEXT_MAX];

	if (source->user && !draft_set(draft, "user", source->user))
		return false;
	return source->verbose <= draft->config->settings.verbose ||
	       draft_set(draft, "verbose", value_print(&kind_count, source->verbose, verbose));
}

static bool same_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "") == 0;
}

/* Restart-only settings stay as they are. So, as in PgBouncer, does one without a default that is no longer given. */
static bool carry_over(struct draft *draft, const struct config *running)
{
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const struct setting *setting = &setting_table[i];
		const char *value = running->store->shown[i];

		if (same_text(value, draft->store->shown[i]))
			continue;
		if (setting->flags & SETTING_RESTART)
			log_warning("%s has changed, which takes effect only after a restart", setting->name);
		else if (setting->fallback || draft->given[i])
			continue;
		else if (setting->kind->form == FORM_TEXT)
			log_warning("%s is not in the configuration and keeps its value; an empty value clears it",
			            setting->name);
		if (!draft_assign(draft, setting, value))
			return false;
	}
	return true;
}

static const char *find_conflict(const struct settings *settings)
{
	if (settings->auth_type == AUTH_TYPE_HBA && !*settings->auth_hba_file)
		return "auth_type = hba needs auth_hba_file";
	if (settings->auth_type == AUTH_TYPE_CERT && settings->client_tls_sslmode < SSLMODE_VERIFY_CA)
		return "auth_type = cert needs client_tls_sslmode = verify-full";
	if (strcmp(settings->auth_dbname, CONFIG_CONSOLE_DATABASE) == 0)
		return "cannot use the reserved \"" CONFIG_CONSOLE_DATABASE "\" database as an auth_dbname";
	if (strlen(settings->auth_user) > CONFIG_USER_NAME_MAX)
		return "auth_user is too long for a user name";
	if (settings->http_tls && (!*settings->client_tls_cert_file || !*settings->client_tls_key_file))
		return "http_tls needs client_tls_cert_file and client_tls_key_file";
	return NULL;
}

static bool check_settings(struct draft *draft)
{
	const struct settings *settings = &draft->config->settings;
	const struct config_source *source = &draft->store->source;
	const char *conflict = find_conflict(settings);

	if (conflict)
		error_set(draft->error, "%s", conflict);
	else if (settings->auth_type == AUTH_TYPE_LDAP && source->check_ldap &&
	         !source->check_ldap(settings->auth_ldap_options, draft->error))
		draft_fail_in(draft, "auth_ldap_options");
	else
		return true;
	return *settings->conffile ? draft_fail_in(draft, "%s", settings->conffile) : false;
}

static size_t count_names(const char *list)
{
	size_t count = 0, length;

	while (name_list_next(&list, &length))
		count++;
	return count;
}

/* The lists were checked when they were assigned. */
static bool index_lists(struct draft *draft)
{
	const char *networks = draft->config->settings.proxy_protocol_networks;
	const char *fingerprints = draft->config->settings.auto_prepare_exclude;
	struct config_store *store = draft->store;
	size_t length;

	store->proxy_networks = arena_alloc(store->own, count_names(networks) * sizeof(*store->proxy_networks));
	store->excluded = arena_alloc(store->own, count_names(fingerprints) * sizeof(*store->excluded));
	if (!store->proxy_networks || !store->excluded)
		return draft_out_of_memory(draft);
	for (const char *item; (item = name_list_next(&networks, &length));)
		value_network(item, length, &store->proxy_networks[store->proxy_network_count++]);
	for (const char *item; (item = name_list_next(&fingerprints, &length));)
		value_fingerprint(item, length, &store->excluded[store->excluded_count++]);
	return true;
}

/* With these methods PgBouncer does not open auth_file, so its users may name one that does not exist. */
static bool can_skip_auth_file(const struct settings *settings)
{
	return (settings->auth_type == AUTH_TYPE_ANY || settings->auth_type == AUTH_TYPE_PAM) &&
	       access(settings->auth_file, F_OK) != 0 && errno == ENOENT;
}

static bool read_access_files(struct draft *draft)
{
	const struct settings *settings = &draft->config->settings;
	struct config_store *store = draft->store;

	store->access = arena_new();
	if (!store->access)
		return draft_out_of_memory(draft);
	if (settings->url.user && !auth_file_add(draft, settings->url.user, store->url_password))
		return false;
	if (*settings->auth_file && !can_skip_auth_file(settings) && !auth_file_read(draft, settings->auth_file))
		return false;
	return settings->auth_type != AUTH_TYPE_HBA ||
	       hba_read(draft, settings->auth_hba_file, settings->auth_ident_file);
}

static const struct config *finish(struct draft *draft, bool ok)
{
	if (ok)
		return draft->config;
	config_drop(draft->config);
	return NULL;
}

const struct config *config_load(const struct config_source *source, const struct config *running, struct error *error)
{
	struct draft draft;

	if (!draft_begin(&draft, source, error))
		return NULL;
	draft.running = running;
	draft.store->entries = arena_new();
	if (!draft.store->entries)
		return finish(&draft, draft_out_of_memory(&draft));
	bool ok = assign_defaults(&draft) && read_file_or_url(&draft) && environment_read_settings(&draft) &&
	          apply_flags(&draft) && (!draft.conninfo || url_settle_tls(&draft)) &&
	          (!running || carry_over(&draft, running)) && (!draft.conninfo || url_finish(&draft)) &&
	          entry_finish_databases(&draft) && check_settings(&draft) && index_lists(&draft) &&
	          (source->settings_only || read_access_files(&draft));
	return finish(&draft, ok);
}

static bool inherit(struct draft *draft, const struct config *running)
{
	draft->store->entries = arena_hold(running->store->entries);
	draft->config->settings.url = running->settings.url;
	draft->config->own_account_only = running->own_account_only;
	draft->store->url_password = running->store->url_password;
	draft->config->databases = running->databases;
	draft->config->users = running->users;
	draft->config->peers = running->peers;
	draft->config->rules = running->rules;
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (!draft_assign(draft, &setting_table[i], running->store->shown[i]))
			return false;
	}
	return true;
}

/* A SET reads no file, unless it changes which files are used. */
static bool inherit_access(struct draft *draft, const struct config *running)
{
	const struct settings *old = &running->settings, *new = &draft->config->settings;

	if (old->auth_type != new->auth_type || !same_text(old->auth_file, new->auth_file) ||
	    !same_text(old->auth_hba_file, new->auth_hba_file) ||
	    !same_text(old->auth_ident_file, new->auth_ident_file))
		return read_access_files(draft);
	draft->store->access = arena_hold(running->store->access);
	draft->config->secrets = running->secrets;
	draft->config->hba = running->hba;
	return true;
}

static bool change_setting(struct draft *draft, const struct config_change *change, struct error *error)
{
	const struct setting *setting = draft_find_setting(draft, change->name);

	if (setting && (setting->flags & SETTING_RESTART))
		return error_set(error, "%s can only be changed by a restart", setting->name);
	return setting && draft_set(draft, change->name, change->value);
}

const struct config *config_set_all(const struct config *running, const struct config_change *changes, size_t count,
                                    struct error *error)
{
	struct draft draft;

	if (!draft_begin(&draft, &running->store->source, error))
		return NULL;

	bool ok = inherit(&draft, running);
	for (size_t i = 0; ok && i < count; i++)
		ok = change_setting(&draft, &changes[i], error);
	return finish(&draft, ok && check_settings(&draft) && index_lists(&draft) && inherit_access(&draft, running));
}

const struct config *config_set(const struct config *running, const char *name, const char *value, struct error *error)
{
	return config_set_all(running, &(struct config_change){name, value}, 1, error);
}
