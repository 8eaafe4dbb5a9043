#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <netdb.h>
#include <string.h>

#include "base/list.h"
#include "net/proxy_header.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static void assert_source(const uint8_t *bytes, size_t len, const char *host, const char *port)
{
	struct proxy_header header;
	char host_text[64], port_text[8];

	for (size_t part = 0; part < len; part++)
		assert_int_equal(proxy_header_parse(&header, bytes, part), PROXY_HEADER_PARTIAL);
	assert_int_equal(proxy_header_parse(&header, bytes, len + 1), PROXY_HEADER_WHOLE);
	assert_int_equal(header.size, len);
	if (!host) {
		assert_int_equal(header.source.ss_family, AF_UNSPEC);
		return;
	}
	assert_int_equal(getnameinfo((struct sockaddr *)&header.source, sizeof(header.source), host_text,
	                             sizeof(host_text), port_text, sizeof(port_text), NI_NUMERICHOST | NI_NUMERICSERV),
	                 0);
	assert_string_equal(host_text, host);
	assert_string_equal(port_text, port);
}

static void test_version_1(void **state)
{
	(void)state;
	assert_source(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 65535 6432\r\n"), "192.0.2.1", "65535");
	assert_source(BYTES("PROXY TCP6 2001:db8::1 ::1 1 6432\r\n"), "2001:db8::1", "1");
	assert_source(BYTES("PROXY UNKNOWN\r\n"), NULL, NULL);
	assert_source(BYTES("PROXY UNKNOWN a b c d e f\r\n"), NULL, NULL);
}

static void test_version_2(void **state)
{
	(void)state;
	assert_source(BYTES(V2 "\x21\x11\0\x0c\xc0\0\2\1\xc0\0\2\2\1\0\0\1"), "192.0.2.1", "256");
	assert_source(BYTES(V2 "\x21\x11\0\x10\xc0\0\2\1\xc0\0\2\2\1\0\0\1\4\0\1x"), "192.0.2.1", "256");
	assert_source(BYTES(V2 "\x21\x21\0\x24\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1................\0\7\0\1"), "::1", "7");
	assert_source(BYTES(V2 "\x20\x11\0\0"), NULL, NULL);
	assert_source(BYTES(V2 "\x21\0\0\0"), NULL, NULL);
}

static void test_bad_headers(void **state)
{
	static const struct {
		const uint8_t *bytes;
		size_t len;
	} bad[] = {
		{BYTES("PROXY \r\n")},
		{BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n")},
		{BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 2 3\r\n")},
		{BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n")},
		{BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 +1 2\r\n")},
		{BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\0\r\n")},
		{BYTES("PROXY TCP4 ::1 ::1 1 2\r\n")},
		{BYTES("PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n")},
		{BYTES(V2 "\x31\x11\0\0")},
		{BYTES(V2 "\x21\x11\0\4abcd")},
		{BYTES(V2 "\x21\x41\0\0")},
		{BYTES(V2 "\x21\x11\xff\xff")},
	};
	struct proxy_header header;
	char endless[107] = "PROXY ";

	(void)state;
	for (size_t i = 0; i < lengthof(bad); i++)
		assert_int_equal(proxy_header_parse(&header, bad[i].bytes, bad[i].len), PROXY_HEADER_BAD);
	assert_int_equal(proxy_header_parse(&header, (uint8_t *)endless, sizeof(endless)), PROXY_HEADER_BAD);
	assert_int_equal(proxy_header_parse(&header, BYTES("\0")), PROXY_HEADER_ABSENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_version_1),
		cmocka_unit_test(test_version_2),
		cmocka_unit_test(test_bad_headers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
