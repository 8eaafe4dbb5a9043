/* version.h: the line of --version and SHOW VERSION. Monitors take its first N.N.N for PgBouncer's version. */
#pragma once

#define COMPATIBLE_VERSION "1.25.2"
#define COMPATIBLE_VERSION_NUMBER "12502"
#define VERSION_LINE "PgBouncer " COMPATIBLE_VERSION " (pgtally " PACKAGE_VERSION ")"
