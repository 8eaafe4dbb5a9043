#include "auth/external.h"

#ifdef HAVE_PAM

#include "auth/secret.h"

#include <security/pam_appl.h>
#include <stdlib.h>

/* Answers every hidden prompt with the password. Nobody is there to answer any other. */
static int converse(int count, const struct pam_message **messages, struct pam_response **out, void *password)
{
	struct pam_response *responses = count > 0 ? calloc((size_t)count, sizeof(*responses)) : NULL;
	bool ok = responses != NULL;

	for (int i = 0; ok && i < count; i++) {
		if (messages[i]->msg_style == PAM_PROMPT_ECHO_OFF) {
			responses[i].resp = strdup(password);
			ok = responses[i].resp != NULL;
		} else {
			ok = messages[i]->msg_style == PAM_ERROR_MSG || messages[i]->msg_style == PAM_TEXT_INFO;
		}
	}
	if (ok) {
		*out = responses;
		return PAM_SUCCESS;
	}
	for (int i = 0; responses && i < count; i++)
		secret_free(responses[i].resp);
	free(responses);
	return PAM_CONV_ERR;
}

bool auth_pam_check(const char *service, const char *user, const char *password, const char *host, struct error *error)
{
	struct pam_conv conversation = {converse, (void *)password};
	pam_handle_t *pam = NULL;
	const char *step = "pam_start";
	int result = pam_start(service, user, &conversation, &pam);

	if (result == PAM_SUCCESS && host) {
		step = "pam_set_item";
		result = pam_set_item(pam, PAM_RHOST, host);
	}
	if (result == PAM_SUCCESS) {
		step = "pam_authenticate";
		result = pam_authenticate(pam, PAM_SILENT);
	}
	if (result == PAM_SUCCESS) {
		step = "pam_acct_mgmt";
		result = pam_acct_mgmt(pam, PAM_SILENT);
	}
	if (result != PAM_SUCCESS)
		error_set(error, "%s() failed: %s", step, pam_strerror(pam, result));
	if (pam)
		pam_end(pam, result);
	return result == PAM_SUCCESS;
}

#else

bool auth_pam_check(const char *service, const char *user, const char *password, const char *host, struct error *error)
{
	(void)service, (void)user, (void)password, (void)host;
	return error_set(error, "this build has no PAM support");
}

#endif
