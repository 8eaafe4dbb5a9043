#include "handover/tunnel.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long one side may take to read its last bytes and close, once the other has closed. */
#define LINGER (30 * USEC_PER_SEC)

struct tunnel {
	struct side {
		struct conn conn;
		struct tunnel *tunnel;
	} inner, outer;
	struct timer end;
	struct list link;
};

static _Thread_local struct list tunnels;
static _Atomic int count;

static struct tunnel *tunnel_of(struct conn *conn)
{
	return container_of(conn, struct side, conn)->tunnel;
}

static struct conn *other_side(struct conn *conn)
{
	struct tunnel *tunnel = tunnel_of(conn);

	return conn == &tunnel->inner.conn ? &tunnel->outer.conn : &tunnel->inner.conn;
}

static void tunnel_free(struct task *task)
{
	struct tunnel *tunnel = container_of(task, struct tunnel, end.task);

	conn_destroy(&tunnel->inner.conn);
	conn_destroy(&tunnel->outer.conn);
	free(tunnel);
	count--;
}

void tunnel_close(struct tunnel *tunnel)
{
	if (!tunnel)
		return;
	conn_close(&tunnel->inner.conn);
	conn_close(&tunnel->outer.conn);
	list_remove(&tunnel->link);
	tunnel->end.task.run = tunnel_free;
	loop_defer_last(this_loop, &tunnel->end.task);
}

static void on_lingered(struct task *task)
{
	tunnel_close(container_of(task, struct tunnel, end.task));
}

/* Whether nothing more can go from this side to the other. */
static bool is_spent(struct conn *from)
{
	struct conn *to = other_side(from);

	return to->broken || (from->ended && conn_written(to));
}

static void close_if_spent(struct conn *conn)
{
	if (is_spent(conn) && is_spent(other_side(conn)))
		tunnel_close(tunnel_of(conn));
}

static void on_input(struct conn *conn)
{
	struct conn *other = other_side(conn);

	conn_write(other, buf_bytes(&conn->in), buf_len(&conn->in));
	buf_consume(&conn->in, buf_len(&conn->in));
	if (conn_congested(other))
		conn_pause(conn);
}

static void on_drained(struct conn *conn)
{
	conn_unpause(other_side(conn));
	close_if_spent(conn);
}

static void on_closed(struct conn *conn, const char *why)
{
	struct tunnel *tunnel = tunnel_of(conn);

	(void)why;
	/* The other process has closed its end, and not just finished writing. */
	conn->broken |= conn == &tunnel->inner.conn && poll(&(struct pollfd){.fd = conn->fd}, 1, 0) > 0;
	conn_finish(other_side(conn));
	loop_defer_until(this_loop, &tunnel->end, this_loop->now + LINGER);
	close_if_spent(conn);
}

struct tunnel *tunnel_new(int *fd)
{
	static const struct conn_ops ops = {.input = on_input, .closed = on_closed, .drained = on_drained};
	struct tunnel *tunnel = calloc(1, sizeof *tunnel);
	int pair[2];

	if (!tunnel || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
		free(tunnel);
		return NULL;
	}
	count++;
	tunnel->inner.tunnel = tunnel->outer.tunnel = tunnel;
	tunnel->end.task.run = on_lingered;
	conn_init(&tunnel->inner.conn, &ops);
	conn_init(&tunnel->outer.conn, &ops);
	list_init(&tunnel->end.task.link);
	if (!tunnels.next)
		list_init(&tunnels);
	list_append(&tunnels, &tunnel->link);
	if (conn_open(&tunnel->inner.conn, pair[0])) {
		*fd = pair[1];
		return tunnel;
	}
	close(pair[1]);
	tunnel_close(tunnel);
	return NULL;
}

void tunnel_start(struct tunnel *tunnel, struct conn *encrypted)
{
	conn_transplant(&tunnel->outer.conn, encrypted);
}

void tunnels_close_all(void)
{
	while (tunnels.next && !list_empty(&tunnels))
		tunnel_close(container_of(tunnels.next, struct tunnel, link));
}

int tunnel_count(void)
{
	return count;
}
