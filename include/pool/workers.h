/* workers.h: what all threads share: the state of the process, and the set of workers. */
#pragma once

#include "pool/events.h"
#include "pool/worker.h"

enum proxy_shutdown {
	PROXY_RUNNING,
	PROXY_WAIT_FOR_CLIENTS, /* only console logins are accepted */
	PROXY_WAIT_FOR_SERVERS, /* also, no client gets a server: it is closed when it asks for one */
	PROXY_DRAIN,            /* as WAIT_FOR_CLIENTS, and each client is closed at its next transaction boundary */
};

/* Where the process stands in a hand-over; see handover/handover.h. */
enum proxy_handover {
	HANDOVER_NONE,
	HANDOVER_FROZEN, /* another process decides on the limits, so a server is opened only in a slot that it lends */
	HANDOVER_LEAVING, /* also, each client goes to that process as soon as it is at rest */
};

/* Any thread may read these. After changing one of the first three, call proxy_review. */
struct proxy_state {
	atomic_bool paused;    /* clients queue, and servers are closed as they fall idle */
	atomic_bool suspended; /* no new request is read, except from the console */
	_Atomic enum proxy_shutdown shutdown;
	_Atomic enum proxy_handover handover;
	_Atomic int clients; /* every open client socket, including logins and the console */
	usec_t started;      /* since 1970; set before the workers start */
	_Atomic int consoles;
	_Atomic int servers; /* every server slot in use */
	_Atomic int cancels; /* on their way out; one may outlive both its client and its server's slot */
};
extern struct proxy_state proxy_state;

/* Any thread. */
struct loop *proxy_control_loop(void);
unsigned proxy_worker_count(void);
struct worker *proxy_worker(unsigned index);

/* The rest is for the control thread. */

/* The current snapshots, borrowed until the next workers_set_config. */
const struct config *proxy_config(void);
struct tls_contexts *proxy_tls(void);
/* Holds the config and takes the contexts, in place of the present ones. Accepts NULL. Each worker goes on with its
 * own until it calls worker_take_config. */
void workers_set_config(const struct config *config, struct tls_contexts *tls);
/* On a worker, while the control thread waits for it. */
void worker_take_config(struct worker *worker);

/* After a failure the process must exit, without workers_stop. */
bool workers_start(struct loop *control, const struct pool_events *events, struct error *error);
/* Ends the threads and runs the mail that is left. Others may post to their loops until workers_free. */
void workers_stop(void);
void workers_free(void);

/* Runs `visit` on each worker's thread, one worker after another, and returns when the last has finished. The visitor
 * may read and change that worker's structures and, without a lock, the caller's. Workers never wait for the control
 * thread, so this cannot deadlock; do not call it with the registry locked. */
void workers_run(void (*visit)(struct worker *worker, void *arg), void *arg);
