/* Routes HTTP requests and answers them. */
#include "admin/http.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdlib.h>
#include <strings.h>

#include "admin/http_auth.h"
#include "admin/page.h"
#include "admin/report_job.h"
#include "base/list.h"
#include "base/text.h"
#include "pool/workers.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define API_PREFIX "/api/"

enum { HTTP_UNAUTHORIZED_401 = 401, HTTP_FORBIDDEN_403 = 403, HTTP_TOO_MANY_429 = 429 };
enum { HEADERS_MAX = 16384, CALLS_MAX = 128, IDLE_SECONDS = 30 };

/* A request whose answer may have to wait for a password check or for the report thread. */
struct call {
	struct list link;
	struct evhttp_request *request;       /* NULL once its connection has closed */
	struct evhttp_connection *connection; /* likewise */
	const struct page_file *file;         /* what is wanted: a file, a view, or else the metrics */
	const struct view *view;
	struct evkeyvalq parameters;
	struct report_job *job;
	bool streaming; /* the headers have been sent */
	bool writing;   /* nothing but the connection is awaited */
};

static struct evhttp *http;
static bool (*shutting_down)(void);
static struct list calls = {&calls, &calls};
static int call_count;

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void add_usual_headers(struct evhttp_request *request, const char *type)
{
	add_header(request, "Content-Type", type);
	add_header(request, "Cache-Control", "no-store");
	add_header(request, "X-Content-Type-Options", "nosniff");
	add_header(request, "Content-Security-Policy",
	           "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
	           "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
}

static bool wants_body(const struct evhttp_request *request)
{
	return evhttp_request_get_command(request) != EVHTTP_REQ_HEAD;
}

static void respond(struct evhttp_request *request, int status, const char *type, const void *body, size_t len)
{
	if (wants_body(request) && evbuffer_add(evhttp_request_get_output_buffer(request), body, len) != 0)
		status = HTTP_INTERNAL;
	add_usual_headers(request, type);
	evhttp_send_reply(request, status, status == HTTP_TOO_MANY_429 ? "Too Many Requests" : NULL, NULL);
}

static void respond_line(struct evhttp_request *request, int status, const char *text)
{
	char line[sizeof(struct error) + 1];
	size_t len = text_copy_utf8(line, sizeof line - 1, text, strlen(text));

	line[len] = '\n';
	respond(request, status, PLAIN_TEXT, line, len + 1);
}

static const char *parameter(const struct evkeyvalq *parameters, const char *name)
{
	const char *value = evhttp_find_header(parameters, name);

	return value ? value : "";
}

static bool read_clauses(const struct evkeyvalq *parameters, struct command *command, struct error *error)
{
	static const char *const names[] = {
		[CLAUSE_COLUMNS] = "columns", [CLAUSE_WHERE] = "where", [CLAUSE_GROUP_BY] = "group"};

	for (size_t i = 0; i < lengthof(names); i++) {
		const char *text = parameter(parameters, names[i]);

		if (*text && !command_parse_clause(command, (enum clause)i, text))
			return error_set(error, "malformed or too long: %s=%s", names[i], text);
	}
	return true;
}

static bool read_selection(struct call *call, struct error *error)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
	struct evkeyvalq *parameters = &call->parameters;
	struct selection *selection = &call->job->command.selection;

	if (evhttp_parse_query_str(query ? query : "", parameters) != 0)
		return error_set(error, "malformed query string");

	const char *direction = parameter(parameters, "direction");
	const char *limit = parameter(parameters, "limit");
	uint64_t rows = SIZE_MAX;
	if (*limit && !parse_count(limit, &rows))
		return error_set(error, "limit must be a number of rows");
	selection->limit = rows;
	selection->fingerprint = parameter(parameters, "fingerprint");
	selection->search = parameter(parameters, "search");
	selection->order_by = parameter(parameters, "order");
	if (strcmp(direction, "asc") == 0)
		selection->direction = DIRECTION_UP;
	else if (strcmp(direction, "desc") == 0)
		selection->direction = DIRECTION_DOWN;
	else if (*direction)
		return error_set(error, "direction must be asc or desc");
	return read_clauses(parameters, &call->job->command, error);
}

static void call_free(struct call *call)
{
	list_remove(&call->link);
	call_count--;
	if (call->job)
		report_job_free(call->job);
	evhttp_clear_headers(&call->parameters);
	free(call);
}

/* Frees the call, and returns its request for the answer. */
static struct evhttp_request *call_end(struct call *call)
{
	struct evhttp_request *request = call->request;

	call_free(call);
	return request;
}

/* A browser would meet the page's own requests with a dialog each, so those get a scheme that it does not know. */
static const char *challenge_for(struct evhttp_request *request)
{
	return *parameter(evhttp_request_get_input_headers(request), "X-Requested-With")
	               ? "Page realm=\"pgtally\""
	               : "Basic realm=\"pgtally\", charset=\"UTF-8\"";
}

static void call_refuse(struct call *call, int status, const char *why)
{
	/* An answer may close the connection at once, which must then find nothing to do. */
	call->connection = NULL;
	if (status == HTTP_UNAUTHORIZED_401)
		add_header(call->request, "WWW-Authenticate", challenge_for(call->request));
	if (status == HTTP_TOO_MANY_429)
		add_header(call->request, "Retry-After", "1");
	respond_line(call->request, status, why);
	call_free(call);
}

static void on_part_written(struct evhttp_connection *connection, void *arg)
{
	struct call *call = arg;

	(void)connection;
	if (!call->writing)
		return;
	call->writing = false;
	report_job_step(call->job);
}

/* Closing the connection is the one way left to tell the reader that the answer is incomplete. */
static void call_cut_off(struct call *call)
{
	struct evhttp_connection *connection = call->connection;

	call_free(call);
	evhttp_connection_free(connection);
}

static void call_stream(struct call *call, const char *type, const struct buf *part)
{
	struct evhttp_request *request = call->request;
	struct evbuffer *chunk = evbuffer_new();

	if (!chunk || evbuffer_add(chunk, buf_bytes(part), buf_len(part)) != 0) {
		call_cut_off(call);
	} else {
		if (!call->streaming) {
			/* HTTP/1.0 has no chunks, so there the end of the connection must mark that of the body. */
			struct evkeyvalq *headers = evhttp_request_get_input_headers(request);

			if (strcasecmp(parameter(headers, "Connection"), "keep-alive") == 0)
				evhttp_remove_header(headers, "Connection");
			add_usual_headers(request, type);
			evhttp_send_reply_start(request, HTTP_OK, NULL);
		}
		call->streaming = call->writing = true;
		evhttp_send_reply_chunk_with_cb(request, chunk, on_part_written, call);
		if (call->job->progress == REPORT_COMPLETE)
			evhttp_send_reply_end(call_end(call));
	}
	if (chunk)
		evbuffer_free(chunk);
}

static void on_part(struct report_job *job)
{
	struct call *call = job->owner;
	const char *type = call->view ? "application/json" : "text/plain; version=0.0.4; charset=utf-8";
	struct buf part = job->part;

	job->part = (struct buf){0};
	if (!call->request)
		call_free(call);
	else if (job->progress > REPORT_COMPLETE && call->streaming)
		call_cut_off(call);
	else if (job->progress > REPORT_COMPLETE)
		call_refuse(call, job->progress == REPORT_REFUSED ? HTTP_BADREQUEST : HTTP_INTERNAL, job->error.text);
	else if (call->streaming || (job->progress == REPORT_UNFINISHED && wants_body(call->request)))
		call_stream(call, type, &part);
	else
		respond(call_end(call), HTTP_OK, type, buf_bytes(&part), buf_len(&part));
	buf_free(&part);
}

static void call_start_job(struct call *call, enum http_access access)
{
	struct report_job *job = call->job = report_job_new();

	if (!job) {
		call_refuse(call, HTTP_INTERNAL, "out of memory");
	} else if (call->view && !read_selection(call, &job->error)) {
		call_refuse(call, HTTP_BADREQUEST, job->error.text);
	} else {
		job->output = call->view ? OUTPUT_JSON : OUTPUT_METRICS;
		job->view = call->view;
		job->admin = access >= (call->view ? ACCESS_ADMIN : ACCESS_STATS);
		job->owner = call;
		job->deliver = on_part;
		report_job_step(job);
	}
}

static void call_authenticated(enum http_access access, void *arg)
{
	struct call *call = arg;
	const struct page_file *file = call->file;

	if (!call->request)
		call_free(call);
	else if (access == ACCESS_DENIED)
		call_refuse(call, HTTP_UNAUTHORIZED_401,
		            "the password of a user in stats_users or admin_users is needed");
	else if (access == ACCESS_THROTTLED)
		call_refuse(call, HTTP_TOO_MANY_429, "too many failed logins");
	else if (call->view && (call->view->flags & VIEW_FOR_ADMINS) && access != ACCESS_ADMIN)
		call_refuse(call, HTTP_FORBIDDEN_403, "admin access needed");
	else if (file)
		respond(call_end(call), HTTP_OK, file->content_type, file->text, strlen(file->text));
	else
		call_start_job(call, access);
}

static void call_begin(struct evhttp_request *request, const struct page_file *file, const struct view *view)
{
	const char *credentials = evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
	struct call *call = call_count < CALLS_MAX ? malloc(sizeof *call) : NULL;
	char *host;
	uint16_t port;

	if (!call) {
		respond_line(request, HTTP_SERVUNAVAIL, "too many requests are in progress");
		return;
	}
	*call = (struct call){
		.request = request, .connection = evhttp_request_get_connection(request), .file = file, .view = view};
	call->parameters.tqh_last = &call->parameters.tqh_first;
	list_append(&calls, &call->link);
	call_count++;
	evhttp_connection_get_peer(call->connection, &host, &port);
	if (credentials)
		http_authenticate(credentials, host, call_authenticated, call);
	else if (file || view)
		call_authenticated(ACCESS_DENIED, call);
	else
		call_start_job(call, ACCESS_DENIED);
}

static void on_connection_closed(struct evhttp_connection *connection)
{
	list_each_safe(node, &calls) {
		struct call *call = container_of(node, struct call, link);

		if (call->connection != connection)
			continue;
		/* libevent frees a request with its connection, unless it has parted the two. */
		if (!evhttp_request_get_connection(call->request))
			evhttp_request_free(call->request);
		call->request = NULL;
		call->connection = NULL;
		if (call->writing)
			call_free(call);
	}
}

static void route(struct evhttp_request *request, const char *path)
{
	const struct page_file *file = page_find(path);
	const struct view *view =
		strncmp(path, API_PREFIX, strlen(API_PREFIX)) == 0 ? view_find(path + strlen(API_PREFIX)) : NULL;

	if (strcmp(path, "/readyz") == 0 && shutting_down())
		respond_line(request, HTTP_SERVUNAVAIL, "shutting down");
	else if (strcmp(path, "/readyz") == 0 || strcmp(path, "/healthz") == 0)
		respond_line(request, HTTP_OK, "ok");
	else if (file || view || strcmp(path, "/metrics") == 0)
		call_begin(request, file, view);
	else
		respond_line(request, HTTP_NOTFOUND, "not found");
}

static void on_request(struct evhttp_request *request, void *arg)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

	(void)arg;
	if (!http_connection_used(evhttp_request_get_connection(request))) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
	} else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
		add_header(request, "Allow", "GET, HEAD");
		respond_line(request, HTTP_BADMETHOD, "only GET and HEAD are served");
	} else {
		route(request, path ? path : "");
	}
}

bool http_start(struct event_base *base, bool (*is_shutting_down)(void), struct error *error)
{
	if (!*proxy_config()->settings.http_listen)
		return true;
	shutting_down = is_shutting_down;
	http = evhttp_new(base);
	if (!http)
		return error_set(error, "out of memory");
	evhttp_set_gencb(http, on_request, NULL);
	evhttp_set_max_headers_size(http, HEADERS_MAX);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_timeout(http, IDLE_SECONDS);
	return http_listen(base, http, on_connection_closed, error);
}

void http_stop(void)
{
	if (http)
		evhttp_free(http);
	http = NULL;
	http_unlisten();
}
