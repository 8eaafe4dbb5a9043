/* The entries of [databases], [users] and [peers]: lists of key=value. */
#include "base/list.h"
#include "config/file.h"
#include "config/pairs.h"
#include "config/suggest.h"
#include "config/value.h"

#include <sys/un.h>

enum { IN_PEER = 4, PEER_PORT = 6432, HOST_NAME_LIMIT = 255 };

/* Every key of every section. Numbers that are not given are CONFIG_UNSET. */
struct fields {
	struct config_database database;
	const char *ports;
	int64_t load_balance_hosts, target_session_attrs;
};

/* clang-format off */
#define AS_KEY(key, kind, global, scope) {#key, &kind_##kind, offsetof(struct fields, database.own.key), scope},
#define TEXT_KEY(key) {#key, &kind_text, offsetof(struct fields, database.key), IN_DATABASE}
static const struct key {
	const char *name;
	const struct value_kind *kind;
	size_t offset;
	unsigned scope;
} keys[] = {
	POOL_SETTINGS(AS_KEY)
	TEXT_KEY(dbname), TEXT_KEY(user), TEXT_KEY(password), TEXT_KEY(auth_user), TEXT_KEY(auth_query),
	TEXT_KEY(auth_dbname), TEXT_KEY(connect_query), TEXT_KEY(client_encoding), TEXT_KEY(datestyle),
	TEXT_KEY(timezone), TEXT_KEY(application_name), TEXT_KEY(password_file), TEXT_KEY(password_command),
	{"host", &kind_text, offsetof(struct fields, database.host), IN_DATABASE | IN_PEER},
	{"port", &kind_text, offsetof(struct fields, ports), IN_DATABASE | IN_PEER},
	{"pool_size", &kind_count, offsetof(struct fields, database.own.pool_size), IN_PEER},
	{"reserve_pool", &kind_count, offsetof(struct fields, database.own.reserve_pool_size), IN_DATABASE},
	{"load_balance_hosts", &kind_load_balance, offsetof(struct fields, load_balance_hosts), IN_DATABASE},
	{"target_session_attrs", &kind_session_attrs, offsetof(struct fields, target_session_attrs), IN_DATABASE},
};
/* clang-format on */

static bool assign(struct draft *draft, const struct key *key, const char *value, struct fields *fields)
{
	void *field = (char *)fields + key->offset;

	if (!*value)
		return error_set(draft->error, "%s has no value", key->name);
	if (key->kind == &kind_count && strcmp(value, "-1") == 0) { /* PgBouncer's way to say "inherit" */
		*(int64_t *)field = CONFIG_UNSET;
		return true;
	}
	if (key->kind != &kind_text)
		return value_parse(key->kind, key->name, value, field, draft->error);
	*(const char **)field = arena_copy(draft->store->entries, value);
	return *(const char **)field || draft_out_of_memory(draft);
}

static const struct key *find_key(struct draft *draft, const char *name, unsigned scope)
{
	struct suggestion suggestion = {.word = name};

	for (const struct key *key = keys; key < keys + lengthof(keys); key++) {
		if ((key->scope & scope) && strcasecmp(key->name, name) == 0)
			return key;
	}
	for (const struct key *key = keys; key < keys + lengthof(keys); key++) {
		if (key->scope & scope)
			suggestion_offer(&suggestion, key->name);
	}
	suggestion_fail(&suggestion, "key", draft->error);
	return NULL;
}

static bool read_pair(struct draft *draft, char **cursor, unsigned scope, struct fields *fields)
{
	struct pair pair;
	const struct key *key = pair_take(cursor, &pair, draft->error) ? find_key(draft, pair.key, scope) : NULL;

	return key && assign(draft, key, pair.value, fields);
}

static bool read_fields(struct draft *draft, char *pairs, unsigned scope, struct fields *fields)
{
	*fields = (struct fields){0};
	for (const struct key *key = keys; key < keys + lengthof(keys); key++) {
		if (key->kind != &kind_text)
			*(int64_t *)(void *)((char *)fields + key->offset) = CONFIG_UNSET;
	}
	for (char *cursor = skip_blanks(pairs); *cursor;) {
		if (!read_pair(draft, &cursor, scope, fields))
			return false;
	}
	return true;
}

static size_t count_items(const char *list)
{
	size_t count = 1;

	for (; *list; list++)
		count += *list == ',';
	return count;
}

bool entry_check_host(struct draft *draft, const char *host)
{
	size_t socket_room = sizeof(((struct sockaddr_un *)NULL)->sun_path) - sizeof("/.s.PGSQL.65535");
	size_t limit = *host == '/' || *host == '@' ? socket_room : HOST_NAME_LIMIT;

	if (!*host)
		return error_set(draft->error, "the host list has an empty item");
	return strlen(host) <= limit || error_set(draft->error, "host \"%.60s...\" exceeds %zu bytes", host, limit);
}

/* One port serves every host; a list gives each its own. A host that is not given has no name yet. */
static bool split_hosts(struct draft *draft, struct fields *fields, int default_port)
{
	struct config_database *database = &fields->database;
	struct arena *arena = draft->store->entries;
	size_t count = database->host ? count_items(database->host) : 1;
	size_t port_count = fields->ports ? count_items(fields->ports) : 1;

	if (count > CONFIG_HOSTS_MAX)
		return error_set(draft->error, "the host list has more than %d items", CONFIG_HOSTS_MAX);
	if (port_count != 1 && port_count != count)
		return error_set(draft->error, "%zu ports do not match %zu hosts", port_count, count);

	struct config_host *hosts = arena_alloc(arena, count * sizeof(*hosts));
	char *names = database->host ? arena_copy(arena, database->host) : NULL;
	char *ports = fields->ports ? arena_copy(arena, fields->ports) : NULL;
	int64_t port = default_port;
	if (!hosts || (database->host && !names) || (fields->ports && !ports))
		return draft_out_of_memory(draft);
	for (size_t i = 0; i < count; i++) {
		if (ports && !value_parse(&kind_port, "port", trim_blanks(strsep(&ports, ",")), &port, draft->error))
			return false;
		hosts[i] = (struct config_host){.name = names ? trim_blanks(strsep(&names, ",")) : NULL,
		                                .port = (int)port};
		if (hosts[i].name && !entry_check_host(draft, hosts[i].name))
			return false;
	}
	database->hosts = hosts;
	database->host_count = count;
	database->port = hosts[0].port;
	return true;
}

static bool check_length(struct draft *draft, const char *what, const char *text, size_t limit)
{
	return !text || strlen(text) <= limit || error_set(draft->error, "%s exceeds %zu bytes", what, limit);
}

static bool check_database(struct draft *draft, const char *name, const struct config_database *database)
{
	if (strcmp(name, CONFIG_CONSOLE_DATABASE) == 0)
		return error_set(draft->error, "database name \"%s\" is reserved", name);
	if (!!database->password + !!database->password_file + !!database->password_command > 1)
		return error_set(draft->error, "give only one of password, password_file and password_command");
	return check_length(draft, "the database name", name, CONFIG_DATABASE_NAME_MAX) &&
	       check_length(draft, "user", database->user, CONFIG_USER_NAME_MAX) &&
	       check_length(draft, "auth_user", database->auth_user, CONFIG_USER_NAME_MAX) &&
	       check_length(draft, "password", database->password, CONFIG_SECRET_MAX);
}

bool entry_add_database(struct draft *draft, const char *name, char *pairs)
{
	struct arena *arena = draft->store->entries;
	struct config_database *replaced;
	struct fields fields;

	if (!read_fields(draft, pairs, IN_DATABASE, &fields) || !check_database(draft, name, &fields.database) ||
	    !split_hosts(draft, &fields, POSTGRES_PORT))
		return false;

	struct config_database *database = arena_alloc(arena, sizeof(*database));
	fields.database.name = arena_copy(arena, name);
	if (!database || !fields.database.name)
		return draft_out_of_memory(draft);
	*database = fields.database;
	if (!database->dbname && !config_database_is_fallback(database))
		database->dbname = database->name;
	if (fields.load_balance_hosts != CONFIG_UNSET)
		database->load_balance_hosts = (enum load_balance)fields.load_balance_hosts;
	if (fields.target_session_attrs != CONFIG_UNSET)
		database->target_session_attrs = (enum session_attrs)fields.target_session_attrs;
	HASH_REPLACE_STR(draft->config->databases, name, database, replaced);
	return database->hh.tbl || draft_out_of_memory(draft);
}

bool entry_add_user(struct draft *draft, const char *name, char *pairs)
{
	struct arena *arena = draft->store->entries;
	struct config_user *replaced;
	struct fields fields;

	if (!read_fields(draft, pairs, IN_USER, &fields) ||
	    !check_length(draft, "the user name", name, CONFIG_USER_NAME_MAX))
		return false;

	struct config_user *user = arena_alloc(arena, sizeof(*user));
	const char *copy = arena_copy(arena, name);
	if (!user || !copy)
		return draft_out_of_memory(draft);
	*user = (struct config_user){.name = copy, .own = fields.database.own};
	HASH_REPLACE_STR(draft->config->users, name, user, replaced);
	return user->hh.tbl || draft_out_of_memory(draft);
}

bool entry_add_peer(struct draft *draft, const char *name, char *pairs)
{
	struct arena *arena = draft->store->entries;
	struct value_kind ids = kind_peer_id;
	struct config_peer *replaced;
	struct fields fields;
	int64_t id;

	ids.min = 1;
	if (!value_parse(&ids, "a peer id", name, &id, draft->error) || !read_fields(draft, pairs, IN_PEER, &fields) ||
	    !split_hosts(draft, &fields, PEER_PORT))
		return false;
	if (!fields.database.host || fields.database.host_count > 1)
		return error_set(draft->error, "a peer needs exactly one host");

	struct config_peer *peer = arena_alloc(arena, sizeof(*peer));
	if (!peer)
		return draft_out_of_memory(draft);
	*peer = (struct config_peer){.id = (int)id,
	                             .host = fields.database.hosts[0].name,
	                             .port = fields.database.port,
	                             .pool_size = (int)fields.database.own.pool_size};
	HASH_REPLACE_INT(draft->config->peers, id, peer, replaced);
	return peer->hh.tbl || draft_out_of_memory(draft);
}

bool entry_finish_databases(struct draft *draft)
{
	const char *own_directory = draft->config->settings.unix_socket_dir;
	const char *directory = arena_copy(draft->store->entries, *own_directory ? own_directory : POSTGRES_SOCKET_DIR);

	if (!directory)
		return draft_out_of_memory(draft);
	for (struct config_database *database = draft->config->databases; database; database = database->hh.next) {
		if (!database->host)
			((struct config_host *)database->hosts)->name = directory;
	}
	return true;
}
