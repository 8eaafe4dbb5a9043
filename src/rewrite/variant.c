#include "rewrite/variant.h"

#include "pool/worker.h"
#include "rewrite/rewrite.h"

struct variant_table {
	_Alignas(64) struct variant *by_key;
	struct list states;
	struct list variants; /* least recently used first */
	size_t bytes;
};

static struct variant_table tables[WORKERS_MAX];

static struct variant_table *own_table(void)
{
	struct variant_table *table = &tables[this_worker->index];

	if (!table->states.next) {
		list_init(&table->states);
		list_init(&table->variants);
	}
	return table;
}

struct list *rewrite_shapes(void)
{
	return &own_table()->states;
}

struct rewrite_shape *rewrite_shape_get(struct shape *shape)
{
	if (shape->rewrite)
		return shape->rewrite;

	struct rewrite_shape *state = calloc(1, sizeof *state);
	if (!state)
		return NULL;
	state->shape = shape;
	state->table = own_table();
	state->sightings = shape->reused;
	state->reason = "it has not been seen often enough";
	list_init(&state->variants);
	list_append(&state->table->states, &state->link);
	return shape->rewrite = state;
}

void rewrite_shape_adopt(struct rewrite_shape *state, const struct sql_plan *plan)
{
	if (!state->plan && plan && (state->plan = malloc(sql_plan_size(plan->holes))))
		memcpy(state->plan, plan, sql_plan_size(plan->holes));
}

void rewrite_shape_veto(struct rewrite_shape *state, uint32_t hole)
{
	state->plan->hole[hole].vetoed = true;
	state->vetoes++;
	state->vetoed_at = worker_now();
}

void rewrite_shape_clear_vetoes(struct rewrite_shape *state)
{
	for (uint32_t hole = 0; hole < state->plan->holes; hole++)
		state->plan->hole[hole].vetoed = false;
	state->vetoes++;
	state->vetoed_at = 0;
}

bool rewrite_shape_excluded(const struct rewrite_shape *state)
{
	const struct identity *identity = state->shape->identity;

	return identity && config_excludes_fingerprint(this_worker->config, identity->label.fingerprint);
}

static size_t variant_bytes(const struct variant *variant)
{
	return variant->key_len + variant->bound_count * sizeof *variant->bounds +
	       (variant->statement ? variant->statement->len : 0) + (variant->guard ? variant->guard->len : 0);
}

static void variant_free(struct variant_table *table, struct variant *variant)
{
	HASH_DELETE(hh, table->by_key, variant); // NOLINT(clang-analyzer-core.NullDereference): it is in the table
	list_remove(&variant->in_state);
	list_remove(&variant->in_table);
	table->bytes -= variant_bytes(variant);
	statement_drop(variant->statement);
	statement_drop(variant->guard);
	free(variant->bounds);
	free(variant);
}

void rewrite_shape_free(struct shape *shape)
{
	struct rewrite_shape *state = shape->rewrite;

	list_each_safe(node, &state->variants)
		variant_free(state->table, container_of(node, struct variant, in_state));
	list_remove(&state->link);
	free(state->plan);
	free(state);
}

struct variant *variant_find(struct rewrite_shape *state, const struct buf *key)
{
	if (list_empty(&state->variants) || key->failed)
		return NULL;

	struct variant *variant = container_of(state->variants.next, struct variant, in_state);
	if (variant->key_len != buf_len(key) || memcmp(variant->key, buf_bytes(key), buf_len(key)) != 0) {
		HASH_FIND(hh, state->table->by_key, buf_bytes(key), (unsigned)buf_len(key), variant);
		if (!variant)
			return NULL;
		list_remove(&variant->in_state);
		list_prepend(&state->variants, &variant->in_state);
	}
	list_remove(&variant->in_table);
	list_append(&state->table->variants, &variant->in_table);
	variant->used = worker_now();
	return variant;
}

static void make_room(struct variant_table *table)
{
	bool freed = false;

	list_each_safe(node, &table->variants) {
		struct variant *oldest = container_of(node, struct variant, in_table);
		bool full = HASH_COUNT(table->by_key) >= VARIANTS_MAX || table->bytes >= VARIANT_BYTES_MAX;

		if (!full && (freed || worker_now() - oldest->used < VARIANT_IDLE))
			break;
		if (!oldest->holds) {
			variant_free(table, oldest);
			freed = true;
		}
	}
}

struct variant *variant_add(struct rewrite_shape *state, const struct buf *key)
{
	struct variant_table *table = state->table;
	struct variant *variant = key->failed ? NULL : calloc(1, sizeof *variant + buf_len(key));

	if (!variant)
		return NULL;
	make_room(table);
	variant->state = state;
	variant->used = worker_now();
	variant->key_len = buf_len(key);
	memcpy(variant->key, buf_bytes(key), variant->key_len);
	HASH_ADD_KEYPTR(hh, table->by_key, variant->key, (unsigned)variant->key_len, variant);
	if (!variant->hh.tbl) {
		free(variant);
		return NULL;
	}
	list_prepend(&state->variants, &variant->in_state);
	list_append(&table->variants, &variant->in_table);
	table->bytes += variant->key_len;
	return variant;
}

void variant_set_statements(struct variant *variant, struct statement *statement, struct statement *guard)
{
	struct variant_table *table = variant->state->table;

	table->bytes -= variant_bytes(variant);
	statement_drop(variant->statement);
	statement_drop(variant->guard);
	free(variant->bounds);
	variant->statement = statement;
	variant->guard = guard;
	variant->bounds = NULL;
	variant->bound_count = 0;
	table->bytes += variant_bytes(variant);
}

bool variant_admits(struct variant *variant, uint16_t count, struct reader arguments)
{
	const struct rewrite_shape *state = variant->state;

	/* A CALL has no plan. */
	if (!state->plan->narrows || !count || state->shape->class.kind == SQL_KIND_CALL)
		return true;
	if (!variant->bounds && (variant->bounds = calloc(count, sizeof *variant->bounds))) {
		variant->bound_count = count;
		state->table->bytes += count * sizeof *variant->bounds;
	}
	return variant->bounds && count == variant->bound_count &&
	       sql_bounds_admit(variant->bounds, arguments, state->shape->dialect, false);
}

void variant_widen(struct variant *variant, uint16_t count, struct reader arguments)
{
	if (variant->bounds && count == variant->bound_count)
		sql_bounds_admit(variant->bounds, arguments, variant->state->shape->dialect, true);
}

void variant_refuse(struct variant *variant, const char *reason)
{
	variant->refusal = reason;
	variant->stage = VARIANT_UNPROVED;
	rewrite_shape_note(variant->state, REWRITE_REFUSED, reason);
}

void variant_hold(struct variant *variant)
{
	variant->holds++;
	shape_hold(variant->state->shape);
}

void variant_drop(struct variant *variant)
{
	variant->holds--;
	shape_drop(variant->state->shape);
}
