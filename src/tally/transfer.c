/* Gives the query table to a process that takes over, and takes it from one. */
#include "base/log.h"
#include "pool/workers.h"
#include "stats/file.h"
#include "tally/table.h"

#include <stdlib.h>

struct transfer {
	struct mail mail;
	enum tally_part part;
	struct buf content;
	void (*done)(void *arg, struct buf *content);
	void *arg;
};

/* Report thread. What has been counted since the last part was given; its limit is 0 while none is to be. */
static struct query_table news;

void tally_add(const struct query_label *label, const struct query_counts *counts, usec_t now)
{
	query_table_add(tally_table(), label, counts, now);
	if (news.limit)
		query_table_add(&news, label, counts, now);
}

static void transfer_free(struct transfer *transfer)
{
	buf_free(&transfer->content);
	free(transfer);
}

static void on_given(struct mail *mail)
{
	struct transfer *transfer = container_of(mail, struct transfer, mail);

	if (transfer->done)
		transfer->done(transfer->arg, &transfer->content);
	transfer_free(transfer);
}

static void give(void *arg)
{
	struct transfer *transfer = arg;
	enum tally_part part = transfer->part;

	/* The earlier of two starts counts, so this one never does. */
	news.since = clock_read(CLOCK_REALTIME);
	if (part == TALLY_HISTORY || (part != TALLY_NOTHING && news.rows))
		stats_file_encode(part == TALLY_HISTORY ? tally_table() : &news, &transfer->content);
	query_table_clear(&news);
	news.evicted = 0;
	news.limit = part == TALLY_HISTORY || (part == TALLY_NEWS && news.limit) ? tally_table()->limit : 0;
	if (part == TALLY_REST)
		query_table_clear(tally_table());
	transfer->mail.run = on_given;
	loop_post(proxy_control_loop(), &transfer->mail);
}

static void on_asked(struct mail *mail)
{
	struct transfer *transfer = container_of(mail, struct transfer, mail);

	if (transfer->part == TALLY_NOTHING || !tally_collect(give, transfer))
		give(transfer);
}

bool tally_give(enum tally_part part, void (*done)(void *arg, struct buf *content), void *arg)
{
	struct transfer *transfer = malloc(sizeof *transfer);

	if (!transfer)
		return false;
	*transfer = (struct transfer){.mail.run = on_asked, .part = part, .done = done, .arg = arg};
	loop_post(tally_loop(), &transfer->mail);
	return true;
}

static void on_taken(struct mail *mail)
{
	struct transfer *transfer = container_of(mail, struct transfer, mail);
	const struct buf *content = &transfer->content;
	usec_t now = clock_read(CLOCK_REALTIME);
	struct error error;

	if (!stats_file_merge(tally_table(), buf_bytes(content), buf_len(content), now, &error))
		log_warning("could not take over the query statistics: %s", error.text);
	else if (news.limit)
		stats_file_merge(&news, buf_bytes(content), buf_len(content), now, &error);
	transfer_free(transfer);
}

void tally_take(const uint8_t *content, size_t len)
{
	struct transfer *transfer = calloc(1, sizeof *transfer);

	if (!transfer) {
		log_warning("could not take over the query statistics: out of memory");
		return;
	}
	transfer->mail.run = on_taken;
	buf_add(&transfer->content, content, len);
	loop_post(tally_loop(), &transfer->mail);
}
