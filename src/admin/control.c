#include "admin/control.h"

#include <stdio.h>
#include <strings.h>

#include "admin/answer.h"
#include "admin/connections.h"
#include "admin/wait.h"
#include "config/value.h"
#include "pool/worker.h"
#include "relay/proxy.h"
#include "relay/timeouts.h"
#include "rules/rules.h"
#include "tally/table.h"

#define SQLSTATE_CONFIG_FILE "F0000"

static const struct admin_hooks *hooks;
/* The configuration that the latest SET made, held; and which settings were SET since the files were last read. */
static const struct config *after_set;
static bool was_set[SETTING_COUNT], is_setting;

/* Finds and holds the named database, or gives NULL if none is named. False after answering with an error.
 * `action` is what cannot be done to the console itself, or NULL. */
static bool find_target(struct console_request *request, const char *name, const char *action,
                        struct database **database)
{
	const struct config_database *entry = config_find_database(proxy_config(), name);
	bool is_console = strcmp(name, CONSOLE_DATABASE) == 0;

	*database = NULL;
	if (!*name)
		return true;
	if (is_console && action) {
		answer_error(request, NULL, "cannot %s admin db: %s", action, name);
	} else if (!entry && !is_console) {
		answer_error(request, NULL, "no such database: %s", name);
	} else {
		*database = database_named(proxy_config(), name);
		if (!*database)
			answer_error(request, NULL, "out of memory");
	}
	return *database != NULL;
}

/* Visits the one database, or with NULL all of them. */
static void each_target(struct database *database, void (*visit)(struct database *database, void *arg))
{
	if (database)
		visit(database, NULL);
	else
		registry_each_database(visit, NULL);
}

static bool refuse_if_stopped(struct console_request *request)
{
	bool stopped = proxy_state.paused || proxy_state.suspended;

	if (stopped)
		answer_error(request, NULL, "already suspended/paused");
	return stopped;
}

static void run_PAUSE(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (refuse_if_stopped(request) || !find_target(request, command->name, "pause", &database))
		return;
	atomic_store(database ? &database->paused : &proxy_state.paused, true);
	proxy_review();
	wait_begin(request, VERB_PAUSE, database);
}

static void run_SUSPEND(struct console_request *request, const struct command *command)
{
	if (refuse_if_stopped(request))
		return;
	hooks->suspend_listening(true);
	proxy_state.suspended = true;
	proxy_review();
	wait_begin(request, command->verb, NULL);
}

static void resume_process(void)
{
	if (proxy_state.suspended)
		hooks->suspend_listening(false);
	proxy_state.paused = false;
	proxy_state.suspended = false;
}

static void run_RESUME(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (!find_target(request, command->name, NULL, &database))
		return;
	if (!database && hooks->shutting_down()) {
		answer_error(request, NULL, "pooler is shutting down");
	} else if (!database && !proxy_state.paused && !proxy_state.suspended) {
		answer_error(request, NULL, "pooler is not paused/suspended");
	} else if (database && !database->paused) {
		answer_error(request, NULL, "database %s is not paused", command->name);
	} else {
		if (database)
			database->paused = false;
		else
			resume_process();
		proxy_review();
		waits_review();
		answer_tag(request, "RESUME");
	}
	database_drop(database);
}

static void run_DISABLE(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (!*command->name) {
		answer_error(request, NULL, "a database is required");
	} else if (find_target(request, command->name, "disable", &database) && database) {
		database->disabled = command->verb == VERB_DISABLE;
		database_drop(database);
		answer_tag(request, verb_word(command->verb));
	}
}

static void run_ENABLE(struct console_request *request, const struct command *command)
{
	run_DISABLE(request, command);
}

static void retire_servers(struct database *database, void *arg)
{
	(void)arg;
	database->generation++;
}

static void run_RECONNECT(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (!find_target(request, command->name, "reconnect", &database))
		return;
	each_target(database, retire_servers);
	proxy_review();
	database_drop(database);
	answer_tag(request, "RECONNECT");
}

static void run_WAIT_CLOSE(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (find_target(request, command->name, "wait in", &database))
		wait_begin(request, VERB_WAIT_CLOSE, database);
}

static void pause_database(struct database *database, void *arg)
{
	(void)arg;
	database->paused = !database->is_console;
}

static void kill_shards(struct worker *worker, void *target)
{
	list_each_safe(node, &worker->shards) {
		struct shard *shard = container_of(node, struct shard, link);
		const struct database *database = shard->pool->database;

		if (target ? database == target : !database->is_console)
			shard_kill(shard, "database removed");
	}
}

static void run_KILL(struct console_request *request, const struct command *command)
{
	struct database *database;

	if (refuse_if_stopped(request) || !find_target(request, command->name, "kill", &database))
		return;
	each_target(database, pause_database);
	workers_run(kill_shards, database);
	proxy_review();
	database_drop(database);
	answer_tag(request, "KILL");
}

struct victim {
	uint64_t id;
	bool found;
};

static void kill_if_wanted(struct client *client, void *arg)
{
	struct victim *victim = arg;

	if (client->id == victim->id) {
		victim->found = true;
		client_fatal(client, NULL, "admin forced disconnect");
	}
}

static void run_KILL_CLIENT(struct console_request *request, const struct command *command)
{
	struct victim victim = {0};

	if (!parse_count(command->name, &victim.id)) {
		answer_error(request, NULL, "invalid client pointer supplied");
		return;
	}
	visit_clients(kill_if_wanted, &victim);
	if (victim.found)
		answer_tag(request, "KILL_CLIENT");
	else
		answer_error(request, NULL, "client not found");
}

static void run_RELOAD(struct console_request *request, const struct command *command)
{
	struct error error;

	if (hooks->reload(&error)) {
		answer_tag(request, verb_word(command->verb));
		return;
	}
	answer_notice(request, error.text);
	answer_error(request, SQLSTATE_CONFIG_FILE, "RELOAD failed, see logs for additional details");
}

bool control_set(const struct config_change *changes, size_t count, struct error *error)
{
	is_setting = true;

	bool changed = hooks->set(changes, count, error);
	is_setting = false;
	if (!changed)
		return false;
	config_drop(after_set);
	after_set = config_hold(proxy_config());
	for (size_t i = 0; i < count; i++)
		was_set[setting_find(changes[i].name) - setting_table] = true;
	return true;
}

static void run_SET(struct console_request *request, const struct command *command)
{
	struct error error;
	struct buf tag = {0};

	if (!control_set(&(struct config_change){command->name, command->value}, 1, &error)) {
		answer_notice(request, error.text);
		answer_error(request, NULL, "SET failed");
		return;
	}
	buf_printf(&tag, "SET %s=%s", command->name, command->value);
	answer_tag(request, buf_string(&tag) ? buf_string(&tag) : "SET");
	buf_free(&tag);
}

static void log_if_undone(const struct setting *setting)
{
	const char *was = config_show(after_set, setting);
	const char *is = config_show(proxy_config(), setting);

	if (strcmp(was ? was : "", is ? is : "") == 0)
		return;
	if (setting->flags & SETTING_SECRET)
		log_warning("RELOAD undoes SET %s", setting->name);
	else
		log_warning("RELOAD undoes SET %s = '%s': it is now '%s'", setting->name, was ? was : "", is ? is : "");
}

void control_reconfigured(void)
{
	if (is_setting)
		return;
	rules_configure(proxy_config());
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (was_set[i])
			log_if_undone(&setting_table[i]);
	}
	control_stop();
}

static void run_SET_RULE(struct console_request *request, const struct command *command)
{
	struct error error;

	if (rules_set(command->name, command->value, 0, &error))
		answer_tag(request, verb_word(command->verb));
	else
		answer_error(request, NULL, "rule \"%s\": %s", command->name, error.text);
}

static void run_DROP_RULE(struct console_request *request, const struct command *command)
{
	if (rules_drop(command->name))
		answer_tag(request, verb_word(command->verb));
	else
		answer_error(request, NULL, "no such rule: %s", command->name);
}

struct unwanted_query {
	uint64_t fingerprint;
	unsigned found;
};

static void cancel_on_worker(struct worker *worker, void *arg)
{
	struct unwanted_query *query = arg;

	(void)worker;
	query->found += rules_cancel_query(query->fingerprint);
}

static void run_CANCEL_QUERY(struct console_request *request, const struct command *command)
{
	struct unwanted_query query = {0};
	char tag[32];

	if (!value_fingerprint(command->name, strlen(command->name), &query.fingerprint)) {
		answer_error(request, NULL, "invalid fingerprint \"%s\": expected 16 hex digits", command->name);
		return;
	}
	workers_run(cancel_on_worker, &query);
	(void)snprintf(tag, sizeof tag, "%s %u", verb_word(command->verb), query.found);
	answer_tag(request, tag);
}

static void on_reset(void *request)
{
	answer_tag(request, "RESET");
}

static void run_RESET(struct console_request *request, const struct command *command)
{
	if (strcasecmp(command->name, "queries") != 0)
		answer_invalid(request);
	else if (!tally_reset(on_reset, request))
		answer_error(request, NULL, "out of memory");
}

static void run_SHUTDOWN(struct console_request *request, const struct command *command)
{
	static const char *const modes[] = {
		[ADMIN_SHUTDOWN_NOW] = "",
		[ADMIN_SHUTDOWN_WAIT_FOR_SERVERS] = "WAIT_FOR_SERVERS",
		[ADMIN_SHUTDOWN_WAIT_FOR_CLIENTS] = "WAIT_FOR_CLIENTS",
		[ADMIN_SHUTDOWN_DRAIN] = "DRAIN",
	};
	size_t mode = 0;

	while (mode < lengthof(modes) && strcasecmp(modes[mode], command->name) != 0)
		mode++;
	if (mode == lengthof(modes)) {
		answer_invalid(request);
		return;
	}
	hooks->shutdown((enum admin_shutdown)mode);
	if (mode == ADMIN_SHUTDOWN_NOW)
		console_reply(request, CONSOLE_CLOSE);
	else
		answer_tag(request, "SHUTDOWN");
}

#define run_SHOW NULL
#define VERB_AS_RUNNER(name, words, operands) run_##name,

void control_run(struct console_request *request, const struct command *command)
{
	static void (*const runners[])(struct console_request *, const struct command *) = {VERBS(VERB_AS_RUNNER)};

	if (proxy_state.handover == HANDOVER_LEAVING) {
		answer_error(request, NULL, "pooler is being replaced; send the command again");
		return;
	}
	if (*command->name)
		log_info("%s '%s' command issued", verb_word(command->verb), command->name);
	else
		log_info("%s command issued", verb_word(command->verb));
	runners[command->verb](request, command);
}

/* A cancel also undoes a PAUSE or SUSPEND of the whole process. */
void control_interrupted(uint64_t client_id, bool left)
{
	if (wait_cancel(client_id) && !left) {
		resume_process();
		proxy_review();
	}
}

void control_each_set(void (*visit)(const char *name, const char *value, void *arg), void *arg)
{
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const char *value = was_set[i] ? config_show(after_set, &setting_table[i]) : NULL;

		if (value)
			visit(setting_table[i].name, value, arg);
	}
}

void control_start(const struct admin_hooks *application)
{
	hooks = application;
}

void control_stop(void)
{
	config_drop(after_set);
	after_set = NULL;
	memset(was_set, 0, sizeof was_set);
}
