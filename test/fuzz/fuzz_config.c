/* The input is cut at each byte 1 into the main file, the auth file, the HBA file, the ident file and one more file,
 * which every other name leads to. An input that starts with "postgres" is a URL instead. Whatever loads must load
 * again as a reload, and survive a SET, with the same settings. */
#include "base/buf.h"
#include "base/list.h"
#include "base/log.h"
#include "config/config.h"
#include "config/hba.h"

#include <netinet/in.h>
#include <stdlib.h>

static const char *const names[] = {"ini", "auth", "hba", "ident", "other"};
static struct {
	const uint8_t *bytes;
	size_t size;
} files[lengthof(names)];

static const void *read_file(const char *path, size_t *size)
{
	size_t i = 0;

	while (i + 1 < lengthof(names) && strcmp(names[i], path) != 0)
		i++;
	*size = files[i].size;
	return files[i].bytes;
}

static void cut(const uint8_t *data, size_t size)
{
	for (size_t i = 0; i < lengthof(files); i++) {
		const uint8_t *end = size ? memchr(data, 1, size) : NULL;
		size_t used = end ? (size_t)(end + 1 - data) : size;

		files[i].bytes = data;
		files[i].size = used - (end != NULL);
		data += used;
		size -= used;
	}
}

static void check_same_and_drop(const struct config *config, const struct config *again)
{
	if (!again)
		abort();
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		const char *a = config_show(config, &setting_table[i]), *b = config_show(again, &setting_table[i]);

		if (a && b ? strcmp(a, b) != 0 : a != b)
			abort();
	}
	config_drop(again);
}

static void ask(const struct config *config)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct hba_host host = {.interfaces = HBA_NO_ANSWER, .naming = HBA_ANSWERED, .name = "a.test"};
	struct hba_login login = {
		.address = (struct sockaddr *)&address, .database = "db", .user = "app", .host = &host};
	struct hba_verdict verdict = hba_match(config->hba, &login);
	struct pool_settings pool;

	if (verdict.question)
		abort();
	hba_allows_identity(config->hba, verdict.rule, "alice", "app");
	config_expects_proxy_header(config, login.address);
	for (const struct config_database *database = config->databases; database; database = database->hh.next) {
		config_resolve(config, database->name, "app", &pool);
		if (config_find_database(config, database->name) != database || !database->hosts[0].name ||
		    pool.pool_size < 0)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config_source source = {.path = "ini", .read_file = read_file};
	struct buf text = {0};
	struct error error;

	log_configure(&(struct log_options){.quiet = true}, &error);
	cut(data, size);
	buf_add(&text, data, size);
	const char *url = buf_string(&text);
	if (url && strncmp(url, "postgres", strlen("postgres")) == 0)
		source = (struct config_source){.url = url, .read_file = read_file};

	const struct config *config = config_load(&source, NULL, &error);
	if (config) {
		ask(config);
		check_same_and_drop(
			config, config_set(config, "pool_mode", pool_mode_name(config->settings.pool_mode), &error));
		if (source.url || strcmp(config->settings.conffile, "ini") == 0)
			check_same_and_drop(config, config_load(&source, config, &error));
	}
	config_drop(config);
	buf_free(&text);
	return 0;
}
