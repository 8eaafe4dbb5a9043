/* The new process's side of a hand-over, up to GO. It waits for each answer, since it serves nobody yet. */
#include "admin/http.h"
#include "base/log.h"
#include "handover/giver.h"
#include "handover/predecessors.h"
#include "handover/rendezvous.h"
#include "handover/state.h"
#include "link/client.h"
#include "pool/workers.h"

#include <inttypes.h>
#include <unistd.h>

static const struct handover_hooks *hooks;
static struct predecessor *taken_from;  /* until GO */
static struct record *console_settings; /* until READY */
static int rendezvous = -1;             /* until handover_listen */
static bool has_taken_over;

void handover_init(const struct handover_hooks *application)
{
	hooks = application;
	giver_init(application);
}

static struct record *opening(enum record_type type)
{
	struct record *record = record_new(type);

	if (record) {
		put_string(&record->body, HANDOVER_MAGIC);
		put_u32(&record->body, HANDOVER_VERSION);
		put_u32(&record->body, HANDOVER_VERSION);
		put_u32(&record->body, (uint32_t)getpid());
	}
	return record;
}

static bool take_offer(int fd, struct error *error)
{
	struct record *record = record_send_now(fd, opening(RECORD_HELLO), error) ? record_await(fd, error) : NULL;

	if (!record)
		return false;

	struct reader in = record_body(record);
	uint32_t version = record->type == RECORD_OFFER ? read_u32(&in) : 0;
	taken_from->pid = read_u32(&in);

	uint32_t descriptors = read_u32(&in);
	record_free(record);
	if (version != HANDOVER_VERSION || in.failed)
		return error_set(error,
		                 "the running pooler speaks version %" PRIu32 " of the hand-over, and this one %d",
		                 version, HANDOVER_VERSION);
	if (!descriptors_prepare(2 * descriptors) && !descriptors_prepare(descriptors))
		return error_set(error, "the running pooler's connections need a limit of %" PRIu32 " open files",
		                 descriptors);
	return true;
}

static bool take_listener(struct record *record, struct error *error)
{
	struct reader in = record_body(record);
	enum listener_kind kind = read_u8(&in);
	const char *name = read_string(&in);

	if (!read_done(&in) || record->fds[0] < 0)
		return error_set(error, "a listening socket of the running pooler did not arrive");
	if (kind == LISTENER_OWN || kind == LISTENER_INHERITED)
		return hooks->adopt_listener(record_take_fd(record, 0), kind == LISTENER_INHERITED, error);
	if (kind == LISTENER_HTTP && strcmp(name, proxy_config()->settings.http_listen) == 0)
		http_adopt_socket(record_take_fd(record, 0));
	else if (kind == LISTENER_HANDOVER && rendezvous < 0)
		rendezvous = record_take_fd(record, 0);
	return true;
}

/* Acts on the records up to one of the type `last`, which it returns. NULL after an error. */
static struct record *take_until(enum record_type last, struct error *error)
{
	struct record *record;
	bool ok = true;

	while (ok && (record = record_await(taken_from->partner.channel.fd, error)) && record->type != last) {
		struct list one;

		if (record->type == RECORD_LISTENER) {
			ok = take_listener(record, error);
			record_free(record);
			continue;
		}
		if (record->type == RECORD_SETTINGS) {
			record_free(console_settings);
			console_settings = record;
			continue;
		}
		list_init(&one);
		list_append(&one, &record->link);
		ok = predecessor_take(taken_from, &one) ||
		     error_set(error, "could not read the running pooler's state");
	}
	return ok ? record : NULL;
}

bool handover_prepare(int fd, struct error *error)
{
	taken_from = predecessor_new(fd, 0);
	if (!taken_from)
		return error_set(error, "out of memory");

	struct record *end = take_offer(fd, error) ? take_until(RECORD_OFFER_END, error) : NULL;
	bool ok = end;
	record_free(end);
	return ok;
}

/* A setting may have tightened something, so there is no going on without it. */
bool handover_take(struct error *error)
{
	bool ready = !console_settings || state_take_settings(console_settings, error);
	bool sent = ready && record_send_now(taken_from->partner.channel.fd, record_new(RECORD_READY), error);
	struct record *go = sent ? take_until(RECORD_GO, error) : NULL;

	record_free(console_settings);
	console_settings = NULL;
	if (!go)
		return false;

	struct reader in = record_body(go);
	read_u32(&in);
	proxy_state.paused = read_u8(&in);
	proxy_state.suspended = read_u8(&in);
	client_last_id = read_u64(&in);
	record_free(go);
	log_info("taking over from process %" PRIu32, taken_from->pid);
	taken_from = NULL;
	has_taken_over = true;
	return true;
}

bool handover_request(int fd, pid_t *pid, struct error *error)
{
	struct record *go = record_send_now(fd, opening(RECORD_UPGRADE), error) ? record_await(fd, error) : NULL;

	close(fd);
	if (!go)
		return false;

	struct reader in = record_body(go);
	*pid = (pid_t)read_u32(&in);
	record_free(go);
	return true;
}

void handover_listen(void)
{
	struct error error;

	if (rendezvous >= 0)
		rendezvous_adopt(rendezvous);
	else
		rendezvous = rendezvous_listen(&proxy_config()->settings, &error);
	if (rendezvous >= 0)
		giver_listen(rendezvous);
	else
		log_warning("no process can take over from this one: %s", error.text);
	rendezvous = -1;
}

void handover_stop(void)
{
	if (rendezvous >= 0)
		close(rendezvous);
	rendezvous = -1;
	record_free(console_settings);
	giver_stop();
	predecessors_close(has_taken_over);
}
