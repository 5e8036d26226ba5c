/* calls.h - calling Ruby's exported functions in the emulator, many times over a whole heap.
 *
 * They run as if on the main thread, with one ractor, and with no collection under way. */
#pragma once

#include "base/block_cache.h"
#include "extract/code/emulator.h"
#include "remote/ruby/code.h"

struct ruby_patch {
	addr_t address;
	uint64_t clears, sets; /* bits of that word */
};

enum {
	RUBY_STAND_IN_COUNT = 4
};

struct ruby_calls {
	struct ruby_vm *vm;
	struct emulator *emulator; /* NULL if no call can be made */
	struct memory *memory;     /* the target, as the calls see it */
	uint64_t work_max;
	unsigned runaways; /* calls that have used up their budget */

	struct block_cache *blocks;
	struct memory patched;
	VEC(struct ruby_patch) patches;
	addr_t stand_ins[RUBY_STAND_IN_COUNT];
	struct emulator_call call; /* the one that is under way */
};

void ruby_calls_init(struct ruby_calls *calls, struct ruby_vm *vm);
void ruby_calls_deinit(struct ruby_calls *calls);

/* Makes calls->call, whose budget is raised by what any call may use. */
bool ruby_calls_make(struct ruby_calls *calls, struct emulator_call call);

/* For a hook that has been told something, so that a long call goes on while it gets anywhere. */
void ruby_calls_note_progress(struct ruby_calls *calls);

/* What the function returns for one argument; 0 if that cannot be told. */
uint64_t ruby_calls_ask(struct ruby_calls *calls, enum ruby_field function, uint64_t argument);

/* No sound heap of this size takes so much work.  Every later call fails. */
bool ruby_calls_are_spent(const struct ruby_calls *calls);
