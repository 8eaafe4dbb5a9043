#include "rules/gate.h"

void gate_init(struct gate *gate)
{
	*gate = (struct gate){0};
	pthread_mutex_init(&gate->lock, NULL);
	list_init(&gate->waiters);
}

void gate_destroy(struct gate *gate)
{
	pthread_mutex_destroy(&gate->lock);
}

static bool has_room_locked(const struct gate *gate)
{
	return !gate->limit || gate->inside + gate->elsewhere < gate->limit;
}

static void admit_waiters_locked(struct gate *gate)
{
	while (has_room_locked(gate) && !list_empty(&gate->waiters)) {
		struct gate_waiter *waiter = container_of(list_pop(&gate->waiters), struct gate_waiter, link);

		gate->inside++;
		loop_post(waiter->home, &waiter->entered);
	}
}

void gate_set_limit(struct gate *gate, int limit)
{
	pthread_mutex_lock(&gate->lock);
	gate->limit = limit;
	admit_waiters_locked(gate);
	pthread_mutex_unlock(&gate->lock);
}

bool gate_enter(struct gate *gate, struct gate_waiter *waiter)
{
	pthread_mutex_lock(&gate->lock);

	bool enters = has_room_locked(gate);
	gate->inside += enters;
	if (!enters && waiter) {
		waiter->home = this_loop;
		list_append(&gate->waiters, &waiter->link);
	}
	pthread_mutex_unlock(&gate->lock);
	return enters;
}

void gate_leave(struct gate *gate)
{
	pthread_mutex_lock(&gate->lock);
	gate->inside--;
	admit_waiters_locked(gate);
	pthread_mutex_unlock(&gate->lock);
}

bool gate_give_up(struct gate *gate, struct gate_waiter *waiter)
{
	pthread_mutex_lock(&gate->lock);

	bool queued = !list_empty(&waiter->link);
	list_remove(&waiter->link);
	pthread_mutex_unlock(&gate->lock);
	return queued;
}

void gate_add_elsewhere(struct gate *gate, int change)
{
	pthread_mutex_lock(&gate->lock);
	gate->elsewhere += change;
	admit_waiters_locked(gate);
	pthread_mutex_unlock(&gate->lock);
}

int gate_cede(struct gate *gate, bool *wanting)
{
	pthread_mutex_lock(&gate->lock);

	int inside = gate->inside;
	gate->elsewhere = gate->limit - inside;
	*wanting = !list_empty(&gate->waiters);
	pthread_mutex_unlock(&gate->lock);
	return inside;
}

void gate_reclaim(struct gate *gate)
{
	pthread_mutex_lock(&gate->lock);
	gate->elsewhere = 0;
	admit_waiters_locked(gate);
	pthread_mutex_unlock(&gate->lock);
}
