/* Questions to a finished snapshot. */
#include "base/list.h"
#include "config/draft.h"

const struct config *config_hold(const struct config *config)
{
	atomic_fetch_add_explicit(&((struct config *)config)->holders, 1, memory_order_relaxed);
	return config;
}

void config_drop(const struct config *config)
{
	if (!config || atomic_fetch_sub_explicit(&((struct config *)config)->holders, 1, memory_order_acq_rel) > 1)
		return;
	arena_drop(config->store->access);
	arena_drop(config->store->entries);
	arena_drop(config->store->own);
}

const char *config_show(const struct config *config, const struct setting *setting)
{
	return config->store->shown[setting - setting_table];
}

static const struct config_database *find_entry(const struct config *config, const char *name)
{
	struct config_database *database;

	HASH_FIND_STR(config->databases, name, database);
	return database;
}

const struct config_database *config_find_database(const struct config *config, const char *name)
{
	if (!*name || strlen(name) > CONFIG_DATABASE_NAME_MAX || strcmp(name, CONFIG_CONSOLE_DATABASE) == 0)
		return NULL;
	const struct config_database *database = find_entry(config, name);
	return database ? database : find_entry(config, "*");
}

bool config_database_is_fallback(const struct config_database *database)
{
	return strcmp(database->name, "*") == 0;
}

static bool same(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool config_same_destination(const struct config_database *a, const struct config_database *b)
{
	if (a->host_count != b->host_count)
		return false;
	for (size_t i = 0; i < a->host_count; i++) {
		if (!same(a->hosts[i].name, b->hosts[i].name) || a->hosts[i].port != b->hosts[i].port ||
		    !same(a->hosts[i].address, b->hosts[i].address))
			return false;
	}
	return a->target_session_attrs == b->target_session_attrs && same(a->dbname, b->dbname) &&
	       same(a->user, b->user) && same(a->options, b->options) && same(a->geqo, b->geqo) &&
	       same(a->connect_query, b->connect_query) && same(a->client_encoding, b->client_encoding) &&
	       same(a->datestyle, b->datestyle) && same(a->timezone, b->timezone) &&
	       same(a->application_name, b->application_name);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) + 1 : 0, hash);
}

uint64_t config_destination_hash(const struct config *config, const char *database)
{
	const struct config_database *entry = config_find_database(config, database);

	if (!entry)
		return 0;

	const char *texts[] = {
		entry->dbname,           entry->user,
		entry->options,          entry->geqo,
		entry->datestyle,        entry->timezone,
		entry->application_name, entry->client_encoding,
		entry->connect_query,    config_show(config, &setting_table[SETTING_INDEX_server_tls_sslmode])};
	uint64_t hash = entry->target_session_attrs;
	for (size_t i = 0; i < lengthof(texts); i++)
		hash = hash_text(hash, texts[i]);
	for (size_t i = 0; i < entry->host_count; i++)
		hash = hash_text(hash_text(hash + (uint64_t)entry->hosts[i].port, entry->hosts[i].name),
		                 entry->hosts[i].address);
	return hash;
}

const struct config_user *config_find_user(const struct config *config, const char *name)
{
	struct config_user *user;

	HASH_FIND_STR(config->users, name, user);
	return user;
}

const struct config_peer *config_find_peer(const struct config *config, int id)
{
	struct config_peer *peer;

	HASH_FIND_INT(config->peers, &id, peer);
	return peer;
}

const char *config_find_secret(const struct config *config, const char *user)
{
	struct config_secret *entry;

	HASH_FIND_STR(config->secrets, user, entry);
	return entry ? entry->secret : NULL;
}

static int64_t prefer(int64_t own, int64_t inherited)
{
	return own == CONFIG_UNSET ? inherited : own;
}

static void override(struct pool_settings *out, const struct pool_overrides *own)
{
#define OVERRIDE(key, kind, global, scope) out->key = (setting_##kind)prefer(own->key, out->key);
	POOL_SETTINGS(OVERRIDE)
}

void config_resolve(const struct config *config, const char *database, const char *user, struct pool_settings *out)
{
	const struct config_database *database_entry = database ? config_find_database(config, database) : NULL;
	const struct config_user *user_entry = user ? config_find_user(config, user) : NULL;

#define INHERIT(key, kind, global, scope) out->key = config->settings.global;
	POOL_SETTINGS(INHERIT)
	if (database_entry)
		override(out, &database_entry->own);
	if (user_entry)
		override(out, &user_entry->own);
}

bool config_expects_proxy_header(const struct config *config, const struct sockaddr *address)
{
	for (size_t i = 0; i < config->store->proxy_network_count; i++) {
		if (network_contains(&config->store->proxy_networks[i], address))
			return true;
	}
	return false;
}

bool config_excludes_fingerprint(const struct config *config, uint64_t fingerprint)
{
	for (size_t i = 0; i < config->store->excluded_count; i++) {
		if (config->store->excluded[i] == fingerprint)
			return true;
	}
	return false;
}
