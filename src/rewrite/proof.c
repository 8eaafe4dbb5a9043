#include "rewrite/proof.h"

#include "prepared/prepared.h"
#include "rewrite/changes.h"
#include "rewrite/examination.h"
#include "rewrite/learn.h"
#include "rewrite/rehearsal.h"
#include "rewrite/state.h"

/* A proof may be stuck behind its client's long query or transaction. After this long, another client may send one. */
#define QUEUED_PATIENCE (100 * USEC_PER_MSEC)

/* A proof costs the server milliseconds, and after a start hundreds are due at once. So a worker has one under way at
 * a time, and gives them a fifth of its time, of which it can save up a second's worth. */
enum { QUEUED_MAX = 32, TIME_SHARE = 5 };
#define SAVED_MAX USEC_PER_SEC
/* A proof whose server does not answer holds up the others for this long. */
#define DURATION_MAX USEC_PER_SEC

static _Thread_local usec_t busy_until, paid_until;

static bool may_begin(void)
{
	return learn_is_forced() || (worker_now() >= busy_until && worker_now() >= paid_until);
}

static void pay_for(const struct proof *proof)
{
	usec_t took = worker_now() - proof->began;

	if (paid_until < proof->began - SAVED_MAX)
		paid_until = proof->began - SAVED_MAX;
	paid_until += TIME_SHARE * (took < DURATION_MAX ? took : DURATION_MAX);
	busy_until = 0;
}

static void proof_free(struct proof *proof)
{
	if (proof->began)
		pay_for(proof);
	proof->variant->queued = 0;
	variant_drop(proof->variant);
	buf_free(&proof->original);
	examination_free(&proof->examination);
	statement_drop(proof->rehearsal.statement);
	free(proof);
}

/* The proof may be finished, and freed, as its Sync is sent. */
static void send_round_trip(struct proof *proof, struct server *server)
{
	static struct errand tidying = {.kind = ERRAND_PROOF};
	/* Parsing takes locks on tables, and the client's next query would wait behind a proof that waits for one. */
	static const char settings[] = "SELECT pg_catalog.set_config('lock_timeout', '50ms', true), "
				       "pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true), "
				       "pg_catalog.set_config('jit', 'off', true)";

	proof->sent = clock_now();
	question_ask(proof, server, 0, settings);
	if (proof->rehearses)
		rehearsal_send(proof, server);
	else
		examination_send(proof, server);
	send_sync(server, &proof->errand);
	/* Before that Sync, an error would have these skipped. */
	send_close(server, 'S', PROOF_SUBJECT, &tidying);
	send_close(server, 'S', PROOF_QUESTION, &tidying);
	send_sync(server, &tidying);
}

static void on_reply(struct errand *errand, struct server *server, struct owed *owed, const struct message *message)
{
	struct proof *proof = container_of(errand, struct proof, errand);

	if (message->type == 'E' && strcmp(error_field(message_body(message), 'C'), "26000") == 0)
		prepared_server_lost_all(server);
	if (proof->rehearses)
		rehearsal_reply(proof, owed, message);
	else
		examination_reply(proof, owed, message);
}

bool proof_is_all_owed(const struct server *server)
{
	const struct exchange *x = &server->exchange;

	for (uint32_t i = 0; i < x->count; i++)
		if (!owed_is(exchange_at(x, i), ERRAND_PROOF))
			return false;
	return x->status == 'I' && !x->unsynced && !x->spare;
}

static void on_finished(struct errand *errand, struct server *server, const struct owed *owed)
{
	struct proof *proof = container_of(errand, struct proof, errand);

	if (owed->flags & OWED_SKIPPED)
		proof->settled = true;
	if (owed->request != 'S')
		return;
	if (!proof->settled && proof->rehearses)
		rehearsal_conclude(proof);
	else if (!proof->settled)
		examination_conclude(proof);

	/* If another request has followed, the variant's next query asks for the rehearsal. */
	if (proof->settled || proof->rehearses || proof->variant->stage != VARIANT_EXAMINED ||
	    !proof_is_all_owed(server)) {
		proof_free(proof);
		return;
	}
	proof->rehearses = true;
	send_round_trip(proof, server);
}

void proof_queue(struct client *client, struct variant *variant, const struct request *request, bool from_start)
{
	unsigned queued = 0;

	if (!may_begin() || (variant->queued && worker_now() - variant->queued < QUEUED_PATIENCE))
		return;
	for (const struct proof *other = client->rewrite->proofs; other; other = other->next)
		if (other->variant == variant || ++queued == QUEUED_MAX)
			return;

	struct proof *proof = malloc(sizeof *proof);
	if (!proof)
		return;
	*proof = (struct proof){.errand = {on_reply, on_finished, ERRAND_PROOF},
	                        .next = client->rewrite->proofs,
	                        .variant = variant,
	                        .vetoes = variant_scope(variant).vetoes,
	                        .rehearses = !from_start};
	buf_add(&proof->original, request->text, request->text_len);
	buf_add(&proof->original, "\0\0", 3); /* the terminator, and no types */
	variant->queued = worker_now();
	variant_hold(variant);
	client->rewrite->proofs = proof;
}

static struct proof *take_next(struct client *client)
{
	struct proof *proof = client->rewrite->proofs;

	if (proof)
		client->rewrite->proofs = proof->next;
	return proof;
}

void proof_send(struct client *client)
{
	uint64_t context;
	bool known = changes_context(client, &context);

	for (struct proof *proof; (proof = take_next(client));) {
		struct variant *variant = proof->variant;
		struct variant_scope scope = variant_scope(variant);

		if (!known || context != scope.context || scope.session != changes_session(client->server) ||
		    proof->original.failed || !may_begin()) {
			proof_free(proof);
			continue;
		}
		proof->began = worker_now();
		busy_until = proof->began + DURATION_MAX;
		proof->rehearses &= variant->stage != VARIANT_UNPROVED;
		if (!proof->rehearses) {
			variant->examined = clock_now();
			variant->schema = changes_schema_id(client);
		}
		send_round_trip(proof, client->server);
	}
}

void proof_forget(struct client *client)
{
	for (struct proof *proof; (proof = take_next(client));)
		proof_free(proof);
}
