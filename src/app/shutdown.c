#include "app/shutdown.h"

#include "app/listen.h"
#include "app/process.h"
#include "base/log.h"
#include "link/client.h"
#include "pool/shard.h"
#include "pool/worker.h"
#include "relay/proxy.h"
#include "tally/table.h"

#include <event2/event.h>

#define POLL_INTERVAL (20 * USEC_PER_MSEC)
#define HANDSHAKE_GRACE (100 * USEC_PER_MSEC)
#define LOGIN_GRACE (2 * USEC_PER_SEC)

/* The two middle phases are for a shared port, whose last arrivals must be served here rather than turned away. */
enum phase { RUNNING, FINISHING_HANDSHAKES, FINISHING_LOGINS, WAITING, EXITING };

static struct {
	struct loop *loop;
	struct event *poll;
	enum phase phase;
	enum admin_shutdown mode;
	bool asked; /* after the process had been replaced */
	usec_t phase_began;
	usec_t clock_began; /* that of drain_timeout */
} state;

static void enter(enum phase phase)
{
	state.phase = phase;
	state.phase_began = clock_now();
}

static void stop_loop(void *loop)
{
	loop_stop(loop);
}

static void exit_now(void)
{
	enter(EXITING);
	event_del(state.poll);
	listen_stop();
	if (proxy_state.handover == HANDOVER_LEAVING)
		loop_stop(state.loop);
	else
		tally_save_last(stop_loop, state.loop);
}

static void start_waiting(void)
{
	static const enum proxy_shutdown modes[] = {
		[ADMIN_SHUTDOWN_WAIT_FOR_SERVERS] = PROXY_WAIT_FOR_SERVERS,
		[ADMIN_SHUTDOWN_WAIT_FOR_CLIENTS] = PROXY_WAIT_FOR_CLIENTS,
		[ADMIN_SHUTDOWN_DRAIN] = PROXY_DRAIN,
	};

	enter(WAITING);
	proxy_state.shutdown = modes[state.mode];
	listen_close_tcp();
	proxy_review();
}

static void note_logins(struct worker *worker, void *any)
{
	*(bool *)any |= !list_empty(&worker->logins);
}

static void note_unsent_replies(struct worker *worker, void *any)
{
	*(bool *)any |= !list_empty(&worker->lingering);
	list_each(node, &worker->shards) {
		list_each(link, &container_of(node, struct shard, link)->clients) {
			const struct client *client = container_of(link, struct client, node);

			*(bool *)any |= !client->is_console && (client->conn.blocked || buf_len(&client->conn.out));
		}
	}
}

static bool on_any_worker(void (*note)(struct worker *worker, void *any))
{
	bool any = false;

	workers_run(note, &any);
	return any;
}

/* Console connections are not waited for: a monitor keeps one open for good. */
static bool wait_is_over(void)
{
	int clients = proxy_state.clients - proxy_state.consoles;
	usec_t timeout = proxy_config()->settings.drain_timeout;
	bool for_servers = state.mode == ADMIN_SHUTDOWN_WAIT_FOR_SERVERS;

	if (for_servers && proxy_state.servers > 0) {
		state.clock_began = clock_now(); /* only clients that do not read their last reply have a deadline */
		return false;
	}
	if ((for_servers ? !on_any_worker(note_unsent_replies) : clients <= 0) && !proxy_state.cancels)
		log_info("%s connections dropped, exiting", for_servers ? "server" : "client");
	else if (state.mode != ADMIN_SHUTDOWN_WAIT_FOR_CLIENTS && timeout && clock_now() - state.clock_began >= timeout)
		log_warning("drain_timeout has passed, closing %d client connection(s)", clients);
	else
		return false;
	return true;
}

static void on_poll(evutil_socket_t fd, short what, void *arg)
{
	usec_t elapsed = clock_now() - state.phase_began;

	(void)fd, (void)what, (void)arg;
	if (state.phase == FINISHING_HANDSHAKES && elapsed >= HANDSHAKE_GRACE) {
		listen_close_tcp();
		enter(FINISHING_LOGINS);
	} else if (state.phase == FINISHING_LOGINS && (elapsed >= LOGIN_GRACE || !on_any_worker(note_logins))) {
		start_waiting();
	} else if (state.phase == WAITING && wait_is_over()) {
		exit_now();
	}
}

void shutdown_begin(enum admin_shutdown mode)
{
	if (state.phase == EXITING)
		return;
	/* A process that has been replaced ends when its last connection has gone, as these modes would have it. */
	if (proxy_state.handover == HANDOVER_LEAVING && mode != ADMIN_SHUTDOWN_NOW) {
		state.asked = true;
		return;
	}
	if (state.phase == RUNNING)
		process_notify("STOPPING=1");
	state.mode = mode;
	state.clock_began = clock_now();
	/* A suspended pooler reads nothing, so there would be no end to the wait. */
	if (mode == ADMIN_SHUTDOWN_NOW || proxy_state.suspended ||
	    event_add(state.poll, &(struct timeval){.tv_usec = POLL_INTERVAL}) != 0)
		exit_now();
	else if (state.phase == RUNNING && mode != ADMIN_SHUTDOWN_WAIT_FOR_SERVERS && listen_leave_shared_ports())
		enter(FINISHING_HANDSHAKES);
	else
		start_waiting();
}

bool shutdown_begun(void)
{
	return state.phase != RUNNING || (state.asked && proxy_state.handover == HANDOVER_LEAVING);
}

bool shutdown_init(struct loop *loop, struct error *error)
{
	state.loop = loop;
	state.poll = event_new(loop->base, -1, EV_PERSIST, on_poll, NULL);
	return state.poll || error_set(error, "out of memory");
}

void shutdown_destroy(void)
{
	if (state.poll)
		event_free(state.poll);
	state.poll = NULL;
	state.phase = EXITING;
}
