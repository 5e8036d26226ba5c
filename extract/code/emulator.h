/* emulator.h - running a target's functions to their end, on known numbers only.
 *
 * The evaluator of eval.h reasons about unknown values, and pays for that with every store.  This
 * takes time in step with the instructions that it runs.  Nothing is written to the target: a call
 * has a stack of its own, and its other stores are forgotten when it ends. */
#pragma once

#include "base/block_cache.h"
#include "extract/code/lift.h"

struct emulator;

/* NULL if there is no lifter for the CPU.  Code is taken never to change.  What `data` cannot serve
 * is read from `code`.  The stack hides the target's memory just below `stack_top`. */
struct emulator *emulator_create(const struct cpu *cpu, struct memory *code,
				 struct block_cache *data, addr_t stack_top, addr_t thread_pointer);
void emulator_destroy(struct emulator *emulator);

/* Stands in for a function, and must not call emulator_call().  False ends the call. */
typedef bool emulator_hook(void *context, const uint64_t *arguments, uint64_t *result);

/* Returns a made-up address, at which emulated code can call it. */
addr_t emulator_add_hook(struct emulator *emulator, emulator_hook *hook, void *context);

enum {
	EMULATOR_ARGUMENT_COUNT = 3
};

struct emulator_call {
	addr_t function;
	uint64_t arguments[EMULATOR_ARGUMENT_COUNT];
	int64_t budget; /* of operations, which counts down; a hook may add to it */
	uint64_t result;
};

/* False if it met memory that cannot be read, needed the result of an instruction that the lifter
 * does not know, or used up its budget. */
bool emulator_call(struct emulator *emulator, struct emulator_call *call);

/* Operations that all calls have run. */
uint64_t emulator_work(const struct emulator *emulator);

/* For hooks: memory as the call sees it, 1 to 8 bytes at a time. */
bool emulator_load(struct emulator *emulator, addr_t address, unsigned size, uint64_t *value);
bool emulator_store(struct emulator *emulator, addr_t address, unsigned size, uint64_t value);
