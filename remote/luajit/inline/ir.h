/* ir.h - what a trace's IR instructions are for, as far as that shows where they came from. */
#pragma once

#include "remote/luajit/snapshot.h"

struct lj_step {
	enum lj_work work; /* LJ_WORK_NONE for what only prepares another instruction */
	addr_t subject;    /* a field's key, or a callee's prototype */
	bool is_float, is_guard, is_store, is_comparison;
	bool is_foreign; /* a call through the FFI */
	bool has_code;
	bool continues; /* it follows another that the same bytecode gave */
};

/* A function that the trace has as a constant, and where it checks for it, if it does. */
struct lj_callee {
	addr_t closure, proto; /* either may be 0 */
	addr_t key;            /* the field it is loaded from, or 0 */
	int slot;              /* or the slot of the frame at jit_base, or -1 */
	enum lj_work metamethod;
	uint32_t guard;
};

struct lj_program {
	struct lj_step *steps; /* from LJ_REF_BIAS */
	size_t count;
	VEC(struct lj_callee) callees;
};

bool lj_program_init(struct lj_program *program, struct lj_heap heap, const struct lj_trace *trace);
void lj_program_deinit(struct lj_program *program);
