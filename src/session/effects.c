/* Turns the effects that a request may have into what its server is to be asked about. */
#include "base/text.h"
#include "session/work.h"

#include <stdio.h>

static const char *describe_hold(uint16_t held)
{
	if (held & SQL_EFFECT_TEMP)
		return "a temporary object cannot follow its client to another server";
	if (held & SQL_EFFECT_LISTEN)
		return "LISTEN cannot follow its client to another server";
	if (held & SQL_EFFECT_LOCK)
		return "a session-level advisory lock cannot follow its client to another server";
	if (held & SQL_EFFECT_SEED)
		return "a seed for random numbers cannot follow its client to another server";
	if (held & SQL_EFFECT_OPAQUE)
		return "the state of a library or of one of session_functions cannot follow its client to another "
		       "server";
	return "a cursor WITH HOLD cannot follow its client to another server";
}

static void note_unreplayable(struct notes *notes, const struct sql_effect *effect, const char *text)
{
	if (!notes->unreplayable && !effect->guessed && !effect->remote &&
	    session_mode(notes->client->server) != SESSION_STATE_PIN)
		notes->unreplayable = text;
}

/* What cannot be asked about pins for good, which is too much for code that dynamic SQL shows no sign of calling. */
static void note_hold(struct notes *notes, const struct sql_effect *effect)
{
	notes->suspected |= effect->held & SQL_EFFECTS_HELD;
	if (!effect->remote)
		notes->lasting |= effect->held & ~SQL_EFFECTS_HELD;
	note_unreplayable(notes, effect, describe_hold(effect->held));
}

/* What may change how text is read, by the server and by the scanner. */
static void note_reading(struct session_work *work, const char *name)
{
	static const char harmless[] =
		APPLICATION_NAME " role statement_timeout lock_timeout work_mem synchronous_commit "
				 "idle_in_transaction_session_timeout client_min_messages";

	if (!name || (!strchr(name, '.') && !name_list_has(harmless, name)))
		work->doubt = true;
	work->custom |= !name || strchr(name, '.');
	if (!name || name_list_has("client_encoding standard_conforming_strings", name))
		work->barrier = true;
}

static void note_reset(struct notes *notes, const char *name)
{
	const struct client_session *session = notes->client->session;
	const struct candidate *candidate = work_find(notes->work, name);

	if (setting_is_fixed(name) || strcmp(name, APPLICATION_NAME) == 0)
		return;
	if ((candidate && candidate->kind != CANDIDATE_LOCAL) ||
	    !same_text(params_get(session->params, name), params_get(session->login, name)))
		work_nominate(notes->work, name, CANDIDATE_RESET);
}

static void note_reset_all(struct notes *notes, bool with_role)
{
	struct session_work *work = notes->work;
	const char *spared = with_role ? "" : "role session_authorization";

	for (const struct candidate *candidate = work->candidates; candidate; candidate = candidate->hh.next)
		if (!name_list_has(spared, candidate->name))
			note_reset(notes, candidate->name);
	for (struct param p = {0}; params_next(notes->client->session->params, &p);)
		if (!name_list_has(spared, p.name))
			note_reset(notes, p.name);
	work->wiped = true;
}

/* Any setting may have changed, or gone back to its default. */
static void note_any_builtin(struct notes *notes)
{
	struct session_work *work = notes->work;

	for (struct param p = {0}; !work->builtin && params_next(notes->client->session->params, &p);)
		if (!setting_is_fixed(p.name))
			work_nominate(work, p.name, CANDIDATE_POSSIBLE);
	work->builtin = work->doubt = true;
}

static void note_dynamic(struct notes *notes)
{
	note_any_builtin(notes);
	work_nominate(notes->work, "role", CANDIDATE_POSSIBLE);
	notes->client->server->session->tainted = true;
	notes->suspected |= SQL_EFFECTS_HELD;
}

static void note_computed(struct notes *notes, const struct sql_effect *effect)
{
	note_any_builtin(notes);
	work_nominate(notes->work, "role", CANDIDATE_POSSIBLE);
	if (effect->remote)
		return;
	notes->work->computed = true;
	notes->work->wiped = false;
	note_unreplayable(notes, effect, "a setting with a computed name cannot follow its client to another server");
}

static void note_set(struct notes *notes, const struct sql_effect *effect, enum candidate_kind kind)
{
	const char *name = effect->name;

	if ((kind == CANDIDATE_LOCAL && strchr(name, '.')) || setting_is_fixed(name) ||
	    strcmp(name, APPLICATION_NAME) == 0)
		return;

	struct candidate *candidate = work_nominate(notes->work, name, kind);
	if (!candidate || kind == CANDIDATE_LOCAL)
		return;
	(void)snprintf(candidate->given, sizeof candidate->given, "%s", effect->value ? effect->value : "");
	candidate->stated = kind == CANDIDATE_SET && effect->verbatim && *candidate->given && strchr(name, '.') &&
	                    text_is_ascii(name) && text_is_ascii(candidate->given);
}

void note_effect(struct notes *notes, const struct sql_effect *effect)
{
	enum sql_action action = effect->action;

	if (action == SQL_SET || action == SQL_SET_LOCAL || action == SQL_SET_ANY_LOCAL ||
	    (action >= SQL_RESET && action <= SQL_DISCARD_ALL))
		note_reading(notes->work, effect->name);
	if (session_mode(notes->client->server) == SESSION_STATE_IGNORE)
		return;
	switch (action) {
	case SQL_SET:
		note_set(notes, effect, effect->certain ? CANDIDATE_SET : CANDIDATE_POSSIBLE);
		break;
	case SQL_SET_LOCAL:
	case SQL_RESET_LOCAL:
		note_set(notes, effect, CANDIDATE_LOCAL);
		break;
	case SQL_SET_BUILTIN:
		note_any_builtin(notes);
		break;
	case SQL_SET_COMPUTED:
		note_computed(notes, effect);
		break;
	case SQL_DYNAMIC:
		if (!effect->quoted)
			note_dynamic(notes);
		break;
	case SQL_RESET:
		note_reset(notes, effect->name);
		break;
	case SQL_RESET_ALL:
	case SQL_DISCARD_ALL:
		note_reset_all(notes, action == SQL_DISCARD_ALL);
		break;
	case SQL_HOLD:
		note_hold(notes, effect);
		break;
	default:
		break;
	}
	if (action == SQL_RELEASE || action == SQL_DISCARD_ALL)
		server_doubt_pin(notes->client->server);
}

void note_visited(void *notes, const struct sql_effect *effect)
{
	note_effect(notes, effect);
}

void notes_commit(const struct notes *notes)
{
	notes->client->server->session->spent |= notes->lasting != 0;
	if (!shares_server(notes->client) || session_mode(notes->client->server) == SESSION_STATE_IGNORE)
		return;
	notes->work->suspected |= notes->suspected;
	notes->work->lasting |= notes->lasting;
}
