/* A search makes up to three rounds of the host list. In the first, an endpoint that stays silent for SHORT_WAIT is
 * passed over while others remain. The second gives such hosts the whole of server_connect_timeout. The third is for
 * prefer-standby, and takes any host that was refused only for its role.
 * With a URL it does as libpq does: it waits for each host in full, and ends at the first that refuses the login. */
#include "dial/search.h"

#include "auth/secret.h"
#include "link/server.h"
#include "link/server_host.h"
#include "net/tls.h"
#include "wire/build.h"

#include <event2/event.h>

#define SHORT_WAIT (2 * USEC_PER_SEC)
#define PASSWORD_WAIT (15 * USEC_PER_SEC) /* if there is no server_connect_timeout */
#define SQLSTATE_CANNOT_CONNECT "08001"

static void try_next_host(struct search *search);

static uint64_t host_bit(const struct search *search)
{
	return UINT64_C(1) << search->host;
}

static bool from_url(const struct search *search)
{
	return search->config->settings.url.user != NULL;
}

static bool in_written_order(const struct search *search)
{
	return from_url(search) && search->entry->load_balance_hosts == LOAD_BALANCE_DISABLE;
}

static bool at_writer(const struct search *search)
{
	return endpoint_equal(&search->attempt.transport.endpoint, &search->writer.endpoint);
}

unsigned search_rank(const struct search *search)
{
	if (search->entry->target_session_attrs == SESSION_ATTRS_ANY && in_written_order(search))
		return (unsigned)search->host;
	return search->round == ROUND_ANY_ROLE;
}

static void wait_at_most(struct search *search, usec_t wait)
{
	if (wait)
		event_add(search->timer, &(struct timeval){wait / USEC_PER_SEC, wait % USEC_PER_SEC});
	else
		event_del(search->timer);
}

static void set_timer(struct search *search, bool may_hurry)
{
	usec_t wait = search->config->settings.server_connect_timeout;
	bool alternatives = search->position < search->entry->host_count || !locator_exhausted(&search->locator);

	search->hurried = may_hurry && alternatives && search->round == ROUND_QUICK && !from_url(search) &&
	                  (!wait || wait > SHORT_WAIT);
	wait_at_most(search, search->hurried ? SHORT_WAIT : wait);
}

/* A server's own answer says more than a failure to reach one, and one that is starting is worth waiting for. */
static void keep_failure(struct search *search, const char *sqlstate, const char *text)
{
	if (*search->sqlstate && (!*sqlstate || !strcmp(search->sqlstate, "57P03")))
		return;
	error_set(&search->failure, "%s", text);
	memcpy(search->sqlstate, sqlstate, strlen(sqlstate) + 1);
}

static void count_failure(const struct search *search, const char *sqlstate, const char *text)
{
	if (search->server)
		server_host_failed(search->server, sqlstate, search->attempt.handshake.routine, text);
}

static void note_failure(struct search *search, const char *sqlstate, const char *text)
{
	const struct config_host *host = search_host(search);

	count_failure(search, sqlstate, text);
	if (search->server && (search->entry->host_count > 1 || search->locator.count > 1))
		server_log(search->server, LEVEL_LOG, "passing over host %s port %d: %s", host->name, host->port, text);
	keep_failure(search, sqlstate, text);
}

void search_hang_up(struct search *search)
{
	if (search->attempt.handshake.phase >= PHASE_AUTHENTICATED)
		build_empty(conn_output(search->conn), 'X');
	conn_close(search->conn);
	attempt_clear(&search->attempt);
}

/* Ends the search with hosts still untried. */
static void stop(struct search *search, const char *sqlstate, const char *text)
{
	*search->sqlstate = '\0';
	keep_failure(search, sqlstate, text);
	search_hang_up(search);
	search->ended(search, false);
}

/* False if it has failed already. */
static bool try_endpoint(struct search *search)
{
	struct attempt *attempt = &search->attempt;
	const struct endpoint *endpoint = &attempt->transport.endpoint;

	if (search->server) {
		search->server->address = (struct address){.any.sa_family = AF_UNIX};
		if (endpoint->any.sa_family != AF_UNIX)
			memcpy(&search->server->address, endpoint, endpoint->size);
	}
	search->tried_writer |= at_writer(search);
	terms_fill(search);
	if (!attempt_start(attempt)) {
		note_failure(search, "", attempt->handshake.error.text);
		attempt_clear(attempt);
		return false;
	}
	set_timer(search, true);
	return true;
}

/* In written order a host is avoided only after a timeout, and then until a probe has had time to find it back. */
static void avoid_host(const struct search *search)
{
	const struct settings *settings = &search->config->settings;
	usec_t pause = settings->server_login_retry;

	if (in_written_order(search))
		pause = search->timed_out ? PROBE_INTERVAL_MAX + 2 * settings->server_connect_timeout : 0;
	hosts_failed(search->pool, search->generation, search->host, clock_now() + pause);
}

/* Tries the present host's remaining addresses. False if none is left. */
static bool try_addresses(struct search *search)
{
	struct endpoint *endpoint = &search->attempt.transport.endpoint;

	while (locator_next(&search->locator, endpoint)) {
		search->without_3_2 = search->order.only_3_0 & host_bit(search);
		search->other_encryption = false;
		if (!endpoint_equal(endpoint, &search->to_beat.endpoint) && try_endpoint(search))
			return true;
	}
	avoid_host(search);
	return false;
}

static bool try_located_host(struct search *search)
{
	if (!search->locator.count)
		note_failure(search, "", search->locator.error.text);
	locator_prefer(&search->locator, &search->writer.endpoint);
	return try_addresses(search);
}

static void on_located(struct locator *locator)
{
	struct search *search = container_of(locator, struct search, locator);

	if (!try_located_host(search))
		try_next_host(search);
}

/* False if the host has failed already. */
static bool locate_host(struct search *search)
{
	const struct config_host *host = search_host(search);

	if (locator_start(&search->locator, host->address ? host->address : host->name, host->port))
		return try_located_host(search);
	set_timer(search, true);
	return true;
}

static void ask_password(struct search *search)
{
	const struct config_host *host = search_host(search);
	usec_t wait = search->config->settings.server_connect_timeout;
	const struct password_source source = {.file = search->entry->password_file,
	                                       .command = search->entry->password_command,
	                                       .host = host->name,
	                                       .port = host->port,
	                                       .dbname = search_dbname(search),
	                                       .user = search->pool->user->name};

	wait_at_most(search, wait ? wait : PASSWORD_WAIT);
	if (!password_ask(&search->password, &source, search->refused_password != NULL))
		stop(search, "", "out of memory");
}

static bool choose_host(struct search *search)
{
	secret_free(search->refused_password);
	search->refused_password = NULL;
	search->timed_out = false;
	for (; search->round < ROUNDS; search->round++, search->position = 0) {
		while (search->position < search->entry->host_count) {
			search->host = search->order.hosts[search->position++];
			if (search->due[search->round] & host_bit(search))
				return true;
		}
	}
	return false;
}

static void try_next_host(struct search *search)
{
	while (choose_host(search)) {
		if (search->server && !server_host_enter(search->server, search_host(search))) {
			/* A host that is only full has not failed, so writes and a URL's order stay with it. */
			if (writer_is_wanted(search->entry) || in_written_order(search))
				break;
			continue;
		}
		if (search->entry->password_file || search->entry->password_command) {
			ask_password(search);
			return;
		}
		if (locate_host(search))
			return;
	}
	search->ended(search, false);
}

static void try_next_address(struct search *search)
{
	search_hang_up(search);
	if (!try_addresses(search))
		try_next_host(search);
}

/* A host that is alive and says no is not left for another where that could split writes, or where libpq would stop. */
static void after_failure(struct search *search, const char *sqlstate, const char *text, bool untrusted)
{
	bool refused = untrusted || (*sqlstate && strncmp(sqlstate, "57", 2) != 0);

	if (refused && (from_url(search) || at_writer(search))) {
		count_failure(search, sqlstate, text);
		stop(search, untrusted ? SQLSTATE_CANNOT_CONNECT : sqlstate, text);
		return;
	}
	note_failure(search, sqlstate, text);
	try_next_address(search);
}

static void on_password(struct password_request *request)
{
	struct search *search = container_of(request, struct search, password);

	if (!request->password) {
		stop(search, SQLSTATE_CANNOT_CONNECT, request->error.text);
	} else if (!search->refused_password) {
		if (!locate_host(search))
			try_next_host(search);
	} else if (strcmp(request->password, search->refused_password) == 0) {
		after_failure(search, search->refusal_sqlstate, search->refusal.text, false);
	} else if (!try_endpoint(search)) {
		try_next_address(search);
	}
}

/* Whether the password was refused, and is now being read again. */
static bool renew_password(struct search *search)
{
	const struct handshake *handshake = &search->attempt.handshake;

	if (!search->password.password || search->refused_password || !handshake->challenged ||
	    strncmp(handshake->sqlstate, "28", 2) != 0)
		return false;
	search->refusal = handshake->error;
	memcpy(search->refusal_sqlstate, handshake->sqlstate, sizeof search->refusal_sqlstate);
	search_hang_up(search);
	search->refused_password = search->password.password;
	search->password.password = NULL;
	ask_password(search);
	return true;
}

static void on_timeout(evutil_socket_t fd, short what, void *arg)
{
	struct search *search = arg;

	(void)fd;
	(void)what;
	loop_tick(this_loop);
	if (search->password.wait) {
		password_time_out(&search->password);
		return;
	}
	search->timed_out = true;
	if (search->hurried)
		search->due[ROUND_PATIENT] |= host_bit(search);
	note_failure(search, "", search->locator.lookup ? "DNS lookup timed out" : "connect timeout");
	if (search->locator.lookup)
		locator_clear(&search->locator);
	try_next_address(search);
}

static void on_answered(struct attempt *attempt)
{
	struct search *search = container_of(attempt, struct search, attempt);

	if (search->hurried)
		set_timer(search, false);
}

static void try_on_other_terms(struct search *search, bool had_other_encryption)
{
	const struct handshake *handshake = &search->attempt.handshake;

	if (search->other_encryption != had_other_encryption) {
		keep_failure(search, handshake->sqlstate, handshake->error.text);
		if (search->server && search->config->settings.server_tls_sslmode == SSLMODE_PREFER)
			server_log(search->server, LEVEL_LOG, "trying without TLS, as sslmode=prefer allows: %s",
			           handshake->error.text);
	}
	search_hang_up(search);
	if (!try_endpoint(search))
		try_next_address(search);
}

static void on_ended(struct attempt *attempt, enum handshake_verdict verdict)
{
	struct search *search = container_of(attempt, struct search, attempt);
	bool had_other_encryption = search->other_encryption;

	if (search->server && attempt->handshake.standby != ANSWER_UNKNOWN)
		server_host_role(search->server, attempt->handshake.standby == ANSWER_YES);
	if (verdict == HANDSHAKE_DONE) {
		hosts_worked(search->pool, search->generation, search->host, search->without_3_2, search_rank(search));
		search->ended(search, true);
		return;
	}
	if (verdict == HANDSHAKE_UNSUITABLE && search->server &&
	    search->entry->target_session_attrs == SESSION_ATTRS_PREFER_STANDBY)
		search->due[ROUND_ANY_ROLE] |= host_bit(search);
	if (terms_relax(search))
		try_on_other_terms(search, had_other_encryption);
	else if (!renew_password(search))
		after_failure(search, attempt->handshake.sqlstate, attempt->handshake.error.text,
		              attempt->transport.untrusted);
}

static void order_hosts(struct search *search)
{
	const struct config_database *entry = search->entry;
	enum first_host first = entry->load_balance_hosts == LOAD_BALANCE_ROUND_ROBIN ? FIRST_IN_TURN : FIRST_LAST_USED;
	bool writes = writer_is_wanted(entry);

	if (writes || in_written_order(search))
		first = FIRST_AS_WRITTEN;
	hosts_order(search->pool, search->generation, entry->host_count, first, &search->order);
	if (writes)
		writer_put_first(search->pool->database, entry, &search->writer, &search->order);
	search->locator.order = in_written_order(search) ? DNS_AS_ANSWERED : DNS_IN_TURN;
	search->due[ROUND_QUICK] = UINT64_MAX;
	if (!search->server && entry->target_session_attrs == SESSION_ATTRS_ANY)
		search->due[ROUND_QUICK] = (UINT64_C(1) << search->to_beat.rank) - 1;
}

void search_start(struct search *search)
{
	search->config = config_hold(this_worker->config);
	search->tls = tls_contexts_hold(this_worker->tls);
	search->entry = config_find_database(search->config, search->pool->database->name);
	if (!search->entry) {
		stop(search, "", "database removed");
		return;
	}
	search->locator.found = on_located;
	search->password.done = on_password;
	search->attempt.answered = on_answered;
	search->attempt.ended = on_ended;
	search->timer = evtimer_new(this_loop->base, on_timeout, search);
	terms_put_settings(search);
	if (!search->timer || search->settings.failed ||
	    !pool_server_secret(search->pool, search->entry, &search->secret)) {
		stop(search, "", "out of memory");
		return;
	}
	order_hosts(search);
	try_next_host(search);
}

void search_clear(struct search *search)
{
	attempt_clear(&search->attempt);
	locator_clear(&search->locator);
	password_clear(&search->password);
	secret_free(search->refused_password);
	if (search->timer)
		event_free(search->timer);
	buf_free(&search->settings);
	server_secret_free(&search->secret);
	tls_contexts_drop(search->tls);
	config_drop(search->config);
}
