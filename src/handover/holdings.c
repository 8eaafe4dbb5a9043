#include "handover/holdings.h"

#include "handover/census.h"
#include "handover/state.h"
#include "login/login.h"
#include "pool/host.h"
#include "pool/slots.h"
#include "pool/workers.h"
#include "rules/book.h"

enum { SERVERS_MAX = 1 << 16, COUNT_MAX = 1 << 24 };

struct holding {
	UT_hash_handle hh;
	struct holdings *owner;
	enum holding_kind kind;
	int count, reported;
	bool wanting;
	struct loan *loan; /* that has been asked for, or NULL */

	/* Held, or NULL, as the kind needs. */
	struct database *database;
	struct user *user;
	struct pool *pool;
	struct host *host;
	struct rule_state *rule;
	struct list placeholders;

	size_t key_len;
	uint8_t key[];
};

/* It queues as a client of this process would, and its mail brings it back to the control thread. */
struct loan {
	struct holding *holding; /* NULL once that has gone */
	struct rule_state *rule; /* held, or NULL */
	struct gate_waiter at_gate;
	struct pool *pool; /* held, or NULL */
	struct waiter in_queue;
	struct placeholder *placeholder;
};

static struct gate *gate_of(struct rule_state *rule)
{
	return &rule->gates[GATE_RUNNING];
}

static void count_servers(struct holding *holding, int count)
{
	for (struct placeholder *more; holding->count < count && (more = placeholder_new(holding->pool, holding->host));
	     holding->count++)
		list_append(&holding->placeholders, &more->link);
	for (; holding->count > count; holding->count--)
		placeholder_free(container_of(list_pop(&holding->placeholders), struct placeholder, link));
}

static void set_count(struct holding *holding, int count)
{
	if (holding->pool) {
		count_servers(holding, count);
		return;
	}
	if (holding->rule)
		gate_add_elsewhere(gate_of(holding->rule), count - holding->count);
	else if (holding->database && holding->user)
		login_count(holding->database, holding->user, count - holding->count);
	holding->count = count;
}

static void holding_free(struct holding *holding)
{
	set_count(holding, 0);
	HASH_DEL(holding->owner->table,
	         holding); // NOLINT(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
	if (holding->loan)
		holding->loan->holding = NULL;
	if (holding->rule)
		rule_state_drop(holding->rule);
	host_drop(holding->host);
	pool_drop(holding->pool);
	user_drop(holding->user);
	database_drop(holding->database);
	free(holding);
}

/* A holding of something that this process does not know counts against nothing. */
static void resolve(struct holding *holding)
{
	struct reader in = {holding->key, holding->key_len, false};
	struct holding_key key = holding_key_read(&in);

	holding->kind = read_done(&in) ? key.kind : 0;
	if (holding->kind == HOLDING_RULE && (holding->rule = rules_find(key.name))) {
		rule_state_hold(holding->rule);
	} else if (holding->kind == HOLDING_CLIENTS) {
		holding->database = database_named(proxy_config(), key.name);
		holding->user = user_get(key.user);
	} else if (holding->kind == HOLDING_SERVERS) {
		holding->pool = state_read_pool_name(&(struct reader){holding->key + 1, holding->key_len - 1, false},
		                                     proxy_config());
		holding->host = *key.host ? host_get(&(struct config_host){.name = key.host, .port = key.port}) : NULL;
	}
}

static struct holding *find(const struct holdings *holdings, struct reader key)
{
	struct holding *holding = NULL;

	if (key.pos)
		HASH_FIND(hh, holdings->table, key.pos, key.left, holding);
	return holding;
}

static struct holding *add(struct holdings *holdings, struct reader key)
{
	struct holding *holding = calloc(1, sizeof *holding + key.left);

	if (!holding)
		return NULL;
	holding->owner = holdings;
	holding->key_len = key.left;
	memcpy(holding->key, key.pos, key.left);
	list_init(&holding->placeholders);
	HASH_ADD(hh, holdings->table, key, holding->key_len, holding);
	if (!holding->hh.tbl) {
		free(holding);
		return NULL;
	}
	resolve(holding);
	return holding;
}

static void grant(struct holding *holding)
{
	struct record *record = record_new(RECORD_GRANT);

	if (record)
		buf_add(&record->body, holding->key, holding->key_len);
	holding->owner->grants += channel_send(holding->owner->channel, record);
}

static void on_loan_ready(struct mail *mail)
{
	struct loan *loan = container_of(mail, struct loan, at_gate.entered);
	struct holding *holding = loan->holding;

	if (holding)
		holding->loan = NULL;
	if (holding && (loan->rule || loan->placeholder)) {
		set_count(holding, holding->count + 1);
		grant(holding);
	}
	if (loan->placeholder)
		placeholder_free(loan->placeholder);
	if (loan->rule) {
		gate_leave(gate_of(loan->rule));
		rule_state_drop(loan->rule);
	}
	pool_drop(loan->pool);
	free(loan);
}

/* Worker. */
static void on_placed(struct waiter *waiter, struct shard *shard)
{
	struct loan *loan = container_of(waiter, struct loan, in_queue);

	loan->placeholder = placeholder_new(loan->pool, host_of(shard->claim.quotas[QUOTA_HOST]));
	slots_give_back(shard);
	loop_post(proxy_control_loop(), &loan->at_gate.entered);
}

/* Worker. */
static void on_refused(struct waiter *waiter, const char *sqlstate, const char *message)
{
	(void)sqlstate, (void)message;
	loop_post(proxy_control_loop(), &container_of(waiter, struct loan, in_queue)->at_gate.entered);
}

static void enqueue(struct worker *worker, void *arg)
{
	static const struct waiter_ops ops = {.placed = on_placed, .refused = on_refused};
	struct loan *loan = arg;

	if (worker->index != 0)
		return;
	loan->in_queue = (struct waiter){.ops = &ops, .dedicated = true};
	shard_enqueue(shard_get(loan->pool), &loan->in_queue);
}

static void ask_for_loan(struct holding *holding)
{
	struct loan *loan = holding->pool || holding->rule ? calloc(1, sizeof *loan) : NULL;

	if (!loan) {
		grant(holding);
		return;
	}
	holding->loan = loan;
	loan->holding = holding;
	loan->at_gate.entered.run = on_loan_ready;
	if (holding->pool) {
		loan->pool = pool_hold(holding->pool);
		workers_run(enqueue, loan);
		return;
	}
	loan->rule = rule_state_hold(holding->rule);
	if (gate_enter(gate_of(loan->rule), &loan->at_gate))
		on_loan_ready(&loan->at_gate.entered);
}

static bool read_entries(struct holdings *holdings, struct reader in)
{
	for (struct holding *holding = holdings->table; holding; holding = holding->hh.next) {
		holding->reported = 0;
		holding->wanting = false;
	}
	while (in.left) {
		struct reader key = read_column(&in);
		uint32_t count = read_u32(&in);
		bool wanting = read_u8(&in);
		struct holding *holding = in.failed || !key.left ? NULL : find(holdings, key);

		if (in.failed || !key.left || (!holding && !(holding = add(holdings, key))) ||
		    count > (uint32_t)((holding->pool ? SERVERS_MAX : COUNT_MAX) - holding->reported))
			return false;
		holding->reported += (int)count;
		holding->wanting |= wanting;
	}
	return true;
}

/* Counts rise before others fall, so that no slot looks free while it moves to another host. Those of clients only
 * fall: a client that has arrived may still be in a later census. */
bool holdings_take_census(struct holdings *holdings, struct reader in)
{
	uint32_t grants = read_u32(&in);

	if (!holdings->counted)
		holdings->grants = grants;
	if (grants != holdings->grants)
		return !in.failed;
	if (in.failed || !read_entries(holdings, in))
		return false;
	for (struct holding *holding = holdings->table; holding; holding = holding->hh.next) {
		if (holding->reported > holding->count && (holding->kind != HOLDING_CLIENTS || !holdings->counted))
			set_count(holding, holding->reported);
	}
	for (struct holding *holding = holdings->table, *next; holding; holding = next) {
		next = holding->hh.next; // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
		if (holding->reported < holding->count)
			set_count(holding, holding->reported);
		if (holding->wanting && !holding->loan)
			ask_for_loan(holding);
		else if (!holding->wanting && !holding->count)
			holding_free(holding);
	}
	holdings->counted = true;
	return true;
}

void holdings_put(struct buf *out, const struct holdings *holdings)
{
	put_u32(out, holdings->grants);
	for (const struct holding *holding = holdings->table; holding; holding = holding->hh.next) {
		put_counted(out, holding->key, holding->key_len);
		put_u32(out, (uint32_t)holding->count);
		put_u8(out, holding->loan != NULL);
	}
}

bool holdings_take_client(struct holdings *holdings, const struct database *database, const struct user *user)
{
	struct buf key = {0};

	holding_key_put(&key,
	                (struct holding_key){.kind = HOLDING_CLIENTS, .name = database->name, .user = user->name});

	struct reader counted = {buf_bytes(&key), buf_len(&key), false};
	struct holding *holding = key.failed ? NULL : find(holdings, read_column(&counted));
	buf_free(&key);
	if (!holding || !holding->count || !holding->database || !holding->user)
		return false;
	holding->count--;
	return true;
}

void holdings_clear(struct holdings *holdings)
{
	while (holdings->table)
		holding_free(holdings->table); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head on
}
