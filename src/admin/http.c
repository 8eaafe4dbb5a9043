/* Routes HTTP requests and answers them. */
#include "admin/http.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdlib.h>

#include "admin/http_auth.h"
#include "admin/metrics.h"
#include "admin/page.h"
#include "admin/view.h"
#include "base/list.h"
#include "base/text.h"
#include "relay/proxy.h"
#include "tally/report.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define API_PREFIX "/api/"

enum { HTTP_UNAUTHORIZED_401 = 401, HTTP_TOO_MANY_429 = 429 };
enum { HEADERS_MAX = 16384, CALLS_MAX = 128, IDLE_SECONDS = 30 };

/* A request whose answer may have to wait for a password check or for the workers' counts. */
struct call {
	struct list link;
	struct evhttp_request *request; /* NULL once the server has stopped */
	const struct page_file *file;   /* what is wanted: a file, a view, or else the metrics */
	const struct view *view;
	enum http_access access;
};

static struct evhttp *http;
static bool (*shutting_down)(void);
static struct list calls = {&calls, &calls};
static int call_count;

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void respond(struct evhttp_request *request, int status, const char *type, const void *body, size_t len)
{
	bool wants_body = evhttp_request_get_command(request) != EVHTTP_REQ_HEAD;

	if (wants_body && evbuffer_add(evhttp_request_get_output_buffer(request), body, len) != 0)
		status = HTTP_INTERNAL;
	add_header(request, "Content-Type", type);
	add_header(request, "Cache-Control", "no-store");
	add_header(request, "X-Content-Type-Options", "nosniff");
	add_header(request, "Content-Security-Policy",
	           "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
	           "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'");
	evhttp_send_reply(request, status, status == HTTP_TOO_MANY_429 ? "Too Many Requests" : NULL, NULL);
}

static void respond_line(struct evhttp_request *request, int status, const char *text)
{
	char line[sizeof(struct error) + 1];
	size_t len = text_copy_utf8(line, sizeof line - 1, text, strlen(text));

	line[len] = '\n';
	respond(request, status, PLAIN_TEXT, line, len + 1);
}

/* Frees the body. */
static void respond_built(struct evhttp_request *request, const char *type, struct buf *body)
{
	if (body->failed)
		respond_line(request, HTTP_INTERNAL, "out of memory");
	else
		respond(request, HTTP_OK, type, buf_bytes(body), buf_len(body));
	buf_free(body);
}

static const char *parameter(const struct evkeyvalq *parameters, const char *name)
{
	const char *value = evhttp_find_header(parameters, name);

	return value ? value : "";
}

static bool read_selection(const char *query, struct evkeyvalq *parameters, struct selection *selection,
                           struct error *error)
{
	if (evhttp_parse_query_str(query ? query : "", parameters) != 0)
		return error_set(error, "malformed query string");

	const char *direction = parameter(parameters, "direction");
	const char *limit = parameter(parameters, "limit");
	uint64_t rows = SIZE_MAX;
	if (*limit && !parse_count(limit, &rows))
		return error_set(error, "limit must be a number of rows");
	*selection = (struct selection){parameter(parameters, "fingerprint"), parameter(parameters, "search"),
	                                parameter(parameters, "order"), DIRECTION_NATURAL, rows};
	if (strcmp(direction, "asc") == 0)
		selection->direction = DIRECTION_UP;
	else if (strcmp(direction, "desc") == 0)
		selection->direction = DIRECTION_DOWN;
	else if (*direction)
		return error_set(error, "direction must be asc or desc");
	return true;
}

static int add_json(const char *bytes, size_t len, void *out)
{
	buf_add(out, bytes, len);
	return 0;
}

static void respond_json(struct evhttp_request *request, const struct showing *showing)
{
	json_t *table = report_to_json(&showing->report);
	struct buf body = {0};

	if (json_object_set_new(table, "matched", json_integer((json_int_t)showing->matched)) != 0 ||
	    json_dump_callback(table, add_json, &body, JSON_COMPACT) != 0)
		body.failed = true;
	json_decref(table);
	respond_built(request, "application/json", &body);
}

static void serve_view(const struct call *call)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(call->request));
	struct showing showing = {.admin = call->access == ACCESS_ADMIN};
	struct evkeyvalq parameters;
	struct selection selection;
	struct error error;

	if (read_selection(query, &parameters, &selection, &error) &&
	    view_build(call->view, &selection, &showing, &error))
		respond_json(call->request, &showing);
	else
		respond_line(call->request, report_failed(&showing.report) ? HTTP_INTERNAL : HTTP_BADREQUEST,
		             error.text);
	evhttp_clear_headers(&parameters);
	report_free(&showing.report);
}

static void serve_metrics(const struct call *call)
{
	struct buf body = {0};

	metrics_write(&body, call->access >= ACCESS_STATS);
	respond_built(call->request, "text/plain; version=0.0.4; charset=utf-8", &body);
}

static void call_free(struct call *call)
{
	list_remove(&call->link);
	call_count--;
	free(call);
}

static void call_refuse(struct call *call, int status, const char *why)
{
	if (call->request && status == HTTP_UNAUTHORIZED_401)
		add_header(call->request, "WWW-Authenticate", "Basic realm=\"pgtally\", charset=\"UTF-8\"");
	if (call->request && status == HTTP_TOO_MANY_429)
		add_header(call->request, "Retry-After", "1");
	if (call->request)
		respond_line(call->request, status, why);
	call_free(call);
}

static void call_serve(void *arg)
{
	struct call *call = arg;

	if (call->request && call->file)
		respond(call->request, HTTP_OK, call->file->content_type, call->file->text, strlen(call->file->text));
	else if (call->request && call->view)
		serve_view(call);
	else if (call->request)
		serve_metrics(call);
	call_free(call);
}

static void call_proceed(struct call *call)
{
	bool collects = call->view ? call->view->flags & VIEW_COLLECTS : !call->file;

	if (!collects || !call->request)
		call_serve(call);
	else if (!tally_collect(call_serve, call))
		call_refuse(call, HTTP_INTERNAL, "out of memory");
}

static void call_authenticated(enum http_access access, void *arg)
{
	struct call *call = arg;

	call->access = access;
	if (access == ACCESS_DENIED)
		call_refuse(call, HTTP_UNAUTHORIZED_401,
		            "the password of a user in stats_users or admin_users is needed");
	else if (access == ACCESS_THROTTLED)
		call_refuse(call, HTTP_TOO_MANY_429, "too many failed logins");
	else
		call_proceed(call);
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
	*call = (struct call){.request = request, .file = file, .view = view};
	list_append(&calls, &call->link);
	call_count++;
	evhttp_connection_get_peer(evhttp_request_get_connection(request), &host, &port);
	if (credentials)
		http_authenticate(credentials, host, call_authenticated, call);
	else if (file || view)
		call_authenticated(ACCESS_DENIED, call);
	else
		call_proceed(call);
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
	return http_listen(base, http, error);
}

void http_stop(void)
{
	list_each(node, &calls) {
		struct call *call = container_of(node, struct call, link);

		/* Answering is the one way to give back a request whose connection has already gone. */
		if (call->request)
			respond_line(call->request, HTTP_SERVUNAVAIL, "shutting down");
		call->request = NULL;
	}
	if (http)
		evhttp_free(http);
	http = NULL;
	http_unlisten();
}
