/* server_vacancy.h: notices a request that drops, renames or copies a database; see pool/vacancy.h.
 * Threads: the server's worker. */
#pragma once

#include "link/server.h"
#include "pool/vacancy.h"

/* Whether server_vacate_for should see the request. */
static inline bool request_may_need_vacancy(const struct request *request)
{
	return request->shape ? request->shape->class.may_be_ddl : request->text != NULL;
}

/* For a request that is about to go to the server. */
void server_vacate_for(struct server *server, const struct request *request);

/* The server has answered all that it was sent, or never will. */
static inline void server_end_vacancies(struct server *server)
{
	if (server->vacancies)
		vacancy_end(&server->vacancies);
}
