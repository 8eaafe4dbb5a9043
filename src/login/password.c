/* The exchanges in which a client proves that it knows a password: in the clear, by MD5 or by SCRAM.
 * A user who is unknown, or whose secret is of no use to the method, goes through the same messages and fails at the
 * same point as one who gives a wrong password. */
#include "login/state.h"
#include "net/tls.h"
#include "wire/build.h"

static void ask(struct login *login, enum auth_request request, size_t salt_size, enum login_step step)
{
	struct buf *out = client_output(login->client);
	size_t mark = message_begin(out, 'R');

	put_u32(out, request);
	buf_add(out, login->md5_salt, salt_size);
	message_end(out, mark);
	login_expect(login, step);
}

static void offer_scram(struct login *login)
{
	const SSL *ssl = login->client->conn.ssl;

	if (ssl)
		login->scram.binding.len = tls_end_point_hash(ssl, login->scram.binding.hash);
	scram_server_offer(&login->scram, client_output(login->client));
	login_expect(login, LOGIN_SCRAM_FIRST);
}

void login_ask_password(struct login *login)
{
	enum secret_kind kind = secret_kind(login->proven.secret);

	if (login->method == AUTH_TYPE_MD5 && (kind == SECRET_NONE ? login_mimics_scram(login) : kind == SECRET_SCRAM))
		login->method = AUTH_TYPE_SCRAM;
	if (login->method == AUTH_TYPE_SCRAM)
		offer_scram(login);
	else if (login->method != AUTH_TYPE_MD5)
		ask(login, AUTH_REQUEST_PASSWORD, 0, LOGIN_PASSWORD);
	else if (crypto_random(login->md5_salt, MD5_SALT_SIZE))
		ask(login, AUTH_REQUEST_MD5, MD5_SALT_SIZE, LOGIN_MD5);
	else
		login_refuse(login, "could not generate a salt");
}

static void deny_password(struct login *login)
{
	login_deny(login, "password authentication failed");
}

static void on_md5(struct login *login, const char *response)
{
	char expected[MD5_TEXT_SIZE];
	bool right = secret_md5_response(login->proven.secret, login->claimed, login->md5_salt, expected) &&
	             strlen(response) == MD5_TEXT_SIZE - 1 && crypto_equal(response, expected, MD5_TEXT_SIZE);

	crypto_wipe(expected, sizeof(expected));
	if (right)
		login_admit(login);
	else
		deny_password(login);
}

/* Checking it against a SCRAM secret has left the keys in the cache, and they serve for pass-through. */
void login_password_right(struct login *login, const char *password)
{
	struct server_secret *proven = &login->proven;

	proven->has_keys = secret_parse_scram(proven->secret, &proven->scram) &&
	                   scram_keys_cached(password, &proven->scram.salt, &proven->scram.keys);
	login_admit(login);
}

static void on_cleartext(struct login *login, const char *password)
{
	const char *secret = login->proven.secret;
	enum secret_match match = secret_try(secret, login->user, password);

	if (match == SECRET_RIGHT)
		login_password_right(login, password);
	else if (match == SECRET_SLOW || (secret_kind(secret) == SECRET_NONE && login_mimics_scram(login)))
		check_password(login, password);
	else
		deny_password(login);
}

static void on_password(struct login *login, enum login_step step, struct reader body)
{
	const char *password = read_string(&body);

	if (!read_done(&body))
		login_refuse(login, "invalid password packet");
	else if (!*password)
		login_refuse(login, "empty password returned by client");
	else if (step == LOGIN_MD5)
		on_md5(login, password);
	else if (login->method == AUTH_TYPE_PLAIN)
		on_cleartext(login, password);
	else
		check_external(login, password);
}

static void on_scram_first(struct login *login, struct reader body)
{
	struct scram_credential *scram = &login->proven.scram;
	struct error error;

	if (!secret_parse_scram(login->proven.secret, scram) &&
	    !scram_salt_invent(&scram->salt, login->user, (uint32_t)login->config->settings.scram_iterations))
		login_refuse(login, "out of memory");
	else if (!scram_server_first(&login->scram, body, &scram->salt, client_output(login->client), &error))
		login_deny(login, error.text);
	else
		login_expect(login, scram_server_challenged(&login->scram) ? LOGIN_SCRAM_FINAL : LOGIN_SCRAM_FIRST);
}

void login_finish_scram(struct login *login)
{
	if (!scram_server_verify(&login->scram, &login->proven.scram.keys, client_output(login->client))) {
		deny_password(login);
		return;
	}
	login->proven.has_keys = secret_kind(login->proven.secret) == SECRET_SCRAM;
	login_admit(login);
}

static void on_scram_final(struct login *login, struct reader body)
{
	struct server_secret *proven = &login->proven;
	enum secret_kind kind = secret_kind(proven->secret);
	struct error error;

	if (!scram_server_final(&login->scram, body, &error))
		login_deny(login, error.text);
	else if (kind == SECRET_NONE)
		deny_password(login);
	else if (kind == SECRET_MD5)
		login_deny(login, "cannot do SCRAM authentication: password is MD5-hashed");
	else if (kind == SECRET_PLAIN && !scram_keys_cached(proven->secret, &proven->scram.salt, &proven->scram.keys))
		check_derive_keys(login);
	else
		login_finish_scram(login);
}

static void on_message(struct login *login, const struct message *message)
{
	enum login_step step = login->step;

	login->step = LOGIN_NOTHING;
	if (step == LOGIN_SCRAM_FIRST)
		on_scram_first(login, message_body(message));
	else if (step == LOGIN_SCRAM_FINAL)
		on_scram_final(login, message_body(message));
	else
		on_password(login, step, message_body(message));
}

bool login_read_password(struct login *login)
{
	struct client *client = login->client;
	struct buf *in = &client->conn.in;
	struct message message;
	struct buf copy = {0};
	enum framing framing = message_frame(&message, buf_bytes(in), buf_len(in), LOGIN_MESSAGE_MAX);

	if (framing == FRAME_NO_HEADER)
		return false;
	if (message.type == 'X')
		client_close(client, "client close request");
	else if (message.type != 'p')
		login_refuse(login, "expected password response, got message type %d", message.type);
	else if (framing == FRAME_BAD_LENGTH)
		login_refuse(login, "a password message has 4 to %d bytes", LOGIN_MESSAGE_MAX);
	if (!client->login || framing != FRAME_WHOLE)
		return false;

	/* The input may be gone once the message has been acted on, so it is wiped first. */
	buf_add(&copy, message.start, message.size);
	crypto_wipe(buf_bytes(in), message.size);
	buf_consume(in, message.size);
	if (!copy.data) {
		login_refuse(login, "out of memory");
		return false;
	}
	message.start = copy.data;
	on_message(login, &message);
	crypto_wipe(copy.data, message.size);
	buf_free(&copy);
	return true;
}
