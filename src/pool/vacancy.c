#include "pool/vacancy.h"

#include "pool/registry.h"
#include "pool/workers.h"

struct vacancy {
	struct vacancy *next;
	struct database *database; /* held */
	bool has_asker;            /* one of its clients is the one that sent the statement */
};

struct search {
	struct vacancy **vacancies;
	const struct database *asker;
	const struct config_database *asker_entry;
	const char *name;
};

/* One server may go by several names and a socket directory, but it has one port. To take another server for it costs
 * only idle connections that have no client. */
static bool share_a_port(const struct config_database *a, const struct config_database *b)
{
	for (size_t i = 0; i < a->host_count; i++) {
		for (size_t j = 0; j < b->host_count; j++) {
			if (a->hosts[i].port == b->hosts[j].port)
				return true;
		}
	}
	return false;
}

static bool is_listed(const struct vacancy *vacancy, const struct database *database)
{
	while (vacancy && vacancy->database != database)
		vacancy = vacancy->next;
	return vacancy;
}

static void vacate_if_concerned(struct database *database, void *arg)
{
	const struct search *search = arg;
	const struct config_database *entry = config_find_database(this_worker->config, database->name);

	if (!entry || strcmp(entry->dbname ? entry->dbname : database->name, search->name) != 0 ||
	    !share_a_port(entry, search->asker_entry) || is_listed(*search->vacancies, database))
		return;

	struct vacancy *vacancy = malloc(sizeof *vacancy);
	if (!vacancy)
		return;
	*vacancy = (struct vacancy){*search->vacancies, database, database == search->asker};
	*search->vacancies = vacancy;
	database->holds++;
	database->vacating_clients += vacancy->has_asker;
	database->vacancies++;
	list_each(node, &database->pools) {
		struct pool *pool = container_of(node, struct pool, in_database);

		for (unsigned i = 0; i < proxy_worker_count(); i++) {
			if (pool->shards[i].shown.servers)
				shard_wake(&pool->shards[i]);
		}
	}
}

void vacancy_begin(struct vacancy **vacancies, struct database *asker, const char *name)
{
	struct search search = {vacancies, asker, config_find_database(this_worker->config, asker->name), name};

	if (search.asker_entry)
		registry_each_database(vacate_if_concerned, &search);
}

void vacancy_end(struct vacancy **vacancies)
{
	for (struct vacancy *vacancy; (vacancy = *vacancies);) {
		*vacancies = vacancy->next;
		vacancy->database->vacancies--;
		vacancy->database->vacating_clients -= vacancy->has_asker;
		database_drop(vacancy->database);
		free(vacancy);
	}
}
