/* machine.h - registers, flags and memory along one path, and the operations on them. */
#pragma once

#include "base/alloc.h"
#include "extract/code/value.h"

enum truth {
	TRUTH_FALSE,
	TRUTH_TRUE,
	TRUTH_UNKNOWN,
};

struct store {
	struct value address, value;
	unsigned size; /* 0 for everything from the address upwards */
	bool barrier;  /* not a store: whatever is not on the stack may have changed */
	bool given;    /* part of the data, which barriers leave alone */
};

/* A copy of this is all that it takes to come back to a point of a path. */
struct machine_state {
	struct value slots[SLOT_COUNT]; /* read them with machine_get */
	struct {
		struct value a, b;
		uint8_t size; /* 0 if the flags are unknown */
		bool signed_only;
		bool are_set; /* by OP_SET_FLAGS, whose bits are in a */
	} flags;
	size_t store_count;
};

struct machine {
	const struct cpu *cpu;
	struct memory *data; /* may be NULL */
	struct expr_pool pool;
	VEC(struct store) stores; /* the first state.store_count are this path's */
	struct machine_state state;
};

/* Every slot becomes a new symbol, and the stores are dropped. */
void machine_restart(struct machine *machine, uint32_t block);
void machine_deinit(struct machine *machine);

struct value machine_get(struct machine *machine, unsigned slot);
struct value machine_operand(struct machine *machine, struct operand operand);
enum truth machine_test_jump(struct machine *machine, const struct op *jump);
void machine_store(struct machine *machine, struct value address, struct value value,
		   unsigned size);
void machine_add_store(struct machine *machine, struct store store);

/* Any operation that leaves the flow of control alone, given its operands' values. */
void machine_apply(struct machine *machine, const struct op *op, struct value a, struct value b);

/* Does to registers and memory what an unknown callee may. */
void machine_skip_call(struct machine *machine, struct value target);

/* The same for the function of a TLS descriptor, which keeps all but the result register. */
void machine_skip_resolver(struct machine *machine, struct value target);
