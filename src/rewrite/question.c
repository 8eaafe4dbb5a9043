#include "rewrite/question.h"

void question_parse(struct proof *proof, struct server *server, uint16_t step, const char *name, const void *body,
                    size_t len)
{
	send_close(server, 'S', name, &proof->errand)->marks = step;
	send_parse(server, name, body, len, &proof->errand)->marks = step;
}

void question_bind(struct proof *proof, struct server *server, uint16_t step, const char *name,
                   const struct buf *arguments)
{
	struct bind_arguments bound = {0};

	if (arguments) {
		bound.head = (struct reader){buf_bytes(arguments), buf_len(arguments), false};
		server_output(server)->failed |= arguments->failed;
	}
	send_bind(server, "", name, bound, &proof->errand)->marks = step;
}

void question_run(struct proof *proof, struct server *server, uint16_t step, const char *name,
                  const struct buf *arguments)
{
	question_bind(proof, server, step, name, arguments);
	send_execute(server, "", &proof->errand)->marks = step;
}

void question_ask(struct proof *proof, struct server *server, uint16_t step, const char *sql)
{
	send_close(server, 'S', PROOF_QUESTION, &proof->errand)->marks = step;
	send_parse_text(server, PROOF_QUESTION, sql, strlen(sql), &proof->errand)->marks = step;
	question_run(proof, server, step, PROOF_QUESTION, NULL);
}

int64_t question_read_number(struct reader *row)
{
	struct reader column = read_column(row);
	char digits[24] = "";

	if (column.pos && column.left < sizeof digits)
		memcpy(digits, column.pos, column.left);
	return strtoll(digits, NULL, 10);
}

void question_refuse(struct proof *proof, const char *reason)
{
	if (!proof->settled)
		variant_refuse(proof->variant, reason);
	proof->settled = true;
}

void question_postpone(struct proof *proof)
{
	struct variant *variant = proof->variant;

	if (proof->settled)
		return;
	variant->stage = VARIANT_UNPROVED;
	variant->proof_failed = true;
	variant->served = 1;
	proof->settled = true;
}
