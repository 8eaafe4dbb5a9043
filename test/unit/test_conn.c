/* OpenSSL forbids any further I/O on a session that has had a fatal error. */
#include "net/conn.h"

#include <openssl/ssl.h>
#include <setjmp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

static struct loop loop;
static int writes;

/* Takes the place of the library's, to count the conn's calls. */
int SSL_write(SSL *ssl, const void *buf, int num)
{
	size_t written;

	writes++;
	return SSL_write_ex(ssl, buf, (size_t)num, &written) ? (int)written : -1;
}

/* An anonymous cipher needs no certificate. */
static SSL *new_session(void (*set_role)(SSL *ssl))
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	assert_true(SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION));
	assert_true(SSL_CTX_set_cipher_list(context, "AECDH+AES:@SECLEVEL=0"));
	SSL_CTX_set_read_ahead(context, 1);

	SSL *ssl = SSL_new(context);
	SSL_CTX_free(context);
	set_role(ssl);
	return ssl;
}

static void answer_and_close(struct conn *conn)
{
	assert_int_equal(buf_len(&conn->in), strlen("request"));
	conn_write(conn, "answer", strlen("answer"));
	conn_close(conn);
	loop_stop(&loop);
}

static void on_closed(struct conn *conn, const char *why)
{
	(void)conn;
	fail_msg("closed before the request was seen: %s", why ? why : "by the peer");
}

static void stop(struct mail *mail)
{
	(void)mail;
	loop_stop(&loop);
}

/* Serves the sockets that are ready now. */
static void run_one_pass(void)
{
	static struct mail mail = {.run = stop};

	loop_post(&loop, &mail);
	loop_run(&loop);
}

/* Returns how often the conn wrote to a session that brought it a request and then these raw bytes. */
static int writes_after(const void *bytes, size_t len)
{
	static const struct conn_ops ops = {.input = answer_and_close, .closed = on_closed};
	SSL *peer = new_session(SSL_set_connect_state);
	struct conn conn = {0};
	int ends[2];

	assert_true(loop_init(&loop, &(struct error){0}));
	this_loop = &loop;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	SSL_set_fd(peer, ends[1]);
	conn_init(&conn, &ops);
	assert_true(conn_open(&conn, ends[0]));
	conn_start_tls(&conn, new_session(SSL_set_accept_state));
	while (SSL_do_handshake(peer) != 1)
		run_one_pass();

	assert_true(SSL_write_ex(peer, "request", strlen("request"), &(size_t){0}));
	assert_int_equal(write(ends[1], bytes, len), len);
	writes = 0;
	loop_run(&loop);

	conn_destroy(&conn);
	loop_destroy(&loop);
	SSL_free(peer);
	close(ends[1]);
	buf_cache_drain();
	return writes;
}

static void test_nothing_is_written_after_a_fatal_error(void **state)
{
	static const uint8_t damaged_record[5 + 64] = {SSL3_RT_APPLICATION_DATA, 3, 3, 0, 64};

	(void)state;
	assert_int_equal(writes_after("", 0), 1);
	assert_int_equal(writes_after(damaged_record, sizeof damaged_record), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(test_nothing_is_written_after_a_fatal_error)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
