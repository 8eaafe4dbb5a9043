/* Reads a client's request for what it may do to the session, before it is forwarded. */
#include "link/input.h"
#include "link/link.h"
#include "query/analyser.h"
#include "session/splice.h"
#include "session/work.h"

#include <stdio.h>

#define SQLSTATE_NOT_SUPPORTED "0A000"

struct reading {
	struct client *client;
	struct session_work *work;
	const struct request *request;
	struct splice *splice;
	const char *unreplayable; /* the first thing found that cannot follow the client */
	bool in_definition;       /* the text being read is the PREPARE of a statement that is executed */
	bool prepares;            /* the text so far has a PREPARE */
};

static const char *describe_hold(uint16_t held)
{
	if (held & SQL_EFFECT_TEMP)
		return "a temporary object cannot follow its client to another server";
	if (held & SQL_EFFECT_LISTEN)
		return "LISTEN cannot follow its client to another server";
	if (held & SQL_EFFECT_LOCK)
		return "a session-level advisory lock cannot follow its client to another server";
	return "a cursor WITH HOLD cannot follow its client to another server";
}

static bool shares_server(const struct client *client)
{
	return client->shard->settings.pool_mode != POOL_SESSION;
}

static bool pins(const struct client *client)
{
	return shares_server(client) && session_mode(client->server) == SESSION_STATE_PIN;
}

static void note_hold(struct reading *reading, uint16_t held)
{
	if (pins(reading->client))
		reading->work->suspected |= held;
	else if (!reading->unreplayable)
		reading->unreplayable = describe_hold(held);
}

/* What may change how text is read, by the server and by the scanner. */
static void note_reading(struct session_work *work, const char *name)
{
	static const char harmless[] =
		APPLICATION_NAME " role statement_timeout lock_timeout work_mem synchronous_commit "
				 "idle_in_transaction_session_timeout client_min_messages";

	if (!name || (!strchr(name, '.') && !name_list_has(harmless, name)))
		work->doubt = true;
	if (!name || name_list_has("client_encoding standard_conforming_strings", name))
		work->barrier = true;
}

static void note_reset(struct reading *reading, const char *name)
{
	const struct client_session *session = reading->client->session;
	const struct candidate *candidate = work_find(reading->work, name);

	if (setting_is_fixed(name) || strcmp(name, APPLICATION_NAME) == 0)
		return;
	if ((candidate && candidate->kind != CANDIDATE_LOCAL) ||
	    !same_text(params_get(session->params, name), params_get(session->login, name)))
		work_nominate(reading->work, name, CANDIDATE_RESET);
}

static void note_reset_all(struct reading *reading, bool with_role)
{
	struct session_work *work = reading->work;
	const char *spared = with_role ? "" : "role session_authorization";

	for (const struct candidate *candidate = work->candidates; candidate; candidate = candidate->hh.next)
		if (!name_list_has(spared, candidate->name))
			note_reset(reading, candidate->name);
	for (struct param p = {0}; params_next(reading->client->session->params, &p);)
		if (!name_list_has(spared, p.name))
			note_reset(reading, p.name);
	work->wiped = true;
}

/* Any setting may have changed, or gone back to its default. */
static void note_any_builtin(struct reading *reading)
{
	struct session_work *work = reading->work;

	for (struct param p = {0}; !work->builtin && params_next(reading->client->session->params, &p);)
		if (!setting_is_fixed(p.name))
			work_nominate(work, p.name, CANDIDATE_POSSIBLE);
	work->builtin = work->doubt = true;
}

static void note_computed(struct reading *reading)
{
	note_any_builtin(reading);
	work_nominate(reading->work, "role", CANDIDATE_POSSIBLE);
	reading->work->computed = true;
	reading->work->wiped = false;
	if (!pins(reading->client) && !reading->unreplayable)
		reading->unreplayable = "a setting with a computed name cannot follow its client to another server";
}

static void note_set(struct reading *reading, const char *name, enum candidate_kind kind)
{
	bool custom_and_local = kind == CANDIDATE_LOCAL && strchr(name, '.');

	if (!custom_and_local && !setting_is_fixed(name) && strcmp(name, APPLICATION_NAME) != 0)
		work_nominate(reading->work, name, kind);
}

static void note(struct reading *reading, const struct sql_effect *effect)
{
	switch (effect->action) {
	case SQL_SET:
		note_set(reading, effect->name, effect->certain ? CANDIDATE_SET : CANDIDATE_POSSIBLE);
		break;
	case SQL_SET_LOCAL:
	case SQL_RESET_LOCAL:
		note_set(reading, effect->name, CANDIDATE_LOCAL);
		break;
	case SQL_SET_BUILTIN:
		note_any_builtin(reading);
		break;
	case SQL_SET_COMPUTED:
		note_computed(reading);
		break;
	case SQL_DYNAMIC:
		reading->client->server->session->tainted = true;
		break;
	case SQL_RESET:
		note_reset(reading, effect->name);
		break;
	case SQL_RESET_ALL:
	case SQL_DISCARD_ALL:
		note_reset_all(reading, effect->action == SQL_DISCARD_ALL);
		break;
	case SQL_HOLD:
		note_hold(reading, effect->held);
		break;
	default:
		break;
	}
	if (effect->action == SQL_RELEASE || effect->action == SQL_DISCARD_ALL)
		server_doubt_pin(reading->client->server);
}

static bool bound_value(void *context, uint32_t number, const char **value, size_t *len)
{
	const struct reading *reading = context;
	struct reader body = message_body(&reading->request->message);

	read_string(&body);
	read_string(&body);
	read_bytes(&body, (size_t)read_u16(&body) * 2);
	if (!number || number > read_u16(&body))
		return false;
	while (number--) {
		uint32_t size = read_u32(&body);

		*len = size == UINT32_MAX ? 0 : size;
		*value = size == UINT32_MAX ? NULL : (const char *)read_bytes(&body, size);
	}
	return *value && !body.failed;
}

static void visit(void *context, const struct sql_effect *effect);

struct earlier_prepare {
	const struct sql_effect *execute;
	const char *text;
	size_t len;
};

static void find_prepare(void *context, const struct sql_effect *effect)
{
	struct earlier_prepare *found = context;

	if (effect->action == SQL_PREPARE && strcmp(effect->name, found->execute->name) == 0) {
		found->text = effect->start;
		found->len = (size_t)(effect->end - effect->start);
	}
}

/* Reads what an EXECUTE runs: a PREPARE earlier in the same text, or else the client's statement of that name. */
static void read_definition(struct reading *reading, const struct sql_effect *execute)
{
	const struct definition *definition = names_lookup(&reading->client->names, execute->name);
	struct sql_dialect dialect = params_dialect(reading->client->session->params);
	const char *text = reading->request->text;
	struct earlier_prepare found = {.execute = execute};

	if (reading->in_definition)
		return;
	if (definition)
		found = (struct earlier_prepare){execute, (const char *)definition->statement->body,
		                                 definition->text_len};
	if (reading->prepares)
		sql_effects_visit(text, (size_t)(execute->start - text), dialect,
		                  &(struct sql_visitor){.visit = find_prepare, .context = &found});
	if (!found.text)
		return;
	reading->in_definition = true;
	sql_effects_visit(found.text, found.len, dialect,
	                  &(struct sql_visitor){.visit = visit, .context = reading, .prepared = true});
	reading->in_definition = false;
}

/* In the extended protocol, what is certain waits for the Execute. The rest needs the values of the Bind. */
static void visit(void *context, const struct sql_effect *effect)
{
	struct reading *reading = context;
	uint8_t type = reading->request->message.type;
	bool acts = type == 'Q' || type == 'E';
	bool due = type == 'Q' || type == (effect->certain ? 'E' : 'B');
	bool follows = session_mode(reading->client->server) != SESSION_STATE_IGNORE;

	reading->prepares |= effect->action == SQL_PREPARE;
	if (!reading->in_definition && acts)
		reset_plan(reading->splice, reading->client, effect);
	if (!due)
		return;
	if (effect->action == SQL_RESET_ALL || effect->action == SQL_DISCARD_ALL || effect->action == SQL_RESET ||
	    effect->action == SQL_RESET_LOCAL || effect->action == SQL_SET || effect->action == SQL_SET_LOCAL)
		note_reading(reading->work, effect->name);
	if (follows)
		note(reading, effect);
	if (effect->action == SQL_EXECUTE)
		read_definition(reading, effect);
}

static enum verdict refuse(struct reading *reading, const char *cause, const char *setting)
{
	char text[256];

	(void)snprintf(text, sizeof(text), "%s%s", cause, setting);
	splice_free(reading->splice);
	reading->work->unsure = true;
	session_count(rejected);
	request_refuse(reading->client, reading->request, SQLSTATE_NOT_SUPPORTED, text);
	return REQUEST_TAKEN;
}

static enum verdict read_request(struct reading *reading, uint16_t effects)
{
	struct client *client = reading->client;
	const struct request *request = reading->request;
	uint8_t type = request->message.type;
	struct sql_visitor visitor = {.visit = visit, .bound = type == 'B' ? bound_value : NULL, .context = reading};

	reading->splice = splice_new(request, client->session->params);
	if (!reading->splice) {
		session_out_of_memory(client->server);
		return REQUEST_TAKEN;
	}
	sql_effects_visit(request->text, request->text_len, params_dialect(client->session->params), &visitor);
	if ((effects & SQL_EFFECT_BLOCK) && type != 'P' && pins(client))
		reading->work->suspected = SQL_EFFECTS_HELD;
	if ((effects & SQL_EFFECT_CREATE) && type != 'P')
		reading->work->suspected |= SQL_EFFECT_TEMP;
	if (reading->unreplayable && shares_server(client)) {
		if (session_mode(client->server) == SESSION_STATE_REJECT)
			return refuse(reading, reading->unreplayable, " (session_state = reject)");
		session_count(unreplayable);
		shape_warn(request->shape, reading->unreplayable);
	}
	return splice_send(reading->splice, client);
}

static bool must_wait(const struct client *client, uint8_t type, uint16_t effects)
{
	const struct session_work *work = client->server->session->work;

	if (!type || !strchr("QPBDECF", type))
		return false;
	if (client->session->renaming)
		return true;
	if (!work)
		return false;
	/* An Execute has no text, and its Bind has already been let through. */
	if (work->barrier && (type == 'Q' || type == 'P'))
		return true;
	return effects ? client->server->session->splices : client->server->session->discarding;
}

/* While the server waits for COPY data, the request can neither wait nor pass. PostgreSQL does not allow it either. */
static enum verdict hold_back(struct client *client, uint8_t type)
{
	if (client_await_replies(client))
		return REQUEST_WAIT;
	client_fatal(client, NULL, "unexpected message type 0x%02X during COPY from stdin", type);
	return REQUEST_TAKEN;
}

static bool may_create_in_temp(const struct client *client)
{
	const struct session_work *work = client->server->session->work;
	const char *path = params_get(client->session->params, "search_path");

	return (path && strcasestr(path, "pg_temp")) || (work && work_find(work, "search_path"));
}

static uint16_t effects_of(const struct client *client, const struct request *request)
{
	uint16_t effects = request->text ? shape_effects(request->shape) : 0;

	if (effects == SQL_EFFECTS_UNKNOWN)
		effects = sql_effects(request->text, request->text_len, params_dialect(client->session->params));
	if (effects == SQL_EFFECT_RENAME || client->replication)
		return 0;
	/* Together with a SET, the text may change search_path itself. */
	if ((effects & SQL_EFFECT_CREATE) &&
	    !(pins(client) && ((effects & SQL_EFFECT_SETTING) || may_create_in_temp(client))))
		effects &= ~SQL_EFFECT_CREATE;
	/* Most of what may end a pin, such as DROP and CLOSE, is of no interest where there is none. */
	return effects == SQL_EFFECT_RELEASE && !client->server->session->pinned ? 0 : effects;
}

enum verdict session_request(struct client *client, struct request *request)
{
	struct session_work *work = client->server->session->work;
	uint8_t type = request->message.type;
	uint16_t effects = effects_of(client, request);

	if (client->server->exchange.count && must_wait(client, type, effects))
		return hold_back(client, type);
	/* A rollback changes the dialect back, so where the work ends with the transaction, the barrier lasts as long.
	 */
	if (work && (type == 'Q' || type == 'P') && !shares_server(client))
		work->barrier = false;
	if (!effects)
		return REQUEST_FORWARD;

	struct reading reading = {.client = client, .work = work_begin(client->server), .request = request};
	if (!reading.work) {
		session_out_of_memory(client->server);
		return REQUEST_TAKEN;
	}
	return read_request(&reading, effects);
}

/* The server reports nothing if its name was already the one that the client has set. */
static void finish_renaming(struct client *client)
{
	struct client_session *session = client->session;
	struct server *server = client->server;

	session->renaming = false;
	session->watching = server->session->work != NULL;
	if (!session->renamed)
		link_detach(client);
	else if (!client_tell_name(client, server->session->application_name))
		session_out_of_memory(server);
}

void session_reply(struct client *client, const struct owed *owed, const struct message *message)
{
	(void)owed;
	if (client->server->session->work)
		work_see_reply(client->server->session->work, message);
	if (!client->session->renaming)
		return;
	if (message->type == 'C')
		client->session->renamed = true;
	else if (message->type == 'Z')
		finish_renaming(client);
}

void session_describe(const struct client *client, struct request *request)
{
	request->settings = client->session->params;
	request->context_known = session_parse_context(client, &request->context);
}

bool session_parse_context(const struct client *client, uint64_t *context)
{
	const struct server *server = client->server;

	*context = params_parse_id(client->session->params);
	return !server || !((server->session->work && server->session->work->doubt) ||
	                    (server->session->pinned & SQL_EFFECT_SETTING));
}
