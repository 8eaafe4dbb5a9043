/* vacancy.h: keeps idle servers out of a database that a statement is to drop, rename or copy.
 * PostgreSQL waits five seconds for the other sessions to end, so the statement need not be held back. While it runs,
 * each entry that leads to that database loses its servers as soon as it has no client; see database_is_vacated.
 * Threads: any worker. */
#pragma once

struct database;
struct vacancy;

/* For a statement that a client of `asker` sends about the database that the server calls `name`. Adds to the list at
 * `*vacancies`, which starts as NULL. Without memory the statement just meets the idle servers. */
void vacancy_begin(struct vacancy **vacancies, struct database *asker, const char *name);
/* The statements have ended. Empties the list. */
void vacancy_end(struct vacancy **vacancies);
