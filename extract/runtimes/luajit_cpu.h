/* luajit_cpu.h - what LuaJIT's hand-written interpreter does differently on each CPU. */
#pragma once

#include "base/cpu.h"

/* What an instruction does, in terms that bytecode, IR and machine code share. */
enum lj_work {
	LJ_WORK_NONE,
	LJ_WORK_ADD,
	LJ_WORK_SUB,
	LJ_WORK_MUL,
	LJ_WORK_DIV,
	LJ_WORK_NEGATE,
	LJ_WORK_COMPARE,
	LJ_WORK_NEW, /* a table */
	LJ_WORK_FIELD,
	LJ_WORK_INDEX,
	LJ_WORK_UPVALUE,
	LJ_WORK_STORE,
	LJ_WORK_CALL,
	LJ_WORK_LIBRARY, /* square roots, bits, strings and all that takes a helper */
};

/* The fields of a C frame, as distances from the one that has the Lua thread. */
struct luajit_cframe {
	int8_t pc, previous, errfunc, nres;
};

struct luajit_cpu {
	uint8_t base;            /* the register with the running function's first slot */
	uint8_t kept_base;       /* where that is kept during a call of a light helper */
	uint8_t pc;              /* the next bytecode instruction */
	uint8_t globals;         /* points a fixed distance from the global state */
	uint8_t trace_push;      /* bytes that sp drops on the way into a trace */
	uint8_t mcode_unit;      /* bytes in the unit of offsets into a trace */
	uint8_t callback_target; /* where a page of FFI callback stubs points to the interpreter */
	struct luajit_cframe wide_cframe, narrow_cframe; /* by the size of a reference */

	/* The low byte of the exit number, if `stub` is the address of an exit stub. */
	bool (*exit_number)(struct memory *memory, addr_t stub, uint8_t *number);

	/* The floating-point arithmetic that an instruction in a trace does, if any. */
	enum lj_work (*float_work)(struct memory *memory, addr_t instruction);
};

const struct luajit_cpu *luajit_cpu_for(const struct cpu *cpu);
