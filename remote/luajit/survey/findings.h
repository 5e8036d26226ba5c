/* findings.h - what the surveys of one process, or of several, have found. */
#pragma once

#include "remote/luajit/survey/traces.h"

struct lj_site {
	const struct function *function;
	int64_t line; /* 0 if unknown */
	const char *reason;

	/* Where its trace aborts, if that is known to be in another function; else NULL. */
	const struct function *aborts_in;
	int64_t abort_line;

	int64_t samples, interpreted;
};

struct lj_findings {
	int64_t samples, in_state[VM_STATE_COUNT];
	struct table sites;

	/* Of struct lj_trace_source: the loops that have a storm of side traces, and the files of
	 * the traces in the fullest caches that were seen. */
	struct table storms, files;
	uint64_t tallied_traces;

	/* Summed over the states. */
	bool has_compiler;
	uint64_t traces, traces_max, code_bytes, code_bytes_max;
	int64_t flushes;

	struct strpool texts;
};

void lj_findings_init(struct lj_findings *findings);
void lj_findings_deinit(struct lj_findings *findings);

/* The reason is copied. */
void lj_findings_add_site(struct lj_findings *findings, struct lj_site site);
void lj_findings_add_tally(struct lj_findings *findings, const struct lj_trace_tally *tally,
			   uint32_t side_traces_max);

/* Drops the sites with fewer than `least` samples, and sorts all tables, which then take no more.
 * Only time in the interpreter can be won back, so the sites with the most of that come first. */
void lj_findings_finish(struct lj_findings *findings, int64_t least);
