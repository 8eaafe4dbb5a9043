/* The analysis thread, and the choice of what it is given. Each worker has at most one batch with it, which bounds
 * its queue; shapes that are due meanwhile stay in the worker's cache. */
#include "query/analyser.h"

#include "base/log.h"
#include "net/loop.h"
#include "sql/analysis.h"
#include "sql/plan.h"

#include <pthread.h>
#include <stdlib.h>

enum {
	BATCH_SHAPES = 128,
	BATCH_BYTES = 256 * 1024,
	/* Per tick: up to this many new shapes is quiet, and so many one-offs are analysed when it is and is not. */
	QUIET_NEWCOMERS = 64,
	QUIET_ALLOWANCE = 1024,
	BUSY_ALLOWANCE = 4,
	WARNINGS_MAX = 1024,
};

_Static_assert((int)SQL_ANALYSIS_STACK >= (int)SQL_PLAN_STACK, "plans are built on the analysis thread");

struct question {
	struct shape *shape; /* held */
	bool wants_identity, wants_plan, truncated;
	struct identity *identity;
	struct sql_plan *plan;
};

struct inquiry {
	struct mail mail;
	struct loop *home;
	uint64_t last_ticket;
	unsigned count;
	struct question questions[BATCH_SHAPES];
};

/* One worker's side. Its shapes are linked by `in_analyser`. */
struct backlog {
	struct list waiting;   /* queued idly */
	struct list due;       /* by ticket */
	struct list analysing; /* with the analysis thread */
	uint64_t tickets;      /* the latest given out */
	uint64_t analysed;     /* every ticket up to this is dealt with */
	struct list readers;   /* struct analysis_wait, by ticket */
	struct task ask;
	unsigned newcomers; /* shapes queued since the last tick */
	bool hurry;         /* the due shapes are not to wait for the next tick */
	bool closing;       /* nothing more is posted to the analysis thread */
};

static _Thread_local struct backlog backlog;
static struct loop analysis_loop;
static pthread_t analysis_thread;
static bool running;

static void take_answers(struct mail *mail);
static void ask(struct task *task);

static struct identity *identify(const struct question *question)
{
	struct query_label label = question->shape->root->identity->label;
	struct buf shown = {0};
	struct sql_analysis analysis = sql_analyse(shape_outline(question->shape), question->truncated, &shown);

	label.fingerprint = analysis.fingerprint;
	label.query = buf_string(&shown);

	struct identity *identity = label.query ? identity_create(&label, analysis.parsed) : NULL;
	buf_free(&shown);
	return identity;
}

/* Analysis thread. */
static void answer(struct mail *mail)
{
	struct inquiry *inquiry = container_of(mail, struct inquiry, mail);

	for (unsigned i = 0; i < inquiry->count; i++) {
		struct question *question = &inquiry->questions[i];
		const struct shape *shape = question->shape;

		if (question->wants_identity)
			question->identity = identify(question);
		if (question->wants_plan)
			question->plan = sql_plan_build(shape->bytes, shape->len, shape->dialect);
	}
	mail->run = take_answers;
	loop_post(inquiry->home, mail);
}

static void *analysis_main(void *unused)
{
	pthread_setname_np(pthread_self(), "analysis");
	loop_run(&analysis_loop);
	buf_cache_drain();
	return unused;
}

bool analyser_start(struct error *error)
{
	pthread_attr_t attributes;

	if (!loop_init(&analysis_loop, error))
		return false;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SQL_ANALYSIS_STACK);

	int failure = pthread_create(&analysis_thread, &attributes, analysis_main, NULL);
	pthread_attr_destroy(&attributes);
	running = !failure;
	if (running)
		return true;
	loop_destroy(&analysis_loop);
	return error_set(error, "could not start the analysis thread: %s", strerror(failure));
}

static void stop_loop(struct mail *mail)
{
	(void)mail;
	loop_stop(&analysis_loop);
}

void analyser_stop(void)
{
	struct mail stop = {.run = stop_loop};

	if (!running)
		return;
	running = false;
	loop_post(&analysis_loop, &stop);
	pthread_join(analysis_thread, NULL);
	loop_destroy(&analysis_loop);
}

static void hurry(struct backlog *state)
{
	state->hurry = true;
	loop_defer(this_loop, &state->ask);
}

void analyser_queue_idly(struct shape *shape)
{
	if (shape->identity || !list_empty(&shape->in_analyser))
		return;
	list_append(&backlog.waiting, &shape->in_analyser);
	backlog.newcomers++;
}

void analyser_queue(struct shape *shape)
{
	struct backlog *state = &backlog;

	if (shape->queued)
		return;
	shape->queued = true;
	shape->ticket = ++state->tickets;
	list_remove(&shape->in_analyser);
	list_append(&state->due, &shape->in_analyser);
	if (shape->len >= LARGE_SHAPE || state->tickets - state->analysed >= BATCH_SHAPES)
		hurry(state);
}

static bool lacks_plan(const struct shape *shape)
{
	return shape->plan_wanted && !shape->plan;
}

void analyser_want_plan(struct shape *shape)
{
	if (shape->plan || shape->truncated || (shape->plan_wanted && shape->queued))
		return;
	shape->plan_wanted = true;
	analyser_queue(shape);
	hurry(&backlog);
}

/* False if the fingerprint was seen before, or if there is no room to remember it. */
static bool is_first_warning(uint64_t fingerprint)
{
	static _Atomic uint64_t warned[WARNINGS_MAX];

	for (size_t i = 0; i < WARNINGS_MAX; i++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&warned[(fingerprint + i) % WARNINGS_MAX], &found, fingerprint))
			return true;
		if (found == fingerprint)
			break;
	}
	return false;
}

static void log_shape_warning(const struct shape *shape)
{
	const struct query_label *label = &shape->identity->label;

	if (is_first_warning(label->fingerprint))
		log_warning("%s: fingerprint=" FINGERPRINT_FORMAT " query=%s", shape->warning, label->fingerprint,
		            label->query);
}

void shape_warn(struct shape *shape, const char *what)
{
	if (!shape || shape->warning)
		return;
	shape->warning = what;
	if (shape->identity)
		log_shape_warning(shape);
	else
		analyser_queue(shape);
}

static void release_readers(struct backlog *state)
{
	list_each_safe(node, &state->readers) {
		struct analysis_wait *wait = container_of(node, struct analysis_wait, link);

		if (wait->ticket > state->analysed)
			return;
		list_remove(node);
		wait->ready(wait);
	}
}

static void take_answer(struct backlog *state, const struct question *question)
{
	struct shape *shape = question->shape;

	if (question->wants_identity)
		shape->identity = question->identity;
	if (question->identity && shape->warning)
		log_shape_warning(shape);
	if (question->wants_plan)
		shape->plan = question->plan;
	shape->queued = false;
	list_remove(&shape->in_analyser);
	if (!shape->identity)
		list_append(&state->waiting, &shape->in_analyser);
	if (lacks_plan(shape) && !question->wants_plan)
		analyser_want_plan(shape);
	shape_drop(shape);
}

static void take_answers(struct mail *mail)
{
	struct inquiry *inquiry = container_of(mail, struct inquiry, mail);
	struct backlog *state = &backlog;

	state->analysed = inquiry->last_ticket;
	for (unsigned i = 0; i < inquiry->count; i++)
		take_answer(state, &inquiry->questions[i]);
	free(inquiry);
	release_readers(state);
	if (state->hurry)
		ask(&state->ask);
}

static void fill(struct backlog *state, struct inquiry *inquiry)
{
	for (size_t bytes = 0; inquiry->count < BATCH_SHAPES && bytes < BATCH_BYTES && !list_empty(&state->due);) {
		struct shape *shape = shape_hold(container_of(list_pop(&state->due), struct shape, in_analyser));

		list_append(&state->analysing, &shape->in_analyser);
		inquiry->questions[inquiry->count++] = (struct question){.shape = shape,
		                                                         .wants_identity = !shape->identity,
		                                                         .wants_plan = lacks_plan(shape),
		                                                         .truncated = shape->truncated};
		inquiry->last_ticket = shape->ticket;
		bytes += shape->len;
	}
	state->hurry = !list_empty(&state->due);
	if (!state->hurry)
		inquiry->last_ticket = state->tickets;
}

static void ask(struct task *task)
{
	struct backlog *state = container_of(task, struct backlog, ask);

	if (!list_empty(&state->analysing))
		return;

	struct inquiry *inquiry = list_empty(&state->due) || state->closing ? NULL : calloc(1, sizeof(*inquiry));
	if (!inquiry) {
		state->analysed = state->tickets;
		state->hurry = false;
		release_readers(state);
		return;
	}
	inquiry->mail.run = answer;
	inquiry->home = this_loop;
	fill(state, inquiry);
	loop_post(&analysis_loop, &inquiry->mail);
}

static void queue_waiting(struct backlog *state, size_t allowance)
{
	for (; allowance && !list_empty(&state->waiting); allowance--)
		analyser_queue(container_of(state->waiting.next, struct shape, in_analyser));
}

void analyser_tick(void)
{
	struct backlog *state = &backlog;

	queue_waiting(state, state->newcomers <= QUIET_NEWCOMERS ? QUIET_ALLOWANCE : BUSY_ALLOWANCE);
	state->newcomers = 0;
	state->hurry = true;
	ask(&state->ask);
}

void analyser_await_queued(struct analysis_wait *wait)
{
	wait->ticket = backlog.tickets;
	list_append(&backlog.readers, &wait->link);
	hurry(&backlog);
}

void analyser_await(struct analysis_wait *wait)
{
	queue_waiting(&backlog, SIZE_MAX);
	analyser_await_queued(wait);
}

void analyser_worker_start(void)
{
	struct list *lists[] = {&backlog.waiting, &backlog.due, &backlog.analysing, &backlog.readers,
	                        &backlog.ask.link};

	for (size_t i = 0; i < lengthof(lists); i++)
		list_init(lists[i]);
	backlog.ask.run = ask;
}

void analyser_worker_close(void)
{
	backlog.closing = true;
	ask(&backlog.ask);
}
