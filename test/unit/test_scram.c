#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "auth/scram.h"
#include "base/list.h"
#include "wire/build.h"

/* The exchange of RFC 7677, section 3. */
#define CLIENT_NONCE "rOprNGfwEbeRWgbNEkqO"
#define SERVER_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define SALT "W22ZaJ0SNY7soEsUEjb6gQ=="
#define PROOF "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
#define CLIENT_FIRST "n,,n=user,r=" CLIENT_NONCE
#define SERVER_FIRST "r=" CLIENT_NONCE SERVER_NONCE ",s=" SALT ",i=4096"
#define CLIENT_FINAL "c=biws,r=" CLIENT_NONCE SERVER_NONCE ",p=" PROOF
#define SERVER_FINAL "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="

static struct error error;
static struct buf out;

static struct reader text(const char *string)
{
	return (struct reader){(const uint8_t *)string, strlen(string), false};
}

/* Takes the next message off `out`, without the code of an Authentication message. */
static struct reader sent(void)
{
	struct message message = {0};

	assert_int_equal(message_frame(&message, buf_bytes(&out), buf_len(&out), INT32_MAX), FRAME_WHOLE);
	buf_consume(&out, message.size);

	struct reader body = message_body(&message);
	if (message.type == 'R')
		read_u32(&body);
	return body;
}

static void assert_sent(const char *expected)
{
	struct reader body = sent();

	assert_int_equal(body.left, strlen(expected));
	assert_memory_equal(body.pos, expected, body.left);
}

static struct scram_credential credential(const char *password)
{
	struct scram_credential made;

	assert_true(scram_salt_parse(&made.salt, "4096", 4, SALT, strlen(SALT)));
	assert_true(scram_keys_derive(password, &made.salt, &made.keys));
	buf_clear(&out);
	assert_non_null(buf_reserve(&out, 65536)); /* so that what `sent` returns stays in place */
	return made;
}

static bool first(struct scram_server *server, const char *mechanism, const char *message)
{
	struct scram_credential stored = credential("pencil");
	struct buf body = {0};

	put_string(&body, mechanism);
	put_u32(&body, (uint32_t)strlen(message));
	buf_add_text(&body, message);
	bool ok = scram_server_first(server, (struct reader){buf_bytes(&body), buf_len(&body), false}, &stored.salt,
	                             &out, &error);
	buf_free(&body);
	return ok;
}

static void test_server_follows_the_rfc_and_recovers_the_client_key(void **state)
{
	struct scram_server server = {.exchange.own = SERVER_NONCE};
	struct scram_credential whole = credential("pencil"), stored = whole;

	(void)state;
	memset(stored.keys.client_key, 0, SHA256_SIZE);
	assert_true(first(&server, "SCRAM-SHA-256", CLIENT_FIRST));
	assert_sent(SERVER_FIRST);
	assert_true(scram_server_final(&server, text(CLIENT_FINAL), &error));
	assert_true(scram_server_verify(&server, &stored.keys, &out));
	assert_sent(SERVER_FINAL);
	assert_memory_equal(stored.keys.client_key, whole.keys.client_key, SHA256_SIZE);
	scram_server_free(&server);
}

static void test_server_refuses_bad_first_messages(void **state)
{
	static const char *const bad[] = {"",
	                                  "n",
	                                  "n,,",
	                                  "n,a=admin,n=,r=x",
	                                  "n,,m=x,n=,r=x",
	                                  "n,,n=,r=",
	                                  "n,,r=x",
	                                  "n,,n=,r=x,",
	                                  "n,,n=,r=a b",
	                                  "n,,n=,r=x,1=2",
	                                  "x,,n=,r=x",
	                                  "p=tls-server-end-point,,n=,r=x"};
	struct scram_server server = {0};
	char huge[SCRAM_MESSAGE_MAX + 2] = "n,,n=,r=";

	(void)state;
	for (size_t i = 0; i < lengthof(bad); i++) {
		assert_false(first(&server, "SCRAM-SHA-256", bad[i]));
		scram_server_free(&server);
	}
	memset(huge + 8, 'x', sizeof(huge) - 9);
	assert_false(first(&server, "SCRAM-SHA-256", huge));
	assert_false(first(&server, "PLAIN", CLIENT_FIRST));
	assert_false(first(&server, "SCRAM-SHA-256-PLUS", "p=tls-server-end-point,,n=,r=x"));
	scram_server_free(&server);
}

static void test_no_changed_or_cut_final_message_is_accepted(void **state)
{
	struct scram_credential stored = credential("pencil");

	(void)state;
	for (size_t i = 0; i < 2 * strlen(CLIENT_FINAL); i++) {
		struct scram_server server = {.exchange.own = SERVER_NONCE};
		char changed[] = CLIENT_FINAL;

		changed[i / 2] = i % 2 ? '\0' : (char)(changed[i / 2] ^ 8);
		assert_true(first(&server, "SCRAM-SHA-256", CLIENT_FIRST));
		assert_false(scram_server_final(&server, text(changed), &error) &&
		             scram_server_verify(&server, &stored.keys, &out));
		scram_server_free(&server);
	}
}

/* Runs both roles against each other. With `strip`, the offer of binding is removed on the way. */
static bool converse(const char *password, struct scram_binding ours, struct scram_binding theirs, bool strip)
{
	struct scram_credential known = credential(password), stored = credential("pencil");
	struct scram_server server = {.binding = theirs};
	struct scram_client client = {0};

	scram_server_offer(&server, &out);
	struct reader offer = sent();
	if (strip)
		assert_string_equal(read_string(&offer), "SCRAM-SHA-256-PLUS");
	bool ok = scram_client_start(&client, offer, &ours, &out, &error) &&
	          scram_server_first(&server, sent(), &stored.salt, &out, &error) &&
	          scram_client_challenge(&client, sent(), &error) && scram_salt_equal(&client.salt, &stored.salt) &&
	          scram_client_prove(&client, &known.keys, &out, &error) &&
	          scram_server_final(&server, sent(), &error) && scram_server_verify(&server, &stored.keys, &out) &&
	          scram_client_verify(&client, sent(), &error);
	assert_int_equal(scram_client_unfinished(&client), !ok);
	scram_client_free(&client);
	scram_server_free(&server);
	return ok;
}

static void test_channel_binding(void **state)
{
	const struct scram_binding none = {0}, one = {32, {1}}, other = {32, {2}};

	(void)state;
	assert_true(converse("pencil", none, none, false));
	assert_true(converse("pencil", one, one, false));
	assert_true(converse("pencil", one, none, false));
	assert_true(converse("pencil", none, one, false));
	assert_false(converse("pen", one, one, false));
	assert_false(converse("pencil", one, other, false));
	assert_string_equal(error.text, "SCRAM channel binding check failed");
	assert_false(converse("pencil", one, one, true));
	assert_non_null(strstr(error.text, "did not see the offer"));
}

static struct scram_client started(void)
{
	struct scram_client client = {.exchange.own = "own"};

	assert_true(scram_client_start(&client, (struct reader){(const uint8_t *)"SCRAM-SHA-256\0", 15, false}, NULL,
	                               &out, &error));
	return client;
}

static void test_client_refuses_bad_challenges(void **state)
{
	static const char *const bad[] = {"",
	                                  "r=own,s=AAAA,i=1",
	                                  "r=other,s=AAAA,i=1",
	                                  "r=ownx,s=,i=1",
	                                  "r=ownx,s=AAA,i=1",
	                                  "r=ownx,s=AAAA",
	                                  "r=ownx,s=AAAA,i=0",
	                                  "r=ownx,s=AAAA,i=-1",
	                                  "r=ownx,s=AAAA,i=10000001",
	                                  "r=ownx,s=AAAA,i=4294967297",
	                                  "m=x,r=ownx,s=AAAA,i=1"};

	(void)state;
	for (size_t i = 0; i < lengthof(bad); i++) {
		struct scram_client client = started();

		assert_false(scram_client_challenge(&client, text(bad[i]), &error));
		scram_client_free(&client);
	}
}

static void test_client_refuses_a_server_that_proves_nothing(void **state)
{
	struct scram_credential known = credential("pencil");
	struct scram_client client = started();

	(void)state;
	assert_false(scram_client_verify(&client, text("v=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="), &error));
	assert_true(scram_client_challenge(&client, text("r=ownx,s=AAAA,i=1,x=optional"), &error));
	assert_true(scram_client_prove(&client, &known.keys, &out, &error));
	assert_false(scram_client_verify(&client, text(SERVER_FINAL), &error));
	assert_false(scram_client_verify(&client, text("v=AAAA"), &error));
	assert_false(scram_client_verify(&client, text("e=invalid-proof"), &error));
	assert_non_null(strstr(error.text, "invalid-proof"));
	assert_true(scram_client_unfinished(&client));
	scram_client_free(&client);
	assert_false(scram_client_start(&client, (struct reader){(const uint8_t *)"OAUTHBEARER\0", 13, false}, NULL,
	                                &out, &error));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_server_follows_the_rfc_and_recovers_the_client_key),
		cmocka_unit_test(test_server_refuses_bad_first_messages),
		cmocka_unit_test(test_no_changed_or_cut_final_message_is_accepted),
		cmocka_unit_test(test_channel_binding),
		cmocka_unit_test(test_client_refuses_bad_challenges),
		cmocka_unit_test(test_client_refuses_a_server_that_proves_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
