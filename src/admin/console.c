#include "admin/console.h"

#include <strings.h>

#include "admin/answer.h"
#include "admin/control.h"
#include "admin/view.h"
#include "base/list.h"
#include "wire/build.h"

static const char usage[] = "\n\tSHOW HELP|CONFIG|DATABASES|POOLS|CLIENTS|SERVERS|USERS|VERSION"
			    "\n\tSHOW PEERS|PEER_POOLS"
			    "\n\tSHOW SOCKETS|ACTIVE_SOCKETS|LISTS|MEM|STATE"
			    "\n\tSHOW DNS_HOSTS|DNS_ZONES"
			    "\n\tSHOW STATS|STATS_TOTALS|STATS_AVERAGES|TOTALS"
			    "\n\tSHOW ACTIVITY|QUERY_TOTALS|SESSION_TOTALS|WORKERS|BATCHES|HOSTS"
			    "\n\tSHOW QUERIES|QUERY_BREAKDOWN|REWRITES [<fingerprint>]"
			    "\n\tSHOW QUERY_LATENCY|QUERY_TREND <fingerprint>"
			    "\n\tSHOW ... [ORDER BY <column> [ASC|DESC]] [LIMIT <n>]"
			    "\n\tRESET QUERIES"
			    "\n\tSET key = arg"
			    "\n\tRELOAD"
			    "\n\tPAUSE [<db>]"
			    "\n\tRESUME [<db>]"
			    "\n\tDISABLE <db>"
			    "\n\tENABLE <db>"
			    "\n\tRECONNECT [<db>]"
			    "\n\tKILL [<db>]"
			    "\n\tKILL_CLIENT <client_id>"
			    "\n\tSUSPEND"
			    "\n\tSHUTDOWN [WAIT_FOR_SERVERS|WAIT_FOR_CLIENTS|DRAIN]"
			    "\n\tWAIT_CLOSE [<db>]";

/* What drivers set and show when they connect. */
static const struct driver_setting {
	const char *name, *value;
} driver_settings[] = {
	{"client_encoding", "UTF-8"},
	{"default_transaction_isolation", "read committed"},
	{"standard_conforming_strings", "on"},
	{"datestyle", "ISO"},
	{"timezone", "GMT"},
};

static const struct driver_setting *driver_setting_find(const char *name)
{
	for (size_t i = 0; i < lengthof(driver_settings); i++) {
		if (strcasecmp(driver_settings[i].name, name) == 0)
			return &driver_settings[i];
	}
	return NULL;
}

static void answer_report(struct console_request *request, const struct report *report)
{
	request->reply.failed |= report_failed(report);
	if (!request->reply.failed)
		report_to_wire(report, &request->reply);
	answer_tag(request, "SHOW");
}

static void answer_view(void *arg)
{
	struct console_request *request = arg;
	struct showing showing = {.admin = request->admin};
	struct command command;
	struct error error;

	command_parse(&command, request->text, strlen(request->text));
	if (view_build(view_find(command.name), &command.selection, &showing, &error))
		answer_report(request, &showing.report);
	else
		answer_error(request, NULL, "%s", error.text);
	report_free(&showing.report);
}

static void answer_driver_setting(struct console_request *request, const struct driver_setting *setting)
{
	struct report report = {0};

	report_columns(&report, COLUMN_TEXT, setting->name);
	report_text(&report, setting->value);
	answer_report(request, &report);
	report_free(&report);
}

static void answer_help(struct console_request *request)
{
	size_t mark = message_begin(&request->reply, 'N');

	put_string(&request->reply, "SNOTICE");
	put_string(&request->reply, "C00000");
	put_string(&request->reply, "MConsole usage");
	put_u8(&request->reply, 'D');
	put_string(&request->reply, usage);
	put_u8(&request->reply, 0);
	message_end(&request->reply, mark);
	answer_tag(request, "SHOW");
}

static void run_show(struct console_request *request, const struct command *command)
{
	const struct view *view = view_find(command->name);
	const struct driver_setting *setting = driver_setting_find(command->name);
	bool is_help = strcasecmp(command->name, "help") == 0;
	bool is_fds = strcasecmp(command->name, "fds") == 0;
	bool stray_word = *command->selection.fingerprint && !(view && (view->flags & VIEW_OF_QUERY));

	if (stray_word || !(view || setting || is_help || is_fds))
		answer_invalid(request);
	else if (view && (view->flags & VIEW_COLLECTS))
		answer_after_collect(request, answer_view);
	else if (view)
		answer_view(request);
	else if (setting)
		answer_driver_setting(request, setting);
	else if (is_help)
		answer_help(request);
	else if (request->admin)
		answer_error(
			request, NULL,
			"SHOW FDS is not supported, as there is no takeover: use a rolling restart with so_reuseport");
	else
		answer_error(request, NULL, "admin access needed");
}

void console_command(struct console_request *request)
{
	size_t len = strlen(request->text);
	struct command command;

	if (len > COMMAND_MAX) {
		answer_error(request, NULL, "command is longer than %d bytes", COMMAND_MAX);
	} else if (!command_parse(&command, request->text, len)) {
		answer_invalid(request);
	} else if (command.verb == VERB_SHOW) {
		run_show(request, &command);
	} else if (command.verb == VERB_SET && driver_setting_find(command.name)) {
		answer_notice(request, "SET ignored");
		answer_tag(request, "SET");
	} else if (request->admin) {
		control_run(request, &command);
	} else {
		answer_error(request, NULL, "admin access needed");
	}
}
