#include "query/request.h"
#include "base/hot.h"

HOT bool request_parse(struct request *request)
{
	struct reader body = message_body(&request->message);
	uint8_t kind;

	switch (request->message.type) {
	case 'P':
		request->name = read_string(&body);
		request->text = read_string(&body);
		request->text_len = body.failed ? 0 : (size_t)((const char *)body.pos - request->text) - 1;
		read_bytes(&body, sizeof(uint32_t) * read_u16(&body));
		break;
	case 'Q':
		request->text = read_string(&body);
		request->text_len = request->message.size - MESSAGE_HEADER - 1;
		break;
	case 'B':
		request->portal = read_string(&body);
		request->name = read_string(&body);
		return !body.failed;
	case 'E':
		request->portal = read_string(&body);
		read_u32(&body);
		break;
	case 'D':
	case 'C':
		kind = read_u8(&body);
		request->name = read_string(&body);
		return read_done(&body) && (kind == 'S' || kind == 'P');
	case 'F':
	case 'd':
	case 'f':
		return true;
	default:
		break;
	}
	return read_done(&body);
}
