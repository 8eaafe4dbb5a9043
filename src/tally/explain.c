/* The statement is prepared in a read-only transaction that forces generic plans, and EXPLAIN EXECUTE is given NULLs,
 * at which such a plan never looks. That works alike on every version of PostgreSQL. */
#include "tally/explain.h"

#include <event2/event.h>

#include "base/text.h"
#include "link/send.h"
#include "pool/workers.h"
#include "session/session.h"
#include "sql/explainable.h"
#include "sql/normalise.h"
#include "tally/table.h"
#include "wire/build.h"

#define FOR_PLAN STATEMENT_PREFIX "plan"
#define FOR_ID STATEMENT_PREFIX "query_id"
#define QUERY_ID_LINE "Query Identifier: "
/* Pruning would look at the NULLs, and leave no partition. */
#define OPENING \
	"BEGIN READ ONLY; SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_partition_pruning = off; " \
	"SET LOCAL statement_timeout = '5s'"

enum { QUEUE_SECONDS = 10 };

/* The steps, each of which is sent when the one before it has been answered. */
enum step { STEP_PREPARE, STEP_PLAN, STEP_QUERY_ID };

struct inquiry {
	struct mail mail;
	void (*done)(const struct explanation *explanation, void *arg);
	void *arg;
	struct explanation result;
	struct error error;
	struct pool *pool; /* held */
	struct buf shape;
	struct sql_dialect dialect;
	bool has_literal_kinds; /* the shape is a worker's, rather than made from the text that is shown */
	struct sql_explainable statement;
	struct buf chosen_types;

	/* On the worker. */
	struct waiter waiter;
	struct event *deadline;
	struct errand errand;
	enum step step;
	unsigned unanswered;
};

static void fail(struct inquiry *inquiry, const char *what, const char *why)
{
	if (!inquiry->result.failure)
		error_set(&inquiry->error, "%s%s", what, why);
	inquiry->result.failure = inquiry->error.text;
}

static struct sql_outline outline_of(const struct inquiry *inquiry)
{
	return (struct sql_outline){buf_bytes(&inquiry->shape), buf_len(&inquiry->shape), inquiry->dialect};
}

static void free_statement(struct sql_explainable *statement)
{
	buf_free(&statement->text);
	buf_free(&statement->types);
}

static void deliver(struct mail *mail)
{
	struct inquiry *inquiry = container_of(mail, struct inquiry, mail);

	if (inquiry->result.lines.failed)
		fail(inquiry, "", "out of memory");
	inquiry->done(&inquiry->result, inquiry->arg);
	free_statement(&inquiry->statement);
	buf_free(&inquiry->result.lines);
	buf_free(&inquiry->shape);
	buf_free(&inquiry->chosen_types);
	free(inquiry);
}

static void leave_worker(struct inquiry *inquiry)
{
	if (inquiry->deadline)
		event_free(inquiry->deadline);
	pool_drop(inquiry->pool);
	inquiry->mail.run = deliver;
	loop_post(tally_loop(), &inquiry->mail);
}

static struct errand *counted_errand(struct inquiry *inquiry)
{
	inquiry->unanswered++;
	return &inquiry->errand;
}

static void send_statement(struct inquiry *inquiry, struct server *server, const char *name)
{
	const struct sql_explainable *statement = &inquiry->statement;
	const uint32_t *types = (const void *)buf_bytes(&statement->types);
	size_t count = buf_len(&statement->types) / sizeof *types;
	struct buf body = {0};

	buf_add(&body, buf_bytes(&statement->text), buf_len(&statement->text));
	put_u8(&body, 0);
	put_u16(&body, (uint16_t)count);
	for (size_t i = 0; i < count; i++)
		put_u32(&body, types[i]);
	server_output(server)->failed |= body.failed || statement->text.failed;
	send_parse(server, name, buf_bytes(&body), buf_len(&body), counted_errand(inquiry));
	send_describe(server, 'S', name, counted_errand(inquiry));
	send_sync(server, counted_errand(inquiry));
	buf_free(&body);
}

static void send_explain(struct inquiry *inquiry, struct server *server, const char *command)
{
	size_t count = buf_len(&inquiry->statement.types) / sizeof(uint32_t);
	struct buf sql = {0};

	buf_add_text(&sql, command);
	for (size_t i = 0; i < count; i++)
		buf_printf(&sql, "%sNULL%s", i ? "," : "(", i + 1 == count ? ")" : "");
	send_query(server, buf_string(&sql) ? buf_string(&sql) : command, counted_errand(inquiry));
	buf_free(&sql);
}

static void send_step(struct inquiry *inquiry, struct server *server)
{
	if (inquiry->step == STEP_PREPARE) {
		send_query(server, OPENING, counted_errand(inquiry));
		send_statement(inquiry, server, FOR_PLAN);
	} else if (inquiry->step == STEP_PLAN) {
		send_explain(inquiry, server, "EXPLAIN EXECUTE \"" FOR_PLAN "\"");
	} else {
		free_statement(&inquiry->statement);
		sql_with_constants(outline_of(inquiry), &inquiry->chosen_types, &inquiry->statement);
		send_statement(inquiry, server, FOR_ID);
		send_explain(inquiry, server, "EXPLAIN (VERBOSE) EXECUTE \"" FOR_ID "\"");
	}
}

static void give_back(struct server *server)
{
	send_query(server, "ROLLBACK", &errand_logged);
	send_close(server, 'S', FOR_PLAN, &errand_logged);
	send_close(server, 'S', FOR_ID, &errand_logged);
	send_sync(server, &errand_logged);
	server_release(server);
}

/* Without memory a request is finished while it is being sent, so the sending itself counts as one. */
static void run_steps(struct inquiry *inquiry, struct server *server)
{
	enum step last = inquiry->has_literal_kinds ? STEP_QUERY_ID : STEP_PLAN;

	for (; !inquiry->result.failure && inquiry->step <= last && server_is_open(server); inquiry->step++) {
		inquiry->unanswered = 1;
		send_step(inquiry, server);
		if (--inquiry->unanswered)
			return;
	}
	if (server_is_open(server))
		give_back(server);
	else if (inquiry->step <= STEP_QUERY_ID)
		fail(inquiry, "", "the server connection was lost");
	leave_worker(inquiry);
}

static void read_line(struct inquiry *inquiry, struct reader row)
{
	read_u16(&row);

	struct reader line = read_column(&row);
	char text[sizeof QUERY_ID_LINE + sizeof "-9223372036854775808"];
	if (inquiry->step == STEP_PLAN) {
		buf_add(&inquiry->result.lines, line.pos, line.left);
		put_u8(&inquiry->result.lines, 0);
	} else if (line.left && text_copy_utf8(text, sizeof text, line.pos, line.left) &&
	           strncmp(text, QUERY_ID_LINE, strlen(QUERY_ID_LINE)) == 0) {
		inquiry->result.has_query_id = true;
		inquiry->result.query_id = strtoll(text + strlen(QUERY_ID_LINE), NULL, 10);
	}
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct inquiry *inquiry = container_of(errand, struct inquiry, errand);
	struct reader body = message_body(message);

	(void)server, (void)owed;
	if (message->type == 'D' && inquiry->step != STEP_PREPARE) {
		read_line(inquiry, body);
	} else if (message->type == 't' && inquiry->step == STEP_PREPARE) {
		for (unsigned left = read_u16(&body); left; left--)
			buf_add(&inquiry->chosen_types, &(uint32_t){read_u32(&body)}, sizeof(uint32_t));
	} else if (message->type == 'E' && inquiry->step != STEP_QUERY_ID) {
		const char *text = error_field(body, 'M');

		fail(inquiry, "the server says: ", text ? text : "");
	}
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct inquiry *inquiry = container_of(errand, struct inquiry, errand);

	(void)owed;
	if (--inquiry->unanswered)
		return;
	inquiry->step++;
	run_steps(inquiry, server);
}

static void use_server(struct inquiry *inquiry, struct server *server)
{
	event_del(inquiry->deadline);
	inquiry->errand = (struct errand){.reply = on_reply, .finished = on_finished};
	session_borrow(server, NULL);
	run_steps(inquiry, server);
}

static void on_granted(struct waiter *waiter, struct pooled *pooled)
{
	use_server(container_of(waiter, struct inquiry, waiter), server_take(pooled));
}

static void on_refused(struct waiter *waiter, const char *sqlstate, const char *message)
{
	struct inquiry *inquiry = container_of(waiter, struct inquiry, waiter);

	(void)sqlstate;
	fail(inquiry, "its pool gave no server: ", message);
	leave_worker(inquiry);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
	struct inquiry *inquiry = arg;

	(void)fd, (void)what;
	shard_leave(shard_get(inquiry->pool), &inquiry->waiter);
	on_refused(&inquiry->waiter, NULL, "none came free within 10 seconds");
}

static void on_worker(struct mail *mail)
{
	static const struct waiter_ops ops = {.granted = on_granted, .refused = on_refused};
	struct inquiry *inquiry = container_of(mail, struct inquiry, mail);

	inquiry->waiter.ops = &ops;
	list_init(&inquiry->waiter.link);
	inquiry->deadline = this_worker->closing ? NULL : evtimer_new(this_loop->base, on_deadline, inquiry);
	if (!inquiry->deadline || evtimer_add(inquiry->deadline, &(struct timeval){.tv_sec = QUEUE_SECONDS}) != 0) {
		on_refused(&inquiry->waiter, NULL, this_worker->closing ? "pooler is shutting down" : "out of memory");
		return;
	}

	struct server *server = server_acquire(shard_get(inquiry->pool), &inquiry->waiter);
	if (server)
		use_server(inquiry, server);
}

struct search {
	const struct query_label *label;
	struct inquiry *inquiry;
	struct worker *worker; /* that has the shape */
	bool exact;            /* the shape's text is the one that is shown */
};

static bool has_plan(struct sql_class class)
{
	return class.statements == 1 && class.kind >= SQL_KIND_SELECT && class.kind <= SQL_KIND_MERGE;
}

static void consider_shape(struct shape *shape, void *arg)
{
	struct search *search = arg;
	const struct query_label *label = shape->identity ? &shape->identity->label : NULL;

	if (search->exact || !label || label->fingerprint != search->label->fingerprint || shape->truncated ||
	    !has_plan(shape->class) || strcmp(label->database, search->label->database) != 0 ||
	    strcmp(label->user, search->label->user) != 0)
		return;
	search->worker = this_worker;
	search->exact = strcmp(label->query, search->label->query) == 0;
	search->inquiry->dialect = shape->dialect;
	buf_clear(&search->inquiry->shape);
	buf_add(&search->inquiry->shape, shape->bytes, shape->len);
}

static void search_worker(struct worker *worker, void *search)
{
	(void)worker;
	shapes_each(consider_shape, search);
}

static void search_database(struct database *database, void *arg)
{
	struct search *search = arg;

	if (strcmp(database->name, search->label->database) != 0)
		return;
	list_each(node, &database->pools) {
		struct pool *pool = container_of(node, struct pool, in_database);

		if (strcmp(pool->user->name, search->label->user) == 0)
			search->inquiry->pool = pool_hold(pool);
	}
}

/* The text that is shown has no literal, so it is its own shape once its abridged lists are closed. */
static const char *use_shown_text(struct inquiry *inquiry, const char *text)
{
	static const char more[] = ", " SQL_ELLIPSIS;

	if (strcmp(text, OVERFLOW_QUERY) == 0)
		return "it stands for many queries";
	if (!has_plan(sql_classify(text, strlen(text), inquiry->dialect, true)))
		return "only one SELECT, INSERT, UPDATE, DELETE or MERGE has a plan";
	for (const char *cut; (cut = strstr(text, more)); text = cut + strlen(more))
		buf_add(&inquiry->shape, text, (size_t)(cut - text));
	buf_add_text(&inquiry->shape, text);
	return strstr(text, SQL_ELLIPSIS) ? "its text is too long to have been kept whole" : NULL;
}

void tally_explain(const struct query_label *label, void (*done)(const struct explanation *explanation, void *arg),
                   void *arg)
{
	struct inquiry *inquiry = calloc(1, sizeof *inquiry);
	struct search search = {.label = label, .inquiry = inquiry};

	if (!inquiry) {
		done(&(struct explanation){.failure = "out of memory"}, arg);
		return;
	}
	*inquiry = (struct inquiry){.mail.run = on_worker, .done = done, .arg = arg};
	workers_run(search_worker, &search);
	inquiry->has_literal_kinds = search.worker;

	const char *failure = search.worker ? NULL : use_shown_text(inquiry, label->query);
	if (!failure)
		failure = inquiry->shape.failed ? "out of memory"
		                                : sql_with_parameters(outline_of(inquiry), &inquiry->statement);
	if (!failure)
		registry_each_database(search_database, &search);
	if (inquiry->pool) {
		loop_post(&(search.worker ? search.worker : proxy_worker(0))->loop, &inquiry->mail);
		return;
	}
	fail(inquiry, "", failure ? failure : "its pool is not open; ask again when a client has connected to it");
	deliver(&inquiry->mail);
}
