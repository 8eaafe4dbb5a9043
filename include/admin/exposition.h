/* exposition.h: writes Prometheus' text format. Threads: any. */
#pragma once

#include "base/buf.h"
#include "stats/histogram.h"

enum { METRIC_NAME_MAX = 128 };

/* Starts a metric. All its samples must follow before the next one starts. */
void expose_family(struct buf *out, const char *name, const char *type, const char *help);
/* Adds to a list of labels. The value may hold any bytes. */
void expose_label(struct buf *labels, const char *name, const char *value);
/* A name that holds "_seconds" takes its value in microseconds. */
void expose_sample(struct buf *out, const char *name, const struct buf *labels, uint64_t value);
void expose_histogram(struct buf *out, const char *name, const struct buf *labels,
                      const struct coarse_histogram *histogram);
/* A counter if the name ends in "_total", else a gauge. */
const char *expose_type(const char *name);
/* A whole metric with no labels. */
void expose_single(struct buf *out, const char *name, const char *help, uint64_t value);
