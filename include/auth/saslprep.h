/* saslprep.h: prepares a password for SCRAM as PostgreSQL and libpq do. Threads: any. */
#pragma once

/* Returns a string for the caller to wipe and free, or NULL without memory. A password that is not UTF-8, or that
 * SASLprep refuses or empties, comes back as it is. */
char *saslprep(const char *password);
