#include "admin/answer.h"

#include "base/text.h"
#include "link/client.h"
#include "wire/build.h"

void answer_tag(struct console_request *request, const char *tag)
{
	if (!request) {
		log_info("%s is complete", tag);
		return;
	}
	build_text(&request->reply, 'C', tag);
	console_reply(request, request->next_statement ? CONSOLE_MORE : CONSOLE_DONE);
}

void answer_error(struct console_request *request, const char *sqlstate, const char *format, ...)
{
	struct buf raw = {0};
	char text[sizeof(struct error)];
	va_list args;

	va_start(args, format);
	buf_vprintf(&raw, format, args);
	va_end(args);
	text_copy_utf8(text, sizeof text, buf_bytes(&raw), buf_len(&raw));
	buf_free(&raw);
	if (!request) {
		log_info("%s", text);
		return;
	}
	log_error("%s", text);
	build_error(&request->reply, "ERROR", sqlstate ? sqlstate : SQLSTATE_POOLER, text);
	console_reply(request, CONSOLE_FAILED);
}

void answer_invalid(struct console_request *request)
{
	enum { QUOTED_MAX = 900 };
	size_t len = text_clip(request->text, strlen(request->text), QUOTED_MAX);

	answer_error(request, NULL, "invalid command '%.*s', use SHOW HELP;", (int)len, request->text);
}

void answer_notice(struct console_request *request, const char *text)
{
	char valid[sizeof(struct error)];

	text_copy_utf8(valid, sizeof valid, text, strlen(text));
	build_error(&request->reply, "NOTICE", "00000", valid);
}
