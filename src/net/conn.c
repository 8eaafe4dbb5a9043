#include "net/conn.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hot.h"
#include "net/handshake.h"
#include "net/socket.h"

/* Unconsumed input up to this size is copied in front of the next read. */
enum { CARRY_MAX = 8 * 1024 };

static const char no_memory[] = "out of memory";

static void on_readable(evutil_socket_t fd, short what, void *arg);
static void on_writable(evutil_socket_t fd, short what, void *arg);

static bool update_watch(struct conn *conn)
{
	bool stepping = conn->cipher && conn->cipher->step;
	bool wanted = conn->fd >= 0 && !conn->paused && !conn->ended && !conn->connecting && !stepping;

	if (wanted == conn->watching)
		return true;
	if (wanted ? event_add(&conn->readable, NULL) : event_del(&conn->readable))
		return false;
	conn->watching = wanted;
	/* The handshake's last read may have taken application data with it, which the socket will not announce. */
	if (wanted && conn->cipher && !conn->handshaking && cipher_has_input(conn->cipher))
		event_active(&conn->readable, EV_READ, 0);
	return true;
}

static HOT bool set_blocked(struct conn *conn, bool blocked)
{
	if (blocked == conn->blocked)
		return true;
	if (blocked && !conn->writable)
		conn->writable = event_new(this_loop->base, conn->fd, EV_WRITE | EV_PERSIST, on_writable, conn);
	if (!conn->writable || (blocked ? event_add(conn->writable, NULL) : event_del(conn->writable)))
		return false;
	conn->blocked = blocked;
	return true;
}

static void report_closed(struct conn *conn, const char *why)
{
	conn->ended = true;
	if (why) {
		conn->broken = true;
		set_blocked(conn, false);
	}
	update_watch(conn);
	conn->ops->closed(conn, why);
}

static void drop_input(struct conn *conn)
{
	if (conn->borrowed)
		conn->in = (struct buf){0};
	else
		buf_free(&conn->in);
	conn->borrowed = false;
}

bool conn_keep_input(struct conn *conn)
{
	struct buf kept = {0};

	if (!conn->borrowed)
		return true;
	buf_add(&kept, buf_bytes(&conn->in), buf_len(&conn->in));
	conn->in = kept;
	conn->borrowed = false;
	return !kept.failed;
}

static HOT void deliver(struct conn *conn)
{
	conn->ops->input(conn);
	if (!buf_len(&conn->in))
		drop_input(conn);
	else if (!conn_keep_input(conn) && conn->fd >= 0)
		report_closed(conn, no_memory);
}

static void on_again(struct task *task)
{
	deliver(container_of(task, struct conn, again));
}

/* Makes `in` ready to be read into, at its tail. */
static bool make_room(struct conn *conn)
{
	size_t carried = buf_len(&conn->in);

	if (carried > CARRY_MAX)
		return buf_reserve(&conn->in, CONN_SCRATCH);
	if (conn->in.data) {
		memcpy(this_loop->scratch, buf_bytes(&conn->in), carried);
		buf_free(&conn->in);
	}
	conn->in = (struct buf){.data = this_loop->scratch, .tail = (uint32_t)carried, .cap = CONN_SCRATCH};
	conn->borrowed = true;
	return true;
}

static enum cipher_result receive(struct conn *conn, size_t *len, struct error *error)
{
	uint8_t *room = conn->in.data + conn->in.tail;
	size_t size = conn->borrowed ? CONN_SCRATCH - conn->in.tail : CONN_SCRATCH;

	if (conn->cipher) {
		enum cipher_result result = cipher_read(conn->cipher, room, size, len, error);

		if (buf_len(&conn->cipher->sealed))
			conn_output(conn);
		return result;
	}

	ssize_t got = socket_read(conn->fd, room, size);
	*len = got > 0 ? (size_t)got : 0;
	if (got >= 0)
		return got ? CIPHER_OK : CIPHER_EOF;
	if (errno == EAGAIN || errno == EINTR)
		return CIPHER_AGAIN;
	error_set(error, "%s", strerror(errno));
	return CIPHER_FAILED;
}

static void read_input(struct conn *conn)
{
	struct error error;
	size_t len;
	uint32_t opening = conn->openings;

	if (!make_room(conn)) {
		/* Writing still works, so the owner can tell the peer why. */
		conn->ended = true;
		update_watch(conn);
		conn->ops->closed(conn, no_memory);
		return;
	}

	enum cipher_result result = receive(conn, &len, &error);
	conn->in.tail += (uint32_t)len;
	conn->broken |= result == CIPHER_FAILED; /* OpenSSL allows no more calls, even for what was read before */
	if (len)
		deliver(conn);
	else if (!conn_keep_input(conn)) {
		error_set(&error, no_memory);
		result = CIPHER_FAILED;
	}
	if (result >= CIPHER_EOF && conn->fd >= 0 && conn->openings == opening)
		report_closed(conn, result == CIPHER_EOF ? NULL : error.text);
}

static void on_handshake_step(void *owner, enum cipher_result result, const char *error)
{
	struct conn *conn = owner;

	conn_output(conn);
	conn->handshaking = result != CIPHER_OK;
	if (result >= CIPHER_EOF)
		report_closed(conn, result == CIPHER_EOF ? "connection closed during the TLS handshake" : error);
	else if (!update_watch(conn))
		report_closed(conn, no_memory);
	else if (result == CIPHER_OK && conn->ops->established)
		conn->ops->established(conn);
}

static void continue_handshake(struct conn *conn)
{
	/* The socket is not watched during a step. Watching it anew also finds input that the last step has left. */
	event_del(&conn->readable);
	conn->watching = false;
	handshake_continue(conn->cipher, on_handshake_step, conn);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct conn *conn = arg;

	(void)fd, (void)what;
	loop_tick(this_loop);
	if (conn->handshaking)
		continue_handshake(conn);
	else if (conn->watching)
		read_input(conn);
}

/* Returns 0 when all is written, or an errno value. */
static HOT int send_buf(struct conn *conn, struct buf *buf)
{
	if (!buf_len(buf))
		return 0;

	ssize_t sent = socket_write(conn->fd, buf_bytes(buf), buf_len(buf));
	if (sent < 0)
		return errno == EINTR ? EAGAIN : errno;
	buf_consume(buf, (size_t)sent);
	return buf_len(buf) ? EAGAIN : 0;
}

static int send_sealed(struct conn *conn)
{
	struct cipher *cipher = conn->cipher;
	int result;

	do {
		if (!conn->handshaking && !cipher_seal(cipher, &conn->out)) {
			conn->broken = true;
			return EPROTO;
		}
		if (conn->finishing && !conn->handshaking && !buf_len(&conn->out))
			cipher_finish(cipher);
		result = send_buf(conn, &cipher->sealed);
		if (!result)
			buf_free(&cipher->sealed);
	} while (!result && !conn->handshaking && buf_len(&conn->out));
	return result;
}

static HOT int send_output(struct conn *conn)
{
	int result = conn->cipher ? send_sealed(conn) : send_buf(conn, &conn->out);

	if (!buf_len(&conn->out))
		buf_free(&conn->out);
	return result;
}

static void write_output(struct conn *conn)
{
	bool was_blocked = conn->blocked;
	int result = send_output(conn);

	if (!set_blocked(conn, result == EAGAIN)) {
		report_closed(conn, no_memory);
	} else if (result == 0) {
		if (conn->finishing)
			shutdown(conn->fd, SHUT_WR);
		if (was_blocked && conn->ops->drained)
			conn->ops->drained(conn);
	} else if (result != EAGAIN) {
		/* A peer that has gone may have said why, so let reading find the end if it is going to. */
		conn->broken = true;
		buf_free(&conn->out);
		if (!conn->watching || (result != EPIPE && result != ECONNRESET))
			report_closed(conn, strerror(result));
	}
}

void conn_flush(struct conn *conn)
{
	if (conn->broken)
		buf_free(&conn->out);
	else if (conn->out.failed)
		report_closed(conn, no_memory);
	else if (!conn->blocked && !conn->corked)
		write_output(conn);
}

static void finish_connecting(struct conn *conn)
{
	int cause = socket_error(conn->fd);

	conn->connecting = false;
	if (cause || !set_blocked(conn, false) || !update_watch(conn)) {
		report_closed(conn, cause ? strerror(cause) : no_memory);
		return;
	}
	conn_output(conn);
	if (conn->ops->established)
		conn->ops->established(conn);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct conn *conn = arg;

	(void)fd, (void)what;
	loop_tick(this_loop);
	if (conn->connecting)
		finish_connecting(conn);
	else if (conn->out.failed)
		report_closed(conn, no_memory);
	else
		write_output(conn);
}

void conn_write_long(struct conn *conn, const void *bytes, size_t len)
{
	size_t sent = 0;

	if (!conn->cipher && !conn->blocked && !conn->out.failed && conn->fd >= 0 && send_buf(conn, &conn->out) == 0) {
		ssize_t result = socket_write(conn->fd, bytes, len);

		sent = result > 0 ? (size_t)result : 0;
	}
	if (sent < len)
		buf_add(conn_output(conn), (const uint8_t *)bytes + sent, len - sent);
}

bool conn_hand_over(struct conn *conn, struct conn *from, size_t len)
{
	struct buf whole = from->in, rest = {0};

	if (buf_len(&whole) > len || conn->fd < 0 || conn->broken || conn->out.failed)
		return false;
	if (!conn->blocked)
		send_output(conn);
	if (buf_len(&conn->out))
		return false;
	buf_add(&rest, buf_bytes(&whole), buf_len(&whole));
	if (rest.failed)
		return false;
	from->in = rest;
	buf_free(&conn->out);
	*conn_output(conn) = (struct buf){whole.data, whole.head - (uint32_t)len, whole.head, whole.cap, false};
	return true;
}

void conn_gather(struct conn *conn, size_t bytes)
{
	int mark = bytes ? (int)(bytes < CONN_SCRATCH ? bytes : CONN_SCRATCH) : 1;

	if (!bytes && !conn->gathering)
		return;
	setsockopt(conn->fd, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
	conn->gathering = bytes;
	if (bytes)
		loop_defer_later(this_loop, &conn->impatient);
	else
		list_remove(&conn->impatient.link);
}

static void on_impatient(struct task *task)
{
	conn_gather(container_of(task, struct conn, impatient), 0);
}

void conn_init(struct conn *conn, const struct conn_ops *ops)
{
	conn->ops = ops;
	conn->fd = -1;
	conn->again.run = on_again;
	conn->impatient.run = on_impatient;
	list_init(&conn->dirty);
	list_init(&conn->impatient.link);
	list_init(&conn->again.link);
}

bool conn_attach(struct conn *conn)
{
	event_assign(&conn->readable, this_loop->base, conn->fd, EV_READ | EV_PERSIST, on_readable, conn);
	return update_watch(conn);
}

void conn_detach(struct conn *conn)
{
	conn_gather(conn, 0);
	event_del(&conn->readable);
	if (conn->writable)
		event_free(conn->writable);
	conn->writable = NULL;
	conn->watching = conn->blocked = false;
	list_remove(&conn->dirty);
	list_remove(&conn->again.link);
}

int conn_give_up(struct conn *conn)
{
	int fd = conn->fd;

	conn_detach(conn);
	buf_consume(&conn->in, buf_len(&conn->in));
	buf_free(&conn->out);
	conn->fd = -1;
	return fd;
}

void conn_transplant(struct conn *to, struct conn *from)
{
	to->out = from->out;
	to->ssl = from->ssl;
	to->cipher = from->cipher;
	from->out = (struct buf){0};
	from->ssl = NULL;
	from->cipher = NULL;
	to->fd = conn_give_up(from);
	conn_output(to)->failed |= !conn_attach(to);
}

static bool take_socket(struct conn *conn, int fd, bool connecting)
{
	drop_input(conn);
	buf_free(&conn->out);
	conn->fd = fd;
	conn->openings++;
	conn->connecting = connecting;
	conn->paused = conn->handshaking = conn->ended = conn->broken = conn->finishing = false;
	if (conn_attach(conn) && set_blocked(conn, connecting))
		return true;
	conn_close(conn);
	return false;
}

bool conn_open(struct conn *conn, int fd)
{
	return take_socket(conn, fd, false);
}

bool conn_connecting(struct conn *conn, int fd)
{
	return take_socket(conn, fd, true);
}

void conn_start_tls(struct conn *conn, struct ssl_st *ssl)
{
	struct cipher *cipher = cipher_new(ssl, conn->fd);

	if (cipher) {
		cipher->sealed = conn->out;
		conn->out = (struct buf){0};
		buf_add(&cipher->received, buf_bytes(&conn->in), buf_len(&conn->in));
		conn->cipher = cipher;
		conn->ssl = ssl;
		conn->handshaking = true;
		event_active(&conn->readable, EV_READ, 0);
	}
	buf_consume(&conn->in, buf_len(&conn->in));
	if (!cipher || cipher->received.failed)
		conn_output(conn)->failed = true;
}

void conn_cork(struct conn *conn, bool corked)
{
	conn->corked = corked;
	conn_output(conn);
}

void conn_finish(struct conn *conn)
{
	conn->finishing = true;
	conn_cork(conn, false);
}

void conn_close(struct conn *conn)
{
	if (conn->fd < 0)
		return;
	/* A failed handshake has left an alert to send. */
	if (conn->handshaking)
		send_buf(conn, &conn->cipher->sealed);
	else if (!conn->broken && !conn->connecting && !conn->out.failed) {
		conn->finishing = true;
		send_output(conn);
	}
	conn_detach(conn);
	if (conn->cipher && conn->cipher->step)
		handshake_abandon(conn->cipher->step);
	else if (conn->cipher)
		cipher_free(conn->cipher);
	conn->cipher = NULL;
	conn->ssl = NULL;
	close(conn->fd);
	conn->fd = -1;
	buf_free(&conn->out);
}

void conn_destroy(struct conn *conn)
{
	conn_close(conn);
	drop_input(conn);
	buf_free(&conn->out);
	free(conn->tunnelled);
}

bool conn_written(struct conn *conn)
{
	return conn->fd < 0 || conn->broken || conn->connecting || conn->out.failed || send_output(conn) != EAGAIN;
}

void conn_pause(struct conn *conn)
{
	conn->paused = true;
	update_watch(conn);
}

void conn_unpause(struct conn *conn)
{
	if (!conn->paused)
		return;
	conn->paused = false;
	if (!update_watch(conn))
		conn_output(conn)->failed = true;
}
