/* proxy.h: the pooler as the control thread drives it. Threads: the control thread, unless noted. */
#pragma once

#include "config/config.h"
#include "net/loop.h"

struct console_request;
struct tls_contexts;
struct worker;

enum proxy_shutdown {
	PROXY_RUNNING,
	PROXY_WAIT_FOR_CLIENTS, /* only console logins are accepted */
	PROXY_WAIT_FOR_SERVERS, /* also, no client gets a server: it is closed when it asks for one */
	PROXY_DRAIN,            /* as WAIT_FOR_CLIENTS, and each client is closed at its next transaction boundary */
};

/* Any thread may read these. After changing one, call proxy_review. */
struct proxy_state {
	atomic_bool paused;    /* clients queue, and servers are closed as they fall idle */
	atomic_bool suspended; /* no new request is read, except from the console */
	_Atomic enum proxy_shutdown shutdown;
	_Atomic int clients; /* every open client socket, including logins and the console */
	_Atomic int consoles;
	_Atomic int servers; /* every server slot in use */
};
extern struct proxy_state proxy_state;

/* Starts the workers, with `control` as the control thread's loop. Holds the config. After a failure the process
 * must exit, without proxy_stop. */
bool proxy_start(struct loop *control, const struct config *config, struct error *error);
/* All or nothing. When it returns, every worker uses the new snapshot. */
bool proxy_configure(const struct config *config, struct error *error);
/* Closes every connection, ends the threads and frees everything. Call after loop_run has returned. */
void proxy_stop(void);
/* Gives an accepted, non-blocking socket to the worker with the fewest clients. */
void proxy_accept(int fd);
/* Has every pool act now on changed flags: those above and those of struct database. */
void proxy_review(void);

/* The current snapshots, borrowed until the next proxy_configure. */
const struct config *proxy_config(void);
struct tls_contexts *proxy_tls(void);
/* Any thread. */
struct loop *proxy_control_loop(void);
unsigned proxy_worker_count(void);
struct worker *proxy_worker(unsigned index);

/* Runs `visit` on each worker's thread, one worker after another, and returns when the last has finished. The visitor
 * may read and change that worker's structures and, without a lock, the caller's. Workers never wait for the control
 * thread, so this cannot deadlock; do not call it with the registry locked. */
void workers_run(void (*visit)(struct worker *worker, void *arg), void *arg);
