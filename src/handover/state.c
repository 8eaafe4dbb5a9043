#include "handover/state.h"

#include "admin/control.h"
#include "admin/traffic.h"
#include "auth/crypto.h"
#include "base/log.h"
#include "dial/dial.h"
#include "pool/workers.h"
#include "rules/book.h"
#include "session/transfer.h"
#include "tally/table.h"

struct record *state_of_pool(struct pool *pool)
{
	struct record *record = record_new(RECORD_POOL);
	const struct server_secret *learnt = &pool->credentials.learnt;

	if (!record)
		return NULL;

	struct buf *out = &record->body;
	put_string(out, pool->database->name);
	put_string(out, pool->user->name);
	put_u8(out, pool->ever_worked);
	put_u8(out, pool->sequences);
	pthread_mutex_lock(&pool->lock);
	put_string(out, learnt->secret ? learnt->secret : "");
	put_u8(out, pool->credentials.typed);
	put_u8(out, learnt->has_keys);
	put_u32(out, learnt->scram.salt.iterations);
	put_counted(out, learnt->scram.salt.bytes, learnt->scram.salt.len);
	put_counted(out, &learnt->scram.keys, sizeof learnt->scram.keys);
	pthread_mutex_unlock(&pool->lock);
	session_put_pool(out, pool);
	return record;
}

struct pool *state_read_pool_name(struct reader *in, const struct config *config)
{
	const char *database_name = read_string(in), *user_name = read_string(in);
	bool fit = !in->failed && strlen(database_name) <= CONFIG_DATABASE_NAME_MAX &&
	           strlen(user_name) <= CONFIG_USER_NAME_MAX;
	struct database *database = fit ? database_named(config, database_name) : NULL;
	struct user *user = fit ? user_get(user_name) : NULL;
	struct pool *pool = database && user ? pool_get(database, user) : NULL;

	database_drop(database);
	user_drop(user);
	return pool;
}

static void take_credentials(struct reader *in, struct pool *pool)
{
	const char *secret = read_string(in);
	bool typed = read_u8(in);
	struct server_secret learnt = {.secret = *secret ? strdup(secret) : NULL, .has_keys = read_u8(in)};

	learnt.scram.salt.iterations = read_u32(in);
	learnt.scram.salt.len = (uint32_t)read_counted(in, learnt.scram.salt.bytes, sizeof learnt.scram.salt.bytes);
	read_counted(in, &learnt.scram.keys, sizeof learnt.scram.keys);
	if (learnt.secret && !in->failed)
		pool_learn_secret(pool, &learnt, typed);
	server_secret_free(&learnt);
}

static void take_pool(struct reader *in, struct buf *pools)
{
	struct pool *pool = buf_reserve(pools, sizeof(struct pool *)) ? state_read_pool_name(in, proxy_config()) : NULL;

	in->failed |= !pool;
	if (!pool)
		return;
	buf_add(pools, &pool, sizeof(struct pool *));
	if (read_u8(in))
		pool->ever_worked = true;

	uint8_t sequences = read_u8(in);
	if (pool->sequences < sequences)
		pool->sequences = sequences;
	take_credentials(in, pool);
	session_read_pool(in, pool);
}

void state_drop_pools(struct buf *pools)
{
	for (size_t i = 0; i < buf_len(pools) / sizeof(struct pool *); i++)
		pool_drop(((struct pool **)(void *)buf_bytes(pools))[i]);
	buf_free(pools);
}

static void hold_pools(struct database *database, void *pools)
{
	list_each(node, &database->pools) {
		struct pool *pool = container_of(node, struct pool, in_database);

		if (buf_reserve(pools, sizeof(struct pool *)))
			buf_add(pools, &(struct pool *){pool_hold(pool)}, sizeof(struct pool *));
	}
}

void state_send_pools(struct channel *channel)
{
	struct buf pools = {0};

	registry_each_database(hold_pools, &pools);
	for (size_t i = 0; i < buf_len(&pools) / sizeof(struct pool *); i++) {
		struct pool *pool = ((struct pool **)(void *)buf_bytes(&pools))[i];

		pool->described = true;
		if (!channel_send(channel, state_of_pool(pool)))
			pool->described = false;
	}
	state_drop_pools(&pools);
}

static void put_setting(const char *name, const char *value, void *out)
{
	put_string(out, name);
	put_string(out, value);
}

void state_send_settings(struct channel *channel)
{
	struct record *record = record_new(RECORD_SETTINGS);

	if (record)
		control_each_set(put_setting, &record->body);
	channel_send(channel, record);
}

bool state_take_settings(const struct record *record, struct error *error)
{
	struct reader in = record_body(record);
	struct config_change changes[SETTING_COUNT];
	struct error cause;
	size_t count = 0;

	for (; in.left && !in.failed && count < lengthof(changes); count++) {
		changes[count].name = read_string(&in);
		changes[count].value = read_string(&in);
	}
	if (!read_done(&in))
		return error_set(error, "could not read the running pooler's settings");
	return !count || control_set(changes, count, &cause) ||
	       error_set(error, "could not repeat what was SET in the running pooler, which a RELOAD there undoes: %s",
	                 cause.text);
}

static void send_rule(struct channel *channel, const struct rule *rule)
{
	struct record *record = record_new(RECORD_RULE);

	if (record) {
		put_string(&record->body, rule->state->name);
		put_string(&record->body, rule->from_console ? rule->written->definition : "");
		put_u64(&record->body, (uint64_t)rule->expires_at);
		put_u64(&record->body, (uint64_t)rule->state->paid_until);
#define PUT_COUNTER(name, help) put_u64(&record->body, rule->state->name);
		RULE_COUNTERS(PUT_COUNTER)
	}
	channel_send(channel, record);
}

static void take_rule(struct reader *in)
{
	const char *name = read_string(in), *definition = read_string(in);
	usec_t expires_at = (usec_t)(read_u64(in) & INT64_MAX >> 1), left = expires_at - clock_now();
	int64_t paid_until = (int64_t)(read_u64(in) & INT64_MAX >> 1);
	struct error error;

	if (!in->failed && *definition && !rules_set(name, definition, !expires_at ? 0 : left > 0 ? left : 1, &error))
		log_warning("could not take over rule \"%s\": %s", name, error.text);

	struct rule_state *state = rules_find(name), unknown = {0};
	if (!state)
		state = &unknown;
	state->paid_until = paid_until;
#define READ_COUNTER(name, help) state->name = read_u64(in);
	RULE_COUNTERS(READ_COUNTER)
}

static void send_database(struct database *database, void *channel)
{
	const struct config_database *entry = config_find_database(proxy_config(), database->name);
	bool has_writer = entry && entry->target_session_attrs != SESSION_ATTRS_ANY;
	struct record *record =
		database->paused || database->disabled || has_writer ? record_new(RECORD_DATABASE) : NULL;

	if (!record)
		return;
	put_string(&record->body, database->name);
	put_u8(&record->body, database->paused);
	put_u8(&record->body, database->disabled);
	dial_put_database(&record->body, database);
	channel_send(channel, record);
}

static void take_database(struct reader *in)
{
	struct database *database = database_named(proxy_config(), read_string(in));

	in->failed |= !database;
	if (!database)
		return;
	database->paused = read_u8(in) && !database->is_console;
	database->disabled = read_u8(in) && !database->is_console;
	dial_read_database(in, database);
	database_drop(database);
}

void state_send_commands(struct channel *channel)
{
	struct rulebook *book = rulebook_get();

	for (size_t i = 0; book && i < book->count; i++)
		send_rule(channel, &book->rules[i]);
	rulebook_drop(book);
	registry_each_database(send_database, channel);
}

void state_send_totals(struct channel *channel, bool from_start)
{
	struct record *record = record_new(RECORD_TOTALS);

	if (record)
		traffic_put(&record->body, from_start);
	channel_send(channel, record);
}

bool state_take(const struct record *record, struct buf *pools)
{
	struct reader in = record_body(record);

	switch (record->type) {
	case RECORD_QUERIES:
		tally_take(in.pos, in.left);
		return true;
	case RECORD_POOL:
		take_pool(&in, pools);
		break;
	case RECORD_RULE:
		take_rule(&in);
		break;
	case RECORD_DATABASE:
		take_database(&in);
		break;
	case RECORD_TOTALS:
		traffic_read(&in);
		break;
	default:
		return false;
	}
	return read_done(&in);
}
