#include "proxy/rewrite.h"

#include "proxy/rewrite/expiry.h"
#include "proxy/rewrite/proof.h"

enum verdict rewrite_request(struct client *client, struct request *request)
{
	(void)client, (void)request;
	return REQUEST_FORWARD;
}

void rewrite_unlink(struct client *client)
{
	proof_forget(client);
}

void rewrite_reply(struct server *server, const struct owed *owed, const struct message *message)
{
	if (message->type == 'C')
		expiry_on_complete(server, owed, message);
	else if (server->exchange.status == 'I')
		expiry_on_idle(server);
}

void rewrite_client_free(struct client *client)
{
	proof_forget(client);
}

void rewrite_server_free(struct server *server)
{
	expiry_on_idle(server);
}
