/* firefox_tables.h - the tables of one thread in Firefox Profiler's format. */
#pragma once

#include "base/strpool.h"
#include "base/table.h"
#include "formats/view/view.h"

/* The rows of a thread's tables.  A field that refers to a row holds its index, and NONE is null.
 */
#define NONE INT64_MIN

struct function_row {
	int64_t name, file, line, is_script;
};

struct frame_row {
	int64_t function, line, category;
};

struct stack_row {
	int64_t frame, prefix, category;
};

struct sample_row {
	int64_t stack, time_ns, weight;
};

struct marker_row {
	int64_t name, start_ns, end_ns, category;
};

struct firefox_thread {
	struct strpool strings;
	struct table functions, frames, stacks;
	VEC(struct sample_row) samples;
	VEC(struct marker_row) markers;
	const char *name, *tid, *process_title; /* its labels, or NULL */
};

void firefox_thread_guard(struct firefox_thread *thread);

/* Writes them as members of a JSON object, each after a comma. */
void firefox_write_tables(FILE *out, const struct profile *profile,
			  const struct firefox_thread *thread);
