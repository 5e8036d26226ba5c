/* snapshot.h - a trace's IR, and the Lua frames that its snapshots describe.
 *
 * A snapshot says how to rebuild the stack if the trace is left there, so it names the
 * functions inlined at that point.  It holds for the IR and machine code up to the next. */
#pragma once

#include "remote/luajit/vm.h"

enum {
	LJ_INLINED_MAX = 32,
	LJ_IR_KGC = 24,       /* the operation of a constant that is an object */
	LJ_REF_BIAS = 0x8000, /* constants are numbered down from here, instructions up */
};

struct lj_snapshot {
	addr_t entries;
	uint32_t offset; /* in the machine code */
	uint16_t ref;    /* its first IR instruction */
	uint8_t entry_count;
};

struct lj_trace {
	addr_t address, ir;
	struct addr_range mcode;
	uint32_t first_constant, end;
	struct lj_snapshot *snapshots;
	size_t snapshot_count;
};

/* Learns the build's snapshot format on the way.  Without mcofs, offsets are left at 0. */
bool lj_trace_init(struct lj_trace *trace, struct layout *layout, struct memory *memory,
		   addr_t address);
void lj_trace_deinit(struct lj_trace *trace);

struct lj_ir {
	uint16_t left, right;
	uint8_t type, op, reg, spill;
};

bool lj_read_ir(struct lj_heap heap, const struct lj_trace *trace, uint32_t ref, struct lj_ir *ir);

/* The bits of a constant that is an object, a pointer or, with GC64, a link; 0 if it is none. */
uint64_t lj_ir_constant(struct lj_heap heap, const struct lj_trace *trace, uint32_t ref);

/* Leaf first.  The last is the frame at jit_base, whose `closure` is mostly unknown. */
struct lj_inlined {
	struct lj_inlined_frame {
		enum lj_frame_kind kind;
		addr_t code, position, closure;
	} frames[LJ_INLINED_MAX];
	size_t count;
	bool tail_called; /* the function in the slot at jit_base has given way to the last */
};

/* The leaf's position is the instruction at which the interpreter would go on. */
bool lj_snapshot_frames(struct lj_heap heap, const struct lj_trace *trace, size_t number,
			struct lj_inlined *inlined);
