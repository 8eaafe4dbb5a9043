/* learn.h: takes a shape, and each of its variants, from first sight to the point at which it may be rewritten.
 * A shape gets a plan once it has repeated; a variant gets a statement and a proof once it has. With
 * auto_prepare_threshold = 0 the client waits for each of these instead. Threads: the client's worker. */
#pragma once

#include "link/server.h"
#include "rewrite/variant.h"
#include "sql/lift.h"

enum readiness {
	NOT_READY,
	READY,
	READY_SOON, /* the client has been made to wait, and its request will come again */
};

/* One request, on its way through the functions below. */
struct sighting {
	struct client *client;
	struct request *request;
	struct rewrite_shape *state;
	struct variant *variant;
	struct buf key;
	const struct sql_lift *lift; /* NULL where the text is kept, and the key ends in the Parse body */
	bool inferred;
	bool may_retry; /* a failure would abort nothing that the client has done */
	bool for_trial; /* it goes as written only because its trial chose so */
	uint8_t waits;  /* how often this request has waited */
};

static inline bool learn_is_forced(void)
{
	return worker_settings()->auto_prepare_threshold == 0;
}

/* Sets `state`, if the shape is worth one. When READY, it has a plan that allows rewriting. */
enum readiness learn_shape(struct sighting *sighting);
/* Starts the key. False while the client's settings are in doubt. */
bool learn_scope(struct sighting *sighting, bool lifted);
/* Sets `variant` from the key. When READY, it has a statement that may stand in for the request. */
enum readiness learn_variant(struct sighting *sighting);
