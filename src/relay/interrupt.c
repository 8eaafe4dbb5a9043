#include "relay/interrupt.h"

#include "console/console.h"
#include "link/aim.h"
#include "link/input.h"
#include "link/link.h"
#include "relay/batch.h"
#include "rules/rules.h"

struct server *client_interrupt(struct client *client)
{
	if (client->is_console)
		console_cancel(client);
	if (client->is_console || client->state != CLIENT_READY || (client->rules && rules_interrupt(client)))
		return NULL;
	if (client->link == LINK_ATTACHED)
		return client_aim_cancel(client);
	if (!client->query_start)
		return NULL;
	if (client->link != LINK_BATCHED) {
		client_leave_queue(client);
		client_note_cancel(client);
	} else if (!client->answered) {
		/* Once part of the reply has come, the query is as good as done. */
		batch_leave(client);
		client_answer_canceled(client, true);
	}
	return NULL;
}
