/* survey.h - where a LuaJIT program runs outside its traces, and why.
 *
 * Samples show where.  The reasons come from the bytecode, in which LuaJIT marks what it has given
 * up, and from the compiler's few slots of recent failures, which are polled. */
#pragma once

#include "remote/luajit/survey/compiler.h"
#include "remote/luajit/survey/findings.h"
#include "remote/sample/stack.h"

enum {
	LJ_SURVEY_DEPTH = 4,
};

/* Equal samples. */
struct lj_spot {
	struct lj_place {
		addr_t proto, position;
		const struct function *function;
	} places[LJ_SURVEY_DEPTH]; /* the innermost Lua frames */
	const struct function
		*stitched; /* what a trace has called and could not compile, or NULL */

	int64_t samples, interpreted;
};

/* Of one process. */
struct lj_survey {
	int64_t samples, in_state[VM_STATE_COUNT];
	struct table spots, states, reasons, fingerprints;
	int64_t polled_at;
	struct budget *tallies; /* for those of traces, shared with other surveys */
};

/* What is known of the compiler of one global state. */
struct lj_surveyed_state {
	addr_t g;

	struct lj_compiler compiler;
	bool has_compiler, was_ever_on;
	int64_t flushes;
	struct lj_trace_tally fullest; /* A flush leaves nothing to look at, so this is kept. */
};

struct lj_reason {
	addr_t instruction;
	unsigned reason;
};

/* Tells a prototype from one that later takes its address. */
struct lj_fingerprint {
	addr_t proto;
	uint64_t fingerprint;
};

#define LJ_TALLIES ((struct budget){ .share = 0.02, .burst_ns = 20 * NS_PER_MS })

/* `tallies` starts as LJ_TALLIES. */
void lj_survey_init(struct lj_survey *survey, struct budget *tallies);
void lj_survey_deinit(struct lj_survey *survey);

/* For a sample that has just been named. */
void lj_survey_add(struct lj_survey *survey, const struct walk *walk, const struct stack *stack);

/* In sites.c: adds what the survey has found.  The process must still be there. */
void lj_survey_conclude(const struct lj_survey *survey, struct vm *vm,
			struct lj_findings *findings);
