/* Counts the statements that end without a server having run them. */
#include "tally/state.h"

/* NULL if the pool is not tracked. */
static struct query_counts *count_unsent(struct client *client, struct shape *shape, usec_t waited)
{
	if (!client->shard->settings.track_queries || !(shape || (shape = shard_shapes(client->shard))))
		return NULL;
	timing_count_unsent(&(struct ended){.shape = shape, .client = client, .waited = waited});
	return shape_counts(shape);
}

void tally_answered(struct client *client, struct shape *shape, size_t received, size_t sent)
{
	struct query_counts *counts = count_unsent(client, shape, 0);

	if (!counts)
		return;
	counts->bytes_received += received;
	counts->bytes_sent += sent;
}

void tally_refused(struct client *client, struct shape *shape, const char *sqlstate, usec_t waited)
{
	struct query_counts *counts = count_unsent(client, shape, waited);

	if (!counts)
		return;
	counts->errors++;
	breakdown_count(&counts->sqlstates, sqlstate, strlen(sqlstate));
}
