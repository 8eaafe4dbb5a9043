/* The worker's shapes. A new one is on probation, and is proven if it was looked up again by the time it is the oldest
 * there. Only proven shapes push out proven shapes, so one-offs never evict hot ones, and a hit moves nothing. */
#include "proxy/registry.h"
#include "proxy/tally/state.h"
#include "sql/effects.h"

#include <stdlib.h>

/* Each queue holds max_tracked_queries shapes, within these bounds. */
enum { QUEUE_MIN = 1024, QUEUE_MAX = 4 * CACHE_BUCKETS, QUEUE_BYTES = 4 << 20 };

struct shape_key {
	struct shape *overflow;
	struct sql_outline outline;
	bool truncated;
	uint64_t hash;
};

struct shape *shape_hold(struct shape *shape)
{
	if (shape)
		shape->holds++;
	return shape;
}

static void shape_free(struct shape *shape)
{
	ledger_take(shape);
	rewrite_shape_release(shape->rewrite);
	identity_drop(shape->identity);
	free(shape->plan);
	free(shape);
}

static __attribute__((noinline)) void shape_release(struct shape *shape)
{
	struct shape *overflow = shape->overflow;

	shape_free(shape);
	if (overflow && !--overflow->holds)
		shape_free(overflow);
}

void shape_drop(struct shape *shape)
{
	if (shape && !--shape->holds)
		shape_release(shape);
}

static struct shape *shape_create(size_t len)
{
	struct shape *shape = malloc(sizeof(*shape) + len);

	if (shape) {
		*shape = (struct shape){.len = (uint32_t)len, .holds = 1};
		list_init(&shape->work);
	}
	return shape;
}

struct shape *cache_overflow(struct shard *shard)
{
	if (shard->tally.overflow)
		return shard->tally.overflow;

	struct query_label label = {shard->pool->database->name, shard->pool->user->name, OVERFLOW_FINGERPRINT,
	                            OVERFLOW_QUERY};
	struct shape *overflow = shape_create(0);

	if (!overflow || !(overflow->identity = identity_create(&label, true))) {
		free(overflow);
		return NULL;
	}
	overflow->class.kind = SQL_KIND_OTHER;
	return shard->tally.overflow = overflow;
}

void tally_shard_free(struct shard *shard)
{
	shape_assign(&shard->tally.overflow, NULL);
}

static void queue_push(struct shape_queue *queue, struct shape *shape)
{
	list_append(&queue->shapes, &shape->age);
	queue->count++;
	queue->bytes += shape->len;
}

static struct shape *queue_pop(struct shape_queue *queue)
{
	struct shape *shape = container_of(list_pop(&queue->shapes), struct shape, age);

	queue->count--;
	queue->bytes -= shape->len;
	return shape;
}

static bool queue_full(const struct shape_queue *queue)
{
	size_t wanted = (size_t)worker_settings()->max_tracked_queries;

	return queue->bytes >= QUEUE_BYTES || queue->count >= QUEUE_MAX ||
	       (queue->count >= QUEUE_MIN && queue->count >= wanted);
}

static void evict(struct tally_state *state, struct shape *shape)
{
	struct shape **link = &state->buckets[shape->hash % CACHE_BUCKETS];

	while (*link != shape)
		link = &(*link)->next;
	*link = shape->next;
	shape_drop(shape);
}

static void make_room(struct tally_state *state, struct shape_queue *queue)
{
	while (queue_full(queue)) {
		struct shape *oldest = queue_pop(queue);

		if (oldest->reused) {
			oldest->reused = false;
			queue_push(&state->proven, oldest);
		} else {
			evict(state, oldest);
		}
	}
}

void cache_clear(void)
{
	struct tally_state *state = tally_state();

	while (state->probation.count)
		evict(state, queue_pop(&state->probation));
	while (state->proven.count)
		evict(state, queue_pop(&state->proven));
}

/* The dialect and `salt` are not hashed but laid over the hash, so equal bytes, pool and hash mean an equal key. */
static inline struct shape_key key_of(struct shape *overflow, struct sql_outline outline, bool truncated, uint64_t salt)
{
	uint64_t flags = salt << 5 | (uint64_t)outline.dialect.encoding << 2 |
	                 (uint64_t)outline.dialect.backslash_escapes << 1 | truncated;
	uint64_t hash = XXH3_64bits(outline.bytes, outline.len) ^ flags;

	return (struct shape_key){overflow, outline, truncated, hash + ((uintptr_t)overflow >> 4)};
}

static inline struct shape *find(const struct shape_key *key)
{
	struct shape *shape = tally_state()->buckets[key->hash % CACHE_BUCKETS];

	for (; shape; shape = shape->next) {
		if (shape->hash == key->hash && shape->overflow == key->overflow && shape->len == key->outline.len &&
		    memcmp(shape->bytes, key->outline.bytes, shape->len) == 0) {
			shape->reused = true;
			break;
		}
	}
	return shape;
}

static struct shape *insert(const struct shape_key *key, struct shape_facts facts)
{
	struct tally_state *state = tally_state();
	struct shape **bucket = &state->buckets[key->hash % CACHE_BUCKETS];

	make_room(state, &state->probation);
	make_room(state, &state->proven);

	struct shape *shape = shape_create(key->outline.len);
	if (!shape)
		return NULL;
	memcpy(shape->bytes, key->outline.bytes, shape->len);
	shape->hash = key->hash;
	shape->overflow = shape_hold(key->overflow);
	shape->dialect = key->outline.dialect;
	shape->truncated = key->truncated;
	shape->class = facts.class;
	shape->effects = facts.effects;
	shape->next = *bucket;
	*bucket = shape;
	queue_push(&state->probation, shape);
	state->newcomers++;
	return shape;
}

struct shape_facts shape_facts_of(const char *text, size_t len, struct sql_dialect dialect)
{
	struct sql_class class = sql_classify(text, len, dialect, true);

	return (struct shape_facts){class, class.read_only ? 0 : sql_effects(text, len, dialect)};
}

/* Texts whose shapes are cut short can differ in anything, so the facts are part of such a shape's key. */
static uint64_t salt_of(const struct shape_facts *facts)
{
	return (uint64_t)facts->class.statements << 26 | (uint64_t)facts->effects << 10 |
	       (uint64_t)facts->class.kind << 2 | (uint64_t)facts->class.may_be_ddl << 1 | facts->class.read_only;
}

struct shape *cache_scanned(struct shard *shard, const struct sql_scan *scan, const struct request *request,
                            struct sql_dialect dialect, const struct shape_facts *facts)
{
	struct shape *overflow = cache_overflow(shard);
	struct shape_facts own;

	if (!overflow)
		return NULL;
	if (scan->truncated && !facts) {
		own = shape_facts_of(request->text, request->text_len, dialect);
		facts = &own;
	}

	struct sql_outline outline = {scan->shape, scan->shape_len, dialect};
	struct shape_key key = key_of(overflow, outline, scan->truncated, scan->truncated ? salt_of(facts) : 0);
	struct shape *shape = find(&key);

	if (shape)
		return shape;
	shape = insert(&key, facts ? *facts : shape_facts_of(request->text, request->text_len, dialect));
	if (shape)
		shape->commented = scan->trailing_comment.len > 0;
	return shape;
}

struct shape *cache_part(struct shape *whole, struct sql_outline part)
{
	bool truncated = whole->truncated && part.bytes + part.len == whole->bytes + whole->len;
	struct shape_key key = key_of(whole->overflow, part, truncated, 0);
	struct shape *shape = find(&key);
	struct buf sample = {0};

	if (shape)
		return shape;
	sql_shape_sample(part.bytes, part.len, part.dialect, &sample, NULL);

	const char *text = buf_string(&sample);
	if (text)
		shape = insert(&key, shape_facts_of(text, buf_len(&sample), (struct sql_dialect){0}));
	buf_free(&sample);
	return shape;
}
