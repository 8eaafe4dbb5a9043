/* SHOW HOSTS. */
#include "admin/view.h"
#include "pool/host.h"

static void add_host(const struct host *host, void *report)
{
	static const char *const roles[] = {
		[HOST_ROLE_UNKNOWN] = "unknown", [HOST_ROLE_PRIMARY] = "primary", [HOST_ROLE_STANDBY] = "standby"};

	report_text(report, host->name);
	report_number(report, host->port);
	report_text(report, roles[host->role]);
	REPORT_NUMBERS(report, host->quota.used, host->login_failures);
	report_text(report, host->login_failures ? host->last_error : NULL);
}

void show_hosts(struct showing *showing)
{
	struct report *report = &showing->report;

	report_columns(report, COLUMN_TEXT, "host");
	report_columns(report, COLUMN_INT4, "port");
	report_columns(report, COLUMN_TEXT, "role");
	report_columns(report, COLUMN_INT4, "connections");
	report_columns(report, COLUMN_INT8, "login_failures");
	report_columns(report, COLUMN_TEXT, "last_error");
	host_each(add_host, report);
	report_sort(report, 1, false);
	report_sort(report, 0, false);
}
