/* SHOW RULES. */
#include "admin/view.h"
#include "rules/book.h"

void show_rules(struct showing *showing)
{
	struct report *report = &showing->report;
	struct rulebook *book = rulebook_get();
	usec_t now = clock_now();

	report_columns(report, COLUMN_TEXT, "name definition source");
#define AS_COLUMN(name, help) report_columns(report, COLUMN_INT8, #name);
	RULE_COUNTERS(AS_COLUMN)
	report_columns(report, COLUMN_INT8, "expires_in");
	for (size_t i = 0; book && i < book->count; i++) {
		const struct rule *rule = &book->rules[i];

		if (rule_has_expired(rule, now))
			continue;
		report_text(report, rule->written->name);
		report_text(report, rule->written->definition);
		report_text(report, rule->from_console ? "console" : "file");
#define AS_CELL(name, help) REPORT_NUMBERS(report, rule->state->name);
		RULE_COUNTERS(AS_CELL)
		if (rule->expires_at)
			report_number(report, (rule->expires_at - now) / USEC_PER_SEC);
		else
			report_null(report);
	}
	rulebook_drop(book);
	report_sort(report, 0, false);
}
