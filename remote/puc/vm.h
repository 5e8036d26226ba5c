/* vm.h - PUC Lua in one process: what its files share. */
#pragma once

#include "remote/lua/codes.h"
#include "remote/lua/coroutines.h"
#include "remote/lua/values.h"
#include "remote/puc/objects.h"
#include "remote/runtime.h"

enum {
	PUC_FRAME_LUA,
	PUC_FRAME_C
};

/* How far a walk has got in one lua_State. */
struct puc_cursor {
	addr_t state;
	addr_t call; /* the next CallInfo; 0 at the end */
	bool started;
	size_t execute;   /* the last native frame of luaV_execute that ran this state */
	addr_t last_call; /* the CallInfo that it was running */
};

struct puc {
	struct vm vm;

	/* Validation needs a lua_State, and only a walk finds one. */
	bool validated, has_verdict;
	int verdict, failures;
	addr_t registry;

	/* Learnt about this build's luaV_execute. */
	struct puc_place {
		bool known, on_stack;
		uint32_t number; /* of a register, or of a word above sp */
	} home;                  /* where it keeps its lua_State */
	int home_doubts;
	uint32_t position_votes[REG_COUNT];

	VEC(struct puc_cursor) cursors; /* of the last walk */
	struct cache globals; /* the main thread of each, or 0 if only a walk has met it */

	struct lua_codes codes;
	struct lua_coroutines coroutines;
	struct cache registries; /* when to search each again */
};

static inline struct puc *puc_of(struct vm *vm)
{
	return CONTAINER_OF(vm, struct puc, vm);
}

static inline struct puc_heap puc_heap_in(const struct puc *puc, struct memory *memory)
{
	return (struct puc_heap){ &puc->vm.layout, memory };
}

/* calls.c: one CallInfo. */
struct puc_call {
	struct script_frame frame;
	addr_t caller;
};

/* The innermost CallInfo of a state; 0 if nothing is running in it. */
addr_t puc_first_call(struct puc_heap heap, addr_t state);
bool puc_read_call(struct puc_heap heap, addr_t state, addr_t address, struct puc_call *call);

/* The first slot of a state's stack; 0 if it cannot be read. */
addr_t puc_stack_start(struct puc_heap heap, addr_t state);

/* Whether luaV_execute was entered to run this Lua function. */
bool puc_call_is_entry(struct puc_heap heap, addr_t address, const struct puc_call *caller);

/* Before 5.4, a tail call is first made as a plain one, and then moved over its caller. */
bool puc_call_is_moving(struct puc_heap heap, addr_t state, const struct puc_call *call);

/* Every function does, so this checks the numbers of the calls, for versions before 5.4. */
bool puc_ends_in_return(struct puc_heap heap, const struct puc_proto *proto);

/* state.c: the lua_State that native frame `execute`, a luaV_execute, is running.  0 if none. */
addr_t puc_find_state(struct puc *puc, const struct walk *walk, size_t execute);
bool puc_frame_holds(const struct walk *walk, size_t index, addr_t value);

static inline bool puc_knows_registers(const struct walk *walk, const struct native_frame *frame)
{
	return !(walk->in.space->cpu->callee_saved & ~frame->regs.known);
}

/* walk.c */
enum walk_status puc_walk(struct vm *vm, struct walk *walk);

/* probe.c: a walk examines a state while it stands still, and puc_prepare draws the conclusion. */
void puc_examine(struct puc *puc, struct memory *memory, addr_t state);
enum vm_readiness puc_prepare(struct vm *vm, struct err *err);

/* It needs no call to be running. */
void puc_probe_tables(struct puc *puc, addr_t registry);

/* tasks.c */
void puc_find_states(struct vm *vm, struct task_listing *listing);
void puc_list_tasks(struct vm *vm, struct task_listing *listing);
enum walk_status puc_walk_task(struct vm *vm, struct walk *walk);

/* Whether a global state has not been closed. */
bool puc_global_is_open(struct puc_heap heap, addr_t global);

/* heap.c */
bool puc_read_counters(struct vm *vm, struct vm_counters *counters);
void puc_take_census(struct vm *vm, struct census *census);

/* locals.c */
struct lua_value puc_value_decode(struct puc_heap heap, struct puc_value slot);
void puc_read_locals(struct vm *vm, struct walk *walk);

/* names.c */
void puc_names_init(struct puc *puc);
void puc_names_deinit(struct puc *puc);
enum naming puc_name(struct vm *vm, struct memory *memory, const struct walk *walk,
		     struct frame *named, struct labels *labels);

/* search.c */
struct puc_value puc_find_field(struct puc_heap heap, addr_t address, const char *wanted);
void puc_search(struct vm *vm, struct memory *memory, const struct walk *walk);
