#include "handover/giver.h"

#include "admin/admin.h"
#include "admin/http.h"
#include "admin/wait.h"
#include "base/log.h"
#include "handover/census.h"
#include "handover/connections.h"
#include "handover/departure.h"
#include "handover/predecessors.h"
#include "handover/rendezvous.h"
#include "handover/state.h"
#include "handover/tunnel.h"
#include "pool/workers.h"
#include "tally/table.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

/* How long a new process has for each of its steps before GO. */
#define PATIENCE (30 * USEC_PER_SEC)
/* Connections are looked for often while most are leaving, and less often while a few long transactions are left. */
#define BUSY_TIME (2 * USEC_PER_SEC)
#define BUSY_TICK USEC_PER_MSEC
#define CALM_TICK (10 * USEC_PER_MSEC)
#define CENSUS_INTERVAL (5 * USEC_PER_MSEC)
#define STATISTICS_INTERVAL USEC_PER_SEC
/* HTTP requests that were under way at GO have this long to end. */
#define HTTP_GRACE (250 * USEC_PER_MSEC)

/* A client that has work goes behind those in the outbox, so idle ones are added only a few at a time. */
enum { IDLE_PER_TICK = 64, SPARE_DESCRIPTORS = 64 };

enum phase {
	SERVING,
	CALLED,   /* a process has connected, or has been started, and is yet to say what it wants */
	OFFERING, /* it gets the sockets and the statistics */
	FREEZING, /* it is ready, and the commands that are under way here are ending */
	LEAVING,  /* it is the pooler */
	ENDING,   /* all connections have gone, and the last statistics follow */
	RELAYING, /* only tunnels are left */
};

static struct {
	const struct handover_hooks *hooks;
	enum phase phase;
	usec_t since;        /* of the phase; of GO from then on */
	unsigned attempt;    /* tells the answers of the report thread apart */
	uint64_t generation; /* of the configuration when the successor called */
	struct partner successor;
	uint32_t pid;             /* the successor's */
	bool released;            /* this process will not be the pooler again */
	struct channel requester; /* a `pgtally --upgrade` that waits for the outcome */
	int listening, http;      /* the rendezvous; the HTTP socket while that server is stopped */
	struct event call;
	struct timer tick;
	struct mail frozen;
	bool awaits_mail; /* `frozen` is on its way */
	uint32_t grants;
	struct buf census; /* the latest */
	usec_t census_at, statistics_at;
} giver = {.successor.channel.fd = -1, .requester.fd = -1, .listening = -1, .http = -1};

bool descriptors_prepare(unsigned count)
{
	int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, count);

	return fd >= 0 && close(fd) == 0;
}

static void tick_in(usec_t delay)
{
	loop_defer_until(proxy_control_loop(), &giver.tick, clock_now() + delay);
}

static void enter(enum phase phase)
{
	giver.phase = phase;
	giver.since = clock_now();
	tick_in(phase == LEAVING ? 0 : PATIENCE);
}

static void send_text(struct channel *channel, enum record_type type, const char *text)
{
	struct record *record = record_new(type);

	if (record)
		put_string(&record->body, text);
	channel_send(channel, record);
}

/* Ends an attempt before GO. */
static void refuse(const char *why)
{
	log_warning("the takeover has failed, and this process goes on serving: %s", why);
	send_text(&giver.successor.channel, RECORD_REFUSED, why);
	send_text(&giver.requester, RECORD_REFUSED, why);
	channel_close(&giver.successor.channel);
	channel_close(&giver.requester);
	tally_give(TALLY_NOTHING, NULL, NULL);
	giver.attempt++;
	if (giver.phase == FREEZING)
		departure_stop();
	enter(SERVING);
}

static void send_listener(int fd, enum listener_kind kind, const char *name)
{
	struct record *record = fd < 0 ? NULL : record_new(RECORD_LISTENER);

	if (!record)
		return;
	put_u8(&record->body, (uint8_t)kind);
	put_string(&record->body, name);
	record->fds[0] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	channel_send(&giver.successor.channel, record);
}

static void send_own_listener(int fd, bool inherited, void *arg)
{
	(void)arg;
	send_listener(fd, inherited ? LISTENER_INHERITED : LISTENER_OWN, "");
}

static void send_queries(struct buf *content)
{
	struct record *record = buf_len(content) ? record_new(RECORD_QUERIES) : NULL;

	if (!record)
		return;
	record->body = *content;
	*content = (struct buf){0};
	channel_send(&giver.successor.channel, record);
}

static void *this_attempt(void)
{
	return (void *)(uintptr_t)giver.attempt; // NOLINT(performance-no-int-to-ptr)
}

static void on_history(void *attempt, struct buf *content)
{
	if (attempt != this_attempt())
		return;
	send_queries(content);
	state_send_pools(&giver.successor.channel);
	channel_send(&giver.successor.channel, record_new(RECORD_OFFER_END));
}

static void offer(void)
{
	struct record *record = record_new(RECORD_OFFER);
	unsigned connections = (unsigned)(proxy_state.clients + proxy_state.servers) + SPARE_DESCRIPTORS;

	enter(OFFERING);
	if (record) {
		put_u32(&record->body, HANDOVER_VERSION);
		put_u32(&record->body, (uint32_t)getpid());
		put_u32(&record->body, connections);
	}
	channel_send(&giver.successor.channel, record);
	giver.hooks->each_listener(send_own_listener, NULL);
	send_listener(http_socket(), LISTENER_HTTP, proxy_config()->settings.http_listen);
	send_listener(giver.listening, LISTENER_HANDOVER, "");
	state_send_settings(&giver.successor.channel);
	/* Each tunnel takes one more. */
	descriptors_prepare(2 * connections);
	if (!tally_give(TALLY_HISTORY, on_history, this_attempt()))
		refuse("out of memory");
}

static void on_received(struct channel *channel, struct list *records);
static void on_ended(struct channel *channel);

static void open_successor(int fd)
{
	giver.successor.channel = (struct channel){.received = on_received, .ended = on_ended};
	channel_open(&giver.successor.channel, fd);
	giver.generation = proxy_config()->generation;
	enter(CALLED);
}

static void ignore_records(struct channel *channel, struct list *records)
{
	(void)channel, (void)records;
}

static void start_successor(void)
{
	struct error error;

	giver.requester = (struct channel){.received = ignore_records, .ended = channel_close};
	channel_open(&giver.requester, channel_detach(&giver.successor.channel));

	int fd = giver.hooks->start_successor(&error);
	if (fd >= 0)
		open_successor(fd);
	else
		refuse(error.text);
}

static void take_call(const struct record *record)
{
	struct reader in = record_body(record);
	bool is_ours = strcmp(read_string(&in), HANDOVER_MAGIC) == 0;
	uint32_t lowest = read_u32(&in), highest = read_u32(&in);
	struct error error;

	giver.pid = read_u32(&in);
	error_set(&error, "it speaks version %d of the hand-over, and the new process versions %u to %u",
	          HANDOVER_VERSION, lowest, highest);
	if (!is_ours)
		refuse("the caller does not speak the hand-over");
	else if (giver.hooks->shutting_down())
		refuse("it is shutting down");
	else if (getpid() == 1)
		refuse("it is the first process of its container, which would end with it; replace the container");
	else if (record->type == RECORD_UPGRADE && giver.requester.fd < 0)
		start_successor();
	else if (record->type != RECORD_HELLO || lowest > HANDOVER_VERSION || highest < HANDOVER_VERSION)
		refuse(error.text);
	else
		offer();
}

/* Control thread, for a record that a worker has made. */
static void send_or_keep(struct record *record)
{
	if (giver.successor.channel.fd >= 0 && giver.phase >= LEAVING) {
		channel_send(&giver.successor.channel, record);
		return;
	}
	if (!giver.released && (record->type == RECORD_CLIENT || record->type == RECORD_SERVER)) {
		struct list own;

		list_init(&own);
		list_append(&own, &record->link);
		connections_unpack(&own, NULL);
	} else {
		record_free(record);
	}
}

static void on_census_due(struct mail *mail)
{
	send_or_keep(container_of(mail, struct record, mail));
}

/* NULL if it would say nothing new. */
static struct record *take_census(void)
{
	struct buf census = {0};

	put_u32(&census, giver.grants);
	census_put(&census);
	giver.census_at = clock_now();

	bool is_same = buf_len(&census) == buf_len(&giver.census) && !census.failed &&
	               memcmp(buf_bytes(&census), buf_bytes(&giver.census), buf_len(&census)) == 0;
	struct record *record = is_same || census.failed ? NULL : record_new(RECORD_CENSUS);
	if (record) {
		buf_add(&record->body, buf_bytes(&census), buf_len(&census));
		buf_free(&giver.census);
		giver.census = census;
	} else {
		buf_free(&census);
	}
	return record;
}

static struct record *go_record(void)
{
	struct record *record = record_new(RECORD_GO);

	if (record) {
		put_u32(&record->body, giver.pid);
		put_u8(&record->body, proxy_state.paused);
		put_u8(&record->body, proxy_state.suspended);
		put_u64(&record->body, client_last_id);
	}
	return record;
}

static void go(void)
{
	struct channel *channel = &giver.successor.channel;

	log_info("handing over to process %u", giver.pid);
	giver.hooks->replaced_by((pid_t)giver.pid);
	event_del(&giver.call);
	http_suspend(true);
	state_send_commands(channel);
	state_send_totals(channel, true);
	predecessors_pass_on(channel);
	giver.grants = 0;
	buf_free(&giver.census);
	channel_send(channel, take_census());
	channel_send(channel, go_record());
	channel_send(&giver.requester, go_record());
	channel_close(&giver.requester);
	cancels_add_partner(&giver.successor);
	enter(LEAVING);
	giver.statistics_at = giver.since;
	departure_start(send_or_keep);
}

/* The mail comes after that of every console command which the workers had begun. */
static void on_frozen(struct mail *mail)
{
	(void)mail;
	giver.awaits_mail = false;
	if (giver.phase != FREEZING)
		return;
	if (giver.hooks->shutting_down()) {
		refuse("it is shutting down");
	} else if (giver.generation != proxy_config()->generation) {
		refuse("its configuration has changed meanwhile; try again");
	} else if (waits_pending() || !predecessors_are_quiet()) {
		departure_stop();
		tick_in(CALM_TICK);
	} else {
		go();
	}
}

static void do_nothing(struct worker *worker, void *arg)
{
	(void)worker, (void)arg;
}

static void freeze(void)
{
	proxy_state.handover = HANDOVER_FROZEN;
	workers_run(do_nothing, NULL);
	giver.frozen.run = on_frozen;
	if (!giver.awaits_mail)
		loop_post(proxy_control_loop(), &giver.frozen);
	giver.awaits_mail = true;
}

static void stop_listening(void)
{
	if (giver.listening >= 0) {
		event_del(&giver.call);
		close(giver.listening);
	}
	if (giver.http >= 0)
		close(giver.http);
	giver.listening = giver.http = -1;
}

static void release(void)
{
	giver.released = true;
	giver.hooks->close_listeners();
	stop_listening();
}

static void on_received(struct channel *channel, struct list *records)
{
	(void)channel;
	for (struct record *record; giver.phase != SERVING && (record = record_pop(records)); record_free(record)) {
		if (giver.phase == CALLED) {
			take_call(record);
		} else if (giver.phase == OFFERING && record->type == RECORD_READY) {
			enter(FREEZING);
			freeze();
		} else if (giver.phase < LEAVING) {
			refuse("the new process sent something unexpected");
		} else if (record->type == RECORD_GRANT) {
			giver.grants++;
			census_take_grant(record_body(record));
		} else if (record->type == RECORD_RELEASE) {
			release();
		} else {
			cancels_take(&giver.successor, record);
		}
	}
}

static void close_successor(void)
{
	cancels_remove_partner(&giver.successor);
	channel_close(&giver.successor.channel);
	giver.attempt++;
}

/* The connections in the outbox have not left this process, so it takes them back. */
static void resume(void)
{
	struct list unsent;

	log_warning("process %u has ended, so this one serves again", giver.pid);
	list_init(&unsent);
	for (struct record *record; (record = record_pop(&giver.successor.channel.outbox));)
		list_append(&unsent, &record->link);
	close_successor();
	enter(SERVING);
	proxy_state.handover = HANDOVER_FROZEN;
	for (struct record *record; (record = record_pop(&unsent));)
		send_or_keep(record);
	tally_give(TALLY_NOTHING, NULL, NULL);
	census_reclaim();
	departure_stop();
	admin_resume_http(giver.http);
	giver.http = -1;
	event_add(&giver.call, NULL);
	giver.hooks->replaced_by(0);
}

static void on_ended(struct channel *channel)
{
	(void)channel;
	if (giver.phase < LEAVING) {
		refuse("the new process ended before it took over; its log says why");
	} else if (!giver.released) {
		resume();
	} else {
		close_successor();
		census_reclaim();
		departure_start(NULL);
		log_info("the new process has exited, so this one closes each client when its transaction ends");
	}
}

static void on_news(void *attempt, struct buf *content)
{
	if (attempt == this_attempt())
		send_queries(content);
}

static void on_last_news(void *attempt, struct buf *content)
{
	if (attempt != this_attempt() && !giver.released)
		return;
	send_queries(content);
	state_send_totals(&giver.successor.channel, false);
	channel_send(&giver.successor.channel, take_census());
	channel_send(&giver.successor.channel, record_new(RECORD_DONE));
	giver.phase = giver.phase == ENDING ? RELAYING : giver.phase;
}

static void leave(usec_t now)
{
	struct channel *channel = &giver.successor.channel;

	departure_sweep(channel->queued ? 0 : IDLE_PER_TICK);

	/* It goes behind the connections that the workers have posted, since it no longer counts them. */
	struct record *census = now - giver.census_at >= CENSUS_INTERVAL && channel->fd >= 0 ? take_census() : NULL;
	if (census) {
		census->mail.run = on_census_due;
		loop_post(proxy_control_loop(), &census->mail);
	}
	if (now - giver.statistics_at >= STATISTICS_INTERVAL) {
		giver.statistics_at = now;
		state_send_totals(channel, false);
		tally_give(TALLY_NEWS, on_news, this_attempt());
	}
	if (!proxy_state.clients && !proxy_state.servers && tally_give(TALLY_REST, on_last_news, this_attempt()))
		giver.phase = ENDING;
}

static void relay(void)
{
	if (giver.successor.channel.fd >= 0 && !giver.successor.channel.queued) {
		close_successor();
		release();
		if (tunnel_count())
			log_info("handed over; this process stays for the encryption of %d connection(s)",
			         tunnel_count());
	}
	if (giver.successor.channel.fd < 0 && !tunnel_count() && http_socket() < 0 && !proxy_state.cancels) {
		log_info("handed over, exiting");
		giver.hooks->exit();
	}
}

static void on_tick(struct task *task)
{
	usec_t now = clock_now(), elapsed = now - giver.since;

	(void)task;
	if (giver.phase == SERVING)
		return;
	if (giver.phase == FREEZING && elapsed < PATIENCE) {
		freeze();
		return;
	}
	if (giver.phase < LEAVING) {
		refuse(giver.phase == FREEZING ? "a PAUSE, SUSPEND or WAIT_CLOSE is still waiting"
		                               : "the new process took too long");
		return;
	}
	tick_in(elapsed < BUSY_TIME ? BUSY_TICK : giver.phase == RELAYING ? WORKER_TICK : CALM_TICK);
	if (elapsed >= HTTP_GRACE && http_socket() >= 0) {
		giver.http = giver.released ? -1 : fcntl(http_socket(), F_DUPFD_CLOEXEC, 0);
		http_stop();
	}
	if (giver.phase == LEAVING)
		leave(now);
	else if (giver.phase == RELAYING)
		relay();
}

static void on_call(evutil_socket_t listening, short what, void *arg)
{
	int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct channel unwanted = {.received = ignore_records, .ended = channel_close};

	(void)what, (void)arg;
	if (fd < 0)
		return;

	const char *refusal = !rendezvous_trusts(fd)   ? "only its own account and root may take over"
	                      : giver.phase != SERVING ? "another process is taking over"
	                                               : NULL;
	if (!refusal) {
		open_successor(fd);
		return;
	}
	log_warning("a takeover was refused: %s", refusal);
	channel_open(&unwanted, fd);
	send_text(&unwanted, RECORD_REFUSED, refusal);
	channel_close(&unwanted);
}

void giver_init(const struct handover_hooks *hooks)
{
	giver.hooks = hooks;
	giver.tick.task.run = on_tick;
	list_init(&giver.tick.task.link);
	list_init(&giver.successor.link);
}

void giver_listen(int fd)
{
	giver.listening = fd;
	event_assign(&giver.call, proxy_control_loop()->base, fd, EV_READ | EV_PERSIST, on_call, NULL);
	event_add(&giver.call, NULL);
}

static void close_tunnels(struct worker *worker, void *arg)
{
	(void)worker, (void)arg;
	tunnels_close_all();
}

void giver_stop(void)
{
	if (!giver.hooks)
		return;
	if (giver.phase >= LEAVING)
		departure_start(NULL);
	giver.phase = SERVING;
	giver.released = true;
	list_remove(&giver.tick.task.link);
	close_successor();
	channel_close(&giver.requester);
	stop_listening();
	buf_free(&giver.census);
	workers_run(close_tunnels, NULL);
	tally_give(TALLY_NOTHING, NULL, NULL);
}
