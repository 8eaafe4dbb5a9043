/* bind.h: opens the listening sockets that the settings or the service manager provide. Threads: the control thread. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Takes a listening, non-blocking socket, also when it fails. `inherited`: the service manager has it too. */
typedef bool bind_receiver(int fd, bool inherited, struct error *error);

bool bind_all(const struct settings *settings, bind_receiver *receive, struct error *error);
/* Logs where a socket listens, and passes it on. */
bool bind_announce(int fd, bool inherited, bind_receiver *receive, struct error *error);
/* Makes the file of this Unix socket, or with -1 none, the one to remove. */
void bind_own_socket_file(int fd);
/* Removes the Unix socket's file, if bind_all made one. */
void bind_remove_socket_file(void);

/* The address of the pooler's Unix socket and its size, or 0 if the name is too long. */
socklen_t bind_unix_address(const struct settings *settings, struct sockaddr_un *address, struct error *error);
/* The group that unix_socket_group names, or -1 if it is empty. */
bool bind_socket_group(const struct settings *settings, gid_t *group, struct error *error);
