#include "rules/match.h"

#include "pool/worker.h"
#include "query/analyser.h"
#include "session/session.h"
#include "sql/split.h"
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

/* What a PREPARE prepares, or else the statement itself. */
static struct sql_outline prepared_part(struct sql_outline statement)
{
	struct sql_outline rest = statement;

	if (!sql_token_is(sql_outline_next(&rest), "prepare") || !sql_outline_skip_to(&rest, "as"))
		return statement;
	sql_outline_statement(&rest, &statement);
	return statement;
}

bool each_fingerprint(const struct client *client, struct shape *shape,
                      void (*visit)(void *context, uint64_t fingerprint), void *context)
{
	if (shape->class.statements <= 1)
		return visit_statement(client, shape, visit, context);

	struct sql_outline rest = shape_outline(shape_hold(shape)), ahead = rest;
	bool known = true, executes = sql_outline_skip_to(&ahead, "execute");
	for (struct sql_outline part; sql_outline_statement(&rest, &part);)
		known &= visit_statement(client, shape_of_part(shape, executes ? prepared_part(part) : part), visit,
		                         context);
	shape_drop(shape);
	return known;
}

/* The same from the text, for statements that are too many for one shape. */
static bool each_fingerprint_in_text(const struct client *client, const struct request *request,
                                     void (*visit)(void *context, uint64_t fingerprint), void *context)
{
	struct shape *whole = shape_hold(request->shape);
	struct sql_lexer lexer = sql_lexer_start(request->text, request->text_len, whole->dialect);
	struct sql_split split = {0};
	bool known = true;

	for (struct sql_token token; (token = sql_next(&lexer)).kind != SQL_END;) {
		struct request part = {.text = token.text};

		while (token.kind != SQL_END && !sql_split_ends(&split, token))
			token = sql_next(&lexer);
		part.text_len = (size_t)(lexer.pos - part.text);
		request_scan(&part, whole->dialect);
		known &= visit_statement(client, shape_of_request(whole->root, &part, whole->dialect, NULL), visit,
		                         context);
	}
	shape_drop(whole);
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
	if (!book->with_fingerprint)
		return true;
	if (shape->truncated && shape->class.statements > 1)
		return each_fingerprint_in_text(client, request, try_fingerprint, &matching);
	return each_fingerprint(client, shape, try_fingerprint, &matching);
}
