#include "remote/hosts/tarantool_calls.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/mask.h"
#include "remote/luajit/vm.h"

/* Each is the place of the name's address, from the stack pointer at the function's entry.  Its
 * length follows it. */
enum caller {
	CALLER_OF_GLOBAL,
	CALLER_OF_REGISTERED, /* by box.schema.func.create(), whose record keeps the name */
};

static const char *const field_names[] = { "box_lua_call.name", "func_lua_call.name" };

static const struct rule rules[CALLER_KINDS] = {
	{ "box_lua_call", STORES(REG(-1), HOLE(CALLER_OF_GLOBAL), ARG(0)), .first = true },
	{ "func_lua_call",
	  STORES_SIZED(REG(-1), HOLE(CALLER_OF_REGISTERED), PLUS(LOAD(ARG(0), CONST(0)), ANY),
		       CONST(8)),
	  .first = true },
};

enum {
	NAMES_MAX = 4096,
	FIBER_SIZE_MAX = 1024,
	TRIGGER_REACH = 1024, /* on the stack, above the frame that has the name */
};

struct known_name {
	char text[LABEL_VALUE_SIZE];
	bool is_shared; /* by two procedures, which end in a tail call of the same function */
};

void tarantool_calls_init(struct tarantool_calls *calls, const struct host *host)
{
	calls->layout.names = field_names;
	calls->names = CACHE_OF(struct known_name, NAMES_MAX, NULL);
	host_extract(host, rules, ARRAY_SIZE(rules), &calls->layout, 0, &(struct err){ 0 });
	for (size_t i = 0; i < CALLER_KINDS; i++)
		if (layout_has(&calls->layout, i))
			calls->callers[i] = host_find_function(host, rules[i].function);
}

void tarantool_calls_deinit(struct tarantool_calls *calls)
{
	cache_clear(&calls->names);
}

/* What gives the input away at the first yield is a trigger on the caller's stack.  Until then it
 * is the last on a list of the fiber's: it names the head as its next, and the head names it. */
static bool has_never_yielded(struct memory *memory, addr_t fiber, struct addr_range stack)
{
	for (addr_t link = stack.start; link + WORD < stack.end; link += WORD) {
		addr_t head = mem_pointer(memory, link + WORD);

		if (head - fiber < FIBER_SIZE_MAX && mem_pointer(memory, head) == link)
			return true;
	}
	return false;
}

static void read_name(struct tarantool_calls *calls, const struct walk *walk, addr_t fiber,
		      enum caller caller, addr_t callers_sp)
{
	struct memory *memory = walk->in.memory;
	addr_t entry_sp = callers_sp - (walk->in.space->cpu->has_link_register ? 0 : WORD);
	addr_t place = entry_sp + host_field(&calls->layout, caller);
	addr_t root = walk->native.items[walk->native.count - 1].sp;
	struct addr_range above = { callers_sp, root - callers_sp < TRIGGER_REACH
							? root
							: callers_sp + TRIGGER_REACH };

	if (!mem_u32(memory, place + WORD, &calls->length) || !calls->length ||
	    calls->length >= sizeof calls->text)
		return;
	calls->found_in = walk->in.serial;
	memset(calls->text, 0, sizeof calls->text);
	calls->is_intact =
		mem_read(memory, mem_pointer(memory, place), calls->text, calls->length) &&
		(caller == CALLER_OF_REGISTERED || has_never_yielded(memory, fiber, above));
}

void tarantool_calls_walk(struct tarantool_calls *calls, const struct walk *walk, addr_t fiber)
{
	/* From the root, since a procedure may call another through box.func. */
	for (size_t i = walk->native.count; i > 1; i--) {
		addr_t address = native_frame_address(&walk->native.items[i - 2]);

		for (enum caller caller = 0; caller < (enum caller)CALLER_KINDS; caller++) {
			if (range_contains(calls->callers[caller], address)) {
				read_name(calls, walk, fiber, caller, walk->native.items[i - 1].sp);
				return;
			}
		}
	}
}

/* Whether a call of `name` would run that closure.  No argument of a client's passes for one. */
static bool leads_to(struct luajit *lj, const struct walk *walk, const char *name, addr_t closure)
{
	struct lj_heap heap = lj_heap_in(lj, walk->in.later.unchecked);
	addr_t object = lj->entries.items[lj->entries.count - 1].thread.globals;
	AUTO(free) char *keys = xstrdup(name);

	for (char *rest = keys, *key; object && (key = strsep(&rest, ".:"));)
		object = lj_value_pointer(heap, lj_find_field(heap, object, key));
	return object && object == closure;
}

/* After a yield, either text may be the name: what is still in the input, or the function's. */
static void recover_name(const struct tarantool_calls *calls, struct luajit *lj,
			 const struct walk *walk, const char *function, addr_t closure,
			 struct known_name *known)
{
	const char *candidates[] = { calls->text, function };

	for (size_t i = 0; i < ARRAY_SIZE(candidates) && !known->text[0]; i++) {
		AUTO(free)
		char *name = xasprintf("%.*s", (int)strcspn(candidates[i], " "), candidates[i]);

		if (strlen(name) == calls->length && leads_to(lj, walk, name, closure))
			snprintf(known->text, sizeof known->text, "%s", name);
	}
}

/* SIZE_MAX if there is none. */
static size_t find_outermost(const struct host *host, const struct walk *walk,
			     const struct stack *stack)
{
	size_t found = SIZE_MAX;

	for (struct walk_cursor cursor = { 0 }; walk_next_frame(walk, host->vm, &cursor);)
		if (!walk->script.items[cursor.index].marker &&
		    stack->script.items[cursor.index].function)
			found = cursor.index;
	return found;
}

void tarantool_calls_label(struct tarantool_calls *calls, const struct host *host,
			   const struct walk *walk, struct stack *stack)
{
	struct luajit *lj = luajit_of(host->vm);
	size_t outermost =
		calls->found_in == walk->in.serial ? find_outermost(host, walk, stack) : SIZE_MAX;
	char masked[LABEL_VALUE_SIZE];

	/* Until a function runs, the name is only what a client has asked for. */
	if (outermost == SIZE_MAX || !lj->entries.count)
		return;

	const struct function *function = stack->script.items[outermost].function;
	addr_t closure = walk->script.items[outermost].detail[LUA_DETAIL_CLOSURE];
	struct known_name *known = cache_get_or_put(
		&calls->names, hash_word(hash_word(calls->length, function->id), closure));

	if (calls->is_intact) {
		known->is_shared |= known->text[0] && strcmp(known->text, calls->text) != 0;
		memcpy(known->text, calls->text, sizeof known->text);
	} else {
		recover_name(calls, lj, walk, function->name, closure, known);
	}
	if (!known->text[0] || (known->is_shared && !calls->is_intact))
		return;
	/* A method may be called on a table whose key is data, as in sessions.f81d4fae:ping. */
	mask_name(masked, sizeof masked, known->text);
	labels_set(&stack->labels, LABEL_ENDPOINT, masked);
}
