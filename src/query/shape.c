/* The worker's shapes. A new one is on probation, and is proven if it was looked up again by the time it is the oldest
 * there. Only proven shapes push out proven shapes, so one-offs never evict hot ones, and a hit moves nothing. */
#include "query/shape.h"

#include "base/hot.h"
#include "sql/effects.h"

#include <stdlib.h>

enum { CACHE_BUCKETS = 1 << 14 };
/* The bounds of each queue, whatever its capacity is set to. */
enum { QUEUE_MIN = 1024, QUEUE_MAX = 4 * CACHE_BUCKETS, QUEUE_BYTES = 4 << 20 };

struct shape_queue {
	struct list shapes; /* struct shape, by `age`, oldest first */
	size_t count, bytes;
};

struct shape_cache {
	size_t capacity;
	struct shape_queue probation, proven;
	struct shape *buckets[CACHE_BUCKETS];
	struct sql_scan scan;
};

static _Thread_local struct shape_cache *cache;
static _Thread_local void (*on_freeing)(struct shape *shape);

struct shape_key {
	struct shape *root;
	struct sql_outline outline;
	bool truncated;
	uint64_t hash;
};

struct identity *identity_create(const struct query_label *label, bool parsed)
{
	size_t size = strlen(label->database) + strlen(label->user) + strlen(label->query) + 3;
	struct identity *identity = malloc(sizeof(*identity) + size);

	if (!identity)
		return NULL;

	char *user = stpcpy(identity->storage, label->database) + 1;
	char *query = stpcpy(user, label->user) + 1;
	stpcpy(query, label->query);
	atomic_init(&identity->holds, 1);
	identity->parsed = parsed;
	identity->label = (struct query_label){identity->storage, user, label->fingerprint, query};
	return identity;
}

void identity_drop(struct identity *identity)
{
	if (identity && atomic_fetch_sub(&identity->holds, 1) == 1)
		free(identity);
}

struct identity *identity_hold(struct identity *identity)
{
	atomic_fetch_add(&identity->holds, 1);
	return identity;
}

static void free_one(struct shape *shape)
{
	if (on_freeing)
		on_freeing(shape);
	list_remove(&shape->in_analyser);
	identity_drop(shape->identity);
	free(shape->plan);
	free(shape);
}

__attribute__((noinline)) void shape_free(struct shape *shape)
{
	struct shape *root = shape->root;

	free_one(shape);
	if (root && !--root->holds)
		free_one(root);
}

static struct shape *shape_create(size_t len)
{
	struct shape *shape = malloc(sizeof(*shape) + len);

	if (shape) {
		*shape = (struct shape){.len = (uint32_t)len, .holds = 1};
		list_init(&shape->in_analyser);
	}
	return shape;
}

struct shape *shape_new_root(const char *database, const char *user)
{
	struct query_label label = {database, user, OVERFLOW_FINGERPRINT, OVERFLOW_QUERY};
	struct shape *root = shape_create(0);

	if (!root || !(root->identity = identity_create(&label, true))) {
		free(root);
		return NULL;
	}
	root->class.kind = SQL_KIND_OTHER;
	return root;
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
	return queue->bytes >= QUEUE_BYTES || queue->count >= QUEUE_MAX ||
	       (queue->count >= QUEUE_MIN && queue->count >= cache->capacity);
}

static void evict(struct shape *shape)
{
	struct shape **link = &cache->buckets[shape->hash % CACHE_BUCKETS];

	while (*link != shape)
		link = &(*link)->next;
	*link = shape->next;
	shape_drop(shape);
}

static void make_room(struct shape_queue *queue)
{
	while (queue_full(queue)) {
		struct shape *oldest = queue_pop(queue);

		if (oldest->reused) {
			oldest->reused = false;
			queue_push(&cache->proven, oldest);
		} else {
			evict(oldest);
		}
	}
}

bool shapes_start(void (*freeing)(struct shape *shape))
{
	cache = calloc(1, sizeof *cache);
	if (!cache)
		return false;
	list_init(&cache->probation.shapes);
	list_init(&cache->proven.shapes);
	on_freeing = freeing;
	return true;
}

void shapes_set_capacity(size_t count)
{
	cache->capacity = count;
}

void shapes_each(void (*visit)(struct shape *shape, void *arg), void *arg)
{
	list_each(node, &cache->proven.shapes)
		visit(container_of(node, struct shape, age), arg);
	list_each(node, &cache->probation.shapes)
		visit(container_of(node, struct shape, age), arg);
}

void shapes_stop(void)
{
	if (!cache)
		return;
	while (cache->probation.count)
		evict(queue_pop(&cache->probation));
	while (cache->proven.count)
		evict(queue_pop(&cache->proven));
	free(cache);
	cache = NULL;
}

/* The dialect and `salt` are not hashed but laid over the hash, so equal bytes, pool and hash mean an equal key. */
static inline struct shape_key key_of(struct shape *root, struct sql_outline outline, bool truncated, uint64_t salt)
{
	uint64_t flags = salt << 5 | (uint64_t)outline.dialect.encoding << 2 |
	                 (uint64_t)outline.dialect.backslash_escapes << 1 | truncated;
	uint64_t hash = XXH3_64bits(outline.bytes, outline.len) ^ flags;

	return (struct shape_key){root, outline, truncated, hash + ((uintptr_t)root >> 4)};
}

static inline struct shape *find(const struct shape_key *key)
{
	struct shape *shape = cache->buckets[key->hash % CACHE_BUCKETS];

	for (; shape; shape = shape->next) {
		if (shape->hash == key->hash && shape->root == key->root && shape->len == key->outline.len &&
		    memcmp(shape->bytes, key->outline.bytes, shape->len) == 0) {
			shape->reused = true;
			break;
		}
	}
	return shape;
}

static struct shape *insert(const struct shape_key *key, struct shape_facts facts)
{
	struct shape **bucket = &cache->buckets[key->hash % CACHE_BUCKETS];

	make_room(&cache->probation);
	make_room(&cache->proven);

	struct shape *shape = shape_create(key->outline.len);
	if (!shape)
		return NULL;
	memcpy(shape->bytes, key->outline.bytes, shape->len);
	shape->hash = key->hash;
	shape->root = shape_hold(key->root);
	shape->dialect = key->outline.dialect;
	shape->truncated = key->truncated;
	shape->class = facts.class;
	shape->effects = facts.effects;
	shape->next = *bucket;
	*bucket = shape;
	queue_push(&cache->probation, shape);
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

const struct sql_scan *request_scan(struct request *request, struct sql_dialect dialect)
{
	if (!request->scan) {
		sql_scan(&cache->scan, request->text, request->text_len, dialect);
		request->scan = &cache->scan;
	}
	return request->scan;
}

HOT struct shape *shape_of_request(struct shape *root, const struct request *request, struct sql_dialect dialect,
                                   const struct shape_facts *facts)
{
	const struct sql_scan *scan = request->scan;
	struct shape_facts own;

	if (scan->truncated && !facts) {
		own = shape_facts_of(request->text, request->text_len, dialect);
		facts = &own;
	}

	struct sql_outline outline = {scan->shape, scan->shape_len, dialect};
	struct shape_key key = key_of(root, outline, scan->truncated, scan->truncated ? salt_of(facts) : 0);
	struct shape *shape = find(&key);

	if (shape)
		return shape;
	shape = insert(&key, facts ? *facts : shape_facts_of(request->text, request->text_len, dialect));
	if (shape)
		shape->commented = scan->trailing_comment.len > 0;
	return shape;
}

struct shape *shape_of_part(struct shape *whole, struct sql_outline part)
{
	bool truncated = whole->truncated && part.bytes + part.len == whole->bytes + whole->len;
	struct shape_key key = key_of(whole->root, part, truncated, 0);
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

uint16_t shape_effects(const struct shape *shape)
{
	return shape ? shape->effects : SQL_EFFECTS_UNKNOWN;
}

bool shape_drops_statements(const struct shape *shape)
{
	if (!shape)
		return false;
	if (shape->class.statements > 1)
		return shape->effects & SQL_EFFECT_PREPARED;
	return shape->class.kind == SQL_KIND_DISCARD || shape->class.kind == SQL_KIND_DEALLOCATE;
}
