/* Gives each ended statement its time, and acts on that time.
 * The server holds back replies until a batch or a multi-statement query is over, so several statements often end in
 * one read. They then share the time, in proportion to what each takes when it runs alone. */
#include "proxy/tally/state.h"
#include "sql/normalise.h"

enum {
	WORTH_ANALYSIS = 50000, /* microseconds: beside such a statement the parser costs nothing */
	FAST_RUN = 5000,
	RUNS_TO_BATCH = 8,
	RUNS_AFTER_STALL = 1000,
	TYPICAL_MEMORY = 8, /* a run moves `typical` by this fraction of the difference */
};

bool shape_batchable(const struct shape *shape)
{
	return shape && shape->good_runs >= RUNS_TO_BATCH && shape->class.read_only && !shape->effects;
}

void shape_stalled(struct shape *shape)
{
	if (shape)
		shape->good_runs = RUNS_TO_BATCH - RUNS_AFTER_STALL;
}

static void judge_run(struct shape *shape, bool good)
{
	if (good && shape->good_runs < RUNS_TO_BATCH)
		shape->good_runs++;
	else if (!good && shape->good_runs > 0)
		shape->good_runs = 0;
}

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

static void count_call(const struct ended *ended, uint64_t time)
{
	struct shape *shape = ended->shape;
	struct query_counts *counts = shape_counts(shape);
	const char *application = ended->client ? ended->client->session.application_name : "";

	query_counts_add_call(counts, time, worker_now());
	/* SET application_name would put its own literal here. */
	if (application[0] && shape->class.kind != SQL_KIND_SET)
		breakdown_count(&counts->applications, application, strlen(application));
	if (!shape->overflow)
		counts->unanalysed_calls++;
	if (!shape->identity &&
	    (counts->calls > 1 || time >= WORTH_ANALYSIS || shape->len >= LARGE_SHAPE || has_passing_names(shape)))
		analyser_queue(shape);
}

void timing_count(const struct ended *ended, uint64_t time)
{
	usec_t slow = worker_settings()->log_min_duration;

	time += ended->time_before;
	judge_run(ended->shape, ended->small && time <= FAST_RUN);
	if (ended->tracked) {
		if (ended->is_call)
			count_call(ended, time);
		else
			shape_counts(ended->shape)->total_time += time;
		ended->shape->counts.wait_time += (uint64_t)ended->waited;
	}
	if (slow && (usec_t)time + ended->waited >= slow)
		log_slow(ended, time);
}

static void count_alone(const struct ended *ended, uint64_t time)
{
	struct shape *shape = ended->shape;
	int64_t sample = time < UINT32_MAX ? (int64_t)time + 1 : UINT32_MAX;

	shape->typical =
		(uint32_t)(shape->typical ? shape->typical + (sample - shape->typical) / TYPICAL_MEMORY : sample);
	timing_count(ended, time);
}

/* Statements that never ran alone share what the others do not account for. */
static double weight_of_unknown(const struct round *round, double *total)
{
	double known = 0;
	unsigned unknown = 0;

	for (unsigned i = 0; i < round->count; i++) {
		known += round->ended[i].shape->typical;
		unknown += !round->ended[i].shape->typical;
	}

	double rest = (double)(round->end - round->start) - known;
	double weight = unknown && rest > unknown ? rest / unknown : 1;
	*total = known + weight * unknown;
	return weight;
}

static void share_time(const struct round *round)
{
	double total;
	double unknown = weight_of_unknown(round, &total);
	double so_far = 0;
	uint64_t time = (uint64_t)(round->end - round->start);
	uint64_t given = 0;

	for (unsigned i = 0; i < round->count; i++) {
		const struct ended *ended = &round->ended[i];

		so_far += ended->shape->typical ? ended->shape->typical : unknown;

		uint64_t due = so_far < total ? (uint64_t)((double)time * so_far / total) : time;
		timing_count(ended, due - given);
		given = due;
	}
}

void round_settle(struct task *task)
{
	struct round *round = container_of(task, struct round, settle);

	list_remove(&task->link);
	if (round->count == 1)
		count_alone(round->ended, (uint64_t)(round->end - round->start));
	else if (round->count)
		share_time(round);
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

void round_add(struct server *server, const struct ended *ended, usec_t start, bool more)
{
	struct round *round = &tally_state()->round;
	usec_t now = worker_now();

	if (round->count && (round->server != server || round->end != now))
		round_settle(&round->settle);
	if (!round->count && !more) {
		count_alone(ended, (uint64_t)(now - start));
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
