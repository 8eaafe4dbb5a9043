/* The life of a login: its memory, its input and its place under the limits. */
#include "login/state.h"
#include "pool/workers.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { UNPLACED_ALWAYS_KEPT = 32 };
/* Together more than the process's own descriptors and those that the listeners hold back. */
enum { SPARE_DESCRIPTORS = 48, SPARE_PER_WORKER = 4, SPARE_SHARE = 8 };

static const char no_place[] = "no more connections allowed (max_client_conn)";
static _Atomic int places;
static _Thread_local struct list unplaced; /* oldest first */
static _Thread_local int unplaced_count;

static bool read_next(struct login *login)
{
	switch (login->step) {
	case LOGIN_PROXY_HEADER:
		return login_read_proxy_header(login);
	case LOGIN_STARTUP:
		return login_read_startup(login);
	case LOGIN_NOTHING:
		/* Reading goes on, to notice a client that leaves, unless it sends too much. */
		if (buf_len(&login->client->conn.in) > LOGIN_MESSAGE_MAX)
			login_refuse(login, "too much data before login");
		return false;
	default:
		return login_read_password(login);
	}
}

static void on_input(struct conn *conn)
{
	struct client *client = container_of(conn, struct client, conn);

	while (client->login && buf_len(&conn->in) && read_next(client->login))
		continue;
}

static void on_closed(struct conn *conn, const char *why)
{
	struct client *client = container_of(conn, struct client, conn);
	const struct login *login = client->login;

	/* `pgtally --health` asks for GSS encryption, reads the refusal and hangs up. */
	client->is_probe = !why && login && login->asked_gss && !login->asked_tls && login->step == LOGIN_STARTUP;
	client_close(client, "%s", why ? why : "client unexpected eof");
}

static void on_established(struct conn *conn)
{
	login_tls_established(container_of(conn, struct client, conn)->login);
}

static const struct conn_ops login_ops = {.input = on_input, .closed = on_closed, .established = on_established};

static void leave_unplaced(struct login *login)
{
	unplaced_count -= !list_empty(&login->unplaced);
	list_remove(&login->unplaced);
}

/* No limit counts a connection that has not said what it wants, so such connections could take the descriptors that
 * servers need. When few are left, each new one displaces the oldest. */
static void make_room(void)
{
	struct rlimit limit;

	if (unplaced_count <= UNPLACED_ALWAYS_KEPT || getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;

	rlim_t spare =
		SPARE_DESCRIPTORS + (rlim_t)SPARE_PER_WORKER * proxy_worker_count() + limit.rlim_cur / SPARE_SHARE;
	while (unplaced_count > UNPLACED_ALWAYS_KEPT &&
	       (rlim_t)proxy_state.clients + (rlim_t)proxy_state.servers + spare > limit.rlim_cur)
		login_refuse(container_of(unplaced.next, struct login, unplaced), "too many unfinished logins");
}

void login_start(struct client *client)
{
	struct login *login = calloc(1, sizeof(*login));

	client->conn.ops = &login_ops;
	if (!login) {
		client_close(client, "out of memory");
		return;
	}
	if (!unplaced.next)
		list_init(&unplaced);
	make_room();
	list_append(&unplaced, &login->unplaced);
	unplaced_count++;
	login->client = client;
	login->step = config_expects_proxy_header(this_worker->config, &client->address.any) ? LOGIN_PROXY_HEADER
	                                                                                     : LOGIN_STARTUP;
	client->login = login;
}

void login_free(struct client *client)
{
	struct login *login = client->login;

	if (!login)
		return;
	client->login = NULL;
	leave_unplaced(login);
	if (login->placed)
		atomic_fetch_sub(&places, 1);
	if (login->lookup)
		lookup_abandon(login->lookup);
	if (login->check)
		check_abandon(login->check);
	server_secret_free(&login->proven);
	scram_server_free(&login->scram);
	config_drop(login->config);
	free(login->packet);
	free(login);
}

bool login_take_place(struct login *login)
{
	int limit = login->config->settings.max_client_conn;

	if (!count_reserve(&places, limit)) {
		login_refuse(login, "%s", no_place);
		return false;
	}
	login->placed = true;
	leave_unplaced(login);
	return true;
}

void login_count(struct database *database, struct user *user, int change)
{
	database->clients += change;
	user->clients += change;
	places += database->is_console ? 0 : change;
}

const char *login_count_in(struct client *client)
{
	if (!client->is_console && !count_reserve(&places, worker_settings()->max_client_conn))
		return no_place;

	const char *refusal = count_in_database_and_user(client);
	places -= refusal && !client->is_console;
	return refusal;
}

/* Admission hands the login's place to the client. */
void login_client_closed(struct client *client)
{
	if (client->counted && !client->is_console)
		atomic_fetch_sub(&places, 1);
}

const char *login_database_name(const struct client *client)
{
	return client->login && *client->login->database ? client->login->database : "(nodb)";
}

const char *login_user_name(const struct client *client)
{
	return client->login && *client->login->user ? client->login->user : "(nouser)";
}

void login_misconfigured(struct login *login, const char *format, ...)
{
	struct error cause;
	va_list args;

	va_start(args, format);
	(void)vsnprintf(cause.text, sizeof(cause.text), format, args);
	va_end(args);
	client_log(login->client, LEVEL_ERROR, "%s", cause.text);
	login_refuse(login, "bouncer config error");
}

void login_expect(struct login *login, enum login_step step)
{
	login->step = step;
	if (buf_len(&login->client->conn.in))
		conn_schedule(&login->client->conn);
}

bool login_set_secret(struct login *login, const char *secret)
{
	server_secret_free(&login->proven);
	if (!secret)
		return true;
	login->proven.secret = strdup(secret);
	if (login->proven.secret)
		return true;
	login_refuse(login, "out of memory");
	return false;
}
