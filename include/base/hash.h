/* hash.h: uthash, set up to hash with xxHash and to survive a failed allocation.
 * After HASH_ADD, an item whose hh.tbl is NULL was not added. */
#pragma once

#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, len, out) ((out) = (unsigned)XXH3_64bits((key), (len)))
#include <uthash.h>
