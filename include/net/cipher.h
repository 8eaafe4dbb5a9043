/* cipher.h: the TLS layer of one conn. OpenSSL writes into a buffer, so only the conn ever waits to write, and it reads
 * the socket no more often than a plain conn would. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"

struct handshake_step;
struct ssl_st;

struct cipher {
	struct ssl_st *ssl;
	struct buf sealed;           /* encrypted, and ready for the socket */
	struct buf *output;          /* where OpenSSL writes: `sealed`, except in cipher_handshake */
	struct buf received;         /* read from the socket for the handshake, and not yet given to OpenSSL */
	struct handshake_step *step; /* under way on a job thread, or NULL; see handshake.h */
	int fd;
	bool eof;
	bool may_read; /* the socket may hold more, and this turn has room for it */
};

enum cipher_result { CIPHER_OK, CIPHER_AGAIN, CIPHER_EOF, CIPHER_FAILED };

/* Takes `ssl`, also when it returns NULL. */
struct cipher *cipher_new(struct ssl_st *ssl, int fd);
void cipher_free(struct cipher *cipher);
/* Goes on with the handshake, on `received` alone, and appends what is to be sent to `output`. Threads: any. */
enum cipher_result cipher_handshake(struct cipher *cipher, struct buf *output, struct error *error);
/* Whether input waits that has left the socket already, as it may after the handshake. */
bool cipher_has_input(const struct cipher *cipher);
/* Decrypts into `room`, which is at least 64 kB, and sets *len whatever the result. No whole record is left behind
 * inside OpenSSL, so the next call need only come when the socket is readable. */
enum cipher_result cipher_read(struct cipher *cipher, uint8_t *room, size_t size, size_t *len, struct error *error);
/* Moves some of `plain` to `sealed`. */
bool cipher_seal(struct cipher *cipher, struct buf *plain);
/* Adds close_notify to `sealed`. */
void cipher_finish(struct cipher *cipher);
