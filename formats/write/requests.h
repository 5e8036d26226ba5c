/* requests.h - the parts of a summary that are about requests as units. */
#pragma once

#include "formats/view/endpoints.h"
#include "formats/view/view.h"

/* A row for each endpoint, and then why its slowest requests are slow.  As text or as JSON. */
void requests_write(FILE *out, const struct view *view);

/* The same as text, for a few lines of a terminal: only the tails that several requests show. */
void requests_write_brief(FILE *out, const struct view *view);

/* In requests_diff.c: how each endpoint's time per request differs from the base's, and where. */
void requests_write_changes(FILE *out, const struct view *view);

/* The members "name", "file" and "line" of a JSON object. */
void requests_write_json_cause(FILE *out, const struct cause *cause);

/* The rest is what those two files share. */

/* Such as "~1073". */
struct amount requests_count(const struct latency *latency);

/* Such as "under 5 ms". */
struct amount requests_percentile(const struct view *view, const struct percentile *percentile);

/* The members for the count, the percentiles, the mean and the CPU time, each after a comma and
 * with `prefix` before its name. */
void requests_write_json_figures(FILE *out, const char *prefix, const struct endpoint *endpoint);

/* Ends a row that has `used` columns so far. */
void requests_write_name(FILE *out, const struct view *view, int used, const char *name);

/* How many of so many endpoints get a row. */
size_t requests_rows_shown(const struct view *view, size_t count);
void requests_write_omission(FILE *out, size_t left_out);

/* For figures from a file, which may be any. */
int64_t requests_round(double value);
