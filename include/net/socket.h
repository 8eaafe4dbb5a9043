/* socket.h: socket options and connecting. Nothing here blocks. Failures leave their cause in errno. Threads: any. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct settings;

/* Applies TCP_NODELAY and the tcp_* settings to an accepted or new socket. Does nothing to a Unix socket. */
bool socket_tune(int fd, int family, const struct settings *settings);
/* For a connection to a server. Returns a tuned, non-blocking socket that has begun to connect, or -1. It is writable
 * once the outcome is known. */
int socket_connect(const struct sockaddr *address, socklen_t size, const struct settings *settings);
/* That outcome: 0 or an errno value. */
int socket_error(int fd);
/* The system account that made the other end of a Unix socket, or of a TCP connection within this machine. False if
 * that cannot be told, as when the other end has been closed. */
bool socket_peer_uid(int fd, uid_t *uid);

/* recv and send. In a program with threads, the C library's own take two locked instructions to let a thread be
 * cancelled, which none is here. */
static inline ssize_t socket_read(int fd, void *room, size_t size)
{
	return syscall(SYS_recvfrom, fd, room, size, 0, NULL, NULL);
}

static inline ssize_t socket_write(int fd, const void *bytes, size_t len)
{
	return syscall(SYS_sendto, fd, bytes, len, MSG_NOSIGNAL, NULL, 0);
}
