/* compiler.h - what LuaJIT's compiler keeps: its limits, its machine code and its recent failures.
 */
#pragma once

#include "remote/luajit/vm.h"

enum {
	LJ_PENALTY_SLOTS = 64,
};

/* A trace that was to start at this instruction has failed. */
struct lj_penalty {
	addr_t instruction; /* 0 in a slot that is not in use */
	uint16_t reason;
};

struct lj_machine_code {
	addr_t area, top, bottom;
	uint64_t area_size, total_size;
};

struct lj_compiler {
	bool is_off;
	uint32_t traces_max, side_traces_max;
	uint64_t code_bytes_max;
	struct lj_machine_code code; /* all zeroes while there is none */
	struct lj_penalty penalties[LJ_PENALTY_SLOTS];
};

/* False for a build without the compiler.  The first call finds where these fields are. */
bool lj_read_compiler(struct luajit *lj, addr_t g, struct lj_compiler *compiler);

/* Nothing counts flushes, but only one gives machine code back. */
bool lj_was_flushed(const struct lj_machine_code *before, const struct lj_machine_code *after);
