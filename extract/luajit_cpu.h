/* luajit_cpu.h - what LuaJIT's hand-written interpreter does differently on each CPU. */
#pragma once

#include "base/cpu.h"

struct luajit_cpu {
	uint8_t base;        /* the register with the running function's first slot */
	uint8_t kept_base;   /* where that is kept during a call of a light helper */
	uint8_t pc;          /* the next bytecode instruction */
	uint8_t globals;     /* points a fixed distance from the global state */
	uint8_t trace_push;  /* bytes that sp drops on the way into a trace */
	uint8_t mcode_unit;  /* bytes in the unit of offsets into a trace */
	uint8_t return_slot; /* a return address on the stack lies here, modulo 16 */

	/* The low byte of the exit number, if `stub` is the address of an exit stub. */
	bool (*exit_number)(struct memory *memory, addr_t stub, uint8_t *number);
};

/* NULL if lspy cannot read LuaJIT on that CPU. */
const struct luajit_cpu *luajit_cpu_for(const struct cpu *cpu);
