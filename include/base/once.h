/* once.h: setting something up on first use. Unlike with pthread_once, a failure is not for good: the next caller
 * tries again, so a failed allocation costs one connection. Threads: any. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Initialise it with {.lock = PTHREAD_MUTEX_INITIALIZER}. */
struct once {
	pthread_mutex_t lock;
	atomic_bool done;
};

/* Calls `set_up`, under the lock, unless it has succeeded before. Returns whether it now has. */
static inline bool once_run(struct once *once, bool (*set_up)(void *arg), void *arg)
{
	if (atomic_load(&once->done))
		return true;
	pthread_mutex_lock(&once->lock);
	bool done = atomic_load(&once->done) || set_up(arg);
	atomic_store(&once->done, done);
	pthread_mutex_unlock(&once->lock);
	return done;
}
