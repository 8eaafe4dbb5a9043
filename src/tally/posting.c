/* Carries counts from a worker to the report thread's table. */
#include "pool/workers.h"
#include "tally/state.h"
#include "tally/table.h"

#include <stdlib.h>

enum {
	POST_PERIOD = 5000000, /* microseconds; a report does not wait for it */
	POST_EARLY = 1024,     /* entries that are worth posting before the period is over */
	UNPOSTED_MAX = 16384,  /* entries from evicted shapes */
};

struct entry {
	struct identity *identity; /* held */
	struct query_counts counts;
};

struct delivery {
	struct mail mail;
	struct buf entries;
};

_Thread_local struct tally_state *tally_state;

/* Deliveries that the report thread has yet to merge. While it is behind, workers keep their counts. */
static _Atomic unsigned under_way;

static size_t entry_count(const struct buf *entries)
{
	return buf_len(entries) / sizeof(struct entry);
}

struct shape_tally *counts_start(struct shape *shape)
{
	static _Thread_local struct shape_tally lost;

	if (!shape->tally && !(shape->tally = calloc(1, sizeof *shape->tally))) {
		query_counts_free(&lost.counts);
		lost = (struct shape_tally){0};
		return &lost;
	}
	shape->tally->shape = shape;
	list_append(&tally_state->counted, &shape->tally->link);
	analyser_queue_idly(shape);
	return shape->tally;
}

static bool enter(struct shape *shape)
{
	struct buf *unposted = &tally_state->unposted;
	struct entry entry = {shape->identity, shape->tally->counts};

	if (!buf_reserve(unposted, sizeof(entry))) {
		unposted->failed = false;
		return false;
	}
	if (!shape->identity->parsed)
		entry.counts.unparsed_calls = entry.counts.calls;
	identity_hold(shape->identity);
	buf_add(unposted, &entry, sizeof(entry));
	shape->tally->counts = (struct query_counts){0};
	return true;
}

/* Takes the counts out of a shape, by rule 3. */
static void take_counts(struct shape *shape)
{
	struct query_counts *counts = &shape->tally->counts;
	bool has_room = !shape->root || entry_count(&tally_state->unposted) < UNPOSTED_MAX;

	list_remove(&shape->tally->link);
	if (shape->identity && has_room && enter(shape))
		return;
	if (!shape->identity)
		counts->unanalysed_calls = counts->calls;
	if (shape->root)
		query_counts_merge(shape_counts(shape->root), counts);
	query_counts_free(counts);
}

void tally_shape_free(struct shape *shape)
{
	if (!list_empty(&shape->tally->link))
		take_counts(shape);
	free(shape->tally);
}

static void entries_free(struct buf *entries)
{
	struct entry *entry = (struct entry *)(void *)buf_bytes(entries);

	for (size_t i = 0; i < entry_count(entries); i++) {
		identity_drop(entry[i].identity);
		query_counts_free(&entry[i].counts);
	}
	buf_free(entries);
}

/* Report thread. */
static void merge(struct mail *mail)
{
	struct delivery *delivery = container_of(mail, struct delivery, mail);
	struct entry *entry = (struct entry *)(void *)buf_bytes(&delivery->entries);
	usec_t now = clock_read(CLOCK_REALTIME);
	usec_t to_wall = now - clock_now();

	for (size_t i = 0; i < entry_count(&delivery->entries); i++) {
		entry[i].counts.first_seen += to_wall;
		entry[i].counts.last_seen += to_wall;
		tally_add(&entry[i].identity->label, &entry[i].counts, now);
	}
	entries_free(&delivery->entries);
	free(delivery);
	atomic_fetch_sub(&under_way, 1);
}

void counts_post(void)
{
	struct tally_state *state = tally_state;

	list_each_safe(node, &state->counted) {
		struct shape *shape = container_of(node, struct shape_tally, link)->shape;

		if (shape->identity && enter(shape))
			list_remove(node);
	}
	state->last_posted = worker_now();
	if (state->closing) {
		entries_free(&state->unposted);
		return;
	}

	struct delivery *delivery = buf_len(&state->unposted) ? malloc(sizeof(*delivery)) : NULL;
	if (!delivery)
		return;
	*delivery = (struct delivery){{.run = merge}, state->unposted};
	state->unposted = (struct buf){0};
	atomic_fetch_add(&under_way, 1);
	loop_post(tally_loop(), &delivery->mail);
}

void counts_tick(void)
{
	const struct tally_state *state = tally_state;
	bool due = worker_now() - state->last_posted >= POST_PERIOD || entry_count(&state->unposted) >= POST_EARLY;

	if (due && atomic_load(&under_way) < proxy_worker_count())
		counts_post();
}
