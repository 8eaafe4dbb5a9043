/* Locking: `table_lock` guards the table. A count reaches zero only under it, so a set found there is alive. */
#include "query/params.h"

#include "base/hash.h"
#include "base/list.h"
#include "wire/build.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

struct entry {
	struct params set;
	const struct params *builtin; /* the set that gave parse_id, if it is another */
	atomic_size_t refs;
	UT_hash_handle hh;
	char text[];
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *table;
static uint64_t last_id;

static struct entry *entry_of(const struct params *set)
{
	return (struct entry *)set;
}

/* Returns whether that was the last reference, in which case the entry has left the table. */
static bool drop_reference(struct entry *entry)
{
	size_t refs = atomic_load(&entry->refs);

	while (refs > 1)
		if (atomic_compare_exchange_weak(&entry->refs, &refs, refs - 1))
			return false;
	pthread_mutex_lock(&table_lock);
	bool last = atomic_fetch_sub(&entry->refs, 1) == 1;
	if (last)
		HASH_DEL(table, entry);
	pthread_mutex_unlock(&table_lock);
	return last;
}

static void release(const struct params *set)
{
	while (set && drop_reference(entry_of(set))) {
		struct entry *entry = entry_of(set);

		set = entry->builtin;
		free(entry);
	}
}

void params_assign(const struct params **holder, const struct params *set)
{
	const struct params *old = *holder;

	if (old == set)
		return;
	if (set)
		atomic_fetch_add(&entry_of(set)->refs, 1);
	*holder = set;
	release(old);
}

static struct entry *add_locked(const struct buf *text, const struct params *builtin, bool has_custom)
{
	size_t size = buf_len(text);
	struct entry *entry = calloc(1, sizeof(*entry) + size);

	if (!entry)
		return NULL;
	memcpy(entry->text, buf_bytes(text), size);
	HASH_ADD_KEYPTR(hh, table, entry->text, size, entry);
	if (!entry->hh.tbl) {
		free(entry);
		return NULL;
	}

	struct params *set = &entry->set;
	*set = (struct params){.id = ++last_id, .text = entry->text, .size = (uint32_t)size};
	set->parse_id = has_custom ? params_parse_id(builtin) : set->id;
	set->idle_timeout = params_duration(set, "idle_session_timeout");
	set->dialect =
		sql_dialect_of(params_get(set, "client_encoding"), params_get(set, "standard_conforming_strings"));
	params_assign(&entry->builtin, builtin);
	return entry;
}

/* On success *out is a new reference. */
static bool intern(const struct buf *text, const struct params *builtin, bool has_custom, const struct params **out)
{
	struct entry *entry = NULL;

	if (text->failed || buf_len(text) > PARAMS_SIZE_MAX)
		return false;
	if (!buf_len(text)) {
		*out = NULL;
		return true;
	}
	pthread_mutex_lock(&table_lock);
	HASH_FIND(hh, table, buf_bytes(text), buf_len(text), entry);
	if (!entry)
		entry = add_locked(text, builtin, has_custom);
	if (entry)
		atomic_fetch_add(&entry->refs, 1);
	pthread_mutex_unlock(&table_lock);
	*out = entry ? &entry->set : NULL;
	return entry != NULL;
}

struct draft {
	struct buf all, builtin;
};

static void draft_add(struct draft *draft, struct param param)
{
	if (!param.value)
		return;

	struct buf *texts[] = {&draft->all, &draft->builtin};
	for (int i = 0; i < (strchr(param.name, '.') ? 1 : 2); i++) {
		buf_add(texts[i], param.name, strlen(param.name) + 1);
		buf_add(texts[i], param.value, strlen(param.value) + 1);
	}
}

static void draft_with(struct draft *draft, const struct params *base, struct param change)
{
	bool added = false;

	for (struct param p = {0}; params_next(base, &p);) {
		int order = strcasecmp(p.name, change.name);

		if (order >= 0 && !added) {
			draft_add(draft, change);
			added = true;
		}
		if (order)
			draft_add(draft, p);
	}
	if (!added)
		draft_add(draft, change);
}

/* Makes *holder refer to the drafted set, and frees the draft. */
static bool draft_finish(struct draft draft, const struct params **holder)
{
	const struct params *builtin = NULL;
	const struct params *set = NULL;
	bool has_custom = buf_len(&draft.all) != buf_len(&draft.builtin);
	bool ok = !draft.builtin.failed && (!has_custom || intern(&draft.builtin, NULL, false, &builtin)) &&
	          intern(&draft.all, builtin, has_custom, &set);
	if (ok) {
		release(*holder);
		*holder = set;
	}
	release(builtin);
	buf_free(&draft.all);
	buf_free(&draft.builtin);
	return ok;
}

bool params_set(const struct params **holder, const char *name, const char *value)
{
	struct draft draft = {0};

	if (same_text(params_get(*holder, name), value))
		return true;
	draft_with(&draft, *holder, (struct param){name, value});
	return draft_finish(draft, holder);
}

void params_put(struct buf *out, const struct params *set)
{
	put_counted(out, set ? set->text : NULL, set ? set->size : 0);
}

void params_read(struct reader *in, const struct params **holder)
{
	struct reader text = read_column(in);
	struct draft draft = {0};

	for (const char *last = ""; text.left && !text.failed;) {
		const char *name = read_string(&text);

		draft_add(&draft, (struct param){name, read_string(&text)});
		text.failed |= strcasecmp(last, name) >= 0;
		last = name;
	}
	draft.all.failed |= text.failed;
	in->failed |= !draft_finish(draft, holder);
}

bool params_next(const struct params *set, struct param *cursor)
{
	if (!set)
		return false;

	const char *name = cursor->value ? cursor->value + strlen(cursor->value) + 1 : set->text;
	if (name == set->text + set->size)
		return false;
	*cursor = (struct param){name, name + strlen(name) + 1};
	return true;
}

const char *params_get(const struct params *set, const char *name)
{
	for (struct param p = {0}; params_next(set, &p);)
		if (strcasecmp(p.name, name) == 0)
			return p.value;
	return NULL;
}

usec_t params_duration(const struct params *set, const char *name)
{
	static const struct {
		const char *name;
		double usec;
	} units[] = {{"", 1e3}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}, {"min", 6e7}, {"h", 36e8}, {"d", 864e8}};
	const char *value = params_get(set, name);
	char *unit = "";
	double number = value ? strtod(value, &unit) : 0;

	for (size_t i = 0; number > 0 && number <= INT32_MAX && i < lengthof(units); i++)
		if (strcmp(unit + strspn(unit, " "), units[i].name) == 0)
			return (usec_t)fmin(number * units[i].usec, INT32_MAX * 1e3);
	return 0;
}
