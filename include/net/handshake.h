/* handshake.h: the steps of a TLS handshake. Their signatures and key exchanges take a millisecond or so, for which
 * every other connection of a loop would wait, so they run on job threads. Private to conn.c.
 * Threads:   call on the connection's loop. The job thread never touches the socket.
 * Ownership: while cipher->step is set, the loop may use only the cipher's `sealed`, and must not free the cipher. */
#pragma once

#include "net/cipher.h"

/* CIPHER_OK: the handshake is complete. CIPHER_AGAIN: it needs more input. What is to be sent is in `sealed`. */
typedef void handshake_callback(void *owner, enum cipher_result result, const char *error);

/* Reads the socket and takes the handshake as far as that input allows. Calls back once, at once or later. */
void handshake_continue(struct cipher *cipher, handshake_callback *callback, void *owner);
/* Calls off the step under way. No callback follows, and the cipher is freed when the job thread is done with it. */
void handshake_abandon(struct handshake_step *step);
