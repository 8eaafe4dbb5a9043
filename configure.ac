AC_PREREQ([2.69])
AC_INIT([pgtally], [0.1.0])
AC_CONFIG_SRCDIR([src/base/buf.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([the package pkg-config is not installed])])
PKG_PROG_PKG_CONFIG

dnl Every library is looked for before giving up, so that one message names all that are missing.
missing=

dnl NEED_MODULE(prefix, pkg-config modules, Debian package)
AC_DEFUN([NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2],
	[LIBRARY_CFLAGS="$LIBRARY_CFLAGS $[]$1_CFLAGS" LIBS="$LIBS $[]$1_LIBS"], [missing="$missing $3"])])

dnl FIND_LIBRARY(header, library, function, if found, if not)
AC_DEFUN([FIND_LIBRARY], [AC_CHECK_HEADER([$1], [AC_CHECK_LIB([$2], [$3], [LIBS="$LIBS -l$2"; $4], [$5])], [$5])])

dnl OPTIONAL_LIBRARY(name, macro, header, library, function, Debian package, further libraries)
AC_DEFUN([OPTIONAL_LIBRARY], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [leave out auth_type $1 (default: built if $6 is there)])],
		[], [with_$1=auto])
	AS_IF([test "$with_$1" != no], [FIND_LIBRARY([$3], [$4], [$5],
		[with_$1=yes LIBS="$LIBS $7"; AC_DEFINE([$2])],
		[AS_IF([test "$with_$1" = yes], [missing="$missing $6"], [with_$1="no (needs $6)"])])])])

NEED_MODULE([LIBEVENT], [libevent_core >= 2.1 libevent_extra libevent_openssl], [libevent-dev])
NEED_MODULE([OPENSSL], [openssl >= 3.0], [libssl-dev])
NEED_MODULE([CARES], [libcares >= 1.18], [libc-ares-dev])
NEED_MODULE([JANSSON], [jansson], [libjansson-dev])
NEED_MODULE([XXHASH], [libxxhash >= 0.8], [libxxhash-dev])
NEED_MODULE([PROTOBUF_C], [libprotobuf-c], [libprotobuf-c-dev])
NEED_MODULE([IDN], [libidn], [libidn-dev])
NEED_MODULE([PCRE2], [libpcre2-8 >= 10.36], [libpcre2-dev])
NEED_MODULE([SYSTEMD], [libsystemd], [libsystemd-dev])
AC_CHECK_HEADER([uthash.h], [], [missing="$missing uthash-dev"])
FIND_LIBRARY([pg_query.h], [pg_query], [pg_query_fingerprint], [:], [missing="$missing libpg-query-dev"])
FIND_LIBRARY([uninorm.h], [unistring], [u8_normalize], [:], [missing="$missing libunistring-dev"])
OPTIONAL_LIBRARY([pam], [HAVE_PAM], [security/pam_appl.h], [pam], [pam_start], [libpam0g-dev])
OPTIONAL_LIBRARY([ldap], [HAVE_LDAP], [ldap.h], [ldap], [ldap_initialize], [libldap-dev], [-llber])
LIBS="$LIBS -lm"
AS_IF([test -n "$missing"], [AC_MSG_ERROR([some libraries are missing. On Debian, run: apt-get install$missing])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs the package libcmocka-dev])])
AC_ARG_VAR([PYTHON], [the Python that has pytest and psycopg (default: /usr/bin/python3)])
AC_ARG_VAR([PYTEST_ARGS], [arguments for pytest in make check])
: "${PYTHON:=/usr/bin/python3}"

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [no link-time optimisation (default: on with GCC)])])
AC_ARG_ENABLE([coverage], [AS_HELP_STRING([--enable-coverage], [count executed lines for gcov])])
AC_ARG_ENABLE([sanitizer], [AS_HELP_STRING([--enable-sanitizer=KIND],
	[address (with undefined behaviour), thread, or fuzzer (address and libFuzzer; needs CC=clang)])],
	[], [enable_sanitizer=no])

checked="-fno-sanitize-recover=all -fno-omit-frame-pointer"
AS_CASE([$enable_sanitizer],
	[address|yes], [MODE_CFLAGS="-fsanitize=address,undefined $checked"],
	[fuzzer], [MODE_CFLAGS="-fsanitize=fuzzer-no-link,address,undefined $checked"],
	[thread], [MODE_CFLAGS="-fsanitize=thread"],
	[no], [],
	[AC_MSG_ERROR([unknown sanitizer "$enable_sanitizer": choose address, thread or fuzzer])])
AS_IF([test "$enable_coverage" = yes], [MODE_CFLAGS="$MODE_CFLAGS --coverage -fprofile-update=atomic"])

dnl With no instrumentation, this is a release build.
AS_IF([test -z "$MODE_CFLAGS"], [
	MODE_CFLAGS="-fPIE -fno-plt -fstack-protector-strong -fstack-clash-protection"
	MODE_LDFLAGS="-pie -Wl,-z,relro,-z,now,-z,noexecstack"
	AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*], [],
		[MODE_CFLAGS="$MODE_CFLAGS -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])
	dnl Clang's would need another archiver and linker.
	AC_CHECK_DECL([__clang__], [enable_lto=no])
	AS_IF([test "$enable_lto" != no], [MODE_CFLAGS="$MODE_CFLAGS -flto=auto"])])
AS_IF([test "$enable_werror" = yes], [MODE_CFLAGS="$MODE_CFLAGS -Werror"])

AC_SUBST([LIBRARY_CFLAGS])
AC_SUBST([MODE_CFLAGS])
AC_SUBST([MODE_LDFLAGS])
AM_CONDITIONAL([FUZZING], [test "$enable_sanitizer" = fuzzer])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([PAM: $with_pam; LDAP: $with_ldap; flags: $MODE_CFLAGS $CFLAGS])
