/* counter.h: a number with one writing thread, which therefore needs no locked instruction. Any thread may read. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic uint64_t counter_t;

static inline uint64_t counter_get(const counter_t *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

static inline void counter_set(counter_t *counter, uint64_t value)
{
	atomic_store_explicit(counter, value, memory_order_relaxed);
}

static inline void counter_add(counter_t *counter, uint64_t n)
{
	counter_set(counter, counter_get(counter) + n);
}
