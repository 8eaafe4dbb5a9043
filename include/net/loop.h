/* loop.h: one thread's event loop and its mailbox.
 * A pass runs the I/O callbacks, then the deferred tasks, then writes each socket that has output, once.
 * Threads: only loop_post may be called from another thread. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

/* Work for later in this pass. Embed it, list_init the link, and list_remove the link to call it off. */
struct task {
	struct list link;
	void (*run)(struct task *task);
};

/* Work for a given time. Its task is used as any other is. */
struct timer {
	struct task task;
	usec_t at;
};

/* Work for another thread. Embed it; it belongs to the receiver from the moment it is posted. */
struct mail {
	struct mail *next;
	void (*run)(struct mail *mail);
};

/* An eventfd or a timerfd, and the event that watches it. */
struct waker {
	struct event *event;
	int fd;
};

struct loop {
	struct event_base *base;
	usec_t now;         /* read when the last socket or mail woke the loop; timer callbacks call loop_tick */
	struct list tasks;  /* struct task */
	struct list dirty;  /* connections with output to write */
	struct list last;   /* struct task, run when nothing else is left in the pass */
	struct list later;  /* struct task, run when the alarm goes off */
	struct list timers; /* struct timer, earliest first */
	usec_t alarm_at;    /* when the alarm goes off, or 0 */
	uint8_t *scratch;   /* what sockets are read into */
	struct waker bell;
	/* libevent's own timers may be several milliseconds late, and while one is pending the kernel starts and stops
	 * a timer for every wait. */
	struct waker alarm, pulse;
	struct task *repeated;
	bool stopping;
	_Alignas(64) struct mail *_Atomic inbox; /* newest first */
};

/* The calling thread's loop, or NULL. */
extern _Thread_local struct loop *this_loop;

bool loop_init(struct loop *loop, struct error *error);
/* Runs the mail that is still in the box, then frees the loop's resources. */
void loop_destroy(struct loop *loop);
/* Sets this_loop and runs passes until loop_stop. It may be called again afterwards. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* For a loop that no thread is running: runs its mail and tasks on the calling thread. Returns whether there was mail.
 */
bool loop_settle(struct loop *loop);
/* Mail from one thread runs in the order it was posted. Never fails and never blocks. */
void loop_post(struct loop *loop, struct mail *mail);

static inline usec_t loop_tick(struct loop *loop)
{
	return loop->now = clock_now();
}

/* Does nothing if the task is already due. */
static inline void loop_defer(struct loop *loop, struct task *task)
{
	if (list_empty(&task->link))
		list_append(&loop->tasks, &task->link);
}

/* Runs the task within a millisecond. Does nothing if it is already due. */
void loop_defer_later(struct loop *loop, struct task *task);

/* Runs the timer's task at this time of clock_now, and not at any that was asked for before. */
void loop_defer_until(struct loop *loop, struct timer *timer, usec_t at);
/* Runs the task at this interval, which is under a second, from now on. A loop has one such task. */
bool loop_repeat(struct loop *loop, usec_t interval, struct task *task);

/* For freeing what a running callback may still point to. */
static inline void loop_defer_last(struct loop *loop, struct task *task)
{
	list_remove(&task->link);
	list_append(&loop->last, &task->link);
}
