/* rendezvous.h: the socket at which a new process finds the one that it is to take over from. It has an abstract name
 * that is made from where the pooler listens, so it leaves no file behind. Any account could connect to such a name or
 * take it first, so each side checks the other's. */
#pragma once

#include "config/config.h"

/* Returns a listening socket, or -1. */
int rendezvous_listen(const struct settings *settings, struct error *error);
/* Makes a socket that was taken over tell this process's account. */
void rendezvous_adopt(int fd);
/* Whether the process at the other end has this one's account, or is root. */
bool rendezvous_trusts(int fd);
