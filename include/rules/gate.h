/* gate.h: lets so many through at a time, over all workers, and queues the rest in order.
 * Threads: any. A waiter is called back on the loop that it waits on. */
#pragma once

#include "net/loop.h"

#include <pthread.h>

struct gate {
	pthread_mutex_t lock;
	int limit, inside; /* a limit of 0 is none */
	int elsewhere;     /* places that another process may use */
	struct list waiters;
};

struct gate_waiter {
	struct list link;
	struct loop *home;
	struct mail entered; /* set its `run`, which is called once the waiter is inside */
};

void gate_init(struct gate *gate);
void gate_destroy(struct gate *gate);
void gate_set_limit(struct gate *gate, int limit);
/* False after queueing the waiter, or if that is NULL. */
bool gate_enter(struct gate *gate, struct gate_waiter *waiter);
void gate_leave(struct gate *gate);
/* False if it is too late, so that the waiter is about to be called back. */
bool gate_give_up(struct gate *gate, struct gate_waiter *waiter);

/* For a hand-over. */
void gate_add_elsewhere(struct gate *gate, int change);
/* Leaves every free place to the other process. Returns how many are inside, and whether any waits. */
int gate_cede(struct gate *gate, bool *wanting);
void gate_reclaim(struct gate *gate);
