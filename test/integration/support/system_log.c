/* Preloaded into the pooler, so that what it sends to syslog and the journal goes to stdout instead.
 * The functions are declared here by their symbols, since the system's headers may redirect them. */
#include <stdarg.h>
#include <stdio.h>

void fake_openlog(const char *name, int options, int facility) __asm__("openlog");
void fake_syslog(int priority, const char *format, ...) __asm__("syslog");
void fake_fortified_syslog(int priority, int level, const char *format, ...) __asm__("__syslog_chk");
int fake_journal(int priority, const char *format, ...) __asm__("sd_journal_print");

static const char *syslog_name;
static int syslog_facility;

#define PRINT(name, priority, format) \
	va_list args; \
	va_start(args, format); \
	printf("%s <%d> ", name, priority); \
	vprintf(format, args); \
	va_end(args); \
	putchar('\n'); \
	fflush(stdout)

void fake_openlog(const char *name, int options, int facility)
{
	(void)options;
	syslog_name = name;
	syslog_facility = facility;
}

void fake_syslog(int priority, const char *format, ...)
{
	PRINT(syslog_name, syslog_facility | priority, format);
}

void fake_fortified_syslog(int priority, int level, const char *format, ...)
{
	(void)level;
	PRINT(syslog_name, syslog_facility | priority, format);
}

int fake_journal(int priority, const char *format, ...)
{
	PRINT("journal", priority, format);
	return 0;
}
