/* conn.h: a buffered socket, plain or TLS, on the calling thread's loop.
 * Reading:   `input` finds new bytes in `in` and consumes what it can use. It runs again when more arrive, or after
 *            conn_schedule. Pointers into `in` last until the callback returns. An idle conn holds no buffer.
 * Writing:   append to conn_output(). It is written at the end of the loop's pass.
 * Callbacks: come only from the loop, never from inside these functions. The owner may swap `ops` at any time.
 * Ownership: after conn_close the struct must last until the end of the pass (loop_defer_last); then conn_destroy. */
#pragma once

#include <event2/event_struct.h>

#include "base/buf.h"
#include "net/address.h"
#include "net/loop.h"

struct conn;
struct ssl_st;

struct conn_ops {
	void (*input)(struct conn *conn);
	/* The peer closed (`why` is NULL), or I/O, TLS or an allocation failed. Reading has stopped. Comes after
	 * `input` has seen all that arrived. The owner closes the conn. */
	void (*closed)(struct conn *conn, const char *why);
	/* Optional: conn_connecting or conn_start_tls has succeeded. */
	void (*established)(struct conn *conn);
	/* Optional: output that the socket had refused is now all written. */
	void (*drained)(struct conn *conn);
};

/* Whoever feeds a conn stops at this much unwritten output, and goes on at `drained`. */
enum { CONN_HIGH_WATER = 256 * 1024, CONN_DIRECT_MIN = 32 * 1024, CONN_HAND_OVER_MIN = 1024 * 1024 };

/* What a socket would tell, had its encryption not stayed with an earlier process; see handover/tunnel.h. */
struct tunnelled {
	struct address local;
	char tls[];
};

struct conn {
	const struct conn_ops *ops;
	struct ssl_st *ssl; /* NULL without TLS; not to be used while `handshaking` */
	struct cipher *cipher;
	struct tunnelled *tunnelled; /* owned, or NULL */
	struct buf in, out;
	struct list dirty;
	struct task again;
	struct task impatient; /* ends conn_gather */
	int fd;                /* -1 when closed */
	bool borrowed : 1;     /* `in` points into the loop's scratch space */
	bool paused : 1;       /* the owner wants no input */
	bool watching : 1;     /* `readable` is added */
	bool blocked : 1;      /* `writable` is added */
	bool connecting : 1;   /* waiting for connect() */
	bool handshaking : 1;  /* waiting for TLS */
	bool ended : 1;        /* nothing more will be read */
	bool broken : 1;       /* nothing more can be written */
	bool gathering : 1;    /* the socket's low-water mark is raised */
	bool corked : 1;       /* output is kept back */
	bool finishing : 1;    /* shut the write side once the output is written */
	uint16_t openings;     /* tells one socket from the next */
	struct event *writable;
	struct event readable;
};

/* Prepares a zeroed conn that has no socket yet. */
void conn_init(struct conn *conn, const struct conn_ops *ops);
/* Takes a connected, non-blocking socket and starts reading. The conn may be new or closed, even inside its own
 * callback; old input is discarded. On failure the socket is closed. */
bool conn_open(struct conn *conn, int fd);
/* As conn_open, for a socket whose connect() is under way. Ends in `established` or `closed`. */
bool conn_connecting(struct conn *conn, int fd);
/* Takes `ssl`, already in accept or connect state. Pending output is first written in the clear. Unconsumed input is
 * taken as the start of the handshake (direct TLS), so refuse it first where it must not be.
 * Ends in `established` or `closed`. */
void conn_start_tls(struct conn *conn, struct ssl_st *ssl);
/* Writes what the socket takes at once, then closes it. No callback follows. Harmless on a closed conn. */
void conn_close(struct conn *conn);
void conn_destroy(struct conn *conn);
/* Writes what the socket takes at once, and returns whether nothing is left that could still be written. */
bool conn_written(struct conn *conn);
/* Writes all output, then shuts the write side. Reading goes on until the peer closes. */
void conn_finish(struct conn *conn);

/* While paused the socket is not read, so `in` stays where it is once the running callback has returned. */
void conn_pause(struct conn *conn);
void conn_unpause(struct conn *conn);
/* While corked, output is not written at the end of the pass. conn_finish uncorks. */
void conn_cork(struct conn *conn, bool corked);
/* Lets so many bytes gather in a TCP socket before it is read again, for a millisecond at most. 0 ends that. */
void conn_gather(struct conn *conn, size_t bytes);
/* Moves `in` out of the loop's scratch space now, for a reader that outlasts the callback. */
bool conn_keep_input(struct conn *conn);
/* Use conn_write and conn_pass. */
void conn_write_long(struct conn *conn, const void *bytes, size_t len);
bool conn_hand_over(struct conn *conn, struct conn *from, size_t len);

/* Between these two a conn is on no loop, and may pass to another thread. */
void conn_detach(struct conn *conn);
bool conn_attach(struct conn *conn);
/* These two leave a conn closed without a word to its peer. The first returns a plain socket and drops both buffers.
 * The second gives the socket, its TLS and its unwritten output to a conn that has none, and drops the input. */
int conn_give_up(struct conn *conn);
void conn_transplant(struct conn *to, struct conn *from);

static inline struct buf *conn_output(struct conn *conn)
{
	if (list_empty(&conn->dirty) && conn->fd >= 0)
		list_append(&this_loop->dirty, &conn->dirty);
	return &conn->out;
}

/* Appends to the output. A long run is worth a write of its own, straight from `bytes`, to save copying it. */
static inline void conn_write(struct conn *conn, const void *bytes, size_t len)
{
	if (len >= CONN_DIRECT_MIN)
		conn_write_long(conn, bytes, len);
	else
		buf_add(conn_output(conn), bytes, len);
}

/* Writes the last `len` bytes that were consumed from another's input. To copy megabytes would stall the thread, so
 * they take their buffer with them, which ends all pointers into that input. */
static inline void conn_pass(struct conn *conn, struct conn *from, size_t len)
{
	if (len < CONN_HAND_OVER_MIN || !conn_hand_over(conn, from, len))
		conn_write(conn, buf_bytes(&from->in) - len, len);
}

/* Runs `input` later in this pass. */
static inline void conn_schedule(struct conn *conn)
{
	if (conn->fd >= 0)
		loop_defer(this_loop, &conn->again);
}

static inline bool conn_congested(const struct conn *conn)
{
	return conn->blocked && buf_len(&conn->out) >= CONN_HIGH_WATER;
}

/* For the loop: writes a dirty conn's output. */
void conn_flush(struct conn *conn);
enum { CONN_SCRATCH = 256 * 1024 };
