#include "dial/handshake.h"

#include "auth/secret.h"
#include "wire/build.h"

#include <stdio.h>

enum { PROTOCOL_MAJOR = 3, SHORT_KEY = 2 * sizeof(uint32_t) };

static enum handshake_verdict fail(struct handshake *handshake, const char *text)
{
	error_set(&handshake->error, "%s", text);
	return HANDSHAKE_FAILED;
}

/* A failure that trying again will not cure, whose text is already in `error`. */
static enum handshake_verdict give_up(struct handshake *handshake)
{
	struct error cause = handshake->error;

	error_set(&handshake->error, "server login failed: %s", cause.text);
	memcpy(handshake->sqlstate, "08P01", sizeof handshake->sqlstate);
	return HANDSHAKE_FAILED;
}

static enum handshake_verdict refuse(struct handshake *handshake, const char *text)
{
	fail(handshake, text);
	return give_up(handshake);
}

static enum handshake_verdict going_if(struct handshake *handshake, bool ok)
{
	return ok ? HANDSHAKE_GOING : give_up(handshake);
}

void handshake_begin(const struct handshake *handshake, const struct buf *settings, struct buf *out)
{
	size_t mark = message_begin(out, 0);

	put_u16(out, PROTOCOL_MAJOR);
	put_u16(out, handshake->terms.minor);
	put_string(out, "user");
	put_string(out, handshake->terms.user);
	buf_add(out, buf_bytes(settings), buf_len(settings));
	put_u8(out, 0);
	message_end(out, mark);
	out->failed |= settings->failed;
}

static enum handshake_verdict send_password(struct handshake *handshake, uint32_t code, struct reader body,
                                            struct buf *out)
{
	const struct handshake_terms *terms = &handshake->terms;
	const uint8_t *salt = code == AUTH_REQUEST_MD5 ? read_bytes(&body, MD5_SALT_SIZE) : NULL;
	char hashed[MD5_TEXT_SIZE];

	if (!read_done(&body))
		return fail(handshake, "server sent a malformed password request");
	if (salt ? !secret_md5_response(terms->secret, terms->user, salt, hashed)
	         : secret_kind(terms->secret) != SECRET_PLAIN)
		return refuse(handshake, "wrong password type");
	build_text(out, 'p', salt ? hashed : terms->secret);
	crypto_wipe(hashed, sizeof hashed);
	return HANDSHAKE_GOING;
}

static bool offers_binding(struct reader mechanisms)
{
	for (const char *name; *(name = read_string(&mechanisms));)
		if (!strcmp(name, "SCRAM-SHA-256-PLUS"))
			return true;
	return false;
}

/* The server's one request for proof. */
static enum handshake_verdict on_challenge(struct handshake *handshake, uint32_t code, struct reader body,
                                           struct buf *out)
{
	const struct handshake_terms *terms = &handshake->terms;

	if (handshake->challenged)
		return fail(handshake, "server asked for authentication twice");
	handshake->challenged = true;
	if (terms->refused_auth & (code == AUTH_REQUEST_SASL  ? SERVER_AUTH_SCRAM
	                           : code == AUTH_REQUEST_MD5 ? SERVER_AUTH_MD5
	                                                      : SERVER_AUTH_PASSWORD))
		return refuse(handshake, "the server asked for a method that require_auth does not allow");
	handshake->bound = code == AUTH_REQUEST_SASL && terms->binding.len && offers_binding(body);
	if (terms->binding_required && !handshake->bound)
		return refuse(handshake, "channel binding is required, but the server did not offer it");
	if (code != AUTH_REQUEST_SASL)
		return send_password(handshake, code, body, out);
	if (secret_kind(terms->secret) != SECRET_PLAIN && !terms->pass_through)
		return refuse(handshake, "wrong password type");
	return going_if(handshake,
	                scram_client_start(&handshake->scram, body, &terms->binding, out, &handshake->error));
}

enum handshake_verdict handshake_prove(struct handshake *handshake, const struct scram_keys *keys, struct buf *out)
{
	handshake->phase = PHASE_AUTHENTICATING;
	return going_if(handshake, scram_client_prove(&handshake->scram, keys, out, &handshake->error));
}

static enum handshake_verdict on_salt(struct handshake *handshake, struct reader body, struct buf *out)
{
	const struct handshake_terms *terms = &handshake->terms;
	struct scram_keys keys;

	if (!scram_client_challenge(&handshake->scram, body, &handshake->error))
		return give_up(handshake);
	if (terms->pass_through && scram_salt_equal(&terms->pass_through->salt, &handshake->scram.salt))
		return handshake_prove(handshake, &terms->pass_through->keys, out);
	if (secret_kind(terms->secret) != SECRET_PLAIN)
		return refuse(handshake, "the server's SCRAM secret differs from the pooler's");
	if (!scram_keys_cached(terms->secret, &handshake->scram.salt, &keys)) {
		handshake->phase = PHASE_DERIVING;
		return HANDSHAKE_NEEDS_KEYS;
	}

	enum handshake_verdict verdict = handshake_prove(handshake, &keys, out);
	crypto_wipe(&keys, sizeof keys);
	return verdict;
}

static enum handshake_verdict on_authentication(struct handshake *handshake, struct reader body, struct buf *out)
{
	uint32_t code = read_u32(&body);

	if (body.failed)
		return fail(handshake, "server sent a malformed authentication request");
	handshake->phase = PHASE_AUTHENTICATING;
	switch (code) {
	case AUTH_REQUEST_OK:
		if (scram_client_unfinished(&handshake->scram))
			return refuse(handshake, "the server ended SCRAM without proving itself");
		if (handshake->terms.binding_required && !handshake->bound)
			return refuse(handshake, "channel binding is required, but the server asked for no password");
		if (!handshake->challenged && (handshake->terms.refused_auth & SERVER_AUTH_NONE))
			return refuse(handshake, "require_auth is set, but the server asked for no password");
		handshake->phase = PHASE_AUTHENTICATED;
		return HANDSHAKE_GOING;
	case AUTH_REQUEST_PASSWORD:
	case AUTH_REQUEST_MD5:
	case AUTH_REQUEST_SASL:
		return on_challenge(handshake, code, body, out);
	case AUTH_REQUEST_SASL_CONTINUE:
		return on_salt(handshake, body, out);
	case AUTH_REQUEST_SASL_FINAL:
		return going_if(handshake, scram_client_verify(&handshake->scram, body, &handshake->error));
	default:
		error_set(&handshake->error, "authentication method %u is not supported", code);
		return give_up(handshake);
	}
}

/* PostgreSQL sends a whole version where its manual says a minor one, so only the low half is read. */
static enum handshake_verdict on_negotiation(struct handshake *handshake, struct reader body)
{
	uint16_t minor = (uint16_t)read_u32(&body);

	if (read_u32(&body) != 0 || !read_done(&body) || minor > handshake->terms.minor || handshake->negotiated)
		return fail(handshake, "server sent an invalid NegotiateProtocolVersion");
	handshake->negotiated = true;
	if (handshake->terms.minor_required && minor < handshake->terms.minor)
		return refuse(handshake, "the server's protocol is older than min_protocol_version");
	handshake->terms.minor = minor;
	return HANDSHAKE_GOING;
}

static enum handshake_verdict on_key(struct handshake *handshake, struct reader body)
{
	size_t longest = handshake->terms.minor >= HANDSHAKE_MINOR_NEWEST ? sizeof handshake->key.bytes : SHORT_KEY;

	if (body.left < SHORT_KEY || body.left > longest)
		return fail(handshake, "server sent a cancel key of an invalid length");
	memcpy(handshake->key.bytes, body.pos, body.left);
	handshake->key.len = body.left;
	return HANDSHAKE_GOING;
}

static enum answer answer_of(bool yes)
{
	return yes ? ANSWER_YES : ANSWER_NO;
}

static enum handshake_verdict on_parameter(struct handshake *handshake, struct reader body)
{
	const struct reader whole = body;
	const char *name = read_string(&body), *value = read_string(&body);

	if (!read_done(&body))
		return fail(handshake, "server sent a malformed ParameterStatus");
	if (buf_len(&handshake->parameters) + whole.left > HANDSHAKE_MESSAGE_MAX)
		return fail(handshake, "server reported too many parameters");
	buf_add(&handshake->parameters, whole.pos, whole.left);
	if (!strcmp(name, "in_hot_standby"))
		handshake->standby = answer_of(!strcmp(value, "on"));
	else if (!strcmp(name, "default_transaction_read_only"))
		handshake->read_only = answer_of(!strcmp(value, "on"));
	return handshake->parameters.failed ? fail(handshake, "out of memory") : HANDSHAKE_GOING;
}

static enum handshake_verdict on_error(struct handshake *handshake, struct reader body)
{
	const char *sqlstate = error_field(body, 'C'), *text = error_field(body, 'M');
	const char *routine = error_field(body, 'R');

	fail(handshake, text ? text : "server sent an error with no message");
	if (handshake->phase == PHASE_CONNECT_QUERY)
		return HANDSHAKE_WARNING;
	if (routine)
		(void)snprintf(handshake->routine, sizeof handshake->routine, "%s", routine);
	if (sqlstate && strlen(sqlstate) + 1 == sizeof handshake->sqlstate)
		memcpy(handshake->sqlstate, sqlstate, sizeof handshake->sqlstate);
	return HANDSHAKE_FAILED;
}

static bool asks_about_writes(enum session_attrs wanted)
{
	return wanted == SESSION_ATTRS_READ_WRITE || wanted == SESSION_ATTRS_READ_ONLY;
}

/* The answer to either question in check_role: "t" or "on" is yes. */
static enum handshake_verdict on_role(struct handshake *handshake, struct reader body)
{
	uint16_t columns = read_u16(&body);
	uint32_t len = read_u32(&body);
	const uint8_t *value = read_bytes(&body, len);

	if (columns != 1 || !read_done(&body))
		return fail(handshake, "server did not say what role it has");

	enum answer answer = answer_of((len == 1 && *value == 't') || (len == 2 && !memcmp(value, "on", 2)));
	if (asks_about_writes(handshake->terms.wanted))
		handshake->read_only = answer;
	else
		handshake->standby = answer;
	return HANDSHAKE_GOING;
}

/* Whether the server is read-only or a standby, whichever target_session_attrs is about. */
static enum answer restricted(const struct handshake *handshake)
{
	if (!asks_about_writes(handshake->terms.wanted) || handshake->standby == ANSWER_YES)
		return handshake->standby;
	return handshake->standby == ANSWER_NO || handshake->phase == PHASE_ASKING_ROLE ? handshake->read_only
	                                                                                : ANSWER_UNKNOWN;
}

/* DONE means that the role is right. Before version 14 a server reports neither parameter and has to be asked. */
static enum handshake_verdict check_role(struct handshake *handshake, struct buf *out)
{
	enum session_attrs wanted = handshake->terms.wanted;
	enum answer answer = restricted(handshake);

	if (wanted == SESSION_ATTRS_ANY ||
	    answer == answer_of(wanted == SESSION_ATTRS_READ_ONLY || wanted == SESSION_ATTRS_STANDBY))
		return HANDSHAKE_DONE;
	if (answer != ANSWER_UNKNOWN || handshake->phase == PHASE_ASKING_ROLE) {
		error_set(&handshake->error, "server does not match target_session_attrs=%s",
		          session_attrs_name(wanted));
		return HANDSHAKE_UNSUITABLE;
	}
	handshake->phase = PHASE_ASKING_ROLE;
	build_text(out, 'Q',
	           asks_about_writes(wanted) || handshake->terms.no_sql ? "SHOW transaction_read_only"
	                                                                : "SELECT pg_catalog.pg_is_in_recovery()");
	return HANDSHAKE_GOING;
}

static enum handshake_verdict on_ready(struct handshake *handshake, struct reader body, struct buf *out)
{
	if (read_u8(&body) != 'I' || !read_done(&body))
		return handshake->phase == PHASE_CONNECT_QUERY
		               ? refuse(handshake, "connect_query left a transaction open")
		               : fail(handshake, "server is not idle after login");
	if (handshake->phase == PHASE_CONNECT_QUERY)
		return HANDSHAKE_DONE;

	enum handshake_verdict verdict = check_role(handshake, out);
	if (verdict != HANDSHAKE_DONE || !handshake->terms.connect_query || handshake->terms.no_sql)
		return verdict;
	handshake->phase = PHASE_CONNECT_QUERY;
	build_text(out, 'Q', handshake->terms.connect_query);
	return HANDSHAKE_GOING;
}

bool handshake_ignores(const struct handshake *handshake, uint8_t type)
{
	const char *types = "N";

	if (handshake->phase == PHASE_ASKING_ROLE)
		types = "NTC";
	else if (handshake->phase == PHASE_CONNECT_QUERY)
		types = "NTCDIAHdc";
	return type && strchr(types, type);
}

enum handshake_verdict handshake_step(struct handshake *handshake, const struct message *message, struct buf *out)
{
	struct reader body = message_body(message);
	enum handshake_phase phase = handshake->phase;
	uint8_t type = message->type;

	if (handshake_ignores(handshake, type))
		return HANDSHAKE_GOING;
	if (type == 'E')
		return on_error(handshake, body);
	if (type == 'v' && (phase <= PHASE_AUTHENTICATING || phase == PHASE_AUTHENTICATED))
		return on_negotiation(handshake, body);
	if (type == 'R' && phase <= PHASE_AUTHENTICATING)
		return on_authentication(handshake, body, out);
	if (type == 'K' && phase == PHASE_AUTHENTICATED)
		return on_key(handshake, body);
	if (type == 'S' && phase >= PHASE_AUTHENTICATED)
		return on_parameter(handshake, body);
	if (type == 'Z' && phase >= PHASE_AUTHENTICATED)
		return on_ready(handshake, body, out);
	if (type == 'D' && phase == PHASE_ASKING_ROLE)
		return on_role(handshake, body);
	if (type == 'G' && phase == PHASE_CONNECT_QUERY) {
		build_text(out, 'f', "connect_query has no data to copy");
		return HANDSHAKE_GOING;
	}
	error_set(&handshake->error, "server sent an unexpected message during login (type 0x%02x)", type);
	return HANDSHAKE_FAILED;
}

void handshake_free(struct handshake *handshake)
{
	scram_client_free(&handshake->scram);
	buf_free(&handshake->parameters);
	crypto_wipe(handshake, sizeof *handshake);
}
