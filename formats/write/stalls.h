/* stalls.h - a line or a JSON object for each stall, and a table of their causes. */
#pragma once

#include "base/strpool.h"
#include "formats/view/cause.h"
#include "formats/view/stalls.h"

/* All zeroes is the start, but for `json`.  Its memory is bounded. */
struct stall_log {
	bool json;
	int64_t count;
	struct table causes;
	struct strpool texts;
};

/* What these three write makes one text, or one JSON document. */
void stall_log_begin(struct stall_log *log, FILE *out);
void stall_log_add(struct stall_log *log, const struct stall_facts *stall, FILE *out);
void stall_log_end(struct stall_log *log, FILE *out);

void stall_log_guard(struct stall_log *log);
