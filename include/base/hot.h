/* hot.h: marks the small functions that every query runs. GCC takes a call behind a few conditions for a rare one, and
 * would leave it a call even with link-time optimisation. Together they save a twelfth of a query's instructions. */
#pragma once

#ifdef __clang__
#define HOT
#else
#define HOT inline __attribute__((always_inline))
#endif
