/* vm.h - one module's LuaJIT in one process, and the parts that work on it.
 *
 * Each entry from C pushes a C frame, which names its Lua thread and links to
 * that thread's previous one.  So the native unwinder finds every running Lua
 * thread by itself, whatever number of states and coroutines there are:
 *
 *	cframe.c   steps over the interpreter and traces, and notes each entry
 *	walk.c     walks the Lua frames that each entry owns
 *	inline/    adds the frames that a trace has inlined, once the thread runs again
 *	names.c    gives functions and lines; search.c looks for the functions' names */
#pragma once

#include "base/cache.h"
#include "extract/code/lift.h"
#include "extract/runtimes/luajit_cpu.h"
#include "remote/lua/codes.h"
#include "remote/lua/coroutines.h"
#include "remote/lua/values.h"
#include "remote/luajit/proto.h"
#include "remote/runtime.h"

/* A script frame has the prototype in `code` and the running instruction, or 0, in `position`.
 * A C function has its address there, and a builtin its number. */
enum lj_frame_kind {
	LJ_FRAME_LUA,
	LJ_FRAME_C,
	LJ_FRAME_BUILTIN,
};

/* A C frame that its thread's chain vouches for, or a suspended thread, which has none. */
struct lj_entry {
	size_t anchor; /* the native frame: the interpreter, or a trace */
	addr_t cframe, previous;
	struct lj_thread thread;

	bool exiting;  /* in the handler of trace exits */
	bool in_trace; /* or in an exit stub, where `trace` is 0 */
	addr_t trace;
	uint32_t trace_offset;

	/* Once it is walked. */
	bool has_run;
	size_t run;
	addr_t base_below; /* of the frame that called into C; 0 if it owns no frames */
	bool finalizer;
};

struct lj_trace_range {
	struct addr_range mcode;
	addr_t trace;
	uint32_t number;
};

/* What is known of one global state. */
struct lj_universe {
	VEC(struct lj_trace_range) traces; /* by rising address */
	uint64_t trace_table_hash;
	struct backoff searches;
};

struct luajit {
	struct vm vm;
	const struct luajit_cpu *registers;
	struct lifter *lifter;

	bool ready;
	addr_t unproven; /* a thread that a walk met before the layout was validated */
	unsigned refusals;

	uint64_t serial; /* of the walk that `entries` belong to */
	VEC(struct lj_entry) entries;
	size_t gap_anchor; /* the native frame whose callees are missing; 0 if none is */

	addr_t recent[8]; /* global states, for when the stack cannot lead to them */

	struct cache universes; /* by the address of the global state */
	struct cache call_sites;
	struct cache traces;
	struct cache path_keys; /* the addresses of strings, by a hash of their text */
	struct budget replays;
	struct lua_codes codes;
	struct lua_coroutines coroutines;
};

static inline struct luajit *luajit_of(struct vm *vm)
{
	return CONTAINER_OF(vm, struct luajit, vm);
}

static inline struct lj_heap lj_heap_in(const struct luajit *lj, struct memory *memory)
{
	return (struct lj_heap){ &lj->vm.layout, memory };
}

/* Whether `address` lies between the field `start` and the one after it. */
static inline bool lj_code_contains(const struct luajit *lj, enum luajit_field start,
				    addr_t address)
{
	const int64_t *bounds = &lj->vm.layout.value[start];

	return range_contains((struct addr_range){ (addr_t)bounds[0], (addr_t)bounds[1] },
			      address - lj->vm.module->bias);
}

/* Drops the entries of any earlier walk. */
static inline void lj_begin_walk(struct luajit *lj, const struct walk *walk)
{
	if (lj->serial != walk->in.serial)
		lj->entries.count = lj->gap_anchor = 0;
	lj->serial = walk->in.serial;
}

/* probe.c */
enum vm_readiness lj_probe(struct luajit *lj, struct err *err);

/* Whether bytecode.h has this build's numbers.  No thread may be held. */
bool lj_opcodes_fit(struct luajit *lj);

/* universe.c: whether `g` is one of this module's global states. */
bool lj_is_global_state(const struct luajit *lj, struct memory *memory, addr_t g);

/* Valid until the next call.  NULL if `g` is no global state of this module. */
struct lj_universe *lj_universe_of(struct luajit *lj, struct memory *memory, addr_t g);

/* Each known global state that is still there, and then 0.  `cursor` starts at 0. */
addr_t lj_next_state(const struct luajit *lj, size_t *cursor);

/* cframe.c */
enum step_result luajit_step(struct vm *vm, struct walk *walk, struct regs *caller);

/* What would be the return address, were there a C frame at `cframe`; 0 if it is unreadable. */
addr_t lj_cframe_return_address(const struct luajit *lj, struct memory *memory, addr_t cframe);

/* Notes the entries of a running thread that shows no registers. */
void lj_find_unstopped_entries(struct luajit *lj, struct walk *walk);

/* walk.c */
enum walk_status luajit_walk(struct vm *vm, struct walk *walk);
struct cache lj_call_site_cache(void);

/* The frames of a thread that is not running, leaf first, as far as they can be read. */
size_t lj_list_frames(struct luajit *lj, struct memory *memory, addr_t thread,
		      struct script_frame *frames, size_t most);

/* tasks.c */
void luajit_find_states(struct vm *vm, struct task_listing *listing);
void luajit_list_tasks(struct vm *vm, struct task_listing *listing);
enum walk_status luajit_walk_task(struct vm *vm, struct walk *walk);

/* Adds the frames of suspended threads, leaf first, unless one of them is not suspended. */
enum walk_status lj_walk_suspended(struct luajit *lj, struct walk *walk, const addr_t *threads,
				   size_t count);

/* heap.c */
void lj_probe_collector(struct luajit *lj, addr_t g);
bool luajit_read_counters(struct vm *vm, struct vm_counters *counters);
void luajit_take_census(struct vm *vm, struct census *census);

/* locals.c */
struct lua_value lj_value_decode(struct lj_heap heap, uint64_t slot);
void luajit_read_locals(struct vm *vm, struct walk *walk);

/* names.c */
extern const struct lua_code_reader lj_code_reader;
enum naming luajit_name(struct vm *vm, struct memory *memory, const struct walk *walk,
			struct frame *named, struct labels *labels);

/* functions.c: what stands for a function in lua/names.h.  A prototype's chunk name goes to
 * `chunk`. */
uint64_t lj_builtin_key(const struct script_frame *frame);
uint64_t lj_proto_key(struct lj_heap heap, const struct lj_proto *proto, char chunk[LUA_CHUNK_MAX]);

/* Sets a frame's kind and code. */
bool lj_describe_function(struct lj_heap heap, addr_t closure, const struct lj_function *function,
			  struct script_frame *frame);

/* A trace that calls a function which it cannot compile leaves a continuation under it. */
bool lj_has_continuation(struct lj_heap heap, const struct script_frame *frame);

/* search.c: as lua_code_reader.search. */
void lj_search(struct vm *vm, struct memory *memory, const struct walk *walk);
