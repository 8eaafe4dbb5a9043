/* Gives an authenticated client the settings of its startup packet. */
#include "login/state.h"
#include "session/session.h"
#include "wire/startup.h"

#include <stdlib.h>
#include <strings.h>

struct applying {
	struct client *client;
	const char *application_name; /* the last one given */
	struct error *error;
};

static bool is_ignored(const char *name)
{
	return name_list_has_nocase(worker_settings()->ignore_startup_parameters, name);
}

static bool apply(struct applying *applying, const char *name, const char *value, bool in_options)
{
	enum startup_result result = session_startup(applying->client, name, value, in_options);

	if (!strcasecmp(name, "application_name"))
		applying->application_name = value;
	if (result == STARTUP_TOO_LARGE)
		return error_set(applying->error, "startup parameter is too large: %s", name);
	if (result == STARTUP_ACCEPTED || is_ignored(name) || (in_options && is_ignored("options")))
		return true;
	return error_set(applying->error, "unsupported startup parameter%s: %s", in_options ? " in options" : "", name);
}

static bool apply_options(struct applying *applying, char *options)
{
	const char *name, *value;

	for (enum startup_option kind; (kind = startup_next_option(&options, &name, &value)) != STARTUP_OPTION_END;) {
		if (kind == STARTUP_OPTION_SETTING && !apply(applying, name, value, true))
			return false;
		if (kind == STARTUP_OPTION_UNSUPPORTED && !is_ignored("options"))
			return error_set(applying->error, "unsupported options startup parameter: "
			                                  "only '-c config=val' and '--config=val' are allowed");
	}
	return true;
}

static bool add_host(struct applying *applying)
{
	const struct address *address = &applying->client->address;
	char host[ADDRESS_TEXT];
	struct buf name = {0};

	buf_printf(&name, "%s - ", applying->application_name);
	if (address_is_unix(address))
		buf_printf(&name, "unix(%d):%d", (int)address->local.pid, worker_settings()->listen_port);
	else
		buf_printf(&name, address->any.sa_family == AF_INET6 ? "[%s]:%d" : "%s:%d", address_host(address, host),
		           address_port(address));

	const char *text = buf_string(&name);
	bool ok = text ? apply(applying, "application_name", text, false) : error_set(applying->error, "out of memory");
	buf_free(&name);
	return ok;
}

/* As in PostgreSQL, a parameter of its own beats the same setting in `options`. */
bool login_apply_parameters(const struct login *login, struct error *error)
{
	struct applying applying = {login->client, "app", error};
	struct startup startup;

	startup_parse(&startup, login->packet, login->packet_size);

	char *options = startup.options ? strdup(startup.options) : NULL;
	bool ok = !startup.options || (options ? apply_options(&applying, options) : error_set(error, "out of memory"));

	for (const char *name, *value; ok && startup_next_parameter(&startup.body, &name, &value);)
		ok = apply(&applying, name, value, false);
	ok = ok && (!worker_settings()->application_name_add_host || add_host(&applying));
	free(options);
	return ok;
}
