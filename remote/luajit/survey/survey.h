/* survey.h - where a LuaJIT program runs outside its traces, and why.
 *
 * Samples show where.  The reasons come from the bytecode, in which LuaJIT marks what it has given
 * up, and from the compiler's few slots of recent failures, which are polled. */
#pragma once

#include "remote/luajit/survey/compiler.h"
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

struct lj_survey {
	int64_t samples, in_state[VM_STATE_COUNT];
	struct table spots, states, reasons, fingerprints;
	int64_t polled_at;
};

/* What is known of the compiler of one global state. */
struct lj_surveyed_state {
	addr_t g;

	struct lj_compiler compiler;
	bool has_compiler, was_ever_on;
	int64_t flushes;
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

void lj_survey_init(struct lj_survey *survey);
void lj_survey_deinit(struct lj_survey *survey);

/* For a sample that has just been named. */
void lj_survey_add(struct lj_survey *survey, const struct walk *walk, const struct stack *stack);

/* The rest is in sites.c. */

struct lj_site {
	const struct function *function;
	int32_t line; /* 0 if unknown */
	char *reason;
	int64_t samples;
};

struct lj_findings {
	VEC(struct lj_site) sites; /* the hottest first */

	/* Summed over the states. */
	bool has_compiler;
	uint64_t traces, traces_max, code_bytes, code_bytes_max;
	int64_t flushes;
};

/* The process must still be there.  Sites with fewer than `least` samples are left out. */
void lj_survey_conclude(const struct lj_survey *survey, struct vm *vm, int64_t least,
			struct lj_findings *findings);
void lj_findings_deinit(struct lj_findings *findings);
