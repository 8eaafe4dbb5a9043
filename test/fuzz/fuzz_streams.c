/* The whole pooler between three clients and their one server, all played from a script over Unix sockets.
 * The first byte chooses a database, and so the features. In each later line the first byte says what happens:
 *   0 1 2  that client sends a message: its type, then its body, in which | stands for a zero byte
 *   3 4 5  client 0, 1 or 2 sends the bytes as they are
 *   6 7 8  client 0, 1 or 2 leaves
 *   s, r   the server sends a message, or bytes as they are
 *   +      the server answers all that it was asked, with the rest of the line as each command tag
 *   !      likewise, but the first request fails, with the rest of the line as SQLSTATE
 *   k      the server closes its connection
 * Whatever the script, every client must be freed once all have left. */
#include "base/log.h"
#include "relay/proxy.h"
#include "wire/build.h"
#include "wire/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CLIENTS = 3, LINES_MAX = 64, SETTLE_TRIES = 100000 };

static const char *const features[] = {
	"",
	"session_state=ignore track_queries=0",
	"session_state=pin auto_prepare=always pipeline_depth=4",
	"session_state=reject auto_prepare=autocommit",
	"pool_mode=session",
	"pool_mode=statement pipeline_depth=4",
};

static struct loop control;
static struct buf ini;
static int listener, clients[CLIENTS];
static struct {
	int fd;
	struct buf in;
	bool greeted, skipping;
	uint8_t status;
} server = {.fd = -1};

static const void *read_file(const char *path, size_t *size)
{
	(void)path;
	*size = buf_len(&ini);
	return buf_bytes(&ini);
}

static void start(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct error error = {0};
	int len = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "fuzz-%d/.s.PGSQL.5432", getpid());

	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	buf_add_text(&ini, "[pgbouncer]\nworkers=1\nauth_type=any\ndefault_pool_size=1\nserver_login_retry=0\n"
	                   "max_prepared_statements=2\nserver_tls_sslmode=disable\ntrack_activity_query_size=40\n"
	                   "pool_mode=transaction\n[databases]\n");
	for (size_t i = 0; i < lengthof(features); i++)
		buf_printf(&ini, "db%zu = host=@fuzz-%d user=app %s\n", i, getpid(), features[i]);
	log_configure(&(struct log_options){.quiet = true}, &error);
	this_loop = &control;

	const struct config *config =
		config_load(&(struct config_source){.path = "ini", .read_file = read_file}, NULL, &error);
	if (!config ||
	    bind(listener, (struct sockaddr *)&address, (socklen_t)(sizeof(sa_family_t) + 1 + (size_t)len)) ||
	    listen(listener, SOMAXCONN) || !loop_init(&control, &error) || !proxy_start(&control, config, &error)) {
		fprintf(stderr, "could not start: %s\n", error.text);
		abort();
	}
	config_drop(config);
}

static void send_and_free(int fd, struct buf *out)
{
	if (fd >= 0 && buf_len(out))
		send(fd, buf_bytes(out), buf_len(out), MSG_NOSIGNAL | MSG_DONTWAIT);
	buf_free(out);
}

static void hang_up(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void close_server(void)
{
	hang_up(&server.fd);
	buf_free(&server.in);
	server.greeted = server.skipping = false;
}

static void greet(void)
{
	struct buf out = {0};

	buf_add(&out, "R\0\0\0\10\0\0\0\0K\0\0\0\14pid_key_", 22);
	build_parameter(&out, "server_version", "15.0");
	build_parameter(&out, "client_encoding", "UTF8");
	build_parameter(&out, "standard_conforming_strings", "on");
	build_parameter(&out, "application_name", "");
	build_ready(&out, server.status = 'I');
	send_and_free(server.fd, &out);
	buf_free(&server.in);
	server.greeted = true;
}

static void do_nothing(struct worker *worker, void *arg)
{
	(void)worker, (void)arg;
}

/* Lets the worker act on what was sent, and reads what it has written. */
static void settle(void)
{
	uint8_t bytes[4096];
	ssize_t len = -1;

	workers_run(do_nothing, NULL);
	workers_run(do_nothing, NULL);
	loop_settle(&control);
	for (int i = 0; i < CLIENTS; i++)
		while (clients[i] >= 0 && recv(clients[i], bytes, sizeof bytes, 0) > 0)
			;
	if (server.fd < 0)
		server.fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	while (server.fd >= 0 && (len = recv(server.fd, bytes, sizeof bytes, 0)) > 0)
		buf_add(&server.in, bytes, (size_t)len);
	/* A cancel request is as long as this, and a startup packet longer. */
	if (len == 0 || (!server.greeted && buf_len(&server.in) == 16))
		close_server();
	else if (!server.greeted && buf_len(&server.in))
		greet();
}

static void answer(struct buf *out, uint8_t request, const char *tag)
{
	static const char columns[] = "T\0\0\0\32\0\1c\0\0\0\0\0\0\0\0\0\0\27\0\4\377\377\377\377\0\0";
	static const char row[] = "D\0\0\0\13\0\1\0\0\0\0017";
	static const char acknowledged[] = "PBC";

	if (strchr(acknowledged, request))
		build_empty(out, (uint8_t)('1' + (strchr(acknowledged, request) - acknowledged)));
	if (request == 'Q' || request == 'D')
		buf_add(out, columns, sizeof columns - 1);
	if (request != 'Q' && request != 'E')
		return;
	buf_add(out, row, sizeof row - 1);
	build_text(out, 'C', tag);
	server.status = strcmp(tag, "BEGIN") == 0 ? 'T' : strcmp(tag, "COMMIT") == 0 ? 'I' : server.status;
}

static void answer_all(const char *text, bool fail)
{
	struct buf out = {0};
	struct message message;

	while (server.greeted &&
	       message_frame(&message, buf_bytes(&server.in), buf_len(&server.in), INT32_MAX) == FRAME_WHOLE) {
		uint8_t type = message.type;

		server.skipping &= type != 'S';
		if (!server.skipping && type && strchr("QPBDECF", type) && fail) {
			build_error(&out, "ERROR", text, "prepared statement \"PGBOUNCER_1\" failed");
			server.skipping = type != 'Q' && type != 'F';
			server.status = server.status == 'I' ? 'I' : 'E';
			fail = false;
		} else if (!server.skipping && type) {
			answer(&out, type, text);
		}
		if (!server.skipping && (type == 'S' || type == 'Q' || type == 'F'))
			build_ready(&out, server.status);
		buf_consume(&server.in, message.size);
	}
	send_and_free(server.fd, &out);
}

static void speak(int fd, const char *text, size_t len, bool framed)
{
	struct buf out = {0};
	size_t mark = 0;

	framed &= len && *text;
	if (framed)
		mark = message_begin(&out, (uint8_t)*text);
	for (size_t i = framed; i < len; i++)
		put_u8(&out, text[i] == '|' ? 0 : (uint8_t)text[i]);
	if (framed)
		message_end(&out, mark);
	send_and_free(fd, &out);
}

static void play(char action, const char *text, size_t len)
{
	int number = action - '0';

	if (number >= 0 && number < 2 * CLIENTS)
		speak(clients[number % CLIENTS], text, len, number < CLIENTS);
	else if (number >= 0 && number < 3 * CLIENTS)
		hang_up(&clients[number % CLIENTS]);
	else if (action == 's' || action == 'r')
		speak(server.greeted ? server.fd : -1, text, len, action == 's');
	else if (action == '+' || action == '!')
		answer_all(text, action == '!');
	else if (action == 'k')
		close_server();
	settle();
}

static int log_in(size_t database)
{
	struct buf out = {0};
	size_t mark = message_begin(&out, 0);
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair))
		abort();
	put_u32(&out, 3 << 16);
	buf_printf(&out, "user%capp%cdatabase%cdb%zu%c%c", 0, 0, 0, database, 0, 0);
	message_end(&out, mark);
	send_and_free(pair[0], &out);
	proxy_accept(pair[1]);
	return pair[0];
}

static void end_all(void)
{
	for (int i = 0; i < CLIENTS; i++)
		hang_up(&clients[i]);
	for (int tries = 0; proxy_state.clients || proxy_state.servers; tries++) {
		if (tries == SETTLE_TRIES)
			abort();
		close_server();
		settle();
	}
	close_server();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buf script = {0};

	if (!size)
		return 0;
	if (!this_loop)
		start();
	for (int i = 0; i < CLIENTS; i++)
		clients[i] = log_in(data[0] % lengthof(features));
	settle();
	buf_add(&script, data, size);
	put_u8(&script, '\n');

	char *line = (char *)buf_bytes(&script) + 1, *last = line + size, *end;
	for (int lines = 0; lines < LINES_MAX && (end = memchr(line, '\n', (size_t)(last - line))); lines++) {
		*end = '\0';
		if (end > line)
			play(*line, line + 1, (size_t)(end - line - 1));
		line = end + 1;
	}
	buf_free(&script);
	end_all();
	return 0;
}
