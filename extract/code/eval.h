/* eval.h - running machine code on paper.
 *
 * What the evaluator cannot know stays a symbol, so the same machinery tells
 * which offsets a function touches and computes an accessor's result from a
 * target's memory.  Stores go to a private overlay.  Addresses built on
 * different symbols are taken not to alias. */
#pragma once

#include "extract/code/value.h"
#include "extract/elf/image.h"

enum event_kind {
	EVENT_LOAD,    /* a: address, b: what came back */
	EVENT_STORE,   /* a: address, b: value */
	EVENT_COMPARE, /* a with b; a test of bits compares their AND with 0 */
	EVENT_CALL,    /* a: target, seen through any PLT stub */
	EVENT_JUMP,    /* a: target.  Unconditional jumps only, such as tail calls */
	EVENT_RETURN,  /* a: result.  From the outermost function only */
};

enum {
	EVENT_ARGUMENT_COUNT = 4
};

/* Constants that are stored or compared are sign-extended from `size`. */
struct event {
	enum event_kind kind;
	uint8_t size;
	uint8_t depth;  /* of calls entered */
	addr_t address; /* of the instruction */
	uint32_t block; /* events that share it follow each other on one path */
	struct value a, b;
	struct value arguments[EVENT_ARGUMENT_COUNT]; /* of a call or jump */
};

struct eval;

/* Both return NULL if there is no lifter for the CPU.  A load from a known
 * address that `data` cannot serve gives a symbol; `data` may be NULL. */
struct eval *eval_create(const struct cpu *cpu, struct memory *code, struct memory *data);

/* Knows the image's read-only data and its GOT, and where functions end. */
struct eval *eval_create_for_image(struct image *image);

/* Forgets all instructions that it has decoded. */
void eval_forget_code(struct eval *eval);

void eval_destroy(struct eval *eval);
DEFINE_GUARD(eval_destroy, struct eval *)

const struct cpu *eval_cpu(const struct eval *eval);

/* Makes every register a symbol again and drops all stores, events and values. */
void eval_reset(struct eval *eval);

/* Replaces `data`.  Code is taken never to change, and is decoded once. */
void eval_use_data(struct eval *eval, struct memory *data);

/* For use between eval_reset and a run.  A poked word outlasts calls that are skipped. */
void eval_set(struct eval *eval, unsigned slot, uint64_t constant);
void eval_set_argument(struct eval *eval, unsigned index, uint64_t constant);
void eval_poke(struct eval *eval, addr_t address, uint64_t word);

struct value eval_get(struct eval *eval, unsigned slot);

/* A word of memory, as the code has left it so far. */
struct value eval_peek(struct eval *eval, addr_t address);

/* All zeroes gives the defaults. */
struct eval_options {
	unsigned budget;     /* instructions over all paths; 4,000 by default */
	unsigned call_depth; /* deeper calls are recorded, and spoil what a callee may */
	bool one_path;       /* fall through every branch that cannot be decided */

	/* Unless this is 0, a return from the outermost function goes on in its caller.  The mask
	 * clears the signature of a return address. */
	addr_t return_mask;

	/* Sees each instruction before it runs, and returns false to end that path. */
	bool (*visit)(void *context, struct eval *eval, const struct instruction *instruction);
	void *context;
};

/* Runs from any address along all paths, fall-through first, and records events.
 * Jumps are followed.  False if the budget ran out; the events so far remain. */
bool eval_explore(struct eval *eval, addr_t start, const struct eval_options *options);

/* Resets, then runs each instruction of `range` once, by rising address, and
 * records events.  Behind a jump or return all registers are new symbols. */
void eval_sweep(struct eval *eval, struct addr_range range);

/* Valid until the next run or reset. */
const struct event *eval_events(const struct eval *eval, size_t *count);

/* Runs a function to its end, calls included.  False if a branch or the result
 * depends on something unknown, or after `budget` instructions. */
bool eval_call(struct eval *eval, addr_t function, unsigned budget, uint64_t *result);
