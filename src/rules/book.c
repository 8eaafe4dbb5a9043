#include "rules/book.h"

#include "base/log.h"

#include <stdlib.h>

enum { NSEC_PER_USEC = 1000 };
#define NSEC_PER_SEC 1e9

/* The control thread's own record of a rule. One from the file stays here after it has expired, so that a reload does
 * not bring it back. */
struct entry {
	UT_hash_handle hh;
	struct rule rule;
	bool expired, in_file;
};

_Atomic uint32_t rules_version;
static struct entry *entries;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `present` */
static struct rulebook *present;

struct rule_state *rule_state_hold(struct rule_state *state)
{
	state->holds++;
	return state;
}

void rule_state_drop(struct rule_state *state)
{
	if (--state->holds)
		return;
	for (size_t i = 0; i < RULE_GATES; i++)
		gate_destroy(&state->gates[i]);
	free(state);
}

struct rulebook *rulebook_get(void)
{
	pthread_mutex_lock(&lock);

	struct rulebook *book = present;
	if (book)
		book->holds++;
	pthread_mutex_unlock(&lock);
	return book;
}

void rulebook_drop(struct rulebook *book)
{
	if (!book || --book->holds)
		return;
	for (size_t i = 0; i < book->count; i++) {
		free(book->rules[i].written);
		rule_state_drop(book->rules[i].state);
	}
	free(book);
}

bool rule_pay(const struct rule *rule, usec_t now)
{
	double rate = rule->written->max_rate;
	int64_t price = (int64_t)(NSEC_PER_SEC / rate), credit = rate > 1 ? (int64_t)NSEC_PER_SEC : price;
	int64_t moment = now * NSEC_PER_USEC, paid = rule->state->paid_until, next;

	do {
		next = (paid > moment ? paid : moment) + price;
		if (next - moment > credit)
			return false;
	} while (!atomic_compare_exchange_weak(&rule->state->paid_until, &paid, next));
	return true;
}

static int rank(const struct config_rule *written)
{
	return written->has_fingerprint ? 0 : written->tag_key ? 1 : 2;
}

static int in_book_order(const void *left, const void *right)
{
	const struct config_rule *a = ((const struct rule *)left)->written, *b = ((const struct rule *)right)->written;

	if (rank(a) != rank(b))
		return rank(a) - rank(b);
	if (a->fingerprint != b->fingerprint)
		return a->fingerprint < b->fingerprint ? -1 : 1;
	return strcmp(a->name, b->name);
}

static bool copy_into(struct rulebook *book, const struct rule *rule)
{
	struct error error;
	struct config_rule *written = config_rule_parse(rule->written->name, rule->written->definition, &error);

	if (!written)
		return false;
	book->rules[book->count] = *rule;
	book->rules[book->count++].written = written;
	rule_state_hold(rule->state);
	book->with_fingerprint += rank(written) == 0;
	book->with_either += rank(written) <= 1;
	return true;
}

static void set_limit(struct rule_state *state, int limit)
{
	for (size_t i = 0; i < RULE_GATES; i++)
		gate_set_limit(&state->gates[i], limit);
}

static int limit_of(const struct entry *entry)
{
	return entry->expired || entry->rule.written->warn ? 0 : entry->rule.written->max_active;
}

static void publish(void)
{
	static uint32_t last_version;
	struct rulebook *book = calloc(1, sizeof *book + HASH_COUNT(entries) * sizeof(struct rule)), *old = present;
	bool whole = book;

	if (book)
		book->holds = 1;
	for (const struct entry *entry = entries; entry && whole; entry = entry->hh.next)
		whole = entry->expired || copy_into(book, &entry->rule);
	if (!whole || !book->count) {
		rulebook_drop(book);
		book = NULL;
	}
	// NOLINTBEGIN(clang-analyzer-unix.Malloc): the one hold has been dropped
	if (!whole) {
		log_warning("could not change the rules: out of memory");
		return;
	}
	if (book) {
		book->version = ++last_version;
		qsort(book->rules, book->count, sizeof(struct rule), in_book_order);
	}
	// NOLINTEND(clang-analyzer-unix.Malloc)
	pthread_mutex_lock(&lock);
	present = book;
	rules_version = book ? book->version : 0;
	pthread_mutex_unlock(&lock);
	rulebook_drop(old);
	/* Only now are limits lifted, so that those who have waited are judged by the new book. */
	for (const struct entry *entry = entries; entry; entry = entry->hh.next)
		set_limit(entry->rule.state, limit_of(entry));
}

static struct entry *find(const char *name)
{
	struct entry *entry;

	HASH_FIND_STR(entries, name, entry);
	return entry;
}

static void remove_entry(struct entry *entry)
{
	HASH_DEL(entries, entry); // NOLINT(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
	set_limit(entry->rule.state, 0);
	rule_state_drop(entry->rule.state);
	free(entry->rule.written);
	free(entry);
}

static struct entry *add_entry(const char *name)
{
	struct entry *entry = calloc(1, sizeof *entry);
	struct rule_state *state = calloc(1, sizeof *state + strlen(name) + 1);

	if (entry && state) {
		memcpy(state->name, name, strlen(name) + 1);
		HASH_ADD_KEYPTR(hh, entries, state->name, strlen(name), entry);
	}
	if (!entry || !state || !entry->hh.tbl) {
		free(entry);
		free(state);
		return NULL;
	}
	state->holds = 1;
	for (size_t i = 0; i < RULE_GATES; i++)
		gate_init(&state->gates[i]);
	entry->rule.state = state;
	return entry;
}

static struct entry *define(const char *name, const char *definition, bool from_console, struct error *error)
{
	struct config_rule *written = config_rule_parse(name, definition, error);
	struct entry *entry = written ? find(name) : NULL;

	if (written && !entry && !(entry = add_entry(name)))
		error_set(error, "out of memory");
	if (!entry) {
		free(written);
		return NULL;
	}
	free(entry->rule.written);
	entry->rule.written = written;
	entry->rule.from_console = from_console;
	entry->rule.expires_at = written->expires ? clock_now() + written->expires : 0;
	entry->rule.state->paid_until = 0;
	entry->expired = false;
	if (limit_of(entry))
		set_limit(entry->rule.state, limit_of(entry));
	return entry;
}

void rules_configure(const struct config *config)
{
	struct error error;

	for (struct entry *entry = entries; entry; entry = entry->hh.next)
		entry->in_file = false;
	for (const struct config_rule *written = config->rules; written; written = written->hh.next) {
		struct entry *entry = find(written->name);

		if (entry && entry->rule.from_console)
			log_warning("rule \"%s\" from the console stays in place of the file's", written->name);
		else if (!entry || strcmp(entry->rule.written->definition, written->definition) != 0)
			entry = define(written->name, written->definition, false, &error);
		if (entry)
			entry->in_file = true;
		else
			log_warning("could not load rule \"%s\": %s", written->name, error.text);
	}
	for (struct entry *entry = entries, *next; entry; entry = next) {
		next = entry->hh.next;
		if (!entry->in_file && !entry->rule.from_console)
			remove_entry(entry);
	}
	publish();
}

bool rules_set(const char *name, const char *definition, usec_t lifetime, struct error *error)
{
	if (!find(name) && HASH_COUNT(entries) >= CONFIG_RULES_MAX)
		return error_set(error, "there may be at most %d rules", CONFIG_RULES_MAX);

	struct entry *entry = define(name, definition, true, error);
	if (!entry)
		return false;
	if (lifetime)
		entry->rule.expires_at = clock_now() + lifetime;
	publish();
	log_warning("rule \"%s\" is set from the console: %s", name, entry->rule.written->definition);
	return true;
}

bool rules_drop(const char *name)
{
	struct entry *entry = find(name);

	if (!entry || entry->expired)
		return false;
	remove_entry(entry);
	publish();
	log_warning("rule \"%s\" is dropped from the console", name);
	return true;
}

struct rule_state *rules_find(const char *name)
{
	struct entry *entry = find(name);

	return entry ? entry->rule.state : NULL;
}

void rules_sweep(void)
{
	bool changed = false;

	for (struct entry *entry = entries, *next; entry; entry = next) {
		next = entry->hh.next;
		if (entry->expired || !rule_has_expired(&entry->rule, clock_now()))
			continue;
		log_info("rule \"%s\" has expired", entry->rule.state->name);
		changed = entry->expired = true;
		if (entry->rule.from_console)
			remove_entry(entry);
	}
	if (changed)
		publish();
}

void rules_stop(void)
{
	while (entries)
		remove_entry(entries);
	publish();
}
