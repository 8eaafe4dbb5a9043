#include "net/loop.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "net/conn.h"

_Thread_local struct loop *this_loop;

static bool waker_open(struct waker *waker, struct loop *loop, int fd, event_callback_fn callback)
{
	waker->fd = fd;
	waker->event = fd < 0 ? NULL : event_new(loop->base, fd, EV_READ | EV_PERSIST, callback, loop);
	return waker->event && event_add(waker->event, NULL) == 0;
}

static void waker_close(struct waker *waker)
{
	if (waker->event)
		event_free(waker->event);
	if (waker->fd >= 0)
		close(waker->fd);
}

static int open_timer(void)
{
	return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
}

static void run_mail(struct loop *loop)
{
	struct mail *newest = atomic_exchange(&loop->inbox, NULL);
	struct mail *oldest = NULL;

	while (newest) {
		struct mail *mail = newest;

		newest = mail->next;
		mail->next = oldest;
		oldest = mail;
	}
	while (oldest) {
		struct mail *mail = oldest;

		oldest = mail->next;
		loop_tick(loop);
		mail->run(mail);
	}
}

static void on_bell(evutil_socket_t fd, short what, void *arg)
{
	eventfd_t rings;

	(void)what;
	eventfd_read(fd, &rings);
	run_mail(arg);
}

void loop_post(struct loop *loop, struct mail *mail)
{
	struct mail *newest = atomic_load_explicit(&loop->inbox, memory_order_relaxed);

	do
		mail->next = newest;
	while (!atomic_compare_exchange_weak(&loop->inbox, &newest, mail));
	if (!newest)
		eventfd_write(loop->bell.fd, 1);
}

static void set_alarm(struct loop *loop, usec_t at)
{
	struct itimerspec when = {.it_value = {at / USEC_PER_SEC, at % USEC_PER_SEC * 1000}};

	if (loop->alarm_at && loop->alarm_at <= at)
		return;
	loop->alarm_at = at;
	timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static struct timer *timer_of(struct list *link)
{
	return container_of(link, struct timer, task.link);
}

static void on_alarm(evutil_socket_t fd, short what, void *arg)
{
	struct loop *loop = arg;
	eventfd_t expiries;

	(void)what;
	eventfd_read(fd, &expiries);
	loop_tick(loop);
	for (struct list *link; (link = list_pop(&loop->later));)
		list_append(&loop->tasks, link);
	while (!list_empty(&loop->timers) && timer_of(loop->timers.next)->at <= loop->now)
		list_append(&loop->tasks, list_pop(&loop->timers));
	loop->alarm_at = 0;
	if (!list_empty(&loop->timers))
		set_alarm(loop, timer_of(loop->timers.next)->at);
}

void loop_defer_later(struct loop *loop, struct task *task)
{
	if (!list_empty(&task->link))
		return;
	if (list_empty(&loop->later))
		set_alarm(loop, clock_now() + USEC_PER_MSEC);
	list_append(&loop->later, &task->link);
}

void loop_defer_until(struct loop *loop, struct timer *timer, usec_t at)
{
	list_remove(&timer->task.link);
	timer->at = at;

	struct list *before = loop->timers.prev;
	while (before != &loop->timers && timer_of(before)->at > at)
		before = before->prev;
	list_prepend(before, &timer->task.link);
	set_alarm(loop, at);
}

static void on_pulse(evutil_socket_t fd, short what, void *arg)
{
	struct loop *loop = arg;
	eventfd_t expiries;

	(void)what;
	eventfd_read(fd, &expiries);
	loop_tick(loop);
	loop->repeated->run(loop->repeated);
}

bool loop_repeat(struct loop *loop, usec_t interval, struct task *task)
{
	struct timespec period = {.tv_nsec = interval * 1000};

	loop->repeated = task;
	return waker_open(&loop->pulse, loop, open_timer(), on_pulse) &&
	       timerfd_settime(loop->pulse.fd, 0, &(struct itimerspec){period, period}, NULL) == 0;
}

static void run_task(struct list *link)
{
	struct task *task = container_of(link, struct task, link);

	task->run(task);
}

static void finish_pass(struct loop *loop)
{
	for (struct list *link;;) {
		if ((link = list_pop(&loop->tasks)))
			run_task(link);
		else if ((link = list_pop(&loop->dirty)))
			conn_flush(container_of(link, struct conn, dirty));
		else if (!list_empty(&loop->last))
			run_task(list_pop(&loop->last));
		else
			return;
	}
}

bool loop_init(struct loop *loop, struct error *error)
{
	struct event_config *config = event_config_new();

	*loop = (struct loop){.bell.fd = -1, .alarm.fd = -1, .pulse.fd = -1, .now = clock_now()};
	list_init(&loop->tasks);
	list_init(&loop->dirty);
	list_init(&loop->last);
	list_init(&loop->later);
	list_init(&loop->timers);
	if (config) {
		event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_NO_CACHE_TIME);
		loop->base = event_base_new_with_config(config);
		event_config_free(config);
	}
	loop->scratch = malloc(CONN_SCRATCH);
	if (loop->base && loop->scratch &&
	    waker_open(&loop->bell, loop, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_bell) &&
	    waker_open(&loop->alarm, loop, open_timer(), on_alarm))
		return true;
	error_set(error, "could not create an event loop: %s", strerror(errno));
	loop_destroy(loop);
	return false;
}

bool loop_settle(struct loop *loop)
{
	struct loop *own = this_loop;
	bool had_mail = atomic_load(&loop->inbox);

	this_loop = loop;
	run_mail(loop);
	finish_pass(loop);
	this_loop = own;
	return had_mail;
}

void loop_destroy(struct loop *loop)
{
	while (loop_settle(loop))
		;
	waker_close(&loop->pulse);
	waker_close(&loop->alarm);
	waker_close(&loop->bell);
	if (loop->base)
		event_base_free(loop->base);
	free(loop->scratch);
}

void loop_run(struct loop *loop)
{
	this_loop = loop;
	finish_pass(loop);
	while (!loop->stopping) {
		event_base_loop(loop->base, EVLOOP_ONCE);
		finish_pass(loop);
	}
	loop->stopping = false;
}

void loop_stop(struct loop *loop)
{
	loop->stopping = true;
}
