/* vm.h - one process's CRuby, as the files of this folder share it. */
#pragma once

#include "base/cache.h"
#include "extract/code/eval.h"
#include "extract/runtimes/ruby_layout.h"
#include "remote/runtime.h"

/* What script_frame's fields hold for Ruby:
 * code is the iseq, position the pc (0 if it is stale), and kind the flags of the environment. */
enum {
	DETAIL_ENTRY,   /* ep[-2]: a method entry, something that leads to one, or 0 */
	DETAIL_OUTER,   /* ep[-1] */
	DETAIL_CONTROL, /* the address of its control frame */
};

/* ep[0] */
enum {
	ENV_LOCAL = 0x2,
	ENV_ESCAPED = 0x4,   /* It has moved to the heap. */
	FRAME_FINISH = 0x20, /* vm_exec() was called for this frame */
	FRAME_IN_C = 0x80,
	FRAME_KIND_MASK = 0x7fff0001,
	FRAME_METHOD = 0x11110001,
	FRAME_BLOCK = 0x22220001,
	FRAME_CLASS = 0x33330001,
	FRAME_TOP = 0x44440001,
	FRAME_CFUNC = 0x55550001,
	FRAME_IFUNC = 0x66660001,
	FRAME_EVAL = 0x77770001,
	FRAME_RESCUE = 0x78880001,
	FRAME_DUMMY = 0x79990001,
};

/* An execution context: one fiber's stacks. */
struct context {
	addr_t address;
	struct addr_range vm_stack;
	addr_t cfp, tag, fiber, thread;
	struct addr_range machine_stack;
};

struct ruby_thread {
	addr_t address;
	struct addr_range machine_stack; /* of the fiber that it was running */
};

/* The collector at the moment of a sample; see collector.h. */
struct collector_notes {
	uint64_t epoch, major_epoch;
	bool is_running, grants_long_leases;
};

/* Something that was read from the heap stays true for one epoch, or for one major epoch. */
struct lease {
	uint64_t epoch;
	bool is_long;
};

/* What the walk in progress leaves for finish_runs and name_frames. */
struct walk_notes {
	uint64_t serial;
	struct context context;
	size_t run;          /* in walk->runs; it holds the running fiber's frames */
	bool whole;          /* they reach the bottom of the VM stack */
	bool leaf_is_listed; /* the first of them is ec->cfp itself */
	bool collecting;     /* this thread runs the collector */
	struct collector_notes gc;
	bool has_read_later; /* something was read from the heap after the moment of the sample */
};

/* What naming has found for one frame. */
struct found_method {
	struct function *function; /* NULL if unknown */
	addr_t c_function;
	int32_t line;
};

/* A frame that an earlier sample has named. */
struct named_frame {
	uint64_t site_key;
	struct lease lease;
	struct found_method found;
};

/* A counter of GC.stat, by the addresses of the words that add up to it. */
struct ruby_sum {
	addr_t words[32];
	size_t count;
};

enum ruby_sum_kind {
	RUBY_SUM_MADE,
	RUBY_SUM_FREED,
	RUBY_SUM_TIME,
	RUBY_SUM_COUNT
};

struct ruby_vm {
	struct vm base;
	bool ready;
	addr_t address, objspace;
	bool spells_ids,
		spells_classes; /* Ruby's accessors gave right answers when it was probed */

	struct {
		addr_t counts; /* of minor and of major collections; 0 until they are found */
		uint64_t old_flags;
		uint64_t probed_after; /* so many collections */
	} ageing;

	bool has_sought_counters;
	unsigned page_probes;
	struct ruby_sum sums[RUBY_SUM_COUNT];

	struct memory recent_proxy; /* what `recent` points to */
	struct memory *recent;      /* the target, as first read since ruby_objects_refresh */
	struct memory code, data;   /* what the evaluator sees */
	struct eval *eval;
	struct lifter *lifter;

	VEC(struct ruby_thread) threads;
	struct budget listings; /* of threads, on the mere chance that there is a new one */
	struct cache thread_of_tid, proven_threads;

	bool jit_keeps_frame_pointer;
	bool has_mjit;
	struct cache call_sites, pushing_sites, dispatch_sites;

	struct walk_notes notes;
	struct cache envs, answers, keys, ivar_ids, first_names, slots, methods, sites;
	uint64_t method_serial;
	VEC(struct found_method) found;   /* parallel to walk->script */
	VEC(size_t) unfound;              /* indexes into both */
	VEC(struct named_frame) by_depth; /* the last one at each distance from the root */
};

static inline struct ruby_vm *ruby_vm_of(struct vm *vm)
{
	return CONTAINER_OF(vm, struct ruby_vm, base);
}

static inline bool ruby_has(const struct ruby_vm *vm, enum ruby_field field)
{
	return layout_has(&vm->base.layout, field);
}

static inline uint64_t ruby_field(const struct ruby_vm *vm, enum ruby_field field)
{
	return (uint64_t)vm->base.layout.value[field];
}

/* For a field that is an address in the binary. */
static inline addr_t ruby_address(const struct ruby_vm *vm, enum ruby_field field)
{
	return vm->base.module->bias + ruby_field(vm, field);
}

/* A VM that has been taken apart fails every check, and shows nothing by that. */
static inline bool ruby_has_ended(const struct ruby_vm *vm)
{
	return !mem_pointer(vm->base.space->memory, ruby_address(vm, RUBY_VM_POINTER));
}

static inline addr_t ruby_member(const struct ruby_vm *vm, struct memory *memory, addr_t object,
				 enum ruby_field field)
{
	return object && ruby_has(vm, field) ? mem_pointer(memory, object + ruby_field(vm, field))
					     : 0;
}

/* A field of a struct that has been copied whole. */
static inline uint64_t ruby_word(const struct ruby_vm *vm, const uint64_t *words,
				 enum ruby_field field)
{
	return words[ruby_field(vm, field) / sizeof *words];
}

/* `start` is a field that is followed by its end. */
static inline bool ruby_in(const struct ruby_vm *vm, enum ruby_field start, addr_t address)
{
	return address >= ruby_address(vm, start) && address < ruby_address(vm, start + 1);
}
