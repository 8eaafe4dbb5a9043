#include "net/cipher.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/once.h"
#include "net/socket.h"
#include "net/tls.h"

enum {
	SEAL_MAX = 7 * SSL3_RT_MAX_PLAIN_LENGTH, /* with its overhead, this fits a 128 kB block */
	/* What may still come out of OpenSSL's read-ahead buffer after the last read of the socket. */
	READ_AHEAD_MAX = 3 * SSL3_RT_MAX_PLAIN_LENGTH,
};

static BIO_METHOD *method;

static int bio_read(BIO *bio, char *room, int size)
{
	struct cipher *cipher = BIO_get_data(bio);
	size_t waiting = buf_len(&cipher->received);
	ssize_t len = -1;

	BIO_clear_retry_flags(bio);
	if (waiting) {
		len = (ssize_t)(waiting < (size_t)size ? waiting : (size_t)size);
		memcpy(room, buf_bytes(&cipher->received), (size_t)len);
		buf_consume(&cipher->received, (size_t)len);
		if (!buf_len(&cipher->received))
			buf_free(&cipher->received);
		return (int)len;
	}
	errno = EAGAIN;
	if (cipher->may_read)
		len = socket_read(cipher->fd, room, (size_t)size);
	if (len < size)
		cipher->may_read = false;
	if (len < 0 && (errno == EAGAIN || errno == EINTR))
		BIO_set_retry_read(bio);
	cipher->eof = len == 0;
	return (int)len;
}

static int bio_write(BIO *bio, const char *bytes, int len)
{
	struct cipher *cipher = BIO_get_data(bio);

	buf_add(cipher->output, bytes, (size_t)len);
	return cipher->output->failed ? -1 : len;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	const struct cipher *cipher = BIO_get_data(bio);

	(void)number, (void)pointer;
	return command == BIO_CTRL_EOF ? cipher->eof : command == BIO_CTRL_FLUSH;
}

static bool make_method(void *unused)
{
	(void)unused;
	method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "conn");
	return method && BIO_meth_set_read(method, bio_read) && BIO_meth_set_write(method, bio_write) &&
	       BIO_meth_set_ctrl(method, bio_control);
}

struct cipher *cipher_new(SSL *ssl, int fd)
{
	static struct once once = {.lock = PTHREAD_MUTEX_INITIALIZER};
	bool ready = ssl && once_run(&once, make_method, NULL);

	/* OpenSSL 3.2 and later do not report a record layer that they could not allocate, and then crash on it. */
	struct cipher *cipher = ready && SSL_clear(ssl) ? calloc(1, sizeof *cipher) : NULL;
	BIO *bio = cipher ? BIO_new(method) : NULL;
	if (!bio) {
		free(cipher);
		SSL_free(ssl);
		return NULL;
	}
	cipher->ssl = ssl;
	cipher->output = &cipher->sealed;
	cipher->fd = fd;
	BIO_set_data(bio, cipher);
	SSL_set_bio(ssl, bio, bio);
	return cipher;
}

void cipher_free(struct cipher *cipher)
{
	SSL_free(cipher->ssl);
	buf_free(&cipher->sealed);
	buf_free(&cipher->received);
	free(cipher);
}

/* SSL_get_error misreads a failure if older errors are queued. Looking is much cheaper than clearing. */
static void clear_errors(void)
{
	if (ERR_peek_error())
		ERR_clear_error();
}

static enum cipher_result explain(struct cipher *cipher, int returned, struct error *error)
{
	int cause = SSL_get_error(cipher->ssl, returned);

	if (cause == SSL_ERROR_WANT_READ)
		return CIPHER_AGAIN;
	if (cause == SSL_ERROR_ZERO_RETURN)
		return CIPHER_EOF;
	tls_explain(cipher->ssl, cause, error);
	return CIPHER_FAILED;
}

enum cipher_result cipher_handshake(struct cipher *cipher, struct buf *output, struct error *error)
{
	clear_errors();
	cipher->may_read = false;
	cipher->output = output;

	int returned = SSL_do_handshake(cipher->ssl);
	cipher->output = &cipher->sealed;
	if (returned != 1)
		return explain(cipher, returned, error);
	/* Under an anonymous cipher there is no certificate, and OpenSSL verifies nothing. */
	if (!SSL_is_server(cipher->ssl) && SSL_get_verify_mode(cipher->ssl) & SSL_VERIFY_PEER &&
	    !SSL_get0_peer_certificate(cipher->ssl)) {
		error_set(error, "certificate verify failed: the server sent no certificate");
		return CIPHER_FAILED;
	}
	return CIPHER_OK;
}

bool cipher_has_input(const struct cipher *cipher)
{
	return buf_len(&cipher->received) || SSL_has_pending(cipher->ssl);
}

enum cipher_result cipher_read(struct cipher *cipher, uint8_t *room, size_t size, size_t *len, struct error *error)
{
	clear_errors();
	cipher->may_read = true;
	*len = 0;
	do {
		int got = SSL_read(cipher->ssl, room + *len, (int)(size - *len));

		if (got <= 0)
			return explain(cipher, got, error);
		*len += (size_t)got;
		if (size - *len < READ_AHEAD_MAX + SSL3_RT_MAX_PLAIN_LENGTH)
			cipher->may_read = false;
	} while (cipher->may_read || SSL_has_pending(cipher->ssl));
	return CIPHER_OK;
}

bool cipher_seal(struct cipher *cipher, struct buf *plain)
{
	while (buf_len(plain) && buf_len(&cipher->sealed) < SEAL_MAX) {
		size_t len = buf_len(plain) < SSL3_RT_MAX_PLAIN_LENGTH ? buf_len(plain) : SSL3_RT_MAX_PLAIN_LENGTH;
		int taken = SSL_write(cipher->ssl, buf_bytes(plain), (int)len);

		if (taken <= 0) {
			ERR_clear_error();
			return false;
		}
		buf_consume(plain, (size_t)taken);
	}
	return true;
}

void cipher_finish(struct cipher *cipher)
{
	if (SSL_is_init_finished(cipher->ssl) && !(SSL_get_shutdown(cipher->ssl) & SSL_SENT_SHUTDOWN) &&
	    SSL_shutdown(cipher->ssl) < 0)
		ERR_clear_error();
}
