#include "rewrite/report.h"

#include "pool/worker.h"
#include "rewrite/variant.h"

static void judge(const struct rewrite_shape *state, struct rewrite_row *row)
{
	if (rewrite_shape_excluded(state)) {
		row->state = "excluded";
		row->reason = "it is in auto_prepare_exclude";
	} else if (watch_resting(&state->watch, worker_now())) {
		row->state = "slower";
		row->reason = "it ran no faster when prepared";
	} else {
		row->state = !state->reason ? "prepared" : state->refused ? "refused" : "learning";
		row->reason = state->reason;
	}
}

void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg)
{
	list_each(node, rewrite_shapes()) {
		const struct rewrite_shape *state = container_of(node, struct rewrite_shape, link);
		const struct identity *identity = state->shape->identity;

		if (!identity)
			continue;

		struct rewrite_row row = {.label = &identity->label,
		                          .calls = {state->calls[false], state->calls[true]},
		                          .timing = {state->watch.total[false], state->watch.total[true]}};
		judge(state, &row);
		visit(&row, arg);
	}
}
