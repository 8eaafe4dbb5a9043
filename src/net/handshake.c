#include "net/handshake.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "net/jobs.h"

struct handshake_step {
	struct job job;
	struct cipher *cipher;
	handshake_callback *callback;
	void *_Atomic owner; /* NULL once abandoned */
	struct buf output;   /* not the cipher's `sealed`, which the loop may be sending from */
	enum cipher_result result;
	struct error error;
};

static void run_step(struct job *job)
{
	struct handshake_step *step = container_of(job, struct handshake_step, job);

	if (step->owner)
		step->result = cipher_handshake(step->cipher, &step->output, &step->error);
}

static void finish_step(struct job *job)
{
	struct handshake_step *step = container_of(job, struct handshake_step, job);
	struct cipher *cipher = step->cipher;

	cipher->step = NULL;
	buf_add(&cipher->sealed, buf_bytes(&step->output), buf_len(&step->output));
	if (!step->owner)
		cipher_free(cipher);
	else if (cipher->sealed.failed)
		step->callback(step->owner, CIPHER_FAILED, "out of memory");
	else
		step->callback(step->owner, step->result, step->error.text);
	buf_free(&step->output);
	free(step);
}

void handshake_abandon(struct handshake_step *step)
{
	step->owner = NULL;
}

/* CIPHER_OK if there is work for a step. CIPHER_FAILED sets errno. */
static enum cipher_result receive(struct cipher *cipher)
{
	bool speaks_first = !SSL_is_server(cipher->ssl) && SSL_in_before(cipher->ssl);

	if (speaks_first || buf_len(&cipher->received))
		return CIPHER_OK;

	uint8_t *room = buf_reserve(&cipher->received, SSL3_RT_MAX_PLAIN_LENGTH);
	ssize_t len = room ? recv(cipher->fd, room, SSL3_RT_MAX_PLAIN_LENGTH, 0) : -1;
	if (len > 0) {
		cipher->received.tail += (uint32_t)len;
		return CIPHER_OK;
	}

	int cause = room ? errno : ENOMEM;
	buf_free(&cipher->received);
	errno = cause;
	return !len ? CIPHER_EOF : cause == EAGAIN || cause == EINTR ? CIPHER_AGAIN : CIPHER_FAILED;
}

void handshake_continue(struct cipher *cipher, handshake_callback *callback, void *owner)
{
	enum cipher_result result = receive(cipher);

	if (result != CIPHER_OK) {
		callback(owner, result, result == CIPHER_FAILED ? strerror(errno) : NULL);
		return;
	}

	struct handshake_step *step = malloc(sizeof *step);
	if (!step) {
		callback(owner, CIPHER_FAILED, "out of memory");
		return;
	}
	*step = (struct handshake_step){{.work = run_step, .done = finish_step}, cipher, callback, .owner = owner};
	cipher->step = step;
	/* A connection to a server must not queue behind a storm of clients. With a full queue, the loop does the work
	 * itself, which slows the intake and refuses nobody. */
	if (!job_submit(SSL_is_server(cipher->ssl) ? JOB_HANDSHAKES : JOB_KEYS, &step->job)) {
		run_step(&step->job);
		finish_step(&step->job);
	}
}
