#include "rewrite/report.h"

#include "pool/worker.h"
#include "rewrite/variant.h"

static void judge(const struct rewrite_shape *state, struct rewrite_row *row)
{
	static const char *const names[] = {[REWRITE_LEARNING] = "learning",
	                                    [REWRITE_REFUSED] = "refused",
	                                    [REWRITE_ELIGIBLE] = "eligible",
	                                    [REWRITE_PREPARED] = "prepared"};

	if (rewrite_shape_excluded(state)) {
		row->state = "excluded";
		row->reason = "it is in auto_prepare_exclude";
	} else if (trial_lost(&state->trial, worker_now())) {
		row->state = "slower";
		row->reason = "it lost a trial against its own text";
	} else {
		row->state = names[state->outcome];
		row->reason = state->reason;
		row->gain_time =
			state->outcome == REWRITE_ELIGIBLE ? (uint64_t)state->saving * row->calls[WAY_WRITTEN] : 0;
	}
}

void rewrite_each(void (*visit)(const struct rewrite_row *row, void *arg), void *arg)
{
	list_each(node, rewrite_shapes()) {
		const struct rewrite_shape *state = container_of(node, struct rewrite_shape, link);
		const struct identity *identity = state->shape->identity;

		if (!identity)
			continue;

		struct rewrite_row row = {
			.label = &identity->label,
			.calls = {state->calls[WAY_WRITTEN], state->calls[WAY_PREPARED]},
			.timing = {state->trial.total[WAY_WRITTEN], state->trial.total[WAY_PREPARED]}};
		judge(state, &row);
		visit(&row, arg);
	}
}
