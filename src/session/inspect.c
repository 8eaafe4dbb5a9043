/* Reads a client's request for what it may do to the session, before it is forwarded. */
#include "catalog/watch.h"
#include "link/input.h"
#include "link/link.h"
#include "query/analyser.h"
#include "session/splice.h"
#include "session/work.h"

#include <stdio.h>

#define SQLSTATE_NOT_SUPPORTED "0A000"

struct reading {
	struct notes notes;
	const struct request *request;
	struct splice *splice;
	bool in_definition; /* the text being read is the PREPARE of a statement that is executed */
	bool prepares;      /* the text so far has a PREPARE */
};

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
	const struct definition *definition = names_lookup(&reading->notes.client->names, execute->name);
	struct sql_dialect dialect = params_dialect(reading->notes.client->session->params);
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

	reading->prepares |= effect->action == SQL_PREPARE;
	if (!reading->in_definition && acts)
		reset_plan(reading->splice, reading->notes.client, effect);
	if (!due)
		return;
	note_effect(&reading->notes, effect);
	if (effect->action == SQL_EXECUTE)
		read_definition(reading, effect);
}

static enum verdict refuse(struct reading *reading, const char *cause, const char *setting)
{
	char text[256];

	(void)snprintf(text, sizeof(text), "%s%s", cause, setting);
	splice_free(reading->splice);
	reading->notes.work->unsure = true;
	session_count(rejected);
	request_refuse(reading->notes.client, reading->request, SQLSTATE_NOT_SUPPORTED, text);
	return REQUEST_TAKEN;
}

static bool runs_code_with_effects(const struct request *request)
{
	return request->reach & CATALOG_TOUCHES_SESSION ||
	       (request->reach & CATALOG_DDL && shape_effects(request->shape) & SQL_EFFECT_CREATE);
}

static enum verdict read_request(struct reading *reading, uint16_t effects)
{
	struct client *client = reading->notes.client;
	const struct request *request = reading->request;
	uint8_t type = request->message.type;
	struct sql_visitor visitor = {.visit = visit, .bound = type == 'B' ? bound_value : NULL, .context = reading};

	reading->splice = splice_new(request, client->session->params);
	if (!reading->splice) {
		session_out_of_memory(client->server);
		return REQUEST_TAKEN;
	}
	sql_effects_visit(request->text, request->text_len, params_dialect(client->session->params), &visitor);
	if ((type == 'Q' || type == 'B') && runs_code_with_effects(request))
		catalog_visit(client, request,
		              &(struct sql_visitor){.visit = note_visited, .context = &reading->notes});
	if ((effects & SQL_EFFECT_BLOCK) && type != 'P')
		reading->notes.suspected = SQL_EFFECTS_HELD;
	if ((effects & SQL_EFFECT_CREATE) && type != 'P')
		reading->notes.suspected |= SQL_EFFECT_TEMP;
	if (reading->notes.unreplayable && shares_server(client)) {
		if (session_mode(client->server) == SESSION_STATE_REJECT)
			return refuse(reading, reading->notes.unreplayable, " (session_state = reject)");
		session_count(unreplayable);
		shape_warn(request->shape, reading->notes.unreplayable);
	}
	notes_commit(&reading->notes);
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

static uint16_t effects_of(const struct client *client, const struct request *request)
{
	uint16_t effects = request->text ? shape_effects(request->shape) : 0;

	if (effects == SQL_EFFECTS_UNKNOWN)
		effects = sql_effects(request->text, request->text_len, params_dialect(client->session->params));
	if (effects == SQL_EFFECT_RENAME || client->replication)
		return 0;
	if ((effects | request->reach) & (SQL_EFFECT_CREATE | SQL_EFFECT_TEMP | SQL_EFFECT_BLOCK | CATALOG_DDL))
		client->server->session->may_have_used_temp = true;
	effects &= ~(SQL_EFFECT_CURRVAL | SQL_EFFECT_LISTS);
	if (!shares_server(client))
		effects &= ~SQL_EFFECT_CREATE;
	if (runs_code_with_effects(request))
		effects |= SQL_EFFECT_SETTING;
	/* Most of what may end a pin, such as DROP and CLOSE, is of no interest where there is none. */
	return effects == SQL_EFFECT_RELEASE && !client->server->session->pinned ? 0 : effects;
}

/* The message names its function by OID. Drivers use it only for large objects. */
static void note_function_call(struct client *client, const struct message *call)
{
	static const uint32_t large_objects[] = {715, 764, 765,  767,  952,  953,  954,  955,  956,  957,
	                                         958, 964, 1004, 3170, 3171, 3172, 3457, 3458, 3459, 3460};
	enum { SET_CONFIG = 2078, SETSEED = 1599, FIRST_OF_USERS = 16384 };
	struct reader body = message_body(call);
	uint32_t function = read_u32(&body);

	for (size_t i = 0; i < lengthof(large_objects); i++)
		if (function == large_objects[i])
			return;

	struct notes notes = {.client = client, .work = work_begin(client->server)};
	if (!notes.work) {
		server_output(client->server)->failed = true;
		return;
	}
	note_effect(&notes, &(struct sql_effect){.action = SQL_DYNAMIC});
	if (function == SET_CONFIG || function >= FIRST_OF_USERS)
		note_effect(&notes, &(struct sql_effect){.action = SQL_SET_COMPUTED});
	if (function == SETSEED)
		note_effect(&notes, &(struct sql_effect){.action = SQL_HOLD, .held = SQL_EFFECT_SEED});
	notes_commit(&notes);
}

void session_review(struct client *client, const struct request *request)
{
	if (!runs_code_with_effects(request))
		return;

	struct notes notes = {.client = client, .work = work_begin(client->server)};
	if (!notes.work) {
		server_output(client->server)->failed = true;
		return;
	}
	notes.work->unsure = true;
	client->server->session->may_have_used_temp = true;
	catalog_visit(client, request, &(struct sql_visitor){.visit = note_visited, .context = &notes});
	notes_commit(&notes);
}

enum verdict session_hold_back(struct client *client, const struct request *request)
{
	uint8_t type = request->message.type;

	if (!must_wait(client, type, effects_of(client, request)))
		return REQUEST_FORWARD;
	if (client_await_replies(client))
		return REQUEST_WAIT;
	/* While the server waits for COPY data, the request can neither wait nor pass. PostgreSQL does not allow it
	 * either. */
	client_fatal(client, NULL, "unexpected message type 0x%02X during COPY from stdin", type);
	return REQUEST_TAKEN;
}

enum verdict session_request(struct client *client, struct request *request)
{
	struct session_work *work = client->server->session->work;
	uint8_t type = request->message.type;
	uint16_t effects = effects_of(client, request);

	/* A rollback changes the dialect back, so where the work ends with the transaction, the barrier lasts as long.
	 */
	if (work && (type == 'Q' || type == 'P') && !shares_server(client))
		work->barrier = false;
	if (type == 'F' && !client->replication)
		note_function_call(client, &request->message);
	if (!effects)
		return REQUEST_FORWARD;

	struct reading reading = {.notes = {.client = client, .work = work_begin(client->server)}, .request = request};
	if (!reading.notes.work) {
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

/* Custom settings count only where a plan may have taken in the value of one. Otherwise tenants could share nothing. */
void session_describe(const struct client *client, struct request *request)
{
	const struct params *params = request->settings = client->session->params;
	const struct server_session *server = client->server ? client->server->session : NULL;
	const struct session_work *work = server ? server->work : NULL;
	bool folds = request->reach & (CATALOG_FOLDS_SETTING | CATALOG_UNVERIFIED);

	request->context = folds && params ? params->id : params_parse_id(params);
	request->context_known =
		!(work && (work->doubt || (folds && work->custom))) && !(server && server->pinned & SQL_EFFECT_SETTING);
}

bool session_parse_context(const struct client *client, uint64_t *context)
{
	struct request request = {0};

	session_describe(client, &request);
	*context = request.context;
	return request.context_known;
}
