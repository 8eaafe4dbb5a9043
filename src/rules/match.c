#include "rules/match.h"

#include "pool/worker.h"
#include "query/analyser.h"
#include "session/session.h"
#include "stats/tags.h"

static bool visit_one(struct shape *shape, void (*visit)(void *context, uint64_t fingerprint), void *context)
{
	if (shape->identity)
		visit(context, shape->identity->label.fingerprint);
	else
		analyser_queue(shape);
	return shape->identity;
}

static bool visit_statement(const struct client *client, struct shape *shape,
                            void (*visit)(void *context, uint64_t fingerprint), void *context)
{
	/* A transaction can always be given up. */
	if (!shape || shape->class.kind == SQL_KIND_ROLLBACK || shape->class.kind == SQL_KIND_ROLLBACK_TO)
		return true;
	return visit_one(shape->class.kind == SQL_KIND_EXECUTE ? names_executed(&client->names, shape) : shape, visit,
	                 context);
}

bool each_fingerprint(const struct client *client, struct shape *shape,
                      void (*visit)(void *context, uint64_t fingerprint), void *context)
{
	if (shape->class.statements <= 1)
		return visit_statement(client, shape, visit, context);

	struct sql_outline rest = shape_outline(shape_hold(shape));
	bool known = true;
	for (struct sql_outline part; sql_outline_statement(&rest, &part);)
		known &= visit_statement(client, shape_of_part(shape, part), visit, context);
	shape_drop(shape);
	return known;
}

static bool fits(const char *wanted, const char *actual)
{
	return !wanted || strcmp(wanted, actual) == 0;
}

/* Where a database forces its user, reports show that one, so a rule may name either. */
static bool fits_client(const struct rule *rule, const struct client *client)
{
	const struct config_rule *written = rule->written;

	return fits(written->application, session_application_name(client)) &&
	       fits(written->database, client->database->name) &&
	       (fits(written->user, client->user->name) || fits(written->user, client->shard->pool->user->name));
}

bool match_client(const struct rulebook *book, const struct client *client)
{
	for (size_t i = book->with_either; i < book->count; i++)
		if (fits_client(&book->rules[i], client))
			return true;
	return false;
}

struct matching {
	const struct rulebook *book;
	const struct client *client;
	const struct request *request;
	void (*visit)(void *context, const struct rule *rule);
	void *context;
	bool has_read_tags;
	struct tags tags;
};

static bool has_tag(struct matching *matching, const struct config_rule *written)
{
	if (!matching->has_read_tags)
		tags_read(&matching->tags, matching->request->text, matching->request->text_len);
	matching->has_read_tags = true;
	return tags_have(&matching->tags, written->tag_key, written->tag_value);
}

static void try_rule(struct matching *matching, const struct rule *rule)
{
	if ((!rule->written->tag_key || has_tag(matching, rule->written)) && fits_client(rule, matching->client) &&
	    !rule_has_expired(rule, worker_now()))
		matching->visit(matching->context, rule);
}

static void try_fingerprint(void *context, uint64_t fingerprint)
{
	struct matching *matching = context;
	const struct rulebook *book = matching->book;
	size_t low = 0;

	for (size_t high = book->with_fingerprint; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (book->rules[middle].written->fingerprint < fingerprint)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < book->with_fingerprint && book->rules[low].written->fingerprint == fingerprint; low++)
		try_rule(matching, &book->rules[low]);
}

static bool only_controls_transaction(const struct shape *shape)
{
	enum sql_kind kind = shape->class.kind;

	return shape->class.statements <= 1 &&
	       (kind == SQL_KIND_EMPTY || (kind >= SQL_KIND_BEGIN && kind <= SQL_KIND_ROLLBACK_TO));
}

bool match_request(const struct rulebook *book, const struct client *client, const struct request *request,
                   bool matches_client, void (*visit)(void *context, const struct rule *rule), void *context)
{
	struct matching matching;
	struct shape *shape = request->shape;

	/* The tags are large, and are filled in only when needed. */
	matching.book = book;
	matching.client = client;
	matching.request = request;
	matching.visit = visit;
	matching.context = context;
	matching.has_read_tags = false;
	if (!only_controls_transaction(shape)) {
		for (size_t i = book->with_fingerprint; (shape->commented || shape->truncated) && i < book->with_either;
		     i++)
			try_rule(&matching, &book->rules[i]);
		for (size_t i = book->with_either; matches_client && i < book->count; i++)
			try_rule(&matching, &book->rules[i]);
	}
	return !book->with_fingerprint || each_fingerprint(client, shape, try_fingerprint, &matching);
}
