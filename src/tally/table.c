#include "tally/table.h"

#include "pool/workers.h"
#include "tally/state.h"

#include <stdlib.h>

struct collection {
	void (*done)(void *arg);
	void *arg;
	unsigned missing;
	struct visit {
		struct mail mail;
		struct analysis_wait reading;
		struct collection *collection;
	} visits[];
};

static struct loop loop;
static pthread_t thread;
static _Atomic size_t row_limit;

static struct query_table table;
static unsigned collections; /* under way */
static bool closing;

struct loop *tally_loop(void)
{
	return &loop;
}

void tally_configure(const struct config *config)
{
	row_limit = (size_t)config->settings.max_tracked_queries;
}

struct query_table *tally_table(void)
{
	if (table.limit != row_limit) {
		table.limit = row_limit;
		query_table_trim(&table, clock_read(CLOCK_REALTIME));
	}
	return &table;
}

static void *run_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "reports");
	loop_run(&loop);
	buf_cache_drain();
	return unused;
}

bool tally_init(const struct config *config, struct error *error)
{
	tally_configure(config);
	table.since = clock_read(CLOCK_REALTIME);
	closing = false;
	if (!loop_init(&loop, error))
		return false;

	int failure = pthread_create(&thread, NULL, run_thread, NULL);
	return !failure || error_set(error, "could not start the report thread: %s", strerror(failure));
}

static void stop_if_done(void)
{
	if (closing && !collections)
		loop_stop(&loop);
}

static void begin_closing(struct mail *mail)
{
	(void)mail;
	closing = true;
	stop_if_done();
}

void tally_close(void)
{
	struct mail mail = {.run = begin_closing};

	loop_post(&loop, &mail);
	pthread_join(thread, NULL);
}

void tally_free(void)
{
	loop_destroy(&loop);
	query_table_clear(&table);
}

static void visit_returned(struct mail *mail)
{
	struct collection *collection = container_of(mail, struct visit, mail)->collection;

	if (--collection->missing)
		return;
	collection->done(collection->arg);
	free(collection);
	collections--;
	stop_if_done();
}

/* Worker. The counts are posted first, so they are merged before the visit returns. */
static void visit_ready(struct analysis_wait *reading)
{
	struct visit *visit = container_of(reading, struct visit, reading);

	round_settle(&tally_state->round.settle);
	counts_post();
	visit->mail.run = visit_returned;
	loop_post(&loop, &visit->mail);
}

/* Worker. */
static void visit_worker(struct mail *mail)
{
	struct visit *visit = container_of(mail, struct visit, mail);

	round_settle(&tally_state->round.settle);
	activity_prepare();
	visit->reading.ready = visit_ready;
	analyser_await(&visit->reading);
}

bool tally_collect(void (*done)(void *arg), void *arg)
{
	unsigned workers = closing ? 0 : proxy_worker_count();
	struct collection *collection =
		workers ? calloc(1, sizeof(*collection) + workers * sizeof(collection->visits[0])) : NULL;

	if (!collection)
		return false;
	collection->done = done;
	collection->arg = arg;
	collection->missing = workers;
	collections++;
	for (unsigned i = 0; i < workers; i++) {
		collection->visits[i] = (struct visit){.mail.run = visit_worker, .collection = collection};
		loop_post(&proxy_worker(i)->loop, &collection->visits[i].mail);
	}
	return true;
}
