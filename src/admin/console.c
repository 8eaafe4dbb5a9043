#include "admin/console.h"

#include <strings.h>

#include "admin/answer.h"
#include "admin/control.h"
#include "admin/driver.h"
#include "admin/render.h"
#include "admin/report_job.h"
#include "wire/build.h"

static const char usage[] = "\n\tSHOW HELP|CONFIG|DATABASES|POOLS|CLIENTS|SERVERS|USERS|VERSION"
			    "\n\tSHOW PEERS|PEER_POOLS"
			    "\n\tSHOW SOCKETS|ACTIVE_SOCKETS|LISTS|MEM|STATE"
			    "\n\tSHOW DNS_HOSTS|DNS_ZONES"
			    "\n\tSHOW STATS|STATS_TOTALS|STATS_AVERAGES|TOTALS"
			    "\n\tSHOW FINDINGS|TOP|TOP_RECENT|BLOCKERS|APPLICATIONS"
			    "\n\tSHOW ACTIVITY|QUERY_TOTALS|SESSION_TOTALS|WORKERS|BATCHES|HOSTS|RULES"
			    "\n\tSHOW QUERIES|QUERY_BREAKDOWN|REWRITES [<fingerprint>]"
			    "\n\tSHOW QUERY_LATENCY|QUERY_TREND|PLAN <fingerprint>"
			    "\n\tSHOW ... [WHERE <column> <operator> <value> [AND ...]] [GROUP BY <column>, ...]"
			    "\n\t         [ORDER BY <column> [ASC|DESC]] [LIMIT <n>]"
			    "\n\tSELECT <column>, ... FROM <report> ..."
			    "\n\tRESET QUERIES"
			    "\n\tSET key = arg"
			    "\n\tSET RULE <name> = '<definition>'"
			    "\n\tDROP RULE <name>"
			    "\n\tCANCEL QUERY <fingerprint>"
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

/* For a statement that returns no rows. True if the request was only a Describe, and has been answered. */
static bool described_as_rowless(struct console_request *request)
{
	if (request->rows_wanted)
		return false;
	build_empty(&request->reply, 'n');
	console_reply(request, CONSOLE_SUSPENDED);
	return true;
}

static void answer_driver(struct console_request *request, struct driver_answer *answer)
{
	struct report *report = &answer->report;
	struct error error;

	if (report_failed(report)) {
		answer_error(request, NULL, "out of memory");
		return;
	}
	if (!report_width(report) && described_as_rowless(request))
		return;
	if (report_width(report) && !render_check_formats(report, &request->formats, &error)) {
		answer_error(request, NULL, "%s", error.text);
		return;
	}
	if (report_width(report) && request->describe)
		render_description(report, &request->formats, &request->reply);
	if (!request->rows_wanted) {
		console_reply(request, CONSOLE_SUSPENDED);
		return;
	}
	if (report_rows(report))
		render_row(report, 0, &request->formats, &request->reply);
	if (answer->ignored)
		answer_notice(request, "SET ignored");
	request->in_transaction = answer->begins_transaction || (request->in_transaction && !answer->ends_transaction);
	request->deallocates = answer->deallocates;
	memcpy(request->statement, answer->statement, sizeof request->statement);
	answer_tag(request, answer->tag);
}

static void on_part(struct report_job *job)
{
	struct console_request *request = job->owner;
	enum report_progress progress = job->progress;

	request->reply = job->part;
	request->rows_wanted = job->rows_wanted;
	job->part = (struct buf){0};
	if (progress == REPORT_UNFINISHED) {
		console_reply(request, request->rows_wanted ? CONSOLE_MORE : CONSOLE_SUSPENDED);
		return;
	}
	request->unsent = NULL;
	if (progress == REPORT_COMPLETE)
		answer_tag(request, "SHOW");
	else
		answer_error(request, NULL, "%s", job->error.text);
	report_job_free(job);
}

static void ask_for_part(struct console_request *request, bool describe)
{
	struct report_job *job = request->unsent;

	job->describe = describe;
	job->rows_wanted = request->rows_wanted;
	report_job_step(job);
}

/* Takes the job, which has the command. */
static void start_report(struct console_request *request, struct report_job *job, const struct view *view)
{
	job->output = OUTPUT_MESSAGES;
	job->view = view;
	job->admin = request->admin;
	job->formats = &request->formats;
	job->owner = request;
	job->deliver = on_part;
	request->unsent = job;
	ask_for_part(request, request->describe);
}

static bool is_bare_show(const struct command *command, const char *name)
{
	return command->verb == VERB_SHOW && strcasecmp(command->name, name) == 0 && !*command->selection.fingerprint;
}

static void run_rowless(struct console_request *request, const struct command *command)
{
	bool is_help = is_bare_show(command, "help");
	bool is_fds = is_bare_show(command, "fds");

	if (command->verb == VERB_SHOW && !is_help && !is_fds)
		answer_invalid(request);
	else if (!request->admin && !is_help)
		answer_error(request, NULL, "admin access needed");
	else if (is_fds)
		answer_error(
			request, NULL,
			"SHOW FDS is not supported, as there is no takeover: use a rolling restart with so_reuseport");
	else if (described_as_rowless(request))
		return;
	else if (is_help)
		answer_help(request);
	else
		control_run(request, command);
}

static void run_command(struct console_request *request, const char *text, size_t len)
{
	struct report_job *job = report_job_new();

	if (!job) {
		answer_error(request, NULL, "out of memory");
		return;
	}

	const struct command *command = &job->command;
	bool valid = command_parse(&job->command, text, len);
	const struct view *view = valid && command->verb == VERB_SHOW ? view_find(command->name) : NULL;
	if (view && (!*command->selection.fingerprint || (view->flags & VIEW_OF_QUERY))) {
		start_report(request, job, view);
		return;
	}
	if (valid)
		run_rowless(request, command);
	else
		answer_invalid(request);
	report_job_free(job);
}

struct statement_text {
	const char *start, *end; /* without comments around it, and without its semicolon; equal if there is none */
};

static struct statement_text first_statement(const char *text)
{
	struct sql_lexer lexer = sql_lexer_start(text, strlen(text), (struct sql_dialect){0});

	while (sql_take(&lexer, ";"))
		continue;

	struct sql_token token = sql_next(&lexer);
	struct statement_text statement = {text, text};
	if (token.kind != SQL_END)
		statement.start = token.text;
	for (; token.kind != SQL_END && !sql_token_is(token, ";"); token = sql_next(&lexer))
		statement.end = token.text + token.len;
	return statement;
}

/* As in PgBouncer, a message holds at most one command. What drivers send may stand around it in a Query. */
static bool has_too_many_statements(const struct console_request *request)
{
	unsigned counted = 0;

	for (struct statement_text s = first_statement(request->text); s.start < s.end; s = first_statement(s.end)) {
		struct driver_answer answer = {.user = request->user};

		counted += !request->simple || !driver_answer(s.start, (size_t)(s.end - s.start), &answer);
		report_free(&answer.report);
	}
	return counted > 1;
}

static void run_next_statement(struct console_request *request)
{
	struct statement_text statement = first_statement(request->text + request->next_statement);
	struct statement_text next = first_statement(statement.end);
	size_t len = (size_t)(statement.end - statement.start);
	struct driver_answer answer = {.user = request->user};

	request->next_statement = next.start < next.end ? (size_t)(next.start - request->text) : 0;
	if (len && driver_answer(statement.start, len, &answer)) {
		answer_driver(request, &answer);
	} else if (len) {
		run_command(request, statement.start, len);
	} else if (!described_as_rowless(request)) {
		build_empty(&request->reply, 'I');
		console_reply(request, CONSOLE_DONE);
	}
	report_free(&answer.report);
}

void console_command(struct console_request *request)
{
	if (request->unsent)
		ask_for_part(request, request->describe && !request->simple);
	else if (strlen(request->text) > COMMAND_MAX)
		answer_error(request, NULL, "command is longer than %d bytes", COMMAND_MAX);
	else if (!request->next_statement && has_too_many_statements(request))
		answer_invalid(request);
	else
		run_next_statement(request);
}

void console_discard(void *unsent)
{
	report_job_free(unsent);
}
