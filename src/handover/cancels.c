#include "handover/cancels.h"

#include "auth/crypto.h"
#include "cancel/request.h"
#include "pool/workers.h"

#include <stdlib.h>
#include <unistd.h>

/* A request of this process's, which every partner is asked about. */
struct inquiry {
	struct mail mail;
	struct cancel_request *request;
	unsigned unanswered;
	bool found;
};

/* One RECORD_CANCEL, sent or received, that has yet to be answered. */
struct question {
	struct list link;
	struct partner *partner; /* NULL once that has gone */
	uint64_t ticket;
	struct inquiry *inquiry; /* NULL if the partner has asked */
};

static struct list partners = {&partners, &partners}, questions = {&questions, &questions};

static struct question *question_new(struct partner *partner, uint64_t ticket, struct inquiry *inquiry)
{
	struct question *question = malloc(sizeof *question);

	if (question) {
		*question = (struct question){.partner = partner, .ticket = ticket, .inquiry = inquiry};
		list_append(&questions, &question->link);
	}
	return question;
}

static void question_free(struct question *question)
{
	list_remove(&question->link);
	free(question);
}

static void count_answer(struct inquiry *inquiry, bool found)
{
	inquiry->found |= found;
	if (--inquiry->unanswered)
		return;
	if (inquiry->found)
		request_finish(inquiry->request, "cancel request went to another process");
	else
		request_look_again(inquiry->request);
	free(inquiry);
}

/* A channel may pass to a third process, so a ticket names the one that gave it. */
static void ask(struct partner *partner, struct inquiry *inquiry)
{
	static uint32_t asked;
	struct question *question = question_new(partner, (uint64_t)getpid() << 32 | asked++, inquiry);
	struct record *record = question ? record_new(RECORD_CANCEL) : NULL;

	if (record) {
		put_u64(&record->body, question->ticket);
		put_counted(&record->body, inquiry->request->key.bytes, inquiry->request->key.len);
	}
	if (channel_send(&partner->channel, record))
		inquiry->unanswered++;
	else if (question)
		question_free(question);
}

static void on_inquiry(struct mail *mail)
{
	struct inquiry *inquiry = container_of(mail, struct inquiry, mail);

	list_each(link, &partners)
		ask(container_of(link, struct partner, link), inquiry);
	count_answer(inquiry, false);
}

/* Worker. */
static void ask_elsewhere(struct cancel_request *request)
{
	struct inquiry *inquiry = malloc(sizeof *inquiry);

	if (!inquiry) {
		request_look_again(request);
		return;
	}
	*inquiry = (struct inquiry){.mail.run = on_inquiry, .request = request, .unanswered = 1};
	loop_post(proxy_control_loop(), &inquiry->mail);
}

static void answer(void *arg, bool found)
{
	struct question *question = arg;
	struct record *record = question->partner ? record_new(RECORD_CANCELED) : NULL;

	if (record) {
		put_u64(&record->body, question->ticket);
		put_u8(&record->body, found);
		channel_send(&question->partner->channel, record);
	}
	question_free(question);
}

static void take_question(struct partner *partner, struct reader *in)
{
	uint64_t ticket = read_u64(in);
	struct cancel_key key = {.len = 0};

	key.len = read_counted(in, key.bytes, sizeof key.bytes);

	struct question *question = key.len >= CANCEL_KEY_SIZE ? question_new(partner, ticket, NULL) : NULL;
	if (question)
		request_from_elsewhere(&key, answer, question);
	crypto_wipe(&key, sizeof key);
}

static void take_answer(const struct partner *partner, struct reader *in)
{
	uint64_t ticket = read_u64(in);
	bool found = read_u8(in);

	list_each(link, &questions) {
		struct question *question = container_of(link, struct question, link);

		if (question->inquiry && question->partner == partner && question->ticket == ticket) {
			count_answer(question->inquiry, found);
			question_free(question);
			return;
		}
	}
}

bool cancels_take(struct partner *partner, const struct record *record)
{
	struct reader in = record_body(record);

	if (record->type == RECORD_CANCEL)
		take_question(partner, &in);
	else if (record->type == RECORD_CANCELED)
		take_answer(partner, &in);
	else
		return false;
	return read_done(&in);
}

void cancels_add_partner(struct partner *partner)
{
	list_append(&partners, &partner->link);
	request_ask_elsewhere = ask_elsewhere;
}

void cancels_remove_partner(struct partner *partner)
{
	list_remove(&partner->link);
	if (list_empty(&partners))
		request_ask_elsewhere = NULL;
	list_each_safe(link, &questions) {
		struct question *question = container_of(link, struct question, link);

		if (question->partner != partner)
			continue;
		question->partner = NULL;
		if (question->inquiry) {
			count_answer(question->inquiry, false);
			question_free(question);
		}
	}
}
