#include "dial/writer.h"

#include "dial/dial.h"
#include "dial/search.h"
#include "pool/registry.h"
#include "wire/build.h"

#include <xxhash.h>

struct database_dial {
	struct writer writer;
	struct endpoint failed; /* the writer before it, or of size 0 if that one only left the host list or DNS */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t hash_of(const struct config_host *host)
{
	const char *name = host->address ? host->address : host->name;

	return XXH3_64bits_withSeed(name, strlen(name), (uint64_t)host->port);
}

void writer_put_first(const struct database *database, const struct config_database *entry, struct writer *writer,
                      struct host_order *order)
{
	pthread_mutex_lock(&lock);
	if (database->dial)
		*writer = database->dial->writer;
	pthread_mutex_unlock(&lock);
	for (size_t i = 0; writer->endpoint.size && i < entry->host_count; i++) {
		uint8_t host = order->hosts[i];

		if (hash_of(&entry->hosts[host]) == writer->host_hash) {
			memmove(order->hosts + 1, order->hosts, i);
			order->hosts[0] = host;
			return;
		}
	}
}

static enum writer_claim claim_locked(struct database *database, const struct search *search)
{
	const struct writer found = {search->attempt.transport.endpoint, hash_of(search_host(search))};

	if (!database->dial)
		database->dial = calloc(1, sizeof *database->dial);

	struct database_dial *choice = database->dial;
	if (!choice || search->generation != database->generation)
		return WRITER_OTHER;
	if (!choice->writer.endpoint.size || endpoint_equal(&choice->writer.endpoint, &found.endpoint)) {
		choice->writer = found;
		return WRITER_KEPT;
	}
	if (!endpoint_equal(&choice->writer.endpoint, &search->writer.endpoint))
		return WRITER_OTHER;
	choice->failed = search->tried_writer ? choice->writer.endpoint : (struct endpoint){.size = 0};
	choice->writer = found;
	database->generation++;
	return WRITER_MOVED;
}

enum writer_claim writer_claim(const struct search *search)
{
	pthread_mutex_lock(&lock);
	enum writer_claim claim = claim_locked(search->pool->database, search);
	pthread_mutex_unlock(&lock);
	return claim;
}

bool writer_has_left(const struct database *database, const struct endpoint *endpoint)
{
	pthread_mutex_lock(&lock);
	bool left = database->dial && endpoint_equal(&database->dial->failed, endpoint);
	pthread_mutex_unlock(&lock);
	return left;
}

void dial_put_database(struct buf *out, const struct database *database)
{
	pthread_mutex_lock(&lock);
	struct database_dial choice = database->dial ? *database->dial : (struct database_dial){.failed.size = 0};
	pthread_mutex_unlock(&lock);

	put_counted(out, &choice.writer.endpoint.local, choice.writer.endpoint.size);
	put_u64(out, choice.writer.host_hash);
	put_counted(out, &choice.failed.local, choice.failed.size);
}

void dial_read_database(struct reader *in, struct database *database)
{
	struct database_dial choice = {.failed.size = 0};
	struct endpoint *writer = &choice.writer.endpoint;

	writer->size = (socklen_t)read_counted(in, &writer->local, sizeof writer->local);
	choice.writer.host_hash = read_u64(in);
	choice.failed.size = (socklen_t)read_counted(in, &choice.failed.local, sizeof choice.failed.local);
	if (in->failed || !writer->size)
		return;
	pthread_mutex_lock(&lock);
	if (!database->dial)
		database->dial = malloc(sizeof choice);
	if (database->dial)
		*database->dial = choice;
	in->failed = !database->dial;
	pthread_mutex_unlock(&lock);
}

void dial_database_free(struct database *database)
{
	free(database->dial);
	database->dial = NULL;
}
