/* Gives each ended statement its time, and acts on that time.
 * The server holds back replies until a batch or a multi-statement query is over, so several statements often end in
 * one read. They then share the time, in proportion to what each takes when it runs alone. */
#include "base/hot.h"
#include "query/history.h"
#include "session/session.h"
#include "sql/normalise.h"
#include "tally/state.h"

enum {
	WORTH_ANALYSIS = 50000, /* microseconds: beside such a statement the parser costs nothing */
	AFTER_FLUSH = 500,      /* see share_round */
};

static __attribute__((cold)) void log_slow(const struct ended *ended, uint64_t time)
{
	const struct shape *shape = ended->shape;
	struct buf line = {0};

	buf_printf(&line, "slow statement: wait=%.3f ms run=%.3f ms query: ", (double)ended->waited / USEC_PER_MSEC,
	           (double)time / USEC_PER_MSEC);
	if (shape->identity)
		buf_add_text(&line, shape->identity->label.query);
	else
		sql_normalise(shape_outline(shape), shape->truncated ? SQL_TRUNCATED : SQL_UNCERTAIN, &line);

	const char *text = buf_string(&line);
	if (text && ended->client)
		client_log(ended->client, LEVEL_LOG, "%s", text);
	else if (text)
		log_info("%s", text);
	buf_free(&line);
}

/* Shapes of these kinds can differ in nothing but a name or a bare value, so that none need ever repeat although all
 * belong to one row. They are short, and the parser is quick on them. */
static bool has_passing_names(const struct shape *shape)
{
	enum {
		KINDS = 1 << SQL_KIND_SET | 1 << SQL_KIND_SAVEPOINT | 1 << SQL_KIND_RELEASE |
		        1 << SQL_KIND_ROLLBACK_TO | 1 << SQL_KIND_CURSOR | 1 << SQL_KIND_DEALLOCATE | 1 << SQL_KIND_CALL
	};

	return KINDS >> shape->class.kind & 1;
}

/* SET application_name would put its own literal into the statistics. */
const char *application_to_count(const struct shape *shape, const struct client *client)
{
	return client && shape->class.kind != SQL_KIND_SET ? session_application_name(client) : "";
}

/* What follows the counting of any call. */
static inline void note_call(struct shape *shape, struct query_counts *counts, const struct client *client,
                             uint64_t time)
{
	const char *application = application_to_count(shape, client);

	if (*application)
		breakdown_count_name(&counts->applications, application);
	if (!shape->root)
		counts->unanalysed_calls++;
	if (!shape->identity &&
	    (counts->calls > 1 || time >= WORTH_ANALYSIS || shape->len >= LARGE_SHAPE || has_passing_names(shape)))
		analyser_queue(shape);
}

void count_unsent_call(struct shape *shape, const struct client *client, usec_t waited)
{
	struct query_counts *counts = shape_counts(shape);

	query_counts_add_unsent(counts, worker_now());
	counts->wait_time += (uint64_t)waited;
	note_call(shape, counts, client, (uint64_t)waited);
}

static void count_call(const struct ended *ended, struct query_counts *counts, uint64_t time)
{
	query_counts_add_call(counts, time, worker_now());
	if (!ended->failed)
		call_samples_add_success(&counts->samples, time, worker_now());
	note_call(ended->shape, counts, ended->client, time);
}

void count_answered_call(struct shape *shape, const struct client *client)
{
	struct query_counts *counts = shape_counts(shape);

	query_counts_add_call(counts, 0, worker_now());
	note_call(shape, counts, client, 0);
}

void timing_count(const struct ended *ended, uint64_t time)
{
	usec_t slow = worker_settings()->log_min_duration;

	time += ended->time_before;
	shape_note_run(ended->shape, ended->small, (usec_t)time);
	if (ended->tracked) {
		struct query_counts *counts = shape_counts(ended->shape);

		counts->wait_time += (uint64_t)ended->waited;
		if (ended->is_call)
			count_call(ended, counts, time);
		else
			counts->total_time += time;
	}
	if (slow && (usec_t)time + ended->waited >= slow)
		log_slow(ended, time);
}

/* Statements of a round that follow one another, and the time that they took together. */
struct stretch {
	struct ended *first, *end;
	usec_t start;
	uint64_t time;
};

/* The time behind other clients' statements in a batch is time queued. */
static void count_from(struct ended *ended, usec_t start, uint64_t time)
{
	if (ended->batched_at && start > ended->batched_at)
		ended->waited += start - ended->batched_at;
	timing_count(ended, time);
}

static HOT void count_alone(struct ended *ended, usec_t start, usec_t end)
{
	shape_note_exact_time(ended->shape, end - start);
	count_from(ended, start, (uint64_t)(end - start));
}

/* Statements that never ran alone share what the others do not account for. */
static double weight_of_unknown(struct stretch stretch, double *total)
{
	double known = 0;
	unsigned unknown = 0;

	for (const struct ended *ended = stretch.first; ended < stretch.end; ended++) {
		known += ended->shape->typical;
		unknown += !ended->shape->typical;
	}

	double rest = (double)stretch.time - known;
	double weight = unknown && rest > unknown ? rest / unknown : 1;
	*total = known + weight * unknown;
	return weight;
}

static void share_time(struct stretch stretch)
{
	double total;
	double unknown = weight_of_unknown(stretch, &total);
	double so_far = 0;
	uint64_t given = 0;

	for (struct ended *ended = stretch.first; ended < stretch.end; ended++) {
		so_far += ended->shape->typical ? ended->shape->typical : unknown;

		uint64_t due = so_far < total ? (uint64_t)((double)stretch.time * so_far / total) : stretch.time;
		count_from(ended, stretch.start + (usec_t)given, due - given);
		given = due;
	}
}

/* What ended after a flush and still came in the same read was quick, so a long round was spent before the flush. */
static void share_round(struct round *round)
{
	struct stretch all = {round->ended, round->ended + round->count, round->start,
	                      (uint64_t)(round->end - round->start)};
	struct stretch late = {round->flushed ? all.first + round->flushed : all.end, all.end, 0, 0};

	late.time = (uint64_t)(late.end - late.first) * AFTER_FLUSH;
	if (late.time < all.time / 2) {
		late.start = round->end - (usec_t)late.time;
		share_time((struct stretch){all.first, late.first, all.start, all.time - late.time});
		share_time(late);
	} else {
		share_time(all);
	}
}

void round_flushed(const struct server *server)
{
	struct round *round = &tally_state->round;

	if (round->server == server && !round->flushed)
		round->flushed = round->count;
}

void round_settle(struct task *task)
{
	struct round *round = container_of(task, struct round, settle);

	list_remove(&task->link);
	if (round->count == 1)
		count_alone(round->ended, round->start, round->end);
	else if (round->count)
		share_round(round);
	round->flushed = 0;
	while (round->count)
		shape_drop(round->ended[--round->count].shape);
}

/* A full round cannot know how many more will follow, so it settles for half of the time and leaves the rest. */
static void settle_full(struct round *round)
{
	usec_t end = round->end;

	round->end = round->start + (end - round->start) / 2;
	round_settle(&round->settle);
	round->start = round->end;
	round->end = end;
}

HOT void round_add(struct server *server, struct ended *ended, usec_t start, bool more)
{
	struct round *round = &tally_state->round;
	usec_t now = worker_now();

	if (round->count && (round->server != server || round->end != now))
		round_settle(&round->settle);
	if (!round->count && !more) {
		count_alone(ended, start, now);
		return;
	}
	if (!round->count) {
		round->server = server;
		round->start = start;
		round->end = now;
	} else if (round->count == ROUND_MAX) {
		settle_full(round);
	}
	round->ended[round->count++] = *ended;
	shape_hold(ended->shape);
	loop_defer(this_loop, &round->settle);
	if (!more)
		round_settle(&round->settle);
}
